// Registers of bfloat16 numbers. A lane holds a pair, with the first in its lower half.
#if defined(FG_LANES_BFLOAT16_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_LANES_BFLOAT16_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_LANES_BFLOAT16_HPP
#endif

#include <cstdint>
#include <utility>

#include "fusegrad/backends/cpu/lanes/bfloat16_bits.hpp"
#include "fusegrad/backends/cpu/lanes/transpose.hpp"

// The instructions are spelled out, so that no flag of the translation unit's has to allow them.
#undef FG_BFLOAT16_X86
#undef FG_BFLOAT16_ARM
#if defined(FG_TEST_LANE_BYTES) || defined(__CUDACC__)
#elif FG_REGISTER_BYTES == 64
#define FG_BFLOAT16_X86
#elif defined(__aarch64__) && defined(__linux__)
#define FG_BFLOAT16_ARM
#endif

// clang 14's assembler lacks this extension's name, and heeds `.arch` only if that names one.
#if defined(__clang__) && __clang_major__ < 19
#define FG_ALLOW_BF16 ".arch armv8.6-a+simd\n"
#else
#define FG_ALLOW_BF16 ".arch_extension bf16\n"
#endif

namespace fg::FG_SET::simd {

// Whether a processor with these registers may have the instructions. The tests use formulas.
#if defined(FG_BFLOAT16_X86) || defined(FG_BFLOAT16_ARM) || defined(FG_TEST_LANE_BYTES)
inline constexpr bool may_have_bfloat16 = true;
#else
inline constexpr bool may_have_bfloat16 = false;
#endif

// They are stored and shuffled as floats, which keeps their bits.
using Pairs = Lanes<float>;

template <class V>
FG_INLINE V first_of(V pairs) {
  return from_bits<V>(to_bits(pairs) << 16);
}

template <class V>
FG_INLINE V second_of(V pairs) {
  return from_bits<V>(to_bits(pairs) & upper_half);
}

FG_INLINE Pairs broadcast_pair(const float* pair) {
  std::uint32_t bits = 0;
  __builtin_memcpy(&bits, pair, sizeof bits);
  return from_bits<Pairs>(Raw<std::uint32_t>{} + bits);
}

template <class V>
FG_INLINE V pair_by_formula(V a, V b) {
  auto first = to_bits(a), second = to_bits(b);
  for (int i = 0; i < lane_count<float>; ++i)
    first[i] = round_to_bfloat16(first[i]) >> 16 | round_to_bfloat16(second[i]);
  return from_bits<V>(first);
}

// Rounds the numbers of a and then of b, and keeps their order.
template <class V>
FG_INLINE V pair_neighbours(V a, V b) {
  Raw<float> pairs;
#if defined(FG_BFLOAT16_X86)
  asm("vcvtne2ps2bf16 {%2, %1, %0|%0, %1, %2}" : "=v"(pairs) : "v"(b.raw()), "v"(a.raw()));
#elif defined(FG_BFLOAT16_ARM)
  asm(FG_ALLOW_BF16 "bfcvtn %0.4h, %1.4s\n bfcvtn2 %0.8h, %2.4s"
      : "=&w"(pairs)
      : "w"(a.raw()), "w"(b.raw()));
#else
  [&]<int... I>(std::integer_sequence<int, I...>) FG_INLINE_LAMBDA {
    pairs = pair_by_formula(V::from(shuffle<(2 * I)...>(a.raw(), b.raw())),
                            V::from(shuffle<(2 * I + 1)...>(a.raw(), b.raw())))
                .raw();
  }(std::make_integer_sequence<int, lane_count<float> >{});
#endif
  return V::from(pairs);
}

// Rounds both, and pairs their numbers of each lane.
template <class V>
FG_INLINE V pair_lanes(V a, V b) {
#if defined(FG_BFLOAT16_X86)
  const Raw<std::uint32_t> zip =
      Raw<std::uint32_t>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x10001U +
      (16U << 16);
  Raw<float> pairs;
  asm("vpermw {%2, %1, %0|%0, %1, %2}" : "=v"(pairs) : "v"(zip), "v"(pair_neighbours(a, b).raw()));
  return V::from(pairs);
#elif defined(FG_BFLOAT16_ARM)
  constexpr std::make_integer_sequence<int, 4> each;
  return pair_neighbours(zip_within_blocks<0>(a, b, each), zip_within_blocks<1>(a, b, each));
#else
  return pair_by_formula(a, b);
#endif
}

// Adds the products of each lane's first numbers and of its second.
template <class V>
FG_INLINE V add_products(V a, V b, V sums) {
  Raw<float> raw = sums.raw();
#if defined(FG_BFLOAT16_X86)
  asm("vdpbf16ps {%2, %1, %0|%0, %1, %2}" : "+v"(raw) : "v"(a.raw()), "v"(b.raw()));
#elif defined(FG_BFLOAT16_ARM)
  asm(FG_ALLOW_BF16 "bfdot %0.4s, %1.8h, %2.8h" : "+w"(raw) : "w"(a.raw()), "w"(b.raw()));
#else
  raw = fma(first_of(a), first_of(b), fma(second_of(a), second_of(b), sums)).raw();
#endif
  return V::from(raw);
}

}  // namespace fg::FG_SET::simd

#endif
