// The workloads, as a user writes them. Built twice: as it is, and with BENCH_PORTABLE from the
// single header without xsimd.
#if defined(BENCH_PORTABLE)
#include <fusegrad.hpp>
#else
#include <fusegrad/fusegrad.hpp>
#endif

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "../examples/planner.hpp"
#include "chain.hpp"
#include "contender.hpp"
#include "numbers.hpp"
#include "quadrotor.hpp"
#include "training.hpp"

namespace {

struct Policy {
  fg::Linear<13, 64> a;
  fg::Linear<64, 64> b;
  fg::Linear<64, 4> c;
  constexpr auto operator()(auto x) const { return tanh(c(tanh(b(tanh(a(x)))))); }
};

using bench::Run;

constexpr std::size_t rollout_batch = 2048;

bench::Form rollout(const char* name, std::size_t batch, int steps, int threads) {
  bench::Numbers numbers;
  const auto planner = std::make_shared<Planner>(), gradient = std::make_shared<Planner>();
  for (Consumption* net : {&planner->susceptible, &planner->infected, &planner->recovered}) {
    numbers.fill_layer(net->in);
    for (auto& layer : net->hidden) numbers.fill_layer(layer);
    numbers.fill_layer(net->out);
    net->out.bias[0] = 1;
  }
  const auto run = [=, starts = fg::rows<3>(bench::epidemic_starts(batch, numbers)),
                    pool = std::make_shared<fg::Threads>(threads)](int calls) {
    while (calls-- > 0)
      fg::value_and_grad_into(*pool, *gradient, planner_loss, *planner, starts, steps);
  };
  return {name, run, threads > 1,
          [=] { return bench::magnitude(fg::parameters_to_vector(*gradient)); }};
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

using bench::chain_sum;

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

// At `times` its own batch size. It is empty for a workload without a batch.
Run batched(const std::string& workload, std::size_t times, int threads) {
  if (workload == "tiny") return training<Tiny, 4, 4>(regression, times * 4096, threads);
  if (workload == "control") return training<Control, 4, 1>(regression, times * 256, threads);
  if (workload == "autoencoder")
    return training<Autoencoder, 54>(reconstruction, times * 256, threads);
  if (workload == "wide") return training<Wide, 32, 8>(regression, times * 256, threads);
  if (workload == "rollout") return rollout("", times * rollout_batch, periods, threads).run;
  return {};
}

void add(const std::string& workload, const char* name, int threads, bench::Forms& forms) {
  if (workload == "rollout") return forms.push_back(rollout(name, rollout_batch, periods, threads));
  const Run run = workload == "latency" && threads == 1 ? latency() : batched(workload, 1, threads);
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

void bench::add_bfloat16(const std::string& workload, Forms& forms) {
  const auto policy = std::make_shared<fg::Bfloat16<>>();
  const auto add = [&](const Run& run) { forms.push_back({"fusegrad-bfloat16", run}); };
  if (workload == "control") add(training_under<Control, 4, 1>(policy, regression, 256));
  if (workload == "autoencoder") add(training_under<Autoencoder, 54>(policy, reconstruction, 256));
  if (workload == "wide") add(training_under<Wide, 32, 8>(policy, regression, 256));
  if (workload == "policy") return add(packed_policy());
  if (fg::instruction_set(*policy) == fg::instruction_set())
    std::fputs("bench: on this processor, fg::Bfloat16 multiplies in float\n", stderr);
}

void bench::add_scaled(const std::string& workload, int times, Forms& forms) {
  const Run usual = batched(workload, 1, 1);
  if (!usual) return;
  const std::string prefix = std::to_string(times) + "x-";
  forms.push_back({"fusegrad", usual});
  forms.push_back({prefix + "batch", batched(workload, times, 1)});
  if (workload == "rollout")
    forms.push_back({prefix + "steps", rollout("", rollout_batch, times * periods, 1).run});
}
#endif
