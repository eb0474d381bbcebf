// The figures by which programs are planned for a GPU.
#pragma once

#include "fusegrad/compiler/plan/tuning.hpp"

namespace fg::detail::gpu {

struct GpuTuning {
  // A thread keeps a kernel's values in registers, and a product repeats its epilogue for each of
  // the thread's results.
  static constexpr Tuning passes{.most_fused = 64,
                                 .most_fused_after_product = 16,
                                 .most_inlined_nodes = 1000,
                                 .line_bytes = 64};

  // The side of the square fragments that tensor cores multiply.
  static constexpr int fragment_side = 16;

  // CUDA keeps this much shared memory of each block for itself.
  static constexpr int reserved_shared_bytes = 1024;

  // Where fewer than `many_blocks` fit on a multiprocessor, each needs more warps to hide its
  // waits.
  static constexpr int many_blocks = 3;
  static constexpr int few_threads = 128, many_threads = 256;
  // Of a multiprocessor's 65,536 registers, this many threads have 128 each.
  static constexpr int most_resident_threads = 512;

  // The fragments of sums that a warp holds. Each takes 8 of a thread's registers, of which it has
  // 255 in a block that runs alone, and otherwise 128.
  static constexpr int most_held = 16, held_among_blocks = 6;

  // A stage joins an earlier phase by passing no more stages than this, as its result then takes
  // memory for longer.
  static constexpr int most_overtaken = 32;

  // A thread of a product keeps 8 rows of floats or 4 of doubles, which with 4 columns and their
  // operands take 80 registers.
  static constexpr int most_row_bytes = 32;

  // By which a phase's warps are divided among its stages.
  static constexpr int instructions_per_node = 3;
};

inline constexpr int largest_tile = 64, smallest_tile = 16;

constexpr int whole_lines(int bytes) { return round_up(bytes, GpuTuning::passes.line_bytes); }

}  // namespace fg::detail::gpu
