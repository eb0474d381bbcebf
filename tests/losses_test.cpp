// Activations, losses, distributions and integrators. Extreme inputs are among PyTorch's points.
#include "support/reference.hpp"

using test::Doubles;
using test::flat;
using test::near;

namespace {

template <int N, class T = double, class F>
void check_function(const std::string& name, F f) {
  constexpr int width = decltype(fg::concat(f(fg::Vec<N, T>{})))::width;
  constexpr double limit = sizeof(T) == 4 ? 1e-5 : 1e-10;
  const Doubles& all = test::reference(name);
  for (const double* at = all.data(); at != all.data() + all.size(); at += 2 * N + width) {
    const auto x = test::as_vec<N, T>(at);
    INFO(name, " at ", x[0]);
    const auto [value, gradient] = fg::vjp(f, x, test::as_vec<width, T>(test::pattern(width, 1.3)));
    CHECK(test::largest_error(flat(fg::concat(f(x))), {at + N, at + N + width}) < limit);
    CHECK(test::largest_error(flat(value), {at + N, at + N + width}) < limit);
    CHECK(test::largest_error(flat(gradient), {at + N + width, at + 2 * N + width}) < limit);
  }
}

constexpr auto first(auto x) { return fg::slice<0, 2>(x); }
constexpr auto second(auto x) { return fg::slice<2, 2>(x); }

}  // namespace

TEST_CASE("activations") {
  check_function<1, float>("leaky_relu", fg::LeakyReLU{});
  check_function<1, float>("elu", fg::ELU{});
  check_function<1, float>("gelu", fg::GELU{});
  check_function<1, float>("silu", fg::SiLU{});
  check_function<1, float>("mish", fg::Mish{});
  check_function<1, float>("softsign", fg::Softsign{});
  check_function<1, float>("hardtanh", fg::Hardtanh{});
  const fg::Vec<2> x{-2, static_cast<float>(test::nan)};
  const fg::Vec<6> all = concat(leaky_relu(x, 0.5), hardtanh(x, -1.5, 0), elu(x, 2));
  CHECK(test::largest_error({all[0], all[2], all[4]}, {-1, -1.5, 2 * std::expm1(-2)}) < 1e-7);
  CHECK((std::isnan(all[1]) && std::isnan(all[3]) && std::isnan(all[5])));
  CHECK(fg::eval(softsign(fg::array(Doubles{1, -3}))) == Doubles{0.5, -0.75});
}

TEST_CASE("losses") {
  check_function<4>("l1", [](auto x) { return l1_loss(first(x), second(x)); });
  check_function<4>("huber", [](auto x) { return huber_loss(first(x), second(x), 0.8); });
  check_function<4>("class", [](auto x) { return cross_entropy(x, 1); });
  check_function<4>("shares", [](auto x) { return cross_entropy(first(x), second(x)); });
  check_function<4>("binary",
                    [](auto x) { return binary_cross_entropy_with_logits(first(x), second(x)); });
  check_function<4>("gaussian", [](auto x) { return fg::gaussian_nll_loss(x[0], x[1], x[2]); });

  const auto classify = [](auto logits, auto label) { return cross_entropy(logits, label); };
  const fg::Vec<3> logits{0, 0, -static_cast<float>(test::infinity)};
  const auto [value, gradient] =
      run::value_and_grad(classify, logits, fg::rows<1>(std::vector<int>{0, 0}));
  CHECK(value == near(std::log(2)));
  CHECK(gradient == fg::Vec<3>{-0.5, 0.5, 0});
  CHECK(classify(logits, fg::Vec<3>{0.5, 0.5, 0}) == near(std::log(2)));
  CHECK_FAILS(run::value(classify, logits, fg::rows<1>(std::vector<int>{3})), "index 3");
}

