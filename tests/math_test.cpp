// Elementary functions against the C library in long double.
#include <cfenv>
#include <numbers>

#include "support/check.hpp"

#if !defined(TEST_ULP_ROUNDS)
#define TEST_ULP_ROUNDS 600
#endif

namespace {

template <class T>
double ulps(T got, long double exact) {
  const T rounded = std::fabs(static_cast<T>(exact));
  if (got == static_cast<T>(exact) || (std::isnan(got) && std::isnan(exact))) return 0;
  const T spacing = std::nextafter(rounded, std::numeric_limits<T>::infinity()) - rounded;
  const auto distance = static_cast<double>(std::fabs(got - exact) / spacing);
  return std::isnan(distance) ? test::infinity : distance;
}

// Half the points are spread evenly, and half by magnitude. Each goes through lanes and alone.
template <class T, class F>
double worst_ulps(F f, auto exact, double low, double high) {
  fg::Rng rng{7};
  double worst = 0;
  for (int round = 0; round < TEST_ULP_ROUNDS; ++round) {
    fg::Vec<32, T> x;
    for (T& element : x) {
      const double shrink =
          round % 2 == 0 ? 1 : std::exp2(-rng.uniform(0, sizeof(T) == 4 ? 100 : 900));
      element = static_cast<T>(rng.uniform(low, high) *
                               (round % 4 == 1 ? std::pow(shrink, 0.02) : shrink));
    }
    const fg::Vec<32, T> y = f(x);
    for (int i = 0; i < 32; ++i) {
      const long double expected = exact(x[i]);
      worst = std::max({worst, ulps(y[i], expected), ulps<T>(f(x[i]), expected)});
    }
  }
  return worst;
}

long double exact_selu(long double x) {
  return 1.0507009873554804934193L * (x > 0 ? x : 1.6732632423543772848170L * std::expm1(x));
}

}  // namespace

#define WORST(name, exact, low, high) \
  worst_ulps<T>([](auto x) { return fg::name(x); }, [](long double x) { return exact; }, low, high)

TEST_CASE_TEMPLATE("an optimizer's root is within an ulp", T, float, double) {
  const auto root = [](auto x) { return fg::kit::fast_sqrt(x); };
  const auto exact = [](long double x) { return std::sqrt(x); };
  for (const double high : {0x1p-12, 4.0, double{std::numeric_limits<T>::max()}})
    CHECK(worst_ulps<T>(root, exact, high / 1024, high) <= 1);
  const fg::Vec<32, T> edges = root(fg::Vec<32, T>{0, -1});
  CHECK(edges[0] == 0);
  CHECK(std::isnan(edges[1]));
}

TEST_CASE_TEMPLATE("elementary functions are within 4 ulp", T, float, double) {
  constexpr bool single = sizeof(T) == 4;
  constexpr double largest = std::numeric_limits<T>::max();
  CHECK(WORST(exp, std::exp(x), single ? -103 : -744, single ? 88.7 : 709.7) <= 2);
  CHECK(WORST(log, std::log(x), 0, 4) <= 2);
  CHECK(WORST(log, std::log(x), 0, largest) <= 2);
  CHECK(WORST(sqrt, std::sqrt(x), 0, 1e6) <= 0.51);
  CHECK(WORST(tanh, std::tanh(x), -25, 25) <= 4);
  CHECK(WORST(tanh, std::tanh(x), -1, 1) <= 4);
  CHECK(WORST(sigmoid, 1 / (1 + std::exp(-x)), -80, 80) <= 4);
  CHECK(WORST(softplus, std::log1p(std::exp(x)), -80, 80) <= 4);
  CHECK(WORST(selu, exact_selu(x), -50, 5) <= 4);
  for (const double range : {7.0, 6e3, 1.5e6, 1e30}) {
    CHECK(WORST(sin, std::sin(x), -range, range) <= 4);
    CHECK(WORST(cos, std::cos(x), -range, range) <= 4);
    CHECK(WORST(tan, std::tan(x), -range, range) <= 4);
  }
  for (const double range : {1.0, 3.0, 30.0, single ? 89.4 : 710.4}) {
    CHECK(WORST(sinh, std::sinh(x), -range, range) <= 4);
    CHECK(WORST(cosh, std::cosh(x), -range, range) <= 4);
    CHECK(WORST(expm1, std::expm1(x), -range, range) <= 4);
  }
  for (const double range : {1.0, 6.0, 1e3, largest / 2}) {
    CHECK(WORST(atan, std::atan(x), -range, range) <= 4);
    CHECK(WORST(asinh, std::asinh(x), -range, range) <= 4);
    CHECK(WORST(acosh, std::acosh(x), 1, 1 + range) <= 4);
    CHECK(WORST(log1p, std::log1p(x), -1, range) <= 4);
    CHECK(WORST(erf, std::erf(x), -range, range) <= 4);
    for (const T other : {T{-2.7}, T{0.3}}) {
      CHECK(worst_ulps<T>(
                [=](auto x) { return fg::atan2(x, other); },
                [=](long double x) { return std::atan2(x, static_cast<long double>(other)); },
                -range, range) <= 4);
    }
  }
  for (const double low : {-1.0, 0.999}) {
    CHECK(WORST(asin, std::asin(x), low, 1) <= 4);
    CHECK(WORST(acos, std::acos(x), low, 1) <= 4);
    CHECK(WORST(atanh, std::atanh(x), low, 1) <= 4);
  }
  CHECK(worst_ulps<T>([](auto x) { return fg::pow(x, T{-0.75}); },
                      [](long double x) { return std::pow(x, -0.75L); }, 0, 1e6) <= 1);
}

