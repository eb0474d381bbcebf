// The cost and the normal equations of a least-squares problem, as calls.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "fusegrad/compiler/ops/robust_loss.hpp"
#include "fusegrad/language/calls/calls.hpp"
#include "fusegrad/language/calls/residuals.hpp"

namespace fg {
namespace kit {

struct Weighting {
  RobustLoss loss = RobustLoss::linear;
  double scale = 1;  ///< the residual from which a robust loss sets in
};

/// Of the residuals r and their Jacobian J, with each row weighted as the loss says. Parameters are
/// in the order of read_parameters.
struct NormalEquations {
  std::size_t size = 0;  ///< the number of parameters
  /// The cost, the number of residuals, and the lower triangle of [J r]ᵀ [J r], row by row.
  std::vector<double> sums = std::vector<double>(length(size));

  static constexpr std::size_t length(std::size_t size) { return 2 + (size + 1) * (size + 2) / 2; }

  double cost() const { return sums[0]; }
  double residuals() const { return sums[1]; }
  /// Jᵀ J, which is Gauss and Newton's approximation.
  double hessian(std::size_t i, std::size_t j) const {
    return i < j ? hessian(j, i) : sums[2 + i * (i + 1) / 2 + j];
  }
  /// Jᵀ r
  double gradient(std::size_t i) const { return hessian(size, i); }
  /// rᵀ r
  double weighted_squares() const { return sums.back(); }
};

}  // namespace kit

namespace detail {

// Sums what GramSums::collect writes, over all parts of the result. A Vec<2, double> for the loss
// is bound after the arguments.
template <class T, class Model, bool Linearises = true>
struct NormalEquationsProgram {
  static constexpr Mode mode = Mode::batch;
  static constexpr int parameters = Linearises ? parameter_count<Model> : 0;
  static constexpr int gradients = 1;  // Its one target stands where a mean has its first gradient.
  static constexpr Spaces spaces{T::leaves + 1, 2};
  static constexpr std::array target_widths{0, 2 + GramLayout::packed(parameters + 1)};

  struct Pass {
    template <int Capacity>
    static constexpr Graph<Capacity> run() {
      Nodes traced = traced_graph<T>;
      Tracer builder(traced);
      const auto real = [&](int id) {
        return id == none ? none : builder.stored(builder.convert(id, Type::f64));
      };
      replace_results<Model, Linearises>(builder, false, [&](int value, int slopes) {
        const int loss = builder.add(Node::argument(Type::f64, 2, T::leaves));
        const int residuals = real(value);
        builder.add_result(Node::accumulate_gram(1, residuals, loss, real(slopes), parameters));
      });
      return freeze<Capacity>(builder);
    }
  };

  static constexpr const auto& graph =
      finished_graph<Pass, traced_graph<T>.size*(parameters > 0 ? 8 : 2) + 32>;
};

// A program, or void after a misuse.
template <bool Linearises, class Policy, class F, class Model, class... A>
auto find_normal_equations_program() {
  static_assert(!BackEnd<Policy>::on_gpu,
                "fg: least squares runs on the processor, on threads or on ranks, but got a GPU; "
                "fetch the model and the data with fg::to_host");
  if constexpr (!BackEnd<Policy>::on_gpu) {
    if constexpr (check_differentiable<Model>() && check_parameter_count<Model>()) {
      if constexpr (can_trace<F, Model, A...>) {
        using Program = NormalEquationsProgram<Trace<F, Model, A...>, Owned<Model>, Linearises>;
        return if_sound<Policy, Program>();
      }
    }
  }
}

// The first argument is the model.
template <bool Linearises, class F, class Policy, class... A>
FG_PER_ISA void sum_normal_equations(const Policy& policy, std::span<double> sums,
                                     kit::Weighting weighting, A&... arguments) {
  if constexpr (is_bfloat16<Policy>) {
    sum_normal_equations<Linearises, F>(in_floats(policy), sums, weighting, arguments...);
  } else if constexpr (BackEnd<Policy>::is_collective && !BackEnd<Policy>::on_gpu &&
                       !(Argument<Canonical<A>>::batched || ...)) {  // Each rank computes it.
    sum_normal_equations<Linearises, F>(Team{}, sums, weighting, arguments...);
  } else {
    using Program =
        decltype(find_normal_equations_program<Linearises, Policy, F, Canonical<A>...>());
    if constexpr (!std::is_void_v<Program>) {
      Vec<2, double> loss{static_cast<double>(static_cast<int>(weighting.loss)), weighting.scale};
      const Target targets[] = {{}, {reinterpret_cast<std::byte*>(sums.data()), sums.size_bytes()}};
      BackEnd<Policy>(policy).template run_on<Program>(targets, adopted(arguments)..., loss);
    }
  }
}

}  // namespace detail

namespace kit {

/// Overwrites `equations` with those of all that `residual` returns, over all samples. No row of
/// the Jacobian is kept.
template <detail::ExecutionPolicy Policy, detail::Function F, class Model, class... A>
FG_PER_ISA void normal_equations_into(const Policy& policy, NormalEquations& equations,
                                      Weighting weighting, F /*residual*/, const Model& model,
                                      A&&... arguments) {
  equations.sums.resize(NormalEquations::length(parameter_count<Model>));
  equations.size = parameter_count<Model>;
  detail::sum_normal_equations<true, F>(policy, equations.sums, weighting, model, arguments...);
}

/// Their cost alone, which needs no derivatives.
template <detail::ExecutionPolicy Policy, detail::Function F, class Model, class... A>
FG_PER_ISA double least_squares_cost(const Policy& policy, Weighting weighting, F /*residual*/,
                                     const Model& model, A&&... arguments) {
  std::array<double, NormalEquations::length(0)> sums{};
  detail::sum_normal_equations<false, F>(policy, sums, weighting, model, arguments...);
  return sums[0];
}

}  // namespace kit
}  // namespace fg
