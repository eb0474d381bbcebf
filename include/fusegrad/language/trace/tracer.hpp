// The graph under construction, and the addresses by which it recognises the call's arguments.
#pragma once

#include <type_traits>

#include "fusegrad/base/leaves.hpp"
#include "fusegrad/compiler/graph/deferred_errors.hpp"
#include "fusegrad/language/trace/patches.hpp"
#include "fusegrad/language/trace/taint.hpp"

namespace fg::detail {

// Whether a constant expression may read `value`. It may not read a probe.
template <class T>
constexpr bool is_known(const T& value) {
  bool known = __builtin_constant_p(value);  // As an operand of &&, it would cost nvcc 64 MB.
  return known && !is_tainted(value);
}

// nvcc's front end cannot tell which values are known, and cannot loop over a static probe's
// arrays. So its probes are local variables, which the tracer tells from others by address. The
// host compiler then traces the function again, and refuses one that reads a probe.
template <class T = int>
constexpr bool knows_variables() {
  T variable = 0;
  return is_known(variable);
}
inline constexpr bool local_probes = !knows_variables();

// The part of a value that is written: from element `first` on, or where a node is not 0.
struct Subscript {
  int first = 0;
  int mask = none;
};

class Tracer : public Builder {
 public:
  using Builder::Builder;

  // Whether a number is a constant of the function, and no part of an argument.
  template <class T>
  constexpr bool is_constant(const T& number) const {
    if constexpr (local_probes) {
      return !declares(&number);
    } else {
      return is_known(number);
    }
  }

  // The difference of two pointers is known only within one array. Every literal is looked for
  // here, so the loop makes no calls, of which nvcc allows a constant expression few.
  template <class T>
  constexpr bool declares(const T* number) const {
    for (const Entry& entry : leaves_) {
      bool found = entry.address == number;
      if constexpr (std::is_same_v<T, float>) found |= __builtin_constant_p(number - entry.floats);
      if constexpr (std::is_same_v<T, double>)
        found |= __builtin_constant_p(number - entry.doubles);
      if constexpr (std::is_same_v<T, Index>) found |= __builtin_constant_p(number - entry.indices);
      if (found) return true;
    }
    return false;
  }

  constexpr void stop_at_taint() { stops_at_taint_ = true; }

  constexpr int leaf_count() const { return leaves_.size(); }
  constexpr int next_draw() { return draws_++; }

  // The step numbers that the bodies of the open scans see, outermost first.
  constexpr List<int>& steps() { return steps_; }

  // A tile runs a loop's body until its last sample has stopped. Inside one, this node is not 0 for
  // the samples that go on. Returns the earlier one.
  constexpr int set_running(int running) { return std::exchange(running_, running); }

  // An operand that a kernel checks, with a harmless number for the samples that have stopped.
  constexpr int while_running(int id, double harmless) {
    if (running_ == none || is_shared(id)) return id;
    const Type type = (*this)[id].type;
    const int running = convert(running_, type);
    return add_map<ops::Where>(*this, {running, id, literal(harmless, type)});
  }

  constexpr Patches& patches() { return patches_; }
  constexpr DeferredErrors& deferred_errors() { return deferred_errors_; }

  // Row `number` of a table whose rows have this width.
  constexpr Subscript locate(int number, int rows, int width) {
    if ((*this)[number].kind == Kind::literal) return {checked_row(number, rows) * width};
    return {0, scatter(widen(literal(1, Type::index), width), while_running(number, 0), rows)};
  }

  // One element of such a row.
  constexpr Subscript locate(int number, int rows, int column, int width) {
    if ((*this)[number].kind == Kind::literal && (*this)[column].kind == Kind::literal)
      return {checked_row(number, rows) * width + checked_row(column, width)};
    const int row = scatter(literal(1, Type::index), while_running(column, 0), width);
    return {0, scatter(row, while_running(number, 0), rows)};
  }

