// Products in bfloat16, on each instruction set that this build can choose, against loops in
// double.
#include <iostream>
#include <memory>

#include "support/check.hpp"

namespace {

using fg::InstructionSet;
using test::flat;
using test::largest_error;

// Eight binary digits, and ties to even.
double rounded(double x) {
  int exponent = 0;
  const double digits = std::ldexp(std::frexp(x, &exponent), 8);
  return std::ldexp(std::nearbyint(digits), exponent - 8);
}

#if defined(TEST_ON_GPU)

void on_each_set(auto check) { check(fg::detail::has_tensor_cores()); }

template <class Model>
Model gradient_of(auto f, const Model& model, const auto&... arguments) {
  const fg::Bfloat16 policy{run::gpu()};
  return fg::to_host(
      fg::value_and_grad(policy, f, run::moved(model), run::moved(arguments)...).gradient);
}

#else

// Calls check(whether it rounds), and leaves the limit as a program starts.
void on_each_set(auto check) {
  InstructionSet last = InstructionSet::generic;
  for (const auto limit :
       {fg::instruction_set(), InstructionSet::avx512_bf16, InstructionSet::amx}) {
    fg::limit_instruction_set(limit);
    const InstructionSet set = fg::instruction_set(fg::Bfloat16{});
    CAPTURE(set);
    if (std::exchange(last, set) != set) check(set != fg::instruction_set());
  }
}

auto gradient_of(auto f, const auto& model, const auto&... arguments) {
  return fg::value_and_grad(fg::Bfloat16{}, f, model, arguments...).gradient;
}

#endif

// The loss is linear, so each of the three products has known operands.
template <int In, int Out, int Rows = 1>
struct Layer {
  fg::Param<In> gain;
  fg::Linear<In, Out> linear;

  static constexpr auto loss = [](const auto& m, auto x, auto t) {
    if constexpr (Rows == 1) {
      return dot(m.linear(x * m.gain), t);
    } else {
      return dot(flatten(m.linear(mul(fg::reshape<Rows, In>(x), fg::as_rows<Rows>(m.gain)))), t);
    }
  };
};

template <int In, int Out, int Rows = 1>
void check_layer(bool rounds, std::initializer_list<int> batches) {
  fg::Rng rng{In};
  auto layer = fg::init<Layer<In, Out, Rows>>(rng);
  std::fill(layer.gain.begin(), layer.gain.end(), 1.F);
  const auto operand = [&](double x) { return rounds ? rounded(x) : x; };
  // The gradient by `scale` is the sum of each output.
  const auto outputs = [](const auto& scale, const auto& m, auto x) {
    return dot(scale, fg::sum<0>(m.linear(fg::reshape<Rows, In>(x))));
  };
  for (const int batch : batches) {
    CAPTURE(batch);
    const auto xs = test::random_values(batch * Rows * In, rng);
    const auto ts = test::random_values(batch * Rows * Out, rng);
    Layer<In, Out, Rows> slopes;
    fg::Param<Out> sums;
    for (int row = 0; row < batch * Rows; ++row) {
      for (int i = 0; i < Out; ++i) {
        const double t = ts[row * Out + i];
        slopes.linear.bias[i] += static_cast<float>(t / batch);
        double y = layer.linear.bias[i];
        for (int k = 0; k < In; ++k) {
          const double x = xs[row * In + k], weight = operand(layer.linear.weight(i, k));
          y += weight * operand(x);
          slopes.linear.weight(i, k) += static_cast<float>(operand(t) * operand(x) / batch);
          slopes.gain[k] += static_cast<float>(weight * operand(t) * x / batch);
        }
        sums[i] += static_cast<float>(y / batch);
      }
    }
    const auto x = fg::rows<Rows * In>(xs);
    CHECK(largest_error(flat(gradient_of(layer.loss, layer, x, fg::rows<Rows * Out>(ts))),
                        flat(slopes)) < 3e-6);
    CHECK(largest_error(flat(gradient_of(outputs, fg::Param<Out>{}, layer, x)), flat(sums)) < 3e-6);
  }
}

struct TwoResults {
  fg::Linear<5, 70> in;
  fg::Linear<70, 33> hidden;
  fg::ParamMat<40, 33> by_rows;

