// Self-attention over a sequence of fixed length, and the encoder layer built on it.
//
// A sequence is a matrix with a row for each position. After it, a call takes a padding mask, a
// noise source, both or neither. The mask is non-zero at the positions that none may attend to.
#pragma once

#include <array>
#include <limits>
#include <utility>

#include "fusegrad/toolboxes/nn/containers.hpp"
#include "fusegrad/toolboxes/nn/dropout.hpp"
#include "fusegrad/toolboxes/nn/normalization.hpp"

namespace fg {
template <int Width, int Heads, class T = float, Setting DropoutP = 0.0>
struct MultiheadAttention {
  static_assert(Width % Heads == 0, "fg: attention needs a width that its heads divide");

  ParamMat<3 * Width, Width, T, Order::column_major> in_proj_weight;  ///< queries, keys, values
  Param<3 * Width, T> in_proj_bias;
  Linear<Width, Width, T> out_proj;

  template <kit::Matrix X, class... Extra>
  FG_PER_ISA constexpr auto operator()(const X& sequence, Extra&&... mask_and_noise) const {
    const auto x = with_harmless_padding(sequence, mask_and_noise...);
    constexpr int length = kit::rows_of<X>;
    constexpr int size = Width / Heads;
    // With a column for each position, each head's share is a run of rows.
    const auto projected = in_proj_weight * transpose(x) + as_columns<length>(in_proj_bias);
    const auto attend = [&]<int Head>(std::integral_constant<int, Head>) {
      const auto queries = block<Head * size, 0, size, length>(projected);
      const auto keys = block<Width + Head * size, 0, size, length>(projected);
      const auto values = block<2 * Width + Head * size, 0, size, length>(projected);
      const auto scores = transpose(queries) * keys * kit::inverse_root(size);
      const auto weights = softmax(without_padding(scores, mask_and_noise...));
      return values * transpose(drop(weights, mask_and_noise...));
    };
    const auto attended = [&]<int... Head>(std::integer_sequence<int, Head...>) {
      // A braced list, so that the heads draw their noise in one order under every compiler.
      const std::array heads{attend(std::integral_constant<int, Head>{})...};
      return out_proj(transpose(reshape<Width, length>(concat(heads[Head]...))));
    }(std::make_integer_sequence<int, Heads>{});
    return zero_if_all_padding(attended, mask_and_noise...);
  }

  void reset_parameters(Rng& rng) {
    xavier_uniform(in_proj_weight, rng);
    in_proj_bias = {};
    out_proj.bias = {};
  }

 private:
  template <int, int, int, class, Setting>
  friend struct TransformerEncoderLayer;

  static constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

  // Returns change(x, mask) if the arguments start with a mask, and otherwise x.
  template <int Length, class X, class Change, class First = Rng, class... Rest>
  FG_PER_ISA static constexpr auto if_masked(const X& x, Change change, const First& first = {},
                                             const Rest&... /*rest*/) {
    using Mask =
        std::conditional_t<kit::Operand<First>, First, Vec<Length>>;  // clang 14 looks past &&
    if constexpr (kit::Operand<First> && kit::check_width<Length, kit::width_of<Mask>>()) {
      return change(x, first);
    } else {
      return x;
    }
  }

  // Padding gets a weight of 0, which does not remove a NaN or an overflow. Such numbers become 0.
  template <class X, class... Extra>
  FG_PER_ISA static constexpr auto with_harmless_padding(const X& sequence,
                                                         const Extra&... mask_and_noise) {
    const auto change = [](const auto& x, const auto& mask) {
      return where(as_columns<kit::cols_of<X>>(mask), where(fg::abs(x) < 1e12, x, 0), x);
    };
    return if_masked<kit::rows_of<X>>(+sequence, change, mask_and_noise...);
  }

  // The scores have a row for each query.
  template <class Scores, class... Extra>
  FG_PER_ISA static constexpr auto without_padding(const Scores& all_scores,
                                                   const Extra&... mask_and_noise) {
    const auto change = [](const auto& scores, const auto& mask) {
      return where(as_rows<kit::rows_of<Scores>>(mask), minus_infinity, scores);
    };
    return if_masked<kit::cols_of<Scores>>(all_scores, change, mask_and_noise...);
  }

  template <class Y, class... Extra>
  FG_PER_ISA static constexpr auto zero_if_all_padding(const Y& result,
                                                       const Extra&... mask_and_noise) {
    const auto change = [](const auto& y, const auto& mask) { return where(sum(!mask), y, 0); };
    return if_masked<kit::rows_of<Y>>(result, change, mask_and_noise...);
  }

  template <class X>
  FG_PER_ISA static constexpr auto drop(const X& x) {
    return Dropout<DropoutP>{}(x);
  }

  template <class X, class First, class... Rest>
  FG_PER_ISA static constexpr auto drop(const X& x, First& first, Rest&... rest) {
    if constexpr (kit::Operand<First>) {
      return drop(x, rest...);
    } else {
      return Dropout<DropoutP>{}(x, first);
    }
  }
};

/// As PyTorch's by default: ReLU, and a LayerNorm after each residual sum.
template <int Width, int Heads, int FeedForward, class T = float, Setting DropoutP = 0.1>
struct TransformerEncoderLayer {
  MultiheadAttention<Width, Heads, T, DropoutP> self_attn;
  Linear<Width, FeedForward, T> linear1;
  Linear<FeedForward, Width, T> linear2;
  LayerNorm<Width, T> norm1;
  LayerNorm<Width, T> norm2;

  template <class X, class... Extra>
  FG_PER_ISA constexpr auto operator()(const X& sequence, Extra&&... mask_and_noise) const {
    using Attention = decltype(self_attn);
    const auto drop = [&](const auto& y) { return Attention::drop(y, mask_and_noise...); };
    constexpr bool fits = kit::cols_of<X> == Width;
    static_assert(
        fits,
        "fg: a transformer layer takes a matrix with a row of its width for each position, "
        "but got another shape; make one with fg::reshape<Length, Width>(x)");
    if constexpr (fits) {
      const auto x = Attention::with_harmless_padding(sequence, mask_and_noise...);
      const auto mixed = norm1(x + drop(self_attn(x, mask_and_noise...)));
      return norm2(mixed + drop(linear2(drop(relu(linear1(mixed))))));
    } else {
      return sequence;
    }
  }
};

}  // namespace fg
