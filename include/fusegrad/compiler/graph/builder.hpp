// Adds nodes to a graph. Equal nodes are shared, and each is placed in the outermost loop that
// can compute it.
#pragma once

#include <bit>
#include <cstdint>

#include "fusegrad/compiler/graph/graph.hpp"

namespace fg::detail {

constexpr void copy_adjoint(Builder& /*builder*/, int /*node*/, int adjoint, int* operands) {
  operands[0] = adjoint;
}

constexpr Node copy_node(Type type, int width, int operand) {
  Node node = Node::map(type, width, key_of<ops::Copy>, true);
  node.in[0] = operand;
  node.rule = copy_adjoint;
  return node;
}

// The order in which derivatives visit the nodes. See compiler/graph/order.hpp.
enum class NodeOrder : unsigned char { as_traced, by_graph };

class Builder {
 public:
  constexpr Builder() = default;
  constexpr explicit Builder(NodeOrder order) : order_(order) {}
  constexpr explicit Builder(Nodes existing, NodeOrder order = NodeOrder::as_traced)
      : nodes_(0, 4 * existing.size), chain_(0, 4 * existing.size), order_(order) {
    for (int id = 0; id < existing.size; ++id) {
      const Node& node = existing.at[id];
      chain_.push(std::exchange(buckets_.at[node.digest() % bucket_count], nodes_.push(node) + 1));
      has_loops_ = has_loops_ || node.kind == Kind::loop;
    }
  }

  constexpr const Node& operator[](int id) const { return nodes_.at[id]; }
  constexpr const List<Node>& nodes() const { return nodes_; }
  constexpr Nodes graph() const { return {nodes_.begin(), nodes_.size()}; }
  constexpr int size() const { return nodes_.size(); }
  constexpr NodeOrder node_order() const { return order_; }

  constexpr TraceError error() const { return error_; }
  constexpr void report(TraceError error) {
    if (error_ == TraceError::none) error_ = error;
  }
  constexpr void restore_error(TraceError earlier) { error_ = earlier; }

  // See compiler/autodiff/solver_tangents.hpp, which only a loop can need.
  constexpr void mark_differentiated(const List<bool>& active, int first = 0) {
    if (!has_loops_ && order_ == NodeOrder::as_traced) return;
    for (int id = first; id < active.size(); ++id)
      nodes_.at[id].differentiated = nodes_.at[id].differentiated || active.at[id];
  }

  // Marks the nodes that follow as parts of a derivative, or not. Returns the earlier setting.
  constexpr bool mark_backward(bool backward) { return std::exchange(backward_, backward); }

  // Returns an equal node if there is one.
  constexpr int add(Node node) {
    node.scope = has_loops_ ? scope_for(node.in, most_operands) : none;
    int& latest = buckets_.at[node.digest() % bucket_count];
    int link = latest;
    while (link != 0 &&
           (nodes_.at[link - 1].in[0] != node.in[0] || !nodes_.at[link - 1].computes_same(node)))
      link = chain_.at[link - 1];
    if (link != 0) {
      // Whichever came first, a value that a derivative shares is the function's own.
      if (order_ == NodeOrder::by_graph && !backward_) nodes_.at[link - 1].backward = false;
      return link - 1;
    }
    node.backward = backward_, chain_.push(latest);
    return (latest = nodes_.push(node) + 1) - 1;
  }

  // For nodes that own memory or have an effect: never shared, and never moved out of `scope`.
  constexpr int add_distinct(Node node, int scope) {
    node.scope = scope;
    node.backward = backward_;
    chain_.push(0);
    return nodes_.push(node);
  }

  constexpr int add_result(Node result) {
    result.type = nodes_[result.in[0]].type;
    result.width = nodes_[result.in[0]].width;
    scope_for(result.in, most_operands);
    return add_distinct(result, loop_);
  }

  // A trajectory's results learn their target after they are added.
  constexpr void send_to(int result, int target) { nodes_[result].set_target(target); }
  constexpr void send_to_view(int result, int leaf) {
    send_to(result, leaf);
    nodes_[result].set_columns(0);
  }

