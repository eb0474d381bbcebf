// What the author of a layer, a loss or an update rule needs beside the operations.
#pragma once

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/base/libm.hpp"
#include "fusegrad/compiler/ops/checks.hpp"
#include "fusegrad/compiler/ops/elementary.hpp"
#include "fusegrad/language/functions/axes.hpp"
#include "fusegrad/language/functions/noise.hpp"

namespace fg::kit {

using detail::Elemental;
using detail::Matrix;
using detail::Number;
using detail::Operand;

using detail::width_of;

/// Both are 0 for a vector.
template <class X>
inline constexpr int rows_of = detail::shape_of<detail::Bare<X>>.rows;
template <class X>
inline constexpr int cols_of = detail::shape_of<detail::Bare<X>>.cols;

/// The element type that an operation on these gives.
template <class... X>
using ElementOf = detail::Stored<detail::CommonScalar<X...>>;

using detail::check_vector;
using detail::check_width;

/// The C library's sqrt, pow, log, log1p, sin, cos, tan, atan, floor and fmod, without <cmath>.
namespace libm = detail::libm;

using detail::fail;
using detail::rescaling;
using detail::succeeds;
using detail::cpu::all_finite;

/// As a default template argument, it does for a function what FG_PER_ISA does.
struct FG_PER_ISA ThisIsa {};

/// 1 / sqrt(n) by Newton's method, because std::sqrt is not constexpr.
constexpr double inverse_root(int n) {
  double root = n;
  for (int i = 0; i < 32; ++i) root = (root + n / root) / 2;
  return 1 / root;
}

/// The square root of a finite x, within an ulp, for an optimizer's rule. It has no derivative.
template <Operand X>
FG_INLINE constexpr auto fast_sqrt(const X& x) {
  return detail::elementwise<detail::ops::MomentRoot>(x);
}

/// slice<From, Count>(x), which for a plain x goes on with arbitrary elements to a width that needs
/// no register in pieces. A chain of element-wise operations is faster at that width.
template <int From, int Count, Operand X>
FG_FRONT constexpr auto padded_slice(const X& x) {
  using namespace detail;
  if constexpr (Traced<X>) {
    return slice<From, Count>(x);
  } else {
    using T = kit::ElementOf<X>;
    constexpr int whole = (Count - 1) / cpu::simd::lane_count<T> * cpu::simd::lane_count<T>;
    Vec<whole + std::bit_ceil(unsigned{Count - whole}), T> padded;
    plain_select<Selection{From}, Count>(padded, as_array<T>(x));
    return padded;
  }
}

/// A position, drawn in proportion to its weight. It throws if their total is not finite.
template <Operand Weights, class Source>
FG_PER_ISA constexpr auto draw_index(const Weights& weights, Source&& noise) {
  const auto below = cumsum(weights);
  const auto total =
      detail::elementwise<detail::ops::TotalProbability>(slice<width_of<Weights> - 1, 1>(below));
  const auto point = uniform_like(total, noise) * total;
  return cast<Index>(sum(below <= point && below < total));
}

}  // namespace fg::kit
