// The kernels of linear algebra. A tile takes a register of samples at a time.
#if defined(FG_KERNELS_LINALG_KERNELS_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_LINALG_KERNELS_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_LINALG_KERNELS_HPP
#endif

#include <type_traits>

#include "fusegrad/backends/cpu/kernels/kernel.hpp"
#include "fusegrad/backends/cpu/lanes/transpose.hpp"

namespace fg::FG_SET {

// The grid of one matrix.
template <class T>
struct Numbers {
  static constexpr int most_unrolled = 8;
  static constexpr bool is_contiguous = true;

  T* at;

  FG_FORMULA constexpr std::remove_const_t<T> get(int element) const { return at[element]; }
  FG_FORMULA constexpr void set(int element, T value) const { at[element] = value; }

  // It works from the end, so that each step loads the registers that the one before has stored.
  // Returns the end of what is left.
  FG_FORMULA constexpr int subtract_in_registers([[maybe_unused]] int to, [[maybe_unused]] int from,
                                                 [[maybe_unused]] int first, int end,
                                                 [[maybe_unused]] T factor) const {
#if !defined(__CUDA_ARCH__)  // as in ops::value
    while (end - first >= simd::lane_count<T> && !std::is_constant_evaluated()) {
      end -= simd::lane_count<T>;
      simd::store(at + to + end, simd::fma(simd::Lanes<T>(-factor), simd::load(at + from + end),
                                           simd::load(at + to + end)));
    }
#endif
    return end;
  }

  // What weigh_rows gives. Returns whether it could.
  template <int N>
  FG_FORMULA constexpr bool weigh_in_registers(
      [[maybe_unused]] std::remove_const_t<T>* weights) const {
#if !defined(__CUDA_ARCH__)  // as in ops::value
    if (!std::is_constant_evaluated()) {
      using Element = std::remove_const_t<T>;
      using V = simd::Lanes<Element>;
      V totals[N];
      simd::for_each_register<N, Element>([&](int j, auto used) FG_INLINE_LAMBDA {
        const auto size = [&](int i) FG_INLINE_LAMBDA {
          return simd::abs(simd::load_first<used()>(at + i * N + j));
        };
        V column = size(0);
        for (int i = 1; i < N; ++i) column = column + size(i);
        column = rough_reciprocal(column);
        for (int i = 0; i < N; ++i)
          totals[i] = simd::fma(size(i), column, j == 0 ? V(0) : totals[i]);
      });
      for (int i = 0; i < N; ++i) weights[i] = rough_reciprocal(simd::sum_lanes(totals[i]));
      return true;
    }
#endif
    return false;
  }
};

template <class T>
Numbers(T*) -> Numbers<T>;

// The grid of a register of a tile's matrices, which may all be the same.
template <class T, int Samples>
struct Registers {
  static constexpr int most_unrolled = 0;
  static constexpr bool is_contiguous = false;

  T* at;

  FG_INLINE simd::Lanes<T> get(int element) const {
    if constexpr (Samples == 0) return simd::Lanes<T>(at[element]);
    return simd::load(at + element * Samples);
  }
  FG_INLINE void set(int element, simd::Lanes<T> value) const {
    simd::store(at + element * Samples, value);
  }
};

// Calls work(the grid of the result, that of each operand).
template <class S, class... Operand>
FG_INLINE void on_grids(const Tile& tile, const Address* addresses, auto work) {
  using T = typename S::Element;
  [&]<int... I>(std::integer_sequence<int, I...>) FG_INLINE_LAMBDA {
    T* const out = tile.at<T>(addresses[0]);
    if constexpr (S::samples == 0) {
      work(Numbers<T>{out}, Numbers<T>{tile.at<T>(addresses[I + 1])}...);
    } else {
#if !defined(__CUDA_ARCH__)  // as in ops::value
      for (int s = 0; s < tile.span; s += simd::lane_count<T>) {
        work(Registers<T, S::samples>{out + s},
             Registers<T, Operand::samples>{tile.at<T>(addresses[I + 1]) +
                                            Operand::size.offset(0, s)}...);
      }
#endif
    }
  }(std::make_integer_sequence<int, sizeof...(Operand)>{});
}

// One small system stays in registers only if its kernels join those around it.
template <class S, int Order, class... Operand>
FG_INLINE void on_grids_of_order(const Tile& tile, const Address* addresses, auto work) {
  if constexpr (S::samples == 0 && Order <= most_local_order) {
    on_grids<S, Operand...>(tile, addresses, work);
  } else {
    [&]() FG_TARGET { on_grids<S, Operand...>(tile, addresses, work); }();
  }
}

template <>
struct KernelFor<Kind::factor> {
  template <class S, class Matrix>
  FG_INLINE static void run(const Tile& tile, const Address* addresses) {
    on_grids_of_order<S, S::order, Matrix>(tile, addresses, [](auto out, auto a) FG_INLINE_LAMBDA {
      factor<S::factoring, S::order>(out, a);
    });
  }
};

template <>
struct KernelFor<Kind::solve> {
  template <class S, class Factors, class Sides>
  FG_INLINE static void run(const Tile& tile, const Address* addresses) {
    on_grids_of_order<S, S::order, Factors, Sides>(
        tile, addresses, [](auto x, auto f, auto b) FG_INLINE_LAMBDA {
          solve_system<S::system, S::order, S::columns>(x, f, b);
        });
  }
};

template <>
struct KernelFor<Kind::pivots> {
  template <class S, class Factors>
  static void run(const Tile& tile, const Address* addresses) {
    on_grids<S, Factors>(tile, addresses, [](auto out, auto f) FG_INLINE_LAMBDA {
      out.set(0, summarise_pivots<S::summary, S::order>(f));
    });
  }
};

}  // namespace fg::FG_SET

#endif
