// Shows how a call would run, without running it.
#pragma once

#include <algorithm>
#include <cstdio>
#include <type_traits>
#include <vector>

#include "fusegrad/language/arrays/executor.hpp"
#include "fusegrad/toolboxes/inspect/describe.hpp"

namespace fg {
namespace detail {

template <class P>
Plan describe_plan(const char* call, bool unfused, std::size_t samples) {
  Plan plan;
  const std::size_t tiles =
      unfused && P::batched ? (samples - 1) / (P::batched ? P::tile : 1) + 1 : 1;
  plan.title = message_of(call, unfused ? ", unfused: " : ": ",
                          samples == 1 ? "one sample" : message_of(samples, " samples"),
                          P::batched     ? message_of(" in tiles of ", P::tile)
                          : samples == 1 ? ""
                                         : ", one at a time");
  describe_kernels_of<P>(plan.kernels);
  plan.scratch_bytes = tiles * P::memory.scratch_bytes;
  for (const Placement& place : P::memory.of) plan.tape_bytes += tiles * place.frame_bytes;
  return plan;
}

template <class Policy, class Program, class... A>
FG_PER_ISA Plan plan_of_program(const char* call, const A&... arguments) {
  using Chosen = ProgramUnder<Policy, Program>;
  constexpr bool unfused = !BackEnd<Policy>::fuses;
  if constexpr (!can_lower<Chosen>) {
    return {};
  } else if constexpr (Chosen::mode == Mode::one_sample) {
    return describe_plan<cpu::Passes<Chosen>>(call, unfused, 1);
  } else {
    const std::size_t samples = batch_size(arguments...);
    Plan plan = cpu::with_form<Chosen>(samples, [&]<class Form>(std::type_identity<Form>) {
      return describe_plan<typename Form::P>(call, unfused, samples);
    });
    if constexpr (HasSharedBackward<Program>)
      describe_kernels_of<cpu::Passes<Singly<SharedBackward<Program>, 1>>>(plan.kernels);
    return plan;
  }
}

template <class... A>
inline constexpr bool starts_with_model = false;
template <class First, class... Rest>
inline constexpr bool starts_with_model<First, Rest...> = is_differentiable<First>();

// Stands in for the executor of a whole-array expression, and runs nothing.
template <class Policy>
class ArrayDescriber {
 public:
  ArrayDescriber(Plan& plan, const char* call, const Extents& shape) : plan_(plan) {
    plan.title =
        message_of(call, fused ? ": " : ", unfused: ", "whole arrays, to shape ", shape.text());
  }

  // Its memory is never touched, and serves to tell the temporaries apart.
  template <class T>
  Layout<T> temporary(const Extents& shape, const char* purpose) {
    plan_.temporaries.push_back({purpose, shape.text(), shape.size() * sizeof(T)});
    return temporaries_.next<T>(shape);
  }

  template <class Program, class T>
  void run(const Pass<T>& pass) {
    using Chosen = ProgramUnder<Policy, Program>;
    std::vector<Plan::Kernel>& kernels = plan_.kernels;
    const std::size_t first = kernels.size();
    describe_kernels_of<cpu::Passes<Chosen>>(kernels);
    for (std::size_t i = first; i < kernels.size(); ++i) {
      if (kernels[i].runs == "once") continue;
      kernels[i].runs = message_of(pass.size(), " elements");
      for (std::size_t* figure : {&kernels[i].flops, &kernels[i].bytes, &kernels[i].scratch_bytes})
        *figure *= pass.size();
    }
    Plan::Kernel& last = kernels.back();
    std::size_t buffers = cpu::Passes<Chosen>::memory.scratch_bytes / cache_line;
    std::size_t array_bytes = 0;
    for (const Port<T>& port : pass.ports()) {
      buffers += fused && port.needs_buffer() ? 1 : 0;
      if (port.is_summand()) last.flops += pass.size();
      if (!port.walks()) continue;
      array_bytes += pass.size_of(port) * sizeof(T);
      if (port.role == PortRole::value && port.merge != Merge::replace) {
        last.operations += port.merge == Merge::add      ? ", sum"
                           : port.merge == Merge::larger ? ", max"
                                                         : ", min";
        last.flops += pass.size();
      }
      for (const auto& [data, kernel] : written_) {
        if (data == port.data && !port.is_output() && kernel < first)
          kernels[first].reads.push_back(kernel);
      }
      if (port.is_output()) written_.emplace_back(port.data, kernels.size() - 1);
    }
    // An array that stands several times in the expression, or is broadcast, is fetched once.
    if (fused && last.scratch_bytes == 0) last.bytes = array_bytes;
    const std::size_t block = fused ? (std::min)(pass.size(), block_elements) : pass.size();
    plan_.scratch_bytes = (std::max)(plan_.scratch_bytes, buffers * block * sizeof(T));
  }

