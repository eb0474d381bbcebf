// A large graph: the Jacobian of a pendulum of LINKS links, written number by number. Twelve make
// about 2,100 operations. It fails unless a column agrees with finite differences.
#include <fusegrad/fusegrad.hpp>

#if !defined(LINKS)
#define LINKS 12
#endif

namespace {

constexpr int n = LINKS;

// From the angles and then their speeds.
constexpr auto accelerations = [](auto x) {
  using Number = std::remove_cvref_t<decltype(x[0])>;
  Number mass[n][n]{};
  auto a = fg::zeros_like(fg::slice<0, n>(x));
  for (int i = 0; i < n; ++i) {
    a[i] = -9.81 * (n - i) * fg::sin(x[i]);
    for (int j = 0; j < n; ++j) {
      const int below = n - std::max(i, j);
      mass[i][j] = below * fg::cos(x[i] - x[j]);
      a[i] -= below * fg::sin(x[i] - x[j]) * x[n + j] * x[n + j];
    }
  }
  for (int k = 0; k < n; ++k) {
    for (int i = k + 1; i < n; ++i) {
      const Number factor = mass[i][k] / mass[k][k];
      for (int j = i; j < n; ++j) mass[j][i] -= factor * mass[j][k];
      a[i] -= factor * a[k];
    }
  }
  for (int i = n; i-- > 0;) {
    for (int j = i + 1; j < n; ++j) a[i] -= mass[j][i] * a[j];
    a[i] /= mass[i][i];
  }
  return a;
};

}  // namespace

int main() {
  fg::Vec<2 * n, double> x, nudge{1e-6};
  for (int i = 0; i < 2 * n; ++i) x[i] = 0.1 * (i % 5);
  const auto expected = (accelerations(x + nudge) - accelerations(x - nudge)) / 2e-6;
  return norm(transpose(fg::jacobian(accelerations, x)).at(0) - expected) < 1e-5 ? 0 : 1;
}
