// The compiler's own vector types: bit patterns, shuffles and partial loads for either back end.
#if defined(FG_LANES_RAW_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_LANES_RAW_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_LANES_RAW_HPP
#endif

#include <type_traits>
#include <utility>

#include "fusegrad/backends/cpu/lanes/own_set.hpp"

namespace fg::FG_SET::simd {

template <class T, int Count>
struct RawType {
  using type [[gnu::vector_size(Count * sizeof(T))]] = T;
};

template <class T>
inline constexpr int lanes_per_register = FG_LANE_BYTES / sizeof(T);

template <class T, int Count = lanes_per_register<T>>
using Raw = typename RawType<T, Count>::type;

// Hides a value's origin from the optimiser and holds it in a register.
template <class Vector>
FG_INLINE Vector pinned(Vector value) {
  if constexpr (sizeof(Vector) <= FG_REGISTER_BYTES) FG_PIN(value);
  return value;
}

// g++ 12 takes a shuffle of eight doubles for vpermilpd if all lanes but 2 and 3 stay within their
// pairs, and so gives those two the wrong elements.
template <class Vector, int... I>
inline constexpr bool misread_by_gcc = [] {
  constexpr int from[]{(I % 8 / 2)...};
  if constexpr (sizeof(Vector) == 64 && sizeof(Vector{}[0]) == 8 && sizeof...(I) == 8) {
    return from[0] + from[1] == 0 && from[2] + from[3] > 2 && from[4] == 2 && from[5] == 2 &&
           from[6] + from[7] == 6;
  }
  return false;
}();

// The lanes I of a followed by b.
template <int... I, class Vector>
FG_INLINE auto shuffle(Vector a, Vector b) {
#if defined(__NVCC__)  // It drops the expansion of a pack in the builtin's arguments.
  constexpr int count = sizeof a / sizeof a[0];
  return Raw<std::remove_reference_t<decltype(a[0])>, sizeof...(I)>{
      (I < count ? a : b)[I % count]...};
#elif defined(__clang__)
  return __builtin_shufflevector(a, b, I...);
#else
  if constexpr (misread_by_gcc<Vector, I...>) {
    return __builtin_shuffle(a, b, pinned(Raw<long long, 8>{I...}));
  } else {
    return __builtin_shufflevector(a, b, I...);
  }
#endif
}

template <class Half, int... I>
FG_INLINE auto join_halves(Half low, Half high, std::integer_sequence<int, I...>) {
  return shuffle<I...>(low, high);
}

template <int From, class Whole, int... I>
FG_INLINE auto half_of(Whole whole, std::integer_sequence<int, I...>) {
  return shuffle<(From + I)...>(whole, whole);
}

// Reads Used elements and zeroes the rest. The pieces match those of store_raw, so the processor
// can forward a store to the load that follows it.
template <int Used, int Count, class T>
FG_INLINE Raw<T, Count> load_raw(const T* from) {
  constexpr int half = Count / 2;
  constexpr std::make_integer_sequence<int, Count> all;
  if constexpr (Used == Count) {
    Raw<T, Count> whole;
    __builtin_memcpy(&whole, from, sizeof whole);
    return whole;
  } else if constexpr (Count * sizeof(T) == 16) {
    Raw<T, Count> part = {from[0]};
    FG_UNROLL
    for (int i = 1; i < Used; ++i) part[i] = from[i];
#if defined(__clang__)  // of any version, as vendors number theirs differently
    // Seeing through this, clang 19 takes a broadcast of the first element for all the elements.
    if constexpr (Used > 1) part = pinned(part);
#endif
    return part;
  } else if constexpr (Used <= half) {
    return join_halves(load_raw<Used, half>(from), Raw<T, half>{}, all);
  } else {
    return join_halves(load_raw<half, half>(from), load_raw<Used - half, half>(from + half), all);
  }
}

template <int Used, int Count, class T>
FG_INLINE void store_raw(T* to, Raw<T, Count> whole) {
  constexpr int half = Count / 2;
  constexpr std::make_integer_sequence<int, half> each;
  if constexpr (Used == Count) {
    // A typed store: after a memcpy the compiler would have to reload every pointer.
    using Unaligned [[gnu::aligned(sizeof(T))]] = Raw<T, Count>;
    *reinterpret_cast<Unaligned*>(to) = whole;
  } else if constexpr (Count * sizeof(T) == 16) {
    FG_UNROLL
    for (int i = 0; i < Used; ++i) to[i] = whole[i];
  } else {
    store_raw<(Used < half ? Used : half), half>(to, half_of<0>(whole, each));
    if constexpr (Used > half) store_raw<Used - half, half>(to + half, half_of<half>(whole, each));
  }
}

}  // namespace fg::FG_SET::simd

#endif
