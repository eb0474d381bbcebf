// What an element-wise operation is, and the few that the others' derivatives are written in.
//
// An operation is an empty struct, named through FG_OPERATION, with
//
//   value(x...)              its result on a lane type V: simd::Lanes or a plain number. It is
//                            marked FG_FORMULA, as is `refuses`.
//   derivative(g, y, x...)   given the adjoint g of its result y, the adjoint of x, or a
//                            std::array of them for several operands. `{}` means none. Terms take
//                            + - * / and call<Op>(...). Without it, no gradient passes.
//   on_integers              present if integer operands give an integer.
//   costly                   present if it takes more than a handful of instructions.
//   slope                    present if its Slope is not ordinary.
//   Alongside                present if its derivative calls this other operation on its operands,
//                            which shares work with it, and so is computed in the same kernel.
//   value_alone(x)           present if plain values, which have no derivative, have a faster way.
//   alias                    present if its value is its first operand, which has an address, and
//                            the second serves only derivatives. It reaches no kernel.
//   refuses(x...), error   present if some operands are an error, which a GPU cannot throw.
//   c_spelling               its value in C, with {0}, {1} and {2} for the operands, and {f} for
//                            the suffix of float functions and literals.
//   c_for_integers           the same for integers, where that differs.
//   onnx_spelling            its value in ONNX's operators, as backends/onnx/spelling.hpp reads
//   them.
#if defined(FG_OPS_OPERATION_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_OPS_OPERATION_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_OPS_OPERATION_HPP
#endif

#include <array>

#include "fusegrad/compiler/ops/math/scalar.hpp"

namespace fg::FG_SET::ops {

// What differentiation must know of a slope, to keep 0 from being multiplied by infinity.
enum class Slope : unsigned char {
  ordinary,
  operand,  // infinite only where an operand is
  pole,     // may be infinite at finite operands
  choice,   // piecewise constant, and 0 by an operand that is rejected
  gate,     // likewise, for an activation
};

template <class Op>
concept OnIntegers = Op::on_integers;

template <class Op>
concept Costly = Op::costly;

template <class Op, class T, int Arity>
concept CanRefuse = (Arity == 1 && requires(T x) { Op::refuses(x); }) ||
                    (Arity == 2 && requires(T x) { Op::refuses(x, x); });

// The name is ambiguous in a class with both bases exactly when Op declares it. Asking by a call
// would need the rule's return type, and so recurse wherever a rule uses its own operation.
struct NamesDerivative {
  int derivative;
};
template <class Op>
struct DerivativeLookup : Op, NamesDerivative {};

template <class Op>
concept Differentiable = !requires { &DerivativeLookup<Op>::derivative; };

struct FG_OPERATION(Copy) {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0}";
  static constexpr const char* onnx_spelling = "{0}";
  FG_FORMULA static constexpr auto value(auto x) { return x; }
  static constexpr auto derivative(auto g, auto /*y*/, auto /*x*/) { return g; }
};

struct FG_OPERATION(StopGradient) {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0}";
  static constexpr const char* onnx_spelling = "{0}";
  FG_FORMULA static constexpr auto value(auto x) { return x; }
};

// The value of its first operand, with the derivatives of its second.
struct FG_OPERATION(StraightThrough) {
  static constexpr bool alias = true;
  template <class Term>
  static constexpr auto derivative(Term g, Term /*y*/, Term /*x*/, Term /*surrogate*/) {
    return std::array<Term, 2>{Term{}, g};
  }
};

// Differentiation treats this one itself, because it must remember which branch was taken.
struct FG_OPERATION(Where) {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} != 0 ? {1} : {2}";
  static constexpr const char* onnx_spelling = "Where({0}, {1}, {2})";
  template <class V>
  FG_FORMULA static constexpr V value(V condition, V chosen, V otherwise) {
    return simd::select(condition == V(0), otherwise, chosen);
  }
  template <class Term>
  static constexpr auto derivative(Term g, Term /*y*/, Term /*condition*/, Term, Term) {
    return std::array<Term, 3>{{{}, g, g}};
  }
};

}  // namespace fg::FG_SET::ops

#endif
