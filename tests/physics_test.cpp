// Dynamics as people write them: assigned elements, cross products, look-up tables and loops that
// stop.
#include "support/check.hpp"

using test::flat;
using Doubles = std::vector<double>;

namespace {

// Both plain and traced.
template <class F, class... A>
void check_values(F f, const Doubles& expected, const A&... arguments) {
  CHECK(test::largest_error(flat(f(arguments...)), expected) < 1e-6);
  CHECK(test::largest_error(flat(run::eval(f, arguments...)), expected) < 1e-6);
}

constexpr auto rates(auto x, auto u) {
  auto dx = fg::zeros_like(x);
  dx[0] = x[1];
  dx[1] = u - 4 * fg::sin(x[0]);
  return dx;
}

}  // namespace

TEST_CASE("elements are assigned, and differentiated through") {
  const auto f = [](auto x, auto u) { return rates(x, u); };
  const fg::Vec<3, double> x{0.5, 2, 7};
  check_values(f, {2, 1 - 4 * std::sin(0.5), 0}, x, 1.0);
  const auto both = [](auto at) {
    const auto [value, slopes] = fg::value_and_jacobian([](auto z) { return rates(z, 1); }, at);
    return concat(value, slopes);
  };
  check_values(both, {2, 1 - 4 * std::sin(0.5), 0, 0, 1, 0, -4 * std::cos(0.5), 0, 0, 0, 0, 0}, x);
}

TEST_CASE("a named copy of an element or a value stays a copy") {
  const auto f = [](auto x) {
    auto first = x[0];
    auto before = x;
    x[0] = x[1];
    x[1] = first;
    first = 9;
    x[2] *= x[0];
    x[2] += 1;
    before[1] = before[2] = -1;
    return fg::concat(x, before, first);
  };
  check_values(f, {2, 1, 7, 1, -1, -1, 9}, fg::Vec<3>{1, 2, 3});
}

TEST_CASE("a value that was declared without a graph takes elements") {
  const auto f = [](auto x) {
    decltype(x) v;
    decltype(fg::outer(x, x)) m;
    v[1] = x[0];
    m(1, 0) = x[1];
    m(0, 1) = 5;
    return concat(v, m);
  };
  check_values(f, {0, 3, 0, 5, 4, 0}, fg::Vec<2>{3, 4});
}

TEST_CASE("slices, rows and blocks are written, in either storage order") {
  const auto f = [](const auto& layer, auto x) {
    auto v = concat(x, x);
    fg::set_slice<1>(v, 10 * x);
    fg::set_slice<2>(v, 7);
    auto m = fg::zeros_like(outer(x, x));
    fg::set_row(m, 0, x);
    fg::set_block<1, 1>(m, fg::Mat<2, 2>{4, 5, 6, 7});
    fg::set_block<0, 0>(m, -fg::slice<1, 2>(x));
    auto turned = layer.weight * fg::slice<0, 1>(x);
    turned(0, 2) = 8;
    fg::set_row(turned, 1, x);
    return concat(v, m, turned, fg::slice<2, 3>(v));
  };
  fg::Linear<3, 2> layer;
  layer.weight = fg::Mat<2, 3>{9, 8, 7, 6, 5, 4};
  check_values(f, {1, 10, 7, 30, 2, 3, -2, 2, 3, -3, 4, 5, 0, 6, 7, 9, 8, 8, 1, 2, 3, 7, 30, 2},
               layer, fg::Vec<3>{1, 2, 3});
}

TEST_CASE("a traced index writes for each sample, and is checked") {
  const auto f = [](auto x, auto k) {
    auto m = outer(fg::slice<0, 2>(x), x);
    m(1, k) = -x[0];
    fg::set_row(m, k / 2, m.at(0) + m.at(1));
    x[k] *= x[0];
    return concat(x, m);
  };
  const fg::Vec<3, double> x{2, 3, 5};
  check_values(f, {2, 6, 5, 10, 4, 25, 6, -2, 15}, x, 1);
  check_values(f, {2, 3, 10, 4, 6, 10, 10, 15, 8}, x, 2);
  std::vector<int> positions(37);
  for (int i = 0; i < 37; ++i) positions[i] = i % 3;
  const auto loss = [](auto at, auto k) { return sum(sin(decltype(f){}(at, k))); };
  CHECK(test::gradient_error(loss, x, fg::rows<1>(positions)) < 1e-6);
  const auto write = [](auto at, auto k) { return at[k] = 0, sum(at); };
  CHECK_FAILS(run::value(write, x, 3), "out of range");
}

TEST_CASE("a scan's state is written in place") {
  const auto powers = [](auto x) {
    return fg::scan(3, x, [](auto s, auto t) { return s[t + 1] = s[t] * s[0], s; });
  };
  check_values(powers, {3, 9, 27, 81}, fg::Vec<4>{3});
  const auto last = [](auto x) { return decltype(powers){}(x)[3]; };
  CHECK(flat(run::value_and_grad(last, fg::Vec<4>{3}).gradient) == Doubles{108, 0, 0, 0});
}

