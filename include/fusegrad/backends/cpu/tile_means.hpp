// A loop may compute values that change from step to step, but not from sample to sample: a matrix
// for each step, or a Kalman filter's covariance. The way back through them is linear in what each
// sample brings, and ends in a sum over the batch. So a tile goes that way once, with its mean.
#pragma once

#include "fusegrad/backends/cpu/effort.hpp"
#include "fusegrad/compiler/plan/passes.hpp"

namespace fg::detail {

// Most programs have no such value, and should pay little for the search.
constexpr bool may_gain_by_tile_means(Nodes arranged) {
  for (int id = 0; id < arranged.size; ++id) {
    const Node& node = arranged.at[id];
    if (node.scope != none && node.level == Level::per_tile && node.differentiated &&
        node.width >= CpuTuning::least_averaged_width)
      return true;
  }
  return false;
}

// Rewrites an arranged batch. Arranging it again finds that the averaged nodes run for each tile.
class TileMeans {
 public:
  constexpr explicit TileMeans(Nodes arranged)
      : graph_(arranged), averaged_(arranged.size), renamed_(arranged.size) {
    for (int id = 0; id < graph_.size; ++id) {
      const Node& node = graph_.at[id];
      averaged_[id] = node.backward && varies(id) && (is_linear(node) || is_outer(node));
    }
    while (keep_what_samples_need()) {
    }
    keep_what_does_not_pay();
    for (int id = 0; id < graph_.size; ++id) renamed_[id] = copy(id);
  }

  constexpr const List<Node>& nodes() const { return nodes_; }
  constexpr TraceError error() const { return TraceError::none; }
  constexpr bool changes_graph() const { return changes_graph_; }

 private:
  // Some kernels get a copy of a shared operand for each sample.
  constexpr bool varies(int id) const {
    if (id == none || graph_.at[id].level != Level::per_sample) return false;
    return !graph_.at[id].applies<ops::Copy>() || varies(graph_.at[id].in[0]);
  }

  // In the operands that vary, apart from a constant.
  constexpr bool is_linear(const Node& node) const {
    const bool first = varies(node.in[0]), second = varies(node.in[1]);
    const auto is = [&](auto... kind) { return ((node.kind == kind) || ...); };
    if (node.type == Type::index) return false;
    if (node.applies<ops::Multiply>() || is(Kind::product, Kind::accumulate_outer))
      return !first || !second;
    if (node.applies<ops::Where>() || is(Kind::solve)) return !first;
    if (node.applies<ops::Divide>() || is(Kind::gather, Kind::scatter, Kind::accumulate_at))
      return !second;
    if (is(Kind::record)) return !varies(node.in[2]);
    return node.applies<ops::Add>() || node.applies<ops::Subtract>() ||
           node.applies<ops::Negate>() || node.applies<ops::Copy>() ||
           is(Kind::slice, Kind::insert, Kind::sum, Kind::transpose, Kind::cumulate, Kind::state,
              Kind::carry, Kind::next, Kind::final, Kind::accumulate);
  }

  // Of two vectors of each sample's. Its mean is a product of matrices, as a weight's gradient is.
  constexpr bool is_outer(const Node& node) const {
    return node.kind == Kind::product && varies(node.in[0]) && varies(node.in[1]) &&
           graph_.at[node.in[1]].width == node.columns() &&
           min_of(node.columns(), node.width / node.columns()) >= CpuTuning::least_averaged_side;
  }

  // Whether that operand of the node is to be a mean.
  constexpr bool takes_mean(int id, int operand) const {
    return averaged_[id] && varies(operand) && !is_outer(graph_.at[id]);
  }

  // A value stays with the samples if they read it, or if it lies in the memory of one that stays.
  // So does a sum of one, as its own mean is the shorter.
  constexpr bool keep_what_samples_need() {
    bool changed = false;
    const auto keep = [&](int id) { changed = std::exchange(averaged_[id], false) || changed; };
    for (int id = graph_.size; id-- > 0;) {
      const Node& node = graph_.at[id];
      if (node.level != Level::per_sample) continue;
      const bool follows_first = node.lies_in_operand() || node.writes_state() ||
                                 node.kind == Kind::carry || node.kind == Kind::sum;
      if (follows_first && !averaged_[node.in[0]]) keep(id);
      for (const int operand : node.in) {
        if (operand != none && !takes_mean(id, operand)) keep(operand);
      }
    }
    return changed;
  }

