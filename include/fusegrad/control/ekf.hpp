// The extended Kalman filter and its smoother. They keep a square root of the covariance, which
// rounding therefore cannot make indefinite.
#pragma once

#include <cstddef>
#include <utility>

#include "fusegrad/control/roots.hpp"
#include "fusegrad/nn/losses.hpp"

namespace fg {

/// A normal distribution of the state. It may be the state of a scan.
template <class Mean, class Root>
struct Belief {
  Mean mean;
  Root root;  ///< of the covariance

  template <class Isa = kit::ThisIsa>
  constexpr auto covariance() const {
    return matmul(root, transpose(root));
  }
};

template <class Mean, class Root>
Belief(Mean, Root) -> Belief<Mean, Root>;

// These three take plain or traced values. A noise is a covariance matrix, its diagonal, or one
// variance for all.

/// The belief after x = step(x, arguments...) + noise.
template <class Mean, class Root, class Noise, class Step, class... A, class Isa = kit::ThisIsa>
constexpr auto ekf_predict(const Belief<Mean, Root>& now, const Noise& noise, const Step& step,
                           const A&... arguments) {
  using R = detail::control::Roots<Isa>;
  const auto [mean, slopes] = fg::value_and_jacobian(step, now.mean, arguments...);
  const auto added = R::template root_of<kit::width_of<Mean>>(mean, noise);
  return Belief{mean, R::triangular(R::beside(matmul(slopes, now.root), added))};
}

/// The pair of the belief after y = measure(x, arguments...) + noise was seen, and the logarithm of
/// y's likelihood.
template <class Mean, class Root, class Noise, class Measure, class Y, class... A,
          class Isa = kit::ThisIsa>
constexpr auto ekf_update(const Belief<Mean, Root>& now, const Noise& noise, const Measure& measure,
                          const Y& y, const A&... arguments) {
  using R = detail::control::Roots<Isa>;
  const auto [expected, slopes] = fg::value_and_jacobian(measure, now.mean, arguments...);
  constexpr int n = kit::width_of<Mean>, m = kit::width_of<decltype(expected)>;
  const auto joint = R::joint(slopes, now.root, R::template root_of<m>(expected, noise));
  const auto spread = block<0, 0, m, m>(joint);
  const auto surprise = fg::solve_triangular(spread, -kit::difference(expected, y));
  constexpr double log_two_pi = 1.8378770664093453;
  return std::pair(
      Belief{now.mean + matmul(block<m, 0, n, m>(joint), surprise), block<m, m, n, n>(joint)},
      -(dot(surprise, surprise) + m * log_two_pi) / 2 - sum(fg::log(diagonal(spread))));
}

/// The filter's belief at a step, corrected by the smoothed one at the next (Rauch, Tung and
/// Striebel).
template <class Mean, class Root, class Noise, class Step, class... A, class Isa = kit::ThisIsa>
constexpr auto ekf_smooth(const Belief<Mean, Root>& now, const Belief<Mean, Root>& next,
                          const Noise& noise, const Step& step, const A&... arguments) {
  using R = detail::control::Roots<Isa>;
  constexpr int n = kit::width_of<Mean>;
  const auto [predicted, slopes] = fg::value_and_jacobian(step, now.mean, arguments...);
  const auto joint = R::joint(slopes, now.root, R::template root_of<n>(predicted, noise));
  const auto spread = block<0, 0, n, n>(joint);
  const auto regular =
      spread + diag(diagonal(spread) == 0);  // What is known exactly tells nothing.
  const auto back = [&](const auto& change) {
    return matmul(block<n, 0, n, n>(joint), fg::solve_triangular(regular, change));
  };
  return Belief{now.mean + back(next.mean - predicted),
                R::triangular(R::beside(block<n, n, n, n>(joint), back(next.root)))};
}

/// A filter for a control loop. If a call throws, the last estimate stays.
template <int States, int Measurements, class T = float>
class Ekf {
 public:
  using Estimate = Belief<Vec<States, T>, Mat<States, States, T>>;

  Estimate belief{{}, eye<States, T>()};
  /// Covariances, which may be singular.
  Mat<States, States, T> process_noise = eye<States, T>();
  Mat<Measurements, Measurements, T> measurement_noise = eye<Measurements, T>();

  const Vec<States, T>& state() const { return belief.mean; }
  template <class Isa = kit::ThisIsa>
  Mat<States, States, T> covariance() const {
    return belief.covariance();
  }

  template <class State, class Covariance, class Isa = kit::ThisIsa>
  void reset(const State& mean, const Covariance& spread) {
    const Vec<States, T> x = detail::control::as_vec<T, Isa>(mean);
    belief = checked<Isa>({x, detail::control::Roots<Isa>::template root_of<States>(x, spread)},
                          "the first state and its covariance");
  }

  /// With step(x, arguments...), of which the first usually is the control.
  template <class Step, class... A, class Isa = kit::ThisIsa>
  void predict(const Step& step, const A&... arguments) {
    belief = checked<Isa>(
        memory_.lend([&] { return ekf_predict(belief, process_noise, step, arguments...); }),
        "the step's arguments and process_noise");
  }

  /// With y = measure(x, arguments...). Returns the logarithm of y's likelihood.
  template <class Measure, class Y, class... A, class Isa = kit::ThisIsa>
  T update(const Measure& measure, const Y& y, const A&... arguments) {
    const Vec<Measurements, T> seen = detail::control::as_vec<T, Isa>(y);
    if (!detail::control::is_finite<Isa>(seen))
      kit::fail("the measurement is not finite, so the last estimate stays");
    const auto [next, likelihood] = memory_.lend(
        [&] { return ekf_update(belief, measurement_noise, measure, seen, arguments...); });
    belief = checked<Isa>(next, "the measuring function and measurement_noise");
    return likelihood;
  }

  /// Gives each of a run's beliefs, kept after its update, the knowledge of the later ones.
  /// controls[t] is the control that led from beliefs[t] to the next.
  template <class Step, class Beliefs, class Controls, class... A, class Isa = kit::ThisIsa>
  void smooth(const Step& step, Beliefs&& beliefs, const Controls& controls,
              const A&... arguments) {
    const std::size_t count = std::size(beliefs);
    if (std::size(controls) + 1 < count)
      kit::fail("smoothing ", count, " beliefs needs ", count - 1, " controls, but got ",
                std::size(controls));
    memory_.lend([&] {
      for (const bool writes : {false, true}) {  // A first pass finds any error.
        Estimate next = count == 0 ? belief : beliefs[count - 1];
        for (std::size_t t = count; t-- > 1;) {
          next = checked<Isa>(
              ekf_smooth(beliefs[t - 1], next, process_noise, step, controls[t - 1], arguments...),
              "the controls and process_noise");
          if (writes) beliefs[t - 1] = next;
        }
      }
    });
  }

  void list_saved(auto file) {
    file.add("belief", belief);
    file.add("process_noise", process_noise);
    file.add("measurement_noise", measurement_noise);
  }

 private:
  template <class Isa>
  static Estimate checked(const Estimate& next, const char* suspects) {
    if (!detail::control::is_finite<Isa>(next.mean) ||
        !detail::control::is_finite<Isa>(next.root)) {
      kit::fail("the new estimate is not finite, so the last one stays; check ", suspects,
                ". A covariance must be symmetric and positive semidefinite");
    }
    return next;
  }

  WorkingMemory memory_;
};

}  // namespace fg
