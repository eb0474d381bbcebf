// Turns an element-wise update rule into an optimizer.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "fusegrad/base/indirect.hpp"
#include "fusegrad/base/limits.hpp"
#include "fusegrad/base/names.hpp"
#include "fusegrad/language/calls/update.hpp"

namespace fg {

/// What a schedule does to a learning rate.
struct LrChange {
  double factor = 1;
  double offset = 0;

  double operator()(double lr) const { return factor * lr + offset; }
};

template <class T>
class Device;

namespace detail {

template <class Rule>
auto coefficients_of([[maybe_unused]] const typename Rule::Options& options) {
  constexpr bool found = requires { Rule::coefficients(options); };
  static_assert(found,
                "fg: a rule needs coefficients(options). What depends on the step goes into its "
                "at_step(double* k, std::int64_t step)");
  if constexpr (found) {
    return Rule::coefficients(options);
  } else {
    return std::array<double, 1>{};
  }
}

}  // namespace detail

/// An optimizer for a Model, from a Rule that has:
///
/// - `Options`, an aggregate. Schedules need a member `lr`; `skip_non_finite` is optional.
/// - `moments`, how many numbers it keeps for each parameter. They start at 0.
/// - `coefficients(options)`, a std::array of doubles. It may throw.
/// - `update(k, weight, gradient, moments...)`, a tuple of the new weight and moments. It is
///   traced, and `k` is a std::array of the coefficients.
///
/// docs/optimizers.md lists what else it may have, such as `at_step(k, step)`.
template <class Rule, class Model>
class Optimizer {
 public:
  using Options = typename Rule::Options;

  /// May be changed between steps.
  Options options{};
  /// Set by a schedule, for the sub-models' rates too.
  LrChange lr_change;

  Optimizer() = default;
  Optimizer(const Options& initial) : options(initial) {}

  /// The number of updates made.
  std::int64_t steps() const { return steps_; }
  /// The rate of the next update.
  double lr() const { return lr_change(options.lr); }

  // A sub-model or a parameter is named by its key, such as "encoder" or "blocks.0.bias".

  void freeze(std::string_view name) {
    for_each_named(name, [](Slot& slot) { slot.frozen = true; });
  }
  void unfreeze(std::string_view name) {
    for_each_named(name, [](Slot& slot) { slot.frozen = false; });
  }
  /// These replace `options` for that part.
  void set_options(std::string_view name, const Options& own) {
    for_each_named(name, [&](Slot& slot) { slot.has_options = true, slot.options = own; });
  }

  /// Updates the model's parameters. If the gradient or the result is not finite, nothing changes:
  /// it throws, or with the option `skip_non_finite` returns false.
  template <class Target, class Gradient>
  FG_PER_ISA bool step(Target&& model, const Gradient& gradient) {
    constexpr bool fits = std::is_same_v<detail::Owned<Target>, State> &&
                          std::is_same_v<detail::Owned<Gradient>, State> &&
                          !std::is_const_v<std::remove_reference_t<Target>>;
    static_assert(
        fits,
        "fg: step needs a non-const model and a gradient of the optimizer's own Model "
        "type on the host, but got another. Each model, or tuple of models, has its own optimizer");
    detail::check_lasts<Target>();
    if constexpr (fits) {
      if (!update(detail::trained_arrays(model), detail::trained_arrays(gradient),
                  /*only_check=*/false))
        return false;
      count_step();
    }
    return true;
  }

  /// Throws or returns as `step` would, and changes nothing.
  template <class Target, class Gradient>
  FG_PER_ISA bool accepts(const Target& model, const Gradient& gradient) {
    return update(detail::trained_arrays(model), detail::trained_arrays(gradient),
                  /*only_check=*/true);
  }

  void list_saved(auto file) {
    file.add_copy(
        *this, *this, [](auto own, Optimizer& copy) { copy.list_members(own); },
        [](auto own, Optimizer& copy) {
          copy.has_ordinary_moments_ = false;
          std::int64_t bits = copy.steps_;
          for (const Slot& slot : copy.slots_) bits |= slot.steps;
          if (bits >> 62 != 0) own.refuse("has an impossible count of steps");
          return std::move(copy);
        });
  }

  // What ranks compare. Before the first step the moments are zeros, or not yet made.
  template <class Fingerprint>  // After a friend with `auto`, nvcc skips the rest of a class.
  friend void add_state(Fingerprint& fingerprint, const Optimizer& self) {
    fingerprint.add(self.options), fingerprint.add(self.lr_change), fingerprint.add(self.slots_);
    for (int i = 0; self.steps_ > 0 && !self.moments_.is_empty() && i < Rule::moments; ++i) {
      for (const auto& array : detail::trained_arrays((*self.moments_)[i]))
        fingerprint.add_bytes(array.data, array.bytes());
    }
  }

