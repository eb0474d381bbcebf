// Runs an executable's stages on one tile.
#pragma once

#include <cstddef>

#include "fusegrad/backends/cpu/runtime/executable.hpp"
#include "fusegrad/backends/cpu/runtime/workspace.hpp"
#include "fusegrad/base/compiled.hpp"
#include "fusegrad/compiler/ops/kernel_error.hpp"

namespace fg::detail {

// Checks a forward loop that will run `repeats` times, and returns where its frames start on its
// tape.
inline Index start_loop(const LoopPlan& loop, Index count, Index repeats, Tape* tapes) {
  check_step_count(count);
  if (loop.has_reversal) {
    check_differentiated_steps(count);
    check_differentiated_steps(count * repeats);  // before the tape has grown
  }
  if (loop.frame_bytes == 0) return 0;
  Tape& tape = tapes[loop.loop_number];
  const std::size_t offset = loop.keeps_earlier_runs ? tape.used : 0;
  tape.used = tape_bytes(offset, count, loop.frame_bytes);
  tape.frames.reserve(tape.used, offset);
  return static_cast<Index>(offset);
}

// A loop that has stopped early gives the rest of its frames back.
inline void end_loop(const LoopPlan& loop, const LoopState& state, Tape* tapes) {
  if (!loop.stops || loop.reversed || loop.frame_bytes == 0) return;
  tapes[loop.loop_number].used = state.tape_offset + state.count * loop.frame_bytes;
}

class FG_PER_ISA Runner {
 public:
  Runner() = default;
  // `tapes` may be null if no loop is reversed.
  Runner(const Executable& program, std::byte** bases, Tape* tapes)
      : Runner({.bases = bases, .program = &program}, tapes) {}
  Runner(const Tile& tile, Tape* tapes) : program_(tile.program), tapes_(tapes), tile_(tile) {}

  void run_once_per_call() {
    clear_tapes();
    run(0, program_->first_tile_stage);
  }

  void run_tile(std::size_t first, int live) {
    start_tile(first, live);
    if (program_->inlined != nullptr) return program_->inlined(tile_, tapes_);
    run(program_->first_tile_stage, program_->stage_count);
  }

  void start_tile(std::size_t first, int live) {
    tile_.first = first;
    tile_.live = live;
    tile_.span = (live + program_->lanes - 1) & -program_->lanes;
    clear_tapes();
  }

  void run_kernel(const Stage& stage) {
    tile_.sizes = &stage;
    program_->kernels[stage.kernel](tile_, program_->addresses + stage.first_address);
  }

  // Returns the loop's step count.
  Index enter_loop(const Stage& stage) {
    const Address operand = program_->addresses[stage.first_address + 1];
    LoopState& loop = state_of(stage);
    loop = stage.reversed ? *tile_.at<LoopState>(operand) : start(stage, *tile_.at<Index>(operand));
    return loop.count;
  }

  // Readies the body for its pass number `pass`, and returns the frame of that step.
  std::byte* enter_step(const Stage& stage, Index pass) {
    LoopState& loop = state_of(stage);
    loop.step = stage.reversed ? loop.count - 1 - pass : pass;
    if (stage.frame_bytes == 0) return nullptr;
    std::byte* const frames = tapes_[stage.loop_number].frames.data() + loop.tape_offset;
    return tile_.bases[program_->spaces.frame(stage.loop_number)] =
               frames + loop.step * stage.frame_bytes;
  }

  void run_loop(int at) {
    const Stage& stage = program_->stages[at];
    const int body = at + 1;
    if (enter_loop(stage) > 0 && stage.kernel != none) {
      enter_step(stage, 0);
      return run_kernel(stage);
    }
    const LoopState& loop = state_of(stage);
    const int stages = stage.body_end - body;
    const int lines = stage.reversed ? stage.frame_bytes / cache_line / stages : 0;
    for (Index pass = 0; pass < loop.count; ++pass) {
      const std::byte* frame = enter_step(stage, pass);
      // A long tape has left the cache by the time it is read.
      const bool has_upcoming = lines > 0 && pass + 1 < loop.count;
      run(body, stage.body_end, has_upcoming ? frame - stage.frame_bytes : frame, lines);
    }
    end_loop(stage, loop, tapes_);
  }

 private:
  void clear_tapes() const {
    for (int loop = 0; tapes_ != nullptr && loop < program_->loops; ++loop) tapes_[loop].used = 0;
  }

  // `upcoming` is memory to fetch meanwhile, `lines` cache lines before each stage.
  [[gnu::noinline]] void run(int first, int end, const std::byte* upcoming = nullptr,
                             int lines = 0) {
    for (int at = first; at < end; ++at) {
      const Stage& stage = program_->stages[at];
      for (int i = 0; i < lines; ++i, upcoming += cache_line) __builtin_prefetch(upcoming, 0, 2);
      if (stage.body_end == 0) {
        run_kernel(stage);
      } else {
        program_->run_loop(tile_, tapes_, at);
        at = stage.body_end;
      }
    }
  }

  LoopState& state_of(const Stage& loop) const {
    return *tile_.at<LoopState>(program_->addresses[loop.first_address]);
  }

  LoopState start(const Stage& stage, Index count) {
    const Index repeats =
        stage.repeated_by == none ? 1 : state_of(program_->stages[stage.repeated_by]).count;
    return {0, start_loop(stage, count, repeats, tapes_), count};
  }

  const Executable* program_ = nullptr;
  Tape* tapes_ = nullptr;
  Tile tile_;
};

// Runs a program of one sample.
FG_FUNC FG_FUNC_PER_ISA void run_stages(const Executable& program, std::byte** bases, Tape* tapes);

// Runs the loop that starts at this stage.
FG_FUNC FG_FUNC_PER_ISA void run_loop(const Tile& tile, Tape* tapes, int stage);

#if !defined(FG_COMPILED) || defined(FG_SRC_CORE)
FG_FUNC FG_FUNC_PER_ISA void run_loop(const Tile& tile, Tape* tapes, int stage) {
  Runner(tile, tapes).run_loop(stage);
}

FG_FUNC FG_FUNC_PER_ISA void run_stages(const Executable& program, std::byte** bases, Tape* tapes) {
  Runner(program, bases, tapes).run_tile(0, 1);
}
#endif

}  // namespace fg::detail