  // The effort that a sample saves by this node, less that of the means which it needs.
  constexpr long long gain_of(int id) const {
    const Node& node = graph_.at[id];
    const long long operations = operations_of(graph_, node);
    const bool crosses_lanes = node.kind == Kind::accumulate_at || is_outer(node);
    long long gain = node.is(Form::view)
                         ? 0
                         : (crosses_lanes ? CpuTuning::crossing_effort * operations : operations) -
                               CpuTuning::tile_kernel_effort;
    for (const int operand : node.in) {
      if (!takes_mean(id, operand) || averaged_[operand]) continue;
      gain -= CpuTuning::crossing_effort * graph_.at[operand].width + CpuTuning::tile_kernel_effort;
    }
    return gain;
  }

  // Nodes that are connected can only change together.
  constexpr void keep_what_does_not_pay() {
    List<int> leader(graph_.size);
    const auto leader_of = [&](int id) {
      while (leader[id] != id) id = leader[id] = leader[leader[id]];
      return id;
    };
    for (int id = 0; id < graph_.size; ++id) {
      leader[id] = id;
      if (!averaged_[id]) continue;
      for (const int operand : graph_.at[id].in) {
        if (operand != none && averaged_[operand]) leader[leader_of(operand)] = id;
      }
    }
    List<long long> gains(graph_.size);
    for (int id = 0; id < graph_.size; ++id) {
      if (averaged_[id]) gains[leader_of(id)] += gain_of(id);
    }
    for (int id = 0; id < graph_.size; ++id) {
      averaged_[id] = averaged_[id] && gains[leader_of(id)] > 0;
      changes_graph_ = changes_graph_ || averaged_[id];
    }
  }

  constexpr int add_beside(const Node& user, Node added) {
    added.scope = user.scope, added.backward = true;
    return nodes_.push(added);
  }

  constexpr int copy(int id) {
    Node node = graph_.at[id];
    if (node.scope != none) node.scope = renamed_[node.scope];
    for (int& operand : node.in) {
      if (operand == none) continue;
      const bool needs_mean = takes_mean(id, operand) && !averaged_[operand];
      const Node& given = graph_.at[operand];
      operand = renamed_[operand];
      if (needs_mean) operand = add_beside(node, Node::tile_mean(given.type, given.width, operand));
    }
    if (!averaged_[id] || !is_outer(graph_.at[id])) return nodes_.push(node);
    const int lanes = CpuTuning::widest_register_bytes / size_of(node.type);
    const int room = node.width / node.columns() * round_up(node.columns(), lanes);
    const int mean = add_beside(node, Node::tile_mean(node.type, room, node.in[0], node.in[1]));
    return add_beside(node, Node::slice(node.type, node.width, mean, 0));
  }

  Nodes graph_;
  List<bool> averaged_;
  List<int> renamed_;
  List<Node> nodes_;
  bool changes_graph_ = false;
};

template <class Function>
struct WithTileMeans : Function {
  static constexpr const auto& given = Arranged<Function, CpuTuning::passes>::graph;

  struct Pass {
    template <int Capacity>
    static constexpr Graph<Capacity> run() {
      Nodes arranged = given;
      const TileMeans rewritten(arranged);
      return freeze<Capacity>(rewritten);
    }
  };

  static constexpr const auto& graph = Frozen<Pass, given.size + 16>::graph;
};

template <class Function>
constexpr bool gains_by_tile_means() {
  if constexpr (Function::mode == Mode::batch) {
    Nodes arranged = Arranged<Function, CpuTuning::passes>::graph;
    return Arranged<Function, CpuTuning::passes>::graph.error == TraceError::none &&
           may_gain_by_tile_means(arranged) && TileMeans(arranged).changes_graph();
  }
  return false;
}

}  // namespace fg::detail
