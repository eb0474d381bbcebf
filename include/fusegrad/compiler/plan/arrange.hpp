// Prunes a graph, finds how often each value must be computed, and puts the nodes in running order:
// first what is computed once, then the rest, with each loop's body between its two markers.
#pragma once

#include "fusegrad/compiler/graph/builder.hpp"
#include "fusegrad/compiler/plan/schedule.hpp"
#include "fusegrad/compiler/plan/slp.hpp"

namespace fg::detail {

// What one run of a graph covers.
enum class Mode : unsigned char {
  one_sample,  // all of its call
  singly,      // one of the few samples of a batch
  batch,       // a tile of samples
  stream,      // whole arrays, each of which is a value wider than 1
};

constexpr bool is_single(Mode mode) { return mode == Mode::one_sample || mode == Mode::singly; }

// Its loops name a node's operands one by one, as a range takes a compiler ten times as long.
class Arrangement {
 public:
  // A program for one sample is scheduled if it has no more than `most_inlined_nodes`.
  constexpr Arrangement(Nodes graph, Mode mode, int most_inlined_nodes = 0)
      : graph_(graph),
        mode_(mode),
        live_(graph.size),
        levels_(graph.size),
        renamed_(graph.size),
        nodes_(0, graph.size + 16) {
    mark_live();
    if (is_single(mode)) {
      for (int id = 0; id < graph.size; ++id) levels_.at[id] = Level::per_tile;
      slp_.find(graph, live_);
    } else {
      while (raise_levels()) {
      }
    }
    if (!is_single(mode)) place_scope(none, graph.size, /*once=*/true);
    const int first = is_single(mode) ? first_to_interleave(graph, most_inlined_nodes) : none;
    if (first > 0) {
      in_scheduled_order(graph, first, [this](int id) {
        if (live_.at[id]) place(id);
      });
    } else {
      place_scope(none, graph.size, /*once=*/false);
    }
  }

  constexpr const List<Node>& nodes() const { return nodes_; }
  constexpr TraceError error() const { return error_; }
  // Of a node of the given graph. One that is dropped has `once`.
  constexpr Level level_of(int id) const { return levels_[id]; }

 private:
  // A result inside a loop keeps the loop alive, and a live state keeps its `next` alive.
  constexpr bool is_needed(int id) const {
    const Node& node = graph_.at[id];
    if (node.kind == Kind::end_loop || node.kind == Kind::stop) return live_.at[node.in[0]];
    if (node.writes_state()) return live_.at[state_of(graph_.at, id)];
    return node.is_result() && node.target() != none;
  }

  // Only a node inside a loop can make a later one needed.
  constexpr void mark_live() {
    const List<bool> seen(graph_.size);
    bool* const live = live_.at;
    for (bool again = true; std::exchange(again, false);) {
      for (int id = graph_.size; id-- > 0;) {
        if (seen.at[id] || (!live[id] && !is_needed(id))) continue;
        const Node node = graph_.at[id];
        seen.at[id] = live[id] = true;
        if (node.in[0] != none) live[node.in[0]] = true;
        if (node.in[1] != none && !node.is_alias()) live[node.in[1]] = true;
        if (node.in[2] != none) live[node.in[2]] = true;
        if (node.scope != none) live[node.scope] = again = true;
      }
    }
  }

