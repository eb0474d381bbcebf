// Turns each group into straight-line register code. Addresses are kept apart from the code, so
// kernels that differ only in their addresses are compiled once.
#pragma once

#include <cstdint>

#include "fusegrad/graph/registry.hpp"
#include "fusegrad/graph/sums.hpp"
#include "fusegrad/ops/arithmetic.hpp"

namespace fg::detail::inline FG_ISA {

enum class Action : unsigned char {
  point,  // names memory for the kernel's head, or for a kernel that is not fused
  literal,
  load,
  compute,
  store,
  accumulate,
};

// Each instruction writes the register that has its own position in the kernel.
struct Instruction {
  Action action = Action::point;
  Type type = Type::f32;  // this and the next two describe the memory it names
  bool per_sample = false;
  int width = 0;
  int in[3] = {none, none, none};  // registers
  std::uint64_t bits = 0;          // a literal, or the key of an operation
  int node = none;                 // whose value it gives or writes; no part of the code

  constexpr bool operator==(const Instruction& other) const {
    return bits == other.bits && action == other.action && in[0] == other.in[0] &&
           in[1] == other.in[1] && in[2] == other.in[2] && width == other.width &&
           type == other.type && per_sample == other.per_sample;
  }
};

// Unless its head is `map`, a kernel's instruction 0 stands for the head's result, and the next
// ones point to the head's operands.
struct KernelCode {
  Kind head = Kind::map;
  Type type = Type::f32;
  bool per_sample = false;
  int width = 0;
  int attribute = 0;
  int columns = 0;
  int first = 0;  // its instructions
  int count = 0;
  int same_as = 0;  // the first kernel with this code
};

template <int Kernels, int Instructions>
struct Code {
  KernelCode kernels[Kernels];
  Instruction instructions[Instructions];
  Address addresses[Instructions];  // by instruction
  int size;
};

// Where results go: into slots of sums, or for one sample straight into the targets.
struct ResultPlaces {
  Spaces spaces;
  const SumSlot* slots = nullptr;
  const int* slot_of = nullptr;
  bool direct = true;
};

class Emitter {
 public:
  constexpr Emitter(Nodes graph, FusionView fusion, const Placement* places, ResultPlaces results,
                    Instruction* instructions, Address* addresses)
      : graph_(graph),
        fusion_(fusion),
        places_(places),
        results_(results),
        instructions_(instructions),
        addresses_(addresses),
        registers_(graph.size) {}

  constexpr int size() const { return size_; }

  constexpr KernelCode emit(int index) {
    const Group& group = fusion_.groups[index];
    const Node& head = graph_.at[group.first];
    first_ = size_;
    for (int id = group.first; id != none; id = fusion_.following[id]) compute(id);
    if (group.head == Kind::map || is_head(group.head)) {
      for (int id = group.first; id != none; id = fusion_.following[id]) write(id);
    }
    const bool names_a_view = head.kind == Kind::row || head.kind == Kind::series_row;
    const int attribute = group.head == Kind::map            ? 0
                          : names_a_view || head.is_result() ? static_cast<int>(head.bits)
                                                             : head.attribute;
    const bool has_columns = group.head >= Kind::product && group.head <= Kind::cumulate;
    return {group.head,  group.type,     group.level == Level::per_sample,
            group.width, attribute,      has_columns ? head.columns() : 0,
            first_,      size_ - first_, index};
  }

 private:
  constexpr int put(int id, Instruction instruction, Address address = {}) {
    instruction.node = id;
    instructions_[size_] = instruction;
    addresses_[size_] = address;
    return size_++ - first_;
  }

  constexpr int put_memory(Action action, int id) {
    const Node& node = graph_.at[id];
    return put(id, {action, node.type, node.level == Level::per_sample, node.width},
               places_[id].address);
  }

  // Registers are remembered by their position in the whole code plus one, so stale ones show.
  constexpr void assign(int id, int position) { registers_[id] = first_ + position + 1; }

  constexpr int read(int id) {
    if (id == none) return none;
    if (registers_[id] <= first_) {
      const Node& node = graph_.at[id];
      assign(id,
             node.kind == Kind::literal
                 ? put(id, {Action::literal, node.type, false, 1, {none, none, none}, node.bits})
                 : put_memory(Action::load, id));
    }
    return registers_[id] - first_ - 1;
  }

