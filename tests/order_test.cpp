// A GPU's kernel must not depend on the order in which a compiler evaluates operands. The first
// cases take two operands in either order themselves. In the last, nvcc and the host compiler
// disagree, and tests/compile/kernels_exist.sh finds any kernel that only the host knows.
#include "support/check.hpp"

using test::flat;
using test::largest_error;

namespace {

using Point = fg::Vec<4, double>;
constexpr Point point{0.3, -0.7, 1.1, 0.5};

template <bool RightFirst>
constexpr auto both(auto left, auto right) {
  if constexpr (RightFirst) {
    const auto second = right();
    return std::pair(left(), second);
  } else {
    const auto first = left();
    return std::pair(first, right());
  }
}

template <class F, class... A>
using KernelOf = fg::detail::gpu::CodeOf<typename fg::detail::gpu::TileLaunch<
    fg::detail::GradientProgram<fg::Cuda, F, fg::Device<Point>, A...>, fg::Device<Point>, A...>::P>;

template <class F>
auto checked_against_processor(F f, double tolerance, auto... arguments) {
  const auto expected = fg::value_and_grad(f, point, decltype(arguments)(arguments)...);
  const auto got = run::value_and_grad(f, point, arguments...);
  CHECK(got.value == test::near(expected.value, tolerance));
  CHECK(largest_error(flat(got.gradient), flat(expected.gradient)) < tolerance);
  return got;
}

template <template <bool> class F>
void check_either_order(double tolerance = 1e-12) {
  INFO(doctest::toString<F<false>>());
  CHECK(std::is_same_v<KernelOf<F<false>>, KernelOf<F<true>>>);
  const auto one = checked_against_processor(F<false>{}, tolerance);
  const auto other = run::value_and_grad(F<true>{}, point);
  CHECK(one.value == other.value);
  CHECK(one.gradient == other.gradient);
}

// Three uses of y give its adjoint a sum whose order matters.
template <bool RightFirst>
constexpr auto three_uses(auto x) {
  const auto y = tanh(x);
  const auto [a, b] = both<RightFirst>([&] { return sin(y) * exp(y); }, [&] { return 3 * y * x; });
  return sum(a * b);
}

template <bool RightFirst>
struct Shared {
  constexpr auto operator()(auto x) const { return three_uses<RightFirst>(x); }
};

template <bool RightFirst>
struct Nested {
  constexpr auto operator()(auto x) const {
    const auto inner = [&](auto at) { return three_uses<RightFirst>(at) * sum(at * x * x); };
    const auto [slope, square] =
        both<RightFirst>([&] { return fg::grad(inner, x); }, [&] { return x * x * (x * 2); });
    return sum(slope * square);
  }
};

template <bool RightFirst>
struct Assigned {
  constexpr auto operator()(auto x) const {
    auto s = fg::zeros_like(x);
    s[1] = x[0] * x[2];
    const auto longer = [&] {
      auto t = s;
      t[2] = t[3] + x[1];
      return sum(t * x);
    };
    const auto [a, b] = both<RightFirst>(longer, [&] { return sum(exp(s)); });
    return a * b;
  }
};

template <bool RightFirst>
struct Loops {
  constexpr auto operator()(auto x) const {
    const auto step = [&](auto s, auto /*t*/) {
      const auto [a, b] =
          both<RightFirst>([&] { return sin(s) * exp(x); }, [&] { return s * cos(x) * s; });
      return a - b;
    };
    const auto branch = [&] {
      const auto last = fg::scan(2, x, step);
      return where(last > 0, sqrt(last), last);
    };
    const auto [a, b] = both<RightFirst>([&] { return fg::checkpointed_scan(5, x, step); }, branch);
    return sum(a * b);
  }
};

// Forward mode copies a loop, and what stands before it.
template <bool RightFirst>
struct Tangents {
  constexpr auto operator()(auto x) const {
    const auto loop = [&](auto at) {
      return fg::scan(3, at, [&](auto s, auto /*t*/) { return sin(s * exp(x)); });
    };
    const auto [a, b] =
        both<RightFirst>([&] { return fg::jvp(loop, x, x).second; }, [&] { return exp(x); });
    return sum(a * b);
  }
};

// The solver's error control starts from what enters its loop.
template <bool RightFirst>
struct Solver {
  constexpr auto operator()(auto x) const {
    const auto rate = [&](auto y) { return -exp(x[1]) * y; };
    const auto [a, b] = both<RightFirst>(
        [&] { return fg::odeint(rate, x[0], 1.0, {.rtol = 1e-8}); }, [&] { return exp(x[1]); });
    return a * b;
  }
};

// A Jacobian takes the two branches of this network from its end.
template <bool RightFirst>
struct Funnel {
  constexpr auto operator()(auto x) const {
    const auto wide = [](auto v) { return concat(v, v * v, -v); };
    const auto weights = [&](auto v) { return fg::reshape<12, 8>(concat(v, v, v, v, v, v, v, v)); };
    const auto network = [&](auto at) {
      const auto hidden = tanh(weights(wide(x)) * concat(at, at));
      const auto [a, b] =
          both<RightFirst>([&] { return sin(hidden) * hidden; }, [&] { return tanh(hidden); });
      return fg::reshape<2, 12>(concat(wide(x), wide(-x))) * (a + b);
    };
    return sum(square(flatten(fg::jacobian(network, x))));
  }
};

template <bool RightFirst>
struct Draws {
  constexpr auto operator()(auto x, auto noise) const {
    const auto walk = [&] {
      return fg::scan(2, x, [&](auto s, auto /*t*/) { return s * fg::uniform<4>(noise); });
    };
    const auto [a, b] = both<RightFirst>(walk, [&] { return x + fg::normal<4>(noise); });
    return sum(a * b);
  }
};

}  // namespace

