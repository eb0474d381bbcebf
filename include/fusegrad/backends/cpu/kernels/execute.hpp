// Runs a kernel's element-wise instructions at one position, in registers.
#if defined(FG_KERNELS_EXECUTE_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_EXECUTE_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_EXECUTE_HPP
#endif

#include <cstddef>

#include "fusegrad/backends/cpu/kernels/kernel.hpp"

namespace fg::FG_SET {

// Where one register of a per-sample kernel lies: one element of several samples.
template <class T, int Samples>
struct AcrossSamples {
  using V = simd::LanesOf<T>;
  std::ptrdiff_t element;
  std::ptrdiff_t sample;
  int live;
  // Its place among consecutive registers of that element, which are added up before a store.
  bool is_first = true, is_last = true;

  template <class From>
  FG_INLINE V load(const T* from) const {
    const std::ptrdiff_t at = From::width > 1 ? element : 0;
    if constexpr (From::samples == 0) {
      return V(from[at]);
    } else {
      return simd::load(from + at * Samples + sample);
    }
  }
  FG_INLINE void store(T* to, V value) const {
    simd::store(to + element * Samples + sample, value);
  }
  // The sum stays in a register meanwhile, so no other instruction may write it.
  FG_INLINE void accumulate(T* sums, V& running, V value) const {
    T* sum = sums + element * simd::lane_count<T>;
    if (live < Samples) value = LiveLanes<T>(live).keep(value, sample);
    running = (is_first ? simd::load(sum) : running) + value;
    if (is_last) simd::store(sum, running);
  }
};

// Where one register of a shared kernel lies: Used elements, the same for all samples.
template <class T, int Used>
struct AcrossElements {
  using V = simd::LanesOf<T>;
  std::ptrdiff_t element;
  int live;

  template <class From>
  FG_INLINE V load(const T* from) const {
    return From::width > 1 ? simd::load_first<Used>(from + element) : V(*from);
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
  FG_INLINE T load(const T* from) const {
    return *from;
  }
  FG_INLINE void store(T* to, T value) const { *to = value; }
  FG_INLINE void accumulate(T* sum, T& /*running*/, T value) const {
    *sum += value * static_cast<T>(live);
  }
};

// One instruction. Rule does not say which registers it reads, so there are few of these.
template <class Rule, class Position, class V, class T>
FG_INLINE void execute(V& result, [[maybe_unused]] const V& a, [[maybe_unused]] const V& b,
                       [[maybe_unused]] const V& c, [[maybe_unused]] T* memory,
                       [[maybe_unused]] const Position& position) {
  if constexpr (Rule::action == Action::literal) {
    result = V(static_cast<T>(Rule::value));
  } else if constexpr (Rule::action == Action::load) {
    result = position.template load<typename Rule::Memory>(memory);
  } else if constexpr (Rule::action == Action::store) {
    position.store(memory, a);
  } else if constexpr (Rule::action == Action::accumulate) {
    position.accumulate(memory, result, a);
  } else if constexpr (Rule::action == Action::compute) {
    using Op = typename Rule::Operation;
    if constexpr (Rule::arity == 1) result = ops::value<Op>(a);
    if constexpr (Rule::arity == 2) result = ops::value<Op>(a, b);
    if constexpr (Rule::arity == 3) result = ops::value<Op>(a, b, c);
  }
}

// Runs the instructions `Steps`, numbered `I`, at one position. Register 0 holds the result of the
// kernel's head. It is a braced list, because clang limits folds to 256 terms.
#define FG_EXECUTE_ALL(registers, memory, position)                                                \
  [[maybe_unused]] const bool in_order[] = {                                                       \
      (execute<typename Steps::Rule>((registers)[I], (registers)[Steps::a], (registers)[Steps::b], \
                                     (registers)[Steps::c], (memory)[I], position),                \
       true)...}

template <class Step>
concept CostlyStep = ops::Costly<typename Step::Operation>;

template <class... Rules>
constexpr bool any_costly() {
  for (const bool costly : {CostlyStep<Rules>...}) {  // no fold, as above
    if (costly) return true;
  }
  return false;
}

}  // namespace fg::FG_SET

#endif
