// Decides where each value of a graph lives in C: in a loop's scalar, an array, or a tape.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "fusegrad/cpu/runner.hpp"
#include "fusegrad/graph/arrange.hpp"
#include "fusegrad/io/c_weights.hpp"

namespace fg::detail::inline FG_ISA {

// The leaves of the graph are the model's, and then the input.
template <class Leaf = Entry>
class CStorage {
 public:
  struct Value : Node {
    int head = none;           // the first node of the C loop that computes it
    bool is_shared = false;    // read outside that loop
    bool is_taped = false;     // read by the reversal of a scan
    bool is_reversed = false;  // a scan that has one
    std::string name{};
  };

  std::vector<Value> values;
  CWeights<> weights;
  bool reads_input = false;

  CStorage(const std::string& function, Nodes traced, const std::vector<Leaf>& leaves)
      : weights(function), leaves_(leaves) {
    const Arrangement arranged(traced, Mode::batch);  // Nothing is packed in this mode.
    for (const Node& node : arranged.nodes()) {
      values.push_back({node});
      if (node.is_reversed_loop()) values[node.in[0]].is_reversed = true;
    }
    join_loops();
    for (int id = 0, named = 0; id < size(); ++id) {
      Value& value = values[id];
      if (value.kind == Kind::argument) {
        value.name = name_of_leaf(id);
      } else if (value.kind == Kind::loop || owns_memory(id)) {
        value.name = message_of(value.kind == Kind::loop ? "t" : "v", named++);
      }
      for (const int operand : value.in) note_read(operand, id);
    }
  }

  int size() const { return static_cast<int>(values.size()); }

  // Each element follows from its position alone.
  static bool is_formula(const Node& node) {
    return node.kind == Kind::identity || (node.kind >= Kind::map && node.kind <= Kind::transpose &&
                                           node.kind != Kind::slice && node.kind != Kind::insert);
  }
  bool is_step_number(int id) const {
    return values[id].kind == Kind::carry && values[values[id].in[0]].kind == Kind::loop;
  }
  bool owns_memory(int id) const {
    const Node& node = values[id];
    return is_formula(node) || node.kind == Kind::cumulate || node.kind == Kind::state ||
           (node.kind == Kind::carry && !is_step_number(id)) ||
           (node.kind == Kind::insert && node.in[0] == none);
  }
  bool is_scalar(int id) const {
    return values[id].width == 1 || (is_formula(values[id]) && !values[id].is_shared);
  }

  bool lies_in_input(int id) const { return values[owner_of(id)].name == "in"; }

  // Element `index` of a value, or its only one.
  std::string at(int id, const std::string& index) const {
    const Value& value = values[id];
    if (value.kind == Kind::literal) {
      const std::string text = c_literal(value.literal(), value.type);
      return text[0] == '-' ? "(" + text + ")" : text;
    }
    if (is_step_number(id)) return values[value.in[0]].name;
    if (value.kind == Kind::slice) {
      const std::string first = message_of(value.attribute);
      return at(value.in[0], value.width == 1 || index == "0" ? first
                             : first == "0"                   ? index
                                                              : first + " + " + index);
    }
    if (const int owner = owner_of(id); owner != id) return at(owner, index);
    const std::string whole = value.name + tape_brackets(id, false);
    if (value.name == "in") return "in[" + (value.width == 1 ? "0" : index) + "]";
    return is_scalar(id) ? whole : whole + "[" + index + "]";
  }

  std::string declaration(int id) const {
    const Value& value = values[id];
    return message_of(c_type(value.type), " ", value.name, tape_brackets(id, true),
                      is_scalar(id) ? "" : message_of("[", value.width, "]"));
  }

  // Of a scan with a reversal. Its tape has no heap to grow on.
  Index fixed_steps(int loop) const {
    int id = values[loop].in[0];
    while (values[id].kind == Kind::map && values[id].bits == key_of<ops::Copy>)
      id = values[id].in[0];
    const Node& count = values[id];
    if (values[loop].attribute == forward_loop) {
      if (count.kind == Kind::literal || count.kind == Kind::argument) {
        const Leaf* leaf = count.kind == Kind::argument ? &leaves_[count.attribute] : nullptr;
        const auto steps = leaf != nullptr ? static_cast<Index>(leaf->encoding.bits_at(leaf->data))
                                           : static_cast<Index>(count.literal());
        check_differentiated_steps(steps);
        return steps;
      }
    }
    fail("export_c: a gradient through a checkpointed_scan, or through a scan whose step count is ",
         "computed, needs the heap; use a scan whose count is a constant or a member of the model");
  }

 private:
  int owner_of(int id) const {
    const Node& node = values[id];
    const bool is_view = node.kind == Kind::slice || node.kind == Kind::final ||
                         (node.kind == Kind::insert && node.in[0] != none);
    return is_view ? owner_of(node.in[0]) : id;
  }

  // An element-wise node joins the loop before it, unless it reads other elements of that loop's.
  void join_loops() {
    for (int id = 0, head = none; id < size(); ++id) {
      Value& value = values[id];
      if (value.kind == Kind::literal || value.kind == Kind::argument || value.kind == Kind::slice)
        continue;
      const bool joins = head != none && (value.kind == Kind::map || value.kind == Kind::convert) &&
                         value.width == values[head].width &&
                         std::none_of(value.in, value.in + 3, [&](int operand) {
                           return operand != none && values[operand].head != head &&
                                  values[owner_of(operand)].head == head;
                         });
      value.head = head = joins ? head : is_formula(value) ? id : none;
    }
  }

  void note_read(int operand, int reader) {
    if (operand == none || !owns_memory(owner_of(operand))) return;
    Value& owner = values[owner_of(operand)];
    if (values[reader].head != owner.head) owner.is_shared = true;
    int scope = values[reader].scope;
    while (scope != owner.scope && scope != none) scope = values[scope].scope;
    if (scope != owner.scope) owner.is_taped = true;
  }

  // One index for each enclosing scan that is reversed: its step, or its number of steps.
  std::string tape_brackets(int id, bool sizes) const {
    std::string brackets;
    for (int loop = values[id].scope; values[id].is_taped && loop != none;
         loop = values[loop].scope) {
      if (!values[loop].is_reversed) continue;
      const std::string index =
          sizes ? message_of((std::max)(fixed_steps(loop), Index{1})) : values[loop].name;
      brackets.insert(0, "[" + index + "]");
    }
    return brackets;
  }

  // A Linear's weight is written by rows, as PyTorch has it and as flash memory is read fastest.
  std::string name_of_leaf(int id) {
    if (static_cast<std::size_t>(values[id].attribute) == leaves_.size()) {
      reads_input = true;
      return "in";
    }
    const Leaf& leaf = leaves_[values[id].attribute];
    const auto can_turn = [&](const Node& user) {
      if (std::find(user.in, user.in + 3, id) == user.in + 3) return true;
      return user.kind == Kind::product && user.in[1] != id && user.attribute == input_major &&
             static_cast<std::size_t>(user.width / user.columns()) == leaf.shape[0];
    };
    const bool turns = leaf.column_major && std::all_of(values.begin(), values.end(), can_turn);
    for (Node& user : values) {
      if (turns && user.in[0] == id) user.attribute = output_major;
    }
    return weights.add(leaf, values[id].type, turns);
  }

  const std::vector<Leaf>& leaves_;
};

}  // namespace fg::detail::inline FG_ISA
