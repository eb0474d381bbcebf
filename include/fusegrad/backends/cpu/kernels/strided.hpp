// The part of a strided array that a kernel sees at a time.
#pragma once

#include <cstddef>

#include "fusegrad/base/config.hpp"

namespace fg::detail {

inline constexpr int most_axes = 4;

// A short expression would notice std::array's call of memcmp, and in a Debug build its other
// calls.
template <class T>
struct PerAxis {
  T along[most_axes];

  FG_INLINE T& operator[](int axis) { return along[axis]; }
  FG_INLINE const T& operator[](int axis) const { return along[axis]; }
  FG_INLINE friend bool operator==(const PerAxis& a, const PerAxis& b) {
    return a[3] == b[3] && a[2] == b[2] && a[1] == b[1] && a[0] == b[0];
  }
};

using Box = PerAxis<std::size_t>;
using Strides = PerAxis<std::ptrdiff_t>;

// How new values meet those that an output has.
enum class Merge : unsigned char { replace, add, larger, smaller };

// `rows` consecutive rows of a box, from the element `at`: whole ones, or a part of one.
struct Block {
  Box at{};
  std::size_t rows = 0;
  std::size_t length = 0;

  std::size_t size() const { return rows * length; }

  std::ptrdiff_t offset(const Strides& strides) const {
    std::ptrdiff_t total = 0;
    FG_UNROLL
    for (int axis = 0; axis < most_axes; ++axis)
      total += static_cast<std::ptrdiff_t>(at[axis]) * strides[axis];
    return total;
  }

  void skip_rows(const Box& box, std::size_t count) {
    for (int axis = 2; axis > 0; --axis) {
      at[axis] += count;
      if (at[axis] < box[axis]) return;
      count = at[axis] / box[axis];
      at[axis] %= box[axis];
    }
    at[0] += count;
  }
};

// One instruction set's; see blocks.hpp.
template <class T>
struct BlockKernels {
  void (*gather)(const T* array, const Strides&, const Box&, const Block&, T* buffer);
  void (*add)(T* to, const T* a, const T* b, const T* c, std::size_t size);
  double (*fold)(Merge, double total, const T* values, std::size_t length);
  void (*merge)(Merge, const T* buffer, const Box&, const Block&, T* array, const Strides&);
};

}  // namespace fg::detail
