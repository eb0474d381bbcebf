// A solver's answer does not depend on the units or the origin of its problem.
#include "support/units.hpp"

#include "support/check.hpp"

namespace {

template <class T>
constexpr bool is_float = std::is_same_v<T, float>;

// From plain units z to the user's, origin + unit * z.
template <int N, class T>
struct Frame {
  fg::Vec<N, T> unit, origin;

  static Frame random(fg::Rng& rng) {
    Frame frame{test::random_units<N, T>(rng), {}};
    for (int i = 0; i < N; ++i) {
      const double farthest = rng.below(2) == 0 ? 0 : is_float<T> ? 30 : 1e5;
      frame.origin[i] = frame.unit[i] * static_cast<T>(farthest * rng.uniform(-1, 1));
    }
    return frame;
  }
  constexpr auto outward(const auto& z) const { return origin + unit * z; }
  constexpr auto inward(const auto& x) const { return (x - origin) / unit; }
};

template <class Array>
Array random_array(fg::Rng& rng, double low, double high) {
  Array array;
  for (auto& element : array.values) element = static_cast<float>(rng.uniform(low, high));
  return array;
}

// An oscillator, and beside it z' = -z^2, in a unit of time of their own.
template <class T>
struct Plant {
  Frame<3, T> frame;
  T second;
};

template <bool Stiff>
constexpr auto after_a_while = [](auto start_and_frequency, const auto& plant) {
  const auto rate = [](auto x, auto frequency, const auto& own) {
    const auto z = own.frame.inward(x);
    return own.frame.unit *
           concat(-0.1 * z[0] + frequency * z[1], -frequency * z[0] - 0.1 * z[1], -z[2] * z[2]) /
           own.second;
  };
  const auto frequency = fg::slice<3, 1>(start_and_frequency);
  const auto start = plant.frame.outward(fg::slice<0, 3>(start_and_frequency));
  const auto duration = 2 * fg::lift(start, plant.second);
  return plant.frame.inward(fg::odeint(rate, start, duration, {.stiff = Stiff}, frequency, plant));
};

template <class T>
struct Equations {
  Frame<4, T> frame;
  fg::Vec<4, T> weights;
  fg::Mat<4, 4, T> coupling;
};

// Its only root is at z = target.
constexpr auto root_of = [](auto target, auto guess, const auto& equations) {
  const auto residual = [](auto x, auto wanted, const auto& own) {
    const auto plain = [&](auto z) { return 2 * z + z * z * z + own.coupling * fg::sin(z); };
    return own.weights * (plain(own.frame.inward(x)) - plain(wanted));
  };
  return equations.frame.inward(
      fg::find_root(residual, equations.frame.outward(guess), target, equations));
};

// Element (i, j) times rows[i] * columns[j].
template <int N, class T>
fg::Mat<N, N, T> scaled(const fg::Vec<N, T>& rows, const fg::Mat<N, N, T>& a,
                        const fg::Vec<N, T>& columns) {
  return mul(a, outer(rows, columns));
}

}  // namespace

TEST_CASE_TEMPLATE("odeint and its derivatives, whatever rests or moves", Case,
                   std::pair<float, std::false_type>, std::pair<double, std::false_type>,
                   std::pair<double, std::true_type>) {
  using T = typename Case::first_type;
  constexpr bool stiff = Case::second_type::value;
  const auto both = [](auto at, const auto& plant) {
    const auto [end, slopes] = fg::value_and_jacobian(after_a_while<stiff>, at, plant);
    return concat(end, slopes);
  };
  fg::Rng rng{1};
  for (int trial = 0; trial < (stiff ? 40 : 100); ++trial) {
    INFO(trial);
    const Plant<T> plant{Frame<3, T>::random(rng), test::random_unit<T>(rng)};
    auto at = random_array<fg::Vec<4, T>>(rng, 0.3, 2);
    at[3] *= 4;
    if (trial % 3 == 1) at[0] = at[1] = 0;
    if (trial % 4 == 1) at[2] = 0;
    const double c = std::exp(-0.2) * std::cos(2. * at[3]),
                 s = std::exp(-0.2) * std::sin(2. * at[3]);
    const double u = c * at[0] + s * at[1], v = c * at[1] - s * at[0],
                 shrunk = 1 / (1 + 2. * at[2]);
    const std::vector<double> end{u, v, at[2] * shrunk};
    std::vector<double> all = end;
    all.insert(all.end(), {c, s, 0, 2 * v, -s, c, 0, -2 * u, 0, 0, shrunk * shrunk, 0});
    CHECK(test::largest_error(test::flat(after_a_while<stiff>(at, plant)), end) < 1e-3);
    CHECK(test::largest_error(test::flat(run::eval(both, at, plant)), all) < 1e-3);
  }
}