  // The point of a derivative is a node of its own. Shared with an equal value, it would draw that
  // value's uses into the derivative.
  constexpr int open_variable(int value) {
    const Node from = nodes_[stored(value)];
    ++open_variables_;
    return add_distinct(copy_node(from.type, from.width, stored(value)), loop_);
  }

  // Once its derivative is taken, it needs no memory of its own.
  constexpr void close_variable(int variable) {
    replace(variable, Node::slice({}, 0, nodes_[variable].in[0], 0));
    --open_variables_;
  }

  // What is added now is differentiated once for each open variable, and once for a gradient.
  constexpr int highest_order() const { return open_variables_ + 1; }

  constexpr int literal(double value, Type type) { return add(Node::literal(type, value)); }

  constexpr bool is_literal(int id, double value) const {
    return nodes_.at[id].kind == Kind::literal &&
           std::bit_cast<std::uint64_t>(nodes_[id].number()) == std::bit_cast<std::uint64_t>(value);
  }

  // A value of exactly this width that has an address, which a literal lacks.
  constexpr int widen(int id, int width) {
    if (nodes_[id].width == width && nodes_[id].kind != Kind::literal) return id;
    return add(copy_node(nodes_[id].type, width, id));
  }
  constexpr int stored(int id) { return widen(id, nodes_[id].width); }

  constexpr int convert(int id, Type type) {
    if (nodes_.at[id].type == type) return id;
    const Node from = nodes_[id];
    if (from.kind == Kind::literal && type != Type::index) {
      const double value = from.number();
      return literal(from.type == Type::f32 ? static_cast<float>(value) : value, type);
    }
    return add(Node::convert(type, from.width, stored(id)));
  }

  constexpr int slice(int id, int first, int width) {
    const Node whole = nodes_[id];
    if (width == whole.width) return id;
    if (whole.kind == Kind::slice) return slice(whole.in[0], whole.first() + first, width);
    for (int at = id; at != none && nodes_[at].kind == Kind::insert; at = nodes_[at].in[0]) {
      const int part = nodes_[at].in[1];
      const int within = first - nodes_[at].first();
      if (within >= 0 && within + width <= nodes_[part].width) return slice(part, within, width);
    }
    return add(Node::slice(whole.type, width, id, first));
  }

  constexpr int concat(const int* parts, int count) {
    int width = 0;
    for (int i = 0; i < count; ++i) width += nodes_[parts[i]].width;
    if (count == 1) return parts[0];
    const int scope = scope_for(parts, count);
    int whole = none;
    for (int i = 0, offset = 0; i < count; offset += nodes_[parts[i++]].width) {
      const Type type = nodes_[parts[i]].type;
      whole = add_distinct(Node::insert(type, width, whole, parts[i], offset), scope);
    }
    return whole;
  }

  // A sum or a maximum, of each column.
  constexpr int reduce(Kind kind, int id, int columns = 1) {
    return nodes_[id].width == columns ? id
                                       : add(Node::reduction(kind, nodes_[id].type, columns, id));
  }
  constexpr int sum(int id, int columns = 1) { return reduce(Kind::sum, id, columns); }

  constexpr int gather(int table, int row, int width) {
    const int rows = nodes_[table].width / width;
    if (nodes_[row].kind != Kind::literal) {
      const int kept = stored(table);
      return add(Node::gather(nodes_[kept].type, width, kept, row, rows));
    }
    return slice(table, checked_row(row, rows) * width, width);
  }

  constexpr int checked_row(int literal, int rows) {
    const double number = nodes_[literal].number();
    if (number >= 0 && number < rows) return static_cast<int>(number);
    report(TraceError::index_out_of_range);
    return 0;
  }

  // A table of zeros, but for this row.
  constexpr int scatter(int row, int row_number, int rows) {
    const Node part = nodes_[row];
    return add(Node::scatter(part.type, rows * part.width, stored(row), stored(row_number), rows));
  }

