// Single entries of a plan's tables, for the templates that lower it one kernel or instruction at a
// time. Those must not index the tables themselves: nvcc copies the whole of every constant that an
// expression reads, and never frees the copy, so its memory would grow with the square of a graph.
#pragma once

#include "fusegrad/compiler/plan/code.hpp"
#include "fusegrad/compiler/plan/loops.hpp"

namespace fg::detail {

// A Table has a `size`, and `read(i)` gives an entry.
#if defined(__NVCC__)

// Keeping an entry costs nvcc about as much as copying a dozen.
inline constexpr int page_ratio = 16;

template <class Table, int Size, int Number>
struct Page;

// Through the page of this size around it, which is cut from a larger one in the same way.
template <class Table, int Size, int Number>
constexpr auto read_paged(int i) {
  if constexpr (Size >= Table::size) {
    return Table::read(i);
  } else {
    return Page<Table, Size, Number>::entries.at[i % Size];
  }
}

template <class Table, int Size, int Number>
struct Page {
  static constexpr int first = Size * Number;
  static constexpr int count = Table::size - first < Size ? Table::size - first : Size;

  struct Entries {
    decltype(Table::read(0)) at[count];
  };
  static constexpr Entries cut() {
    Entries own{};
    for (int i = 0; i < count; ++i)
      own.at[i] = read_paged<Table, Size * page_ratio, Number / page_ratio>(first + i);
    return own;
  }
  static constexpr Entries entries = cut();
};

template <class Table, int I>
inline constexpr auto entry_of = read_paged<Table, page_ratio, I / page_ratio>(I);

#else

template <class Table, int I>
inline constexpr auto entry_of = Table::read(I);

#endif

struct PlacedInstruction {
  Instruction code;
  Address address;
};

template <class P>
struct InstructionsOf {
  static constexpr int size = P::code.size;
  static constexpr PlacedInstruction read(int at) {
    return {P::code.instructions[at], P::code.addresses[at]};
  }
};

template <class P>
struct KernelsOf {
  static constexpr int size = P::fusion.count;
  static constexpr KernelCode read(int number) { return P::code.kernels[number]; }
};

// A kernel's first node.
struct KernelHead {
  int id = none;
  Node node{};
  LoopPlan loop;
};

template <class P>
struct HeadsOf {
  static constexpr int size = P::fusion.count;
  static constexpr KernelHead read(int number) {
    const int id = P::fusion.groups[number].first;
    return {id, P::graph.nodes[id], loops_of<P>[number]};
  }
};

}  // namespace fg::detail
