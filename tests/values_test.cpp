// Plain values, expressions over parameters, and functions that serve both and a trace.
#include "support/check.hpp"

using test::near;

namespace {

constexpr auto squared(auto x) { return x * x; }

struct Small {
  fg::Linear<2, 3> first;
  fg::Linear<3, 1> second;
  constexpr auto operator()(auto x) const {
    auto h = relu(first(x));
    h = h + tanh(h) * sigmoid(h) + selu(-h);
    return second(h);
  }
};

template <int Doublings>
constexpr auto doubled = [](auto y) {
  for (int i = 0; i < Doublings; ++i) y = 0.5 * (y + y);
  return y;
};

}  // namespace

TEST_CASE("values are plain data") {
  static_assert(sizeof(fg::Vec<3>) == 12 && sizeof(fg::Mat<3, 5, double>) == 120);
  static_assert(std::is_trivially_copyable_v<Small> && std::is_aggregate_v<fg::Linear<2, 3>>);
  CHECK(fg::Mat<2, 3>{1, 2, 3, 4, 5, 6}(1, 0) == 4);
  CHECK(test::flat(Small{}) == std::vector<double>(13, 0));
  CHECK_FAILS(fg::Vec<3>{}[3], "index 3 is out of range: there are 3");
}

TEST_CASE("arithmetic on plain Vecs") {
  const fg::Vec<3> a{1, 2, 3};
  CHECK(2 * a - 1 == fg::Vec<3>{1, 3, 5});
  CHECK(6 / a + fg::Vec<1>{1} == fg::Vec<3>{7, 4, 3});
  CHECK(a != fg::Vec<3>{1, 2, 4});
  CHECK_FALSE(a == fg::Vec<3>{1, 2, 4});
  CHECK(where((a > 1) && !(a == 3), a, -a) == fg::Vec<3>{-1, 2, -3});
  CHECK(concat(fg::slice<1, 2>(a), 0, a[0]) == fg::Vec<4>{2, 3, 0, 1});
  CHECK(sum(a) == 6);
  CHECK(mean(a) == 2);
  CHECK(dot(a, a) == 14);
  CHECK(mse(a, 2 * a) == near(14. / 3));
  CHECK(fg::cast<int>(a * 1.5) == fg::Vec<3, int>{1, 3, 4});
  static_assert(std::is_same_v<decltype(a * 0.5), fg::Vec<3>>);
  const fg::Vec<2> from_doubles = fg::concat(0.5 * a[0], 2);
  CHECK(from_doubles == fg::Vec<2>{0.5, 2});
}

TEST_CASE("a result may alias its operand") {
  fg::Param<1> a{1};
  a = a - 2 * a;
  CHECK(a[0] == -1);
  fg::Vec<2> x{1, 2};
  x = fg::Mat<2, 2>{0, 1, 1, 0} * x;
  CHECK(x == fg::Vec<2>{2, 1});
  const fg::ParamMat<2, 2> swap{0, 1, 1, 0};
  fg::Param<2> p{1, 2};
  p = swap * p;
  p += p;
  CHECK(test::flat(p) == std::vector<double>{4, 2});
}

TEST_CASE("an expression owns its sub-expressions and temporaries") {
  const auto fourth = [](auto x) { return squared(squared(x)); };
  const auto [value, gradient] = fg::value_and_grad(fourth, fg::Vec<1>{2});
  CHECK(value == 16);
  CHECK(gradient[0] == 32);

  const auto of_parameter = [](const fg::Param<1>& w) { return squared(squared(w + 0)); };
  CHECK(fg::value_and_grad(of_parameter, fg::Param<1>{2}).gradient[0] == 32);
  const auto kept = squared(squared(1 * fg::Param<1>{2}));
  CHECK(static_cast<float>(kept) == 16);
}

TEST_CASE("an expression views a named parameter") {
  fg::Param<2> log_gain{0, 0};
  const auto gain = exp(log_gain);
  log_gain[1] = std::log(3.F);
  const auto scaled = fg::Vec<2>{1, 2} * gain;
  static_assert(std::is_same_v<decltype(scaled), const fg::Vec<2>>);
  CHECK(scaled[1] == near(6));
  CHECK(static_cast<float>(gain[1]) == near(3));
}

TEST_CASE("one generic function serves traced and plain values") {
  const auto f = [](auto x) { return fg::concat(fg::abs(x[0]), fg::max(x[0], 0)); };
  CHECK(f(fg::Vec<1>{-0.75}) == fg::Vec<2>{0.75, 0});
  CHECK(fg::eval(f, fg::Vec<1>{-0.75}) == fg::Vec<2>{0.75, 0});
  CHECK(fg::sqrt(2) == std::sqrt(2.0));
  CHECK(fg::where(1 > 2, 1, 0.5) == 0.5);
}

