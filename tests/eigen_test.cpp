// Values and functions that are written on Eigen.
#include <Eigen/Dense>
#include <fusegrad/eigen.hpp>

#include "support/allocations.hpp"
#include "support/reference.hpp"

using test::Doubles;
using test::flat;
using test::largest_error;

namespace {

// A spinning body with a quaternion, a branch and a decomposition.
struct Body {
  template <class T>
  Eigen::Vector<T, 3> operator()(const Eigen::Vector<T, 4>& z) const {
    const Eigen::Vector<T, 3> spin = z.template head<3>();
    const auto turn = Eigen::Quaternion<T>(T(1), z[0], z[1], z[3]).normalized();
    Eigen::Matrix<T, 3, 3> inertia = Eigen::Vector<T, 3>(T(1), T(2), T(3)).asDiagonal();
    if (z[3] > 0) inertia += spin * spin.transpose() * z[3];
    return inertia.llt().solve(turn * Eigen::Vector<T, 3>::UnitZ() - spin.cross(inertia * spin));
  }
};

struct Polar {
  template <class T>
  auto operator()(const Eigen::Vector<T, 2>& z) const {
    using std::cos, std::sin, std::sqrt;
    return Eigen::Vector<T, 3>(z[0] * cos(z[1]), z[0] * sin(z[1]), sqrt(z[0]));
  }
};

// As a simulator's wrapper: it has state, no template, and a Jacobian of its own.
class Simulator {
 public:
  explicit Simulator(Eigen::MatrixXd gains) : gains_(std::move(gains)) {}
  Eigen::VectorXd operator()(const Eigen::Vector2d& z) const { return gains_ * z.cwiseAbs2(); }
  Eigen::MatrixXd jacobian(const Eigen::Vector2d& z) const { return gains_ * (2 * z).asDiagonal(); }

 private:
  Eigen::MatrixXd gains_;
};

}  // namespace

TEST_CASE("values are copied to and from Eigen, row by row") {
  const Eigen::Matrix<double, 2, 3> m{{1, 2, 3}, {4, 5, 6}};
  CHECK(flat(fg::from_eigen(m)) == Doubles{1, 2, 3, 4, 5, 6});
  CHECK(flat(fg::from_eigen(2 * m.row(1))) == Doubles{8, 10, 12});
  CHECK(fg::to_eigen(fg::Mat<2, 3, double>{1, 2, 3, 4, 5, 6}) == m);
  const fg::Linear<3, 2, double> layer{{{1, 4, 2, 5, 3, 6}}, {{0, 1}}};
  CHECK(fg::to_eigen(layer.weight) == m);
  const Eigen::Vector2d y = fg::to_eigen(layer(fg::from_eigen(Eigen::Vector3d(1, 0, 1))));
  CHECK(y == Eigen::Vector2d(4, 11));
}

TEST_CASE("a call takes Eigen's fixed-size values as they are") {
  const Eigen::Matrix<double, 2, 3> m{{1, 2, 3}, {4, 5, 6}};
  const Eigen::Vector3d x(1, 0, 2);
  const auto times = [](auto v, auto a) { return a * v; };
  CHECK(flat(fg::eval(times, x + x, m)) == Doubles{14, 32});
  CHECK(flat(fg::jacobian(times, x, m)) == Doubles{1, 2, 3, 4, 5, 6});
  CHECK(flat(fg::jvp(times, x, x, m).second) == Doubles{7, 16});

  const auto form = [](auto a, auto row, auto v) { return dot(row, a * v); };
  const Eigen::MatrixXd batch{{1, 0}, {3, 2}};
  const auto [mean, gradient] = fg::value_and_grad(form, m, fg::rows<2>(batch), x);
  CHECK(mean == 30);
  CHECK(flat(gradient) == Doubles{2, 0, 4, 1, 0, 2});

  Eigen::MatrixXd out(2, 1);
  fg::map([](auto row, auto v) { return row[0] * sum(v); }, fg::rows<1>(out), fg::rows<2>(batch),
          x);
  CHECK(out == Eigen::Vector2d(3, 9));
  CHECK(fg::rows<2>(batch.transpose()).at(0) == fg::Vec<2, double>{1, 3});
}