TEST_CASE_TEMPLATE("find_root", T, float, double) {
  const auto both = [](auto target, auto guess, const auto& equations) {
    const auto [root, slope] = fg::jvp(root_of, target, 1, guess, equations);
    return concat(root, slope);
  };
  fg::Rng rng{2};
  for (int trial = 0; trial < 300; ++trial) {
    INFO(trial);
    const Equations<T> equations{Frame<4, T>::random(rng), test::random_units<4, T>(rng),
                                 random_array<fg::Mat<4, 4, T>>(rng, -0.45, 0.45)};
    auto target = random_array<fg::Vec<4, T>>(rng, -2, 2);
    if (trial % 3 == 0) target[trial % 4] = 0;
    if (trial % 10 == 0) target = {};
    const auto guess = random_array<fg::Vec<4, T>>(rng, -20, 20);
    const double tolerance = is_float<T> ? 3e-5 : 1e-10;  // the last digit of the farthest origin
    CHECK(test::largest_error(test::flat(root_of(target, guess, equations)), test::flat(target)) <
          tolerance);
    CHECK(test::largest_error(test::flat(run::eval(both, target, guess, equations)),
                              test::flat(concat(target, 1, 1, 1, 1))) < 10 * tolerance);
  }
}

TEST_CASE_TEMPLATE("matrix_exp", T, float, double) {
  fg::Rng rng{3};
  for (int trial = 0; trial < 200; ++trial) {
    INFO(trial);
    // An oscillator, and a lag with an input that is held.
    const auto r = random_array<fg::Vec<3, T>>(rng, 0.01, 3);
    const fg::Mat<4, 4, T> a{-r[0], r[1], 0, 0, -r[1], -r[0], 0, 0, 0, 0, -r[2], 1, 0, 0, 0, 0};
    const double c = std::exp(-1. * r[0]) * std::cos(1. * r[1]),
                 s = std::exp(-1. * r[0]) * std::sin(1. * r[1]);
    const double lag = std::exp(-1. * r[2]), held = -std::expm1(-1. * r[2]) / r[2];
    const std::vector<double> expected{c, s, 0, 0, -s, c, 0, 0, 0, 0, lag, held, 0, 0, 0, 1};
    const auto unit = test::random_units<4, T>(rng);
    const fg::Vec<4, T> per_unit = 1 / unit;
    const auto given = scaled(unit, a, per_unit);
    for (const auto& found :
         {matrix_exp(given), run::eval([](auto m) { return matrix_exp(m); }, given)})
      CHECK(test::largest_error(test::flat(scaled(per_unit, found, unit)), expected) <
            (is_float<T> ? 2e-6 : 1e-14));
  }
  CHECK(matrix_exp(fg::Mat<1, 1, T>{-50})(0, 0) / std::exp(-50.) ==
        test::near(1, test::tolerance<T>));
}

TEST_CASE_TEMPLATE("the decompositions", Vector, fg::Vec<3>, fg::Vec<6>, fg::Vec<4, double>) {
  using T = typename Vector::value_type;
  constexpr int n = Vector::width;
  using Matrix = fg::Mat<n, n, T>;
  const auto decomposed = [](auto a, auto b, auto positive) {
    return concat(solve(a, b), logdet(a), cholesky(positive));
  };
  fg::Rng rng{4};
  for (int trial = 0; trial < 300; ++trial) {
    INFO(trial);
    // A product of triangles has a known determinant. Its rows are then turned round.
    Matrix lower = random_array<Matrix>(rng, -0.7, 0.7),
           upper = random_array<Matrix>(rng, -0.7, 0.7), turn{};
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j < n; ++j) {
        if (j >= i || rng.below(3) == 0) lower(i, j) = upper(j, i) = i == j ? 1 : 0;
      }
      turn(i, (i + 2 * trial) % n) = 1;
    }
    const Matrix a = turn * lower * upper;
    const auto x = random_array<Vector>(rng, -1, 1);
    const Vector rows = test::random_units<n, T>(rng), columns = test::random_units<n, T>(rng);
    const Matrix given = scaled(rows, a, columns),
                 positive = scaled(rows, Matrix(lower * transpose(lower)), rows);
    const Vector b = rows * (a * x);
    for (const auto& found :
         {decomposed(given, b, positive), run::eval(decomposed, given, b, positive)}) {
      const auto factor = diag(1 / rows) * fg::reshape<n, n>(fg::slice<n + 1, n * n>(found));
      CHECK(test::largest_error(test::flat(concat(columns * fg::slice<0, n>(found), factor)),
                                test::flat(concat(x, lower))) < test::tolerance<T>);
      CHECK(std::fabs(found[n] - sum(log(rows) + log(columns))) < 5 * test::tolerance<T>);
    }
  }
}