 private:
  static constexpr bool fused = BackEnd<Policy>::fuses;

  Plan& plan_;
  Reused<Arena> memory_;
  Temporaries temporaries_{memory_};
  std::vector<std::pair<const void*, std::size_t>> written_;
};

// A plan does not depend on the widths of the views that it writes.
template <class T, std::size_t... Part>
auto rows_for(std::index_sequence<Part...> /*parts*/) -> std::tuple<Rows<1 + 0 * Part, T>...>;

}  // namespace detail

/// How value_and_grad would run f. Where that call does not apply, how map or eval would.
template <detail::ThreadPolicy Policy, detail::Function F, class... A>
  requires(!detail::TakesArrays<A...>)
FG_PER_ISA Plan plan_of(const Policy& /*policy*/, F /*f*/, const A&... arguments) {
  if constexpr (detail::can_trace<F, detail::Canonical<A>...>) {
    using T = detail::Trace<F, detail::Canonical<A>...>;
    using Averaged =
        typename detail::SplitResult<typename T::Result, typename T::LastArgument>::Averaged;
    constexpr bool is_loss = detail::is_loss_and_outputs(detail::PartsOf<Averaged>{});
    if constexpr (is_loss && detail::starts_with_model<A...>) {
      using Model = detail::Owned<std::tuple_element_t<0, std::tuple<A...>>>;
      return detail::plan_of_program<Policy, detail::MeanProgram<T, Model>>("value_and_grad",
                                                                            arguments...);
    } else if constexpr (is_loss && T::batched) {
      return detail::plan_of_program<Policy, detail::MeanProgram<T>>("value", arguments...);
    } else if constexpr (T::batched) {
      using Element = detail::CallScalar<detail::Canonical<A>...>;
      return detail::plan_of_program<
          Policy, detail::MapProgram<T, decltype(detail::rows_for<Element>(
                                            std::make_index_sequence<detail::count_parts(
                                                detail::traced_graph<T>)>{}))>>("map",
                                                                                arguments...);
    } else {
      return detail::plan_of_program<Policy, detail::EvalProgram<T>>("eval", arguments...);
    }
  } else {
    return {};
  }
}

/// How an expression would be assigned to `out`.
template <detail::ThreadPolicy Policy, class T, bool Owning, detail::ArrayExpression E>
FG_PER_ISA Plan plan_of(const Policy& /*policy*/, const Array<T, Owning>& out,
                        const E& expression) {
  Plan plan;
  detail::assign_with(detail::ArrayDescriber<Policy>(plan, "assign", out.extents()),
                      detail::writable(out), expression);
  return plan;
}

/// How value_and_grad would run an expression. Where that call does not apply, how eval would.
template <detail::ThreadPolicy Policy, detail::ArrayExpression E>
FG_PER_ISA Plan plan_of(const Policy& /*policy*/, const E& expression) {
  Plan plan;
  const detail::Extents shape = expression.extents();
  if constexpr (E::gradients > 0) {
    if (shape.size() == 1) {
      detail::differentiate_with(detail::ArrayDescriber<Policy>(plan, "value_and_grad", shape),
                                 expression);
      return plan;
    }
  }
  detail::Reused<detail::Arena> memory;
  const auto out = detail::Temporaries(memory).next<typename E::value_type>(shape);
  detail::assign_with(detail::ArrayDescriber<Policy>(plan, "eval", shape), out, expression);
  return plan;
}

template <detail::ThreadPolicy Policy, detail::Function F, class... A>
  requires detail::TakesArrays<A...>
FG_PER_ISA Plan plan_of(const Policy& policy, F f, const A&... arguments) {
  return fg::plan_of(policy, detail::expression_of(f, arguments...));
}

template <class First, class... A>
  requires(!detail::ThreadPolicy<First>)
FG_PER_ISA Plan plan_of(const First& first, const A&... arguments) {
  return fg::plan_of(detail::Team{}, first, arguments...);
}

/// Prints plan_of(arguments...), and returns it.
template <class... A>
FG_PER_ISA Plan explain(const A&... arguments) {
  Plan plan = fg::plan_of(arguments...);
  std::fputs(plan.text().c_str(), stdout);
  return plan;
}

}  // namespace fg