  // Leaves are numbered in the order in which they are declared here.
  template <class L>
  constexpr int declare(const L& leaf) {
    Entry entry{true, &leaf};
    if constexpr (ArrayLeaf<L>) {
      using T = typename L::value_type;
      static_assert(Real<T> || std::is_same_v<T, Index>,
                    "fg: a Vec or Mat argument holds float, double or fg::Index");
      entry.type = type_of<T>;
      entry.width = L::width;
      if constexpr (std::is_same_v<T, float>) entry.floats = leaf.values;
      if constexpr (std::is_same_v<T, double>) entry.doubles = leaf.values;
      if constexpr (std::is_same_v<T, Index>) entry.indices = leaf.values;
    } else {
      entry.type = std::is_floating_point_v<L> ? Type::f64 : Type::index;
    }
    return leaves_.push(entry);
  }

  // A leaf that the function never sees by its address.
  constexpr int declare_unnamed(Type type) { return leaves_.push({false, nullptr, type}); }

  constexpr int argument(int leaf) {
    const Entry& entry = leaves_[leaf];
    return add(Node::argument(entry.type, entry.width == 0 ? 1 : entry.width, leaf));
  }

  template <class Array>
  constexpr int find_array(const Array& array) {
    const int leaf = find(&array);
    if (leaf != none) return argument(leaf);
    if constexpr (PlainArray<Array>) note_tainted(array.values[0]);
    report(TraceError::foreign_parameter);
    return widen(literal(0, type_of<typename Array::value_type>), Array::width);
  }

  // A number that is a leaf itself, or one element of a leaf.
  template <class T>
  constexpr int find_number(const T& number) {
    if (const int leaf = find(&number); leaf != none) return slice(argument(leaf), 0, 1);
    if (const auto [leaf, i] = find_element(&number); leaf != none)
      return slice(argument(leaf), i, 1);
    note_tainted(number);
    report(TraceError::foreign_parameter);
    return literal(0, type_of<T>);
  }

 private:
  struct Entry {
    bool named = false;
    const void* address = nullptr;
    Type type = Type::f32;
    int width = 0;  // 0 for a number
    const float* floats = nullptr;
    const double* doubles = nullptr;
    const Index* indices = nullptr;

    constexpr const void* element(int i) const {
      if (type == Type::f32) return floats + i;
      if (type == Type::f64) return doubles + i;
      return indices + i;
    }
  };

  struct Element {
    int leaf = none;
    int position = 0;
  };

  // Whether a few steps lead to it from constants, shared arguments and step numbers alone.
  constexpr bool is_shared(int id, int depth = 6) const {
    if (id == none) return true;
    const Node& node = (*this)[id];
    if (node.kind == Kind::carry) return (*this)[node.in[0]].kind == Kind::loop;
    return depth > 0 && node.traits().least == Level::once && node.kind != Kind::final &&
           is_shared(node.in[0], depth - 1) && is_shared(node.in[1], depth - 1) &&
           is_shared(node.in[2], depth - 1);
  }

  template <class T>
  constexpr void note_tainted(const T& number) {
    bool known = __builtin_constant_p(number);  // as in is_known
    if (!known || !is_tainted(number)) return;
    if (stops_at_taint_) computed_from_plain_members_so_wrap_the_first_in_fg_lift();
    report(TraceError::tainted_number);
  }

  template <class T>
  constexpr Element find_element(const T* number) const {
    for (int leaf = 0; leaf < leaves_.size(); ++leaf) {
      const Entry entry = leaves_[leaf];
      if (entry.type != type_of<T>) continue;
      for (int i = 0; i < entry.width; ++i) {
        if (entry.element(i) == number) return {leaf, i};
      }
    }
    return {};
  }

  // Starts at the last hit, because layers are mostly used in the order of their declaration.
  constexpr int find(const void* address) {
    for (int tried = 0; tried < leaves_.size(); ++tried) {
      if (leaves_[last_found_].named && leaves_[last_found_].address == address) return last_found_;
      last_found_ = (last_found_ + 1) % leaves_.size();
    }
    return none;
  }

  List<Entry> leaves_;
  List<int> steps_;
  Patches patches_;
  DeferredErrors deferred_errors_;
  int running_ = none;
  int last_found_ = 0;
  int draws_ = 0;
  bool stops_at_taint_ = false;
};

}  // namespace fg::detail
