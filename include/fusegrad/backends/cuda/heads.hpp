// The start of a fused stage: a product, a reduction or nothing, for one thread's part of it.
#pragma once

#include "fusegrad/backends/cuda/block.hpp"
#include "fusegrad/compiler/ops/piecewise.hpp"

namespace fg::detail::gpu {

// Count neighbouring weights. Those beyond `last` repeat it.
template <int Count, bool Packed, class T>
FG_DEVICE Packet<T, Count> load_weights(const T* first, int last) {
  if constexpr (Packed) {
    return *reinterpret_cast<const Packet<T, Count>*>(first);
  } else {
    Packet<T, Count> weights;
    FG_DEVICE_UNROLL()
    for (int i = 0; i < Count; ++i) weights.at[i] = first[i < last ? i : last];
    return weights;
  }
}

// A matrix that the samples share, such as a layer's weight, times one of each sample. A thread
// keeps Rows x Samples sums in registers. Many of a warp have the same rows and the next samples,
// so its loads of weights are broadcasts, and its loads of inputs are contiguous.
template <class S, class Left, class Right, int Rows, int Samples>
struct BlockedProduct {
  using T = typename S::Element;
  using Sums = Packet<T, Samples>[Rows];
  static constexpr int rows = S::width / S::columns;
  static constexpr int depth = Right::width / S::columns;
  static constexpr bool whole = rows % Rows == 0;
  static constexpr bool inputs_first = S::inputs_first && rows > 1;

  template <class B>
  FG_DEVICE static void run(const B& block, int row, int column, int sample, Sums& sums) {
    // Where a warp's rows start in the same bank, each takes its terms in another order.
    constexpr bool swizzles =
        !inputs_first && rows > Rows && depth % banks == 0 && S::samples / Samples < warp_size / 2;
    const int swizzle = swizzles ? row / Rows * 4 % banks : 0;
    // A small share has too few products to cover the wait for each load.
    FG_DEVICE_UNROLL((Rows * Samples <= 2 ? 8 : Rows * Samples <= 8 ? 4 : 2))
    for (int k = 0; k < depth / 4 * 4; k += 4)
      add_terms<4>(block, row, column, sample, k ^ swizzle, sums);
    if constexpr (depth % 4 >= 2) add_terms<2>(block, row, column, sample, depth / 4 * 4, sums);
    if constexpr (depth % 2 == 1) add_terms<1>(block, row, column, sample, depth - 1, sums);
  }

 private:
  FG_DEVICE static void add(Packet<T, Samples>& sum, T weight, const Packet<T, Samples>& input) {
    FG_DEVICE_UNROLL()
    for (int s = 0; s < Samples; ++s) sum.at[s] += weight * input.at[s];
  }

  template <int Terms, class B>
  FG_DEVICE static void add_terms(const B& block, int row, int column, int sample, int k,
                                  Sums& sums) {
    const T* left = Left::data(block);
    const int last = whole ? Rows : rows - 1 - row;
    Packet<T, Samples> inputs[Terms];
    FG_DEVICE_UNROLL()
    for (int t = 0; t < Terms; ++t) {
      inputs[t] = Right::template load<Samples>(block, (k + t) * S::columns + column, sample);
    }
    if constexpr (inputs_first) {
      FG_DEVICE_UNROLL()
      for (int t = 0; t < Terms; ++t) {
        const auto weights =
            load_weights<Rows, (Left::aligned && whole)>(left + (k + t) * rows + row, last);
        FG_DEVICE_UNROLL()
        for (int r = 0; r < Rows; ++r) add(sums[r], weights.at[r], inputs[t]);
      }
    } else {
      FG_DEVICE_UNROLL()
      for (int r = 0; r < Rows; ++r) {
        const T* first = left + (row + (r < last ? r : last)) * depth + k;
        const auto weights =
            load_weights<Terms, (Left::aligned && depth % Terms == 0)>(first, Terms);
        FG_DEVICE_UNROLL()
        for (int t = 0; t < Terms; ++t) add(sums[r], weights.at[t], inputs[t]);
      }
    }
  }
};

// A head says how many terms each element has, what they are, and by which Op they are combined.
template <>
struct StageFor<Kind::product> {
  using Op = ops::Add;

  template <class S, class Code>
  static constexpr int depth = OperandOf<1, Code>::width / S::columns;

  template <class S, class Code, int Samples, class B>
  FG_DEVICE static auto term(const B& block, int element, int sample, int k) {
    const int row = element / S::columns;
    const int at = S::inputs_first ? k * (S::width / S::columns) + row : row * depth<S, Code> + k;
    auto product = OperandOf<0, Code>::template load<Samples>(block, at, sample);
    const auto right = OperandOf<1, Code>::template load<Samples>(
        block, k * S::columns + element % S::columns, sample);
    FG_DEVICE_UNROLL()
    for (int s = 0; s < Samples; ++s) product.at[s] *= right.at[s];
    return product;
  }
};

template <Kind Reduction>
struct ReducingHead {
  using Op = std::conditional_t<Reduction == Kind::sum, ops::Add, ops::Max>;

  template <class S, class Code>
  static constexpr int depth = OperandOf<0, Code>::width / S::width;

  template <class S, class Code, int Samples, class B>
  FG_DEVICE static auto term(const B& block, int element, int sample, int k) {
    return OperandOf<0, Code>::template load<Samples>(block, k * S::width + element, sample);
  }
};

template <>
struct StageFor<Kind::sum> : ReducingHead<Kind::sum> {};

template <>
struct StageFor<Kind::maximum> : ReducingHead<Kind::maximum> {};

template <>
struct StageFor<Kind::map> {
  template <class S, class Code>
  static constexpr int depth = 0;
};

// Any head but a BlockedProduct: the terms of one element, of which each of the Split lanes takes
// its part. Only the first of them has the result.
template <class S, class Code, int Samples, class Split>
struct Reduced {
  using T = typename S::Element;
  using Head = StageFor<S::head>;
  using Op = typename Head::Op;
  static constexpr int depth = Head::template depth<S, Code>;

  template <class B>
  FG_DEVICE static Packet<T, Samples> run(const B& block, int element, int sample, int part) {
    Packet<T, Samples> total = Head::template term<S, Code, Samples>(block, element, sample, part);
    FG_DEVICE_UNROLL(8 / Samples)
    for (int k = part + Split::count; k < depth; k += Split::count) {
      const Packet<T, Samples> next =
          Head::template term<S, Code, Samples>(block, element, sample, k);
      FG_DEVICE_UNROLL()
      for (int s = 0; s < Samples; ++s) total.at[s] = Op::value(total.at[s], next.at[s]);
    }
    total.at[0] = Split::template combine<Op>(total.at[0]);
    return total;
  }
};

}  // namespace fg::detail::gpu
