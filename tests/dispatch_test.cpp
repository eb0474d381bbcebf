// A unit for plain x86-64, on each instruction set that it can choose. It also runs under qemu, on
// processors that lack them.
#include <set>
#include <sstream>

#include "support/check.hpp"

namespace {

using fg::InstructionSet;
using test::flat;
using test::largest_error;

#if FG_CHOOSES && !FG_BUILT_FOR_AVX2
std::vector<InstructionSet> choices() {
  std::vector<InstructionSet> sets{InstructionSet::sse2};
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    sets.push_back(InstructionSet::avx2);
  if (__builtin_cpu_supports("avx512vl")) sets.push_back(InstructionSet::avx512);
  return sets;
}
#else
std::vector<InstructionSet> choices() { return {fg::instruction_set()}; }
#endif

// It ends on the widest, as a program starts.
void on_each(auto check) {
  for (const InstructionSet set : choices()) {
    CAPTURE(set);
    REQUIRE(fg::limit_instruction_set(set) == set);
    check(set);
  }
}

struct Cube {
  static constexpr auto value(auto x) { return x * x * x; }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return 3 * g * x * x; }
};

constexpr int inputs = 40, outputs = 27;
using Layer = fg::Linear<inputs, outputs>;

constexpr auto loss = [](const Layer& layer, auto x) {
  return sum(fg::apply<Cube>(tanh(layer(x))));
};

struct Problem {
  fg::Rng rng{1};
  Layer layer = fg::init<Layer>(rng);
  std::vector<float> xs = test::random_values(77 * inputs, rng);

  auto rows(int batch) const { return fg::rows<inputs>(xs.data(), batch); }

  double output(int sample, int i) const {
    double total = layer.bias[i];
    for (int k = 0; k < inputs; ++k) total += layer.weight(i, k) * xs[sample * inputs + k];
    return total;
  }

  Layer gradient(int batch) const {
    Layer slopes;
    for (int sample = 0; sample < batch; ++sample) {
      for (int i = 0; i < outputs; ++i) {
        const double y = std::tanh(output(sample, i));
        const auto slope = static_cast<float>(3 * y * y * (1 - y * y) / batch);
        slopes.bias[i] += slope;
        for (int k = 0; k < inputs; ++k) slopes.weight(i, k) += slope * xs[sample * inputs + k];
      }
    }
    return slopes;
  }
};

}  // namespace

TEST_CASE("the widest set is chosen, and a limit above it changes nothing") {
  CHECK(fg::instruction_set() == choices().back());
  CHECK(fg::limit_instruction_set(InstructionSet::avx512) == choices().back());
  CHECK((std::ostringstream() << InstructionSet::avx2).str() == "avx2");
#if FG_CHOOSES && !FG_BUILT_FOR_AVX2
  CHECK(fg::limit_instruction_set(InstructionSet::avx) == InstructionSet::sse2);
  CHECK_FAILS(fg::limit_instruction_set(InstructionSet::neon), "compiled for sse2");
  CHECK(fg::instruction_set() == InstructionSet::sse2);
#endif
}

TEST_CASE("each set trains a few samples, and full and short tiles, with a user's operation") {
  const Problem problem;
  on_each([&](InstructionSet /*set*/) {
    for (const int batch : {1, 64, 77}) {
      Layer layer = problem.layer;
      fg::SGD<Layer> sgd({.lr = 1});
      fg::train_step(loss, layer, sgd, problem.rows(batch));
      std::vector<double> expected = flat(problem.layer);
      const std::vector<double> slopes = flat(problem.gradient(batch));
      for (std::size_t i = 0; i < expected.size(); ++i) expected[i] -= slopes[i];
      CHECK(largest_error(flat(layer), expected) < 1e-5);
    }
  });
}

TEST_CASE("each set has kernels of its own, and a limit brings their bits back") {
  const Problem problem;
  const auto bits = [&] {
    return flat(fg::value_and_grad(loss, problem.layer, problem.rows(77)).gradient);
  };
  std::set<std::vector<double>> results;
  std::set<std::string> plans;
  for (int round = 0; round < 2; ++round) {
    on_each([&](InstructionSet /*set*/) {
      results.insert(bits());
      plans.insert(fg::plan_of(loss, problem.layer, problem.rows(77)).title);
    });
  }
  CHECK(results.size() == choices().size());
  // The narrowest interprets the plan of the next.
  CHECK(plans.size() == (!FG_QUICK && choices().size() == 3 ? 2 : 1));
}

TEST_CASE("each set computes on plain values, and runs whole arrays") {
  const Problem problem;
  fg::Vec<inputs> x;
  std::copy_n(problem.xs.begin(), inputs, x.begin());
  double total = 0;
  std::vector<double> expected;
  for (const double a : problem.xs) {
    total += std::exp(a) * a;
    expected.push_back(std::exp(a) * (1 + a));
  }
  on_each([&](InstructionSet /*set*/) {
    const fg::Vec<outputs> y = problem.layer(x);
    for (int i = 0; i < outputs; ++i) CHECK(y[i] == test::near(problem.output(0, i), 1e-5));

    const fg::Vec<inputs> bent = tanh(x), cubed = fg::apply<Cube>(x);
    const fg::Vec<inputs> waves = sin(x * 1e20F);  // from a function that is not inlined
    for (int i = 0; i < inputs; ++i) {
      CHECK(bent[i] == test::near(std::tanh(x[i])));
      CHECK(waves[i] == test::near(std::sin(x[i] * 1e20F)));
      CHECK(cubed[i] == test::near(std::pow(x[i], 3)));
    }

    std::vector<float> slopes(problem.xs.size());
    const auto a = fg::array(problem.xs).grad_into(slopes);
    CHECK(fg::value_and_grad(sum(exp(a) * a)) == test::near(total, 1e-5));
    CHECK(largest_error({slopes.begin(), slopes.end()}, expected) < 1e-5);
  });
}
