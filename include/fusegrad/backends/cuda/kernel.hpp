// The kernel that runs a function forward and backward. Each block takes tiles of samples in turn,
// runs every stage on a tile with all its threads, and keeps sums of its own.
#pragma once

#include <cstddef>

#include "fusegrad/backends/cuda/block.hpp"
#include "fusegrad/compiler/plan/loops.hpp"

namespace fg::detail::gpu {

// With no barrier between them.
template <class... Stage>
struct Sequence {
  template <class B>
  FG_DEVICE static void run([[maybe_unused]] B& block) {
    [[maybe_unused]] const bool in_order[] = {true, (Stage::run(block), true)...};
  }
};

// The same, and then a barrier: what follows reads what other threads wrote, and overwrites what
// they read.
template <class... Stage>
struct Phase {
  template <class B>
  FG_DEVICE static void run([[maybe_unused]] B& block) {
    [[maybe_unused]] const bool in_order[] = {true, (Stage::run(block), true)...};
    __syncthreads();
  }
};

template <class S, class... Memory>
struct Alone {
  template <class B>
  FG_DEVICE static void run(B& block) {
    StageFor<S::head>::template run<S, Memory...>(block);
  }
};

// A loop holds the stages of its body, and so is lowered to the Loop below.
template <>
struct StageFor<Kind::loop> {};

template <>
struct StageFor<Kind::end_loop> {};

// Every thread finds the same. No other loop runs between this and the end of the step.
template <>
struct StageFor<Kind::stop> {
  template <class S, class Nothing, class State, class Going, class B>
  FG_DEVICE static void run(B& block) {
    block.stopped = true;
    for (int s = 0; s < block.live && block.stopped; ++s)
      block.stopped = Going::at(block, 0, s) == 0;
  }
};

template <>
struct StageFor<Kind::external> {
  template <class S, class... Memory, class B>
  FG_DEVICE static void run(B& /*block*/) {
    static_assert(never<S>,
                  "fg: fg::external calls code on the host, so it cannot run on a GPU; write that "
                  "function with fg's operations");
  }
};

template <>
struct StageFor<Kind::accumulate_gram> {};  // least_squares refuses a GPU itself.

// Tape is the offset of the loop's TapeSlot.
template <int Number, int FrameBytes, int Tape>
struct LoopPlace {
  static constexpr int number = Number, frame_bytes = FrameBytes, tape = Tape;
};

// Every thread counts the steps itself. Start is the code of the loop's node: it names the
// LoopState, and then the step count or the state of the loop to reverse.
template <class Start, class Place, bool Reversed, bool KeepsEarlierRuns, class Steps>
struct Loop {
  using State = typename decltype(step_at<0>(Start{}))::Memory;
  using Operand = OperandOf<0, Start>;

  template <class B>
  FG_DEVICE static void run(B& block) {
    LoopState loop = start(block);
    publish(block, loop);
    FG_DEVICE_UNROLL(1)
    for (Index pass = 0; pass < loop.count; ++pass) {
      loop.step = Reversed ? loop.count - 1 - pass : pass;
      if constexpr (Place::frame_bytes > 0) {
        block.frames[Place::number] = B::memory() + in_shared<TapeSlot>(Place::tape).offset +
                                      loop.tape_offset + loop.step * Place::frame_bytes;
      }
      publish(block, loop);
      __syncthreads();
      Phase<Steps>::run(block);
      if (!block.stopped) continue;
      block.stopped = false;
      loop.count = pass + 1;
      block.taped[Place::number] = loop.tape_offset + loop.count * Place::frame_bytes;
      publish(block, loop);
    }
  }

 private:
  template <class B>
  FG_DEVICE static void publish(const B& block, const LoopState& loop) {
    if (thread() == 0) *State::template data<LoopState>(block) = loop;
  }

  template <class B>
  FG_DEVICE static LoopState start(B& block) {
    if constexpr (Reversed) {
      return *Operand::template data<LoopState>(block);
    } else {
      Index count = Operand::at(block, 0, 0);
      if (!is_step_count(count)) {
        if (thread() == 0) raise(header().verdict, KernelError::step_count, count);
        count = 0;
      }
      const Index offset = KeepsEarlierRuns ? block.taped[Place::number] : 0;
      if constexpr (Place::frame_bytes > 0) {
        // The host has sized the tape by its own arithmetic, which may round otherwise.
        const Index room = (static_cast<Index>(in_shared<TapeSlot>(Place::tape).bytes) - offset) /
                           Place::frame_bytes;
        if (count > room && thread() == 0) raise(header().verdict, KernelError::tape, count, room);
        if (count > room) count = 0;
      }
      block.taped[Place::number] = offset + count * Place::frame_bytes;
      return {0, offset, count};
    }
  }
};

// Stages numbers into shared memory, and the sums out of it.
template <class From, class To>
struct Copy {
  template <class B>
  FG_DEVICE static void run(const B& block) {
    const auto* from = From::data(block);
    auto* to = To::data(block);
    for_strided<From::width, B::threads>(
        thread(), [&](int i) { to[i] = static_cast<typename To::Element>(from[i]); });
  }
};

// From a sum that lies as [element][part].
template <class From, class To, int Parts>
struct AddParts {
  template <class B>
  FG_DEVICE static void run(const B& block) {
    for_strided<To::width, B::threads>(thread(), [&](int i) {
      typename To::Element total = 0;
      FG_DEVICE_UNROLL()
      for (int part = 0; part < Parts; ++part) total += From::data(block)[i * Parts + part];
      To::add(block, i, 0, total);
    });
  }
};

template <class To>
struct Clear {
  template <class B>
  FG_DEVICE static void run(const B& block) {
    for_strided<To::width, B::threads>(thread(), [&](int i) { To::data(block)[i] = {}; });
  }
};

template <class C>
__global__ void __launch_bounds__(C::threads, C::resident)
    run_tiles(const __grid_constant__ Calls<typename C::Arguments> calls) {
  C::run(calls.own());
}

// A kernel's type holds only integers and operations, as nvcc takes no lambda's type there.
template <class B, int Resident, int SlotBytes, class Start, class EachTile, class End>
struct Code {
  using Arguments = Call<SlotBytes>;
  static constexpr int threads = B::threads;
  static constexpr int resident = Resident;  // the blocks that should fit on a multiprocessor

  // Named here, as nvcc would spell out an alias by which a caller knows this type.
  static auto kernel() { return &run_tiles<Code>; }

  FG_DEVICE static void run(const Arguments& call) {
    if (static_cast<int>(blockIdx.x) >= call.header.blocks) return;
    for_strided<sizeof call / 4, threads>(
        thread(), [&](int i) { in_shared<Word>(4 * i) = reinterpret_cast<const Word*>(&call)[i]; });
    __syncthreads();

    B block{};
    block.first = header().share.first + blockIdx.x * std::size_t{B::tile};
    block.live = 1;
    Start::run(block);
    FG_DEVICE_UNROLL(1)
    for (; block.first < header().share.end; block.first += B::stride()) {
      block.live = B::place_from(block.first).live;
      FG_DEVICE_UNROLL()
      for (int loop = 0; loop <= B::loops; ++loop) block.taped[loop] = 0;
      EachTile::run(block);
    }
    End::run(block);
  }
};

}  // namespace fg::detail::gpu
