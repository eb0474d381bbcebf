// Solves, inverses, determinants and Cholesky factors.
#include "support/check.hpp"

using test::flat;
using Doubles = std::vector<double>;

namespace {

// Its first pivot is 0, and its determinant -6.
template <class T>
constexpr fg::Mat<3, 3, T> turned{0, 2, 1, 1, 1, 1, 4, 0, 5};

template <int N>
struct Square {
  fg::ParamMat<N, N, double> m;
};

// Its value and gradient for a batch and for one sample, against plain values and differences.
template <int N, class F>
void check_gradients(F f) {
  fg::Rng rng{N};
  Square<N> model;
  test::randomise(model, rng);
  std::vector<fg::Vec<N, double>> points(37);
  double total = 0;
  for (auto& point : points) total += f(model, point = fg::normal<N, double>(rng));
  CHECK(run::value_and_grad(f, model, fg::rows<N>(points)).value == test::near(total / 37, 1e-10));
  CHECK(test::gradient_error(f, model, fg::rows<N>(points)) < 1e-5);
  CHECK(test::gradient_error(f, model, points[0]) < 1e-5);
}

// Regular, with a positive determinant, and with rows that each sample exchanges differently.
constexpr auto regular(const auto& m, auto x) {
  const auto skew = 3 * (outer(x, sin(x)) - outer(sin(x), x));
  return skew + m * transpose(m) + diag(0.5 + square(x));
}

constexpr auto every_function(const auto& m, auto x) {
  const auto a = regular(m, x);
  const auto l = cholesky(a * transpose(a));
  return concat(solve(a, x), trace(inverse(a) * m), log(det(a)) * logdet(a),
                solve_triangular(a, cos(x)), solve_triangular_transposed(l, m) * x, l * x);
}

}  // namespace

TEST_CASE_TEMPLATE("linear algebra in closed form", T, float, double) {
  const auto all = [](auto a, auto s) {
    return concat(solve(a, s.at(0)), 6 * inverse(a), det(a), logdet(-a), cholesky(s),
                  solve_triangular(s, a.at(2)), solve_triangular_transposed(s, a.at(2)));
  };
  // The upper triangle is read only as a right side.
  const fg::Mat<3, 3, T> s{4, 7, 9, 2, 10, 9, -2, 2, 6};
  const Doubles expected{41. / 6, 23. / 6,     -11. / 3,  //
                         -5,      10,          -1,       1,   4,       -1,    4,  -8, 2,
                         -6,      std::log(6),                                            //
                         2,       0,           0,        1,   3,       0,     -1, 1,  2,  //
                         1,       -0.2,        7.4 / 6,  1.5, -1. / 6, 5. / 6};
  CHECK(test::largest_error(flat(all(turned<T>, s)), expected) < test::tolerance<T>);
  CHECK(test::largest_error(flat(run::eval(all, turned<T>, s)), expected) < test::tolerance<T>);
  CHECK(std::isnan(logdet(turned<T>)));
}

TEST_CASE("every function's gradient") {
  check_gradients<3>([](const auto& w, auto x) { return sum(sin(every_function(w.m, x))); });
  check_gradients<1>([](const auto& w, auto x) {
    const auto a = fg::reshape<1, 1>(1 + square(x + flatten(w.m)));
    return solve(a, x) + logdet(a) + det(a) + flatten(cholesky(a));
  });
}

TEST_CASE("a matrix that the samples share, and one with more columns than a register") {
  check_gradients<11>([](const auto& w, auto x) {
    const auto a = regular(w.m, x);
    return dot(x, sin(solve(w.m, x) / 50)) + trace(solve(a, w.m)) +
           dot(x, solve(a + transpose(a), x));
  });
}

TEST_CASE("forward mode and second derivatives") {
  const auto f = [](auto x) { return every_function(fg::lift(x, turned<double> / 4), x); };
  const fg::Vec<3, double> x{0.3, -0.7, 1.1};
  const auto differences = [&](auto g) {
    std::vector<Doubles> columns;
    for (int i = 0; i < 3; ++i) {
      const auto step = fg::eye<3, double>().at(i) * 1e-6;
      columns.push_back(flat((g(x + step) - g(x - step)) / 2e-6));
    }
    Doubles rows;
    for (std::size_t i = 0; i < 3 * columns[0].size(); ++i) rows.push_back(columns[i % 3][i / 3]);
    return rows;
  };
  const auto jacobian = [](auto at) { return fg::jacobian(decltype(f){}, at); };
  CHECK(test::largest_error(flat(run::eval(jacobian, x)), differences(f)) < 1e-7);
  const auto total = [](auto at) { return sum(sin(decltype(f){}(at))); };
  CHECK(test::largest_error(flat(fg::hessian(total, x)),
                            differences([&](auto at) { return fg::grad(total, at); })) < 1e-6);
}

