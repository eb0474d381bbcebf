// What a block of threads knows of its tile of samples, and how it reaches values in memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fusegrad/backends/cuda/platform.hpp"
#include "fusegrad/backends/cuda/tuning.hpp"
#include "fusegrad/compiler/plan/elements.hpp"
#include "fusegrad/compiler/plan/kernel_type.hpp"

namespace fg::detail::gpu {

// The samples that one GPU takes of a batch, and the count by which it divides their sums.
struct BatchShare {
  std::size_t first, end;
  std::size_t divisor;
};

struct alignas(16) CallHeader {
  std::byte* memory;  // in which each block has `block_bytes` of its own, starting with its sums
  std::size_t block_bytes;
  BatchShare share;
  Verdict* verdict;
  int blocks;
};

// Where a tape lies in a block's memory.
struct TapeSlot {
  std::size_t offset;
  std::size_t bytes;
};

// One model's arguments: a slot for each leaf, and one for each tape. Every block
// keeps a copy at the start of its shared memory.
template <int Bytes>
struct Call {
  CallHeader header;
  std::byte slots[Bytes];
};

template <class T>
FG_DEVICE T& in_shared(int offset) {
  return *reinterpret_cast<T*>(shared_memory() + offset);
}

// For copying and clearing memory of any type. A barrier stands between that and its other uses.
using Word = std::uint32_t;

FG_DEVICE const CallHeader& header() { return in_shared<CallHeader>(0); }

// Unused samples repeat the last one's data.
struct TilePlace {
  std::size_t first;
  int live;
};

// Each thread has its own copy, in registers.
template <int Threads, int Tile, int Loops, int Held>
struct Block : TilePlace {
  static constexpr int threads = Threads, tile = Tile, loops = Loops, held_fragments = Held;

  // From one of its tiles to the next.
  FG_DEVICE static std::size_t stride() { return header().blocks * std::size_t{Tile}; }

  // Beyond the batch, no sample is live.
  FG_DEVICE static TilePlace place_from(std::size_t sample) {
    const std::size_t left = sample < header().share.end ? header().share.end - sample : 0;
    return {sample, left < Tile ? static_cast<int>(left) : Tile};
  }

  std::byte* memory;
  std::conditional_t<(Held > 0), Accumulator, char> held[Held > 0 ? Held : 1];
  bool refused;                  // a trajectory that does not fit its view
  std::byte* frames[Loops + 1];  // of each loop's current step
  Index taped[Loops + 1];        // bytes
  bool stopped;                  // the innermost loop ends with this step
};

enum class Where : unsigned char {
  shared,
  block,  // the block's own global memory
  leaf,   // an argument in global memory, whose address is in the slot at Base
  frame,  // of loop number Base
};

// Count neighbouring numbers, which one instruction loads where they fill 16 bytes.
template <class T, int Count>
struct alignas(Count * sizeof(T) < 16 ? Count * sizeof(T) : 16) Packet {
  T at[Count];
};

using Words = Packet<Word, 4>;

// A value in memory, as [element][sample] with elements Pitch apart. Pitch is 0 for one that the
// samples share. It is a little more than the tile, so that neighbouring elements lie in different
// banks of shared memory.
template <class T, int Pitch, int Width, Where Lies, int Base, int Offset, bool Aligned>
struct Ref {
  using Element = T;

  static constexpr int pitch = Pitch;
  static constexpr int width = Width;
  static constexpr bool aligned = Aligned;  // to 16 bytes

  template <class As = T, class B>
  FG_DEVICE static As* data(const B& block) {
    if constexpr (Lies == Where::shared) {
      return &in_shared<As>(Offset);
    } else if constexpr (Lies == Where::block) {
      return reinterpret_cast<As*>(block.memory + Offset);
    } else if constexpr (Lies == Where::leaf) {
      return reinterpret_cast<As*>(in_shared<std::byte*>(Base) + Offset);
    } else {
      return reinterpret_cast<As*>(block.frames[Base] + Offset);
    }
  }

  template <class B>
  FG_DEVICE static T& at(const B& block, int element, int sample) {
    return data(block)[Pitch == 0 ? element : element * Pitch + sample];
  }

  template <int Samples, class B>
  FG_DEVICE static Packet<T, Samples> load(const B& block, int element, int sample) {
    if constexpr (Pitch > 0) {
      return reinterpret_cast<const Packet<T, Samples>&>(at(block, element, sample));
    } else {
      Packet<T, Samples> same;
      FG_DEVICE_UNROLL()
      for (int i = 0; i < Samples; ++i) same.at[i] = at(block, element, 0);
      return same;
    }
  }
};

// The GPU's rule for the kind of node that starts a stage. One that is a whole stage has
// `run<Shape, result, operands...>(block)`. A head has what heads.hpp says.
template <Kind Head>
struct StageFor;

FG_HOST_DEVICE constexpr int quotient_up(int count, int divisor) {
  return (count + divisor - 1) / divisor;
}

}  // namespace fg::detail::gpu
