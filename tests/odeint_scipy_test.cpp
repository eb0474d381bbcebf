// Adaptive integration and its derivatives, against SciPy. nvcc takes about 0.5 GB for each
// differentiated solver, so these are a group of their own.
#include "support/equations.hpp"
#include "support/reference.hpp"

using test::Doubles;
using test::flat;
using test::relative_error;
using test::robertson;
using test::van_der_pol;
using Number = fg::Vec<1, double>;
using Pair = fg::Vec<2, double>;

namespace {

constexpr fg::OdeOptions tight{.rtol = 1e-9, .atol = 1e-11};
constexpr fg::OdeOptions stiff{.rtol = 1e-6, .atol = 1e-10, .stiff = true};

constexpr auto lorenz = [](auto x, auto rho) {
  return fg::concat(10 * (x[1] - x[0]), x[0] * (rho - x[2]) - x[1], x[0] * x[1] - 8. / 3 * x[2]);
};

// The last state, plain and traced, and its slopes in both modes.
template <class Solve, class X>
void check_against_scipy(const std::string& name, Solve solve, double parameter, const X& start,
                         double tolerance) {
  INFO(name);
  const Doubles& expected = test::reference(name);
  const Number p{parameter};
  CHECK(relative_error(flat(solve(p, start)), expected) < tolerance);
  const auto both = [](auto at, auto x) {
    const auto [end, slopes] = fg::value_and_jacobian(Solve{}, at, x);
    return concat(end, slopes);
  };
  CHECK(relative_error(flat(run::eval(both, p, start)), expected) < 10 * tolerance);
  const auto first = [](auto at, auto x) { return Solve{}(at, x)[0]; };
  CHECK(relative_error(flat(run::value_and_grad(first, p, start).gradient), expected, X::width) <
        10 * tolerance);
}

}  // namespace

TEST_CASE("odeint agrees with SciPy, and so do its derivatives") {
  using Triple = fg::Vec<3, double>;
  check_against_scipy(
      "van_der_pol", [](auto p, auto x) { return fg::odeint(van_der_pol, x, 10, tight, p); }, 2,
      Pair{2, 0}, 1e-7);
  check_against_scipy(
      "lorenz", [](auto p, auto x) { return fg::odeint(lorenz, x, 3, tight, p); }, 28,
      Triple{1, 1, 1}, 1e-7);
  check_against_scipy(
      "stiff_van_der_pol", [](auto p, auto x) { return fg::odeint(van_der_pol, x, 500, stiff, p); },
      1000, Pair{2, 0}, 1e-4);
  check_against_scipy(
      "robertson", [](auto p, auto x) { return fg::odeint(robertson, x, 1e4, stiff, p); }, 0.04,
      Triple{1, 0, 0}, 1e-4);
  const Pair late = fg::odeint(van_der_pol, Pair{2, 0}, 1000, stiff, 1000);
  CHECK(relative_error(flat(late), test::reference("past_the_jump")) < 1e-4);
  const auto in_float = fg::odeint(robertson, fg::Vec<3>{1}, 1e4, {.stiff = true}, 0.04F);
  CHECK(relative_error(flat(in_float), test::reference("robertson")) < 1e-3);
}