TEST_CASE("a model is built and run in a constant expression") {
  constexpr Small net = fg::init<Small>(fg::Rng{4});
  constexpr fg::Vec<2> x{0.5, -1.5};
  constexpr fg::Vec<1> at_compile_time = net(x);
  const Small again = fg::init<Small>(fg::Rng{4});
  CHECK(at_compile_time[0] != 0);
  CHECK(again(x)[0] == near(at_compile_time[0]));
  static_assert(fg::tanh(0.63F) > 0.558052F && fg::tanh(0.63F) < 0.558053F);
}

TEST_CASE("shared values do not blow up the graph") {
  CHECK(fg::value_and_grad(doubled<16>, fg::Vec<1>{3}).gradient[0] == 1);
  CHECK(fg::value_and_grad(doubled<32>, fg::Vec<1>{3}).gradient[0] == 1);
  CHECK(fg::value_and_grad(doubled<64>, fg::Vec<1>{3}).gradient[0] == 1);
  using Longest = fg::detail::Trace<std::remove_const_t<decltype(doubled<64>)>, fg::Vec<1>>;
  CHECK(fg::detail::MeanProgram<Longest, fg::Vec<1>>::graph.size < 6 * 64);
}

TEST_CASE("a Var may start as a number") {
  const auto horner = [](auto x) {
    fg::Var<1> total = 0;
    for (int i = 0; i < 3; ++i) total = total * 10 + x[i];
    return total;
  };
  const auto [value, gradient] = fg::value_and_grad(horner, fg::Vec<3>{1, 2, 3});
  CHECK(value == 123);
  CHECK(gradient == fg::Vec<3>{100, 10, 1});
}

TEST_CASE("a matrix keeps its shape through element-wise operations") {
  fg::Linear<2, 3> layer;
  layer.weight = fg::Mat<3, 2>{1, 2, 3, 4, 5, 6};
  const fg::Vec<2> x{1, 10};
  CHECK(-layer.weight * x == fg::Vec<3>{-21, -43, -65});
  CHECK(2 * fg::Mat<1, 2>{1, 2} * x == 42);
  layer.weight -= 0.5 * square(layer.weight);
  CHECK(layer.weight(0, 1) == 0);
  CHECK(layer.weight(2, 0) == -7.5);

  const auto f = [](const fg::Linear<2, 3, double>& net, auto v, auto a, auto dt) {
    return sum(sin(tanh(net.weight) * (v + dt * a * v)));
  };
  fg::Rng rng{1};
  const auto net = fg::init<fg::Linear<2, 3, double>>(rng);
  const auto data = test::random_values<double>(2, rng);
  const fg::Mat<2, 2, double> a{1, 2, 3, 4};
  CHECK(test::gradient_error(f, net, fg::rows<2>(data), a, 0.1) < 1e-8);
  CHECK(fg::value(f, net, fg::rows<2>(data), a, 0.1) ==
        near(f(net, fg::Vec<2, double>{data[0], data[1]}, a, 0.1)));
}

TEST_CASE("what a trace may assign, plain values may too") {
  const auto f = [](const fg::Param<2>& p, auto v) {
    auto y = fg::concat(v[0] * 0.5, v[1]);
    y += +v * p;
    auto h = fg::slice<0, 1>(v);
    h = fg::sum(y);
    return h;
  };
  const fg::Param<2> p{1, 2};
  const fg::Vec<2> copy = p;
  CHECK(f(p, copy)[0] == 7.5);
  CHECK(fg::eval(f, p, copy)[0] == 7.5);
}

static_assert(!std::is_assignable_v<decltype(fg::Mat<2, 2>{}.at(0)[1]), float>,
              "an element of a copy cannot be written");
static_assert(std::is_aggregate_v<fg::Vec<2>> && std::is_trivially_copyable_v<fg::Mat<2, 2>>);

TEST_CASE("abs of a plain element is not the one for integers") {
  const auto drag = [](auto v) { return v * abs(v[0]); };
  CHECK(drag(fg::Vec<1>{-0.5F})[0] == -0.25);
  CHECK(fg::eval(drag, fg::Vec<1>{-0.5F})[0] == -0.25);
}

TEST_CASE("an integer literal keeps all its digits") {
  const auto last_digits = [](auto i) {
    fg::Var<1, fg::Index> start = -9007199254740995LL;
    return concat(i + 9007199254740993LL, start - i,
                  i * fg::Vec<2, fg::Index>{1, (1LL << 60) + 1}) %
           1000;
  };
  CHECK(fg::eval(last_digits, 3) == fg::Vec<4, fg::Index>{996, -998, 3, 931});
}
