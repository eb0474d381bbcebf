// Adds a stretch of a graph a second time, with each copy reading the copies before it.
#pragma once

#include "fusegrad/compiler/graph/builder.hpp"

namespace fg::detail {

class Replay {
 public:
  constexpr Replay(Builder& builder, int first, int end)
      : builder_(builder), first_(first), copies_(end - first) {}

  // A node's copy, or the node itself if it has none.
  constexpr int operator[](int id) const {
    const bool copied = id >= first_ && id - first_ < copies_.size() && copies_[id - first_] != 0;
    return copied ? copies_[id - first_] : id;
  }

  // Another node stands for this one. For a loop, the copies of its nodes go into that one.
  constexpr void rename(int id, int other) { copies_[id - first_] = other; }

  constexpr int copy(int id) {
    Node node = builder_[id];
    if (node.kind == Kind::literal || node.kind == Kind::argument || node.is_result()) return id;
    for (int& operand : node.in) operand = (*this)[operand];
    node.scope = (*this)[node.scope];
    return copies_[id - first_] = builder_.add_copy(node);
  }

 private:
  Builder& builder_;
  int first_;
  List<int> copies_;
};

}  // namespace fg::detail