TEST_CASE_TEMPLATE("external has a template's value and slopes", T, float, double) {
  const auto f = [](auto z) { return fg::external<3, Polar>(z); };
  const fg::Vec<2, T> z{4, static_cast<T>(std::acos(0.6))};
  CHECK(largest_error(flat(f(z)), {2.4, 3.2, 2}) < test::tolerance<T>);
  CHECK(largest_error(flat(fg::eval(f, z)), {2.4, 3.2, 2}) < test::tolerance<T>);
  CHECK(largest_error(flat(fg::jacobian(f, z)), {0.6, -3.2, 0.8, 2.4, 0.25, 0}) <
        test::tolerance<T>);

  // The root's infinite slope belongs to an output that is not used.
  const auto first = [](auto at) { return decltype(f){}(at)[0]; };
  CHECK(flat(fg::value_and_grad(first, fg::Vec<2, T>{}).gradient) == Doubles{1, 0});
}

TEST_CASE("a network trains through Eigen code in a scan, on threads, with no allocation") {
  using Policy = fg::Linear<3, 1, double>;
  const auto loss = [](const Policy& policy, auto start) {
    return sum(square(fg::scan(4, start, [&](auto x, auto) {
      return x + fg::external<3, Body>(concat(x, policy(x))) / 4;
    })));
  };
  Policy policy{{{0.5, -0.3, 0.8}}, {{0.1}}};
  const Doubles starts = test::pattern(3 * 300, 0.9);
  for (const int count : {1, 37})
    CHECK(test::gradient_error(loss, policy, fg::rows<3>(starts.data(), count)) < 1e-6);

  const fg::Threads pool(3);
  const Doubles alone = flat(fg::value_and_grad(loss, policy, fg::rows<3>(starts)).gradient);
  CHECK(flat(fg::value_and_grad(pool, loss, policy, fg::rows<3>(starts)).gradient) == alone);
  CHECK(largest_error(
            flat(fg::value_and_grad(fg::Unfused{}, loss, policy, fg::rows<3>(starts)).gradient),
            alone) < 1e-12);

  fg::Adam<Policy> adam;
  const auto step = [&] { return fg::train_step(pool, loss, policy, adam, fg::rows<3>(starts)); };
  const double before = step();
  CHECK(test::allocations_in([&] { CHECK(step() < before); }).calls == 0);
}

TEST_CASE("a functor brings its state and its own Jacobian") {
  const auto f = [](auto w, auto x, auto plant) { return sum(fg::external<3>(plant, w * x)); };
  const Simulator simulator(Eigen::MatrixXd{{1, 2}, {3, 4}, {5, 6}});
  const fg::Vec<2> w{1, 2};
  CHECK(f(w, w, std::cref(simulator)) == 9 + 12 * 16);
  const std::vector<float> xs{1, 0, 1, 2};
  const auto [mean, gradient] = fg::value_and_grad(f, w, fg::rows<2>(xs), std::cref(simulator));
  CHECK(mean == 105);
  CHECK(flat(gradient) == Doubles{18, 96});
  CHECK(flat(fg::grad(f, w, w, std::cref(simulator))) == Doubles{18, 192});

  const Simulator narrow(Eigen::MatrixXd::Ones(2, 2));
  CHECK_FAILS(fg::value(f, w, fg::rows<2>(xs), std::cref(narrow)),
              "expects 3 x 1 elements, but its function gave 2 x 1");
}

TEST_CASE("the solvers go through external") {
  const auto angle = [](auto height) {
    return fg::find_root([](auto a, auto h) { return fg::external<3, Polar>(concat(1, a))[1] - h; },
                         0, height);
  };
  const auto [root, slope] = fg::value_and_grad(angle, fg::Vec<1, double>{0.8});
  CHECK(root == test::near(std::asin(0.8), 1e-12));
  CHECK(slope[0] == test::near(1 / 0.6, 1e-12));

  // x' = sqrt(x) gives (sqrt(x) + t / 2)^2.
  const auto grown = [](auto x) {
    const auto rate = [](auto now) { return fg::external<3, Polar>(concat(now, 0))[2]; };
    return fg::odeint(rate, x, 2, {.stiff = true});
  };
  CHECK(fg::value_and_grad(grown, fg::Vec<1, double>{4}).gradient[0] == test::near(1.5, 1e-4));
}