 private:
  friend Device<Optimizer>;
  using State = detail::Owned<Model>;
  static constexpr std::size_t count = detail::census<State>.trained;
  using Arrays = std::array<detail::UntypedArray, count>;
  using Coefficients = decltype(detail::coefficients_of<Rule>(std::declval<Options>()));

  // Of one parameter array. These names are keys in files.
  struct Slot {
    std::int64_t steps = 0;
    bool frozen = false;
    bool has_options = false;
    Options options{};
  };

  void list_members(auto file) {
    file.add("options", options);
    file.add("lr_change", lr_change);
    file.add("steps", steps_);
    auto slot = slots_.begin();
    fg::for_each_parameter(detail::probe<State>, [&](const std::string& name, auto& /*parameter*/) {
      file.add(detail::joined("parameters", name), *slot++);
    });
    if (lacks_moments()) start_moments();
    for (int i = 0; i < Rule::moments; ++i) {
      if constexpr (requires { Rule::moment_names; }) {
        file.add_trained(Rule::moment_names[i], (*moments_)[i]);
      } else {
        file.add_trained(detail::message_of("moment", i), (*moments_)[i]);
      }
    }
  }

  void for_each_named(std::string_view name, auto change) {
    kit::for_each_array_of<State>(name,
                                  [&](std::size_t array, auto&&...) { change(slots_[array]); });
  }

  template <bool Adjusted = true>
  auto next_coefficients() const {
    std::array<Coefficients, count> all;
    for (std::size_t i = 0; i < count; ++i) {
      const Slot& slot = slots_[i];
      if (i > 0 && !slot.has_options && !slots_[i - 1].has_options &&
          slot.steps == slots_[i - 1].steps) {
        all[i] = all[i - 1];
        continue;
      }
      Options scheduled = slot.has_options ? slot.options : options;
      if constexpr (requires { options.lr; }) scheduled.lr = lr_change(scheduled.lr);
      all[i] = detail::coefficients_of<Rule>(scheduled);
      if constexpr (Adjusted && detail::AdjustsToStep<Rule>)
        Rule::at_step(all[i].data(), slot.steps + 1);
    }
    return all;
  }

  bool starts_counting([[maybe_unused]] const Slot& slot) const {
    if constexpr (requires { Rule::starts_counting(options); }) {
      return Rule::starts_counting(slot.has_options ? slot.options : options);
    } else {
      return true;
    }
  }

  void count_step() {
    ++steps_;
    for (Slot& slot : slots_) {
      if (!slot.frozen && (slot.steps > 0 || starts_counting(slot))) ++slot.steps;
    }
  }

  bool lacks_moments() const { return Rule::moments > 0 && moments_.is_empty(); }

  [[gnu::cold]] void start_moments() {
    detail::within_memory("an optimizer's moments", [&] { moments_.make(); });
    for (const State& moment : *moments_) {
      for (const auto& array : detail::trained_arrays(moment)) {
        std::memset(array.data, 0, array.bytes());
      }
    }
  }

  [[gnu::noinline]] FG_PER_ISA bool update(const Arrays& parameters, const Arrays& gradients,
                                           bool only_check) {
    const auto coefficients = next_coefficients();
    if (lacks_moments()) start_moments();
    void* states[count + 1][1 + Rule::moments];
    for (int i = 0; i <= Rule::moments; ++i) {
      const Arrays own = i == 0 ? parameters : detail::trained_arrays((*moments_)[i - 1]);
      for (std::size_t at = 0; at < count; ++at) states[at][i] = own[at].data;
    }
    detail::ArrayUpdate arrays[count + 1];
    for (std::size_t at = 0; at < count; ++at) {
      const detail::UpdateKernels* kernels = nullptr;
      gradients[at].template visit<State>([&]<class T>(T* /*gradient*/) {
        kernels = &detail::UpdateKernelsOf<Rule, T, std::tuple_size_v<Coefficients>>::kernels;
      });
      arrays[at] = {kernels,           coefficients[at].data(),
                    gradients[at],     states[at],
                    slots_[at].frozen, detail::cannot_overflow<Rule>(coefficients[at])};
    }
    bool skips = false;
    if constexpr (requires { options.skip_non_finite; }) skips = options.skip_non_finite;
    return detail::update_model({{arrays, count},
                                 Rule::moments,
                                 skips,
                                 has_ordinary_moments_,
                                 detail::trained_keys<State>.data()},
                                only_check);
  }

  bool has_ordinary_moments_ = true;  // False where that is not known. It only saves time.
  std::int64_t steps_ = 0;
  std::array<Slot, count> slots_;
  // On the heap, so that a big model's optimizer fits on the stack.
  detail::Indirect<std::array<State, Rule::moments>> moments_;
};

}  // namespace fg