TEST_CASE_TEMPLATE("the rest of <cmath>", T, float, double) {
  constexpr bool single = sizeof(T) == 4;
  constexpr double largest = std::numeric_limits<T>::max();
  CHECK(WORST(exp2, std::exp2(x), single ? -149 : -1074, single ? 127.9 : 1023.9) <= 2);
  for (const double range : {1.0, 4.0, 1e3, largest / 2}) {
    CHECK(WORST(log2, std::log2(x), 0, range) <= 4);
    CHECK(WORST(log10, std::log10(x), 0, range) <= 4);
    CHECK(WORST(cbrt, std::cbrt(x), -range, range) <= 2);
    const auto exact = [&](long double x) {
      return std::hypot(x, 1.0L * static_cast<T>(range / 3));
    };
    CHECK(worst_ulps<T>([&](auto x) { return fg::hypot(x, static_cast<T>(range / 3)); }, exact,
                        -range, range) <= 2);
  }
  for (const double high : {1.0, 4.0, 7.0, 30.0}) CHECK(WORST(erfc, std::erfc(x), -2, high) <= 10);

  using Limits = std::numeric_limits<T>;
  for (int n = Limits::min_exponent - Limits::digits; n < Limits::max_exponent; ++n) {
    const fg::Vec<2, T> power{std::ldexp(T{1}, n)};
    CHECK(log2(power)[0] == n);
    CHECK(exp2(fg::Vec<2, T>{static_cast<T>(n)})[0] == power[0]);
    CHECK(hypot(power, 0)[0] == power[0]);
  }
  for (int n = Limits::min_exponent10; n <= Limits::max_exponent10; ++n)
    CHECK(log10(fg::Vec<2, T>{static_cast<T>(std::pow(10.0L, n))})[0] == n);

  const fg::Vec<4, T> edges{0, Limits::infinity(), -Limits::infinity(), -27};
  CHECK(cbrt(edges) == fg::Vec<4, T>{0, edges[1], edges[2], -3});
  CHECK(erfc(edges) == fg::Vec<4, T>{1, 0, 2, 2});
  CHECK(exp2(edges) == fg::Vec<4, T>{1, edges[1], 0, 0x1p-27});
  CHECK(log2(edges)[0] == edges[2]);
  for (const T result : {fg::cbrt(Limits::quiet_NaN()), fg::erfc(Limits::quiet_NaN()),
                         fg::exp2(Limits::quiet_NaN()), log10(edges)[3]})
    CHECK(std::isnan(result));
}

// Optimised builds move these between registers.
TEST_CASE_TEMPLATE("slices, concatenations and transposes of plain values", T, float, double) {
  const auto counting = []<int N>(std::integral_constant<int, N>, int first) {
    fg::Vec<N, T> values;
    for (T& value : values) value = static_cast<T>(first++);
    return values;
  };
  const auto check = [&]<int A, int B>(std::integral_constant<int, A> a,
                                       std::integral_constant<int, B> b) {
    const auto joined = concat(counting(a, 0), counting(b, A), counting(a, A + B));
    CHECK(joined == counting(std::integral_constant<int, 2 * A + B>{}, 0));
    CHECK(fg::slice<A, B>(joined) == counting(b, A));
    CHECK(fg::slice<0, B>(fg::kit::padded_slice<A, B>(joined)) == counting(b, A));
    const auto turned =
        transpose(fg::reshape<A, B>(counting(std::integral_constant<int, A * B>{}, 0)));
    for (int i = 0; i < A * B; ++i) CHECK(turned(i % B, i / B) == i);
  };
  check(std::integral_constant<int, 3>{}, std::integral_constant<int, 16>{});
  check(std::integral_constant<int, 5>{}, std::integral_constant<int, 7>{});
  check(std::integral_constant<int, 3>{}, std::integral_constant<int, 27>{});
  // With AVX-512, these have a shuffle that g++ 12 misreads.
  check(std::integral_constant<int, 13>{}, std::integral_constant<int, 13>{});
  check(std::integral_constant<int, 17>{}, std::integral_constant<int, 4>{});
}

#if FG_LANE_BYTES == 64
TEST_CASE("a shuffle whose lanes stay within their pairs, but for one") {
  namespace simd = fg::detail::cpu::simd;
  const auto values = simd::pinned(simd::Raw<double, 8>{0, 1, 2, 3, 4, 5, 6, 7});
  CHECK(simd::shuffle<0, 1, 2, 7, 4, 5, 6, 7>(values, values)[3] == 7);
}
#endif

