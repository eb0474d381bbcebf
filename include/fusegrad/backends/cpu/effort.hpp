// Estimates the work in an arranged batch, to choose how it is shared out.
#pragma once

#include <bit>

#include "fusegrad/backends/cpu/tuning.hpp"
#include "fusegrad/base/extremes.hpp"
#include "fusegrad/compiler/graph/graph.hpp"

namespace fg::detail {

struct Effort {
  long long lanes = 0;      // for each sample of a tile, in multiply-adds on one lane
  long long registers = 0;  // for a sample alone, in multiply-adds on a register
  bool has_loop = false;    // that each tile runs
};

constexpr long long operations_of(Nodes graph, const Node& node) {
  const long long width = node.width;
  switch (node.traits().work) {
    case Work::product:
      return width * (graph.at[node.in[1]].width / node.columns());
    case Work::elimination:  // n^3 / 3 to factor, and n^2 for each side
      return width * node.order() / (node.kind == Kind::factor ? 3 : 1);
    case Work::unknown:
      return CpuTuning::external_effort * width;
    case Work::operand:
      return graph.at[node.in[0]].width;
    case Work::result:
      return node.costly ? CpuTuning::costly_effort * width : width;
    case Work::nothing:
      break;
  }
  return width;
}

// A loop's body counts once.
constexpr Effort effort_of(Nodes graph, int register_bytes) {
  Effort effort;
  for (int id = 0; id < graph.size; ++id) {
    const Node& node = graph.at[id];
    if (node.is(Form::view)) continue;
    effort.has_loop = effort.has_loop || (node.kind == Kind::loop && node.level != Level::once);
    const long long operations = operations_of(graph, node);
    // Alone, a narrow value leaves lanes empty, and each kernel waits for the one before.
    const int lanes = node.type == Type::index ? 1 : register_bytes / size_of(node.type);
    const bool is_narrow =
        node.width < lanes && operations < 1LL * CpuTuning::costly_effort * lanes;
    effort.registers += operations / (is_narrow ? node.width : lanes) + CpuTuning::kernel_effort;
    if (node.level == Level::per_sample)
      effort.lanes += operations * (size_of(node.type) / size_of(Type::f32));
  }
  return effort;
}

// The largest batch that is faster one sample at a time than in the first lanes of a register.
constexpr int most_singly(Effort effort) {
  const long long count = effort.lanes * CpuTuning::singly_percent / 100 / (effort.registers + 1);
  const int least = effort.has_loop ? 2 : 1;  // Alone, a loop also saves the calls of its kernels.
  const int most = CpuTuning::most_singly;
  return count < least ? least : count > most ? most : static_cast<int>(count);
}

// Whether a program of one sample repays a call to kernels with registers of 32 bytes, and not 16.
constexpr bool gains_by_width(Nodes graph) {
  const long long narrow = effort_of(graph, 16).registers, wide = effort_of(graph, 32).registers;
  return narrow - wide >= max_of<long long>(CpuTuning::least_gain_by_width, wide / 5);
}

// The fewest samples that are worth clearing and adding a block of sums for, and waking a thread.
constexpr int least_chunk(Effort effort, int sum_bytes, int tile) {
  const long long bytes =
      sum_bytes > CpuTuning::least_chunk_sum_bytes ? sum_bytes : CpuTuning::least_chunk_sum_bytes;
  const long long wanted = bytes * CpuTuning::chunk_effort_per_sum_byte / (effort.lanes + 1);
  if (wanted > CpuTuning::sufficient_chunk / 2) return CpuTuning::sufficient_chunk;
  return round_up(static_cast<int>(std::bit_ceil(static_cast<unsigned>(wanted))), tile);
}

}  // namespace fg::detail