TEST_CASE("log-densities and entropies") {
  check_function<4>("categorical", [](auto x) {
    const fg::Categorical choice(x);
    return fg::concat(choice.log_prob(2), choice.entropy());
  });
  check_function<3>("normal", [](auto x) {
    const fg::Normal normal(x[0], x[1]);
    return fg::concat(normal.log_prob(x[2]), normal.entropy(),
                      fg::TanhNormal(x[0], x[1]).log_prob(x[2]));
  });

  const auto saturated = [](auto mean) {
    return std::get<1>(fg::TanhNormal(mean, 1).from_standard(0));
  };
  const auto [value, gradient] = run::value_and_grad(saturated, fg::Vec<1>{20});
  CHECK(value == near(37.69477));
  CHECK(gradient[0] == 2);
  CHECK(std::isfinite(fg::TanhNormal(fg::Vec<1>{0}, 1).log_prob(fg::Vec<1>{1})[0]));
  CHECK(fg::Categorical(fg::Vec<2>{3, 3}).log_probs()[1] == near(-std::log(2)));
  CHECK(fg::Normal(0, 2).log_prob(1) == near(-1.737086));
  CHECK_FAILS(fg::Categorical(fg::Vec<2>{0, static_cast<float>(test::nan)}).sample(fg::Rng{1}),
              "NaN");
  const auto entropy = [](auto x) { return fg::Categorical(x).entropy(); };
  CHECK(fg::grad(entropy, fg::Vec<3>{0, 0, -static_cast<float>(test::infinity)}) == fg::Vec<3>{});
}

TEST_CASE("sampling, from parameters and from plain values") {
  struct Policy {
    fg::Param<2> mean{1, -2};
    fg::Param<2> log_std{0, 0.5};
    fg::Param<4> logits{0, -std::numeric_limits<float>::infinity(), 1.0986123F, -200};
  };
  const auto f = [](const Policy& policy, auto noise) {
    const fg::Normal normal(policy.mean, exp(policy.log_std));
    const auto x = normal.rsample(noise);
    const auto [action, log_prob] =
        fg::TanhNormal(policy.mean / 2, 0.5).rsample_with_log_prob(noise);
    const auto mismatch = log_prob - fg::TanhNormal(policy.mean / 2, 0.5).log_prob(action);
    const auto index = fg::Categorical(policy.logits).sample(noise);
    return std::tuple(sum(square(x)) + sum(normal.sample(noise)), x, abs(mismatch),
                      index == fg::concat(0, 1, 2, 3));
  };
  fg::Rng rng{1};
  const auto [outputs, gradient] =
      run_long::value_and_grad(fg::Threads{2}, f, Policy{}, rng, fg::samples(200'000));
  const auto [loss, mean, mismatch, shares] = outputs;
  CHECK(loss == near(5 + 1 + std::exp(1) - 1, 0.01));
  CHECK(test::largest_error(flat(mean), {1, -2}) < 0.005);
  CHECK(max(mismatch) < 1e-4);
  CHECK(test::largest_error(flat(shares), {0.25, 0, 0.75, 0}) < 0.003);
  CHECK(shares[1] + shares[3] == 0);
  CHECK(test::largest_error(flat(gradient), {2, -4, 2, 2 * std::exp(1), 0, 0, 0, 0}) < 0.02);

  double draws = 0, picks = 0;
  for (int i = 0; i < 10'000; ++i) {
    draws += fg::Normal(fg::Vec<1>{3}, 0.1).sample(rng);
    picks += static_cast<double>(fg::Categorical(fg::Vec<2>{0, 1.0986123F}).sample(rng));
  }
  CHECK(draws / 1e4 == near(3, 0.002));
  CHECK(picks / 1e4 == near(0.75, 0.01));
}

TEST_CASE("Euler and RK4 steps are the Taylor polynomials of a linear system") {
  constexpr auto growth = [](auto x, auto rate) { return rate * x; };
  const auto both = [](auto x, auto dt) {
    return concat(fg::euler_step(decltype(growth){}, x, dt, 2),
                  fg::rk4_step(decltype(growth){}, x, dt, 2));
  };
  const Doubles factors{2, 1 + 1 + 1. / 2 + 1. / 6 + 1. / 24};
  CHECK(test::largest_error(flat(both(fg::Vec<1, double>{1}, 0.5)), factors) < 1e-15);
  CHECK(test::largest_error(flat(fg::jacobian(both, fg::Vec<1, double>{7}, 0.5)), factors) < 1e-15);
}
