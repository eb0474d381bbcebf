// Traces an element-wise rule, and applies it to arrays as one fused pass.
#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <tuple>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/base/extremes.hpp"
#include "fusegrad/language/calls/update_error.hpp"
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

// One parameter array's update.
template <class Rule, class T, std::size_t Coefficients>
class FG_PER_ISA ArrayUpdate {
 public:
  using State = std::array<T*, 1 + Rule::moments>;  // the parameter, and then its moments

  ArrayUpdate(const std::array<T, Coefficients>& numbers, const T* gradient, const State& state,
              std::size_t length)
      : numbers_(numbers), gradient_(gradient), state_(state), length_(length) {}

  void apply() { run(0, length_, state_); }

  // Computes it without keeping it, and says what is wrong.
  [[gnu::cold]] UpdateError trial() {
    constexpr std::size_t block = 256;
    T results[1 + Rule::moments][block];
    State into;
    for (int i = 0; i <= Rule::moments; ++i) into[i] = results[i];
    for (std::size_t first = 0; first < length_; first += block) {
      const std::size_t count = min_of(block, length_ - first);
      run(first, count, into);
      if constexpr (MayUnderflow<Rule>) {
        for (std::size_t at = 0; at < count; ++at) {
          T moments[Rule::moments];
          for (int i = 0; i < Rule::moments; ++i) moments[i] = results[1 + i][at];
          if (Rule::underflows(numbers_.data(), gradient_[first + at], moments))
            return UpdateError::vanished_moment;
        }
      }
      for (const T* result : into) {
        if (!all_finite(result, count)) return UpdateError::update;
      }
    }
    return UpdateError::none;
  }

 private:
  [[gnu::noinline]] void run(std::size_t first, std::size_t count, const State& into) {
    using Program = UpdateProgram<Rule, T, Coefficients>;
    T* bases[Program::spaces.frame(0)] = {};
    bases[Spaces::leaf(0)] = const_cast<T*>(gradient_) + first;
    for (int i = 0; i <= Rule::moments; ++i) {
      bases[Spaces::leaf(1 + i)] = state_[i] + first;
      bases[Program::spaces.target(i)] = into[i];
    }
    for (std::size_t i = 0; i < Coefficients; ++i)
      bases[Spaces::leaf(Program::arrays) + i] = &numbers_[i];
    constexpr const auto& fusion = ArrangedForCpu<Program>::fusion;
    static_assert(fusion.count == 1 && fusion.groups[0].head == Kind::map,
                  "fg: an optimizer's update must be element-wise, in the parameter's own type");
    cpu::with_engine([&]<class Set>(Set) { Set::template stream<Program, T>(bases, {0, count}); });
  }

  std::array<T, Coefficients> numbers_;
  const T* gradient_;
  State state_;
  std::size_t length_;
};

// A trial doubles an update's time. A rule's `cannot_overflow(coefficients)` says that it needs
// none while weights and gradients are below the first of these powers of two, and its moments
// started below the second.
inline constexpr int ordinary_power = 24;
inline constexpr int ordinary_moment_power = 48;

template <class T>
FG_PER_ISA bool are_ordinary(const T* values, std::size_t length) {
  return cpu::with_engine([&]<class Set>(Set) {
    return Set::template shared<ScreenKernel<T>>(ordinary_power, values, length);
  });
}

template <class Rule>
constexpr bool cannot_overflow([[maybe_unused]] const auto& coefficients) {
  if constexpr (requires { Rule::cannot_overflow(coefficients); })
    return Rule::cannot_overflow(coefficients);
  return false;
}

}  // namespace fg::detail
