// The convolution along one axis.
#pragma once

#include <utility>

#include "fusegrad/language/functions/axes.hpp"
#include "fusegrad/toolboxes/nn/initializers.hpp"

namespace fg {

struct Conv1dOptions {
  int stride = 1;
  int padding = 0;  ///< zeros at each end
  int dilation = 1;
};

/// Maps a matrix of In channels by any length to one of Out channels.
template <int In, int Out, int KernelSize, class T = float, Conv1dOptions Options = Conv1dOptions{}>
struct Conv1d {
  static_assert(Options.stride > 0 && Options.padding >= 0 && Options.dilation > 0,
                "fg: Conv1d needs a positive stride and dilation, and no negative padding");
  static constexpr int kernel_size = KernelSize;

  ParamMat<Out, In * KernelSize, T>
      weight;  ///< PyTorch's [out][in][k] is weight(out, in * KernelSize + k)
  Param<Out, T> bias;

  template <class X>
  FG_PER_ISA constexpr auto operator()(const X& x) const {
    constexpr int spare =
        kit::cols_of<X> + 2 * Options.padding - Options.dilation * (KernelSize - 1) - 1;
    constexpr bool fits = kit::rows_of<X> == In && spare >= 0;
    static_assert(
        fits,
        "fg: Conv1d takes a matrix of In rows that is at least as long as its kernel, but "
        "got another shape; make one with fg::reshape<In, Length>(x)");
    if constexpr (fits) {
      constexpr int length = spare / Options.stride + 1;
      return weight * patches<length>(transpose(x), std::make_integer_sequence<int, KernelSize>{}) +
             as_columns<length>(bias);
    } else {
      return x;
    }
  }

  constexpr void reset_parameters(Rng& rng) {
    fill_uniform(weight, rng, kit::inverse_root(In * KernelSize));
    fill_uniform(bias, rng, kit::inverse_root(In * KernelSize));
  }

  void list_saved(auto file) {
    file.add("weight", weight, {Out, In, KernelSize});
    file.add("bias", bias);
  }

 private:
  // A column for each output position, with all that it reads. `steps` has a row for each input
  // position, so what one tap reads is a run of rows.
  template <int Length, class Steps, int... Tap>
  FG_PER_ISA static constexpr auto patches(const Steps& steps,
                                           std::integer_sequence<int, Tap...> /*taps*/) {
    constexpr int hop = In * Options.stride;
    const auto zeros = Vec<In * Options.padding + hop, T>{};
    const auto padded = concat(zeros, steps, zeros);
    const auto taps = concat(block<0, 0, Length, In>(
        reshape<Length, hop>(slice<hop + Tap * Options.dilation * In, Length * hop>(padded)))...);
    return reshape<In * KernelSize, Length>(transpose(reshape<KernelSize * Length, In>(taps)));
  }
};

}  // namespace fg
