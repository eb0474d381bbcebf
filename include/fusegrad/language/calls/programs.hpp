// What each kind of call adds to a traced graph before it is lowered.
#pragma once

#include <array>
#include <type_traits>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/compiler/autodiff/reverse.hpp"
#include "fusegrad/compiler/autodiff/shared_values.hpp"
#include "fusegrad/compiler/autodiff/solver_tangents.hpp"
#include "fusegrad/language/calls/outputs.hpp"

namespace fg::detail {

// A mean is real even where the function gives integers.
template <class Result>
using ValueType = std::conditional_t<std::is_same_v<ScalarOf<Result>, float>, float, double>;

template <class Part>
using MeanOfPart =
    std::conditional_t<width_of<Part> == 1 && !Matrix<Part>, ValueType<Part>,
                       PlainShaped<width_of<Part>, shape_of<Part>.rows, ValueType<Part>>>;

template <class Part>
auto plain_result() {
  if constexpr (Recording<Part>) {
    return BasicTable<Stored<typename Part::recorded_scalar>>{};
  } else {
    return PlainShaped<width_of<Part>, shape_of<Part>.rows, Stored<ScalarOf<Part>>>{};
  }
}

template <class Part>
using PlainResult = decltype(plain_result<Part>());

constexpr Nodes without_outputs(Nodes traced) {
  while (traced.at[traced.size - 1].kind == Kind::output) --traced.size;
  return traced;
}

template <class T>
inline constexpr Mode mode_of = T::batched ? Mode::batch : Mode::one_sample;

// The graph of `Source`, in which solvers see the errors of their derivatives.
template <class Source, NodeOrder Order = NodeOrder::as_traced>
struct WithSolverTangents {
  template <int Capacity>
  static constexpr Graph<Capacity> run() {
    Nodes given = Source::graph;
    Tracer builder(given, Order);
    builder.report(Source::graph.error);
    add_solver_tangents(builder);
    return freeze<Capacity>(builder);
  }
  static constexpr const auto& choose() {
    if constexpr (has_solver(Source::graph, /*differentiated=*/true)) {
      return Frozen<WithSolverTangents, 3 * Source::graph.size>::graph;
    } else {
      return Source::graph;
    }
  }
};

template <class Pass, int Guess, NodeOrder Order = NodeOrder::as_traced>
inline constexpr const auto& finished_graph =
    WithSolverTangents<Frozen<Pass, Guess>, Order>::choose();

struct NothingToDifferentiate {};

// Each leaf's count of trained elements.
template <class Model>
inline constexpr auto trained_widths = [] {
  std::array<int, census<Model>.leaves + 1> widths{};
  take_census<Model>(widths.data());
  return widths;
}();

template <class T, class Model>
constexpr SharedValues find_shared_values() {
  Nodes traced = traced_graph<T>;
  const Span<int> widths{trained_widths<Model>.data(), trained_widths<Model>.size()};
  return {traced, T::order, widths, 1, operations_of};
}

// A sample goes back through shared work element by element, which takes many times as long as the
// same count of operations in a product.
inline constexpr int least_share_of_work = 16;

// The mean over the batch of each part, and the gradient of the first by the first argument, whose
// type is Model. The targets are the first part, the gradient's leaves, and the other parts. If it
// has `shared_values`, it stops at those, and their adjoints follow; see shared_backward.hpp.
template <class T, class Model = NothingToDifferentiate>
struct MeanProgram {
  using Itself = MeanProgram;  // beneath a back end's variants
  using Traced = T;
  using Differentiated = Model;
  using Split = SplitResult<typename T::Result, typename T::LastArgument>;
  using Results = typename ReplacedParts<typename Split::Averaged, MeanOfPart>::type;
  using Written = typename Split::Written;

  static constexpr Mode mode = mode_of<T>;
  static constexpr int least_samples = T::least_samples;
  static constexpr int gradients = census<Model>.leaves;
  static constexpr int parts = count_parts(traced_graph<T>) - Written::count;

  static constexpr int count_shared_values() {
    if (!T::batched || gradients == 0) return 0;
    const SharedValues found = find_shared_values<T, Model>();
    const bool pays = found.shared_work >= SharedValues::least_work &&
                      least_share_of_work * found.shared_work >= found.own_work;
    return pays ? found.values.size() : 0;
  }

