// Norms of a model's arrays that neither overflow nor vanish, and clipping to one.
#pragma once

#include <cstddef>

#include "fusegrad/base/libm.hpp"
#include "fusegrad/compiler/ops/math/scalar.hpp"

namespace fg::detail {

// Of each value times `unit`. In double, where no float's square overflows.
template <class T>
double sum_of_squares(const T* values, std::size_t count, double unit) {
  constexpr std::size_t chains = 8;  // independent sums, which the compiler may vectorise
  double sums[chains] = {};
  const auto squared = [unit](double value) { return value *= unit, value * value; };
  const std::size_t whole = count - count % chains;
  for (std::size_t at = 0; at < whole; at += chains) {
    FG_UNROLL
    for (std::size_t i = 0; i < chains; ++i) sums[i] += squared(values[at + i]);
  }
  double total = 0;
  for (std::size_t at = whole; at < count; ++at) total += squared(values[at]);
  for (const double sum : sums) total += sum;
  return total;
}

// The unit in which to sum the squares again, given their sum in units of 1.
FG_HOST_DEVICE inline double unit_for(double squares) {
  return squares > 0x1p1000 ? 0x1p-600 : squares < 0x1p-900 ? 0x1p600 : 1;
}

// The norm of some numbers, each times `unit`.
struct ScaledNorm {
  double scaled;
  double unit;

  FG_HOST_DEVICE double value() const { return scaled / unit; }
};

ScaledNorm norm_from(auto squares_in_unit) {
  const double squares = squares_in_unit(1.0);
  const double unit = unit_for(squares);
  return {libm::sqrt(unit == 1 ? squares : squares_in_unit(unit)), unit};
}

template <class T>
double norm_of(const T* values, std::size_t count) {
  return norm_from([&](double unit) { return sum_of_squares(values, count, unit); }).value();
}

// What clipping to a norm does to each element.
class NormClipping {
 public:
  FG_HOST_DEVICE NormClipping(ScaledNorm norm, double max_norm)
      : unit_(norm.unit),
        factor_(max_norm / (norm.scaled + guard * norm.unit)),
        is_needed_(max_norm < norm.value() + guard && norm.scaled <= simd::Format<double>::most) {}

  FG_HOST_DEVICE bool is_needed() const { return is_needed_; }

  template <class T>
  FG_HOST_DEVICE void apply(T& element) const {
    element = static_cast<T>(element * unit_ * factor_);
  }

 private:
  static constexpr double guard = 1e-6;  // PyTorch's, against a norm of 0
  double unit_;
  double factor_;
  bool is_needed_;
};

}  // namespace fg::detail