TEST_CASE("writing every element of a matrix adds a few nodes for each") {
  const auto fill = [](auto x) {
    auto m = fg::zeros_like(outer(x, x));
    for (int i = 0; i < 12; ++i) {
      for (int j = 0; j < 12; ++j) m(i, j) += x[(i + j) % 12];
    }
    return m;
  };
  using Trace = fg::detail::Trace<decltype(fill), fg::Vec<12>>;
  CHECK(fg::detail::traced_graph<Trace>.size < 2 * 144);
}

TEST_CASE("cross") {
  const auto f = [](auto a) { return fg::cross(a, fg::Vec<3>{4, 5, 6}); };
  check_values(f, {-3, 6, -3}, fg::Vec<3>{1, 2, 3});
  CHECK(flat(fg::jacobian(f, fg::Vec<3>{})) == Doubles{0, 6, -5, -6, 0, 4, 5, -4, 0});
  CHECK(cross(fg::Param<3>{1, 0, 0}, fg::Vec<3>{0, 1, 0}) == fg::Vec<3>{0, 0, 1});
}

TEST_CASE("interp holds its ends, and has the slopes of its segment") {
  using Column = fg::Vec<4, double>;
  const Column xs{0, 1, 3, 3}, ys{1, 3, 2, 8};
  const auto f = [](auto x, auto knots, auto values) { return fg::interp(x, knots, values); };
  check_values(f, {1, 1, 2, 3, 2.25, 8, 8}, fg::Vec<7, double>{-1, 0, 0.5, 1, 2.5, 3, 4}, xs, ys);
  CHECK(std::isnan(f(test::nan, xs, ys)));

  const auto total = [](const auto& table, auto x) { return sum(interp(x, table[0], table[1])); };
  const std::array<fg::Param<4, double>, 2> table{{{0, 1, 3, 4}, {1, 3, 2, 8}}};
  const Doubles points{-1, 0.25, 2, 3.5, 5, 2.5};
  CHECK(test::gradient_error(total, table, fg::rows<2>(points)) < 1e-6);
  const auto summed = [](auto x, auto knots, auto values) { return sum(interp(x, knots, values)); };
  CHECK(flat(run::value_and_grad(summed, Column{-1, 0.5, 1, 3}, xs, ys).gradient) ==
        Doubles{0, 2, -0.5, 0});
}

TEST_CASE("each sample leaves a while_loop for itself") {
  // x w^n, for the least n that takes it to 100
  const auto grown = [](auto w, auto x, auto most) {
    const auto going = [](auto now) { return now.first < 100; };
    const auto step = [&](auto now, auto t) { return std::pair(now.first * w, t + 1); };
    const auto [last, steps] = fg::while_loop(most, std::pair(x, 0), going, step);
    return last + 1000 * steps;
  };
  const fg::Vec<1, double> w{2};
  check_values(grown, {6192}, w, fg::Vec<1, double>{3}, 6);
  check_values(grown, {100}, w, fg::Vec<1, double>{100}, 0);

  Doubles xs;
  double total = 0, slope = 0;
  for (int i = 0; i < 77; ++i) {
    const int n =
        std::max(0, static_cast<int>(std::ceil(std::log2(100 / xs.emplace_back(0.3 + 2 * i)))));
    total += std::ldexp(xs[i], n) + 1000 * n;
    slope += n * std::ldexp(xs[i], n - 1);
  }
  const auto [mean, gradient] = run::value_and_grad(grown, w, fg::rows<1>(xs), 9);
  CHECK(mean == test::near(total / 77, 1e-12));
  CHECK(gradient[0] == test::near(slope / 77, 1e-12));
  // This would take hours if a tile did not leave early.
  CHECK(run::value(grown, w, fg::rows<1>(xs), fg::Index{1} << 39) == test::near(total / 77, 1e-12));

  CHECK_FAILS(run::value(grown, w, fg::rows<1>(xs), 8), "has not stopped within its max_steps");
  CHECK_FAILS(grown(w, fg::Vec<1, double>{3}, 5), "has not stopped within its max_steps");
}

TEST_CASE("a while_loop in a scan has first and second derivatives, and can be rejected") {
  // Three square roots by Heron's method.
  const auto eighth_root = [](auto x) {
    const auto result = fg::scan(3, x, [](auto a, auto /*t*/) {
      return fg::while_loop(
          40, a, [&](auto r) { return fg::abs(r * r - a) > 1e-14 * a; },
          [&](auto r, auto /*t*/) { return (r + a / r) / 2; });
    });
    return fg::where(x > 0, result, 0);
  };
  const auto scaled = [](auto w, auto x) { return decltype(eighth_root){}(w * x); };
  const Doubles xs{256, -2, 6561};
  const auto [mean, gradient] = run::value_and_grad(scaled, fg::Vec<1, double>{1}, fg::rows<1>(xs));
  CHECK(mean == test::near(5. / 3, 1e-12));
  CHECK(gradient[0] == test::near(5. / 24, 1e-12));
  CHECK(fg::hessian(eighth_root, fg::Vec<1, double>{256})(0, 0) * 65536 ==
        test::near(-7. / 32, 1e-9));
}
