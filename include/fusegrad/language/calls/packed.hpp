// A copy of a model for one sample at a time, whose large matrices take half the memory traffic.
#pragma once

#include <type_traits>

#include "fusegrad/base/keeper.hpp"
#include "fusegrad/language/calls/calls.hpp"

namespace fg {
namespace detail {

template <class L>
inline constexpr bool is_large_matrix = false;
template <int R, int C, Order O>
inline constexpr bool is_large_matrix<ParamMat<R, C, float, O>> = is_large(R, C);

// The large matrices of a Model that is a call's first argument.
template <class Model>
struct LargeMatrices : InStrips {
  static constexpr auto list() {
    PackedMatrices<census<Model>.leaves> found{};
    int leaf = 0;
    for_each_leaf(probe<Model>, [&]<class L>(L& /*leaf*/) {
      if constexpr (is_large_matrix<L>) {
        const Major major = L::order == Order::column_major ? input_major : output_major;
        found.of[leaf] = {leaf, 0, L::rows(), L::cols(), major, found.words};
        found.words += words(L::rows(), L::cols());
      }
      ++leaf;
    });
    return found;
  }
  static constexpr auto by_leaf = list();

  static constexpr bool takes(const PackedMatrix& matrix) {
    return matrix.leaf < census<Model>.leaves && by_leaf.of[matrix.leaf].is(matrix);
  }
  static constexpr int offset_of(const PackedMatrix& matrix) {
    return by_leaf.of[matrix.leaf].offset;
  }
};

// The leaf that rounding adds after a function's own.
struct RoundedWeights {
  const float* data;
};

template <>
struct Argument<RoundedWeights> {
  static void bind(auto& binder, RoundedWeights weights) { binder.add_address(weights.data); }
};

struct CallFirst {
  FG_PER_ISA constexpr auto operator()(const auto& model, const auto&... inputs) const {
    return model(inputs...);
  }
};

}  // namespace detail

/// A model whose large matrices are rounded to bfloat16, and read in that form. Inputs and sums
/// stay float. Nothing changes it, so its copies share their memory, and any threads may call it at
/// once.
template <class Model>
class PackedBfloat16 {
 public:
  explicit PackedBfloat16(const Model& model)
      : contents_(detail::within_memory("a packed model",
                                        [&] { return &keeper_.make<Contents>(model); })) {}
  PackedBfloat16(const PackedBfloat16&) = default;  // and no move, which would leave an empty one
  PackedBfloat16& operator=(const PackedBfloat16&) = default;

  /// What fg::eval gives for `model()(inputs...)`.
  template <class... X>
  FG_PER_ISA auto operator()(X&&... inputs) const {
    using namespace detail;
    using InFloats = decltype(find_eval_program<Team, CallFirst, Model, Canonical<X>...>());
    if constexpr (std::is_void_v<InFloats>) {
      return Vec<1>{};
    } else {
      const auto strips = RoundedWeights{contents_->strips};
      return BackEnd<Team>(Team{}).evaluate<Rounded<InFloats, Matrices>>(model(), inputs...,
                                                                         strips);
    }
  }

  /// The rounded numbers, as floats.
  const Model& model() const { return contents_->model; }

 private:
  using Matrices = detail::LargeMatrices<Model>;

  struct Contents {
    Model model;
    alignas(detail::cache_line) float strips[Matrices::by_leaf.words + 1] = {};

    explicit Contents(const Model& original) : model(original) {
      const detail::PackedMatrix* place = Matrices::by_leaf.of;
      detail::for_each_leaf(model, [&]<class L>(L& leaf) {
        if constexpr (detail::is_large_matrix<L>) Matrices::pack(leaf, strips + place->offset);
        ++place;
      });
    }
  };

  detail::Keeper keeper_;
  const Contents* contents_;
};

}  // namespace fg
