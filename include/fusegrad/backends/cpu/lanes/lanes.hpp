// One register of floats or doubles.
#if defined(FG_LANES_LANES_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_LANES_LANES_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_LANES_LANES_HPP
#endif

#include <type_traits>

#include "fusegrad/backends/cpu/lanes/portable_backend.hpp"
#include "fusegrad/backends/cpu/lanes/xsimd_backend.hpp"

namespace fg::FG_SET::simd {

// There is no `!=`: xsimd's versions disagree on what it gives for NaN.
template <class T>
struct Lanes {
  using Register = backend::Register<T>;
  static constexpr bool has_fma = backend::fuses;
#if FG_REGISTER_BYTES == 64 && !defined(FG_TEST_LANE_BYTES) && !defined(__CUDACC__)
  static constexpr bool has_native_math = std::is_same_v<T, float>;  // in avx512.hpp
#endif

  Register data;

  Lanes() = default;
  FG_INLINE explicit Lanes(Register value) : data(value) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  FG_INLINE explicit Lanes(Number value) : data(backend::broadcast<T>(static_cast<T>(value))) {}

  FG_INLINE static Lanes from(Raw<T> value) { return Lanes(backend::from_raw<T>(value)); }
  FG_INLINE Raw<T> raw() const { return backend::to_raw<T>(data); }

  FG_INLINE friend Lanes operator+(Lanes a, Lanes b) { return Lanes(a.data + b.data); }
  FG_INLINE friend Lanes operator-(Lanes a, Lanes b) { return Lanes(a.data - b.data); }
  FG_INLINE friend Lanes operator*(Lanes a, Lanes b) { return Lanes(a.data * b.data); }
  FG_INLINE friend Lanes operator/(Lanes a, Lanes b) { return Lanes(a.data / b.data); }
  FG_INLINE friend Lanes operator-(Lanes a) { return from(-a.raw()); }
  FG_INLINE friend auto operator==(Lanes a, Lanes b) { return a.data == b.data; }
  FG_INLINE friend auto operator<(Lanes a, Lanes b) { return a.data < b.data; }
  FG_INLINE friend auto operator<=(Lanes a, Lanes b) { return a.data <= b.data; }
  FG_INLINE friend auto operator>(Lanes a, Lanes b) { return b.data < a.data; }
  FG_INLINE friend auto operator>=(Lanes a, Lanes b) { return b.data <= a.data; }
};

// g++ settles how a class is passed where it is first completed. For a copy of the kernels that
// must be under the copy's target, or a function that returns lanes clears their upper half.
#if defined(FG_COPY)
static_assert(sizeof(Lanes<float>) == FG_LANE_BYTES && sizeof(Lanes<double>) == FG_LANE_BYTES);
#endif

template <class T, class Mask>
FG_INLINE Lanes<T> select(Mask mask, Lanes<T> a, Lanes<T> b) {
  return Lanes<T>(backend::select<T>(mask, a.data, b.data));
}

template <class T>
FG_INLINE Lanes<T> fma(Lanes<T> a, Lanes<T> b, Lanes<T> c) {
  return Lanes<T>(backend::fma<T>(a.data, b.data, c.data));
}

template <class T>
FG_INLINE Lanes<T> sqrt(Lanes<T> x) {
  return Lanes<T>(backend::sqrt<T>(x.data));
}

// A mask, where g++ would make three instructions of a `select`.
template <class T>
FG_INLINE Lanes<T> zero_unless(Lanes<T> gate, Lanes<T> x) {
  return Lanes<T>::from(gate.raw() != 0 ? x.raw() : Raw<T>{});
}

// at_least and at_most pass on a NaN in x, which xsimd's max and min do only in some versions.
template <class T>
FG_INLINE Lanes<T> at_least(Lanes<T> x, Lanes<T> limit) {
  return Lanes<T>::from(at_least_raw<T>(x.raw(), limit.raw()));
}

template <class T>
FG_INLINE Lanes<T> at_most(Lanes<T> x, Lanes<T> limit) {
  return Lanes<T>::from(at_most_raw<T>(x.raw(), limit.raw()));
}

template <class T>
FG_INLINE auto to_bits(Lanes<T> x) {
  return reinterpret_cast<Raw<detail::simd::Unsigned<T>>>(x.raw());
}

template <class V, class Bits>
  requires std::is_class_v<V>
FG_INLINE V from_bits(Bits bits) {
  return V::from(reinterpret_cast<decltype(V().raw())>(bits));
}

// Stops -ffast-math from regrouping a sum whose rounding matters.
template <class T>
FG_INLINE Lanes<T> rounded_here(Lanes<T> x) {
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__clang__)
  return Lanes<T>::from(pinned(x.raw()));
#else
  return x;
#endif
}

