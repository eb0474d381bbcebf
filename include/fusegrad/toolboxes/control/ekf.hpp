// The extended Kalman filter and its smoother. They keep a square root of the covariance, which
// rounding therefore cannot make indefinite.
#pragma once

#include <cstddef>
#include <limits>
#include <tuple>
#include <utility>

#include "fusegrad/toolboxes/control/angles.hpp"
#include "fusegrad/toolboxes/control/covariance.hpp"
#include "fusegrad/toolboxes/nn/losses.hpp"

namespace fg {

/// A normal distribution of the state. It may be the state of a scan.
template <class Mean, class Root>
struct Belief {
  Mean mean;
  Root root;  ///< of the covariance

  FG_PER_ISA constexpr auto covariance() const { return matmul(root, transpose(root)); }
};

template <class Mean, class Root>
Belief(Mean, Root) -> Belief<Mean, Root>;

// These three take plain or traced values. A noise is a covariance matrix, its diagonal, or one
// variance for all. A variance may be 0, and a sensor's may be infinite.

/// The belief after x = step(x, arguments...) + noise.
template <class Mean, class Root, class Noise, class Step, class... A>
FG_PER_ISA constexpr auto ekf_predict(const Belief<Mean, Root>& now, const Noise& noise,
                                      const Step& step, const A&... arguments) {
  using namespace toolbox::control;
  using R = SquareRootFactors;
  const auto [mean, slopes] = fg::value_and_jacobian(unmarked(step), now.mean, arguments...);
  const auto added = covariance_of<kit::width_of<Mean>>(mean, noise, "the process noise");
  return Belief{mean,
                added.completed(R::triangular(R::propagated(slopes, now.root, added.root())))};
}

/// The pair of the belief after y = measure(x, arguments...) + noise was seen, and the logarithm of
/// y's likelihood. An element of y with an infinite variance is not read.
template <class Mean, class Root, class Noise, class Measure, class Y, class... A>
FG_PER_ISA constexpr auto ekf_update(const Belief<Mean, Root>& now, const Noise& noise,
                                     const Measure& measure, const Y& y, const A&... arguments) {
  using namespace toolbox::control;
  using R = SquareRootFactors;
  using T = kit::ElementOf<Mean>;
  const auto [expected, all_slopes] =
      fg::value_and_jacobian(unmarked(measure), now.mean, arguments...);
  constexpr int n = kit::width_of<Mean>, m = kit::width_of<decltype(expected)>;
  auto added = covariance_of<m>(expected, noise, "the measurement noise");
  const auto ignored = added.drop_infinite();
  const auto innovation = where(ignored, 0, wrapped(measure, -kit::difference(expected, y)));

  // A sensor without noise that repeats what is known would take the root's rounding for news.
  const auto sizes = R::sizes(where(as_columns<n>(ignored), 0, all_slopes));
  const auto rounding = gathered_rounding<T> * matmul(sizes, fg::amax<1>(R::sizes(now.root)));
  const auto allowed = rounding + sqrt_epsilon<T> * (R::sizes(where(ignored, 0, expected)) +
                                                     matmul(sizes, R::sizes(now.mean)));
  const auto repeats = added.variances() == 0 && R::sizes(innovation) <= allowed &&
                       fg::amax<1>(R::sizes(matmul(all_slopes, now.root))) <= rounding;
  const auto slopes = where(as_columns<n>(ignored || repeats), 0, all_slopes);
  const auto joint =
      added.completed(R::template triangular<m>(R::joint(slopes, now.root, added.root())));

  // A measurement without a spread must be what was expected.
  const auto idle = diagonal(block<0, 0, m, m>(joint)) == 0;
  const auto spread = block<0, 0, m, m>(joint) + diag(idle);
  const auto whitened = fg::solve_triangular(spread, innovation);
  const auto contradicts =
      idle && R::sizes(whitened) > allowed + sqrt_epsilon<T> * R::sizes(innovation);
  const auto surprise =
      R::checked(where(idle, 0, whitened), sum(contradicts) == 0,
                 "a measurement with a variance of 0 contradicts what is known exactly");
  constexpr double log_two_pi = 1.8378770664093453;
  return std::pair(
      Belief{now.mean + matmul(block<m, 0, n, m>(joint), surprise), block<m, m, n, n>(joint)},
      -(dot(surprise, surprise) + sum(1 - idle) * log_two_pi) / 2 - sum(fg::log(diagonal(spread))));
}

/// The filter's belief at a step, corrected by the smoothed one at the next (Rauch, Tung and
/// Striebel).
template <class Mean, class Root, class Noise, class Step, class... A>
FG_PER_ISA constexpr auto ekf_smooth(const Belief<Mean, Root>& now, const Belief<Mean, Root>& next,
                                     const Noise& noise, const Step& step, const A&... arguments) {
  using namespace toolbox::control;
  using R = SquareRootFactors;
  using T = kit::ElementOf<Mean>;
  constexpr int n = kit::width_of<Mean>;
  const auto [predicted, slopes] = fg::value_and_jacobian(unmarked(step), now.mean, arguments...);
  const auto added = covariance_of<n>(predicted, noise, "the process noise");

  // The next states are taken as measurements, one by one, so that no covariance is inverted. A row
  // of `news` has what a state adds to those before it: the change of its mean, and its smoothed
  // root. The lower rows gather the correction.
  const auto change = reshape<n, 1>(wrapped(step, next.mean - predicted));
  const auto first_news = R::above(R::beside(change, next.root), Mat<n, 1 + n, T>{});
  const auto deviations = fg::amax<1>(R::sizes(next.root));
  const auto first_terms = concat(R::sizes(predicted) + R::sizes(next.mean) + deviations +
                                      matmul(R::sizes(slopes), R::sizes(now.mean)),
                                  Vec<n, T>{});
  const auto body = [&](const auto& state, auto t) {
    auto [joint, news, terms] = state;
    const auto spread = fg::norm(stop_gradient(joint.value.at(t)));
    const auto rounding = epsilon<T> * (terms[t] + (fg::max)(joint.terms.at(t)));
    // Dividing by a tiny spread magnifies rounding at each step back. So a state counts only if its
    // news are above the rounding, or if leaving it out, an error of spread / deviation, is worse.
    const auto shrinkage = spread - fg::norm(slice<1, n>(stop_gradient(news.at(t))));
    const auto tells = (fg::max)(fg::abs(news.at(t)[0]), shrinkage) > 16 * rounding ||
                       spread / rounding > deviations[t] / spread;
    const auto wanted = tells && spread > 2 * rounding;
    const auto column = R::eliminate(joint, t, joint.value.at(t), wanted);
    const auto gain = column / where(wanted, column[t], 1);
    return std::tuple(joint, news - outer(gain, news.at(t)),
                      (fg::max)(terms, R::sizes(gain) * terms[t]));
  };
  const auto [joint, news, terms] = fg::scan(
      n, std::tuple(R::cleaned(R::joint(slopes, now.root, added.root())), first_news, first_terms),
      body);
  const auto root = R::beside(block<n, 0, n, 2 * n>(joint.value), block<n, 1, n, n>(news));
  return Belief{now.mean - flatten(block<n, 0, n, 1>(news)),
                R::triangular(Factor{root, R::sizes(root)})};
}

/// A filter for a control loop. If a call throws, the last estimate stays.
template <int States, int Measurements, class T = float>
class Ekf {
 public:
  using Estimate = Belief<Vec<States, T>, Mat<States, States, T>>;

