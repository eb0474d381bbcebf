// Estimates the work in an arranged batch, to choose how it is shared out.
#pragma once

#include <bit>

#include "fusegrad/compiler/plan/sums.hpp"

namespace fg::detail {

struct Effort {
  long long lanes = 0;      // for each sample of a tile, in multiply-adds on one lane
  long long registers = 0;  // for a sample alone, in multiply-adds on a register
  bool has_loop = false;
};

constexpr long long operations_of(Nodes graph, const Node& node) {
  const long long width = node.width;
  switch (node.traits().work) {
    case Work::product:
      return width * (graph.at[node.in[1]].width / node.columns());
    case Work::elimination:
      return width * node.order() / (node.kind == Kind::factor ? 3 : 1);
    case Work::unknown:  // a guess, for code that takes one sample at a time
      return 256 * width;
    case Work::operand:
      return graph.at[node.in[0]].width;
    case Work::result:
      return node.costly ? 16 * width : width;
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
    effort.has_loop = effort.has_loop || node.kind == Kind::loop;
    const long long operations = operations_of(graph, node);
    // Alone, a narrow value leaves lanes empty, and each kernel waits for the one before.
    const int lanes = node.type == Type::index ? 1 : register_bytes / size_of(node.type);
    effort.registers +=
        operations / (node.width < lanes && operations < 16LL * lanes ? node.width : lanes) + 2;
    if (node.level == Level::per_sample) effort.lanes += operations * (size_of(node.type) / 4);
  }
  return effort;
}

// The largest batch that is faster one sample at a time than in the first lanes of a register.
constexpr int most_singly(Effort effort) {
  const long long count = effort.lanes * 3 / 4 / (effort.registers + 1);
  const int least = effort.has_loop ? 2 : 1;  // Alone, a loop also saves the calls of its kernels.
  const int most = 5;  // Wider registers help a sample alone less than they help a tile.
  return count < least ? least : count > most ? most : static_cast<int>(count);
}

// The fewest samples that are worth clearing and adding a block of sums for, and waking a thread.
constexpr int least_chunk(Effort effort, int sum_bytes, int tile) {
  const long long wanted = ((sum_bytes > 8192 ? sum_bytes : 8192) * 48LL) / (effort.lanes + 1);
  return wanted > 128
             ? 256
             : round_up(static_cast<int>(std::bit_ceil(static_cast<unsigned>(wanted))), tile);
}

}  // namespace fg::detail
