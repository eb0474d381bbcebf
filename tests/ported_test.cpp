// Scalar code as it is written for Ceres or Eigen, against the same code on doubles.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/check.hpp"

using test::near;

namespace {

using Point = fg::Vec<2, double>;

template <class T>
constexpr T existing(const T& a, const T& b) {
  using std::cbrt, std::clamp, std::copysign, std::erfc, std::exp2, std::fabs, std::fdim, std::fma,
      std::fmax, std::fmin, std::hypot, std::log10, std::log2, std::max, std::min, std::rint;
  const T low(3.5), high(9);
  return max(a, b) + 2.0 * min(a, b) + clamp(b, low, high) + fabs(-a) + fmax(a, b) * fmin(a, b) +
         hypot(a, b) + hypot(a, b, a) + log10(b) * log2(a) + exp2(a) + cbrt(-b) + erfc(a - b) +
         copysign(a, -b) + fdim(b, a) + fma(a, b, a) + rint(a + 0.25) + max(a, T(0));
}

// A program that had to bring its own keeps it.
constexpr auto log2(const auto& x) { return 0 * x - 7; }
constexpr auto argmax(auto x) { return 0 * x - 8; }

}  // namespace

TEST_CASE("using std::max, and the rest of <cmath>") {
  const auto f = [](auto v) { return existing(v[0], v[1]); };
  const auto [value, gradient] = run::value_and_grad(f, Point{3, 4});
  CHECK(value == near(existing(3.0, 4.0), 1e-14));
  CHECK(test::largest_error(test::flat(gradient), test::finite_differences(Point{3, 4}, f)) < 1e-8);

  using std::max;
  const Point a{1, 5}, b{2, 3};
  CHECK(max(a, b) == Point{2, 5});
}

TEST_CASE("a function of the program's own is preferred") {
  CHECK(run::eval([](auto v) { return log2(v) + argmax(v); }, Point{}) == Point{-15, -15});
}

TEST_CASE("what tests a number, and what passes over NaN") {
  using Four = fg::Vec<4, double>;
  const auto tests = [](auto x) {
    return concat(isnan(x) + 2 * isinf(x) + 4 * isfinite(x) + 8 * signbit(x), fmax(x, 1),
                  fmin(1, x));
  };
  const Four x{test::nan, -test::infinity, -0.0, 3};
  const fg::Vec<12, double> expected{1, 10, 12, 4, 1, 1, 1, 3, 1, -test::infinity, 0, 1};
  CHECK(run::eval(tests, x) == expected);
  CHECK(tests(x) == expected);
  CHECK(run::value_and_grad([](auto v) { return fmax(sqrt(v[0]), v[1]); }, Point{-1, 2}).gradient ==
        Point{0, 1});
  CHECK(run::value_and_grad([](auto v) { return hypot(v[0], v[1]); }, Point{}).gradient == Point{});
}

TEST_CASE("argmax and argmin give the first position") {
  const auto both = [](auto x) { return fg::cast<double>(concat(fg::argmax(x), argmin(x))); };
  CHECK(run::eval(both, fg::Vec<5, double>{1, 4, -2, 4, -2}) == Point{1, 2});
  CHECK(run::eval(both, fg::Vec<3, double>{1, test::nan, 5}) == Point{1, 1});
  CHECK(run::eval(both, fg::Vec<3, fg::Index>{7, 2, 9}) == Point{2, 1});
  CHECK(run::eval(both, fg::Mat<2, 2>{1, 0, 3, 2}) == Point{2, 1});
  const fg::Index plain = fg::argmax(fg::Vec<3>{1, 4, 2});
  CHECK(plain == 1);

  const std::vector<float> scores{1, 3, 2, 5, 4, 0};
  const auto chosen = [](auto prices, auto x) { return prices[fg::argmax(x)]; };
  CHECK(run::value_and_grad(chosen, fg::Vec<3>{}, fg::rows<3>(scores)).gradient ==
        fg::Vec<3>{0.5, 0.5, 0});
}

TEST_CASE("tril and triu") {
  const auto triangles = [](const auto& m, auto any) {
    return concat(flatten(tril(m)), flatten(triu(m)), flatten(fg::tril<-1>(m)),
                  flatten(fg::triu<1>(m))) +
           any;
  };
  const fg::Vec<24> expected{1, 0, 0, 4, 5, 0, 1, 2, 3, 0, 5, 6,
                             0, 0, 0, 4, 0, 0, 0, 2, 3, 0, 0, 6};
  struct Model {
    fg::ParamMat<2, 3, float, fg::Order::column_major> m;
  } model;
  const fg::Mat<2, 3> m{1, 2, 3, 4, 5, 6};
  model.m = m;
  CHECK(triangles(m, 0) == expected);
  CHECK(run::eval(triangles, m, fg::Vec<1>{}) == expected);
  const auto of_model = [](const Model& own, auto any) {
    return decltype(triangles){}(own.m, any);
  };
  CHECK(run::eval(of_model, model, fg::Vec<1>{}) == expected);
  CHECK(run::eval([](auto x) { return sum(tril(sqrt(x))); }, fg::Mat<2, 2>{1, -1, 4, 9})[0] == 6);
}

TEST_CASE("a range-for reads the elements, and a matrix row by row") {
  const auto digits = [](auto x, auto m) {
    auto number = std::accumulate(x.begin(), x.end(), fg::Var<1>(0));
    for (const auto& digit : x) number = 10 * number + digit;
    for (auto digit : transpose(m)) number = 10 * number + digit;
    return number;
  };
  CHECK(run::eval(digits, fg::Vec<2>{1, 2}, fg::Mat<2, 2>{4, 6, 5, 7})[0] == 3'124'567);
}
