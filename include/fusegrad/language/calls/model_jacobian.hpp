// The Jacobian by a whole model.
#pragma once

#include <array>
#include <cstring>
#include <type_traits>

#include "fusegrad/language/calls/calls.hpp"
#include "fusegrad/language/calls/residuals.hpp"

namespace fg {
namespace detail {

// Writes each sample's Jacobian to a view that is bound after the arguments.
template <class T, class Model>
struct JacobianProgram {
  static constexpr Mode mode = Mode::batch;
  static constexpr Spaces spaces{T::leaves + 1, 0};
  static constexpr std::array<int, 1> target_widths{};

  struct Pass {
    template <int Capacity>
    static constexpr Graph<Capacity> run() {
      Nodes traced = traced_graph<T>;
      Tracer builder(traced);
      replace_results<Model>(builder, true, [&](int /*value*/, int slopes) {
        const int row = builder.convert(slopes, type_of<FlatElement<Model>>);
        builder.add_result(Node::output_row(T::leaves, builder.stored(row)));
      });
      return freeze<Capacity>(builder);
    }
  };

  static constexpr const auto& graph = finished_graph<Pass, traced_graph<T>.size * 8 + 32>;
};

template <class Model>
concept WholeModel = Composite<Model> && !Operand<Model> && !FixedEigen<Model>;

template <class Policy, class F, class Model, class... A>
constexpr bool has_jacobian() {
  constexpr bool local = !BackEnd<Policy>::on_gpu && !BackEnd<Policy>::is_collective;
  static_assert(local,
                "fg: a Jacobian by a model runs on this machine's processor; call it without the "
                "fg::Cuda, fg::Gpus or fg::Mpi");
  if constexpr (local && check_differentiable<Model>() && check_parameter_count<Model>()) {
    if constexpr (can_trace<F, Model, A...>) {
      constexpr bool one_value = Operand<typename Trace<F, Model, A...>::Result>;
      static_assert(one_value,
                    "fg: a Jacobian by a model needs a function that returns one value; join "
                    "parts with fg::concat, and give a trajectory its length as trajectory<Steps>");
      return one_value;
    }
  }
  return false;
}

template <class Model, class T>
void order_columns_for_users(T* rows, std::size_t count) {
  constexpr int width = parameter_count<Model>;
  for (T* row = rows; row != rows + count * width; row += width) {
    T stored[width];
    std::memcpy(stored, row, width * sizeof *row);
    for_each_position<Model>([&](int seen, int kept) { row[seen] = stored[kept]; });
  }
}

}  // namespace detail

/// By a whole model, outside a function. It has a column for each element of parameters_to_vector.
/// One sample gives a Mat, and a batch a table with the rows of all its samples.
template <detail::ExecutionPolicy Policy, detail::Function F, detail::WholeModel Model, class... A>
FG_PER_ISA auto jacobian(const Policy& policy, F /*f*/, const Model& model, A&&... arguments) {
  using namespace detail;
  if constexpr (is_bfloat16<Policy>) {
    return jacobian(in_floats(policy), F{}, model, arguments...);
  } else if constexpr (has_jacobian<Policy, F, Canonical<Model>, Canonical<A>...>()) {
    using Traced = Trace<F, Canonical<Model>, Canonical<A>...>;
    using Program = ProgramUnder<Policy, JacobianProgram<Traced, Owned<Model>>>;
    using T = FlatElement<Model>;
    constexpr int outputs = width_of<typename Traced::Result>, columns = parameter_count<Model>;
    const std::size_t samples = batch_size(arguments...);
    std::conditional_t<Traced::batched, BasicTable<T>, Mat<outputs, columns, T>> result;
    static_assert(sizeof result <= largest_by_value,
                  "fg: one sample's Jacobian is returned on the stack, but this one is larger than "
                  "1 MiB; add fg::samples(1) to get a table");
    if constexpr (Traced::batched) result = BasicTable<T>(samples * outputs, columns);
    if constexpr (can_lower<Program>) {
      BackEnd<Policy>(policy).template map<Program>(
          std::tuple(fg::rows<outputs * columns>(result.data(), samples)), model, arguments...);
    }
    order_columns_for_users<Model>(result.data(), samples * outputs);
    return result;
  } else {
    return BasicTable<float>{};
  }
}

template <detail::Function F, detail::WholeModel Model, class... A>
FG_PER_ISA auto jacobian(const F& f, const Model& model, A&&... arguments) {
  return fg::jacobian(detail::Team{}, f, model, arguments...);
}

}  // namespace fg
