// Runs a batch. It is cut into chunks by its size and the graph alone, and the chunks' sums meet in
// one fixed binary tree, so the result has the same bits on any number of threads.
#pragma once

#include <bit>
#include <cstddef>
#include <cstring>

#include "fusegrad/backends/cpu/lanes/finite.hpp"
#include "fusegrad/backends/cpu/lanes/float_mode.hpp"
#include "fusegrad/backends/cpu/lanes/simd.hpp"
#include "fusegrad/backends/cpu/runtime/runner.hpp"
#include "fusegrad/backends/cpu/runtime/team.hpp"
#include "fusegrad/base/compiled.hpp"
#include "fusegrad/base/extremes.hpp"

namespace fg::FG_SET {

// Each thread keeps a stack of complete subtrees, and adds two as soon as they are siblings. Of
// seven chunks, say that one thread takes three from the front, and another four from the back:
//
//   first thread    0, 1, 2       leaves   (0+1)  2
//   second thread   6, 5, 4, 3    leaves   6  (4+5)  3
//   `sum` pushes the second stack on the first, last first:   ((0+1)+(2+3))  (4+5)  6
//   `total_of` adds from the top:                             ((0+1)+(2+3)) + ((4+5)+6)
//
// Wherever the threads meet, that is the same expression.
class BatchRun {
 public:
  // With several `parts`, chunks shrink until each part has one. That changes the bits.
  BatchRun(const Executable& program, std::byte* const* leaves, std::size_t samples,
           std::size_t parts = 1)
      : program_(program),
        leaves_(leaves),
        samples_(samples),
        chunk_(chunk_size(program, samples, parts)),
        chunks_((samples + chunk_ - 1) / chunk_) {}

  // Writes the targets only after every sample has succeeded.
  void run(const Team& team, const Target* targets) const {
    const KernelFloatMode mode;
    const Subtrees& subtrees = sum(team, 0, chunks_);
    if (program_.sum_bytes != 0) collect_into(targets, total_of(subtrees));
  }

  // The largest subtrees that cover the chunks from `first` to `end`, of which there is at least
  // one.
  const Subtrees& sum(const Team& team, std::size_t first, std::size_t end) const {
    const std::size_t shares = min_of(team.size, end - first);
    Workspace* const all = workspaces_.get(shares, program_.loops);
    for (std::size_t pair = 0; pair < shares; pair += 2) all[pair].extra_chunks = 0;
    if (program_.pack != nullptr) {
      // All threads read one copy of the rounded matrices, which follows the first one's memory.
      const std::size_t own = share_bytes(end - first, false);
      packed_ = all[0].memory.reserve(own + program_.packed_bytes) + own;
      program_.pack(program_, leaves_, packed_, team, shares);
    }
    team.for_each_share(
        shares, [&](std::size_t share) { run_share(all, share, shares, first, end - first); });
    for (std::size_t share = 1; share < shares; ++share) {
      const std::size_t height = all[share].height;
      for (std::size_t i = 0; i < height; ++i) {
        push(all[0], all[share].stack[share % 2 == 0 ? i : height - 1 - i]);
      }
    }
    return all[0];
  }

  // Adds a subtree beside the top one, and merges them for as long as they are siblings.
  [[gnu::noinline]] void push(Subtrees& subtrees, PartialSum added) const {
    for (; subtrees.height > 0; --subtrees.height) {
      const PartialSum& top = subtrees.stack[subtrees.height - 1];
      const std::size_t first = min_of(top.first, added.first);
      if (top.count != added.count || first % (2 * added.count) != 0) break;
      add(top.sums, added.sums);
      added = {first, 2 * added.count, top.sums};
    }
    subtrees.stack[subtrees.height++] = added;
  }

  // It is made in the first subtree's memory.
  std::byte* total_of(const Subtrees& subtrees) const {
    const PartialSum* stack = subtrees.stack;
    for (std::size_t i = subtrees.height - 1; i > 0; --i) add(stack[i - 1].sums, stack[i].sums);
    return stack[0].sums;
  }

