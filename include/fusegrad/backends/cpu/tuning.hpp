// The figures by which programs are planned for a processor and shared out among its threads.
//
// They are heuristics, so judge a change by scripts/bench. One in a tile, a layout or a chunk
// changes the order of a sum, and so the results' last bits.
#pragma once

#include "fusegrad/compiler/plan/tuning.hpp"

namespace fg::detail {

// Of x86-64 and most Arm cores. It is also a multiple of every register's size.
inline constexpr int cache_line = 64;

constexpr int whole_lines(int bytes) { return round_up(bytes, cache_line); }

struct CpuTuning {
  // g++ takes worse than linear time in the size of a function, and a product repeats its epilogue
  // for every register of a block.
  static constexpr Tuning passes{.most_fused = 64,
                                 .most_fused_after_product = 16,
                                 .most_inlined_nodes = 1000,
                                 .line_bytes = cache_line};
  // Over whole arrays, each further kernel is another pass through memory.
  static constexpr int most_fused_over_arrays = 4 * passes.most_fused;

  // The registers of samples in a tile: enough for a weight to serve several once it is loaded, and
  // fewer where a tape competes with the weights for the cache.
  static constexpr int tile_registers = 4;
  static constexpr int tile_registers_with_tape = 2;
  // Loops whose values have no more elements than this wait for each step, and not for the cache.
  static constexpr int most_narrow_step = 32;
  static constexpr int widest_register_bytes = 64;
  static constexpr int largest_tile = tile_registers * widest_register_bytes / sizeof(float);

  // A weight gradient of up to this many elements keeps a sum for each lane: 8 KB of the L1 cache
  // in the widest registers. A larger one transposes an operand, at the cost of about four rows of
  // the product.
  static constexpr int most_sums_per_lane = 128;
  static constexpr int rows_per_transpose = 4;
  // The side of the square fragments that AMX multiplies.
  static constexpr int fragment_side = 16;

  // A Gram matrix of up to this order keeps a sum for each lane, which takes about as much. A
  // larger one adds a panel of rows at a time, in strips of as many registers as a block of sums
  // can have.
  static constexpr int most_gram_order_per_lane = 16;
  static constexpr int gram_panel_rows = 32;
  static constexpr int gram_strip_registers = 3;

  // Estimates of effort, in multiply-adds: a function such as exp, which is a reduction and a
  // polynomial; an element of code that is not traced, which is a guess; and the wait of one
  // sample's kernel for the one before.
  static constexpr int costly_effort = 16;
  static constexpr int external_effort = 256;
  static constexpr int kernel_effort = 2;

  // A tile goes back through a loop's shared values with its mean if one of them is this wide, and
  // that saves effort. To sum an element across the lanes, and to call a kernel for a tile, each
  // cost a sample this much. An outer product with a shorter side is found for each sample.
  static constexpr int least_averaged_width = 16;
  static constexpr int crossing_effort = 3;
  static constexpr int tile_kernel_effort = 16;
  static constexpr int least_averaged_side = 8;

  // A batch runs its samples in turn while that is estimated at no more than this share of a
  // register of samples. The margin and the cap are there because the estimate flatters a sample
  // alone, which wider registers help less than they help a tile.
  static constexpr int singly_percent = 75;
  static constexpr int most_singly = 5;

  // One sample leaves its translation unit's instruction set for a gain of this much effort.
  static constexpr int least_gain_by_width = 256;
  // A chunk must outweigh clearing and adding its sums, by this effort for each of their bytes.
  // Waking a thread counts as sums of `least_chunk_sum_bytes`.
  static constexpr int chunk_effort_per_sum_byte = 48;
  static constexpr int least_chunk_sum_bytes = 8192;
  // However light a sample is, this many are worth a chunk.
  static constexpr int sufficient_chunk = 256;
  // Beyond that, chunks grow with the batch, of which they are an eighth, up to this many samples.
  static constexpr int usual_chunks = 8;
  static constexpr int most_usual_chunk = 1024;
  // More would not help any number of cores, and each of a Gram matrix's clears a large triangle.
  static constexpr int most_chunks = 1024;
  static constexpr int most_gram_chunks = 32;
  // A light loop may take no longer than a tile's sums do.
  static constexpr int most_light_chunks = 64;

  // A product's sums wait in L1 in strips of this many elements, or 8 KB of floats.
  static constexpr int strip_elements = 2048;
  // Up to this depth, a product is no more than element-wise work, and needs no strip.
  static constexpr int most_unrolled_depth = 4;
  // The interpreter's registers share about this much of L1.
  static constexpr int interpreter_bytes = 16 * 1024;
  // A matrix of more bytes does not fit in L1, so it is read in its own order.
  static constexpr int most_matrix_bytes_in_l1 = 64 * 1024;
  // The hardware's prefetchers follow no stride this long.
  static constexpr int least_prefetched_stride_bytes = 2048;
  // Data of fewer bytes stays in L2.
  static constexpr int least_prefetched_selection_bytes = 1024 * 1024;

  // A plain value of more registers is not kept in them, so its parts are read from memory.
  static constexpr int most_shuffled_registers = 24;
  // In an inlined program, a kernel of more effort than this is still called.
  static constexpr int most_inlined_effort = 32;
  // A batch's loop is one kernel if that has no more instructions than this, and calls no more
  // work.
  static constexpr int most_unrolled_instructions = 512;
  static constexpr int most_effort_called_by_light_loop = 64;
  // Scratch memory on the stack: of an inlined loop, which may run on any thread; and of a call
  // with one sample, which beyond this allocates the thread's workspace.
  static constexpr int most_inlined_scratch_bytes = 16 * 1024;
  static constexpr int most_scratch_on_stack = 128 * 1024;

  // Rounding the weights to bfloat16 must be repaid by this many samples, and it is worth waking
  // threads for from this size on.
  static constexpr int least_samples_to_pack = 32;
  static constexpr int least_bytes_packed_on_threads = 64 * 1024;
};

}  // namespace fg::detail
