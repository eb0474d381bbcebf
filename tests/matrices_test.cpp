// Small matrices: plain, of parameters, and different for each sample.
#include "support/check.hpp"

using test::flat;
using Doubles = std::vector<double>;

namespace {

constexpr fg::Mat<2, 3> wide{1, 2, 3, 4, 5, 6};

struct Weights {
  fg::Linear<19, 11, double> layer;  // column-major
  fg::ParamMat<3, 3, double> square;
};

// Checks f's gradient for one sample and a batch, and its traced values against its plain ones.
template <int Width, class F>
void check_all_ways(F f) {
  fg::Rng rng{1};
  Weights weights;
  test::randomise(weights, rng);
  std::vector<fg::Vec<Width, double>> points(21);
  double total = 0;
  for (auto& point : points) total += f(weights, point = fg::normal<Width, double>(rng));
  CHECK(run::value_and_grad(f, weights, fg::rows<Width>(points)).value ==
        test::near(total / 21, 1e-12));
  CHECK(test::gradient_error(f, weights, fg::rows<Width>(points)) < 1e-6);
  CHECK(test::gradient_error(f, weights, points[0]) < 1e-6);
}

}  // namespace

TEST_CASE("matrix functions in closed form, plain and traced") {
  constexpr auto all = [](auto m) {
    const auto v = m.at(0);
    return concat(m * transpose(m), outer(fg::slice<0, 2>(v), v), matmul(fg::slice<1, 2>(v), m),
                  fg::block<0, 1, 2, 2>(m), stack(m.at(1), v), diagonal(m), trace(diag(v)),
                  mul(m, m), fg::reshape<3, 2>(m).at(1));
  };
  const Doubles expected{14, 32, 32, 77, 1, 2, 3, 2, 4, 6, 14, 19, 24, 2,  3,  5, 6,
                         4,  5,  6,  1,  2, 3, 1, 5, 6, 1, 4,  9,  16, 25, 36, 3, 4};
  constexpr auto in_a_constant_expression = all(wide);
  CHECK(flat(in_a_constant_expression) == expected);
  CHECK(flat(all(fg::Mat<2, 3>(wide))) == expected);
  CHECK(flat(run::eval(all, wide)) == expected);
}

TEST_CASE("a column-major weight reads row by row, and meets row-major matrices") {
  fg::Linear<3, 2> layer;
  layer.weight = wide;
  const auto f = [](const auto& model, auto m) {
    return std::tuple(fg::lift(m, model.weight), model.weight + m, transpose(model.weight) * m,
                      fg::lift(m, model.weight).at(1));
  };
  const auto [same, doubled, product, row] = run::eval(f, layer, wide);
  CHECK(flat(same) == flat(wide));
  CHECK(flat(doubled) == flat(2 * wide));
  CHECK(flat(product) == Doubles{17, 22, 27, 22, 29, 36, 27, 36, 45});
  CHECK(row == fg::Vec<3>{4, 5, 6});
}

TEST_CASE("a weight times a matrix of each sample") {
  check_all_ways<19 * 3>([](const Weights& w, auto x) {
    return sum(tanh(w.layer.weight * fg::reshape<19, 3>(x) * w.square));
  });
}

TEST_CASE("products, outer products and transposes that differ by sample") {
  check_all_ways<3>([](const Weights& w, auto x) {
    const auto m = sin(outer(x, w.square * x) + transpose(w.square));
    return sum(square(m * transpose(m) * x)) +
           (x[0] * w.layer.weight * fg::reshape<19, 1>(fg::concat(m, m, 1)))(2, 0);
  });
}

TEST_CASE("solve") {
  const fg::Mat<2, 2> a{4, 1, 1, 3};
  CHECK(test::largest_error(flat(solve(a, fg::Vec<2>{1, 2})), {1. / 11, 7. / 11}) < 1e-7);
  CHECK(test::largest_error(flat(solve(a, fg::eye<2>())), {3. / 11, -1. / 11, -1. / 11, 4. / 11}) <
        1e-7);
  check_all_ways<3>([](const Weights& w, auto x) {
    const auto mass = w.square * transpose(w.square) + diag(1 + square(x));
    return dot(x, solve(mass, cos(x))) + trace(solve(mass, w.square));
  });

  const auto inverse = [](auto m) { return solve(fg::reshape<2, 2>(m), fg::Vec<2>{1, 1})[0]; };
  const std::vector<float> matrices{4, 1, 1, 3, 1, 2, 2, 1};
  CHECK(run::value(inverse, fg::rows<4>(matrices)) == test::near((2. / 11 + 1. / 3) / 2));
  CHECK_FAILS(inverse(fg::Vec<4>{}), "singular");
}

TEST_CASE("a matrix of plain numbers takes the type of what it meets") {
  const auto rotate = [](auto x) {
    const auto c = 1.0 * fg::cos(x[0]), s = 1.0 * fg::sin(x[0]);
    return fg::stack(fg::concat(c, -s), fg::concat(s, c)) * x;
  };
  const fg::Vec<2> plain = rotate(fg::Vec<2>{1, 0});
  CHECK(test::largest_error(flat(plain), {std::cos(1), std::sin(1)}) < 1e-7);
  CHECK(test::largest_error(flat(run::eval(rotate, fg::Vec<2>{1, 0})), flat(plain)) < 1e-7);
}

TEST_CASE("a scan carries a matrix") {
  const auto power = [](auto m, auto steps) {
    return fg::scan(steps, m, [&](auto product, auto /*t*/) { return product * m; });
  };
  const fg::Mat<2, 2> fibonacci{1, 1, 1, 0};
  CHECK(flat(power(fibonacci, 9)) == Doubles{89, 55, 55, 34});
  CHECK(flat(run::eval(power, fibonacci, 9)) == Doubles{89, 55, 55, 34});
}

TEST_CASE("the rejected rows of a product and of a running sum add nothing to a gradient") {
  const auto f = [](auto x) {
    const auto roots = sqrt(x);
    return sum(where(x > 0, outer(roots, x) * x, 0)) + sum(where(x > 0, cumsum(roots), 0));
  };
  // sqrt(a) (a^2 + b^2) + sqrt(a)
  CHECK(fg::grad(f, fg::Vec<2>{4, -1}) == fg::Vec<2>{17.F / 4 + 16 + 0.25F, -4});
}

TEST_CASE("integers are repeated as rows and as columns") {
  const auto repeated = [](auto x) {
    const auto whole = fg::cast<fg::Index>(x);
    return fg::cast<float>(concat(fg::as_rows<2>(whole), fg::as_columns<2>(whole)));
  };
  const std::vector<double> expected{1, -2, 3, 1, -2, 3, 1, 1, -2, -2, 3, 3};
  const fg::Vec<3> x{1.5, -2, 3};
  std::vector<float> batch(12);
  run::map(repeated, fg::rows<12>(batch), fg::rows<3>(x.data(), 1));
  CHECK(std::vector<double>(batch.begin(), batch.end()) == expected);
  CHECK(test::flat(fg::eval(repeated, x)) == expected);
}
