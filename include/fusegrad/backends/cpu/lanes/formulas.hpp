// The operations and their formulas, read once more for this instruction set's lanes.
#if defined(FG_LANES_FORMULAS_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_LANES_FORMULAS_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_LANES_FORMULAS_HPP
#endif

#include "fusegrad/backends/cpu/lanes/lanes.hpp"

namespace fg::FG_SET::ops {

// How lanes reach an operation. nvcc's pass for the GPU runs none of this, and would refuse the
// formulas on vector types.
template <class Op, class V, class... Same>
FG_INLINE constexpr V value(V first, [[maybe_unused]] Same... rest) {
#if defined(__CUDA_ARCH__)
  return first;
#else
  return Op::value(first, rest...);
#endif
}

// The same where no derivative follows.
template <class Op, class V, class... Same>
FG_INLINE V value_alone(V first, Same... rest) {
#if !defined(__CUDACC__)
  if constexpr (requires { Op::value_alone(first); }) return Op::value_alone(first);
#endif
  return value<Op>(first, rest...);
}

// `Vectorized<Op>::type` is the form in which the kernels compute an operation of the graph.
// FG_OPERATION specialises it for the built-in ones, so these serve a user's.
#if !defined(FG_COPY)

template <class Op>
struct Vectorized {
  using type = Op;
};

template <class Op, int Count, class T, class... Same>
[[gnu::noinline]] void values_into(T* to, const Same*... operands) {
  for (int at = 0; at < Count; at += simd::lane_count<T>)
    simd::store(to + at, ops::value<Op>(simd::load(operands + at)...));
}

#else

// A user's function is compiled only with the translation unit's flags, so it gets narrower lanes
// in turn.
template <class Op>
struct InPieces {
  static constexpr bool costly = true;

  template <class V, class... Same>
  FG_INLINE static V value(V first, Same... rest) {
    if constexpr (std::is_arithmetic_v<V>) {
      return Op::value(first, rest...);
    } else {
      using T = typename detail::simd::Format<V>::Element;
      const auto numbers = [](const V& lanes) { return reinterpret_cast<const T*>(&lanes); };
      T result[simd::lane_count<T>];
      cpu::ops::values_into<Op, simd::lane_count<T> >(result, numbers(first), numbers(rest)...);
      return simd::load(result);
    }
  }
};

template <class Op>
struct Vectorized {
  using type = InPieces<Op>;
};

#endif

}  // namespace fg::FG_SET::ops

#if defined(FG_FORMULAS_TOGGLE)
#undef FG_FORMULAS_TOGGLE
#else
#define FG_FORMULAS_TOGGLE
#endif
#include "fusegrad/compiler/ops/ops.hpp"

#endif
