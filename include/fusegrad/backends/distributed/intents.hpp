// What a rank tells the others of a mean that it is about to join.
#pragma once

#include <cstdint>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/backends/distributed/mpi_policy.hpp"
#include "fusegrad/language/calls/programs.hpp"

namespace fg::detail {

// It covers the layout of the sums too, which follows from the graph and the instruction set.
template <class Program>
constexpr std::uint64_t fingerprint_of_program() {
  Fingerprint fingerprint;
  for (const char c : cpu::build_name) fingerprint.add_word(static_cast<std::uint64_t>(c));
  for (int id = 0; id < Program::graph.size; ++id) {
    const Node& node = Program::graph.nodes[id];
    for (const int field : {static_cast<int>(node.kind), static_cast<int>(node.type), node.width,
                            node.in[0], node.in[1], node.in[2]}) {
      fingerprint.add_word(static_cast<std::uint64_t>(field));
    }
    fingerprint.add_word(node.digest());
  }
  for (const int width : Program::target_widths) fingerprint.add_word(width);
  return fingerprint.value();
}

template <class Program>
class IntentWriter {
 public:
  FG_PER_ISA IntentWriter(const Ranks& ranks, Intent& intent, std::size_t samples)
      : intent_(intent),
        shards_(ranks.split == Split::shards && Program::mode == Mode::batch),
        // With many ranks, reading the whole batch on each would outweigh its share.
        hop_(ranks.split == Split::all_reduce ? samples / 64 + 1 : 1) {
    constexpr std::uint64_t program = fingerprint_of_program<Program>();
    const InstructionSet set =
        PermitsRounding<Program> ? cpu::instruction_set_for_rounding() : fg::instruction_set();
    intent.program = program + static_cast<std::uint64_t>(set);
    intent.split = static_cast<std::uint64_t>(ranks.split);
    intent.optimizer = ranks.optimizer;
    (shards_ ? intent.shard_samples : intent.samples) = samples;
    for (int leaf = 0; leaf < Program::gradients; ++leaf)
      intent.parameters += Program::target_widths[leaf + 1];
  }

  // In the arguments' order. Beside shards, only models must be equal.
  template <class A>
  void add(const A& argument, bool is_model = holds_parameters<A>()) {
    const bool differentiated = std::exchange(first_, false) && Program::gradients > 0;
    if constexpr (View<A>) {
      if (!shards_) data_.add_samples(argument, hop_);
    } else if constexpr (is_records<A>) {
      for_each_view(argument, [&](const auto& member) { add(member); });
    } else if constexpr (is_into<A>) {
      return;
    } else if (differentiated || is_model) {
      models_.add(argument);
    } else if (!shards_) {
      values_.add(argument);
    }
    intent_.models = models_.value();
    intent_.values = values_.value();
    intent_.data = data_.value();
  }

 private:
  Intent& intent_;
  bool shards_;
  std::size_t hop_;
  bool first_ = true;
  Fingerprint models_, values_, data_;
};

inline void check_any_samples(const Ranks& ranks, std::size_t shard_samples) {
  if (ranks.split == Split::shards && shard_samples == 0)
    fail("a batch needs at least one sample, but the shards of all ranks are empty");
}

}  // namespace fg::detail
