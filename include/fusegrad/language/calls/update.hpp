// Traces an element-wise rule, and applies it to arrays as one fused pass.
#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <tuple>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/language/calls/model_update.hpp"
#include "fusegrad/language/trace/parts.hpp"

namespace fg::detail {

// Leaves: the gradient, the parameter, its moments, the coefficients.
// Targets: the parameter and its moments.
template <class Rule, class T, int Coefficients>
struct UpdateProgram {
  static constexpr int arrays = 2 + Rule::moments;
  static constexpr Mode mode = Mode::one_sample;
  static constexpr int fusion_limit = 1 << 20;
  static constexpr Spaces spaces{arrays + Coefficients, arrays - 1};
  static constexpr std::array<int, 1> target_widths{};

  struct Pass {
    template <int Capacity>
    static constexpr Graph<Capacity> run() {
      using Elements = Var<stream_width, T>;
      Tracer tracer;
      const auto leaf = [&](int index) {
        const Node node = Node::argument(type_of<T>, index < arrays ? stream_width : 1, index);
        return Elements(tracer, tracer.widen(tracer.add(node), stream_width));
      };
      std::array<Elements, Coefficients> coefficients;
      for (int i = 0; i < Coefficients; ++i) coefficients[i] = leaf(arrays + i);
      std::array<Elements, Rule::moments> moments;
      for (int i = 0; i < Rule::moments; ++i) moments[i] = leaf(2 + i);
      const auto updated = std::apply(
          [&](auto... moment) { return Rule::update(coefficients, leaf(1), leaf(0), moment...); },
          moments);
      int target = 0;
      for_each_part(updated, [&](const Elements& part) {
        tracer.add_result(Node::output(target++, part.node_in(tracer)));
      });
      return freeze<Capacity>(tracer);
    }
  };

  static constexpr const auto& graph = Frozen<Pass, 64>::graph;
};

template <class T>
inline constexpr T least_normal = (std::numeric_limits<T>::min)();

// One that is too small for T, such as a tiny eps, still does not become 0.
template <class T>
FG_HOST_DEVICE T as_coefficient(double value) {
  return value > 0 && value < least_normal<T> ? least_normal<T> : static_cast<T>(value);
}

// A rule that divides by a mean square says when rounding that to 0 would make its step absurd.
template <class Rule>
concept MayUnderflow = requires(const float* numbers) { Rule::underflows(numbers, 0.0F, numbers); };

template <class Rule>
concept AdjustsToStep = requires(double* k) { Rule::at_step(k, 1); };

// `state` and `into` have the parameter, and then its moments.
template <class Rule, class T, int Coefficients>
FG_PER_ISA void run_update(const T* numbers, const T* gradient, T* const* state, T* const* into,
                           std::size_t count) {
  using Program = UpdateProgram<Rule, T, Coefficients>;
  T* bases[Program::spaces.frame(0)] = {};
  bases[Spaces::leaf(0)] = const_cast<T*>(gradient);
  for (int i = 0; i <= Rule::moments; ++i) {
    bases[Spaces::leaf(1 + i)] = state[i];
    bases[Program::spaces.target(i)] = into[i];
  }
  for (int i = 0; i < Coefficients; ++i)
    bases[Spaces::leaf(Program::arrays) + i] = const_cast<T*>(numbers + i);
  constexpr const auto& fusion = ArrangedForCpu<Program>::fusion;
  static_assert(fusion.count == 1 && fusion.groups[0].head == Kind::map,
                "fg: an optimizer's update must be element-wise, in the parameter's own type");
  cpu::with_lowering([&]<class Set>(Set) { Set::template stream<Program, T>(bases, {0, count}); });
}

template <class Rule, class T, int Coefficients>
struct FG_PER_ISA UpdateKernelsOf {
  static_assert(Rule::moments < 1024, "fg: a rule may keep at most 1023 moments");

  static bool run(const ArrayUpdate& array, std::size_t first, std::size_t count, void* trial) {
    T numbers[Coefficients + 1] = {};
    for (int i = 0; i < Coefficients; ++i) numbers[i] = as_coefficient<T>(array.coefficients[i]);
    const T* const gradient = static_cast<const T*>(array.gradient.data) + first;
    T *state[1 + Rule::moments], *into[1 + Rule::moments];
    for (int i = 0; i <= Rule::moments; ++i) {
      state[i] = static_cast<T*>(array.state[i]) + first;
      into[i] = trial != nullptr ? static_cast<T*>(trial) + i * count : state[i];
    }
    run_update<Rule, T, Coefficients>(numbers, gradient, state, into, count);
    if constexpr (MayUnderflow<Rule>) {
      for (std::size_t at = 0; trial != nullptr && at < count; ++at) {
        T moments[Rule::moments];
        for (int i = 0; i < Rule::moments; ++i) moments[i] = into[1 + i][at];
        if (Rule::underflows(numbers, gradient[at], moments)) return false;
      }
    }
    return true;
  }

  static bool are_ordinary(const void* values, std::size_t length) {
    return cpu::with_lowering([&]<class Set>(Set) {
      return Set::template shared<ScreenKernel<T>>(ordinary_power, static_cast<const T*>(values),
                                                   length);
    });
  }

  static constexpr UpdateKernels kernels{run, are_ordinary};
};

template <class Rule>
constexpr bool cannot_overflow([[maybe_unused]] const auto& coefficients) {
  if constexpr (requires { Rule::cannot_overflow(coefficients); })
    return Rule::cannot_overflow(coefficients);
  return false;
}

}  // namespace fg::detail
