// The layer that looks up a trained row.
#pragma once

#include <utility>

#include "fusegrad/language/functions/kit.hpp"
#include "fusegrad/toolboxes/nn/initializers.hpp"

namespace fg {

/// One index gives its row. Several give a matrix of theirs.
template <int Count, int Width, class T = float>
struct Embedding {
  ParamMat<Count, Width, T> weight;

  template <class I>
  FG_PER_ISA constexpr auto operator()(const I& index) const {
    if constexpr (kit::width_of<I> == 1) {
      return weight.at(index);
    } else {
      return [&]<int... At>(std::integer_sequence<int, At...>) {
        return stack(weight.at(slice<At, 1>(index))...);
      }(std::make_integer_sequence<int, I::width>{});
    }
  }

  void reset_parameters(Rng& rng) { fill_normal(weight, rng); }
};

}  // namespace fg
