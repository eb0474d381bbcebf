// The stages of linear algebra, in which a thread takes one sample's matrix.
#pragma once

#include "fusegrad/backends/cuda/moves.hpp"
#include "fusegrad/compiler/ops/math/elimination.hpp"

namespace fg::detail::gpu {

template <class Memory>
struct Grid {
  using T = typename Memory::Element;
  static constexpr int most_unrolled = 0;
  static constexpr bool is_contiguous = false;
  static constexpr int stride = Memory::pitch == 0 ? 1 : Memory::pitch;

  T* at;

  template <class B>
  FG_DEVICE Grid(const B& block, int sample) : at(&Memory::at(block, 0, sample)) {}

  FG_FORMULA T get(int element) const { return at[element * stride]; }
  FG_FORMULA void set(int element, T value) const { at[element * stride] = value; }
};

template <>
struct StageFor<Kind::factor> {
  template <class S, class Out, class Matrix, class B>
  FG_DEVICE static void run(const B& block) {
    for_each_item<1, samples_or_one<S>>(block, [&](int /*item*/, int s) {
      factor<S::factoring, S::order>(Grid<Out>(block, s), Grid<Matrix>(block, s));
    });
  }
};

template <>
struct StageFor<Kind::solve> {
  template <class S, class Out, class Factors, class Sides, class B>
  FG_DEVICE static void run(const B& block) {
    for_each_item<1, samples_or_one<S>>(block, [&](int /*item*/, int s) {
      solve_system<S::system, S::order, S::columns>(Grid<Out>(block, s), Grid<Factors>(block, s),
                                                    Grid<Sides>(block, s));
    });
  }
};

template <>
struct StageFor<Kind::pivots> {
  template <class S, class Out, class Factors, class B>
  FG_DEVICE static void run(const B& block) {
    fill<S, Out>(block, [&](int /*element*/, int s) {
      return summarise_pivots<S::summary, S::order>(Grid<Factors>(block, s));
    });
  }
};

}  // namespace fg::detail::gpu