  constexpr auto operator()(auto x, auto scale) const {
    const auto h = by_rows * tanh(hidden(in(x)));
    return std::tuple(scale * h, transpose(by_rows) * h);
  }
};

}  // namespace

TEST_CASE("a layer's three products round their operands, at full and short tiles") {
  on_each_set([](bool rounds) {
    check_layer<64, 32>(rounds, {64, 77});
    check_layer<37, 83>(rounds, {33, 150});
    check_layer<40, 33, 3>(rounds, {70});
  });
}

#if defined(TEST_ON_GPU)
TEST_CASE("a layer whose sums fit in no registers, and whose weights in no shared memory") {
  on_each_set([](bool rounds) { check_layer<170, 200>(rounds, {70}); });
}
#endif

TEST_CASE("thin matrices stay float") {
  on_each_set([](bool /*rounds*/) { check_layer<32, 128>(false, {40}); });
}

TEST_CASE("a scan's products follow the float ones") {
  const auto f = [](const fg::Linear<32, 32>& cell, auto x) {
    return mean(square(fg::scan(3, x, [&](auto h, auto /*t*/) { return h + tanh(cell(h)); })));
  };
  fg::Rng rng{2};
  const auto cell = fg::init<fg::Linear<32, 32>>(rng);
  const auto x = fg::rows<32>(test::random_values(45 * 32, rng));
  const auto exact = flat(fg::value_and_grad(f, cell, x).gradient);
  on_each_set([&](bool rounds) {
    const double error = largest_error(flat(gradient_of(f, cell, x)), exact);
    CHECK(error < 5e-4);
    CHECK((error > 1e-5) == rounds);
  });
}

TEST_CASE("NaN and infinity pass through, but not from a rejected branch") {
  const auto f = [](const fg::Linear<32, 32>& layer, auto x) {
    return sum(where(x[0] > 0, layer(sqrt(x)), 0));
  };
  const auto unguarded = [](const fg::Linear<32, 32>& layer, auto x) { return sum(layer(x)); };
  on_each_set([&](bool /*rounds*/) {
    std::vector<float> xs(41 * 32, 4);
    std::fill(xs.end() - 32, xs.end(), -1);  // in the sample that fills the tile up
    const fg::Linear<32, 32> layer;
    CHECK(gradient_of(f, layer, fg::rows<32>(xs)).weight(3, 5) == test::near(2 * 40 / 41.0));

    xs[0] = std::bit_cast<float>(0x7F800001U);  // Its upper half alone is infinity.
    xs[1] = std::numeric_limits<float>::infinity();
    const auto slopes = gradient_of(unguarded, layer, fg::rows<32>(xs));
    CHECK(std::isnan(slopes.weight(0, 0)));
    CHECK(std::isinf(slopes.weight(0, 1)));
    CHECK(slopes.weight(0, 2) == test::near(159 / 41.0));
  });
}

#if !defined(TEST_ON_GPU)

TEST_CASE("any number of threads has the same bits, and a run resumes exactly") {
  using Wide = fg::Mlp<fg::ReLU, 3, 128, 160, 2>;  // Threads share its packing.
  const auto loss = [](const Wide& net, auto x, auto y) { return fg::mse(net(x), y); };
  fg::Rng rng{3};
  const auto start = fg::init<Wide>(rng);
  const auto x = fg::rows<3>(test::random_values(3 * 300, rng));
  const auto y = fg::rows<2>(test::random_values(2 * 300, rng));
  const fg::Threads pool{3};
  on_each_set([&](bool rounds) {
    const auto train = [&](const auto& policy, Wide& net, fg::Adam<Wide>& adam) {
      fg::train_step(policy, loss, net, adam, x, y);
    };
    Wide alone = start, in_floats = start;
    fg::Adam<Wide> adam, float_adam;
    train(fg::Bfloat16{}, alone, adam);
    Wide resumed = alone;
    fg::Adam<Wide> resumed_adam = adam;
    train(fg::Bfloat16{}, alone, adam);
    train(fg::Bfloat16{pool}, resumed, resumed_adam);
    CHECK(flat(resumed) == flat(alone));
    std::vector nets(2, start);
    std::vector<fg::Adam<Wide>> adams(2);
    for (int step = 0; step < 2; ++step)
      fg::train_each(fg::Bfloat16{pool}, loss, nets, adams, x, y);
    CHECK(flat(nets[1]) == flat(alone));
    for (int step = 0; step < 2; ++step) train(pool, in_floats, float_adam);
    CHECK((flat(in_floats) != flat(alone)) == rounds);
  });
}