  // The first sample that adds something to the sums that is not finite, or the batch's size.
  [[gnu::cold]] std::size_t first_non_finite() const {
    const KernelFloatMode mode;
    std::byte* const memory = workspaces_.get(1, program_.loops)
                                  ->memory.reserve(share_bytes(1, true) + program_.packed_bytes);
    if (program_.pack != nullptr)
      program_.pack(program_, leaves_, packed_ = memory + share_bytes(1, true), Team{}, 1);
    std::byte** const bases = lay_out(memory);
    std::byte* const sums = bases[Spaces::sums] = bases[Spaces::scratch] + program_.scratch_bytes;
    Runner runner(program_, bases, workspaces_.get(1, program_.loops)->tapes.data());
    runner.run_once_per_call();
    const int doubles = program_.double_sum_bytes, floats = program_.sum_bytes - doubles;
    std::size_t sample = 0;
    for (; sample < samples_; ++sample) {
      std::memset(sums, 0, doubles + floats);
      runner.run_tile(sample, 1);
      if (!all_finite(reinterpret_cast<const double*>(sums), doubles / sizeof(double)) ||
          !all_finite(reinterpret_cast<const float*>(sums + doubles), floats / sizeof(float)))
        break;
    }
    return sample;
  }

  std::size_t chunk() const { return chunk_; }
  std::size_t chunks() const { return chunks_; }

  // A runner's memory is a table of its base pointers, and then its scratch memory.
  std::size_t table_bytes() const {
    return whole_lines(program_.spaces.frame(program_.loops) * int{sizeof(std::byte*)});
  }

  std::byte** lay_out(std::byte* memory) const {
    auto** bases = reinterpret_cast<std::byte**>(memory);
    const int given = program_.spaces.leaves - (packed_ != nullptr ? 1 : 0);
    for (int i = 0; i < given; ++i) bases[Spaces::leaf(i)] = leaves_[i];
    if (packed_ != nullptr) bases[Spaces::leaf(given)] = packed_;
    bases[Spaces::scratch] = memory + table_bytes();
    return bases;
  }

  [[gnu::noinline]] void add(std::byte* left, const std::byte* right) const {
    add_range<double>(left, right, 0, program_.double_sum_bytes);
    add_range<float>(left, right, program_.double_sum_bytes, program_.sum_bytes);
  }

  void collect_into(const Target* targets, const std::byte* sums) const {
    for (const int target : program_.cleared_targets) {
      targets[target].clear();
    }
    for (const auto& [collector, slot] : program_.collections) {
      collector(slot, sums + slot.offset,
                targets[slot.target].data + slot.first * size_of(slot.type), samples_);
    }
  }

 private:
  static std::size_t chunk_size(const Executable& program, std::size_t samples, std::size_t parts) {
    const auto most_chunks = static_cast<std::size_t>(program.most_chunks);
    const auto tile = static_cast<std::size_t>(program.tile);
    const std::size_t least =
        program.least_chunk == 0
            ? tile
            : clamped<std::size_t>(std::bit_floor(samples / CpuTuning::usual_chunks),
                                   program.least_chunk, CpuTuning::most_usual_chunk);
    const std::size_t usual = max_of(least, samples / most_chunks / tile * tile);
    return parts == 1 ? usual : clamped(samples / parts / tile * tile, tile, usual);
  }

  // A run of chunks is a few subtrees of growing size, and then a few of shrinking size.
  std::size_t share_bytes(std::size_t chunks, bool starts_tree) const {
    const std::size_t depth = std::bit_width(chunks) * (starts_tree ? 1 : 2);
    return table_bytes() + program_.scratch_bytes + depth * program_.sum_bytes;
  }

