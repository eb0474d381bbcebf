// The fused kernel: a product, a reduction or nothing, followed by element-wise work in registers.
#if defined(FG_KERNELS_FUSED_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_FUSED_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_FUSED_HPP
#endif

#include "fusegrad/backends/cpu/kernels/heads.hpp"
#include "fusegrad/backends/cpu/lanes/simd.hpp"

namespace fg::FG_SET {

// Where one register of a per-sample kernel lies: one element of several samples.
template <class T, int Samples>
struct AcrossSamples {
  using V = simd::LanesOf<T>;
  int element;
  int sample;
  int live;
  Run run;

  template <class From>
  FG_INLINE V load(const T* from, bool wide) const {
    const int at = wide ? element : 0;
    return From::samples == 0 ? V(from[at]) : simd::load(from + at * Samples + sample);
  }
  FG_INLINE void store(T* to, V value) const {
    simd::store(to + element * Samples + sample, value);
  }
  // The sum stays in a register over a run, so no other instruction may write it.
  FG_INLINE void accumulate(T* sums, V& running, V value) const {
    T* sum = sums + element * simd::lane_count<T>;
    if (live < Samples) value = LiveLanes<T, Samples>(live).keep(value, sample);
    running = (run.first ? simd::load(sum) : running) + value;
    if (run.last) simd::store(sum, running);
  }
};

// Where one register of a shared kernel lies: Used elements, the same for all samples.
template <class T, int Used>
struct AcrossElements {
  using V = simd::LanesOf<T>;
  std::ptrdiff_t element;
  int live;

  template <class From>
  FG_INLINE V load(const T* from, bool wide) const {
    return wide ? simd::load_first<Used>(from + element) : V(*from);
  }
  FG_INLINE void store(T* to, V value) const { simd::store_first<Used>(to + element, value); }
  FG_INLINE void accumulate(T* sums, V& /*running*/, V value) const {
    store(sums, simd::load_first<Used>(sums + element) + value * V(live));
  }
};

// A shared kernel of width 1 works on plain numbers, which need no broadcasts and may branch.
template <class T>
struct OneElement {
  int live;

  template <class From>
  FG_INLINE T load(const T* from, bool /*wide*/) const {
    return *from;
  }
  FG_INLINE void store(T* to, T value) const { *to = value; }
  FG_INLINE void accumulate(T* sum, T& /*running*/, T value) const {
    *sum += value * static_cast<T>(live);
  }
};

template <class Op, int... Register, class V>
FG_INLINE V computed(Compute<Op, Register...> /*step*/, const V* registers) {
  return ops::value<Op>(registers[Register]...);
}

template <class Step, bool Wide, class Position, class V, class T>
FG_INLINE void execute(V& result, const V* registers, T* memory, Position position) {
  if constexpr (Step::action == Action::literal) {
    result = V(static_cast<T>(Step::value));
  } else if constexpr (Step::action == Action::load) {
    result = position.template load<typename Step::Memory>(memory, Wide && Step::Memory::width > 1);
  } else if constexpr (Step::action == Action::store) {
    position.store(memory, registers[Step::from]);
  } else if constexpr (Step::action == Action::accumulate) {
    position.accumulate(memory, result, registers[Step::from]);
  } else if constexpr (Step::action == Action::compute) {
    result = computed(Step{}, registers);
  }
}

// Runs a kernel's instructions at one position. Register 0 holds the result of the kernel's head.
template <bool Wide, class T, class Position, class V, int... I, class... Steps>
FG_INLINE void execute_all(Body<std::integer_sequence<int, I...>, Steps...> /*code*/,
                           T* const* memory, Position position, V* registers) {
  // A braced list, because clang limits folds to 256 terms.
  [[maybe_unused]] const bool in_order[] = {
      (execute<Steps, Wide>(registers[I], registers, memory[I], position), true)...};
}

template <class Step>
concept CostlyStep = ops::Costly<typename Step::Operation>;

template <class Positions, class... Steps>
constexpr bool is_costly(Body<Positions, Steps...> /*code*/) {
  for (const bool costly : {CostlyStep<Steps>...}) {  // no fold, as above
    if (costly) return true;
  }
  return false;
}

template <class S, class Code, class T>
FG_INLINE void run_per_sample(T* const* memory, int live) {
  using V = simd::LanesOf<T>;
  V registers[Code::size];
  const auto finish = [&](int element, int sample, V head, Run run) FG_INLINE_LAMBDA {
    const AcrossSamples<T, S::samples> position{element, sample, live, run};
    registers[0] = head;
    execute_all<(S::width > 1)>(Code{}, memory, position, registers);
  };
  KernelFor<S::head>::template per_sample<S, Code, is_costly(Code{})>(memory, live, finish);
}

template <class S, class Code, class T>
FG_INLINE void run_shared(T* const* memory, int live) {
  using V = simd::LanesOf<T>;
  const auto finish = [&]([[maybe_unused]] int element, [[maybe_unused]] auto used,
                          V head) FG_INLINE_LAMBDA {
    if constexpr (S::width == 1) {
      T numbers[Code::size];
      simd::store_first<1>(numbers, head);
      execute_all<false>(Code{}, memory, OneElement<T>{live}, numbers);
    } else {
      V registers[Code::size];
      registers[0] = head;
      execute_all<true>(Code{}, memory, AcrossElements<T, used()>{element, live}, registers);
    }
  };
  // Without a loop, a short value's operands need not wait in memory.
  constexpr int unrolled = is_costly(Code{}) ? 0 : Code::size <= 16 ? 24 : 2;
  KernelFor<S::head>::template shared<S, Code, unrolled>(memory, finish);
}

template <class S, class Code>
struct FusedKernel;

template <class S, int... I, class... Steps>
struct FusedKernel<S, Body<std::integer_sequence<int, I...>, Steps...>> {
  using Code = Body<std::integer_sequence<int, I...>, Steps...>;

  static void run(const Tile& tile, const Address* addresses) { run_inline(tile, addresses); }

  FG_INLINE static void run_inline(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    T* const memory[] = {tile.at<T>(addresses[I])...};
    if constexpr (S::samples == 0) {
      run_shared<S, Code>(memory, tile.live);
    } else {
      run_per_sample<S, Code>(memory, tile.live);
    }
  }
};

}  // namespace fg::FG_SET

#endif
