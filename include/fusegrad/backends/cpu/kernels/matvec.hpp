// Products for one sample, with its elements across the lanes. Each reads exactly its
// operands, so parameters need no padding.
#if defined(FG_KERNELS_MATVEC_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_MATVEC_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_MATVEC_HPP
#endif

#include <bit>
#include <utility>

#include "fusegrad/backends/cpu/kernels/gemm.hpp"
#include "fusegrad/backends/cpu/lanes/transpose.hpp"

namespace fg::FG_SET {

// Independent sums needed to keep two multiply-add units busy.
inline constexpr int chains_in_flight = 8;

template <int Count, class V>
FG_INLINE V sum_in_pairs(const V* terms) {
  if constexpr (Count == 1) {
    return terms[0];
  } else {
    return sum_in_pairs<Count / 2>(terms) + sum_in_pairs<Count - Count / 2>(terms + Count / 2);
  }
}

// Columns registers of outputs, of which the last uses Used lanes. Inputs are spread over several
// chains of sums where the columns alone are too few.
template <int In, int Out, int Columns, int Used, class T, class Finish>
FG_INLINE void matvec_block(const T* matrix, const T* x, Finish finish) {
  using V = simd::Lanes<T>;
  constexpr int lanes = simd::lane_count<T>;
  constexpr int wanted = (chains_in_flight + Columns / 2) / Columns;
  constexpr int chains = wanted < (In + 3) / 4 ? wanted : (In + 3) / 4;
  // In these rows a whole register ends within the matrix; its extra lanes are discarded.
  constexpr int safe_rows = In - (lanes - Used + Out - 1) / Out;
  constexpr int looped = (safe_rows < chains ? chains : safe_rows) / chains * chains;

  V sums[Columns][chains];
  const auto add_row = [&](int k, int chain, bool safe, bool start) FG_INLINE_LAMBDA {
    const V factor(x[k]);
    FG_UNROLL
    for (int j = 0; j < Columns; ++j) {
      const T* from = matrix + k * Out + j * lanes;
      const V weights = j + 1 < Columns || safe ? simd::load(from) : simd::load_first<Used>(from);
      sums[j][chain] = start ? factor * weights : simd::fma(factor, weights, sums[j][chain]);
    }
  };
  FG_UNROLL
  for (int k = 0; k < chains; ++k) add_row(k, k, k < safe_rows, true);
  FG_UNROLL_TWICE
  for (int k = chains; k < looped; k += chains) {
    FG_UNROLL
    for (int chain = 0; chain < chains; ++chain) add_row(k + chain, chain, true, false);
  }
  FG_UNROLL
  for (int k = looped; k < In; ++k) add_row(k, k % chains, k < safe_rows, false);

  FG_UNROLL
  for (int j = 0; j < Columns - 1; ++j) {
    finish(j * lanes, simd::Int<lanes>{}, sum_in_pairs<chains>(sums[j]));
  }
  finish((Columns - 1) * lanes, simd::Int<Used>{}, sum_in_pairs<chains>(sums[Columns - 1]));
}

// The matrix is [In][Out]. Calls finish(first output, Int<lanes used>, outputs).
template <int In, int Out, class T, class Finish>
FG_INLINE void matvec_input_major(const T* matrix, const T* x, Finish finish) {
  constexpr int lanes = simd::lane_count<T>;
  constexpr int block = chains_in_flight * lanes;
  constexpr int before_last = (Out - 1) / block * block;
  const auto run = [&](int first, auto outputs) FG_INLINE_LAMBDA {
    matvec_block<In, Out, simd::registers_for<T>(outputs()), (outputs() - 1) % lanes + 1>(
        matrix + first, x,
        [&](int at, auto used, auto sum) FG_INLINE_LAMBDA { finish(first + at, used, sum); });
  };
  if constexpr (before_last > 0) {
    for (int first = 0; first < before_last; first += block) run(first, simd::Int<block>{});
  }
  run(before_last, simd::Int<Out - before_last>{});
}

// The same for a matrix from beyond L1, which arrives fastest in its own order. So a
// few whole rows at a time are added to sums in memory.
template <int In, int Out, class T, class Finish>
FG_INLINE void matvec_streamed(const T* matrix, const T* x, Finish finish) {
  using V = simd::Lanes<T>;
  alignas(cache_line) T sums[round_up(Out, simd::lane_count<T>)] = {};
  for_each_block<In, 4>([&](int first, auto rows) FG_INLINE_LAMBDA {
    constexpr int count = decltype(rows)::value;
    const T* const block = matrix + first * Out;
    V factors[count];
    FG_UNROLL
    for (int i = 0; i < count; ++i) factors[i] = V(x[first + i]);
    simd::for_each_register<Out, T>([&](int at, auto used) FG_INLINE_LAMBDA {
      V sum = simd::load(sums + at);
      FG_UNROLL
      for (int i = 0; i < count; ++i)
        sum = simd::fma(factors[i], simd::load_first<used()>(block + i * Out + at), sum);
      simd::store(sums + at, sum);
      if constexpr (sizeof(V) < cache_line) {  // Whole lines are asked for early enough.
        const T* const upcoming = block + count * (Out + at);  // as far into the next rows
        FG_UNROLL
        for (int i = 0; i < count * simd::lane_count<T>; i += cache_line / sizeof(T))
          __builtin_prefetch(upcoming + i);
      }
    });
  });
  simd::for_each_register<Out, T>(
      [&](int at, auto used) FG_INLINE_LAMBDA { finish(at, used, simd::load(sums + at)); });
}

// The matrix is [In][Out], and Out divides the lane count. A register then holds several rows, and
// a shuffle repeats each input to match.
template <int In, int Out, class T, class Finish, int... Lane>
FG_INLINE void matvec_narrow(const T* matrix, const T* x, Finish finish,
                             std::integer_sequence<int, Lane...> /*lanes*/) {
  using V = simd::Lanes<T>;
  constexpr int lanes = sizeof...(Lane);
  // AVX2 shuffles cheaply only within each of its two blocks, so the inputs are loaded into both.
  constexpr int block = lanes == 2 * simd::block_lanes<T> ? simd::block_lanes<T> : lanes;
  constexpr int parts = block * Out / lanes;  // the registers of weights for a block of inputs
  constexpr int needed = (In * Out + lanes - 1) / lanes;
  constexpr int chains = needed < chains_in_flight ? needed : chains_in_flight;
  constexpr int round = chains * lanes / Out;  // the inputs that take one register of each chain
  V sums[chains];
  FG_UNROLL
  for (V& sum : sums) sum = V(0);
  const auto add = [&]<int Count>(int k, simd::Int<Count>) FG_INLINE_LAMBDA {
    simd::unrolled<(Count * Out + lanes - 1) / lanes>(
        [&]<int Chain>(simd::Int<Chain>) FG_INLINE_LAMBDA {
          constexpr int from = Chain / parts * block;
          constexpr int left = Count * Out - Chain * lanes;
          const auto loaded =
              simd::load_raw<(Count - from < block ? Count - from : block), block>(x + k + from);
          const auto inputs = simd::shuffle<(Lane % block)...>(loaded, loaded);
          const auto repeated =
              simd::shuffle<(Lane / block * block + (Chain % parts * lanes + Lane) / Out)...>(
                  inputs, inputs);
          const V weights =
              simd::load_first<(left < lanes ? left : lanes)>(matrix + k * Out + Chain * lanes);
          sums[Chain] = simd::fma(V::from(repeated), weights, sums[Chain]);
        });
  };
  for (int k = 0; k + round <= In; k += round) add(k, simd::Int<round>{});
  if constexpr (In % round != 0) add(In - In % round, simd::Int<In % round>{});
  auto total = sum_in_pairs<chains>(sums).raw();
  simd::unrolled<std::countr_zero(unsigned{lanes / Out})>([&](auto level) FG_INLINE_LAMBDA {
    total += simd::shuffle<(Lane ^ (Out << decltype(level)::value))...>(total, total);
  });
  finish(0, simd::Int<Out>{}, V::from(total));
}

// The matrix is [Out][In]: each output is a dot product, and a register's worth are summed at once.
template <int In, int Out, class T, class Finish>
FG_INLINE void matvec_output_major(const T* matrix, const T* x, Finish finish) {
  using V = simd::Lanes<T>;
  simd::for_each_register<Out, T>([&](int first, auto rows) FG_INLINE_LAMBDA {
    constexpr int count = decltype(rows)::value;
    V sums[count];
    FG_UNROLL
    for (int i = 0; i < count; ++i) sums[i] = V(0);
    simd::for_each_register<In, T>([&](int k, auto used) FG_INLINE_LAMBDA {
      const V inputs = simd::load_first<used()>(x + k);
      FG_UNROLL
      for (int i = 0; i < count; ++i) {
        sums[i] =
            simd::fma(simd::load_first<used()>(matrix + (first + i) * In + k), inputs, sums[i]);
      }
    });
    finish(first, rows, simd::sum_each<count, T>([&](int i) FG_INLINE_LAMBDA { return sums[i]; }));
  });
}

template <int In, int Out, bool InputMajor, class T, class Finish>
FG_INLINE void matvec(const T* matrix, const T* x, Finish finish) {
  constexpr int lanes = simd::lane_count<T>;
  if constexpr (InputMajor && In > 1 && Out > 1 && Out < lanes && lanes % Out == 0) {
    matvec_narrow<In, Out>(matrix, x, finish, std::make_integer_sequence<int, lanes>{});
  } else if constexpr (InputMajor && Out > chains_in_flight * lanes &&
                       Out <= CpuTuning::strip_elements &&
                       sizeof(T) * In * Out > CpuTuning::most_matrix_bytes_in_l1) {
    matvec_streamed<In, Out>(matrix, x, finish);
  } else if constexpr (In == 1 ||
                       (InputMajor && Out > 1)) {  // One row or column is both orders at once.
    matvec_input_major<In, Out>(matrix, x, finish);
  } else {
    matvec_output_major<In, Out>(matrix, x, finish);
  }
}

// The right operand is [In][Columns], with its rows across the lanes. Calls finish(first element of
// the [Out][Columns] result, Int<lanes used>, elements).
template <int In, int Out, int Columns, bool InputMajor, class T, class Finish>
FG_INLINE void matmul(const T* left, const T* right, Finish finish) {
  using V = simd::Lanes<T>;
  const auto factor = [&](int row, int k) FG_INLINE_LAMBDA {
    return V(left[InputMajor ? k * Out + row : row * In + k]);
  };
  for_each_block<Out, (In < 8 ? 1 : 6)>([&](int first, auto rows) FG_INLINE_LAMBDA {
    constexpr int count = decltype(rows)::value;
    simd::for_each_register<Columns, T>([&](int column, auto used) FG_INLINE_LAMBDA {
      V sums[count];
      V row = simd::load_first<used()>(right + column);
      FG_UNROLL
      for (int i = 0; i < count; ++i) sums[i] = factor(first + i, 0) * row;
      for (int k = 1; k < In; ++k) {
        row = simd::load_first<used()>(right + k * Columns + column);
        FG_UNROLL
        for (int i = 0; i < count; ++i) sums[i] = simd::fma(factor(first + i, k), row, sums[i]);
      }
      FG_UNROLL
      for (int i = 0; i < count; ++i) finish((first + i) * Columns + column, used, sums[i]);
    });
  });
}

template <int In, int Out, int Columns, bool InputMajor, class T, class Finish>
FG_INLINE void multiply(const T* left, const T* right, Finish finish) {
  if constexpr (Columns == 1) {
    matvec<In, Out, InputMajor>(left, right, finish);
  } else {
    matmul<In, Out, Columns, InputMajor>(left, right, finish);
  }
}

template <int In, int Out, int Columns, bool InputMajor, class T>
FG_INLINE void multiply_into(const T* left, const T* right, T* y) {
  multiply<In, Out, Columns, InputMajor>(left, right,
                                         [&](int first, auto used, auto sums) FG_INLINE_LAMBDA {
                                           simd::store_first<used()>(y + first, sums);
                                         });
}

}  // namespace fg::FG_SET

#endif