  // Two threads work through a run of chunks from its two ends until they meet, so the faster takes
  // more. Each takes at least one, which makes its allocations on the first call.
  [[gnu::noinline]] void run_share(Workspace* all, std::size_t share, std::size_t shares,
                                   std::size_t start, std::size_t count) const {
    const KernelFloatMode mode;
    Workspace& workspace = all[share];
    const std::size_t pair = share - share % 2;
    const std::size_t members = min_of(shares - pair, std::size_t{2});
    const std::size_t first = start + count * pair / shares;
    const std::size_t end = start + count * (pair + members) / shares;
    const auto claim_another = [&](std::size_t taken) {
      if (members == 1) return taken < end - first;
      return members + __atomic_fetch_add(&all[pair].extra_chunks, 1, __ATOMIC_RELAXED) <
             end - first;
    };

    const auto sum_bytes = static_cast<std::size_t>(program_.sum_bytes);
    std::byte** bases =
        lay_out(workspace.memory.reserve(share_bytes(end - first, share + start == 0)));
    std::byte* const all_sums = bases[Spaces::scratch] + program_.scratch_bytes;

    workspace.height = 0;
    Runner runner(program_, bases, workspace.tapes.data());
    runner.run_once_per_call();
    const auto tile = static_cast<std::size_t>(program_.tile);
    for (std::size_t taken = 0; taken == 0 || claim_another(taken); ++taken) {
      const std::size_t chunk = share == pair ? first + taken : end - 1 - taken;
      bases[Spaces::sums] = all_sums + workspace.height * sum_bytes;
      std::memset(bases[Spaces::sums], 0, sum_bytes);
      const std::size_t stop = min_of(samples_, (chunk + 1) * chunk_);
      for (std::size_t sample = chunk * chunk_; sample < stop; sample += tile) {
        runner.run_tile(sample, static_cast<int>(min_of(tile, stop - sample)));
      }
      if (program_.end_chunk != nullptr) program_.end_chunk(bases[Spaces::sums]);
      push(workspace, {chunk, 1, bases[Spaces::sums]});
    }
  }

  // Sums fill whole cache lines, so registers of any size serve any program.
  template <class T>
  static void add_range(std::byte* left, const std::byte* right, int first, int end) {
    for (int at = first; at < end; at += FG_LANE_BYTES) {
      T* sum = reinterpret_cast<T*>(left + at);
      simd::store(sum, simd::load(sum) + simd::load(reinterpret_cast<const T*>(right + at)));
    }
  }

  const Executable& program_;
  std::byte* const* leaves_;
  std::size_t samples_;
  std::size_t chunk_;
  std::size_t chunks_;
  Workspaces workspaces_;
  mutable std::byte* packed_ = nullptr;  // in those
};

}  // namespace fg::FG_SET

namespace fg::detail {

FG_FUNC FG_FUNC_PER_ISA [[gnu::noinline]] void run_in_tiles(const Executable& program,
                                                            std::byte* const* leaves,
                                                            std::size_t samples, const Team& team,
                                                            const Target* targets);

// Reports a refused update again, with the first sample whose gradient is not finite.
FG_FUNC FG_FUNC_PER_ISA [[gnu::cold]] void report_with_sample(const char* message,
                                                              const Executable& program,
                                                              std::byte* const* leaves,
                                                              std::size_t samples);

#if !defined(FG_COMPILED) || defined(FG_SRC_CORE)
FG_FUNC FG_FUNC_PER_ISA void report_with_sample(const char* message, const Executable& program,
                                                std::byte* const* leaves, std::size_t samples) {
  const std::size_t sample = cpu::BatchRun(program, leaves, samples).first_non_finite();
  if (sample < samples) fail("at sample ", sample, " of the batch, ", message);
}

FG_FUNC FG_FUNC_PER_ISA void run_in_tiles(const Executable& program, std::byte* const* leaves,
                                          std::size_t samples, const Team& team,
                                          const Target* targets) {
  cpu::BatchRun(program, leaves, samples).run(team, targets);
}
#endif

}  // namespace fg::detail
