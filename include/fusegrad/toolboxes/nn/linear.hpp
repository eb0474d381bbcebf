// The fully connected layer.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/language/functions/axes.hpp"
#include "fusegrad/toolboxes/nn/initializers.hpp"

namespace fg {
/// y = weight * x + bias, with weight(out, in) and bias[out]. Of a matrix it maps each row.
template <int In, int Out, class T = float, bool Bias = true>
struct Linear {
  // Column-major, so that one sample's outputs lie side by side for each input.
  ParamMat<Out, In, T, Order::column_major> weight;
  std::conditional_t<Bias, Param<Out, T>, std::tuple<>> bias;

  template <class X>
  FG_FRONT constexpr auto operator()(X&& x) const {
    constexpr bool is_value = kit::Operand<X>;  // A concept would list every reason.
    static_assert(is_value,
                  "fg: a layer takes one sample's value, but got something "
                  "else; take a row of a series with .at(t), and run a batch with fg::map");
    if constexpr (!kit::Operand<X>) {
      return Vec<Out, T>{};
    } else if constexpr (kit::Matrix<X>) {
      using Checked [[maybe_unused]] = decltype(kit::check_width<In, kit::cols_of<X>>());
      return transpose(with_bias(weight * transpose(std::forward<X>(x))));
    } else if constexpr (!kit::check_width<In, kit::width_of<X>>()) {
      return sum(x) + Vec<Out, T>{};  // of the right width, so that no further errors follow
    } else if constexpr (kit::Number<X>) {
      return with_bias(weight * Vec<1, T>{static_cast<T>(x)});
    } else {
      return with_bias(weight * std::forward<X>(x));
    }
  }

  /// PyTorch's default: everything uniform within 1 / sqrt(In).
  constexpr void reset_parameters(Rng& rng) {
    constexpr double bound = kit::inverse_root(In);
    fill_uniform(weight, rng, bound);
    if constexpr (Bias) fill_uniform(bias, rng, bound);
  }

 private:
  template <class Y>
  FG_FRONT constexpr auto with_bias(const Y& y) const {
    if constexpr (!Bias) {
      return y;
    } else if constexpr (kit::Matrix<Y>) {
      return y + as_columns<kit::cols_of<Y>>(bias);
    } else {
      return y + bias;
    }
  }
};

}  // namespace fg
