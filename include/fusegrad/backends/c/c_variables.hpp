// Gives a C name to each address of a plan.
#pragma once

#include <algorithm>
#include <concepts>
#include <string>
#include <vector>

#include "fusegrad/backends/c/c_file.hpp"
#include "fusegrad/compiler/plan/view.hpp"

namespace fg::detail {

// Index arithmetic, without the terms that change nothing.
FG_LAZY std::string plus(const std::string& a, const std::string& b) {
  return a == "0" ? b : b == "0" ? a : a + " + " + b;
}

std::string times(const std::string& index, std::integral auto factor) {
  return index == "0" || factor == 1 ? index : message_of(index, " * ", factor);
}

std::string over(const std::string& index, std::integral auto divisor) {
  return index == "0" || divisor == 1 ? index : message_of(index, " / ", divisor);
}

std::string modulo(const std::string& index, std::integral auto divisor) {
  return index == "0" || divisor == 1 ? "0" : message_of(index, " % ", divisor);
}

// The plan's leaves are the model's, and then the input.
FG_LAZY class CVariables {
 public:
  // One for each block of the plan's memory, and each type that it holds there.
  struct Variable {
    Address address;
    Type type;
    int width;
    std::string name;
    std::string steps{}, step_counts{};  // of a tape: brackets for each scan that is reversed
    bool is_turned = false;              // a column-major matrix that is written by rows
  };

  std::vector<Variable> locals;
  int outputs = 0;

  CVariables(CFile<>& file, const PlanView& plan, const char* input)
      : file_(file), plan_(plan), nodes_(plan.graph.at), leaves_(file.leaves) {
    for (int id = 0; id < plan.graph.size; ++id) {
      const Node& node = nodes_[id];
      if (node.kind == Kind::argument) add_leaf(id, input);
      if (plan.places[id].stored && node.kind != Kind::loop) add_local(id);
      if (node.kind == Kind::output) outputs += node.width;
    }
  }

  // Element `index` of what an instruction names, or its only one.
  std::string at(int position, const std::string& index = "0") const {
    const int id = plan_.instructions[position].node;
    const Node& node = nodes_[id];
    if (node.kind == Kind::loop) return step_of(id);
    const std::string own = node.width == 1 ? "0" : index;
    if (node.is_result())
      return message_of("out[", plus(message_of(first_output(node.target())), own), "]");
    const Variable& variable = find(position);
    const int first =
        (plan_.addresses[position].offset - variable.address.offset) / size_of(node.type);
    const std::string whole = variable.name + variable.steps;
    return variable.width == 1 ? whole : whole + "[" + plus(message_of(first), own) + "]";
  }

  const Variable& find(int position) const {
    const auto [space, offset] = plan_.addresses[position];
    const Type type = nodes_[plan_.instructions[position].node].type;
    const bool is_leaf = space != Spaces::scratch && space < plan_.spaces.target(0);
    const Variable* found = is_leaf ? arguments_.data() : locals.data();
    while (found->address.space != space || found->type != type || offset < found->address.offset ||
           offset >= found->address.offset + found->width * size_of(type)) {
      ++found;
    }
    return *found;
  }

  // Whether a node multiplies by a matrix of the model's that is large enough for panels.
  bool takes_panels(const Node& node) const {
    if (node.kind != Kind::product) return false;
    const Node& left = nodes_[node.in[0]];
    return left.kind == Kind::argument && static_cast<std::size_t>(left.leaf()) < leaves_.size() &&
           left.width >= 48 && node.width / node.columns() >= 4;
  }

  // A reversed loop counts in the variable of its forward loop.
  std::string step_of(int loop) const {
    return message_of(
        "t", plan_.places[nodes_[loop].is_reversed_loop() ? nodes_[loop].in[0] : loop].loop_number);
  }

  bool has_reversal(int loop) const {
    return any_node(
        [&](const Node& other) { return other.is_reversed_loop() && other.in[0] == loop; });
  }

  // Of a scan with a reversal. Its tape has no heap to grow on.
  Index fixed_steps(int loop) const {
    int id = nodes_[loop].in[0];
    while (nodes_[id].applies<ops::Copy>()) id = nodes_[id].in[0];
    const Node& count = nodes_[id];
    const Entry* leaf = count.kind == Kind::argument ? &leaves_[count.leaf()] : nullptr;
    if (nodes_[loop].loop_kind() == recomputed_loop ||
        (leaf == nullptr && count.kind != Kind::literal)) {
      fail("export_c: a gradient through a checkpointed_scan, or through a scan whose step count ",
           "is computed, needs the heap; use a scan whose count is a constant or a member of the ",
           "model");
    }
    const auto steps = leaf != nullptr ? static_cast<Index>(leaf->encoding.bits_at(leaf->data))
                                       : static_cast<Index>(count.number());
    check_differentiated_steps(steps);
    return steps;
  }

 private:
  bool any_node(auto test) const { return std::any_of(nodes_, nodes_ + plan_.graph.size, test); }

  // The plan may compute the outputs in any order.
  int first_output(int target) const {
    int first = 0;
    for (int id = 0; id < plan_.graph.size; ++id) {
      if (nodes_[id].kind == Kind::output && nodes_[id].target() < target)
        first += nodes_[id].width;
    }
    return first;
  }

  // A small Linear's weight is written by rows, as PyTorch has it and as flash memory is read
  // fastest.
  void add_leaf(int id, const char* input) {
    const Node& node = nodes_[id];
    Variable& variable =
        arguments_.emplace_back(Variable{plan_.places[id].address, node.type, node.width, input});
    if (static_cast<std::size_t>(node.leaf()) == leaves_.size()) {
      variable.width = (std::max)(node.width, 2);  // Even one number comes by a pointer.
      return;
    }
    const auto reads_it = [&](const Node& user) {
      return std::count(user.in + (takes_panels(user) ? 1 : 0), user.in + most_operands, id) > 0;
    };
    if (!any_node(reads_it)) return;
    const Entry& leaf = leaves_[node.leaf()];
    variable.is_turned =
        leaf.column_major && !any_node([&](const Node& user) {
          if (!reads_it(user)) return false;
          return user.kind != Kind::product || user.in[1] == id ||
                 user.left_major() != input_major ||
                 static_cast<std::size_t>(user.width / user.columns()) != leaf.shape[0];
        });
    variable.name = file_.weights.add(leaf, file_.written(node.type), variable.is_turned);
  }

  void add_local(int id) {
    const Node& node = nodes_[id];
    const Address address = plan_.places[id].address;
    for (Variable& known : locals) {
      if (known.address != address || known.type != node.type) continue;
      known.width = (std::max)(known.width, node.width);
      return;
    }
    Variable& own = locals.emplace_back(
        Variable{address, node.type, node.width, message_of("v", locals.size())});
    for (int loop = node.scope; address.space != Spaces::scratch && loop != none;
         loop = nodes_[loop].scope) {
      if (!has_reversal(loop)) continue;
      own.steps.insert(0, message_of("[", step_of(loop), "]"));
      own.step_counts.insert(0, message_of("[", (std::max)(fixed_steps(loop), Index{1}), "]"));
    }
  }

  CFile<>& file_;
  const PlanView& plan_;
  const Node* nodes_;
  const std::vector<Entry>& leaves_;
  std::vector<Variable> arguments_;
};

}  // namespace fg::detail