  constexpr void compute(int id) {
    const Node& node = graph_.at[id];
    if (node.kind == Kind::map) {
      const Instruction instruction{Action::compute,
                                    node.type,
                                    false,
                                    0,
                                    {read(node.in[0]), read(node.in[1]), read(node.in[2])},
                                    node.bits};
      assign(id, put(id, instruction));
    } else if (node.kind == Kind::carry) {
      assign(id, read(node.in[0]));
    } else if (is_sink(node.kind)) {
      read(written_value(node));
    } else {
      assign(id, put(id, {}, node.is_result() ? result_address(id) : places_[id].address));
      for (const int operand : node.in) {
        if (operand != none) put_memory(Action::point, operand);
      }
      if (node.kind == Kind::row || node.kind == Kind::series_row) {
        put(none, {}, {Spaces::leaf(node.attribute), 0});
      }
    }
  }

  static constexpr int written_value(const Node& sink) {
    return sink.in[reads_operand(sink, 0) ? 0 : 1];
  }

  constexpr void write(int id) {
    const Node& node = graph_.at[id];
    if (!is_sink(node.kind) && !places_[id].stored) return;
    if (node.kind == Kind::accumulate) return accumulate(id);
    Address address = node.is_result() ? result_address(id) : places_[id].address;
    if (node.kind == Kind::insert) address.offset += node.attribute * places_[id].element_bytes;
    const int value = read(is_sink(node.kind) ? written_value(node) : id);
    put(id, {Action::store, node.type, false, 0, {value, none, none}}, address);
  }

  // A kernel may keep a sum in a register, so all its terms of one sum make one write.
  constexpr void accumulate(int id) {
    const Type type = graph_.at[id].type;
    const Address sum = result_address(id);
    int total = none;
    for (int term = fusion_.groups[fusion_.group_of[id]].first; term != none;
         term = fusion_.following[term]) {
      if (graph_.at[term].kind != Kind::accumulate || result_address(term) != sum) continue;
      if (term < id) return;
      const int value = read(graph_.at[term].in[0]);
      const Instruction add{Action::compute, type, false, 0, {total, value, none},
                            key_of<ops::Add>};
      total = total == none ? value : put(none, add);
    }
    put(id, {Action::accumulate, type, false, 0, {total, none, none}}, sum);
  }

  constexpr Address result_address(int id) const {
    const Node& node = graph_.at[id];
    if (node.kind >= Kind::output_row && !results_.direct) return {Spaces::leaf(node.attribute), 0};
    if (!results_.direct) return {Spaces::sums, results_.slots[results_.slot_of[id]].offset};
    const int first = node.kind == Kind::accumulate ? static_cast<int>(node.bits) : 0;
    return {results_.spaces.target(node.attribute), first * size_of(node.type)};
  }

  Nodes graph_;
  FusionView fusion_;
  const Placement* places_;
  ResultPlaces results_;
  Instruction* instructions_;
  Address* addresses_;
  List<int> registers_;
  int size_ = 0;
  int first_ = 0;
};

constexpr bool same_code(const KernelCode& a, const KernelCode& b, const Instruction* code) {
  bool same = a.count == b.count && a.width == b.width && a.head == b.head && a.type == b.type &&
              a.per_sample == b.per_sample && a.attribute == b.attribute && a.columns == b.columns;
  for (int i = 0; same && i < a.count; ++i) same = code[a.first + i] == code[b.first + i];
  return same;
}

// A node gives at most one instruction for each operand, one of its own and one store or pointer.
constexpr int most_instructions(Nodes graph) {
  int count = 0;
  for (int id = 0; id < graph.size; ++id) {
    const Node& node = graph.at[id];
    if (!is_view(node.kind)) count += 3 + (node.in[1] != none) + (node.in[2] != none);
  }
  return count;
}

template <int Kernels, int Instructions>
constexpr Code<Kernels, Instructions> emit(Nodes graph, FusionView fusion, const Placement* places,
                                           ResultPlaces results) {
  Code<Kernels, Instructions> code{};
  Emitter emitter(graph, fusion, places, results, code.instructions, code.addresses);
  // The distinct kernels are chained by their size, as comparing with all would be quadratic.
  constexpr int chains = 61;
  int latest[chains] = {};  // links count from 1, so that 0 ends a chain
  List<int> earlier(Kernels);
  for (int index = 0; index < Kernels; ++index) {
    KernelCode& kernel = code.kernels[index] = emitter.emit(index);
    int& head = latest[(7 * kernel.count + kernel.width) % chains];
    int link = head;
    while (link != 0 && !same_code(kernel, code.kernels[link - 1], code.instructions))
      link = earlier[link - 1];
    if (link == 0) earlier[index] = std::exchange(head, index + 1);
    if (link != 0) kernel.same_as = link - 1;
  }
  code.size = emitter.size();
  return code;
}

}  // namespace fg::detail::inline FG_ISA
