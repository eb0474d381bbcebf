// Groups the nodes of an arranged graph into kernels. A fused kernel is an optional head (a product
// or a sum) and element-wise work of one width, whose values pass in registers.
#pragma once

#include "fusegrad/compiler/graph/graph.hpp"
#include "fusegrad/compiler/plan/tuning.hpp"

namespace fg::detail {

struct Group {
  Kind head = Kind::map;  // `map` if all is element-wise; else the kind of its first node
  Type type = Type::f32;
  Level level = Level::once;
  bool backward = false;
  int width = 0;
  int size = 0;
  int first = none;
  int last = none;
  bool beside_next = false;  // the two may run at once, as they are in one phase on a GPU
};

template <int Size>
struct Fusion {
  Group groups[Size];
  int group_of[Size];   // by node; `none` for a view
  int following[Size];  // by node: the next one of its group
  int count;
};

struct FusionView {
  const Group* groups;
  const int* group_of;
  const int* following;
  int count;

  template <int Size>
  constexpr FusionView(const Fusion<Size>& fusion)
      : groups(fusion.groups),
        group_of(fusion.group_of),
        following(fusion.following),
        count(fusion.count) {}
};

class Fuser {
 public:
  constexpr Fuser(Nodes graph, Group* groups, int* group_of, int* following, Tuning tuning)
      : graph_(graph),
        groups_(groups),
        group_of_(group_of),
        following_(following),
        limit_(tuning.most_fused),
        limit_after_product_(tuning.most_fused_after_product),
        ready_(graph.size) {}

  // Returns the number of groups.
  constexpr int run() {
    for (int id = 0; id < graph_.size; ++id) {
      const Node& node = graph_.at[id];
      group_of_[id] = following_[id] = none;
      if (node.is(Form::view)) {
        ready_.at[id] = node.kind == Kind::slice ? ready_.at[node.in[0]] : none;
        continue;
      }
      const int width = node.kind == Kind::insert ? graph_.at[node.in[1]].width : node.width;
      const int group = node.is_elementwise() ? choose(node, width) : none;
      join(id, group != none ? group : open(node, width));
    }
    return count_;
  }

 private:
  constexpr bool accepts(int candidate, const Node& node, int width) const {
    if (candidate < first_open_) return false;
    const Group& group = groups_[candidate];
    const bool blocked = group.head == Kind::product && width > 1;
    const int limit = blocked && limit_ > limit_after_product_ ? limit_after_product_ : limit_;
    // Even without fusion, an operation writes its result where it belongs.
    const bool has_room = group.size < limit || (group.size == 1 && node.is(Form::sink));
    return is_fused(group.head) && group.width == width && group.type == node.type &&
           group.level == node.level && has_room;
  }

  // The group that computes its last operand is best, and failing that the latest. A derivative
  // stays out of earlier forward groups, where it would have to be stored for long.
  constexpr int choose(const Node& node, int width) const {
    int earliest = node.kind == Kind::next ? group_of_[node.in[0]] : 0;
    int producer = none;
    for (int i = 0; i < most_operands; ++i) {
      if (!node.reads_operand(i)) continue;
      const int operand = node.in[i];
      const bool in_register = group_of_[operand] != none && !graph_.at[operand].is(Form::sink);
      if (in_register && ready_.at[operand] > producer) producer = ready_.at[operand];
      const int from = in_register ? ready_.at[operand] : ready_.at[operand] + 1;
      if (from > earliest) earliest = from;
    }
    if (producer == earliest && accepts(producer, node, width) &&
        groups_[producer].backward == node.backward) {
      return producer;
    }
    return count_ - 1 >= earliest && accepts(count_ - 1, node, width) ? count_ - 1 : none;
  }

  constexpr int open(const Node& node, int width) {
    const Kind head = node.is_elementwise() ? Kind::map : node.kind;
    groups_[count_] = {head, node.type, node.level, node.backward, width};
    if (head == Kind::loop || head == Kind::end_loop) first_open_ = count_ + 1;
    return count_++;
  }

  constexpr void join(int id, int index) {
    const Node& node = graph_.at[id];
    Group& group = groups_[index];
    (group.size++ == 0 ? group.first : following_[group.last]) = id;
    group.last = id;
    group.backward = group.backward || node.backward;
    group_of_[id] = ready_.at[id] = index;
    if (node.kind == Kind::insert && node.in[0] != none && ready_.at[node.in[0]] > index) {
      ready_.at[id] = ready_.at[node.in[0]];
    }
  }

  Nodes graph_;
  Group* groups_;
  int* group_of_;
  int* following_;
  int limit_;
  int limit_after_product_;
  List<int> ready_;  // by node: the last group that writes any of it
  int count_ = 0;
  int first_open_ = 0;  // nothing moves across the start or the end of a loop
};

template <int Size>
constexpr Fusion<Size> fuse(Nodes graph, Tuning tuning) {
  Fusion<Size> fusion{};
  fusion.count = Fuser(graph, fusion.groups, fusion.group_of, fusion.following, tuning).run();
  return fusion;
}

}  // namespace fg::detail