// g++ otherwise reloads an operand from memory in every multiply-add that uses it.
template <class T>
FG_INLINE Lanes<T> in_register(Lanes<T> x) {
#if defined(__clang__)
  return x;
#else
  return Lanes<T>::from(pinned(x.raw()));
#endif
}

template <class T, class Exact>
[[gnu::noinline]] Lanes<T> patch_lanes(Lanes<T> wanted, Lanes<T> result, Lanes<T> a, Lanes<T> b) {
  Raw<T> patched = result.raw();
  for (int i = 0; i < lanes_per_register<T>; ++i) {
    if (wanted.raw()[i] != 0) patched[i] = Exact{}(a.raw()[i], b.raw()[i]);
  }
  return Lanes<T>::from(patched);
}

// Whether a comparison of lanes like `x` holds in any, or in all.
template <class T, class Mask>
FG_INLINE bool any(Mask mask, Lanes<T> /*x*/) {
  return backend::any<T>(mask);
}

template <class T, class Mask>
FG_INLINE bool all(Mask mask, Lanes<T> /*x*/) {
  return backend::all<T>(mask);
}

// Replaces the rare lanes that a fast formula cannot serve with exact(a, b).
template <class T, class Mask, class Exact>
FG_INLINE Lanes<T> patch(Mask mask, Lanes<T> result, Exact /*exact*/, Lanes<T> a, Lanes<T> b) {
  if (__builtin_expect(!any(mask, a), 1)) return result;
  return patch_lanes<T, Exact>(select(mask, Lanes<T>(1), Lanes<T>(0)), result, a, b);
}

// Kernels take floats and doubles a register at a time, and integers one by one.
template <class T>
using LanesOf = std::conditional_t<std::is_floating_point_v<T>, Lanes<T>, T>;

template <class T>
inline constexpr int lane_count = std::is_floating_point_v<T> ? lanes_per_register<T> : 1;

template <class T>
constexpr int registers_for(int elements) {
  return (elements + lane_count<T> - 1) / lane_count<T>;
}

// Reads the first Used lanes, at any alignment. The rest are zero.
template <int Used, class T>
FG_INLINE LanesOf<T> load_first(const T* from) {
  if constexpr (std::is_floating_point_v<T>) {
    return Lanes<T>::from(load_raw<Used, lane_count<T>>(from));
  } else {
    return *from;
  }
}

template <int Used, class T>
FG_INLINE void store_first(T* to, LanesOf<T> value) {
  if constexpr (std::is_floating_point_v<T>) {
    store_raw<Used, lane_count<T>>(to, value.raw());
  } else {
    *to = value;
  }
}

template <class T>
FG_INLINE LanesOf<T> load(const T* from) {
  return load_first<lane_count<T>>(from);
}

template <class T>
FG_INLINE void store(T* to, LanesOf<T> value) {
  store_first<lane_count<T>>(to, value);
}

template <int N>
using Int = std::integral_constant<int, N>;

// Calls visit(Int<0>), ..., visit(Int<Count - 1>).
template <int Count, class Visit>
FG_INLINE void unrolled(Visit visit) {
  [&]<int... I>(std::integer_sequence<int, I...>) FG_INLINE_LAMBDA {
    // A braced list, because clang limits folds to 256 terms.
    [[maybe_unused]] const bool in_order[] = {true, (visit(Int<I>{}), true)...};
  }(std::make_integer_sequence<int, Count>{});
}

// Covers Count elements with registers: visit(first element, Int<lanes used>). Up to Unrolled
// registers go without a loop, so that their values can stay out of memory.
template <int Count, class T, int Unrolled = 0, class Visit>
FG_INLINE void for_each_register(Visit visit) {
  constexpr int lanes = lane_count<T>;
  if constexpr (Count / lanes <= Unrolled) {
    FG_UNROLL
    for (int i = 0; i < Count / lanes; ++i) visit(i * lanes, Int<lanes>{});
  } else {
    for (int at = 0; at + lanes <= Count; at += lanes) visit(at, Int<lanes>{});
  }
  if constexpr (Count % lanes != 0) visit(Count - Count % lanes, Int<Count % lanes>{});
}

// The same for a count that is known only at run time.
template <class T, class Visit>
FG_INLINE void for_each_piece(std::ptrdiff_t count, Visit visit) {
  constexpr int lanes = lane_count<T>;
  std::ptrdiff_t at = 0;
  for (; at + lanes <= count; at += lanes) visit(at, Int<lanes>{});
  if constexpr (lanes > 4) {
    FG_NO_UNROLL
    for (; at + 4 <= count; at += 4) visit(at, Int<4>{});
  }
  FG_NO_UNROLL
  for (; at < count; ++at) visit(at, Int<1>{});
}

}  // namespace fg::FG_SET::simd

#endif