  // Nodes that share memory share a level, which makes it flow backwards too.
  constexpr bool raise_levels() {
    bool changed = false;
    Level* const levels = levels_.at;
    for (int id = 0; id < graph_.size; ++id) {
      Level level = levels[id];
      if (level == Level::per_sample || !live_.at[id]) continue;
      const Node node = graph_.at[id];
      const Level own =
          mode_ == Mode::stream && node.width > 1 ? Level::per_tile : node.traits().least;
      if (own > level) level = own;
      const int a = node.in[0], b = node.in[1], c = node.in[2];
      if (a != none && levels[a] > level) level = levels[a];
      if (b != none && levels[b] > level && !node.is_alias()) level = levels[b];
      if (c != none && levels[c] > level) level = levels[c];
      levels[id] = node.kind == Kind::tile_mean ? own : level;
      if (node.scope != none || node.kind == Kind::loop) changed = tie_to_loops(id) || changed;
      level = levels[id];
      int sharer = node.kind == Kind::insert ? a
                   : node.writes_state()     ? state_of(graph_.at, id)
                                             : none;
      while (sharer != none && levels[sharer] < level) {
        levels[sharer] = level;
        changed = true;
        sharer = graph_.at[sharer].kind == Kind::insert ? graph_.at[sharer].in[0] : none;
      }
      if (node.kind == Kind::loop && level == Level::per_sample)
        error_ = TraceError::varying_step_count;
    }
    return changed;
  }

  // A loop runs once only if all of it does, and so do its reversal and the loops around it.
  constexpr bool tie_to_loops(int id) {
    const Node& node = graph_.at[id];
    Level* const levels = levels_.at;
    const bool follows_scope = node.kind == Kind::carry || node.kind == Kind::loop;
    if (levels[id] == Level::once && follows_scope && node.scope != none &&
        levels[node.scope] != Level::once)
      levels[id] = Level::per_tile;
    if (levels[id] == Level::once) return false;
    bool changed = false;
    for (const int loop : {node.scope, node.is_reversed_loop() ? node.in[0] : none}) {
      if (loop != none && levels[loop] == Level::once)
        levels[loop] = Level::per_tile, changed = true;
    }
    return changed;
  }

  // What is computed once stands before the other loops, even if a derivative inside one made it.
  constexpr int scope_of(int id) const {
    const int scope = graph_.at[id].scope;
    const bool leaves =
        scope != none && levels_.at[id] == Level::once && levels_.at[scope] != Level::once;
    return leaves ? none : scope;
  }

  // A loop is placed where it ends, after the values that were moved out of its body.
  constexpr void place_scope(int scope, int end, bool once) {
    for (int id = scope + 1; id < end; ++id) {
      const Node& node = graph_.at[id];
      if (!live_.at[id] || (levels_.at[id] == Level::once) != once ||
          (once && node.scope != none ? scope_of(id) : node.scope) != scope)
        continue;
      if (node.kind == Kind::end_loop) {
        place(node.in[0]);
        place_scope(node.in[0], id, once);
      }
      if (node.kind != Kind::loop) place(id);
    }
  }

  constexpr void place(int id) {
    Node node = graph_.at[id];
    if (node.is_alias()) node.forget_derivative();
    node.level = levels_.at[id];
    if (node.scope != none) node.scope = scope_of(id) == none ? none : renamed_.at[node.scope];
    if (mode_ == Mode::singly && node.kind == Kind::accumulate_outer && node.scope == none &&
        node.columns() == 1)
      node.keep_factors();
    if (node.in[0] != none) node.in[0] = renamed_.at[node.in[0]];
    if (node.in[1] != none) node.in[1] = renamed_.at[node.in[1]];
    if (node.in[2] != none) node.in[2] = renamed_.at[node.in[2]];
    if (node.level == Level::per_sample && node.traits().access == needs_samples) {
      for (int& operand : node.in) {
        if (operand != none && nodes_[operand].level != node.level)
          operand = copy_per_sample(operand, node);
      }
    }
    renamed_.at[id] =
        node.costly && slp_.has(id) ? slp_.place(id, node, nodes_) : nodes_.push(node);
  }

  constexpr int copy_per_sample(int shared, const Node& user) {
    Node copy = copy_node(nodes_[shared].type, nodes_[shared].width, shared);
    copy.scope = user.scope, copy.level = user.level, copy.backward = user.backward;
    return nodes_.push(copy);
  }

  Nodes graph_;
  Mode mode_;
  List<bool> live_;
  List<Level> levels_;
  List<int> renamed_;
  List<Node> nodes_;
  SlpVectorizer slp_;
  TraceError error_ = TraceError::none;
};

}  // namespace fg::detail
