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

#if FUSEGRAD_LANE_BYTES && defined(__OPTIMIZE__)
#define FUSEGRAD_ALIGNED __attribute__((aligned(64)))
#define FUSEGRAD_INLINE static inline __attribute__((always_inline, unused))
#define FUSEGRAD_UNROLL _Pragma("GCC unroll 8")
#else
#define FUSEGRAD_ALIGNED
#define FUSEGRAD_INLINE static inline
#define FUSEGRAD_UNROLL
#endif

)";

// A panel is up to eight registers of a matrix's rows, stored column by column.
inline constexpr int c_register_bytes = 32;
inline constexpr int c_panel_bytes = 8 * c_register_bytes;

inline constexpr std::string_view c_product = R"(#if FUSEGRAD_LANE_BYTES
typedef @ $_fg_@s __attribute__((vector_size(FUSEGRAD_LANE_BYTES), aligned(sizeof(@)), may_alias));
#else
typedef @ $_fg_@s;
#endif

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

/* y[column * pitch + row] is the sum of panel[k * rows + row] * x[k * columns + column]. */
FUSEGRAD_INLINE void $_fg_multiply_@s(@* y, int pitch, const @* panel, int rows, const @* x,
    int depth, int columns) {
  const int rest = columns % 3, whole = columns - rest;
  for (int c = 0; c < whole; c += 3) $_fg_strip_of_@s(y + c * pitch, pitch, panel, rows, x + c, depth, columns, 3);
  if (rest > 0) $_fg_strip_of_@s(y + whole * pitch, pitch, panel, rows, x + whole, depth, columns, rest);
}

)";

// The compiler vectorises a loop over these, as it does none over <math.h>'s without fast math.
inline constexpr std::string_view c_elementary = R"(#if FUSEGRAD_LANE_BYTES
typedef union { float real; unsigned bits; } $_fg_word;

/* By a mask, as a branch would keep its loop from being vectorised. */
FUSEGRAD_INLINE float $_fg_where(int condition, float chosen, float otherwise) {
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
  const $_fg_word shifted = {x * 1.44269504f + 12582912.0f};
  *n = (int)(shifted.bits & 511u) - (int)(shifted.bits & 256u) * 2;
  const float r = x - (float)*n * 0.693115234f - (float)*n * 3.19461849e-5f, square = r * r;
  const float high = (0.0013882523f * r + 0.00836651411f) * r + 0.0416671996f;
  return (high * square + (0.166665437f * r + 0.499999982f)) * square + r;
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
  const float grown = rest * $_fg_two_to(n) + ($_fg_two_to(n) - 1);
  return copysignf(grown / (grown + 2), x);
}
#else
FUSEGRAD_INLINE float $_fg_where(int condition, float chosen, float otherwise) { return condition ? chosen : otherwise; }
FUSEGRAD_INLINE float $_fg_expf(float x) { return expf(x); }
FUSEGRAD_INLINE float $_fg_expm1f(float x) { return expm1f(x); }
FUSEGRAD_INLINE float $_fg_tanhf(float x) { return tanhf(x); }
#endif

)";

}  // namespace fg::detail
