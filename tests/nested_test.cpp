// Derivatives as values: their modes, their nesting, and training through them.
#include "support/check.hpp"

using test::flat;
using test::largest_error;
using test::near;
using Vec2 = fg::Vec<2, double>;

namespace {

template <int In, int Out>
struct Net {
  fg::Linear<In, 7, double> hidden;
  fg::Linear<7, Out, double> head;
  constexpr auto operator()(auto x) const { return head(tanh(hidden(x))); }
};

// The Jacobian against central differences of the function on plain values.
template <class F, int N, class... A>
double jacobian_error(F f, fg::Vec<N, double> x, const A&... arguments) {
  const auto jacobian = fg::jacobian(f, x, arguments...);
  auto expected = jacobian;
  for (int j = 0; j < N; ++j) {
    auto above = x, below = x;
    above[j] += 1e-6;
    below[j] -= 1e-6;
    const auto slopes = fg::flatten((f(above, arguments...) - f(below, arguments...)) / 2e-6);
    for (int i = 0; i < jacobian.rows(); ++i) expected(i, j) = slopes[i];
  }
  return largest_error(flat(jacobian), flat(expected));
}

}  // namespace

TEST_CASE("a Jacobian, a Hessian and their products, in closed form") {
  const auto f = [](auto v) { return fg::concat(v[0] * v[1], fg::sin(v[0]) + v[1] * v[1]); };
  const fg::Mat<2, 2> jacobian = fg::jacobian(f, fg::Vec<2>{0, 2});
  CHECK(flat(jacobian) == std::vector<double>{2, 0, 1, 4});
  const auto [value, forward] = fg::jvp(f, fg::Vec<2>{0, 2}, fg::Vec<2>{1, 10});
  CHECK(value == fg::Vec<2>{0, 4});
  CHECK(forward == fg::Vec<2>{2, 41});
  CHECK(fg::vjp(f, fg::Vec<2>{0, 2}, fg::Vec<2>{1, 10}).second == fg::Vec<2>{12, 40});

  const auto cubic = [](auto v) { return v[0] * v[0] * v[1] + fg::pow(v[2], 3); };
  CHECK(fg::grad(cubic, fg::Vec<3>{1, 2, 3}) == fg::Vec<3>{4, 1, 27});
  CHECK(flat(fg::hessian(cubic, fg::Vec<3>{1, 2, 3})) ==
        std::vector<double>{4, 2, 0, 2, 0, 0, 0, 0, 18});
}

TEST_CASE(
    "a number broadcasts as a tangent, a Hessian of one element as a value, and a model has a "
    "gradient") {
  CHECK(fg::jvp([](auto x) { return x * x; }, fg::Vec<2>{1, 2}, 1).second == fg::Vec<2>{2, 4});
  const auto scaled = [](auto x) { return x / fg::hessian([](auto y) { return y * y; }, x[0]); };
  CHECK(run::eval(scaled, fg::Vec<2>{1, 2}) == fg::Vec<2>{0.5, 1});
  CHECK(fg::grad([](const auto& net, auto x) { return net(x); }, fg::Linear<1, 1>{}, 3)
            .weight(0, 0) == 3);
}

TEST_CASE("a function that ignores its point, or returns it") {
  const auto constant = [](auto /*x*/, auto other) { return other; };
  CHECK(flat(fg::jacobian(constant, fg::Vec<3>{}, fg::Vec<1>{5})) == std::vector<double>{0, 0, 0});
  CHECK(flat(fg::jacobian(constant, fg::Vec<3>{}, fg::Vec<2>{})) == std::vector<double>(6));
  CHECK(flat(fg::jacobian([](auto x) { return x; }, fg::Vec<3>{})) == flat(fg::eye<3>()));
}

TEST_CASE("no variable of one level leaks into another") {
  // d/dx (x * d/dy (x + y)) is 1; confusing the two gives 2.
  const auto mixed = [](auto x) { return x * fg::grad([&](auto y) { return x + y; }, x); };
  CHECK(fg::grad(mixed, 1.0) == 1);
  // The inner point equals a value that the function also captures.
  const auto equal = [](auto x) {
    return fg::grad([&](auto y) { return y + 10 * (2 * x); }, 2 * x);
  };
  CHECK(run::eval(equal, fg::Vec<1>{3})[0] == 1);
  const auto forward = [](auto x) {
    return x * fg::jvp([&](auto y) { return x * y; }, x, 1).second;
  };
  CHECK(fg::jvp(forward, fg::Vec<1>{3}, 1).second[0] == 6);
}

