// Users' own operations, and the tools that check and show a function.
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "support/check.hpp"

using test::flat;
using test::mentions;

namespace {

struct Softsign {
  static constexpr auto value(auto x) { return x / (1 + abs(x)); }
  static constexpr auto derivative(auto g, auto y, auto /*x*/) { return g * square(1 - abs(y)); }
};

// Its value takes plain numbers only, and its derivative uses the operation itself.
struct Hypot {
  static double value(double a, double b) { return std::hypot(a, b); }
  static constexpr auto derivative(auto g, auto /*y*/, auto a, auto b) {
    return std::tuple(g * a / fg::apply<Hypot>(a, b), 0);
  }
};

struct WrongCube {
  static constexpr auto value(auto x) { return x * x * x; }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) {
    return g * where(x > 5, 2, 3) * x * x;
  }
};

struct Net {
  std::array<fg::Linear<3, 3>, 2> blocks;
  fg::Linear<3, 1> head;
  constexpr auto operator()(auto x) const {
    return head(relu(blocks[1](fg::apply<Softsign>(blocks[0](x)))));
  }
};

constexpr auto loss = [](const Net& net, auto x, auto noise) {
  return mse(net(x), fg::normal<1>(noise));
};

std::size_t count_in(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace

TEST_CASE("a user's operation takes every kind of operand, and differentiates to any order") {
  constexpr auto f = [](const auto& x) { return fg::apply<Softsign>(x); };
  static_assert(f(3.0) == 0.75);
  CHECK(f(fg::Vec<2>{1, -3}) == fg::Vec<2>{0.5, -0.75});
  CHECK(fg::eval(f(fg::array(std::vector<float>{1, -3}))) == std::vector<float>{0.5, -0.75});
  CHECK(fg::grad(f, 1.0) == 0.25);
  CHECK(fg::hessian(f, 1.0)(0, 0) == -0.25);

  const auto length = [](auto v, auto row) { return fg::apply<Hypot>(v[0] * row, v[1]); };
  const std::vector<float> ones(9, 1);
  const auto [value, gradient] = fg::value_and_grad(length, fg::Vec<2>{3, 4}, fg::rows<1>(ones));
  CHECK(value == 5);
  CHECK(test::largest_error(flat(gradient), {0.6, 0}) < 1e-7);
}

TEST_CASE("check_gradient passes a right gradient, kinks and noise included, and changes nothing") {
  fg::Rng rng{1};
  const auto x = fg::rows<3>(test::random_values(3 * 200, rng));
  for (int trial = 0; trial < 20; ++trial) {
    const auto net = fg::init<Net>(rng);
    const fg::Rng before = rng;
    const fg::GradientCheck check = fg::check_gradient(loss, net, x, rng);
    CHECK_MESSAGE(check.ok, check.text());
    CHECK(rng == before);
  }
}

TEST_CASE("check_gradient finds a gradient that is a tenth too small, in a float network") {
  const auto leaky = [](const Net& net, auto x) {
    const auto y = net(x);
    return square(0.9 * y + 0.1 * stop_gradient(y) - 1);
  };
  fg::Rng rng{1};
  CHECK_FALSE(fg::check_gradient(leaky, fg::init<Net>(rng),
                                 fg::rows<3>(test::random_values(3 * 200, rng))));
}

TEST_CASE("check_gradient says when rounding hides the slope, and accepts a stationary point") {
  const auto hidden =
      fg::check_gradient([](auto x) { return 1e5 + sum(x * stop_gradient(x)); }, fg::Vec<2>{-1, 1});
  CHECK_FALSE(hidden.ok);
  CHECK(mentions(hidden.text(), "cannot tell"));
  CHECK(fg::check_gradient([](auto x) { return sum(cosh(x)); }, fg::Vec<2>{}));
}

TEST_CASE("check_gradient takes a parameter in farads") {
  const auto charged = [](auto farads) { return fg::tanh(1e12 * farads); };
  CHECK(fg::check_gradient(charged, fg::Vec<1, double>{1e-12}).ok);
}

TEST_CASE_TEMPLATE("check_gradient names the worst parameter", T, float, double) {
  struct Model {
    fg::Param<2, T> offset;
    std::array<fg::Linear<3, 2, T>, 2> layers;
  };
  auto model = fg::init<Model>(fg::Rng{2});
  const auto cubes = [](const Model& m) {
    return sum(fg::apply<WrongCube>(m.layers[1].weight)) + sum(m.offset);
  };
  CHECK(fg::check_gradient(cubes, model));
  model.layers[1].weight(1, 2) = 6;
  const fg::GradientCheck check = fg::check_gradient(cubes, model);
  CHECK_FALSE(check);
  CHECK(check.parameter == "layers.1.weight(1, 2)");
  CHECK(check.derivative == 72);
  CHECK(check.finite_difference == test::near(108, 1e-3));
  std::ostringstream text;
  text << check;
  CHECK(mentions(text.str(), "wrong; the worst parameter is layers.1.weight(1, 2)"));

  const auto root = fg::check_gradient([](auto v) { return sum(sqrt(v)); }, fg::Vec<2, T>{1, 0});
  CHECK_FALSE(root);
  CHECK(root.parameter == "[1]");
}

TEST_CASE("explain lists the kernels, with a user's operation fused into a product") {
  const Net net{};
  const std::vector<float> data(3 * 100);
  fg::Rng rng{3};
  const fg::Plan plan = fg::explain(loss, net, fg::rows<3>(data), rng);
  CHECK(rng.counter == 0);
  const auto first =
      std::ranges::find(plan.kernels, "product 3x3, add, softsign", &fg::Plan::Kernel::operations);
  REQUIRE(first != plan.kernels.end());
  CHECK(first->flops == 2 * 9 + 3 + 3);
  CHECK(first->bytes == sizeof(float) * (9 + 3 + 3 + 3));
  CHECK(first->scratch_bytes == sizeof(float) * 3);
  CHECK(mentions(plan.text(), "value_and_grad: 100 samples"));
  CHECK(count_in(plan.text(), "matrix gradient") == 3);

  const fg::Plan unfused = fg::plan_of(fg::Unfused{}, loss, net, fg::rows<3>(data), rng);
  CHECK(count_in(unfused.text(), " softsign\n") == 1);
  CHECK(unfused.scratch_bytes > plan.scratch_bytes);

  const auto path = std::filesystem::temp_directory_path() /
                    ("plan" + std::to_string(std::hash<const void*>{}(&plan)) + ".dot");
  plan.write_graphviz(path);
  std::ostringstream written;
  written << std::ifstream(path).rdbuf();
  std::filesystem::remove(path);
  CHECK(written.str().starts_with("digraph"));
  CHECK(count_in(written.str(), "fillcolor") == plan.kernels.size());
  CHECK(count_in(written.str(), " -> ") >= plan.kernels.size() - 1);
  CHECK_FAILS(plan.write_graphviz(path / "plan.dot"), "cannot create");
}

TEST_CASE("explain shows the passes and temporaries of an array expression") {
  std::vector<float> x(1000), gradient(1000);
  const auto a = fg::array(x).grad_into(gradient);
  const fg::Plan direct = fg::plan_of(sum(exp(a) * a));
  CHECK(direct.kernels.size() == 1);
  CHECK(direct.temporaries.empty());
  CHECK(direct.kernels[0].bytes == sizeof(float) * 2001);

  const auto table = fg::array(x, {10, 100});
  const fg::Plan centred = fg::plan_of(table, table - mean(table, 0));
  REQUIRE(centred.temporaries.size() == 1);
  CHECK(mentions(centred.text(), "temporary (100,), 400 bytes: an inner reduction"));
  CHECK(centred.kernels[1].reads == std::vector<std::size_t>{0});
  const auto part = [&](std::size_t first) { return fg::array(std::span(x).subspan(first, 10)); };
  CHECK(mentions(fg::plan_of(part(1), part(0)).text(), "a result overlaps"));
}

TEST_CASE("without fusion, a function gives the same results, on any number of threads") {
  const auto rollout = [](const Net& net, auto x, auto steps) {
    return sum(fg::scan(steps, x, [&](auto s, auto t) { return s + 0.1 * t * net(s); }));
  };
  fg::Rng rng{4};
  const auto net = fg::init<Net>(rng);
  const auto x = fg::rows<3>(test::random_values(3 * 301, rng));
  const auto fused = fg::value_and_grad(rollout, net, x, 5);
  const auto unfused = fg::value_and_grad(fg::Unfused{}, rollout, net, x, 5);
  CHECK(unfused.value == test::near(fused.value, 1e-5));
  CHECK(test::largest_error(flat(unfused.gradient), flat(fused.gradient)) < 1e-5);
  const fg::Threads pool{3};
  CHECK(flat(fg::value_and_grad(fg::Unfused{pool}, rollout, net, x, 5).gradient) ==
        flat(unfused.gradient));

  const auto call = [](const Net& model, auto row) { return model(row); };
  std::vector<float> out(301);
  fg::map(fg::Unfused{}, call, fg::rows<1>(out), net, fg::rows<3>(std::vector<float>(3 * 301, 1)));
  CHECK(out[300] == test::near(net(fg::Vec<3>{1, 1, 1})));
  CHECK(fg::eval(fg::Unfused{}, call, net, fg::Vec<3>{1, 1, 1})[0] == test::near(out[0]));
}

TEST_CASE("check_gradient finds a fault that only one sample of a batch meets") {
  const auto leaky = [](auto w, auto record) {
    const auto x = record.at(1);
    return where(x > 0, w * x, stop_gradient(w) * x);
  };
  std::vector<double> records(2 * 70, 1);
  const auto batch = fg::series<1>(records, 2);
  const fg::Vec<1, double> w{2};
  CHECK(fg::check_gradient(fg::Threads{2}, leaky, w, batch));
  records.back() = -1;
  const fg::GradientCheck check = fg::check_gradient(fg::Threads{2}, leaky, w, batch);
  CHECK_FALSE(check);
  CHECK(check.finite_difference == test::near(68.0 / 70));
}

TEST_CASE("health's norms do not overflow") {
  const fg::Vec<2, double> large{3e200, 4e200};
  const fg::Health::Parameter found = fg::health(fg::Vec<2, double>{}, large, large).parameters[0];
  for (const double norm : {found.norm, found.gradient_norm, found.change})
    CHECK(norm / 1e200 == test::near(5));
}