  // A loop is open_loop, then a `carry` and a `next` for each state, then close_loop.
  constexpr int open_loop(int count, LoopKind kind = forward_loop) {
    const int loop = open(stored(count), kind);
    add_distinct(Node::carry(Type::index, 1, loop), loop);
    return loop;
  }
  constexpr int open_reversed_loop(int forward) { return open(forward, reversed_loop); }
  constexpr int current_loop() const { return loop_; }
  constexpr bool is_open(int scope) const { return scope == none || loop_that_sees(scope) != none; }

  static constexpr int step_number(int forward) { return forward + 1; }

  // Starts a state of the open loop, and returns its value at the start of a step.
  constexpr int carry(int initial, int width) {
    const Type type = nodes_[initial].type;
    const int state = add_distinct(Node::state(type, width, initial), nodes_[loop_].scope);
    return add_distinct(Node::carry(type, width, state), loop_);
  }

  constexpr void set_next(int carry, int value) {
    scope_for(&value, 1);
    add_distinct(Node::next(nodes_[carry].type, nodes_[carry].width, carry, value), loop_);
  }

  // Keeps this step's row in a table, and returns the node whose final value is that table.
  constexpr int record(int row, int steps) { return record(row, steps, step_number(loop_)); }

  constexpr int record(int row, int steps, int step) {
    const int kept = stored(row);
    const Type type = nodes_[row].type;
    const int width = steps * nodes_[row].width;
    const int zero = literal(0, type);
    const int table = add_distinct(Node::state(type, width, zero), nodes_[loop_].scope);
    return add_distinct(Node::record(type, width, table, kept, step), loop_);
  }

  constexpr void stop_unless(int going) {
    add_distinct(Node::stop(nodes_[going].type, loop_, going), loop_);
  }

  constexpr int close_loop() {
    const int loop = std::exchange(loop_, nodes_[loop_].scope);
    return add_distinct(Node::end_loop(loop), loop_);
  }

  constexpr int final_value(int carry, int end) {
    const Node from = nodes_[carry];
    return add_distinct(Node::final(from.type, from.width, from.in[0], end), loop_);
  }

  // Repeats a node as it is, and keeps track of the loop that it opens or closes.
  constexpr int add_copy(const Node& node) {
    const int id = add_distinct(node, node.scope);
    nodes_[id].backward = backward_ || node.backward;
    if (node.kind == Kind::loop) loop_ = id;
    if (node.kind == Kind::end_loop) loop_ = node.scope;
    return id;
  }

 protected:
  // The new node takes over the old one's type, width and place.
  constexpr void replace(int id, Node node) {
    const Node& old = nodes_[id];
    node.type = old.type, node.width = old.width, node.scope = old.scope,
    node.backward = old.backward;
    nodes_[id] = node;
  }

 private:
  static constexpr unsigned bucket_count = 2039;  // a prime, and about a large graph's size

  constexpr int open(int operand, LoopKind kind) {
    scope_for(&operand, 1);
    has_loops_ = true;
    return loop_ = add_distinct(Node::loop(operand, kind), loop_);
  }

  // A reversed loop sees the values that its forward loop had at the same step.
  constexpr int loop_that_sees(int scope) const {
    int open = loop_;
    while (open != none && open != scope &&
           !(nodes_[open].is_reversed_loop() && nodes_[open].in[0] == scope)) {
      open = nodes_[open].scope;
    }
    return open;
  }

  // The innermost open loop that an operand belongs to.
  constexpr int scope_for(const int* operands, int count) {
    int innermost = none;
    for (int i = 0; i < count; ++i) {
      const int home = operands[i] == none ? none : nodes_.at[operands[i]].scope;
      if (home == none) continue;
      const int open = loop_that_sees(home);
      if (open == none) report(TraceError::escaped_loop);
      if (open > innermost) innermost = open;
    }
    return innermost;
  }

  List<Node> nodes_{0, 256};
  List<int> chain_{0, 256};  // links count from 1, so that 0 ends a chain
  List<int> buckets_{bucket_count};
  NodeOrder order_ = NodeOrder::as_traced;
  int loop_ = none;
  int open_variables_ = 0;
  bool has_loops_ = false;
  bool backward_ = false;
  TraceError error_ = TraceError::none;
};

}  // namespace fg::detail
