// Compares a function's gradient with finite differences.
#pragma once

#include <algorithm>
#include <cmath>
#include <iosfwd>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/base/names.hpp"
#include "fusegrad/language/calls/calls.hpp"
#include "fusegrad/language/calls/flat.hpp"

namespace fg {

/// The parameter whose derivative agrees worst with finite differences.
struct GradientCheck {
  bool ok = true;
  bool conclusive = true;  ///< false where the differences are too uncertain to show a fault
  double error = 0;        ///< relative, after allowing for the uncertainty
  std::string parameter;   ///< such as "fc1.weight(3, 2)"
  double derivative = 0;
  double finite_difference = 0;
  double uncertainty = 0;

  explicit operator bool() const { return ok; }

  FG_FUNC std::string text() const;

  template <class Char, class Traits>
  friend std::basic_ostream<Char, Traits>& operator<<(std::basic_ostream<Char, Traits>& out,
                                                      const GradientCheck& check) {
    return out << check.text();
  }
};

#if !defined(FG_COMPILED) || defined(FG_SRC_INSPECT)
FG_FUNC std::string GradientCheck::text() const {
  const char* verdict = ok           ? "the gradient agrees"
                        : conclusive ? "the gradient is wrong"
                                     : "finite differences cannot tell here, so try double";
  return detail::message_of(verdict, "; the worst parameter is ", parameter, ", with derivative ",
                            derivative, " and finite difference ", finite_difference, " +- ",
                            uncertainty);
}
#endif

namespace detail {

struct Slope {
  double value = 0;
  double uncertainty = 0;
};

// Central differences at two steps give a better slope, and a measure of how far to trust it.
// `at_centre` is the loss with the parameter as it is.
template <class T, class Loss>
FG_PER_ISA Slope estimate_slope(T& parameter, double at_centre, double step, double epsilon,
                                Loss loss) {
  const T centre = parameter;
  const auto slope_towards = [&](double offset) {
    parameter = static_cast<T>(centre + offset);
    return (loss() - at_centre) / (static_cast<double>(parameter) - centre);
  };
  const double far_right = slope_towards(step), far_left = slope_towards(-step);
  const double right = slope_towards(step / 2), left = slope_towards(-step / 2);
  parameter = centre;
  const double coarse = (far_right + far_left) / 2;
  const double fine = (right + left) / 2;
  // The gap between the two sides halves with the step, unless a kink lies between them.
  const double kink = std::fabs(right - left - (far_right - far_left) / 2);
  const double rounding = 4 * epsilon * std::fabs(at_centre) / step;
  return {fine + (fine - coarse) / 3, std::fabs(fine - coarse) + kink + rounding};
}

// Smaller steps serve where the function is steep, or has a kink or the edge of its domain nearby.
template <class T, class Loss>
FG_PER_ISA Slope best_slope(T& parameter, double at_centre, double epsilon, double tolerance,
                            Loss loss) {
  const double size = std::fabs(static_cast<double>(parameter));
  if (size > 0 && size < 1e-2) {  // It may be small by its unit, and not by chance.
    const Slope own =
        estimate_slope(parameter, at_centre, std::cbrt(epsilon) * size, epsilon, loss);
    if (own.uncertainty < tolerance / 8 * std::fabs(own.value)) return own;
  }
  double step = std::cbrt(epsilon) * (std::max)(1.0, size);
  Slope best = estimate_slope(parameter, at_centre, step, epsilon, loss);
  for (int tries = 0; tries < 4; ++tries) {
    const Slope finer = estimate_slope(parameter, at_centre, step /= 6, epsilon, loss);
    if (finer.uncertainty < best.uncertainty || !cpu::all_finite(&best.value, 1)) {
      best = finer;
      if (best.uncertainty < tolerance / 8 * std::fabs(best.value)) break;
    } else {  // Many small kinks can look smooth, and show only in how the slope drifts.
      best.uncertainty += std::fabs(finer.value - best.value);
      break;
    }
  }
  return best;
}

template <class Array>
std::string element_name(const std::string& name, int i) {
  if constexpr (constexpr MatrixShape shape = shape_of<Array>; shape.rows == 0) {
    return message_of(name, "[", i, "]");
  } else if constexpr (ColumnMajor<Array>) {
    return message_of(name, "(", i % shape.rows, ", ", i / shape.rows, ")");
  } else {
    return message_of(name, "(", i / shape.cols, ", ", i % shape.cols, ")");
  }
}

// differentiate(gradient) writes the gradient that is checked, and returns the means.
template <class Policy, class F, class Model, class... A>
FG_PER_ISA GradientCheck compare_gradient(const Policy& policy, auto differentiate, F f,
                                          const Model& model, const A&... arguments) {
  using Copy = Owned<Model>;
  const auto copy = std::make_unique<Copy>(model);
  const auto gradient = std::make_unique<Copy>();
  const auto means = differentiate(*gradient);
  const auto loss = [&] {
    return kit::loss_of(fg::value(policy, f, seen_like<Model>(*copy), unadvanced(arguments)...));
  };

  bool single = census<Copy>.floats;
  for_each_part(means,
                [&]<class Part>(const Part&) { single = single || std::is_same_v<Part, float>; });
  const double epsilon =
      single ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon();
  const double tolerance = single ? 1e-2 : 1e-5;
  std::vector<double> derivatives;
  kit::read_parameters(*gradient, derivatives);
  double largest = 0;
  for (const double derivative : derivatives) largest = (std::max)(largest, std::fabs(derivative));

  const double at_centre = loss();
  GradientCheck worst;
  double worst_rank = -1;
  std::size_t next = 0;
  fg::for_each_parameter(*copy, [&]<class L>(const std::string& name, L& leaf) {
    for (int i = 0; i < L::width; ++i) {
      const double derivative = derivatives[next++];
      const Slope slope = best_slope(leaf.values[i], at_centre, epsilon, tolerance, loss);
      // A derivative that is small beside the others, or beside the uncertainty, is not held to
      // its own size.
      const double scale =
          (std::max)({std::fabs(derivative), std::fabs(slope.value), largest / 100,
                      2 * slope.uncertainty / tolerance, (std::numeric_limits<double>::min)()});
      double error = std::fabs(derivative - slope.value) / scale;
      if (!cpu::all_finite(&error, 1)) error = (std::numeric_limits<double>::max)();
      // A fault outranks a doubt, and a doubt an agreement.
      const bool vague =
          error <= tolerance && slope.uncertainty > (std::max)(largest, tolerance) / 4;
      const double rank = vague ? tolerance : error;
      if (rank <= worst_rank) continue;
      worst_rank = rank;
      worst = {error <= tolerance && !vague,
               !vague,
               error,
               element_name<L>(name, i),
               derivative,
               slope.value,
               slope.uncertainty};
    }
  });
  return worst;
}

}  // namespace detail

/// Checks the gradient of the mean of f by every parameter of `model`, for one sample or a batch.
/// No argument changes. For a GPU too they are on the host, which takes the finite differences.
template <detail::ExecutionPolicy Policy, class F, class Model, class... A>
FG_PER_ISA GradientCheck check_gradient(const Policy& policy, F f, const Model& model,
                                        const A&... arguments) {
  using BackEnd = detail::BackEnd<Policy>;
  static_assert(!BackEnd::is_collective, "fg: check_gradient runs on threads or on one GPU");
  if constexpr (detail::is_bfloat16<Policy>) {
    return check_gradient(detail::in_floats(policy), f, model, arguments...);
  } else if constexpr (BackEnd::on_gpu) {
    const auto differentiate = [&](auto& gradient) {
      const auto result =
          fg::value_and_grad(policy, f, to_device(policy, model),
                             BackEnd(policy).placed(detail::unadvanced(arguments))...);
      to_host_into(gradient, result.gradient);
      return to_host(result.value);
    };
    return detail::compare_gradient(detail::Team{}, differentiate, f, model, arguments...);
  } else {
    const auto differentiate = [&](auto& gradient) {
      return fg::value_and_grad_into(policy, gradient, f, model, detail::unadvanced(arguments)...);
    };
    return detail::compare_gradient(policy, differentiate, f, model, arguments...);
  }
}

template <detail::Function F, class Model, class... A>
FG_PER_ISA GradientCheck check_gradient(F f, const Model& model, const A&... arguments) {
  return fg::check_gradient(detail::Team{}, f, model, arguments...);
}

}  // namespace fg
