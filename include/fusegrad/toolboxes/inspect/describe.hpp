// Summarises the kernels of a lowered graph.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/compiler/plan/view.hpp"
#include "fusegrad/toolboxes/inspect/plan.hpp"

namespace fg::detail {

FG_FUNC void describe_kernels(const PlanView& plan, const OperationText* texts, Mode mode,
                              std::vector<Plan::Kernel>& kernels);

// Appends to the list.
template <class P>
void describe_kernels_of(std::vector<Plan::Kernel>& kernels) {
  describe_kernels(view_of<P>(), texts_of<P>.data(), P::mode, kernels);
}

#if !defined(FG_COMPILED) || defined(FG_SRC_INSPECT)
FG_LAZY class Describer {
 public:
  Describer(const PlanView& plan, const OperationText* texts, Mode mode)
      : plan_(plan), nodes_(plan.graph.at), texts_(texts), mode_(mode) {}

  void append_to(std::vector<Plan::Kernel>& kernels) const {
    std::vector<std::size_t> position(plan_.fusion.count);
    for (int group = 0; group < plan_.fusion.count; ++group) {
      position[group] = kernels.size();
      if (plan_.fusion.groups[group].head == Kind::end_loop) continue;
      Plan::Kernel& kernel = kernels.emplace_back(describe(group));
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

  std::size_t width_of(int id) const { return mode_ == Mode::stream ? 1 : nodes_[id].width; }
  std::size_t bytes_of(int id) const { return width_of(id) * size_of(nodes_[id].type); }

  std::string name_of(int id) const {
    const Node& node = nodes_[id];
    if (node.kind == Kind::map) return snake_case(texts_[id].name);
    if (node.is_reversed_loop()) return "scan, backwards:";
    if (node.traits().work != Work::product) return node.traits().name;
    const int columns = node.columns();
    return message_of(node.traits().name, " ", node.width / columns, "x",
                      nodes_[node.in[1]].width / columns,
                      columns > 1 && !node.is_result() ? message_of("x", columns) : "");
  }

  std::size_t flops_of(int id) const {
    const Node& node = nodes_[id];
    switch (node.traits().work) {
      case Work::result:
        return node.applies<ops::Copy>() ? 0 : width_of(id);
      case Work::operand:
        return width_of(node.in[0]);
      case Work::product:
        return 2 * width_of(id) * width_of(node.in[1]) / node.columns();
      case Work::elimination:
        return 2 * static_cast<std::size_t>(operations_of(plan_.graph, node));
      case Work::unknown:
      case Work::nothing:
        break;
    }
    return 0;
  }

  std::size_t bytes_written_by(int id) const {
    const Node& node = nodes_[id];
    if (node.kind == Kind::insert || node.kind == Kind::record) return bytes_of(node.in[1]);
    if (node.is_result() && node.traits().work == Work::product)
      return flops_of(id) / 2 / node.columns() * size_of(node.type);
    return node.is_result() || node.is(Form::sink) || plan_.places[id].stored ? bytes_of(id) : 0;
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

  Plan::Kernel describe(int index) const {
    const Group& group = plan_.fusion.groups[index];
    Plan::Kernel kernel;
    kernel.backward = group.backward;
    kernel.width = mode_ == Mode::stream ? 1 : group.width;
    kernel.runs = is_single(mode_) || group.level == Level::once ? "once"
                  : group.level == Level::per_tile               ? "each tile"
                                                                 : "each sample";
    for (int scope = nodes_[group.first].scope; scope != none; scope = nodes_[scope].scope)
      ++kernel.loop_depth;
    std::vector<int> loaded;
    for (int id = group.first; id != none; id = plan_.fusion.following[id]) {
      const Node& node = nodes_[id];
      kernel.operations += message_of(id == group.first ? "" : ", ", name_of(id));
      kernel.flops += flops_of(id);
      kernel.bytes +=
          bytes_written_by(id) + (node.traits().access == reads_view ? bytes_of(id) : 0);
      if (!node.is_result()) kernel.scratch_bytes += bytes_written_by(id);
      for (int i = 0; i < most_operands; ++i) {
        const int operand = node.in[i];
        if (!node.reads_operand(i) || plan_.fusion.group_of[operand] == index ||
            nodes_[operand].kind == Kind::literal)
          continue;
        if (std::find(loaded.begin(), loaded.end(), operand) != loaded.end()) continue;
        loaded.push_back(operand);
        const bool is_number = mode_ == Mode::stream && nodes_[operand].width == 1;
        if (!is_number)
          kernel.bytes += node.kind == Kind::gather && i == 0 ? bytes_of(id) : bytes_of(operand);
        note_writers(operand, index, kernel.reads);
      }
    }
    return kernel;
  }

  PlanView plan_;
  const Node* nodes_;
  const OperationText* texts_;
  Mode mode_;
};

FG_FUNC void describe_kernels(const PlanView& plan, const OperationText* texts, Mode mode,
                              std::vector<Plan::Kernel>& kernels) {
  Describer<>(plan, texts, mode).append_to(kernels);
}
#endif

}  // namespace fg::detail
