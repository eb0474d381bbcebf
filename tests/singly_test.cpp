// Batches of a few samples, which run one sample at a time.
#include <memory>

#include "support/check.hpp"

namespace {

// Its widths leave parts of registers, and `encode` is used twice.
struct Siamese {
  fg::Linear<5, 37, double> encode;
  fg::Linear<37, 3, double> head;
};

constexpr auto pair_loss = [](const Siamese& net, auto a, auto b, auto noise) {
  const auto joined = tanh(net.encode(a)) + sin(net.encode(b));
  return mse(net.head(joined), fg::uniform<3>(noise));
};

// A load on a motor, with the parameters (mass, drag, friction).
constexpr auto next_speed(const auto& p, auto v, auto u) {
  using std::tanh;
  return v + 0.01 * (u - p[1] * v - p[2] * tanh(v / 0.01)) / p[0];
}

constexpr auto record_loss = [](auto p, auto log) {
  return fg::scan(log.length(), std::tuple(log.at(0)[1], 0), [&](auto state, auto t) {
    const auto [v, total] = state;
    return std::tuple(next_speed(p, v, log.at(t)[0]), total + square(v - log.at(t)[1]));
  });
};

double plain_record_loss(const std::array<double, 3>& p, const double* rows, int steps) {
  double v = rows[1];
  double total = 0;
  for (int t = 0; t < steps; ++t, rows += 2) {
    total += (v - rows[1]) * (v - rows[1]);
    v = next_speed(p, v, rows[0]);
  }
  return total;
}

template <int Least>
struct Squares {
  static constexpr int least_samples = Least;
  constexpr auto operator()(auto w, auto x) const { return square(w * x); }
};

template <class F>
constexpr bool has_second_form = fg::detail::cpu::may_run_singly<
    fg::detail::cpu::KernelSet,
    fg::detail::GradientProgram<fg::kit::CallingThread, F, fg::Vec<1>, fg::Rows<1>>>;

}  // namespace

TEST_CASE("each small batch has the value and the gradient that tiles give, noise included") {
  fg::Rng rng{1};
  const auto net = fg::init<Siamese>(rng);
  const auto values = test::random_values<double>(200, rng);
  std::vector<int> chosen;
  for (int count = 1; count <= 16; ++count) {
    CAPTURE(count);
    chosen.push_back(19 - count);
    const auto a = fg::rows<10>(values).columns<5, 5>().select(chosen);
    const auto b = fg::rows<5>(values.data(), count);
    const auto few = fg::value_and_grad(pair_loss, net, a, b, fg::Rng{2});
    const auto tiles = fg::value_and_grad(fg::Unfused{}, pair_loss, net, a, b, fg::Rng{2});
    CHECK(few.value == test::near(tiles.value, 1e-13));
    CHECK(test::largest_error(test::flat(few.gradient), test::flat(tiles.gradient)) < 1e-13);
    if (count > 2) continue;
    const auto value = [&](const Siamese& at) {
      return fg::value_and_grad(pair_loss, at, a, b, fg::Rng{2}).value;
    };
    CHECK(test::largest_error(test::flat(few.gradient), test::finite_differences(net, value)) <
          1e-7);
    const std::string title = fg::plan_of(pair_loss, net, a, b, rng).title;
    CHECK(test::mentions(title, count == 1 ? "one sample" : "2 samples"));
    if (count == 1) CHECK(test::mentions(title, "in tiles") == (FG_QUICK == 1));
  }
}

TEST_CASE("one or two long records, against a plain loop, on any number of threads") {
  constexpr int steps = 900;
  constexpr auto loss = [](auto p, auto log) { return std::get<1>(record_loss(p, log)); };
  std::vector<double> rows;  // The speed passes through 0, and saturates the tanh on both sides.
  for (int t = 0; t < 2 * steps; ++t)
    rows.insert(rows.end(), {2 * std::sin(t / 70.), std::cos(t / 90.)});
  for (const int count : {1, 2}) {
    const auto log = fg::series<2>(std::span(rows).first(count * 2 * steps), steps);
    const auto expected = [&](int moved, double by) {
      std::array p{1.5, 0.4, 0.3};
      p[moved] += by;
      const double last = plain_record_loss(p, &rows[(count - 1) * 2 * steps], steps);
      return (plain_record_loss(p, rows.data(), steps) + last) / 2;
    };
    const fg::Vec<3, double> p{1.5, 0.4, 0.3};
    const auto [value, gradient] = fg::value_and_grad(loss, p, log);
    CHECK(value == test::near(expected(0, 0), 1e-12));
    for (int i = 0; i < 3; ++i)
      CHECK(gradient[i] == test::near((expected(i, 1e-6) - expected(i, -1e-6)) / 2e-6));
    const auto shared = fg::value_and_grad(fg::Threads{2}, loss, p, log);
    CHECK(shared.value == value);
    CHECK(std::ranges::equal(shared.gradient, gradient));
  }
}

