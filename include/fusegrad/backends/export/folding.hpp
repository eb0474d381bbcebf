// Constant folding: what depends on a model's numbers alone is computed when the model is exported.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "fusegrad/backends/export/exported_model.hpp"

namespace fg::detail {

// Finds the values at which work on constant leaves meets the rest.
class ConstantValues {
 public:
  List<int> values;
  List<int> sources;  // for each node, the first leaf that it depends on, or none

  constexpr ConstantValues(Nodes graph, auto is_constant_leaf)
      : sources(graph.size), graph_(graph), varies_(graph.size), live_(graph.size) {
    for (int id = 0; id < graph.size; ++id) {
      const Node& node = graph.at[id];
      varies_[id] = node.kind == Kind::argument && !is_constant_leaf(node.leaf());
      sources[id] = node.kind == Kind::argument ? node.leaf() : none;
      for (int i = 0; i < (node.is_alias() ? 1 : most_operands); ++i) {
        if (node.in[i] == none) continue;
        varies_[id] = varies_[id] || varies_[node.in[i]];
        if (sources[id] == none) sources[id] = sources[node.in[i]];
      }
      for (int loop = node.scope; varies_[id] && loop != none; loop = graph.at[loop].scope)
        varies_[loop] = true;
    }
    mark_live();
  }

 private:
  constexpr bool is_ones(int id) const {
    return graph_.at[id].applies<ops::Copy>() &&
           graph_.at[graph_.at[id].in[0]].kind == Kind::literal;
  }

  // A view costs nothing, and a broadcast would only take more memory.
  constexpr bool folds(int id) const {
    const Node& node = graph_.at[id];
    if (varies_[id] || node.scope != none || node.is_alias() || node.applies<ops::Copy>())
      return false;
    if (node.kind == Kind::insert) return node.first() + graph_.at[node.in[1]].width == node.width;
    if (node.kind == Kind::product) return !is_ones(node.in[0]) && !is_ones(node.in[1]);
    const bool computes = node.lies(Home::own) && node.in[0] != none;
    return node.kind == Kind::final ||
           (computes && node.kind != Kind::loop && node.kind != Kind::state);
  }

  constexpr bool is_needed(int id) const {
    const Node& node = graph_.at[id];
    if (node.kind == Kind::end_loop || node.kind == Kind::stop) return live_[node.in[0]];
    return node.writes_state() ? live_[state_of(graph_.at, id)] : node.is_result();
  }

  constexpr void mark_live() {
    const List<bool> seen(graph_.size);
    for (bool again = true; std::exchange(again, false);) {
      for (int id = graph_.size; id-- > 0;) {
        if (seen.at[id] || (!live_[id] && !is_needed(id))) continue;
        const Node& node = graph_.at[id];
        seen.at[id] = live_[id] = true;
        if (folds(id)) {
          values.push(id);
          continue;
        }
        for (int i = 0; i < (node.is_alias() ? 1 : most_operands); ++i) {
          if (node.in[i] != none) live_[node.in[i]] = true;
        }
        if (node.scope != none) live_[node.scope] = again = true;
      }
    }
  }

  Nodes graph_;
  List<bool> varies_, live_;
};

template <class Program>
struct Unfolded {
  using Rest = Program;
};

// A program whose leaves are the model's, then the folded values, and then the inputs. Trained
// parameters count as constants only with `All`.
template <class Program, class Model, bool All>
struct Folded {
  static constexpr int own = census<Model>.leaves;

  static constexpr ConstantValues find() {
    Nodes given = Program::graph;
    return {given,
            [](int leaf) { return leaf < own && (All || trained_widths<Model>[leaf] == 0); }};
  }

  static constexpr int count = find().values.size();

  static constexpr auto list_values() {
    const ConstantValues found = find();
    std::array<FoldedValue, count + 1> list{};
    for (int i = 0; i < count; ++i) {
      const int id = found.values[i];
      const Node& node = Program::graph.nodes[id];
      const bool is_cast =
          node.kind == Kind::convert && Program::graph.nodes[node.in[0]].kind == Kind::argument;
      list[i] = {id, node.type, node.width, found.sources[id], is_cast};
    }
    return list;
  }

  static constexpr auto values = list_values();

  // With `Before`, the graph gives the folded values. Otherwise it takes them.
  template <bool Before>
  struct Part {
    static constexpr Mode mode = Mode::one_sample;
    static constexpr Spaces spaces{Before ? own : Program::spaces.leaves + count,
                                   Before ? count : Program::spaces.targets};
    static constexpr std::array<int, 1> target_widths{};

    struct Pass {
      template <int Capacity>
      static constexpr Graph<Capacity> run() {
        Nodes given = Program::graph;
        List<Node> nodes(0, given.size);
        for (int id = 0; id < given.size; ++id) {
          Node node = given.at[id];
          if (node.kind == Kind::argument && node.leaf() >= own)
            node = Node::argument(node.type, node.width, node.leaf() + count);
          if (Before && node.is_result()) node.set_target(none);
          nodes.push(node);
        }
        for (int i = 0; i < count && !Before; ++i)
          nodes[values[i].node] = Node::argument(values[i].type, values[i].width, own + i);
        Builder builder(Nodes(nodes.begin(), nodes.size()));
        for (int i = 0; i < count && Before; ++i)
          builder.add_result(Node::output(i, values[i].node));
        return freeze<Capacity>(builder);
      }
    };

    static constexpr const auto& graph = Frozen<Pass, Program::graph.size + count>::graph;
  };

  using Rest = std::conditional_t<(count > 0), Part<false>, Program>;

  // Adds the folded values to the leaves.
  FG_PER_ISA static void compute([[maybe_unused]] const Model& model,
                                 [[maybe_unused]] ExportedLeaves& leaves) {
    if constexpr (count > 0) {
      std::array<Target, count> targets;
      for (int i = 0; i < count; ++i) targets[i].data = add_folded(leaves, values[i]);
      BackEnd<Team>(Team{}).template run<Part<true>>(targets.data(), model);
    }
  }
};

}  // namespace fg::detail
