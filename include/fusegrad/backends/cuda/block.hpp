// What a block of threads knows of its tile of samples, and how it reaches values in memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fusegrad/backends/cuda/fragments.hpp"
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
  static constexpr int threads = Threads, tile = Tile, loops = Loops;

  // From one of its tiles to the next.
  FG_DEVICE static std::size_t stride() { return header().blocks * std::size_t{Tile}; }

  // Beyond the batch, no sample is live.
  FG_DEVICE static TilePlace place_from(std::size_t sample) {
    const std::size_t left = sample < header().share.end ? header().share.end - sample : 0;
    return {sample, left < Tile ? static_cast<int>(left) : Tile};
  }

  FG_DEVICE static std::byte* memory() {
    return header().memory + blockIdx.x * header().block_bytes;
  }

  Accumulator held[Held + 1];
  bool refused;                  // a trajectory that does not fit its view
  std::byte* frames[Loops + 1];  // of each loop's current step
  Index taped[Loops + 1];        // bytes
  bool stopped;                  // the innermost loop ends with this step
};

// The warps for which a stage's work is shaped. What they leave goes on to the others.
template <int FirstWarp, int Warps>
struct Team {
  static constexpr int threads = Warps * warp_size;

  template <class B>
  FG_DEVICE static int thread(const B& /*block*/) {
    unsigned own = threadIdx.x;
#if defined(__CUDA_ARCH__)  // Or nvcc keeps every stage's addresses in registers, and spills them.
    if constexpr (B::loops > 0) asm volatile("mov.u32 %0, %%tid.x;" : "=r"(own));
#endif
    return static_cast<int>((own + B::threads - FirstWarp * warp_size) % B::threads);
  }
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

template <int Count>
FG_DEVICE Packet<Half, Count> to_halves(const Packet<float, Count>& values) {
  Packet<Half, Count> halves;
  FG_DEVICE_UNROLL()
  for (int i = 0; i < Count; i += 2) {
    const Halves pair = __floats2bfloat162_rn(values.at[i], values.at[i + 1 < Count ? i + 1 : i]);
    __builtin_memcpy(halves.at + i, &pair, Count == 1 ? sizeof(Half) : sizeof pair);
  }
  return halves;
}

// A value in memory, as [element][sample] with elements Pitch apart. Pitch is 0 for one that the
// samples share. It is a little more than the tile, so that neighbouring elements lie in different
// banks of shared memory.
template <class T, int Pitch, int Width, Where Lies, int Base, int Offset, bool Aligned>
struct Ref {
  using Element = T;

  static constexpr int pitch = Pitch;
  static constexpr int width = Width;
  static constexpr bool aligned = Aligned;  // to 16 bytes
  static constexpr bool is_shared = Lies == Where::shared;

  template <class As = T, class B>
  FG_DEVICE static As* data([[maybe_unused]] const B& block) {
    if constexpr (Lies == Where::shared) {
      return &in_shared<As>(Offset);
    } else if constexpr (Lies == Where::block) {
      return in_global(reinterpret_cast<As*>(B::memory() + Offset));
    } else if constexpr (Lies == Where::leaf) {
      return in_global(reinterpret_cast<As*>(in_shared<std::byte*>(Base) + Offset));
    } else {
      return in_global(reinterpret_cast<As*>(block.frames[Base] + Offset));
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

  template <class Value, int Samples, class B>
  FG_DEVICE static void store(const B& block, int element, int sample,
                              const Packet<Value, Samples>& values) {
    auto& place = reinterpret_cast<Packet<T, Samples>&>(at(block, element, sample));
    if constexpr (std::is_same_v<T, Half>) {
      place = to_halves(values);
    } else {
      place = values;
    }
  }

  // To a sum that no other thread has in this phase, so the order is fixed. In global memory it is
  // atomic only because the thread then need not wait for the old value.
  template <class B>
  FG_DEVICE static void add(const B& block, int element, int part, T term) {
    if constexpr (is_shared) {
      at(block, element, part) += term;
    } else {
      atomicAdd(&at(block, element, part), term);
    }
  }

  // The same for two neighbours, of which the first has an even number.
  template <class B>
  FG_DEVICE static void add_pair(const B& block, int element, T first, T second) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    if constexpr (!is_shared) {
      atomicAdd(reinterpret_cast<float2*>(&at(block, element, 0)), float2{first, second});
      return;
    }
#endif
    add(block, element, 0, first);
    add(block, element + 1, 0, second);
  }
};

// The GPU's rule for the kind of node that starts a stage. One that is a whole stage has
// `run<Shape, result, operands...>(block)`. A head has what heads.hpp says.
template <Kind Head>
struct StageFor;

FG_HOST_DEVICE constexpr int quotient_up(int count, int divisor) {
  return (count + divisor - 1) / divisor;
}

// For an index that is known to be below Covered.
template <int Covered, int Count>
FG_DEVICE bool is_below(int index) {
  return Covered == Count || index < Count;
}

}  // namespace fg::detail::gpu