TEST_CASE("small batches, one sample and the checks stay float, and a plan shows the rest") {
  using Net = fg::Mlp<fg::Tanh, 3, 48, 40, 2>;
  const auto regression = [](const Net& net, auto x, auto y) { return fg::mse(net(x), y); };
  fg::Rng rng{4};
  const Net net = fg::init<Net>(rng);
  const auto xs = test::random_values(3 * 32, rng), ys = test::random_values(2 * 32, rng);
  const auto x = fg::rows<3>(xs), few_x = fg::rows<3>(xs.data(), 31);
  const auto y = fg::rows<2>(ys), few_y = fg::rows<2>(ys.data(), 31);
  const fg::Bfloat16 policy;
  on_each_set([&](bool rounds) {
    CHECK(fg::value(policy, regression, net, few_x, few_y) ==
          fg::value(regression, net, few_x, few_y));
    CHECK(fg::value(policy, regression, net, x.at(0), y.at(0)) ==
          fg::value(regression, net, x.at(0), y.at(0)));
    const std::string plan = fg::plan_of(policy, regression, net, x, y).text();
    CHECK(test::mentions(plan, "bfloat16 matrix gradient 48x40") == rounds);
    CHECK(test::mentions(plan, "product 48x3"));
  });
  CHECK(fg::check_gradient(policy, regression, net, x, y));
  CHECK(fg::value(policy, sum(fg::array(std::vector{1.001F, 2.F}))) == 1.001F + 2);
}

TEST_CASE("the solvers take the policy") {
  const auto residual = [](auto p) { return p - 3; };
  fg::Vec<1, double> fitted, least;
  fg::LevenbergMarquardt<fg::Vec<1, double>> marquardt;
  fg::least_squares(fg::Bfloat16{}, residual, fitted, marquardt);
  fg::minimize(
      fg::Bfloat16{}, [](auto p) { return square(p - 3); }, least, fg::LBFGS<fg::Vec<1, double>>{});
  CHECK(fitted[0] == test::near(3));
  CHECK(least[0] == test::near(3));
}

TEST_CASE("the set for bfloat16 is the processor's") {
  std::cout << "products run with " << fg::instruction_set(fg::Bfloat16{}) << '\n';
#if defined(FG_TEST_LANE_BYTES)
  CHECK(fg::instruction_set(fg::Bfloat16{}) == InstructionSet::amx);
#elif defined(__aarch64__) && defined(__linux__)
  if ((getauxval(AT_HWCAP2) & HWCAP2_BF16) == 0)
    CHECK(fg::instruction_set(fg::Bfloat16{}) == InstructionSet::neon);
#elif defined(__x86_64__)
  const bool has_kernels = fg::instruction_set() == InstructionSet::avx512;
  const InstructionSet set = fg::instruction_set(fg::Bfloat16{});
  CHECK((set == InstructionSet::avx512_bf16) ==
        (has_kernels && __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512bf16")));
#if !defined(__clang__) && defined(__linux__)
  CHECK((set == InstructionSet::amx) == (has_kernels && __builtin_cpu_supports("amx-bf16")));
#endif
#endif
}

TEST_CASE("a packed model is the model with its large matrices rounded") {
  fg::Rng rng{5};
  auto model = std::make_unique<TwoResults>();
  test::randomise(*model, rng);
  model->by_rows(0, 0) = 1 + 0x1p-8F, model->by_rows(0, 1) = 1 + 0x3p-8F;  // ties
  TwoResults expected = *model;
  for (float& weight : expected.hidden.weight.values) weight = static_cast<float>(rounded(weight));
  for (float& weight : expected.by_rows.values) weight = static_cast<float>(rounded(weight));
  const fg::PackedBfloat16 packed(*model);
  model.reset();
  CHECK(flat(packed.model()) == flat(expected));

  const fg::Vec<5> x = fg::uniform<5>(rng) / 8;
  const auto [h, back] = packed(x, 2);
  const auto [plain_h, plain_back] = expected(x, 2);
  CHECK(largest_error(flat(h), flat(plain_h)) < 1e-4);
  CHECK(largest_error(flat(back), flat(plain_back)) < 1e-4);
}

#endif