TEST_CASE("one sample's functions stay close under the caller's rounding mode") {
  fg::Rng rng{3};
  for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
    fg::Vec<64> x = 3 * fg::uniform<64>(rng);
    std::array<fg::Vec<64>, 3> y;
    // The compiler knows of no rounding mode, so it must be kept from moving the work.
    const auto fence = [&] { asm volatile("" : : "r"(&x), "r"(&y) : "memory"); };
    fence();
    std::fesetround(mode);
    fence();
    y = {tanh(x), exp(x), log(x)};
    fence();
    std::fesetround(FE_TONEAREST);
    for (int i = 0; i < 64; ++i) {
      CHECK(y[0][i] == test::near(std::tanh(double{x[i]}), 1e-4));
      CHECK(y[1][i] == test::near(std::exp(double{x[i]}), 1e-4));
      CHECK(y[2][i] == test::near(std::log(double{x[i]}), 1e-4));
    }
  }
}

TEST_CASE_TEMPLATE("rounding and fmod are exact, and remainder rounds once", T, float, double) {
  for (const double range : {4.0, 3e3, 3e7, 1e17}) {
    CHECK(WORST(floor, std::floor(x), -range, range) == 0);
    CHECK(WORST(ceil, std::ceil(x), -range, range) == 0);
    CHECK(WORST(trunc, std::trunc(x), -range, range) == 0);
    CHECK(WORST(round, std::nearbyint(x), -range, range) == 0);
    for (const T by : {T{0.1}, T{-6.2831853}}) {
      const auto with_divisors_sign = [=](long double x) {
        const long double rest = std::fmod(static_cast<T>(x), by);
        return rest * by < 0 ? rest + by : rest;
      };
      CHECK(worst_ulps<T>([=](auto x) { return fg::remainder(x, by); }, with_divisors_sign, -range,
                          range) <= 0.51);
      CHECK(worst_ulps<T>([=](auto x) { return fg::fmod(x, by); },
                          [=](long double x) { return std::fmod(static_cast<T>(x), by); }, -range,
                          range) == 0);
    }
  }
  for (int multiple = 1; multiple < 3000; ++multiple) {  // where the quotient can round up
    const T x = static_cast<T>(multiple) * T{0.1};
    REQUIRE(fg::fmod(fg::Vec<2, T>{x, x}, T{0.1})[0] == std::fmod(x, T{0.1}));
  }
  CHECK(fg::remainder(-7, 3) == 2);
  CHECK(fg::fmod(-7, 3) == -1);
}

TEST_CASE_TEMPLATE("sin, cos and tan keep their relative accuracy beside their zeros and poles", T,
                   float, double) {
  for (int turn = 1; turn < 3800; ++turn) {
    const auto x = static_cast<T>(turn * std::numbers::pi / 2);
    REQUIRE(ulps(fg::cos(fg::Vec<2, T>{x, x})[0], std::cos(static_cast<long double>(x))) <= 4);
    REQUIRE(ulps(fg::tan(fg::Vec<2, T>{x, x})[0], std::tan(static_cast<long double>(x))) <= 4);
    REQUIRE(ulps(fg::sin(fg::Vec<2, T>{x, x})[0], std::sin(static_cast<long double>(x))) <= 4);
  }
}

TEST_CASE_TEMPLATE("special values match the C library", T, float, double) {
  constexpr T inf = std::numeric_limits<T>::infinity();
  const fg::Vec<11, T> x{0, -T{0}, 1, -1, inf, -inf, T(test::nan), 1000, -1000, 2, -T{0.5}};
  const auto same = [](T got, T expected) {
    return std::isnan(expected) ? std::isnan(got) : got == expected || ulps(got, expected) <= 4;
  };
  for (int i = 0; i < 11; ++i) {
    CAPTURE(x[i]);
    CHECK(same(exp(x)[i], std::exp(x[i])));
    CHECK(same(log(x)[i], std::log(x[i])));
    CHECK(same(sqrt(x)[i], std::sqrt(x[i])));
    CHECK(same(tanh(x)[i], std::tanh(x[i])));
    CHECK(same(sin(x)[i], std::sin(x[i])));
    CHECK(same(cos(x)[i], std::cos(x[i])));
    CHECK(same(abs(x)[i], std::fabs(x[i])));
    CHECK(same(sigmoid(x)[i], 1 / (1 + std::exp(-x[i]))));
    CHECK(same(selu(x)[i], static_cast<T>(exact_selu(x[i]))));
    CHECK(same(softplus(x)[i], x[i] > 100 ? x[i] : std::log1p(std::exp(x[i]))));
    for (const T power : x) CHECK(same(pow(x, power)[i], std::pow(x[i], power)));
  }
}

TEST_CASE("the generator is Threefry-2x32-20") {
  // Known answers from Random123's kat_vectors.
  CHECK(fg::Rng{0}() == 0x99BA4EFE6B200159U);
  fg::Rng rng{0x0370734413198A2EU};
  rng.counter = 0x85A308D3243F6A88U;
  CHECK(rng() == 0x483DF7A0C4923A9CU);
}
