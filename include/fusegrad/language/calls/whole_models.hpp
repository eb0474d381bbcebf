// The calls that change a whole model or gradient in place, on the back end where it lives.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <tuple>
#include <type_traits>

#include "fusegrad/base/leaves.hpp"
#include "fusegrad/language/calls/norms.hpp"
#include "fusegrad/language/calls/update.hpp"

namespace fg {
namespace detail {

// A tuple of references is as mutable as what they refer to.
template <class T>
inline constexpr bool is_mutable = !std::is_const_v<T>;
template <class T>
inline constexpr bool is_mutable<T&> = is_mutable<T>;
template <class... T>
inline constexpr bool is_mutable<std::tuple<T...>> = (is_mutable<T> && ...);
template <class... T>
inline constexpr bool is_mutable<const std::tuple<T...>> = (is_mutable<const T> && ...);

// These calls take no policy, so a back end specialises this for the models that live on it.
template <class Model>
struct FG_PER_ISA ModelBackEnd {
  // To is as it is passed: a reference, or a temporary. This reports a misuse itself.
  template <class To, class From>
  static constexpr bool takes() {
    check_lasts<To>();
    constexpr bool alike = std::is_same_v<Owned<To>, Owned<From>> && is_mutable<To>;
    static_assert(alike, "fg: two models of one type were needed, the first of them not const");
    return alike;
  }

  template <class Rule, class... K>
  static void apply(auto& to, const auto& from, K... numbers) {
    const auto targets = trained_arrays(to), sources = trained_arrays(from);
    const KernelFloatMode mode;
    for (std::size_t at = 0; at < targets.size(); ++at) {
      targets[at].template visit<Owned<Model>>([&]<class T>(T* target) {
        const T own[] = {static_cast<T>(numbers)..., 0};
        run_update<Rule, T, sizeof...(K)>(own, static_cast<const T*>(sources[at].data), &target,
                                          &target, targets[at].size);
      });
    }
  }

  // The leaves of that role. Numbers and Vecs among a model's members are fixed.
  template <Role Copied>
  static void copy(auto& to, const auto& from) {
    const auto targets = arrays_of<Copied>(to), sources = arrays_of<Copied>(from);
    for (std::size_t at = 0; at < targets.size(); ++at)
      std::memmove(targets[at].data, sources[at].data, targets[at].bytes());
  }

  static void zero(auto& model) {
    for_each_trained(model, [](auto& array) {
      for (auto& element : array.values) element = 0;
    });
  }

  static double clip_norm(auto& model, double max_norm) {
    const ScaledNorm norm = norm_from([&](double unit) {
      double squares = 0;
      for_each_trained(model, [&](const auto& array) {
        squares += sum_of_squares(array.data(), array.size(), unit);
      });
      return squares;
    });
    if (const NormClipping clipping(norm, max_norm); clipping.is_needed()) {
      for_each_trained(model, [&](auto& array) {
        for (auto& element : array.values) clipping.apply(element);
      });
    }
    return norm.value();
  }
};

template <class Target, class Source>
inline constexpr bool are_alike = ModelBackEnd<Bare<Target>>::template takes<Target, Source>();

// A rule for two models is an optimizer's that keeps no moments.
template <class Rule>
struct WithoutMoments : Rule {
  static constexpr int moments = 0;
};

}  // namespace detail

namespace kit {

/// Sets each parameter of `target` to Rule::update(k, itself, the same one of `source`), in one
/// fused pass. `k` is a std::array of the numbers.
template <class Rule, class Target, class Source, detail::Number... K>
FG_PER_ISA void apply_rule(Target&& target, const Source& source, K... numbers) {
  if constexpr (detail::are_alike<Target, Source>) {
    detail::ModelBackEnd<detail::Bare<Target>>::template apply<detail::WithoutMoments<Rule>>(
        target, source, static_cast<double>(numbers)...);
  }
}

template <class Target, class Source>
void copy_parameters(Target&& target, const Source& source) {
  if constexpr (detail::are_alike<Target, Source>)
    detail::ModelBackEnd<detail::Bare<Target>>::template copy<detail::Role::trained>(target,
                                                                                     source);
}

/// With all other members that are not trained.
template <class Target, class Source>
void copy_buffers(Target&& target, const Source& source) {
  if constexpr (detail::are_alike<Target, Source>)
    detail::ModelBackEnd<detail::Bare<Target>>::template copy<detail::Role::fixed>(target, source);
}

}  // namespace kit

/// Sets each parameter to 0. `Model{}` does not, where members have default values.
template <class Gradient>
void zero_grad(Gradient&& gradient) {
  detail::ModelBackEnd<detail::Bare<Gradient>>::zero(gradient);
}

/// Scales the gradient down so that the norm of all its parameters is at most `max_norm`, and
/// returns the norm that it had. A gradient that is not finite stays so, and a step refuses it.
template <class Gradient>
FG_PER_ISA auto clip_grad_norm(Gradient&& gradient, double max_norm) {
  if (!(max_norm >= 0)) detail::fail("max_norm must not be negative, but is ", max_norm);
  return detail::ModelBackEnd<detail::Bare<Gradient>>::clip_norm(gradient, max_norm);
}

}  // namespace fg
