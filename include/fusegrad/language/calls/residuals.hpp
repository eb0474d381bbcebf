// The programs that stand on each sample's Jacobian by a model.
#pragma once

#include <array>

#include "fusegrad/base/flat.hpp"
#include "fusegrad/compiler/autodiff/sensitivities.hpp"
#include "fusegrad/language/calls/programs.hpp"

namespace fg::detail {

// A Jacobian's kernels have a direction for each parameter, and a matrix of their square.
inline constexpr int most_parameters = 2048;

template <class Model>
constexpr bool check_parameter_count() {
  constexpr bool few = parameter_count<Model> <= most_parameters;
  static_assert(few,
                "fg: least_squares and a Jacobian by a model take at most 2048 parameters, but "
                "this model has more. Use fg::minimize or fg::train_step, or pass the parts that "
                "stay fixed as later arguments");
  return few;
}

// Replaces each result of a trace by what keep(value, its Jacobian by Model) adds. Unless it
// Linearises, the Jacobian is none, but a solver still takes the same steps, for the same values.
template <class Model, bool Linearises = true>
constexpr void replace_results(Tracer& builder, bool rows_apart, auto keep) {
  List<int> widths;
  for_each_target(probe<Model>, [&]<class L>(L& /*leaf*/, auto trained) {
    if constexpr (trained)
      widths.push(L::width);
    else
      widths.push(0);
  });
  const int end = builder.size();
  const auto keep_wanted = [&](const Node& result, int value, int slopes) {
    if (result.kind != Kind::output_length && result.target() != none) keep(value, slopes);
  };
  if constexpr (Linearises && parameter_count<Model> > 0) {
    const List<bool> active = find_sensitive(builder.graph(), widths);
    builder.mark_differentiated(active);
    Sensitivities(builder, active, widths).run(rows_apart, keep_wanted);
  } else {
    if (has_solver(builder.graph()))
      builder.mark_differentiated(find_sensitive(builder.graph(), widths));
    Replay replay(builder, 0, end);  // A result in a loop needs that loop to be open.
    for (int id = 0; id < end; ++id) {
      replay.copy(id);
      const Node node = builder[id];
      if (node.is_result()) keep_wanted(node, replay[node.in[0]], none);
    }
  }
  for (int id = 0; id < end; ++id) {
    if (builder[id].is_result()) builder.send_to(id, none);
  }
}

// Sums what GramSums::collect writes, over all parts of the result. A Vec<2, double> for the loss
// is bound after the arguments.
template <class T, class Model, bool Linearises = true>
struct SquaresProgram {
  static constexpr Mode mode = Mode::batch;
  static constexpr int parameters = Linearises ? parameter_count<Model> : 0;
  static constexpr int gradients = 1;  // Its one target stands where a mean has its first gradient.
  static constexpr Spaces spaces{T::leaves + 1, 2};
  static constexpr std::array target_widths{0, 2 + GramLayout::packed(parameters + 1)};

  struct Pass {
    template <int Capacity>
    static constexpr Graph<Capacity> run() {
      Tracer builder(traced_graph<T>);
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

// Writes each sample's Jacobian to a view that is bound after the arguments.
template <class T, class Model>
struct JacobianProgram {
  static constexpr Mode mode = Mode::batch;
  static constexpr Spaces spaces{T::leaves + 1, 0};
  static constexpr std::array<int, 1> target_widths{};

  struct Pass {
    template <int Capacity>
    static constexpr Graph<Capacity> run() {
      Tracer builder(traced_graph<T>);
      replace_results<Model>(builder, true, [&](int /*value*/, int slopes) {
        const int row = builder.convert(slopes, type_of<FlatElement<Model>>);
        builder.add_result(Node::output_row(T::leaves, builder.stored(row)));
      });
      return freeze<Capacity>(builder);
    }
  };

  static constexpr const auto& graph = finished_graph<Pass, traced_graph<T>.size * 8 + 32>;
};

}  // namespace fg::detail
