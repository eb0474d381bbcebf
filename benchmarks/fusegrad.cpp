// The workloads, as a user writes them. Built twice: as it is, and with BENCH_PORTABLE from the
// single header without xsimd.
#if defined(BENCH_PORTABLE)
#include <fusegrad.hpp>
#else
#include <fusegrad/fusegrad.hpp>
#endif

#include <memory>
#include <string>
#include <vector>

#include "../examples/planner.hpp"
#include "chain.hpp"
#include "contender.hpp"
#include "models.hpp"
#include "quadrotor.hpp"

namespace {

struct Policy {
  fg::Linear<13, 64> a;
  fg::Linear<64, 64> b;
  fg::Linear<64, 4> c;
  constexpr auto operator()(auto x) const { return tanh(c(tanh(b(tanh(a(x)))))); }
};

using Run = std::function<void(int)>;

template <class Model>
std::shared_ptr<Model> random_model(fg::Rng& rng) {
  auto model = std::make_shared<Model>();
  fg::init(*model, rng);
  return model;
}

template <class Model, int... Widths>
Run training(auto loss, std::size_t batch, int threads) {
  fg::Rng rng{1};
  return [loss, model = random_model<Model>(rng), adam = fg::Adam<Model>({.lr = 1e-3}),
          pool = std::make_shared<fg::Threads>(threads),
          ... data = random_rows<Widths>(batch, rng)](int steps) mutable {
    while (steps-- > 0) fg::train_step(*pool, loss, *model, adam, data...);
  };
}

Run rollout(int threads) {
  fg::Rng rng{1};
  std::vector<fg::Vec<3>> starts(2048);
  draw_starts(starts, rng);
  return [planner = random_model<Planner>(rng), starts,
          pool = std::make_shared<fg::Threads>(threads)](int calls) {
    while (calls-- > 0) {
      const auto result =
          fg::value_and_grad(*pool, planner_loss, *planner, fg::rows<3>(starts), periods);
      bench::touch(&result);
    }
  };
}

Run latency() {
  fg::Rng rng{1};
  const fg::Vec<13> start = 2 * fg::uniform<13>(rng) - 1;
  return [policy = random_model<Policy>(rng), start](int calls) {
    fg::Vec<13> x = start;
    while (calls-- > 0) {
      bench::touch(policy.get());
      bench::touch(&x);
      const fg::Vec<4> y = (*policy)(x);
      std::copy(y.begin(), y.end(), x.begin());
    }
  };
}

constexpr auto quadrotor_step = [](auto point) {
  const auto u = fg::slice<12, 4>(point);
  const auto rates_at = [&](auto x) {
    return bench::quadrotor::rates<fg::Var<1>>(x, u, [](auto... rate) { return concat(rate...); });
  };
  return bench::quadrotor::step(fg::slice<0, 12>(point), rates_at,
                                [](auto x, float h, auto rate) { return x + h * rate; });
};

bench::Form jacobian(const char* name) {
  const auto result = std::make_shared<fg::Mat<12, 16>>();
  const auto run = [=](int calls) {
    fg::Vec<16> point;
    std::copy_n(bench::quadrotor::start.begin(), 16, point.begin());
    while (calls-- > 0) {
      bench::touch(&point);
      const auto matrix = fg::jacobian(quadrotor_step, point);
      bench::touch(&matrix);
      if (calls == 0) *result = matrix;
    }
  };
  return {name, run, false, [=] { return bench::quadrotor::digest(result->data()); }};
}

constexpr auto chain_sum = [](auto a, auto b, auto c) {
  return sum(tanh(a * b + c) * exp(-a * a) + log(1 + b * b));
};

template <bool AsFunction = true, class Policy>
bench::Form chain(std::size_t length, const char* name, std::shared_ptr<Policy> policy,
                  bool threaded) {
  const auto data = std::make_shared<bench::Chain>(length);
  const auto run = [data, policy = std::move(policy)](int calls) {
    while (calls-- > 0) {
      const auto a = fg::array(data->a).grad_into(data->by_a);
      const auto b = fg::array(data->b).grad_into(data->by_b);
      const auto c = fg::array(data->c).grad_into(data->by_c);
      if constexpr (AsFunction) {
        data->value = fg::value_and_grad(*policy, chain_sum, a, b, c);
      } else {
        data->value = fg::value_and_grad(*policy, chain_sum(a, b, c));
      }
    }
  };
  return {name, run, threaded, [=] { return data->digest(); }};
}

void add(const std::string& workload, const char* name, int threads, bench::Forms& forms) {
  Run run;
  if (workload == "tiny") run = training<Tiny, 4, 4>(regression, 4096, threads);
  if (workload == "control") run = training<Control, 4, 1>(regression, 256, threads);
  if (workload == "autoencoder") run = training<Autoencoder, 54>(reconstruction, 256, threads);
  if (workload == "wide") run = training<Wide, 32, 8>(regression, 256, threads);
  if (workload == "latency" && threads == 1) run = latency();
  if (workload == "rollout") run = rollout(threads);
  if (run) forms.push_back({name, run, threads > 1});
  if (workload == "jacobian" && threads == 1) forms.push_back(jacobian(name));
  if (const std::size_t length = bench::chain_length(workload); length > 0) {
    forms.push_back(chain(length, name, std::make_shared<fg::Threads>(threads), threads > 1));
  }
}

}  // namespace

#if defined(BENCH_PORTABLE)
void bench::add_portable(const std::string& workload, Forms& forms) {
  add(workload, "portable", 1, forms);
}
#else
void bench::add_fusegrad(const std::string& workload, Forms& forms) {
  add(workload, "fusegrad", 1, forms);
  add(workload, "fusegrad-2-threads", 2, forms);
  if (const std::size_t length = chain_length(workload); length > 0) {
    forms.push_back(
        chain<false>(length, "fusegrad-expression", std::make_shared<fg::Threads>(1), false));
    forms.push_back(chain(length, "unfused", std::make_shared<fg::Unfused>(), false));
  }
}
#endif