TEST_CASE("a singular matrix is an error, whatever its units") {
  using Matrix = fg::Mat<3, 3>;
  const auto first = [](auto a) { return inverse(a)(0, 0); };
  const Matrix counting{0.1F, 0.2F, 0.3F, 0.4F, 0.5F, 0.6F, 0.7F, 0.8F, 0.9F};
  for (const Matrix& a : {Matrix{}, counting, Matrix(counting * 1e12F)}) {
    CHECK_FAILS(first(a), "singular");
    CHECK_FAILS(run::value(first, a), "singular");
  }
  CHECK(run::value(first, diag(fg::Vec<3>{1e-12F, 1, 1e12F}) * turned<float>) ==
        test::near(-5e12 / 6, 1e-5));

  const auto volume = [](auto a) { return det(a); };
  const Matrix flattened = diag(fg::Vec<3>{1, 0, 2});
  CHECK(volume(flattened) == 0);
  CHECK(run::value(volume, flattened) == 0);
  CHECK_FAILS(run::value_and_grad(volume, flattened), "singular");
  CHECK_FAILS(fg::grad(volume, flattened), "singular");
  CHECK_FAILS(logdet(flattened), "singular");
  const auto both = [](auto a) { return std::tuple(logdet(a + fg::eye<3>()), inverse(a)); };
  CHECK_FAILS(run::value_and_grad(both, flattened), "singular");
  CHECK_FAILS(solve_triangular(flattened, fg::Vec<3>{}), "singular");
  CHECK_FAILS(cholesky(turned<float>), "cholesky needs a positive-definite");
  CHECK_FAILS(run::value([](auto a) { return sum(cholesky(a)) > 0; }, -flattened),
              "cholesky needs");
}

TEST_CASE("but not in a branch that where rejects") {
  // w / x + log(x) + x + sqrt(x) where x is above the bound
  const auto f = [](auto w, auto x, auto bound) {
    const auto a = diag(concat(x, 1)) * w[1];
    const auto risky = solve(a, w)[0] + logdet(a) + det(a) + cholesky(a)(0, 0);
    return where(x > bound, risky, w[0]);
  };
  const std::vector<float> xs{4, 0, -1, 0};
  const auto [mean, gradient] = run::value_and_grad(f, fg::Vec<2>{2, 1}, fg::rows<1>(xs), 0.5);
  CHECK(mean == test::near((6.5 + std::log(4) + 3 * 2) / 4));
  CHECK(test::largest_error(flat(gradient), {3.25 / 4, (-0.5 + 2 + 8 + 1) / 4}) < 1e-6);
  CHECK_FAILS(run::value(f, fg::Vec<2>{2, 1}, fg::rows<1>(xs), -0.5), "cholesky needs");
}

TEST_CASE("a flaw leaves a scan, and can be rejected inside or after it") {
  // Divides by start, start - 1 and so on. It rejects the step `inside`, and all if `after`.
  const auto f = [](auto start, auto inside, auto after) {
    const auto divided = [&](auto x) {
      return fg::scan(3, x, [&](auto s, auto t) {
        return where(t == inside, s, solve(diag(concat(start - t, 1)), s));
      });
    };
    const auto slopes = fg::grad([&](auto x) { return divided(x)[0]; }, concat(start, start));
    return where(after, 0, slopes[0]);
  };
  CHECK(run::value(f, fg::Vec<1>{4}, -1, 0) == test::near(1. / 24));
  CHECK_FAILS(run::value(f, fg::Vec<1>{1}, -1, 0), "singular");
  CHECK(run::value(f, fg::Vec<1>{1}, 1, 0) == -1);
  CHECK(run::value(f, fg::Vec<1>{1}, -1, 1) == 0);

  const auto path = [](auto x, auto steps) {
    return fg::trajectory(steps, x, [](auto s, auto t) { return inverse(diag(s - t)) * s; });
  };
  CHECK(fg::eval(path, fg::Vec<2>{2, 3}, 1)(0, 1) == 1);
  CHECK_FAILS(fg::eval(path, fg::Vec<2>{2, 3}, 2), "singular");
}

TEST_CASE("the graph of a solve does not grow with its size") {
  const auto f = [](auto a) { return logdet(a) + sum(solve(a, a) + cholesky(a)); };
  constexpr auto& small = fg::detail::traced_graph<fg::detail::Trace<decltype(f), fg::Mat<2, 2>>>;
  constexpr auto& large = fg::detail::traced_graph<fg::detail::Trace<decltype(f), fg::Mat<64, 64>>>;
  CHECK(large.size == small.size);
}

TEST_CASE_TEMPLATE("matrix_exp of a damped rotation, and of a matrix without eigenvectors", T,
                   float, double) {
  const auto exponential = [](auto a) { return matrix_exp(a); };
  const auto check = [&](const fg::Mat<2, 2, T>& a, const Doubles& expected) {
    CHECK(test::largest_error(flat(exponential(a)), expected) < test::tolerance<T>);
    CHECK(test::largest_error(flat(run::eval(exponential, a)), expected) < test::tolerance<T>);
  };
  for (const T angle : {0.0, 0.25, 3.0, 40.0}) {
    const double c = std::cos(double{angle}) / std::exp(0.5),
                 s = std::sin(double{angle}) / std::exp(0.5);
    check({-0.5, -angle, angle, -0.5}, {c, -s, s, c});
  }
  check({0, 7, 0, 0}, {1, 7, 0, 1});
  CHECK(std::isnan(exponential(fg::Mat<2, 2, T>{1e30F})(1, 1)));
}

TEST_CASE("matrix_exp's gradient") {
  check_gradients<3>(
      [](const auto& w, auto x) { return dot(x, matrix_exp(w.m - outer(x, x)) * x); });
}
