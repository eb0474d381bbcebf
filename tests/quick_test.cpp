// What only the interpreter can get wrong. The groups that are built without optimisation run on it
// too.
#undef FG_QUICK
#define FG_QUICK 1
#undef FG_TILES_ONLY

#include <cmath>
#include <cstddef>
#include <tuple>
#include <vector>

#include "support/check.hpp"

namespace {

constexpr int batches[] = {1, 2, 7, 16, 17, 64, 65, 130};

}  // namespace

TEST_CASE("a quick build interprets the plan that it explains") {
  const std::vector<float> xs(300);
  const auto plan = fg::plan_of([](auto x) { return sum(tanh(x) * x); }, fg::rows<3>(xs));
  CHECK(plan.title.ends_with("100 samples in tiles of 64"));
}

TEST_CASE("a store does not overwrite what a later instruction has yet to read") {
  // The states change places, and the first result may take the memory of x, which the second
  // needs.
  const auto rotate = [](auto x, auto steps) {
    const auto [a, b, c] = fg::scan(steps, std::tuple(x, 2 * x, x + 1), [](auto now, auto /*t*/) {
      const auto [p, q, r] = now;
      return std::tuple(q, p, r + p);
    });
    const auto y = fg::cumsum(a - b + c);
    const auto first = y * y, second = y + first;
    return concat(fg::cumsum(first), fg::cumsum(second));
  };
  fg::Rng rng{1};
  for (const int batch : batches) {
    const std::vector<float> xs = test::random_values(2 * batch, rng);
    std::vector<float> out(4 * batch);
    fg::map(rotate, fg::rows<4>(out), fg::rows<2>(xs), 3);
    for (int s = 0; s < batch; ++s) {
      // After three steps a = 2x, b = x and c = 5x + 1.
      const double y0 = 6 * xs[2 * s] + 1, y1 = y0 + 6 * xs[2 * s + 1] + 1;
      const double squares = y0 * y0 + y1 * y1;
      CHECK(out[4 * s] == test::near(y0 * y0, 1e-4));
      CHECK(out[4 * s + 1] == test::near(squares, 1e-4));
      CHECK(out[4 * s + 2] == test::near(y0 + y0 * y0, 1e-4));
      CHECK(out[4 * s + 3] == test::near(y0 + y1 + squares, 1e-4));
    }
  }
}

TEST_CASE("a value that is only moved is read before a result takes its memory") {
  const auto moved = [](auto x) {
    const auto squares = x * x;
    const auto both = concat(x, squares);
    return sum(fg::cumsum(squares)) + sum(both);
  };
  const std::vector<float> xs(2 * 70, 3);
  CHECK(fg::value(moved, fg::rows<2>(xs)) == test::near(9 + 18 + 6 + 18));
}

TEST_CASE("a value that is wider than the registers goes in pieces, with a short last one") {
  constexpr int width = 4099;
  struct Model {
    fg::Param<width> scale;
  };
  // exp(scale) is computed once, and the rest for each sample.
  const auto loss = [](const Model& model, auto x) { return sum(exp(model.scale) * x * x); };
  fg::Rng rng{2};
  Model model;
  for (float& scale : model.scale) scale = static_cast<float>(rng.uniform(-1, 1));
  for (const int batch : {1, 17, 64}) {
    const std::vector<float> xs = test::random_values(batch * width, rng);
    std::vector<double> expected(width);
    for (int i = 0; i < batch * width; ++i)
      expected[i % width] += std::exp(double{model.scale[i % width]}) * xs[i] * xs[i] / batch;
    const auto gradient = fg::value_and_grad(loss, model, fg::rows<width>(xs)).gradient;
    CHECK(test::largest_error(test::flat(gradient), expected) < 1e-5);
  }
}

TEST_CASE("an update reads the old parameter and moment, though it writes over both") {
  struct Model {
    fg::Param<1003> p;
  };
  Model model, gradient;
  for (int i = 0; i < 1003; ++i) model.p[i] = 1, gradient.p[i] = static_cast<float>(i) / 1000;
  fg::SGD<Model> sgd({.lr = 0.1, .momentum = 0.5, .weight_decay = 0.25});
  for (int step = 0; step < 2; ++step) sgd.step(model, gradient);
  for (int i = 0; i < 1003; ++i) {
    const double moment = i / 1000.0 + 0.25, once = 1 - 0.1 * moment;
    CHECK(model.p[i] == test::near(once - 0.1 * (0.5 * moment + i / 1000.0 + 0.25 * once)));
  }
}

TEST_CASE("the lanes beyond a short tile raise no error, and a sample's own still does") {
  const auto solved = [](auto x) {
    return sum(fg::solve(fg::reshape<2, 2>(x), fg::slice<0, 2>(x)));
  };
  const auto matrices = [](int batch) {
    std::vector<float> xs;
    for (int s = 0; s < batch; ++s) xs.insert(xs.end(), {2, 0, 0, 4});
    return xs;
  };
  for (const int batch : batches) {
    std::vector<float> singular = matrices(64);
    for (std::size_t i = 1; i < singular.size(); ++i) singular[i] = 0;
    CHECK_FAILS(fg::value(solved, fg::rows<4>(singular)),
                "singular");  // It leaves that in the lanes.
    CHECK(fg::value(solved, fg::rows<4>(matrices(batch))) == test::near(1));
  }
}

TEST_CASE("the shared product takes every shape, and writes nothing beside it") {
  using fg::detail::Gemm;
  constexpr int depth = 5, most_rows = 53, most_lanes = 9 * 16;
  fg::Rng rng{3};
  const std::vector<float> left = test::random_values(most_rows * depth, rng);
  const std::vector<float> right = test::random_values(depth * most_lanes, rng);
  const auto largest_error = [&](int rows, int lanes, bool adds) {
    std::vector<float> sums((rows + 1) * (most_lanes + 1), 7);
    const int left_row = adds ? depth : 1, left_depth = adds ? 1 : rows;
    Gemm<float> product{left.data(),    left_row, left_depth, right.data(), most_lanes, sums.data(),
                        most_lanes + 1, rows,     depth,      lanes,        adds};
    fg::detail::cpu::gemm(product);
    double largest = 0;
    for (std::size_t at = 0; at < sums.size(); ++at) {
      const int row = static_cast<int>(at / (most_lanes + 1)),
                lane = static_cast<int>(at % (most_lanes + 1));
      const bool is_inside = row < rows && lane < lanes;
      double expected = is_inside && !adds ? 0 : 7;
      for (int k = 0; is_inside && k < depth; ++k)
        expected += left[row * left_row + k * left_depth] * right[k * most_lanes + lane];
      largest = std::max(largest, std::abs(sums[at] - expected));
    }
    return largest;
  };
  for (int rows = 1; rows <= most_rows; ++rows) {
    for (int registers = 1; registers <= 9; ++registers) {
      CAPTURE(rows);
      CAPTURE(registers);
      const int lanes = registers * fg::detail::cpu::simd::lane_count<float>;
      CHECK(largest_error(rows, lanes, false) < 1e-5);
      CHECK(largest_error(rows, lanes, true) < 1e-5);
    }
  }
}

TEST_CASE("a kernel may be left with nothing to do") {
  // No step reads the state, so its load stands alone.
  const auto last = [](auto x, auto steps) {
    return sum(fg::scan(
        steps, x, [&](auto /*state*/, auto t) { return fg::cumsum(x * fg::cast<float>(t)); }));
  };
  const std::vector<float> xs(2 * 70, 3);
  CHECK(fg::value(last, fg::rows<2>(xs), 3) == test::near(6 + 12));
}