TEST_CASE("derivatives nest to any order") {
  const auto fourth = [](auto x) {
    const auto second = [](auto y) { return fg::hessian([](auto z) { return sin(2 * z); }, y); };
    return fg::hessian(second, x);
  };
  CHECK(run::eval(fourth, fg::Vec<1, double>{0.3})(0, 0) == near(16 * std::sin(0.6), 1e-14));
  const auto power = [](auto x, auto p) { return pow(x, p); };
  CHECK(fg::hessian(power, fg::Vec<1>{0}, 2.0)(0, 0) == 2);
}

TEST_CASE("a derivative in a loss") {
  struct Weight {
    fg::Param<1> w{0.5};
  };
  const auto loss = [](const Weight& m, auto x) {
    return square(fg::grad([&](auto at) { return tanh(m.w * at); }, x));
  };
  const auto [value, gradient] = run::value_and_grad(loss, Weight{}, fg::Vec<1>{1});
  CHECK(value == near(0.154625));
  CHECK(gradient.w[0] == near(0.3326806));
}

TEST_CASE("the Jacobian of a network, in each mode") {
  const auto call = [](auto x, const auto& net) { return net(x); };
  fg::Rng rng{1};
  CHECK(jacobian_error(call, fg::normal<2, double>(rng), fg::init<Net<2, 3>>(rng)) < 1e-8);
  CHECK(jacobian_error(call, fg::normal<5, double>(rng), fg::init<Net<5, 9>>(rng)) < 1e-8);
  CHECK(jacobian_error(call, fg::normal<9, double>(rng), fg::init<Net<9, 2>>(rng)) < 1e-8);
}

TEST_CASE("a narrowing network inside a Jacobian is differentiated from its end") {
  struct Narrowing {
    fg::Linear<8, 24, double> first;
    fg::Linear<24, 24, double> second;
    fg::Linear<24, 2, double> last;
  };
  constexpr auto f = [](auto x, const Narrowing& net) {
    const auto hidden = elu(net.first(x * x[0]));
    return concat(sin(x), net.last(hidden + silu(net.second(hidden))) * x[1]);
  };
  constexpr auto stepped = [](auto x, const Narrowing& net) {
    return fg::scan(2, x,
                    [&](auto s, auto /*t*/) { return fg::slice<2, 8>(decltype(f){}(s, net)); });
  };
  constexpr auto slopes = [](const Narrowing& net, auto x) {
    return sum(square(fg::jacobian(decltype(f){}, x, net)));
  };
  fg::Rng rng{3};
  auto net = fg::init<Narrowing>(rng);
  const auto x = fg::normal<8, double>(rng);
  CHECK(jacobian_error(f, x, net) < 1e-8);
  CHECK(jacobian_error(stepped, x, net) < 1e-8);
  CHECK(test::gradient_error(slopes, net, fg::rows<8>(test::random_values<double>(8 * 19, rng))) <
        1e-7);

  std::size_t widest = 0;  // Forward mode alone would have 24 rows of 8 directions.
  for (const auto& kernel :
       fg::plan_of([](auto at, const Narrowing& m) { return fg::jacobian(decltype(f){}, at, m); },
                   x, net)
           .kernels)
    widest = std::max(widest, kernel.width);
  CHECK(widest == 10 * 8);

  // elu's rejected branch overflows here.
  net.first.bias.values[0] = 800;
  CHECK(jacobian_error(f, x, net) < 1e-6);
}

TEST_CASE("forward mode through every kind of node") {
  const auto f = [](auto x) {
    const auto m = fg::reshape<2, 3>(x);
    const auto head = fg::slice<0, 3>(x);
    return concat(flatten(m * transpose(m)), cumsum(head) * x[5], max(x), softmax(head),
                  where(head > 0, sqrt(head), x[4]), x[1 + (x[0] > 0)], 1, sum(exp(x)),
                  fg::cast<double>(fg::cast<float>(x[0]) * 0), m * head, atan2(head, x[3]),
                  solve(m * transpose(m) + fg::eye<2, double>(), fg::slice<4, 2>(x)));
  };
  CHECK(jacobian_error(f, fg::Vec<6, double>{0.5, -1, 2, 0.3, -0.7, 1.1}) < 1e-8);
}

