// Turns a plan's fused kernels into the interpreter's steps.
#pragma once

#include <bit>
#include <cstdint>

#include "fusegrad/backends/cpu/runtime/staging.hpp"

namespace fg::detail {

struct OperationName {
  std::uint64_t key = 0;
  Type type = Type::f32;
  int arity = 0;
};

// The scratch memory is the plan's, then the result of a kernel's head, and then the registers.
template <int Kernels, int Instructions>
struct Interpretation : Staging<Kernels> {
  Step steps[Instructions];
  Address addresses[Instructions];
  OperationName operations[Instructions < 1024 ? Instructions : 1024];
  int operation_count;
  int head_bytes, pool_bytes;
};

class StepWriter {
 public:
  constexpr StepWriter(const Instruction* instructions, Step* steps, OperationName* operations)
      : instructions_(instructions), steps_(steps), operations_(operations) {}

  int operation_count = 0;

  // It goes backwards, so a value gets a register at its last reader, and frees it where it is
  // made. No result shares one with its operands, which may be repeated along a row. The readers of
  // a copy read its original.
  constexpr void write(const KernelCode& code, Stage& stage) {
    const Instruction* const instructions = instructions_ + code.first;
    Step* const steps = steps_ + code.first;
    List<bool> is_read(code.count);
    List<short> free(0, code.count);
    const auto take = [&] {
      if (free.size() == 0) return static_cast<short>(stage.registers++);
      free.pop();
      return free.at[free.size()];
    };
    int first_store = 0;
    while (first_store < code.count && instructions[first_store].action != Action::store)
      ++first_store;
    bool reads_memory_later = false;  // which a result might then overwrite too early
    for (int at = code.count; at-- > 0;) {
      const Instruction& instruction = instructions[at];
      Step& step = steps[at];
      const bool has_value = instruction.action < Action::store;
      if (has_value && !is_read.at[at]) continue;
      step.action = instruction.action;
      if (step.action != Action::compute || reads_memory_later) {
        step.store = 0;
      } else if (step.store != 0) {
        steps[at + step.store].store = step.store;
      }
      int arity = 0;
      for (; arity < most_operands && instruction.in[arity] != none; ++arity) {
        int operand = instruction.in[arity];
        while (instructions[operand].bits == key_of<ops::Copy> &&
               instructions[operand].action == Action::compute)
          operand = instructions[operand].in[0];
        Step& source = steps[operand];
        if (!is_read.at[operand]) source.out = take(), source.copies = at > first_store;
        is_read.at[operand] = true;
        step.in[arity] = source.out;
        if (step.action == Action::store) source.store = static_cast<short>(at - operand);
        reads_memory_later = reads_memory_later || instructions[operand].action == Action::load;
      }
      if (has_value) free.push(step.out);
      if (step.action == Action::compute) {
        step.operation = find({instruction.bits, instruction.type, arity});
      } else if (step.action == Action::load) {
        step.per_sample = instruction.per_sample, step.is_wide = instruction.width > 1;
      } else if (step.action == Action::literal) {
        step.literal = std::bit_cast<double>(instruction.bits);
      } else if (step.action == Action::point) {  // the result of the head
        step = {Action::load, code.per_sample, code.width > 1, false, step.out};
      }
    }
    stage.first_step = code.first;
  }

 private:
  constexpr short find(OperationName name) {
    int at = 0;
    while (at < operation_count &&
           (operations_[at].key != name.key || operations_[at].type != name.type ||
            operations_[at].arity != name.arity))
      ++at;
    if (at == operation_count) operations_[operation_count++] = name;
    return static_cast<short>(at);
  }

  const Instruction* instructions_;
  Step* steps_;
  OperationName* operations_;
};

// A kernel's registers start with a Register for each.
constexpr int register_table_bytes(int registers) {
  return whole_lines(registers * int{sizeof(Register)});
}

// `streams` says that each value wider than 1 is a whole array.
template <class P>
constexpr auto interpret(std::uint64_t shareable, bool streams) {
  Interpretation<P::fusion.count, P::code.size> all{
      stage<P>({Sharing::all, shareable, false}), {}, {}, {}, 0, 0, 0};
  for (int i = 0; i < P::code.size; ++i) all.addresses[i] = P::code.addresses[i];
  StepWriter writer(P::code.instructions, all.steps, all.operations);
  for (int number = 0; number < P::fusion.count; ++number) {
    const KernelCode& code = P::code.kernels[number];
    if (!is_fused(code.head)) continue;
    Stage& stage = all.stages[number];
    if (code.same_as == number) writer.write(code, stage);
    stage.first_step = all.stages[code.same_as].first_step;
    stage.registers = all.stages[code.same_as].registers;
    stage.steps = code.count;

    const int row = code.per_sample ? P::tile * size_of(code.type) : cache_line;
    const int whole =
        round_up(static_cast<int>(stage.offset(code.width, 0)) * size_of(code.type), row);
    // A kernel that only loads a state which no step reads has no registers.
    const int each = CpuTuning::interpreter_bytes / max_of(stage.registers, 1);
    const int share = max_of(row, each / row * row);
    stage.register_bytes = streams ? share : min_of(share, whole);
    all.pool_bytes = max_of(all.pool_bytes, register_table_bytes(stage.registers) +
                                                stage.registers * stage.register_bytes);
    if (code.head == Kind::map) continue;
    all.addresses[code.first] = {Spaces::scratch, P::memory.scratch_bytes};
    all.head_bytes = max_of(all.head_bytes, whole);
  }
  all.operation_count = writer.operation_count;
  return all;
}

}  // namespace fg::detail
