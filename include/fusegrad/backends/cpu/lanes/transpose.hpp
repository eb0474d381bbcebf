// Transposes a square of registers without touching memory.
#if defined(FG_LANES_TRANSPOSE_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_LANES_TRANSPOSE_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_LANES_TRANSPOSE_HPP
#endif

#include <cstddef>
#include <utility>

#include "fusegrad/backends/cpu/lanes/lanes.hpp"

namespace fg::FG_SET::simd {

// Shuffles are cheap within 16-byte blocks and of whole blocks, so only those two kinds are used.
template <class T>
inline constexpr int block_lanes = 16 / sizeof(T);

// Interleaves the low or the high halves of each block of a and b.
template <int High, class T, int... I>
FG_INLINE Lanes<T> zip_within_blocks(Lanes<T> a, Lanes<T> b, std::integer_sequence<int, I...>) {
  constexpr int block = block_lanes<T>;
  return Lanes<T>::from(
      shuffle<(I / block * block + High * block / 2 + I % block / 2 + I % 2 * lane_count<T>)...>(
          a.raw(), b.raw()));
}

// Takes the even or the odd blocks of a, then those of b.
template <int Odd, class T, int... I>
FG_INLINE Lanes<T> unzip_blocks(Lanes<T> a, Lanes<T> b, std::integer_sequence<int, I...>) {
  constexpr int block = block_lanes<T>;
  return Lanes<T>::from(shuffle<((I / block * 2 + Odd) * block + I % block)...>(a.raw(), b.raw()));
}

// Transposes each block's square in as many registers as a block has lanes.
template <class T>
FG_INLINE void transpose_within_blocks(Lanes<T>* rows) {
  constexpr int block = block_lanes<T>;
  constexpr std::make_integer_sequence<int, lane_count<T>> each;
  Lanes<T> next[block];
  FG_UNROLL
  for (int round = 0; round < block / 2; ++round) {
    FG_UNROLL
    for (int i = 0; i < block; i += 2) {
      next[i] = zip_within_blocks<0>(rows[i / 2], rows[(i + block) / 2], each);
      next[i + 1] = zip_within_blocks<1>(rows[i / 2], rows[(i + block) / 2], each);
    }
    FG_UNROLL
    for (int i = 0; i < block; ++i) rows[i] = next[i];
  }
}

template <class T>
FG_INLINE void transpose(Lanes<T> (&rows)[lane_count<T>]) {
  constexpr int lanes = lane_count<T>;
  constexpr int block = block_lanes<T>;
  constexpr std::make_integer_sequence<int, lanes> each;
  Lanes<T> next[lanes];
  FG_UNROLL
  for (int i = 0; i < lanes; i += block) transpose_within_blocks(rows + i);
  FG_UNROLL
  for (int round = 0; round < lanes / block / 2; ++round) {
    FG_UNROLL
    for (int i = 0; i < lanes / 2; ++i) {
      const int j = i / block * 2 * block + i % block;
      next[i] = unzip_blocks<0>(rows[j], rows[j + block], each);
      next[i + lanes / 2] = unzip_blocks<1>(rows[j], rows[j + block], each);
    }
    FG_UNROLL
    for (int i = 0; i < lanes; ++i) rows[i] = next[i];
  }
}

// Transposes Rows registers from read(row), and passes the first Columns to write(column, lanes).
template <int Rows, int Columns, class T, class Read, class Write>
FG_INLINE void transpose_block(Read read, Write write) {
  Lanes<T> square[lane_count<T>];
  FG_UNROLL
  for (int i = 0; i < lane_count<T>; ++i) square[i] = i < Rows ? read(i) : Lanes<T>(0);
  transpose(square);
  FG_UNROLL
  for (int i = 0; i < Columns; ++i) write(i, square[i]);
}

// The same in memory, for up to a register's width of rows. The last stands in for any that lack.
template <class T>
[[gnu::noinline]] void transpose_square(const T* from, std::ptrdiff_t from_row, int rows, T* to,
                                        std::ptrdiff_t to_row) {
  Lanes<T> square[lane_count<T>];
  FG_UNROLL
  for (int i = 0; i < lane_count<T>; ++i, from += i < rows ? from_row : 0) square[i] = load(from);
  transpose(square);
  FG_UNROLL
  for (int i = 0; i < lane_count<T>; ++i, to += to_row) store(to, square[i]);
}

// A register whose blocks have Used elements each, from rows[0] + at, rows[block] + at, and so on.
// Loads put the blocks in their places, and so do half of the shuffling of a transpose.
template <int Used, class T, int Count = lane_count<T>>
FG_INLINE Raw<T, Count> load_blocks(const std::byte* const* rows, std::ptrdiff_t at) {
  if constexpr (Count == block_lanes<T>) {
    return load_raw<Used, Count>(reinterpret_cast<const T*>(*rows) + at);
  } else {
    return join_halves(load_blocks<Used, T, Count / 2>(rows, at),
                       load_blocks<Used, T, Count / 2>(rows + Count / 2, at),
                       std::make_integer_sequence<int, Count>{});
  }
}

template <int Used, class T, int Count = lane_count<T>>
FG_INLINE void store_blocks(std::byte* const* rows, std::ptrdiff_t at, Raw<T, Count> blocks) {
  if constexpr (Count == block_lanes<T>) {
    store_raw<Used, Count>(reinterpret_cast<T*>(*rows) + at, blocks);
  } else {
    constexpr std::make_integer_sequence<int, Count / 2> each;
    store_blocks<Used, T, Count / 2>(rows, at, half_of<0>(blocks, each));
    store_blocks<Used, T, Count / 2>(rows + Count / 2, at, half_of<Count / 2>(blocks, each));
  }
}

// Lane i of each block is the sum of that block of rows[i], which it overwrites. This is a
// transpose that adds the two results of each shuffle, and so halves its work every round.
template <class T>
FG_INLINE Lanes<T> sum_within_blocks(Lanes<T>* rows) {
  constexpr std::make_integer_sequence<int, lane_count<T>> each;
  FG_UNROLL
  for (int round = 0; round < block_lanes<T> / 2; ++round) {
    const int apart = block_lanes<T> >> (round + 1);
    FG_UNROLL
    for (int i = 0; i < apart; ++i) {
      rows[i] = zip_within_blocks<0>(rows[i], rows[i + apart], each) +
                zip_within_blocks<1>(rows[i], rows[i + apart], each);
    }
  }
  return rows[0];
}

// Lane i of the result is the sum of the lanes of read(i), for the first Rows of them.
template <int Rows, class T, class Read>
FG_INLINE Lanes<T> sum_each(Read read) {
  constexpr int lanes = lane_count<T>;
  constexpr int block = block_lanes<T>;
  constexpr std::make_integer_sequence<int, lanes> each;
  Lanes<T> sums[lanes];
  FG_UNROLL
  for (int i = 0; i < lanes; ++i) sums[i] = i < Rows ? read(i) : Lanes<T>(0);
  FG_UNROLL
  for (int i = 0; i < lanes; i += block) sums[i] = sum_within_blocks(sums + i);
  FG_UNROLL
  for (int round = 0; round < lanes / block / 2; ++round) {
    FG_UNROLL
    for (int i = 0; i < lanes / 2; i += block) {
      if (i >= lanes >> (round + 1)) continue;
      sums[i] = unzip_blocks<0>(sums[2 * i], sums[2 * i + block], each) +
                unzip_blocks<1>(sums[2 * i], sums[2 * i + block], each);
    }
  }
  return sums[0];
}

template <class V>
FG_INLINE auto sum_lanes(V x) {
  if constexpr (std::is_arithmetic_v<V>) {
    return x;
  } else if constexpr (std::is_class_v<V>) {
    return sum_lanes(x.raw());
  } else if constexpr (constexpr int half = sizeof(x) / sizeof(x[0]) / 2; half == 1) {
    return x[0] + x[1];
  } else {
    constexpr std::make_integer_sequence<int, half> each;
    return sum_lanes(half_of<0>(x, each) + half_of<half>(x, each));
  }
}

}  // namespace fg::FG_SET::simd

#endif