TEST_CASE("training through Jacobians and Hessians, for one sample and a batch") {
  fg::Rng rng{2};
  const auto points = test::random_values<double>(4 * 37, rng);
  const auto laplacian = [](const auto& net, auto x) { return square(trace(fg::hessian(net, x))); };
  CHECK(test::gradient_error(laplacian, fg::init<Net<2, 1>>(rng), fg::rows<2>(points)) < 1e-7);
  const auto smoothness = [](const auto& net, auto x) {
    return sum(square(fg::jacobian([&](auto at) { return net(at); }, x)));
  };
  const auto net = fg::init<Net<4, 3>>(rng);
  CHECK(test::gradient_error(smoothness, net, fg::rows<4>(points)) < 1e-7);
  CHECK(test::gradient_error(smoothness, net, fg::normal<4, double>(rng)) < 1e-7);
  CHECK(run::value(smoothness, net, fg::rows<4>(points.data(), 1)) ==
        near(run::value(smoothness, net,
                        fg::Vec<4, double>{points[0], points[1], points[2], points[3]}),
             1e-12));
}

TEST_CASE("a rejected branch stays out of every order and mode") {
  constexpr auto f = [](auto x) { return where(x > 0, sqrt(x), x * x); };
  const fg::Vec<3> x{-4, 0, 4};
  CHECK(flat(fg::jacobian(f, x)) == flat(diag(fg::Vec<3>{-8, 0, 0.25})));
  CHECK(diagonal(fg::hessian([](auto v) { return sum(decltype(f){}(v)); }, x)) ==
        fg::Vec<3>{2, 2, -1.F / 32});
  CHECK(fg::grad([](auto v) { return trace(fg::jacobian(decltype(f){}, v)); }, x) ==
        fg::Vec<3>{2, 2, -1.F / 32});
}

TEST_CASE("derivatives through a scan") {
  // x[0] * x[1]^n, and a count of the steps that no derivative touches.
  constexpr auto power = [](auto x, auto steps) {
    return fg::scan(steps, concat(x[0], 0),
                    [&](auto s, auto) { return concat(s[0] * x[1], s[1] + 1); })[0];
  };
  CHECK(fg::grad(power, Vec2{3, 2}, 5) == Vec2{32, 240});
  CHECK(fg::jvp(power, Vec2{3, 2}, Vec2{1, 1}, 5).second[0] == 272);
  CHECK(flat(fg::hessian(power, Vec2{3, 2}, 5)) == std::vector<double>{0, 80, 80, 480});

  const auto rollout = [](auto x, const auto& net) {
    return fg::scan(4, x, [&](auto s, auto t) { return s + 0.1 * t * net(s) * x[0]; });
  };
  fg::Rng rng{3};
  const auto net = fg::init<Net<3, 3>>(rng);
  CHECK(jacobian_error(rollout, fg::Vec<3, double>{1, -1, 0.5}, net) < 1e-8);
  const auto sensitivity = [](const auto& model, auto x) {
    return sum(square(fg::jacobian(decltype(rollout){}, x, model)));
  };
  CHECK(test::gradient_error(sensitivity, net, fg::rows<3>(test::random_values<double>(15, rng))) <
        1e-7);
}

TEST_CASE("derivatives inside a scan's body") {
  // Newton's method for the minimum of cosh(x - a), which is a.
  const auto newton = [](auto a, auto steps) {
    const auto cost = [&](auto x) { return cosh(x - a); };
    return fg::scan(steps, 0 * a, [&](auto x, auto) {
      return x - fg::grad(cost, x) / fg::hessian(cost, x)(0, 0);
    });
  };
  const auto [value, gradient] = run::value_and_grad(newton, fg::Vec<1, double>{0.7}, 6);
  CHECK(value == near(0.7, 1e-12));
  CHECK(gradient[0] == near(1, 1e-12));
  // One step gives tanh(a).
  CHECK(fg::grad(newton, 0.7, 1) == near(1 / std::pow(std::cosh(0.7), 2), 1e-12));
}

TEST_CASE("further arguments: a batch is averaged, and noise is drawn") {
  const std::vector<float> data{1, 2, 3};
  const auto f = [](auto x, auto row) { return sum(x * x * row); };
  CHECK(fg::grad(f, fg::Vec<2>{1, 3}, fg::rows<1>(data)) == fg::Vec<2>{4, 12});
  fg::Rng rng{4}, same{4};
  const auto noisy = [](auto x, auto noise) { return x * fg::normal<1>(noise); };
  CHECK(fg::grad(noisy, fg::Vec<1>{1}, rng)[0] == run::eval(noisy, fg::Vec<1>{1}, same)[0]);
}