  static constexpr int shared_values = count_shared_values();
  static constexpr Spaces spaces{T::leaves, parts + gradients + shared_values};

  static constexpr auto list_shared_values() {
    std::array<int, shared_values + 1> list{};
    if constexpr (shared_values > 0) {
      const SharedValues found = find_shared_values<T, Model>();
      for (int i = 0; i < shared_values; ++i) list[i] = found.values[i];
    }
    return list;
  }

  static constexpr auto shared = list_shared_values();

  static constexpr int target_of(int part) { return part == 0 ? value_target : gradients + part; }
  static constexpr bool is_trained(int leaf) {
    return leaf < gradients && trained_widths<Model>[leaf] > 0;
  }

  // 0 for a leaf without a gradient.
  static constexpr auto list_widths() {
    std::array<int, spaces.targets> widths{};
    for (int i = 0; i < parts; ++i) widths[target_of(i)] = output_of(traced_graph<T>, i).width;
    for (int i = 0; i < gradients; ++i) widths[i + 1] = trained_widths<Model>[i];
    for (int i = 0; i < shared_values; ++i)
      widths[parts + gradients + i] = traced_graph<T>.nodes[shared[i]].width;
    return widths;
  }

  static constexpr auto target_widths = list_widths();

  struct Pass {
    template <int Capacity>
    static constexpr Graph<Capacity> run() {
      Nodes traced = traced_graph<T>;
      Tracer builder(without_outputs(traced), T::order);  // A user's rule is traced only now.
      int value = none;
      for (int part = parts; part-- > 0;) {
        const Node& output = output_of(traced, part);
        value = builder.convert(output.in[0], output.type == Type::f32 ? Type::f32 : Type::f64);
        builder.add_result(Node::accumulate(target_of(part), value));
      }
      if constexpr (gradients > 0) {
        add_gradients(builder, value, {builder.literal(1, builder[value].type)}, is_trained,
                      {{shared.data(), shared.size() - 1}, parts + gradients});
      }
      Written::send(builder, traced, parts, T::leaves - Written::leaves);
      return freeze<Capacity>(builder);
    }
  };

  static constexpr int guess = traced_graph<T>.size * (gradients > 0 ? 3 : 1) + 8;
  static constexpr const auto& graph = finished_graph<Pass, guess, T::order>;
};

// Each sample's result, written to a tuple of views that are bound after the arguments.
template <class T, class Views>
struct MapProgram {
  using Written = Outputs<Views>;

  static constexpr Mode mode = Mode::batch;
  static constexpr int least_samples = T::least_samples;
  static constexpr Spaces spaces{T::leaves + Written::leaves, 0};
  static constexpr std::array<int, 1> target_widths{};

  struct Pass {
    template <int Capacity>
    static constexpr Graph<Capacity> run() {
      Nodes traced = traced_graph<T>;
      Builder builder(without_outputs(traced));
      Written::send(builder, traced, 0, T::leaves);
      return freeze<Capacity>(builder);
    }
  };

  static constexpr const auto& graph =
      finished_graph<Pass, traced_graph<T>.size + 2 * Written::count, T::order>;
};

// One sample's result, with a target for each part.
template <class T>
struct EvalProgram {
  using Results = typename ReplacedParts<typename T::Result, PlainResult>::type;

  static constexpr const auto& graph = WithSolverTangents<FinishedTrace<T>>::choose();
  static constexpr Mode mode = Mode::one_sample;
  static constexpr Spaces spaces{T::leaves, count_parts(graph)};
  static constexpr std::array<int, 1> target_widths{};
};

// A GPU has no use for the processor's plan, which nvcc would keep in its memory.
template <class Program, bool OnGpu>
constexpr TraceError error_of_arranging() {
  if constexpr (OnGpu) {
    Nodes given = Program::graph;
    const Arrangement arranged(given, Program::mode);
    return arranged.error();
  } else {
    return ArrangedForCpu<Program>::graph.error;
  }
}

template <class Program, bool OnGpu = false>
inline constexpr bool can_lower =
    is_sound<Program::graph.error>() && is_sound<error_of_arranging<Program, OnGpu>()>();

}  // namespace fg::detail
