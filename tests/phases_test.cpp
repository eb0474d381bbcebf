// A GPU runs stages that do not depend on each other between the same two barriers. Results are
// compared with the processor's, which runs one kernel at a time.
#include "support/check.hpp"

using test::flat;

namespace {

using Net = fg::Mlp<fg::Tanh, 3, 32, 32, 32, 2>;
using Three = std::array<Net, 3>;
using X = fg::Device<fg::Rows<3, float>>;

template <class Policy, class Model, class F>
constexpr int phases_of(F /*loss*/) {
  using Program = fg::detail::GradientProgram<Policy, F, fg::Device<Model>, X>;
  using Plan = typename fg::detail::gpu::TileLaunch<Program, fg::Device<Model>, X>::P;
  int phases = 0;
  for (int stage = 0; stage < Plan::fusion.count; ++stage)
    phases += Plan::fusion.groups[stage].beside_next ? 0 : 1;
  return phases;
}

constexpr auto of_one = [](const Net& net, auto x) { return sum(square(net(x))); };
constexpr auto of_three = [](const Three& nets, auto x) {
  return sum(square(nets[0](x) * nets[1](x) - nets[2](x)));
};

// Relative to the length of `expected`.
double distance(const std::vector<double>& got, const std::vector<double>& expected) {
  double error = 0, length = 0;
  for (std::size_t i = 0; i < expected.size(); ++i)
    error = std::hypot(error, got[i] - expected[i]), length = std::hypot(length, expected[i]);
  return error / length;
}

// In float and on tensor cores, at full and short tiles.
template <class Model>
void check_against_processor(auto loss) {
  fg::Rng rng{1};
  const auto model = fg::init<Model>(rng);
  for (const int batch : {5, 64, 83}) {
    CAPTURE(batch);
    const auto x = fg::rows<3>(test::random_values(3 * batch, rng));
    const auto expected = flat(fg::value_and_grad(loss, model, x).gradient);
    CHECK(distance(flat(run::value_and_grad(loss, model, x).gradient), expected) < 1e-5);
    const auto rounded =
        fg::value_and_grad(fg::Bfloat16{run::gpu()}, loss, run::moved(model), run::moved(x));
    CHECK(distance(flat(fg::to_host(rounded.gradient)), expected) < 1e-2);
  }
}

}  // namespace

TEST_CASE("networks side by side share their phases, and bfloat16 takes no more") {
  // The rows, four layers, the sum beside the first adjoint, and the four layers backwards.
  constexpr int of_network = 10;
  CHECK(phases_of<fg::Cuda, Net>(of_one) == of_network);
  CHECK(phases_of<fg::Cuda, Three>(of_three) <= of_network + 2);  // to join and to part them
  CHECK(phases_of<fg::Bfloat16<fg::Cuda>, Net>(of_one) == of_network);
  check_against_processor<Three>(of_three);
}

TEST_CASE("branches that add to one gradient take turns") {
  check_against_processor<Net>([](const Net& net, auto x) {
    return sum(square(net(x) - net(x * x))) + 0.01 * sum(square(std::get<2>(net.layers).weight));
  });
}

TEST_CASE("a matrix that is read in two shapes has one gradient") {
  struct Reshaped {
    fg::Linear<3, 48> in;
    fg::ParamMat<32, 48> weight;

    void reset_parameters(fg::Rng& rng) { test::randomise(weight, rng); }
  };
  check_against_processor<Reshaped>([](const Reshaped& m, auto x) {
    return mean(square(fg::reshape<48, 32>(m.weight) * (m.weight * tanh(m.in(x)))));
  });
}

TEST_CASE("a state is read before its next value is written") {
  struct Cells {
    fg::Linear<3, 32> in;
    fg::Linear<32, 32> cell;
  };
  check_against_processor<Cells>([](const Cells& m, auto x) {
    const auto [wide, narrow] =
        fg::scan(3, std::tuple(m.in(x), 2 * x), [&](auto state, auto /*t*/) {
          const auto& [h, y] = state;
          return std::tuple(tanh(m.in(y) + m.cell(h) / 8), x);  // which is ready at once
        });
    return mean(square(wide)) + sum(narrow);
  });
}
