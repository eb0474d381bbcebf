// Rounds a program's large matrices to bfloat16, before its batch runs.
#pragma once

#include <cstddef>

#include "fusegrad/backends/cpu/lanes/float_mode.hpp"
#include "fusegrad/backends/cpu/runtime/executable.hpp"
#include "fusegrad/base/extremes.hpp"

namespace fg::detail {

FG_LAZY FG_PER_ISA void pack_matrices(const Executable& program, std::byte* const* leaves,
                                      std::byte* packed, const Team& team, std::size_t shares) {
  const Packer* const packers = program.packers.data;
  const std::size_t count = program.packers.size;
  const std::size_t helpers =
      program.packed_bytes < CpuTuning::least_bytes_packed_on_threads ? 1 : min_of(shares, count);
  team.for_each_share(helpers, [&](std::size_t share) {
    const KernelFloatMode mode;
    for (std::size_t i = share; i < count; i += helpers) {
      packers[i].pack(reinterpret_cast<const float*>(leaves[packers[i].leaf]) + packers[i].first,
                      reinterpret_cast<float*>(packed) + packers[i].offset);
    }
  });
}

}  // namespace fg::detail
