// Element-wise operations that users define.
#pragma once

#include <array>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/language/functions/broadcast.hpp"

namespace fg {
namespace detail {

template <class T>
struct HiddenFromLookup {
  struct Name {
    using type = T;
  };
};

// What a user's `value` and `derivative` see: lanes, a number or a Term, on which the public
// operators and functions work. Its template arguments lead argument-dependent lookup to those,
// and not to the functions of the lanes.
template <class InnerName, class InNamespaceFg = Error>
struct BasicHandle {
  using Inner = typename InnerName::type;

  Inner inner;

  struct applier {  // NOLINT(readability-identifier-naming): a member type, as SelfApplying asks
    template <class Op, class... A>
    FG_FRONT static constexpr BasicHandle apply(const A&... operands) {
      if constexpr (!std::is_same_v<Inner, Term>) {
        return {cpu::ops::Vectorized<Op>::type::value(Inner(unwrap(operands))...)};
      } else if constexpr (std::is_same_v<Op, ops::Multiply>) {
        return {(unwrap(operands) * ...)};
      } else {
        return {call<Op>(unwrap(operands)...)};
      }
    }
  };

  template <Elemental A>
  FG_FRONT static constexpr auto unwrap(const A& operand) {
    static_assert(
        Number<A> || std::is_same_v<A, BasicHandle>,
        "fg: an operation's value and derivative work on its operands and on numbers, but "
        "met something else; pass that as one more operand");
    if constexpr (Number<A>) {
      return static_cast<double>(operand);
    } else {
      return operand.inner;
    }
  }
};

template <class Inner>
using Handle = BasicHandle<typename HiddenFromLookup<Inner>::Name>;

template <class Op>
struct CustomValue {
  using Definition = Op;
  static constexpr bool costly = true;
  static constexpr ops::Slope slope = ops::Slope::pole;  // for all that is known

  template <class V, class... Same>
  FG_FRONT static constexpr V value(V first, Same... rest) {
    if constexpr (requires { Op::value(Handle<V>{first}, Handle<V>{rest}...); }) {
      return V(Handle<V>::unwrap(Op::value(Handle<V>{first}, Handle<V>{rest}...)));
    } else if constexpr (simd::Scalar<V>) {
      return static_cast<V>(Op::value(first, rest...));
    } else {  // It takes plain numbers only.
      auto lanes = first.raw();
      for (int i = 0; i < int{sizeof lanes / sizeof lanes[0]}; ++i) {
        lanes[i] = value(first.raw()[i], rest.raw()[i]...);
      }
      return V::from(lanes);
    }
  }
};

template <class Op>
struct Custom : CustomValue<Op> {
  template <class... Same>
  static constexpr std::array<Term, sizeof...(Same)> derivative(Term g, Term /*y*/, Same... /*x*/) {
    g.builder->report(TraceError::missing_derivative);
    return {};
  }
};

template <ops::Differentiable Op>
struct Custom<Op> : CustomValue<Op> {
  template <class... Same>
  static constexpr std::conditional_t<sizeof...(Same) == 1, Term, std::array<Term, sizeof...(Same)>>
  derivative(Term g, Term y, Same... x) {
    const auto adjoints = Op::derivative(Handle<Term>{g}, Handle<Term>{y}, Handle<Term>{x}...);
    if constexpr (sizeof...(Same) == 1) {
      return as_term(adjoints);
    } else {
      constexpr bool one_each = requires {
        requires std::tuple_size<Bare<decltype(adjoints)>>::value == sizeof...(Same);
      };
      static_assert(one_each,
                    "fg: the derivative of an operation with several operands returns a std::tuple "
                    "with an adjoint for each, but this one does not");
      if constexpr (one_each) {
        return std::apply([](auto... each) { return std::array{as_term(each)...}; }, adjoints);
      } else {
        return {};
      }
    }
  }

 private:
  static constexpr Term as_term(Handle<Term> adjoint) { return adjoint.inner; }

  // Not constexpr: reaching it ends the compilation, and its name is the message.
  static void an_adjoint_is_a_multiple_of_g_so_the_only_constant_one_is_0() {}

  static constexpr Term as_term(double constant) {
    if (constant != 0) an_adjoint_is_a_multiple_of_g_so_the_only_constant_one_is_0();
    return {};
  }
};

}  // namespace detail

/// Applies an element-wise operation of up to three operands. Op has the static functions
///
///   value(x...)              its result;
///   derivative(g, y, x...)   the adjoint of x, or a tuple of one for each operand, given the
///                            result y and its adjoint g. Only a gradient needs it.
///
/// For export_c it also has a string `c_spelling`, such as "hypot{f}({0}, {1})". If its value
/// takes plain numbers only, export_onnx needs an `onnx_spelling`, such as "Mul({0}, Tanh({1}))".
template <class Op, detail::Elemental... A>
FG_FRONT constexpr auto apply(A&&... operands) {
  static_assert(sizeof...(A) >= 1 && sizeof...(A) <= 3,
                "fg: an operation takes one to three operands, but got another number; compose it "
                "from several");
  return detail::elementwise<detail::Custom<Op>>(std::forward<A>(operands)...);
}

}  // namespace fg
