// The execution policy that lets large products round their operands.
#pragma once

#include <concepts>
#include <type_traits>

#include "fusegrad/language/calls/processor.hpp"

namespace fg {

/// Runs a call as `On` would, but permits a batch's large products to round their operands to
/// bfloat16. Where that would not be faster, they stay float. A pool or a Cuda must outlive it.
template <class On = detail::Team>
class Bfloat16 {
 public:
  Bfloat16()
    requires std::same_as<On, detail::Team>
  = default;
  explicit Bfloat16(const On& on) : on_(on) {}

  template <detail::ThreadPolicy Pool>
    requires std::same_as<On, detail::Team>
  explicit Bfloat16(const Pool& pool) : on_(team_of(pool)) {
    static_assert(!std::same_as<Pool, Unfused>,
                  "fg: an unfused call has no bfloat16 products; pass the pool itself");
  }

  operator const On&() const { return on_; }

  friend detail::Team team_of(const Bfloat16& policy)
    requires std::same_as<On, detail::Team>
  {
    return policy.on_;
  }

 private:
  struct Reference {
    const On* target;
    explicit Reference(const On& on) : target(&on) {}
    operator const On&() const { return *target; }
  };

  std::conditional_t<std::copyable<On>, On, Reference> on_;
};

template <detail::ThreadPolicy Pool>
Bfloat16(const Pool&) -> Bfloat16<>;

namespace detail {

template <class On>
struct BackEnd<Bfloat16<On>> : BackEnd<On> {
  explicit BackEnd(const On& policy) : BackEnd<On>(policy) {}

  template <class Program>
  using Form = std::conditional_t<Program::mode == Mode::batch, MayRound<Program>, Program>;
};

// For the calls that need all their digits.
template <class Policy>
inline constexpr bool is_bfloat16 = false;
template <class On>
inline constexpr bool is_bfloat16<Bfloat16<On>> = true;

template <class On>
const On& in_floats(const Bfloat16<On>& policy) {
  return policy;
}

}  // namespace detail

/// The one with which this translation unit's large products run under that policy now.
FG_PER_ISA inline InstructionSet instruction_set(const Bfloat16<>& /*policy*/) {
  return detail::cpu::instruction_set_for_rounding();
}

}  // namespace fg
