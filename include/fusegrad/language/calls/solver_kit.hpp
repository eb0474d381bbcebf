// What the author of a solver needs beside the calls.
#pragma once

#include <cstddef>
#include <type_traits>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/base/limits.hpp"
#include "fusegrad/base/names.hpp"
#include "fusegrad/language/calls/calls.hpp"
#include "fusegrad/language/calls/flat.hpp"
#include "fusegrad/language/calls/whole_models.hpp"
#include "fusegrad/language/functions/kit.hpp"

namespace fg::kit {

using detail::ExecutionPolicy;
using detail::Function;

/// The policy of a call that is given none.
using CallingThread = detail::Team;

/// One compile error, and false, unless a solver for the type Solved can move this model under this
/// policy. Model is as it is passed: a reference, or a temporary.
template <class Policy, class Model, class Solved>
constexpr bool check_solver() {
  constexpr bool on_gpu = detail::BackEnd<Policy>::on_gpu;
  static_assert(!on_gpu,
                "fg: a solver runs on the processor, on threads or on ranks, but got a GPU; fetch "
                "the model and the data with fg::to_host");
  if constexpr (!on_gpu) {
    detail::check_lasts<Model>();
    constexpr bool fits = std::is_same_v<Owned<Model>, Owned<Solved>> &&
                          !detail::FixedEigen<Model> && detail::is_mutable<Model>;
    static_assert(fits,
                  "fg: a solver needs a non-const model or Vec of its own Model type on the host, "
                  "but got another");
    if constexpr (fits) return detail::check_differentiable<detail::Bare<Model>>();
  }
  return false;
}

/// The policy for a solver's calls: they keep all their digits, and ranks compare their solvers.
template <ExecutionPolicy Policy, class Solver>
decltype(auto) policy_for(const Policy& policy, [[maybe_unused]] const Solver& solver) {
  if constexpr (detail::is_bfloat16<Policy>) {
    return kit::policy_for(detail::in_floats(policy), solver);
  } else if constexpr (requires { comparing(policy, solver); }) {
    return comparing(policy, solver);
  } else {
    return policy;
  }
}

/// The dot product of two arrays whose length is known only at run time, in SIMD lanes.
template <detail::Real T>
FG_PER_ISA inline T inner_product(const T* a, const T* b, std::size_t count) {
  namespace simd = detail::cpu::simd;
  constexpr std::size_t lanes = simd::lane_count<T>;
  simd::Lanes<T> even(0), odd(0);
  std::size_t at = 0;
  for (; at + 2 * lanes <= count; at += 2 * lanes) {
    even = simd::fma(simd::load(a + at), simd::load(b + at), even);
    odd = simd::fma(simd::load(a + at + lanes), simd::load(b + at + lanes), odd);
  }
  const auto both = (even + odd).raw();
  T total = 0;
  for (std::size_t lane = 0; lane < lanes; ++lane) total += both[lane];
  for (; at < count; ++at) total += a[at] * b[at];
  return total;
}

using detail::message_of;
using detail::within_memory;

}  // namespace fg::kit
