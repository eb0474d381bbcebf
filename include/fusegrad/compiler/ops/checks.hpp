// Operations that give their operand back, unless it is an error.
#if defined(FG_OPS_CHECKS_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_OPS_CHECKS_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_OPS_CHECKS_HPP
#endif

#include "fusegrad/compiler/ops/kernel_error.hpp"
#include "fusegrad/compiler/ops/operation.hpp"

namespace fg::FG_SET::ops {

template <class Op, class V, class... Same>
FG_FORMULA constexpr V unless_refused(V x, Same... rest) {
  const auto stop = [](auto bad, auto) { return refuse(Op::error, bad), bad; };
  return simd::patch(Op::refuses(x, rest...), x, stop, x, x);
}

// A result, after the error that it depends on; see compiler/graph/deferred_errors.hpp.
struct FG_OPERATION(Checked) {
  static constexpr KernelError error = KernelError::deferred;
  static constexpr const char* c_spelling = "{0} != 0 ? NAN : {1}";
  static constexpr const char* c_for_integers = "{0} != 0 ? 0 : {1}";
  static constexpr const char* onnx_spelling = "Where({0}, nan, {1})";
  FG_FORMULA static constexpr auto refuses(auto found, auto /*x*/) {
    return found > decltype(found)(0);
  }
  template <class V>
  FG_FORMULA static constexpr V value(V found, V x) {
    if constexpr (std::integral<V>) {
      if (refuses(found, x)) refuse(error, found);
    } else {
      unless_refused<Checked>(found, x);
    }
    return x;
  }
  template <class Term>
  static constexpr auto derivative(Term g, Term /*y*/, Term /*found*/, Term /*x*/) {
    return std::array<Term, 2>{Term{}, g};
  }
};

// Marks the start of a state whose last value is a deferred error of its loop.
struct FG_OPERATION(LoopError) : StopGradient {};

// Hides the errors of a trial whose result is checked in another way.
struct FG_OPERATION(Unchecked) : Copy {};

// See compiler/autodiff/solver_tangents.hpp.
struct FG_OPERATION(SolverStart) : Copy {};
struct FG_OPERATION(SolverEnd) : Copy {};
struct FG_OPERATION(AskedTangent) : Copy {};

// The sum of the probabilities that a sample is drawn from must be finite.
struct FG_OPERATION(TotalProbability) {
  static constexpr KernelError error = KernelError::logits;
  static constexpr const char* c_spelling = "isfinite({0}) ? {0} : NAN";
  static constexpr const char* onnx_spelling = "{0}";

  // The exponent's bits, shifted into a finite number, which -ffast-math cannot assume away.
  template <class V>
  FG_FORMULA static constexpr auto refuses(V x) {
    using F = simd::Format<V>;
    return simd::from_bits<V>((simd::to_bits(x) & F::exponent) >> 1) ==
           V(simd::from_bits<typename F::Element>(F::exponent >> 1));
  }
  FG_FORMULA static constexpr auto value(auto x) { return unless_refused<TotalProbability>(x); }
};

}  // namespace fg::FG_SET::ops

#endif
