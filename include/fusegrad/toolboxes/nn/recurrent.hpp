// Recurrent layers, over a whole sequence or a step at a time.
#pragma once

#include <tuple>

#include "fusegrad/language/functions/lift.hpp"
#include "fusegrad/language/functions/scan.hpp"
#include "fusegrad/toolboxes/nn/initializers.hpp"

namespace fg {
namespace kit {

/// Repeats state = layer.step(row, state) over what a function sees of a series, or over a matrix
/// with a row for each step.
template <class Layer, class Steps, class State>
FG_PER_ISA constexpr auto run_recurrent(const Layer& layer, const Steps& sequence,
                                        const State& start) {
  const auto step = [&](const auto& state, auto t) { return layer.step(sequence.at(t), state); };
  if constexpr (Matrix<Steps>) {
    return scan(kit::rows_of<Steps>, lift(sequence, start), step);
  } else if constexpr (Operand<Steps>) {
    static_assert(!Operand<Steps>,
                  "fg: a recurrent layer takes a series or a matrix, but got a vector; for one "
                  "input call step(x, state)");
    return start;
  } else {
    return scan(sequence.length(), start, step);
  }
}

}  // namespace kit

namespace toolbox {

// PyTorch's default: everything uniform within 1 / sqrt(Hidden).
template <int Hidden, class Layer>
constexpr void reset_recurrent(Layer& layer, Rng& rng) {
  constexpr double bound = kit::inverse_root(Hidden);
  fill_uniform(layer.weight_ih_l0, rng, bound), fill_uniform(layer.weight_hh_l0, rng, bound);
  fill_uniform(layer.bias_ih_l0, rng, bound), fill_uniform(layer.bias_hh_l0, rng, bound);
}

}  // namespace toolbox

/// One layer of gated recurrent units.
template <int In, int Hidden, class T = float>
struct GRU {
  using State = Vec<Hidden, T>;

  // The rows are those of the reset gate, the update gate and the candidate.
  ParamMat<3 * Hidden, In, T, Order::column_major> weight_ih_l0;
  ParamMat<3 * Hidden, Hidden, T, Order::column_major> weight_hh_l0;
  Param<3 * Hidden, T> bias_ih_l0;
  Param<3 * Hidden, T> bias_hh_l0;

  /// The state after one input.
  template <class X, class H>
  FG_PER_ISA constexpr auto step(const X& x, const H& h) const {
    using kit::padded_slice;
    const auto state = lift(x, h);
    const auto from_x = weight_ih_l0 * lift(state, concat(x)) + bias_ih_l0;
    const auto from_h = weight_hh_l0 * state + bias_hh_l0;
    const auto gates =
        sigmoid(padded_slice<0, 2 * Hidden>(from_x) + padded_slice<0, 2 * Hidden>(from_h));
    const auto candidate =
        tanh(padded_slice<2 * Hidden, Hidden>(from_x) +
             padded_slice<0, Hidden>(gates) * padded_slice<2 * Hidden, Hidden>(from_h));
    return slice<0, Hidden>(candidate + padded_slice<Hidden, Hidden>(gates) *
                                            (padded_slice<0, Hidden>(state) - candidate));
  }

  /// The state after a whole sequence.
  template <class Steps, class H = State>
    requires kit::Operand<H> && (kit::width_of<H> == Hidden)
  FG_PER_ISA constexpr auto operator()(const Steps& sequence, const H& start = {}) const {
    return kit::run_recurrent(*this, sequence, start);
  }

  constexpr void reset_parameters(Rng& rng) { toolbox::reset_recurrent<Hidden>(*this, rng); }
};

/// One layer of long short-term memory. Its state is a tuple of the output h and the cell c.
template <int In, int Hidden, class T = float>
struct LSTM {
  using State = std::tuple<Vec<Hidden, T>, Vec<Hidden, T>>;

  // The rows are those of the input gate, the forget gate, the candidate and the output gate.
  ParamMat<4 * Hidden, In, T, Order::column_major> weight_ih_l0;
  ParamMat<4 * Hidden, Hidden, T, Order::column_major> weight_hh_l0;
  Param<4 * Hidden, T> bias_ih_l0;
  Param<4 * Hidden, T> bias_hh_l0;

  template <class X, class H, class C>
  FG_PER_ISA constexpr auto step(const X& x, const std::tuple<H, C>& state) const {
    using kit::padded_slice;
    const auto& [h, c] = state;
    const auto z = weight_ih_l0 * concat(x) + bias_ih_l0 + bias_hh_l0 + weight_hh_l0 * lift(x, h);
    const auto gates = sigmoid(padded_slice<0, 2 * Hidden>(z));
    const auto cell = padded_slice<Hidden, Hidden>(gates) * padded_slice<0, Hidden>(lift(z, c)) +
                      padded_slice<0, Hidden>(gates) * tanh(padded_slice<2 * Hidden, Hidden>(z));
    const auto output = sigmoid(padded_slice<3 * Hidden, Hidden>(z)) * tanh(cell);
    return std::tuple(slice<0, Hidden>(output), slice<0, Hidden>(cell));
  }

  template <class Steps, class Start = State>
    requires requires { std::tuple_size<Start>::value; }
  FG_PER_ISA constexpr auto operator()(const Steps& sequence, const Start& start = {}) const {
    return kit::run_recurrent(*this, sequence, start);
  }

  constexpr void reset_parameters(Rng& rng) { toolbox::reset_recurrent<Hidden>(*this, rng); }
};

}  // namespace fg
