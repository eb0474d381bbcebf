// What the kernels of every instruction set receive.
#pragma once

#include <cstddef>

#include "fusegrad/backends/cpu/plan.hpp"
#include "fusegrad/base/config.hpp"
#include "fusegrad/compiler/plan/elements.hpp"
#include "fusegrad/compiler/plan/kernel_type.hpp"

namespace fg::detail {

// A value in memory, as [element][sample]. `samples` is 0 for one that all samples share.
struct ValueSize {
  int samples = 0;
  int width = 0;

  // From one element to the next.
  FG_ALWAYS_INLINE constexpr std::ptrdiff_t pitch() const { return samples == 0 ? 1 : samples; }
  FG_ALWAYS_INLINE constexpr std::ptrdiff_t offset(std::ptrdiff_t element, int sample) const {
    return samples == 0 ? element : element * samples + sample;
  }
};

// What a shared kernel is told at run time: its result's size, and the fields of its node.
struct Sizes : ValueSize {
  int option = 0;  // the rows, the storage, the Major or a flag
  int columns = 0;
  ValueSize operands[most_operands] = {};
};

struct Executable;

// The samples that are being computed.
struct Tile {
  std::byte** bases = nullptr;  // by space
  std::size_t first = 0;
  int live = 1;
  // The lanes that a short tile computes: whole registers. What lies beyond them is arbitrary, and
  // may be moved or masked but never checked.
  int span = 1;
  const Sizes* sizes = nullptr;  // of the kernel that is running
  const Executable* program = nullptr;

  template <class T>
  FG_INLINE T* at(Address address) const {
    return reinterpret_cast<T*>(bases[address.space] + address.offset);
  }
};

using Kernel = void (*)(const Tile&, const Address*);

// Turns a slot of sums into the means in its target.
using Collector = void (*)(const SumSlot&, const std::byte* sums, std::byte* target,
                           std::size_t samples);

// A value in the interpreter: rows that lie `pitch` elements apart. A `step` of 0 repeats a row's
// first register, and otherwise it is 1.
struct Register {
  const void* at;
  int pitch, step;
};

// One element-wise operation on the registers that `in` numbers.
using Operation = void (*)(void* result, int pitch, const Register* registers, const short* in,
                           int rows, int length);

// sums(row, lane) is the sum over k < depth of left(row, k) * right(k, lane). The strides count
// elements, and the lanes are whole registers.
template <class T>
struct Gemm {
  const T* left;
  std::ptrdiff_t left_row, left_depth;
  const T* right;
  std::ptrdiff_t right_depth;
  T* sums;
  std::ptrdiff_t sums_row;
  int rows, depth, lanes;
  bool adds = false;  // to what the sums hold
};

// Element i of a result is element first + i / columns + i % columns * stride of its source.
struct Selection {
  int first = 0, columns = 1, stride = 1;

  constexpr int at(int i) const { return first + i / columns + i % columns * stride; }
};

// One sample's trajectory goes into a table, which is sized through this.
struct GrowingTable {
  void* table = nullptr;
  void* (*resize)(void* table, std::size_t rows, std::size_t cols) = nullptr;
  void* values = nullptr;
};

// In the graph of a pass over whole arrays, each array is an argument or a target of this width,
// and each number an argument of width 1. The arrays' true length comes at run time.
inline constexpr int stream_width = 2;

// The elements that one call of such a pass covers.
struct Stretch {
  std::size_t first = 0;
  std::size_t end = 0;
  std::size_t pitch = 0;  // between the arrays in the scratch memory
  // The starts of the next stretch, in arrays that are too long for the cache.
  const void* const* upcoming = nullptr;
  std::size_t streams = 0;
};

}  // namespace fg::detail
