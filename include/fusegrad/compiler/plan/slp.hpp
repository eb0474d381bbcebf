// One sample has its elements across the lanes, so sin(x[3]), sin(x[4]) and sin(x[5]) can take the
// time of one. This finds costly functions of neighbouring elements, and computes them together.
#pragma once

#include "fusegrad/compiler/graph/graph.hpp"

namespace fg::detail {

class SlpVectorizer {
 public:
  constexpr void find(Nodes graph, const List<bool>& live) {
    for (int id = 0; id < graph.size; ++id) {
      const Node& node = graph.at[id];
      if (!node.costly || !live[id] || node.width != 1 || node.in[1] != none) continue;
      const Node& element = graph.at[node.in[0]];
      if (element.kind != Kind::slice) continue;
      members_.push({id, node.operation(), node.scope, element.in[0], element.first()});
    }
  }

  constexpr bool has(int id) const {
    for (const Member& member : members_) {
      if (member.id == id) return beside(member, -1) != none || beside(member, 1) != none;
    }
    return false;
  }

  // Adds what stands for a node, whose operand is already in `nodes`.
  constexpr int place(int id, Node node, List<Node>& nodes) {
    int own = 0;
    while (members_[own].id != id) ++own;
    const Member member = members_[own];
    int before = 0;
    int after = 0;
    while (beside(member, -before - 1) != none) ++before;
    while (beside(member, after + 1) != none) ++after;

    Node slice = nodes[node.in[0]];
    slice.scope = node.scope;
    int& packed = members_[beside(member, -before)].packed;
    if (packed == none) {
      slice.set_first(slice.first() - before);
      slice.width = node.width = before + 1 + after;
      node.in[0] = nodes.push(slice);
      packed = nodes.push(node);
    }
    slice.in[0] = packed;
    slice.set_first(before);
    slice.width = 1;
    return nodes.push(slice);
  }

 private:
  struct Member {
    int id = none;
    std::uint64_t operation = 0;
    int scope = none;
    int whole = none;
    int element = 0;
    int packed = none;  // kept by the first of a pack
  };

  constexpr int beside(const Member& member, int distance) const {
    for (int i = 0; i < members_.size(); ++i) {
      const Member& other = members_[i];
      if (other.whole == member.whole && other.element == member.element + distance &&
          other.operation == member.operation && other.scope == member.scope) {
        return i;
      }
    }
    return none;
  }

  List<Member> members_;
};

}  // namespace fg::detail
