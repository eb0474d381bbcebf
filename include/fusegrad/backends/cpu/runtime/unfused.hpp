// The execution policy that turns fusion off, to show what fusion buys.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>

#include "fusegrad/backends/cpu/runtime/batch.hpp"
#include "fusegrad/base/extremes.hpp"

namespace fg {

/// Runs each operation as a pass of its own over the whole batch or array, and keeps every
/// intermediate value in memory. `Unfused{pool}` gives each thread its part of the batch.
class Unfused {
 public:
  Unfused() = default;
  template <detail::ThreadPolicy Policy>
  explicit Unfused(const Policy& policy) : team_(team_of(policy)) {}

  friend detail::Team team_of(const Unfused& policy) { return policy.team_; }

 private:
  detail::Team team_;
};

namespace detail {

FG_FUNC FG_FUNC_PER_ISA void run_by_passes(const Executable& program, std::byte* const* leaves,
                                           std::size_t samples, const Team& team,
                                           const Target* targets);

#if !defined(FG_COMPILED) || defined(FG_SRC_CORE)
// Each stage runs on all the tiles before the next starts.
FG_FUNC FG_FUNC_PER_ISA void run_in_lockstep(const Executable& program, std::span<Runner> tiles,
                                             int first, int end) {
  for (int at = first; at < end; ++at) {
    const Stage& stage = program.stages[at];
    if (stage.body_end == 0) {
      for (Runner& tile : tiles) tile.run_kernel(stage);
      continue;
    }
    if (stage.stops) {  // Tiles then differ in their steps.
      for (Runner& tile : tiles) tile.run_loop(at);
    } else {
      Index count = 0;
      for (Runner& tile : tiles) count = tile.enter_loop(stage);
      for (Index pass = 0; pass < count; ++pass) {
        for (Runner& tile : tiles) tile.enter_step(stage, pass);
        run_in_lockstep(program, tiles, at + 1, stage.body_end);
      }
    }
    at = stage.body_end;
  }
}

// Every tile has scratch memory and tapes of its own.
FG_FUNC FG_FUNC_PER_ISA void run_by_passes(const Executable& program, std::byte* const* leaves,
                                           std::size_t samples, const Team& team,
                                           const Target* targets) {
  struct Memory {
    Arena bytes;
    Reused<Tape> tapes;
    Reused<Runner> runners;
  };
  const Lease<Memory> memory;

  const cpu::BatchRun batch(program, leaves, samples);
  const auto tile = static_cast<std::size_t>(program.tile);
  const std::size_t tiles = (samples + tile - 1) / tile;
  const std::size_t tile_bytes = batch.table_bytes() + program.scratch_bytes;
  const auto sum_bytes = static_cast<std::size_t>(program.sum_bytes);
  std::byte* const sums = memory->bytes.reserve(batch.chunks() * sum_bytes + tiles * tile_bytes);
  std::memset(sums, 0, batch.chunks() * sum_bytes);
  Tape* const tapes = memory->tapes.provide(tiles * program.loops);
  Runner* const runners = memory->runners.provide(tiles);
  for (std::size_t i = 0; i < tiles; ++i) {
    std::byte** bases = batch.lay_out(sums + batch.chunks() * sum_bytes + i * tile_bytes);
    bases[Spaces::sums] = sums + i * tile / batch.chunk() * sum_bytes;
    runners[i] = Runner(program, bases, tapes + i * program.loops);
    runners[i].start_tile(i * tile, static_cast<int>(min_of(tile, samples - i * tile)));
  }

  const std::size_t shares = min_of(team.size, batch.chunks());
  const auto first_tile = [&](std::size_t share) {
    return runners + min_of(tiles, batch.chunks() * share / shares * batch.chunk() / tile);
  };
  team.for_each_share(shares, [&](std::size_t share) {
    const KernelFloatMode mode;
    run_in_lockstep(program, {first_tile(share), first_tile(share + 1)}, 0, program.stage_count);
  });

  const KernelFloatMode mode;
  for (std::size_t chunk = 0; program.end_chunk != nullptr && chunk < batch.chunks(); ++chunk)
    program.end_chunk(sums + chunk * sum_bytes);
  for (std::size_t apart = 1; apart < batch.chunks(); apart *= 2) {
    for (std::size_t left = 0; left + apart < batch.chunks(); left += 2 * apart) {
      batch.add(sums + left * sum_bytes, sums + (left + apart) * sum_bytes);
    }
  }
  batch.collect_into(targets, sums);
}
#endif

}  // namespace detail
}  // namespace fg
