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

  /// For `step`: the latest inputs in a ring, and the row of the oldest. It starts as zeros.
  using State = std::tuple<Mat<Options.dilation*(KernelSize - 1) + 1, In, T>, Vec<1, Index>>;

  /// The output that ends with one more input, which it adds to the state.
  template <class X, class Ring, class Position>
  FG_FRONT constexpr auto step(const X& x, std::tuple<Ring, Position>& state) const {
    static_assert(Options.stride == 1,
                  "fg: Conv1d::step gives an output for each input, but this layer has a stride; "
                  "load its weights into one without, and keep every stride-th output");
    auto& [ring, position] = state;
    const auto newest = position[0];
    const auto taps =
        taps_before(x, ring, newest, std::make_integer_sequence<int, KernelSize - 1>{});
    set_row(ring, newest, x);
    position[0] = row_after(newest, 1);
    return weight * flatten(transpose(taps)) + bias;
  }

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
  FG_FRONT static constexpr auto row_after(const auto& row, int distance) {
    constexpr int rows = Options.dilation * (KernelSize - 1) + 1;
    return row + distance - rows * (row + distance >= rows);
  }

  template <int... Tap>
  FG_FRONT static constexpr auto taps_before(const auto& x, const auto& ring,
                                             [[maybe_unused]] const auto& newest,
                                             std::integer_sequence<int, Tap...> /*taps*/) {
    return stack(ring.at(row_after(newest, 1 + Tap * Options.dilation))..., x);
  }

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
