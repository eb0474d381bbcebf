// Expression templates over parameters, which do not know yet whether they will be traced.
#pragma once

#include <type_traits>
#include <utility>

#include "fusegrad/base/flat_tuple.hpp"
#include "fusegrad/language/plain/elements.hpp"
#include "fusegrad/language/trace/var.hpp"

namespace fg::detail {

// Sub-expressions and temporaries are owned, so an expression kept in an `auto` cannot dangle.
template <class A>
struct Captured {
  Bare<A> value{};
  constexpr Captured() = default;
  constexpr explicit Captured(const Bare<A>& operand) : value(operand) {}
  constexpr const Bare<A>& get(Tracer* /*tracer*/ = nullptr) const { return value; }
};

template <ModelArray A>
struct Captured<A&> {
  const A* named = nullptr;
  constexpr Captured() = default;
  constexpr explicit Captured(const A& operand) : named(&operand) {}
  constexpr const A& get(Tracer* /*tracer*/ = nullptr) const { return *named; }
};

// While tracing, a number that belongs to an argument is known by its address alone.
template <Number A>
struct Captured<A> {
  bool by_address = false;
  Bare<A> value{};
  const Bare<A>* address = nullptr;
  constexpr Captured() = default;
  constexpr explicit Captured(const Bare<A>& operand)
      : by_address(std::is_constant_evaluated() && (local_probes || !is_known(operand))),
        value(by_address && !local_probes ? Bare<A>{} : operand),
        address(by_address ? &operand : nullptr) {}
  constexpr const Bare<A>& get(Tracer* tracer = nullptr) const {
    const bool is_variable = local_probes && (tracer == nullptr || !tracer->declares(address));
    return by_address && !is_variable ? *address : value;
  }
};

// A primitive on parameters and numbers. It joins the graph when it meets a traced value, and is
// computed when it meets a plain one or is read.
template <class Primitive, class... A>
class FG_PER_ISA Lazy {
  using Recorded =
      decltype(Primitive::traced(std::declval<Tracer&>(), std::declval<const Bare<A>&>()...));

 public:
  using lazy_scalar = ScalarOf<Recorded>;
  using value_type = Stored<lazy_scalar>;
  static constexpr int width = Recorded::width;
  static constexpr MatrixShape shape = shape_of<Recorded>;

  constexpr Lazy() = default;  // Reflection counts members by initialising each from {}.
  constexpr explicit Lazy(const Bare<A>&... operands) : operands_{{Captured<A>(operands)}...} {}
  FG_ASSIGNED_BY_NAME(Lazy)

  constexpr Recorded traced(Tracer& tracer) const {
    return operands_.apply(
        [&](const auto&... held) { return Primitive::traced(tracer, held.get(&tracer)...); });
  }
  constexpr auto plain() const {
    return operands_.apply([](const auto&... held) { return Primitive::plain(held.get()...); });
  }

  constexpr operator Vec<width, value_type>() const
    requires(shape.rows == 0)
  {
    return as_array<value_type>(*this);
  }
  template <int R, int C>
    requires(R == shape.rows && C == shape.cols)
  constexpr operator Mat<R, C, value_type>() const {
    return plain();
  }
  constexpr operator value_type() const
    requires(width == 1)
  {
    return as_array<value_type>(*this).values[0];
  }

  // Another expression, so that it can be traced as well as read.
  template <Operand I>
  constexpr auto operator[](const I& index) const {
    return Indexing<I>::template row<1>(*this, index);
  }
  template <Operand I>
    requires(shape.rows > 0)
  constexpr auto at(const I& row) const {
    return Indexing<I>::template row<shape.cols>(*this, row);
  }

  template <Operand I, Operand J>
    requires(shape.rows > 0)
  constexpr auto operator()(const I& row, const J& col) const {
    return at(row)[col];
  }

  static constexpr std::size_t size() { return width; }
  constexpr ElementIterator<Lazy> begin() const { return {this, 0}; }
  constexpr ElementIterator<Lazy> end() const { return {this, width}; }

 private:
  FlatTuple<Captured<A>...> operands_{};
};

template <class A>
using CapturedAs =
    std::conditional_t<ModelArray<A> && std::is_lvalue_reference_v<A>, const Bare<A>&, Bare<A>>;

}  // namespace fg::detail
