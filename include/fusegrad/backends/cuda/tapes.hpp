// Sizes a kernel's tapes before it is launched, by computing its step counts on the host.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <utility>

#include "fusegrad/backends/cuda/lower_plan.hpp"

namespace fg::detail::gpu {

template <class P>
constexpr int forward_loop_of(int loop) {
  return P::graph.nodes[loop].is_reversed_loop() ? P::graph.nodes[loop].in[0] : loop;
}

// Whether a loop that writes a tape is `loop` or lies inside it.
template <class P>
constexpr bool holds_tape(int loop) {
  for (int id = loop; id < P::size; ++id) {
    if (P::memory.of[id].frame_bytes > 0 && is_within(P::graph.nodes, id, loop)) return true;
  }
  return false;
}

template <class P>
constexpr auto taping_loops(int scope) {
  Chosen<2 * P::loops> chosen;
  for (int id = 0; id < P::size; ++id) {
    const Node& node = P::graph.nodes[id];
    if (node.kind == Kind::loop && node.scope == scope && holds_tape<P>(id)) chosen.add(id);
  }
  return chosen;
}

template <class P>
class TapeSizes {
 public:
  // `call` is the start of a bound Call.
  explicit TapeSizes(const std::byte* call) : call_(call) { walk<none>(); }

  std::size_t bytes(int loop_number) const { return most_[loop_number]; }

 private:
  template <int Scope>
  static constexpr auto inside = taping_loops<P>(Scope);

  template <int Scope>
  void walk() {
    walk<Scope>(std::make_integer_sequence<int, inside<Scope>.count>{});
  }
  template <int Scope, int... I>
  void walk(std::integer_sequence<int, I...> /*loops*/) {
    (run_loop<inside<Scope>.at[I]>(), ...);
  }

  template <int Id>
  void run_loop() {
    constexpr int forward = forward_loop_of<P>(Id);
    constexpr Placement place = P::memory.of[forward];
    const Index count = (std::max)(value<P::graph.nodes[forward].in[0], 0>(), Index{0});
    if constexpr (Id == forward && place.frame_bytes > 0) {
      std::size_t& used = used_[place.loop_number];
      const bool keeps = loops_of<P>[P::fusion.group_of[Id]].keeps_earlier_runs;
      used = tape_bytes(keeps ? used : 0, count, place.frame_bytes);
      most_[place.loop_number] = (std::max)(most_[place.loop_number], used);
    }
    check_step_count(count);
    if constexpr (inside<Id>.count > 0) {
      for (Index& step = steps_[place.loop_number] = 0; step < count; ++step) walk<Id>();
    }
  }

  template <int Id, int Element, int Operand>
  auto operand() const {
    constexpr int id = P::graph.nodes[Id].in[Operand];
    return value<id, (P::graph.nodes[id].width > 1 ? Element : 0)>();
  }

  template <int Id, int Element, int... Operand>
  auto computed(std::integer_sequence<int, Operand...> /*operands*/) const {
    return OperationOf<P::graph.nodes[Id].operation()>::value(operand<Id, Element, Operand>()...);
  }

  template <int Id>
  static constexpr bool is_on_host() {
    constexpr Node node = P::graph.nodes[Id];
    if constexpr (node.kind == Kind::argument) {
      return P::leaves[node.leaf()].origin == Origin::value;
    } else if constexpr (node.kind == Kind::carry) {
      return P::graph.nodes[node.in[0]].kind == Kind::loop;
    } else {
      return node.kind == Kind::literal || node.kind == Kind::slice || node.kind == Kind::convert ||
             node.kind == Kind::map;
    }
  }

  template <int Id, int Element>
  ElementOf<P::graph.nodes[Id].type> value() const {
    constexpr Node node = P::graph.nodes[Id];
    using T = ElementOf<node.type>;
    static_assert(is_on_host<Id>(),
                  "fg: on a GPU, a differentiated scan's step count must follow from numbers on "
                  "the host, lengths and outer step numbers, but this one needs more; pass the "
                  "count as an argument");
    if constexpr (!is_on_host<Id>()) {
      return 0;
    } else if constexpr (node.kind == Kind::literal) {
      return static_cast<T>(node.number());
    } else if constexpr (node.kind == Kind::argument) {
      T number;
      std::memcpy(&number, call_ + P::slots.of[node.leaf()] + Element * sizeof(T), sizeof(T));
      return number;
    } else if constexpr (node.kind == Kind::carry) {
      return steps_[P::memory.of[forward_loop_of<P>(node.in[0])].loop_number];
    } else if constexpr (node.kind == Kind::slice) {
      return value<node.in[0], node.first() + Element>();
    } else if constexpr (node.kind == Kind::convert) {
      return convert_element<T>(operand<Id, Element, 0>());
    } else {
      return computed<Id, Element>(std::make_integer_sequence<int, count_operands(node.in)>{});
    }
  }

  const std::byte* call_;
  std::array<Index, P::loops + 1> steps_{};
  std::array<std::size_t, P::loops + 1> used_{};
  std::array<std::size_t, P::loops + 1> most_{};
};

}  // namespace fg::detail::gpu
