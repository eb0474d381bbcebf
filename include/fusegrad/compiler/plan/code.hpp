// Turns each group into straight-line register code. Addresses are kept apart from the code, so
// kernels that differ only in their addresses are compiled once.
#pragma once

#include <cstdint>

#include "fusegrad/compiler/ops/arithmetic.hpp"
#include "fusegrad/compiler/plan/sums.hpp"

namespace fg::detail {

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
  int in[most_operands] = {none, none, none};  // registers
  std::uint64_t bits = 0;                      // a literal, or the key of an operation
  int node = none;  // whose value it gives or writes; no part of the code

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
  int option = 0;  // of its head's Payload, as is the next
  std::uint64_t bits = 0;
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
    first_ = size_;
    for (int id = group.first; id != none; id = fusion_.following[id]) compute(id);
    if (is_fused(group.head)) {
      for (int id = group.first; id != none; id = fusion_.following[id]) write(id);
    }
    const Payload own = group.head == Kind::map ? Payload{} : graph_.at[group.first].payload();
    return {group.head,  group.type,     group.level == Level::per_sample,
            group.width, own.option,     own.bits,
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

  constexpr int put_literal(int id) {
    const Node& node = graph_.at[id];
    return put(id, {Action::literal, node.type, false, 1, {none, none, none}, node.payload().bits});
  }

  // Registers are remembered by their position in the whole code plus one, so stale ones show.
  constexpr void assign(int id, int position) { registers_.at[id] = first_ + position + 1; }

  constexpr int read(int id) {
    if (id == none) return none;
    if (registers_.at[id] <= first_)
      assign(id,
             graph_.at[id].kind == Kind::literal ? put_literal(id) : put_memory(Action::load, id));
    return registers_.at[id] - first_ - 1;
  }

  constexpr void compute(int id) {
    const Node& node = graph_.at[id];
    switch (node.traits().form) {
      case Form::formula: {
        const int a = read(node.in[0]), b = read(node.in[1]), c = read(node.in[2]);
        return assign(id,
                      put(id, {Action::compute, node.type, false, 0, {a, b, c}, node.operation()}));
      }
      case Form::load:
        return assign(id, read(node.in[0]));
      case Form::sink:
        read(node.written());
        return;
      case Form::head:
      case Form::alone:
        assign(id, put(id, {}, node.is_result() ? result_address(id) : places_[id].address));
        for (const int operand : node.in) {
          if (operand != none) put_memory(Action::point, operand);
        }
        if (node.traits().access == reads_view) put(none, {}, {Spaces::leaf(node.leaf()), 0});
        return;
      case Form::view:
        return;
    }
  }

  constexpr void write(int id) {
    const Node& node = graph_.at[id];
    if (!node.is(Form::sink) && !places_[id].stored) return;
    if (node.kind == Kind::accumulate) return accumulate(id);
    Address address = node.is_result() ? result_address(id) : places_[id].address;
    if (node.kind == Kind::insert) address.offset += node.first() * places_[id].element_bytes;
    const int value = read(node.is(Form::sink) ? node.written() : id);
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
    if (node.lies(Home::target) && !results_.direct) return {Spaces::leaf(node.target()), 0};
    if (!results_.direct) return {Spaces::sums, results_.slots[results_.slot_of[id]].offset};
    const int first = node.kind == Kind::accumulate ? node.first() : 0;
    return {results_.spaces.target(node.target()), first * size_of(node.type)};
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
              a.per_sample == b.per_sample && a.option == b.option && a.bits == b.bits;
  for (int i = 0; same && i < a.count; ++i) same = code[a.first + i] == code[b.first + i];
  return same;
}

// A node gives at most one instruction for each operand, one of its own and one store or pointer.
constexpr int most_instructions(Nodes graph) {
  int count = 0;
  for (int id = 0; id < graph.size; ++id) {
    const Node& node = graph.at[id];
    if (!node.is(Form::view)) count += 3 + (node.in[1] != none) + (node.in[2] != none);
  }
  return count;
}

template <int Kernels, int Instructions>
constexpr Code<Kernels, Instructions> emit(Nodes graph, FusionView fusion, const Placement* places,
                                           ResultPlaces results) {
  Code<Kernels, Instructions> code{};
  Emitter emitter(graph, fusion, places, results, code.instructions, code.addresses);
  // The distinct kernels are chained by their size and last operation, as comparing with all would
  // be quadratic.
  constexpr int chains = 251;
  int latest[chains] = {};  // links count from 1, so that 0 ends a chain
  List<int> earlier(Kernels);
  for (int index = 0; index < Kernels; ++index) {
    KernelCode& kernel = code.kernels[index] = emitter.emit(index);
    const std::uint64_t last = kernel.count > 1 ? code.instructions[emitter.size() - 2].bits : 0;
    int& head = latest[(last + static_cast<unsigned>(7 * kernel.count + kernel.width)) % chains];
    int link = head;
    while (link != 0 && !same_code(kernel, code.kernels[link - 1], code.instructions))
      link = earlier[link - 1];
    if (link == 0) earlier[index] = std::exchange(head, index + 1);
    if (link != 0) kernel.same_as = link - 1;
  }
  code.size = emitter.size();
  return code;
}

}  // namespace fg::detail
