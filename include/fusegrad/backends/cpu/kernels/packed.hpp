// Products of operands that pack.hpp has rounded. The sums are floats.
#if defined(FG_KERNELS_PACKED_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_PACKED_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_PACKED_HPP
#endif

#include "fusegrad/backends/cpu/dispatch/instruction_set.hpp"
#include "fusegrad/backends/cpu/kernels/matvec.hpp"
#include "fusegrad/backends/cpu/kernels/pack.hpp"
#include "fusegrad/backends/cpu/kernels/strips.hpp"
#include "fusegrad/backends/cpu/lanes/amx.hpp"

namespace fg::FG_SET {

// sums(row, lane) is the sum over the pairs of left(row, pair) times right(pair, lane).
struct PairProduct {
  int rows;
  int pairs;
  int left_pitch;
  int right_pitch;
  int sums_pitch;
  bool adds;
};

struct ByLanes {};

// Blocks of 12 or 16 sums keep two units busy, and end within the padding of the rows.
template <PairProduct P, int Registers, class T>
[[gnu::noinline]] void multiply_pairs(ByLanes /*unit*/, const T* left, const T* right, T* sums) {
  using V = simd::Lanes<T>;
  constexpr int lanes = simd::lane_count<T>;
  constexpr int rows = Registers > 2 ? 4 : packed_block / Registers;
  FG_NO_UNROLL
  for (int first = 0; first < P.rows; first += rows) {
    V block[rows * Registers];
    const auto place = [&](int at) FG_INLINE_LAMBDA {
      return sums + (first + at / Registers) * P.sums_pitch + at % Registers * lanes;
    };
    FG_UNROLL
    for (int at = 0; at < rows * Registers; ++at) block[at] = P.adds ? simd::load(place(at)) : V(0);
    FG_NO_UNROLL
    for (int pair = 0; pair < P.pairs; ++pair) {
      V line[Registers];
      FG_UNROLL
      for (int j = 0; j < Registers; ++j)
        line[j] = simd::load(right + pair * P.right_pitch + j * lanes);
      FG_UNROLL
      for (int i = 0; i < rows; ++i) {
        const V factor = simd::broadcast_pair(left + (first + i) * P.left_pitch + pair);
        FG_UNROLL
        for (int j = 0; j < Registers; ++j)
          block[i * Registers + j] = simd::add_products(factor, line[j], block[i * Registers + j]);
      }
    }
    FG_UNROLL
    for (int at = 0; at < rows * Registers; ++at) simd::store(place(at), block[at]);
  }
}

// Up to two fragments down and two across. Registers 0 to 3 hold their sums, 4 and 5 the left
// operand, and 6 and 7 the right.
template <PairProduct P, int Down, int Across, class Unit, class T>
FG_INLINE void multiply_fragments(Unit& amx, const T* left, const T* right, T* sums) {
  constexpr int side = packed_block;
  const auto place = [&](int fragment) FG_INLINE_LAMBDA {
    return sums + fragment / Across * side * P.sums_pitch + fragment % Across * side;
  };
  simd::unrolled<Down * Across>([&]<int Fragment>(simd::Int<Fragment>) FG_INLINE_LAMBDA {
    P.adds ? amx.template load<Fragment>(place(Fragment), P.sums_pitch)
           : amx.template clear<Fragment>();
  });
  for (int pair = 0; pair < P.pairs; pair += side) {
    simd::unrolled<Down * Across>([&]<int Fragment>(simd::Int<Fragment>) FG_INLINE_LAMBDA {
      constexpr int i = Fragment / Across, j = Fragment % Across;
      if (j == 0) amx.template load<4 + i>(left + i * side * P.left_pitch + pair, P.left_pitch);
      if (i == 0) amx.template load<6 + j>(right + pair * P.right_pitch + j * side, P.right_pitch);
      amx.template add_product<Fragment, 4 + i, 6 + j>();
    });
  }
  simd::unrolled<Down * Across>([&]<int Fragment>(simd::Int<Fragment>) FG_INLINE_LAMBDA {
    amx.template store<Fragment>(place(Fragment), P.sums_pitch);
  });
}

template <PairProduct P, int Registers, class T>
[[gnu::noinline]] void multiply_pairs(simd::Amx& amx, const T* left, const T* right, T* sums) {
  constexpr int side = packed_block;
  for_each_block<round_up(P.rows, side) / side, 2>([&](int i, auto down) FG_INLINE_LAMBDA {
    for_each_block<Registers, 2>([&](int j, auto across) FG_INLINE_LAMBDA {
      multiply_fragments<P, decltype(down)::value, decltype(across)::value>(
          amx, left + i * side * P.left_pitch, right + j * side,
          sums + i * side * P.sums_pitch + j * side);
    });
  });
}

// The set whose instructions multiply pairs now, or `generic`.
inline InstructionSet set_for_pairs() {
#if defined(FG_TEST_LANE_BYTES)
  const InstructionSet limit = instruction_set_limit.load();
  return limit > InstructionSet::avx512 ? limit : InstructionSet::generic;
#else
  return simd::may_have_bfloat16 ? bfloat16_set() : InstructionSet::generic;
#endif
}

// Calls work(what multiply_pairs takes).
template <class Work>
FG_INLINE void with_pair_unit(Work work) {
  if constexpr (simd::may_have_amx) {
    if (set_for_pairs() == InstructionSet::amx) {
      simd::Amx amx;
      return work(amx);
    }
  }
  work(ByLanes{});
}

// For one sample, which waits for memory and not for arithmetic, each pair becomes two floats.
template <int Depth, class T>
FG_INLINE void multiply_strip(const T* strip, const T* x, T* y) {
  using V = simd::Lanes<T>;
  constexpr int lanes = simd::lane_count<T>, rows = InStrips::row_multiple;
  constexpr int registers = rows / lanes, chains = chains_in_flight / registers;
  constexpr int round = chains < 2 ? 2 : chains;
  V sums[registers][chains];
  FG_UNROLL
  for (int at = 0; at < chains_in_flight; ++at) sums[at / chains][at % chains] = V(0);
  const auto add_inputs = [&](int count) FG_INLINE_LAMBDA {
    FG_UNROLL
    for (int k = 0; k < count; k += 2, strip += rows) {
      const V first(*x++), second(k + 1 < count ? *x++ : 0);
      constexpr int ahead = 32 * rows;  // Some of a large model is beyond L2.
      __builtin_prefetch(strip + ahead), __builtin_prefetch(strip + ahead + rows / 2);
      FG_UNROLL
      for (int j = 0; j < registers; ++j) {
        const V pairs = simd::in_register(simd::load(strip + j * lanes));
        V &even = sums[j][k % chains], &odd = sums[j][(k + 1) % chains];
        even = simd::fma(first, simd::first_of(pairs), even);
        odd = simd::fma(second, simd::second_of(pairs), odd);
      }
    }
  };
  FG_NO_UNROLL
  for (int turn = 0; turn < Depth / round; ++turn) add_inputs(round);
  add_inputs(Depth % round);
  FG_UNROLL
  for (int j = 0; j < registers; ++j) simd::store(y + j * lanes, sum_in_pairs<chains>(sums[j]));
}

template <>
struct KernelFor<Kind::packed_product> {
  template <class S, class Left, class Right>
  static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    constexpr int depth = Right::width / S::columns, lanes = simd::lane_count<T>;
    const T* const left = tile.at<T>(addresses[1]);
    const T* const right = tile.at<T>(addresses[2]);
    T* const out = tile.at<T>(addresses[0]);
    if constexpr (S::samples == 0) {
      for (int row = 0; row < S::width; row += InStrips::row_multiple)
        multiply_strip<depth>(left + InStrips::words(row, depth), right, out + row);
    } else {
      constexpr int length = S::columns * S::samples;
      constexpr PairProduct shape{
          Left::width / depth, (depth + 1) / 2, InPairs::pairs(depth), length, length, false};
      const int span = tile.span;
      with_pair_unit([&](auto&& unit) FG_INLINE_LAMBDA {
        for (int at = 0; at < length; at += S::samples) {
          if (span == S::samples) {
            multiply_pairs<shape, S::samples / lanes>(unit, left, right + at, out + at);
            continue;
          }
          for (int sample = at; sample < at + span; sample += lanes)
            multiply_pairs<shape, 1>(unit, left, right + sample, out + sample);
        }
      });
    }
  }
};

template <>
struct KernelFor<Kind::accumulate_packed> {
  template <class S, class Left, class Right>
  static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    constexpr int columns = Right::width / S::columns, pairs = S::columns * S::samples / 2;
    constexpr int whole = columns / panel_lanes * panel_lanes;
    constexpr PairProduct shape{Left::width / S::columns,        pairs, pairs, panel_lanes,
                                round_up(columns, packed_block), true};
    with_pair_unit([&](auto&& unit) FG_INLINE_LAMBDA {
      const auto add_panel = [&](int first, auto width) FG_INLINE_LAMBDA {
        multiply_pairs<shape, simd::registers_for<T>(decltype(width)::value)>(
            unit, tile.at<T>(addresses[1]), tile.at<T>(addresses[2]) + first * pairs,
            tile.at<T>(addresses[0]) + first);
      };
      if constexpr (whole > 0) {
        for (int first = 0; first < whole; first += panel_lanes)
          add_panel(first, simd::Int<panel_lanes>{});
      }
      if constexpr (whole < columns) add_panel(whole, simd::Int<columns - whole>{});
    });
  }
};

}  // namespace fg::FG_SET

#endif
