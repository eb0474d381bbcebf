// The C functions that make an export fast. In these texts, $ stands for the export's name, and @
// for float or double.
#pragma once

#include <string_view>

namespace fg::detail {

inline constexpr std::string_view c_register_size = R"(#if !defined(FUSEGRAD_LANE_BYTES)
#if defined(__GNUC__) && defined(__AVX__) && !defined(_WIN32)
#define FUSEGRAD_LANE_BYTES 32
#elif defined(__GNUC__) && (defined(__SSE2__) || defined(__aarch64__))
#define FUSEGRAD_LANE_BYTES 16
#else
#define FUSEGRAD_LANE_BYTES 0
#endif
#endif

#if FUSEGRAD_LANE_BYTES
#define FUSEGRAD_ALIGNED __attribute__((aligned(64)))
#else
#define FUSEGRAD_ALIGNED
#endif

#if defined(__GNUC__) && defined(__OPTIMIZE__)
#define FUSEGRAD_INLINE static inline __attribute__((always_inline, unused))
#define FUSEGRAD_UNROLL _Pragma("GCC unroll 16")
#else
#define FUSEGRAD_INLINE static inline
#define FUSEGRAD_UNROLL
#endif

/* Without vectors, as on a microcontroller, a fused multiply-add is worth asking for. */
#if !FUSEGRAD_LANE_BYTES && defined(__GNUC__) && defined(__FP_FAST_FMAF)
#define FUSEGRAD_FMA_float(a, b, c) __builtin_fmaf(a, b, c)
#else
#define FUSEGRAD_FMA_float(a, b, c) ((a) * (b) + (c))
#endif

)";

// A panel is up to eight registers of a matrix's rows, stored column by column.
inline constexpr int c_register_bytes = 32;
inline constexpr int c_panel_bytes = 8 * c_register_bytes;

inline constexpr std::string_view c_product = R"(#if FUSEGRAD_LANE_BYTES
typedef @ $_fg_@s __attribute__((vector_size(FUSEGRAD_LANE_BYTES), aligned(sizeof(@)), may_alias));

/* Up to 8 registers of rows, for up to 3 columns, whose sums stay in registers. */
FUSEGRAD_INLINE void $_fg_block_of_@s(@* y, int pitch, const @* panel, int rows, const @* x,
    int depth, int columns, int registers, int together) {
  const $_fg_@s zero = {0};
  $_fg_@s sums[3][8];
  FUSEGRAD_UNROLL for (int c = 0; c < together; ++c)
    FUSEGRAD_UNROLL for (int r = 0; r < registers; ++r) sums[c][r] = zero;
  if (registers * together == 1) { /* One sum would wait for itself at every step. */
    $_fg_@s parts[4] = {zero, zero, zero, zero};
    for (; depth >= 4; depth -= 4)
      FUSEGRAD_UNROLL for (int k = 0; k < 4; ++k, panel += rows, x += columns) parts[k] += *(const $_fg_@s*)panel * *x;
    sums[0][0] = (parts[0] + parts[1]) + (parts[2] + parts[3]);
  }
  for (int k = 0; k < depth; ++k, panel += rows, x += columns)
    FUSEGRAD_UNROLL for (int c = 0; c < together; ++c)
      FUSEGRAD_UNROLL for (int r = 0; r < registers; ++r) sums[c][r] += ((const $_fg_@s*)panel)[r] * x[c];
  FUSEGRAD_UNROLL for (int c = 0; c < together; ++c)
    FUSEGRAD_UNROLL for (int r = 0; r < registers; ++r) (($_fg_@s*)(y + c * pitch))[r] = sums[c][r];
}

FUSEGRAD_INLINE void $_fg_strip_of_@s(@* y, int pitch, const @* panel, int rows, const @* x,
    int depth, int columns, int together) {
  const int lanes = (int)(sizeof($_fg_@s) / sizeof *y), most = together == 1 ? 8 : 4;
  const int rest = rows / lanes % most, whole = rows - rest * lanes;
  for (int row = 0; row < whole; row += most * lanes)
    $_fg_block_of_@s(y + row, pitch, panel + row, rows, x, depth, columns, most, together);
  if (rest > 0) $_fg_block_of_@s(y + whole, pitch, panel + whole, rows, x, depth, columns, rest, together);
}

/* y[column * pitch + row] is the sum of panel[k * rows + row] * x[k * columns + column].
   The rows beyond `used` are padding. */
FUSEGRAD_INLINE void $_fg_multiply_@s(@* y, int pitch, const @* panel, int rows, int used,
    const @* x, int depth, int columns) {
  const int rest = columns % 3, whole = columns - rest;
  (void)used;
  for (int c = 0; c < whole; c += 3) $_fg_strip_of_@s(y + c * pitch, pitch, panel, rows, x + c, depth, columns, 3);
  if (rest > 0) $_fg_strip_of_@s(y + whole * pitch, pitch, panel, rows, x + whole, depth, columns, rest);
}
#else
#if !defined(FUSEGRAD_FMA_@)
#define FUSEGRAD_FMA_@(a, b, c) ((a) * (b) + (c))
#endif

/* Up to 16 rows, whose sums stay in registers. */
FUSEGRAD_INLINE void $_fg_block_of_@s(@* y, const @* panel, int rows, const @* x, int depth,
    int columns, int count) {
  @ sums[16];
  FUSEGRAD_UNROLL for (int r = 0; r < count; ++r) sums[r] = panel[r] * *x;
  for (int k = 1; k < depth; ++k) {
    const @ factor = *(x += columns);
    panel += rows;
    FUSEGRAD_UNROLL for (int r = 0; r < count; ++r) sums[r] = FUSEGRAD_FMA_@(panel[r], factor, sums[r]);
  }
  FUSEGRAD_UNROLL for (int r = 0; r < count; ++r) y[r] = sums[r];
}

