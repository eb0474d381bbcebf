// The second part of a batch's gradient: once back through the work on its parameters alone.
//
// The batch leaves the mean of each shared value's adjoint beside its other means. A program of one
// sample takes all of those as further leaves, and gives the call's results.
#pragma once

#include <array>
#include <cstddef>

#include "fusegrad/language/calls/programs.hpp"

namespace fg::detail {

template <class Program>
concept HasSharedBackward = (Program::shared_values > 0);

// Where one of a batch's means waits.
struct PartialMean {
  Type type = Type::f32;
  int width = 0;  // 0 for a leaf that the function does not read
  int offset = 0;

  constexpr int bytes() const { return width * size_of(type); }
};

// The doubles come first.
template <int Targets>
struct PartialLayout {
  PartialMean of[Targets];
  int double_bytes = 0;
  int bytes = 0;

  constexpr PartialLayout(Nodes graph, const int* widths, int gradients) {
    for (int id = 0; id < graph.size; ++id) {
      const Node& node = graph.at[id];
      const bool is_leaf = node.kind == Kind::argument && node.leaf() < gradients;
      const int target = is_leaf ? node.leaf() + 1 : node.lies(Home::sum) ? node.target() : none;
      if (target != none) of[target] = {node.type, widths[target]};
    }
    for (const Type type : {Type::f64, Type::f32}) {
      double_bytes = bytes;
      for (PartialMean& mean : of) {
        if (mean.type == type)
          mean.offset = std::exchange(bytes, bytes + whole_lines(mean.bytes()));
      }
    }
  }
};

constexpr bool adds_to(Nodes graph, int target) {
  for (int id = 0; id < graph.size; ++id) {
    if (graph.at[id].lies(Home::sum) && graph.at[id].target() == target) return true;
  }
  return false;
}

// Batch is a MeanProgram, whose target t is this one's leaf `first_partial + t`.
template <class Batch>
struct SharedBackward {
  using T = typename Batch::Traced;
  using Differentiated = typename Batch::Differentiated;
  using Results = typename Batch::Results;

  static constexpr Mode mode = Mode::one_sample;
  static constexpr int gradients = Batch::gradients, parts = Batch::parts;
  static constexpr int first_partial = T::leaves, partials = Batch::spaces.targets;
  static constexpr Spaces spaces{first_partial + partials, parts + gradients};
  static constexpr const auto& target_widths = Batch::target_widths;
  static constexpr int target_of(int part) { return Batch::target_of(part); }
  static constexpr PartialLayout<partials> layout{Batch::graph, target_widths.data(), gradients};

  struct Pass {
    template <int Capacity>
    static constexpr Graph<Capacity> run() {
      Nodes traced = traced_graph<T>;
      Tracer builder(without_outputs(traced), T::order);
      for (int i = 0; i < Batch::Written::count; ++i)
        send_part(builder, traced, parts + i, none, {});
      Term root{&builder, builder.literal(0, Type::f64)};
      for (int target = 0; target < partials; ++target) {
        if (!adds_to(Batch::graph, target)) continue;
        const PartialMean& own = layout.of[target];
        const Term mean{&builder,
                        builder.add(Node::argument(own.type, own.width, first_partial + target))};
        if (target < spaces.targets) {
          builder.add_result(Node::accumulate(target, mean.id));
          continue;
        }
        // An element that every sample has rejected may be NaN, and its adjoint is 0.
        const Term value{&builder, Batch::shared[target - spaces.targets]};
        const int total = builder.sum(call<ops::Where>(mean, mean * value, 0).id);
        root = root + Term{&builder, builder.convert(total, Type::f64)};
      }
      add_gradients(builder, root.id, {builder.literal(1, Type::f64)}, Batch::is_trained);
      return freeze<Capacity>(builder);
    }
  };

  static constexpr const auto& graph = finished_graph<Pass, Batch::guess + 8 * partials, T::order>;
};

template <class Program>
constexpr bool can_go_back() {
  if constexpr (HasSharedBackward<Program>) return is_sound<SharedBackward<Program>::graph.error>();
  return true;
}

// The processor's memory for the means between the two parts.
template <class Program>
class FG_PER_ISA PartialMeans {
  using Backward = SharedBackward<typename Program::Itself>;

 public:
  static constexpr const auto& layout = Backward::layout;

  explicit PartialMeans(std::byte* const* leaves) : memory_(arena_->reserve(layout.bytes)) {
    for (int i = 0; i < Backward::first_partial; ++i) leaves_[i] = leaves[i];
    for (int i = 0; i < Backward::partials; ++i) {
      targets_[i] = {memory_ + layout.of[i].offset, static_cast<std::size_t>(layout.of[i].bytes())};
      leaves_[Backward::first_partial + i] = targets_[i].data;
    }
  }

  // For the batch.
  const Target* targets() const { return targets_; }
  std::byte* memory() const { return memory_; }

  // The call's targets may be those same ones.
  void go_back(const Target* targets) const {
    run_in_tiles(cpu::executable_for<Singly<Backward, 1>>(1), leaves_, 1, Team{}, targets);
  }

 private:
  Lease<Arena> arena_;
  std::byte* memory_;
  std::byte* leaves_[Backward::spaces.leaves];
  Target targets_[Backward::partials];
};

}  // namespace fg::detail
