// Summarises the kernels of a lowered graph.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "fusegrad/core/names.hpp"
#include "fusegrad/cpu/lower.hpp"
#include "fusegrad/inspect/plan.hpp"

namespace fg::detail::inline FG_ISA {

template <class P, int Id>
constexpr std::string_view name_of_node() {
  constexpr Node node = P::graph.nodes[Id];
  if constexpr (node.kind == Kind::map) {
    return operation_name<OperationOf<node.bits>>();
  } else {
    return {};
  }
}

// A plan's tables, without its type.
struct PlanView {
  Nodes graph;
  FusionView fusion;
  const Placement* places;
  const std::string_view* names;  // by node, for a map
  Mode mode;
};

template <class Function>
PlanView view_of_plan() {
  using P = Passes<Function>;
  static constexpr auto names = []<int... Id>(std::integer_sequence<int, Id...>) {
    return std::array<std::string_view, P::size>{name_of_node<P, Id>()...};
  }(std::make_integer_sequence<int, P::size>{});
  return {P::graph, P::fusion, P::memory.of, names.data(), Function::mode};
}

// A template, so that only its users compile it.
template <class Summary = Plan::Kernel>
class Describer {
 public:
  explicit Describer(const PlanView& plan) : plan_(plan), nodes_(plan.graph.at) {}

  void append_to(std::vector<Summary>& kernels) const {
    std::vector<std::size_t> position(plan_.fusion.count);
    for (int group = 0; group < plan_.fusion.count; ++group) {
      position[group] = kernels.size();
      if (plan_.fusion.groups[group].head == Kind::end_loop) continue;
      Summary& kernel = kernels.emplace_back(describe(group));
      for (std::size_t& earlier : kernel.reads) earlier = position[earlier];
    }
  }

 private:
  static std::string snake_case(std::string_view name) {
    std::string words;
    for (const char c : name) {
      const bool capital = c >= 'A' && c <= 'Z';
      if (capital && !words.empty()) words += '_';
      words += capital ? static_cast<char>(c - 'A' + 'a') : c;
    }
    return words;
  }

  std::size_t width_of(int id) const { return plan_.mode == Mode::stream ? 1 : nodes_[id].width; }
  std::size_t bytes_of(int id) const { return width_of(id) * size_of(nodes_[id].type); }

  std::string name_of(int id) const {
    const Node& node = nodes_[id];
    switch (node.kind) {
      case Kind::map:
        return snake_case(plan_.names[id]);
      case Kind::product: {
        const int depth = nodes_[node.in[1]].width / node.columns();
        return message_of("product ", node.width / node.columns(), "x", depth,
                          node.columns() > 1 ? message_of("x", node.columns()) : "");
      }
      case Kind::accumulate_outer:
        return message_of("matrix gradient ", node.width / node.columns(), "x",
                          nodes_[node.in[1]].width / node.columns());
      case Kind::row:
      case Kind::series_row:
        return "read a row";
      case Kind::noise:
        return "noise";
      case Kind::identity:
        return "identity";
      case Kind::convert:
        return "cast";
      case Kind::insert:
        return "concat";
      case Kind::sum:
        return "sum";
      case Kind::maximum:
        return "max";
      case Kind::gather:
        return "index";
      case Kind::scatter:
        return "scatter";
      case Kind::transpose:
        return "transpose";
      case Kind::cumulate:
        return "cumsum";
      case Kind::loop:
        return node.is_reversed_loop() ? "scan, backwards:" : "scan:";
      case Kind::state:
        return "first state";
      case Kind::carry:
        return "state";
      case Kind::next:
        return "next state";
      case Kind::record:
        return "record";
      case Kind::accumulate:
      case Kind::accumulate_at:
        return "accumulate";
      default:
        return "write";
    }
  }

  std::size_t flops_of(int id) const {
    const Node& node = nodes_[id];
    switch (node.kind) {
      case Kind::map:
        return node.bits == key_of<ops::Copy> ? 0 : width_of(id);
      case Kind::product:
      case Kind::accumulate_outer:
        return 2 * width_of(id) * width_of(node.in[1]) / node.columns();
      case Kind::sum:
      case Kind::maximum:
      case Kind::cumulate:
      case Kind::accumulate:
      case Kind::accumulate_at:
        return width_of(node.in[0]);
      default:
        return 0;
    }
  }

  std::size_t bytes_written_by(int id) const {
    const Node& node = nodes_[id];
    if (node.kind == Kind::insert || node.kind == Kind::record) return bytes_of(node.in[1]);
    if (node.kind == Kind::accumulate_outer)
      return flops_of(id) / 2 / node.columns() * size_of(node.type);
    return node.is_result() || is_sink(node.kind) || plan_.places[id].stored ? bytes_of(id) : 0;
  }

  // The groups that write what a node names.
  void note_writers(int id, int reader, std::vector<std::size_t>& reads) const {
    const Node& node = nodes_[id];
    const int group = plan_.fusion.group_of[id];
    if (group != none && group < reader &&
        std::find(reads.begin(), reads.end(), group) == reads.end())
      reads.push_back(group);
    if (node.in[0] != none && (node.kind == Kind::slice || node.kind == Kind::insert))
      note_writers(node.in[0], reader, reads);
    for (int writer = 0; node.kind == Kind::final && writer < id; ++writer) {
      if (nodes_[writer].writes_state() && state_of(nodes_, writer) == node.in[0])
        note_writers(writer, reader, reads);
    }
  }

  Summary describe(int index) const {
    const Group& group = plan_.fusion.groups[index];
    Summary kernel;
    kernel.backward = group.backward;
    kernel.width = plan_.mode == Mode::stream ? 1 : group.width;
    kernel.runs = plan_.mode == Mode::one_sample || group.level == Level::once ? "once"
                  : group.level == Level::per_tile                             ? "each tile"
                                                                               : "each sample";
    for (int scope = nodes_[group.first].scope; scope != none; scope = nodes_[scope].scope)
      ++kernel.loop_depth;
    std::vector<int> loaded;
    for (int id = group.first; id != none; id = plan_.fusion.following[id]) {
      const Node& node = nodes_[id];
      kernel.operations += message_of(id == group.first ? "" : ", ", name_of(id));
      kernel.flops += flops_of(id);
      kernel.bytes += bytes_written_by(id) +
                      (node.kind == Kind::row || node.kind == Kind::series_row ? bytes_of(id) : 0);
      if (!node.is_result()) kernel.scratch_bytes += bytes_written_by(id);
      for (int i = 0; i < 3; ++i) {
        const int operand = node.in[i];
        if (!reads_operand(node, i) || plan_.fusion.group_of[operand] == index ||
            nodes_[operand].kind == Kind::literal)
          continue;
        if (std::find(loaded.begin(), loaded.end(), operand) != loaded.end()) continue;
        loaded.push_back(operand);
        const bool is_number = plan_.mode == Mode::stream && nodes_[operand].width == 1;
        if (!is_number)
          kernel.bytes += node.kind == Kind::gather && i == 0 ? bytes_of(id) : bytes_of(operand);
        note_writers(operand, index, kernel.reads);
      }
    }
    return kernel;
  }

  PlanView plan_;
  const Node* nodes_;
};

}  // namespace fg::detail::inline FG_ISA
