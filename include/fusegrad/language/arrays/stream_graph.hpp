// The graph of one pass of an array expression.
#pragma once

#include <array>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/compiler/autodiff/reverse.hpp"
#include "fusegrad/language/trace/trace.hpp"

namespace fg::detail {

// Its leaves are the arrays, then a seed, then the numbers.
class StreamGraph : public Builder {
 public:
  constexpr StreamGraph(Type type, int arrays) : type_(type), next_number_(arrays + 1) {}

  constexpr int leaf(int index, int width) { return add(Node::argument(type_, width, index)); }
  constexpr int number() { return leaf(next_number_++, 1); }

  // The later uses of a function's argument leave their leaves unused.
  constexpr int array(bool differentiated, int position = none) {
    for (const Use& earlier : uses_) {
      if (position == none || earlier.position != position) continue;
      const int node = earlier.node;
      uses_.push({});
      return node;
    }
    int node = leaf(uses_.size(), stream_width);
    // In a node of its own, the contributions to its gradient meet before they are stored.
    if (differentiated && position != none) node = add_map<ops::Copy>(*this, {node});
    uses_.push({differentiated, position, node});
    return node;
  }

  // Each leaf's gradient is stored, and not added to memory, where the leaves of one array would
  // wait for each other.
  constexpr void store_gradients(int root, Adjoint seed) {
    add_gradients(*this, root, seed,
                  [&](int index) { return index < uses_.size() && uses_[index].differentiated; });
    List<bool> reached(uses_.size());
    for (int id = 0; id < size(); ++id) {
      const Node node = (*this)[id];
      if (node.kind != Kind::accumulate) continue;
      reached[node.target() - 1] = true;
      replace(id, Node::output(node.target(), node.in[0]));
    }
    for (int index = 0; index < uses_.size(); ++index) {
      if (!uses_[index].differentiated || reached[index]) continue;
      add_result(Node::output(index + 1, widen(literal(0, type_), stream_width)));
    }
  }

 private:
  struct Use {
    bool differentiated = false;
    int position = none;
    int node = none;
  };

  Type type_;
  int next_number_;
  List<Use> uses_;
};

// The adjoint that a pass starts from.
enum class Seed : unsigned char { absent, one, number, array };

// Target 0 is the value, and target i + 1 the gradient of array i.
template <class E, bool WritesValue, Seed From>
struct ArrayProgram {
  using T = typename E::value_type;
  static constexpr Mode mode = Mode::stream;
  static constexpr int fusion_limit = CpuTuning::most_fused_over_arrays;
  static constexpr Spaces spaces{E::arrays + 1 + E::numbers,
                                 From == Seed::absent ? 1 : 1 + E::arrays};
  static constexpr std::array<int, 1> target_widths{};

  struct Tracing {
    template <int Capacity>
    static constexpr Graph<Capacity> run() {
      StreamGraph graph(type_of<T>, E::arrays);
      const int root = graph.widen(E::template intern<typename E::Function>(graph), stream_width);
      if (WritesValue) graph.add_result(Node::output(value_target, root));
      if (From != Seed::absent) {
        Adjoint seed{From == Seed::one
                         ? graph.literal(1, type_of<T>)
                         : graph.leaf(E::arrays, From == Seed::array ? stream_width : 1)};
        // An adjoint of 0 may come from a branch that an outer pass rejected.
        if (From == Seed::array) seed.taken = seed.value;
        graph.store_gradients(root, seed);
      }
      return freeze<Capacity>(graph);
    }
  };

  static constexpr const auto& graph = Frozen<Tracing, 96>::graph;
  using Sound = std::bool_constant<is_sound<graph.error>()>;  // An alias is never lazy.
};

}  // namespace fg::detail
