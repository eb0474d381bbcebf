// One operation on plain values, a register at a time.
#if defined(FG_KERNELS_PLAIN_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_PLAIN_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_PLAIN_HPP
#endif

#include "fusegrad/backends/cpu/kernels/tile.hpp"
#include "fusegrad/backends/cpu/lanes/simd.hpp"
#include "fusegrad/base/extremes.hpp"

namespace fg::FG_SET {

// An array of width 1 is repeated.
template <int Used, class Array>
FG_INLINE auto read_register(const Array& array, int first) {
  if constexpr (Array::width == 1) {
    return simd::LanesOf<typename Array::value_type>(array.values[0]);
  } else {
    return simd::load_first<Used>(array.values + first);
  }
}

template <class Op, int Width, class T, class... Array>
FG_INLINE void compute_in_registers(T* result, const Array&... arrays) {
  simd::for_each_register<Width, T, 8>([&](int first, auto used) FG_INLINE_LAMBDA {
    constexpr int count = decltype(used)::value;
    simd::store_first<count>(result + first,
                             ops::value_alone<Op>(read_register<count>(arrays, first)...));
  });
}

// The register of a selection that starts at element Start, of which Used lanes count.
template <Selection From, int Start, int Used, class T,
          class Numbers = std::make_integer_sequence<int, simd::lane_count<T>>>
struct SelectedRegister;

template <Selection From, int Start, int Used, class T, int... Lane>
struct SelectedRegister<From, Start, Used, T, std::integer_sequence<int, Lane...>> {
  static constexpr int lanes = sizeof...(Lane);

  // `source` holds the Width elements from First on. They are read in the registers in which they
  // were written, as a load across two stores would wait until both had reached the cache.
  template <int First, int Width>
  FG_INLINE static void take(simd::Raw<T>& chosen, const T* source) {
    constexpr int count = min_of(lanes, Width);
    if constexpr ((has<First, count>(Lane) || ...)) {
      const auto own = simd::load_raw<count, lanes>(source);
      if constexpr (!(has<0, First>(Lane) || ...)) chosen = own;
      chosen = simd::shuffle<(has<First, count>(Lane) ? lanes + From.at(Start + Lane) - First
                                                      : Lane)...>(chosen, own);
    }
    if constexpr (count < Width) take<First + count, Width - count>(chosen, source + count);
  }

  template <int First, class... Rest>
  FG_INLINE static void take_each(simd::Raw<T>& chosen, const auto& array, const Rest&... rest) {
    constexpr int width = Bare<decltype(array)>::width;
    take<First, width>(chosen, array.values);
    if constexpr (sizeof...(Rest) > 0) take_each<First + width>(chosen, rest...);
  }

 private:
  template <int First, int Count>
  static constexpr bool has(int lane) {
    const int position = From.at(Start + lane) - First;
    return lane < Used && position >= 0 && position < Count;
  }
};

// Selects Count elements from the arrays, as if they were joined. The result's further ones get
// others of theirs, or zeros.
template <Selection From, int Count, int Width, int Start = 0, class T, class... Array>
FG_INLINE void select_in_registers(T* result, const Array&... arrays) {
  constexpr int lanes = simd::lane_count<T>;
  simd::Raw<T> chosen{};
  SelectedRegister<From, Start, min_of(lanes, Count - Start), T>::template take_each<0>(chosen,
                                                                                        arrays...);
  simd::store_raw<min_of(lanes, Width - Start), lanes>(result + Start, chosen);
  if constexpr (Start + lanes < Width)
    select_in_registers<From, Count, Width, Start + lanes>(result, arrays...);
}

}  // namespace fg::FG_SET

#endif