FUSEGRAD_INLINE void $_fg_multiply_@s(@* y, int pitch, const @* panel, int rows, int used,
    const @* x, int depth, int columns) {
  const int rest = used % 16, whole = used - rest;
  for (int c = 0; c < columns; ++c, y += pitch, ++x) {
    for (int row = 0; row < whole; row += 16) $_fg_block_of_@s(y + row, panel + row, rows, x, depth, columns, 16);
    if (rest > 0) $_fg_block_of_@s(y + whole, panel + whole, rows, x, depth, columns, rest);
  }
}
#endif

)";

// The compiler vectorises a loop over these, as it does none over <math.h>'s without fast math. On
// a microcontroller they take a third of the instructions. They need an int of 32 bits.
inline constexpr std::string_view c_elementary = R"(#if defined(__GNUC__) && __SIZEOF_INT__ == 4
typedef union { float real; unsigned bits; } $_fg_word;

/* By a mask, as a branch would keep its loop from being vectorised. */
FUSEGRAD_INLINE float $_fg_where(int condition, float chosen, float otherwise) {
  if (!FUSEGRAD_LANE_BYTES) return condition ? chosen : otherwise;
  const unsigned mask = 0u - (unsigned)condition;
  $_fg_word a = {chosen}, b = {otherwise};
  a.bits = (a.bits & mask) | (b.bits & ~mask);
  return a.real;
}

FUSEGRAD_INLINE float $_fg_two_to(int n) {
  $_fg_word power;
  power.bits = ((unsigned)n + 127u) << 23;
  return power.real;
}

/* exp(x) is 2^n (1 + the result). */
FUSEGRAD_INLINE float $_fg_reduce(float x, int* n) {
  const $_fg_word shifted = {FUSEGRAD_FMA_float(x, 1.44269504f, 12582912.0f)};
  *n = (int)(short)shifted.bits;
  const float whole = (float)*n;
  const float r = FUSEGRAD_FMA_float(whole, -3.19461849e-5f, FUSEGRAD_FMA_float(whole, -0.693115234f, x));
  const float square = r * r, low = FUSEGRAD_FMA_float(0.166665437f, r, 0.499999982f);
  const float high = FUSEGRAD_FMA_float(FUSEGRAD_FMA_float(0.0013882523f, r, 0.00836651411f), r, 0.0416671996f);
  return FUSEGRAD_FMA_float(FUSEGRAD_FMA_float(high, square, low), square, r);
}

FUSEGRAD_INLINE float $_fg_expf(float x) {
  int n;
  const float rest = $_fg_reduce($_fg_where(x < -104, -104, $_fg_where(x > 89, 89, x)), &n);
  return (1 + rest) * $_fg_two_to(n / 2) * $_fg_two_to(n - n / 2);
}

FUSEGRAD_INLINE float $_fg_expm1f(float x) {
  int n;
  const float rest = $_fg_reduce($_fg_where(x < -40, -40, $_fg_where(x > 89, 89, x)), &n);
  const float half = $_fg_two_to(n - 1);
  return 2 * (rest * half + (half - 0.5f));
}

FUSEGRAD_INLINE float $_fg_tanhf(float x) {
  int n;
  const float rest = $_fg_reduce($_fg_where(fabsf(x) > 10, 20, 2 * fabsf(x)), &n);
  const float grown = FUSEGRAD_FMA_float(rest, $_fg_two_to(n), $_fg_two_to(n) - 1);
  return copysignf(grown / (grown + 2), x);
}

/* log(1 + e), for e = exp(-|x|), is twice the series of atanh at e / (2 + e). */
FUSEGRAD_INLINE float $_fg_softplusf(float x) {
  const float e = $_fg_expf(-fabsf(x)), s = e / (2 + e);
  float series = 0.17f;
  FUSEGRAD_UNROLL for (int k = 11; k > 0; k -= 2) series = FUSEGRAD_FMA_float(series, s * s, 2.0f / (float)k);
  return FUSEGRAD_FMA_float(s, series, $_fg_where(x > 0, x, 0));
}

FUSEGRAD_INLINE float $_fg_erff(float x) {
  const float centre[] = {0.128379166f, -0.376126267f, 0.112835947f, -0.026854212f, 0.00518908742f, -0.000801686429f, 7.87587506e-5f};
  const float tail[] = {0.255395676f, 1.70874396f, 3.86653122f, 5.05397159f, 0.95548717f, -6.97460749f, -3.4323474f};
  const float a = $_fg_where(fabsf(x) > 4, 4, fabsf(x)), u = 1 / (a + 2) - 0.25f;
  float inner = centre[6], outer = tail[6];
  FUSEGRAD_UNROLL for (int k = 5; k >= 0; --k)
    inner = FUSEGRAD_FMA_float(inner, a * a, centre[k]), outer = FUSEGRAD_FMA_float(outer, u, tail[k]);
  return copysignf($_fg_where(a < 1, a + inner * a, 1 - $_fg_expf(-a * a) * outer), x);
}
#else
FUSEGRAD_INLINE float $_fg_where(int condition, float chosen, float otherwise) { return condition ? chosen : otherwise; }
FUSEGRAD_INLINE float $_fg_expf(float x) { return expf(x); }
FUSEGRAD_INLINE float $_fg_expm1f(float x) { return expm1f(x); }
FUSEGRAD_INLINE float $_fg_tanhf(float x) { return tanhf(x); }
FUSEGRAD_INLINE float $_fg_softplusf(float x) { return (x > 0 ? x : 0) + log1pf(expf(-fabsf(x))); }
FUSEGRAD_INLINE float $_fg_erff(float x) { return erff(x); }
#endif

)";

}  // namespace fg::detail
