// The element-wise work of a fused stage, on the samples that one thread has of one element.
#pragma once

#include <utility>

#include "fusegrad/backends/cuda/block.hpp"
#include "fusegrad/compiler/ops/arithmetic.hpp"

namespace fg::detail::gpu {

// A thread has Count samples, in runs of Run neighbours. Among them, the Neighbours have all those
// that add to one part of a sum.
template <int Count, int Run, class Neighbours>
struct OwnSamples {
  using Lanes = Neighbours;
  static constexpr int count = Count, run = Run;

  int first;

  FG_DEVICE int operator[](int i) const { return first + i / Run * Run * Lanes::count + i % Run; }
};

template <class Op, class T, class... Same>
FG_DEVICE T compute_or_raise(T first, Same... rest) {
  if constexpr (requires { Op::refuses(first, rest...); }) {
    if (Op::refuses(first, rest...)) return raise(header().verdict, Op::error, first), T{1};
  }
  return Op::value(first, rest...);
}

// Runs one instruction. As members of an Epilogue, these would be compiled again for each stage,
// and nvcc would keep a name for each that spells out the stage's whole code.
template <class T, bool PerSample, class Own>
struct Instructions {
  using Values = Packet<T, Own::count>;

  template <class Step, class B>
  FG_DEVICE static void execute(const B& block, int element, Own samples, Values& result,
                                const Values* registers) {
    if constexpr (Step::action == Action::literal) {
      FG_DEVICE_UNROLL()
      for (int s = 0; s < Own::count; ++s) result.at[s] = static_cast<T>(Step::value);
    } else if constexpr (Step::action == Action::compute) {
      compute(Step{}, result, registers);
    } else if constexpr (Step::action == Action::load) {
      load<typename Step::Memory>(block, Step::Memory::width > 1 ? element : 0, samples, result);
    } else if constexpr (Step::action == Action::store) {
      store<typename Step::Memory>(block, element, samples, registers[Step::from]);
    } else if constexpr (Step::action == Action::accumulate) {
      accumulate<typename Step::Memory>(block, element, samples, registers[Step::from]);
    }
  }

 private:
  template <class Op, int... Register>
  FG_DEVICE static void compute(Compute<Op, Register...> /*step*/, Values& result,
                                const Values* registers) {
    FG_DEVICE_UNROLL()
    for (int s = 0; s < Own::count; ++s)
      result.at[s] = compute_or_raise<Op>(registers[Register].at[s]...);
  }

  template <class From, class B>
  FG_DEVICE static void load(const B& block, int element, Own samples, Values& values) {
    FG_DEVICE_UNROLL()
    for (int first = 0; first < Own::count; first += Own::run) {
      const auto run = From::template load<Own::run>(block, element, samples[first]);
      FG_DEVICE_UNROLL()
      for (int s = 0; s < Own::run; ++s) values.at[first + s] = run.at[s];
    }
  }

  template <class To, class B>
  FG_DEVICE static void store(const B& block, int element, Own samples, const Values& values) {
    FG_DEVICE_UNROLL()
    for (int first = 0; first < Own::count; first += Own::run) {
      Packet<T, Own::run> run;
      FG_DEVICE_UNROLL()
      for (int s = 0; s < Own::run; ++s) run.at[s] = values.at[first + s];
      To::store(block, element, samples[first], run);
    }
  }

  // Unused samples may hold NaN, so they are left out and not multiplied by 0.
  template <class Sums, class B>
  FG_DEVICE static void accumulate(const B& block, int element, Own samples, const Values& terms) {
    if constexpr (!PerSample) {
      Sums::add(block, element, 0, terms.at[0] * static_cast<T>(block.live));
    } else {
      T total = 0;
      FG_DEVICE_UNROLL()
      for (int s = 0; s < Own::count; ++s) {
        if (samples[s] < block.live) total += terms.at[s];
      }
      total = Own::Lanes::template combine<ops::Add>(total);
      if (samples.first % smallest_tile == 0)
        Sums::add(block, element, samples.first / smallest_tile, total);
    }
  }
};

template <class S, class Code, class Own>
struct Epilogue;

template <class S, int... I, class... Steps, class Own>
struct Epilogue<S, Body<std::integer_sequence<int, I...>, Steps...>, Own> {
  using Each = Instructions<typename S::Element, (S::samples > 0), Own>;

  template <class B>
  FG_DEVICE static void run(const B& block, int element, Own samples,
                            const typename Each::Values& head) {
    typename Each::Values registers[sizeof...(I)];
    registers[0] = head;
    [[maybe_unused]] const bool in_order[] = {
        (Each::template execute<Steps>(block, element, samples, registers[I], registers), true)...};
  }
};

}  // namespace fg::detail::gpu
