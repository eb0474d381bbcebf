// Moves a block of elements between a strided array and a contiguous buffer.
#if defined(FG_KERNELS_BLOCKS_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_BLOCKS_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_BLOCKS_HPP
#endif

#include <cstddef>

#include "fusegrad/backends/cpu/kernels/kernel.hpp"
#include "fusegrad/backends/cpu/kernels/reduce.hpp"
#include "fusegrad/backends/cpu/kernels/strided.hpp"
#include "fusegrad/base/extremes.hpp"

namespace fg::FG_SET {

template <class T>
constexpr T neutral_for(Merge merge) {
  constexpr T infinity = simd::Format<T>::infinity;
  return merge == Merge::larger ? -infinity : merge == Merge::smaller ? infinity : T{0};
}

// Calls visit(the row's offset in the array, its offset in the buffer).
template <class Visit>
FG_INLINE void for_each_row(Block rest, const Box& box, const Strides& strides, Visit visit) {
  for (std::size_t done = 0; done < rest.rows;) {
    const std::size_t count = min_of(rest.rows - done, box[2] - rest.at[2]);
    std::ptrdiff_t row = rest.offset(strides);
    for (const std::size_t end = done + count; done < end; ++done, row += strides[2])
      visit(row, done * rest.length);
    rest.skip_rows(box, count);
  }
}

template <class T>
[[gnu::noinline]] void gather_block(const T* array, const Strides& strides, const Box& box,
                                    const Block& block, T* buffer) {
  constexpr std::size_t lanes = simd::lane_count<T>;
  const std::ptrdiff_t step = strides[most_axes - 1];
  const std::size_t length = block.length;
  for_each_row(block, box, strides, [&](std::ptrdiff_t row, std::size_t at) FG_INLINE_LAMBDA {
    const T* from = array + row;
    T* to = buffer + at;
    std::size_t i = 0;
    for (; (step == 0 || step == 1) && i + lanes <= length; i += lanes) {
      simd::store(to + i, step == 0 ? simd::Lanes<T>(*from) : simd::load(from + i));
    }
    for (; i < length; ++i) to[i] = from[static_cast<std::ptrdiff_t>(i) * step];
  });
}

// `to` may be one of the terms.
template <class T>
[[gnu::noinline]] void add_blocks(T* to, const T* a, const T* b, const T* c, std::size_t size) {
  constexpr std::size_t lanes = simd::lane_count<T>;
  std::size_t i = 0;
  if (c == nullptr) {
    for (; i + lanes <= size; i += lanes)
      simd::store(to + i, simd::load(a + i) + simd::load(b + i));
    for (; i < size; ++i) to[i] = a[i] + b[i];
  } else {
    for (; i + lanes <= size; i += lanes)
      simd::store(to + i, simd::load(a + i) + simd::load(b + i) + simd::load(c + i));
    for (; i < size; ++i) to[i] = a[i] + b[i] + c[i];
  }
}

struct TakeSecond {
  FG_INLINE static auto value(auto /*old*/, auto fresh) { return fresh; }
};

// Calls use(the operation that `merge` names).
template <class Use>
FG_INLINE void with_operation(Merge merge, Use use) {
  switch (merge) {
    case Merge::replace:
      return use(TakeSecond{});
    case Merge::add:
      return use(ops::Add{});
    case Merge::larger:
      return use(ops::Max{});
    case Merge::smaller:
      return use(ops::Min{});
  }
}

// Short runs are merged in registers, and the runs in double, which keeps a long sum accurate.
template <class Op, class T>
FG_INLINE double fold(double total, const T* values, std::size_t length) {
  constexpr std::size_t lanes = simd::lane_count<T>;
  constexpr std::size_t group = 4 * lanes;
  constexpr std::size_t most_groups = 32;  // in one running total, whose rounding grows with them
  const auto merged = [](const T* at) FG_INLINE_LAMBDA {
    return ops::value<Op>(ops::value<Op>(simd::load(at), simd::load(at + lanes)),
                          ops::value<Op>(simd::load(at + 2 * lanes), simd::load(at + 3 * lanes)));
  };
  std::size_t i = 0;
  while (i + group <= length) {
    auto run = merged(values + i);
    const std::size_t end = min_of(length, i + most_groups * group);
    for (i += group; i + group <= end; i += group) run = ops::value<Op>(run, merged(values + i));
    T each[lanes];
    simd::store(each, run);
    T part = each[0];
    for (std::size_t lane = 1; lane < lanes; ++lane) part = Op::value(part, each[lane]);
    total = Op::value(total, double{part});
  }
  for (; i < length; ++i) total = Op::value(total, double{values[i]});
  return total;
}

template <class T>
[[gnu::noinline]] double fold_block(Merge merge, double total, const T* values,
                                    std::size_t length) {
  with_operation(merge,
                 [&]<class Op>(Op) FG_INLINE_LAMBDA { total = fold<Op>(total, values, length); });
  return total;
}

// A stride of 0 merges several elements of the buffer into one of the array.
template <class T>
[[gnu::noinline]] void merge_block(Merge merge, const T* buffer, const Box& box, const Block& block,
                                   T* array, const Strides& strides) {
  constexpr std::size_t lanes = simd::lane_count<T>;
  const std::ptrdiff_t step = strides[most_axes - 1];
  const std::size_t length = block.length;
  with_operation(merge, [&]<class Op>(Op) FG_INLINE_LAMBDA {
    for_each_row(block, box, strides, [&](std::ptrdiff_t row, std::size_t at) FG_INLINE_LAMBDA {
      const T* from = buffer + at;
      T* to = array + row;
      if (step == 0) {
        *to = static_cast<T>(fold<Op>(*to, from, length));
        return;
      }
      std::size_t i = 0;
      for (; step == 1 && i + lanes <= length; i += lanes) {
        simd::store(to + i, ops::value<Op>(simd::load(to + i), simd::load(from + i)));
      }
      for (to += static_cast<std::ptrdiff_t>(i) * step; i < length; ++i, to += step)
        *to = Op::value(*to, from[i]);
    });
  });
}

template <class T>
struct Shared<BlocksKernel<T>> {
  static constexpr BlockKernels<T> all{gather_block<T>, add_blocks<T>, fold_block<T>,
                                       merge_block<T>};
  static const BlockKernels<T>& run() { return all; }
};

}  // namespace fg::FG_SET

#endif