TEST_CASE("map writes one row or one trajectory through any strides") {
  std::vector<float> table{1, 2, 3, 0, 0, 0};
  const std::vector<std::int8_t> gain{-2};
  fg::map([](auto x, auto k) { return x * fg::cast<float>(k); }, fg::rows<6>(table).columns<3, 3>(),
          fg::rows<6>(table).columns<0, 3>(), fg::rows<1>(gain));
  CHECK(table == std::vector<float>{1, 2, 3, -2, -4, -6});

  const auto doubling = [](auto x, auto steps) {
    return fg::trajectory(steps, x, [](auto s, auto /*t*/) { return 2 * s; });
  };
  std::vector<float> path(12);
  fg::map(doubling, fg::series<2>(path, 3), fg::rows<2>(table.data(), 2), 3);
  CHECK(path == std::vector<float>{2, 4, 4, 8, 8, 16, 6, -4, 12, -8, 24, -16});
}

TEST_CASE("a sample that fails after another has succeeded leaves the old gradient") {
  const auto loss = [](auto table, auto k) {
    return fg::scan(2, table[0], [&](auto s, auto t) { return s + table[k + t]; });
  };
  const std::vector<int> rows{0, 2};
  fg::Vec<3> gradient{7, 8, 9};
  const std::string error = test::error_of(
      [&] { fg::value_and_grad_into(gradient, loss, fg::Vec<3>{}, fg::rows<1>(rows)); });
  CHECK(test::mentions(error, "index 3"));
  CHECK(std::ranges::equal(gradient, std::array{7, 8, 9}));
}

TEST_CASE("a refused step on one row changes nothing") {
  using Layer = fg::Linear<40, 40>;
  const auto loss = [](const Layer& layer, auto x) { return sum(relu(layer(x))); };
  auto layer = fg::init<Layer>(fg::Rng{3});
  fg::Adam<Layer> adam;
  const std::vector<float> x(40, 1);
  for (const int at : {0, 777, 1599}) {  // The gate hides such a weight from the gradient.
    const float kept =
        std::exchange(layer.weight.values[at], -std::numeric_limits<float>::infinity());
    const auto before = test::flat(layer);
    CHECK_THROWS_AS(fg::train_step(loss, layer, adam, fg::rows<40>(x)), fg::Error);
    CHECK(test::flat(layer) == before);
    layer.weight.values[at] = kept;
  }
  CHECK(adam.steps() == 0);
}

TEST_CASE_TEMPLATE("products for one sample, narrow or beyond the cache", T, float, double) {
  const auto check = []<int In, int Out>(fg::detail::cpu::simd::Int<In>,
                                         fg::detail::cpu::simd::Int<Out>) {
    const auto layer = std::make_unique<fg::Linear<In, Out, T>>();
    fg::Rng rng{In};
    fg::init(*layer, rng);
    fg::Vec<In, T> x;
    std::ranges::copy(test::random_values<T>(In, rng), x.begin());
    const fg::Vec<Out, T> y = (*layer)(x);
    std::vector<double> expected(layer->bias.values, layer->bias.values + Out);
    for (int i = 0; i < In * Out; ++i)
      expected[i / In] += double{layer->weight(i / In, i % In)} * x[i % In];
    CHECK(test::largest_error({y.begin(), y.end()}, expected) < test::tolerance<T>);
  };
  using fg::detail::cpu::simd::Int;
  check(Int<3>{}, Int<2>{}), check(Int<71>{}, Int<2>{}), check(Int<2>{}, Int<4>{});
  check(Int<37>{}, Int<4>{}), check(Int<21>{}, Int<8>{}), check(Int<127>{}, Int<135>{});
}

TEST_CASE("a loop squares a matrix whose rows fill half of the narrowest register") {
  const auto f = [](auto w, auto x) { return sum(matrix_exp(fg::reshape<2, 2>(w * x))); };
  const auto [value, gradient] =
      fg::value_and_grad(f, fg::Vec<4>{0, 1, -1, 0}, fg::rows<1>(std::vector{2.F}));
  CHECK(value == test::near(2 * std::cos(2.0), 1e-5));  // of a rotation by 2
  CHECK(gradient[1] - gradient[2] == test::near(-4 * std::sin(2.0), 1e-5));
}

TEST_CASE("a function that expects many samples has no form for a few, and still takes them") {
  CHECK(has_second_form<Squares<2>>);
  CHECK_FALSE(has_second_form<Squares<8>>);
  const auto [value, gradient] =
      fg::value_and_grad(Squares<8>{}, fg::Vec<1>{2}, fg::rows<1>(std::vector{3.F}));
  CHECK(value == 36);
  CHECK(gradient[0] == 36);
}