  Estimate belief{{}, eye<States, T>()};
  /// Covariances, which may be singular. A sensor with an infinite variance is ignored.
  Mat<States, States, T> process_noise = eye<States, T>();
  Mat<Measurements, Measurements, T> measurement_noise = eye<Measurements, T>();

  const Vec<States, T>& state() const { return belief.mean; }
  FG_PER_ISA Mat<States, States, T> covariance() const { return belief.covariance(); }

  template <class State, class Covariance>
  FG_PER_ISA void reset(const State& mean, const Covariance& spread) {
    const Vec<States, T> x = toolbox::control::as_vec<T>(mean);
    const auto first = toolbox::control::covariance_of<States>(x, spread, "the first covariance");
    belief = checked({x, first.root()}, "the first state");
  }

  /// With step(x, arguments...), of which the first usually is the control.
  template <class Step, class... A>
  FG_PER_ISA void predict(const Step& step, const A&... arguments) {
    belief = checked(
        memory_.lend([&] { return ekf_predict(belief, process_noise, step, arguments...); }),
        "the step and its arguments");
  }

  /// With y = measure(x, arguments...). Returns the logarithm of y's likelihood.
  template <class Measure, class Y, class... A>
  FG_PER_ISA T update(const Measure& measure, const Y& y, const A&... arguments) {
    const Vec<Measurements, T> seen = toolbox::control::as_vec<T>(y);
    const auto ignored = diagonal(measurement_noise) >= (std::numeric_limits<T>::max)();
    if (!toolbox::control::is_finite(where(ignored, 0, seen)))
      kit::fail("the measurement is not finite, so the last estimate stays");
    const auto [next, likelihood] = memory_.lend(
        [&] { return ekf_update(belief, measurement_noise, measure, seen, arguments...); });
    belief = checked(next, "the measuring function and its arguments");
    return likelihood;
  }

  /// Gives each of a run's beliefs, kept after its update, the knowledge of the later ones.
  /// controls[t] is the control that led from beliefs[t] to the next.
  template <class Step, class Beliefs, class Controls, class... A>
  FG_PER_ISA void smooth(const Step& step, Beliefs&& beliefs, const Controls& controls,
                         const A&... arguments) {
    const std::size_t count = std::size(beliefs);
    if (std::size(controls) + 1 < count)
      kit::fail("smoothing ", count, " beliefs needs ", count - 1, " controls, but got ",
                std::size(controls));
    memory_.lend([&] {
      for (const bool writes : {false, true}) {  // A first pass finds any error.
        Estimate next = count == 0 ? belief : beliefs[count - 1];
        for (std::size_t t = count; t-- > 1;) {
          next = checked(
              ekf_smooth(beliefs[t - 1], next, process_noise, step, controls[t - 1], arguments...),
              "the step, the controls and the beliefs");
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
  FG_PER_ISA static Estimate checked(const Estimate& next, const char* suspects) {
    if (!toolbox::control::is_finite(next.mean) || !toolbox::control::is_finite(next.root)) {
      kit::fail("the new estimate is not finite, so the last one stays; check ", suspects);
    }
    return next;
  }

  WorkingMemory memory_;
};

}  // namespace fg
