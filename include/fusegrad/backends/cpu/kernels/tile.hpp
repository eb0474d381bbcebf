// What the kernels of every instruction set receive.
#pragma once

#include <cstddef>

#include "fusegrad/backends/cpu/plan.hpp"
#include "fusegrad/base/config.hpp"
#include "fusegrad/compiler/plan/elements.hpp"
#include "fusegrad/compiler/plan/kernel_type.hpp"

namespace fg::detail {

// The samples that are being computed.
struct Tile {
  std::byte* const* bases = nullptr;  // by space
  std::size_t first = 0;
  int live = 1;

  template <class T>
  FG_INLINE T* at(Address address) const {
    return reinterpret_cast<T*>(bases[address.space] + address.offset);
  }
};

using Kernel = void (*)(const Tile&, const Address*);
using Collector = void (*)(const std::byte* sums, std::byte* target, std::size_t samples);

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