TEST_CASE("either order of two operands gives one kernel, and the same bits") {
  check_either_order<Shared>();
  check_either_order<Nested>();
  check_either_order<Assigned>();
  check_either_order<Loops>();
  check_either_order<Tangents>();
  check_either_order<Funnel>();
  check_either_order<Solver>(1e-6);
}

TEST_CASE("either order of two draws gives one kernel, which draws as the processor does") {
  CHECK(std::is_same_v<KernelOf<Draws<false>, fg::Rng, fg::Samples>,
                       KernelOf<Draws<true>, fg::Rng, fg::Samples>>);
  const auto one = checked_against_processor(Draws<false>{}, 1e-12, fg::Rng{1}, fg::samples(20));
  const auto other = checked_against_processor(Draws<true>{}, 1e-12, fg::Rng{1}, fg::samples(20));
  CHECK(one.value != other.value);
}

TEST_CASE("both sides of an assignment may compute, draw and differentiate") {
  const auto powers = [](auto x) {
    return fg::scan(3, x, [](auto s, auto t) {
      s[t + 1] = s[t] * s[0];
      return s;
    })[3];
  };
  CHECK(checked_against_processor(powers, 1e-12).value == test::near(0.3 * 0.3 * 0.3 * 0.3));

  const auto compound = [](auto x) {
    auto z = x;
    (z += sin(x)) *= exp(x) * x;
    z[0] += z[1] * sum(z);
    return sum(z * z);
  };
  checked_against_processor(compound, 1e-12);

  const auto nested = [](auto x) {
    const auto inner = [](auto at) {
      auto z = at;
      (z += sin(at)) *= exp(at) * at;
      return sum(z);
    };
    auto z = x;
    (z += cos(x)) *= fg::grad(inner, x);
    return sum(z);
  };
  checked_against_processor(nested, 1e-12);

  const auto drawn = [](auto x, auto noise) {
    auto z = x;
    (z += fg::uniform<4>(noise)) *= fg::normal<4>(noise) - fg::uniform<4>(noise);
    return sum(z);
  };
  checked_against_processor(drawn, 1e-12, fg::Rng{2}, fg::samples(20));
}

TEST_CASE("the draws' numbers find their place beside an output and rounded weights") {
  using Layer = fg::Linear<64, 64>;
  fg::Rng rng{3};
  const auto layer = fg::init<Layer>(rng);
  const auto noisy = [](const Layer& own, auto noise) {
    const auto added = fg::uniform<64>(noise);
    return own(fg::uniform<64>(noise)) + added;
  };
  std::vector<float> expected(20 * 64);
  fg::map(noisy, fg::rows<64>(expected), layer, fg::Rng{4});
  const auto out = fg::to_device(run::gpu(), fg::rows<64>(std::vector<float>(expected.size())));
  fg::map(fg::Bfloat16{run::gpu()}, noisy, out, fg::to_device(run::gpu(), layer), fg::Rng{4});
  const auto got = fg::to_host(run::gpu(), out);
  CHECK(largest_error({got.data(), got.data() + expected.size()},
                      {expected.begin(), expected.end()}) < 0.02);
}
