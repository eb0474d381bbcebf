// Distributions whose parameters may be traced. `noise` is a function's noise source, or an Rng.
// As in PyTorch, a normal distribution's log-density and entropy are element by element.
#pragma once

#include <numbers>
#include <tuple>
#include <utility>

#include "fusegrad/language/functions/kit.hpp"

namespace fg {
template <class Loc, class Scale>
struct TanhNormal;

template <class Loc, class Scale>
struct FG_PER_ISA Normal {
  // Of a parameter these are expressions that refer to it, because a copy would not be trained. An
  // integer becomes real.
  decltype(mul(std::declval<const Loc&>(), 1.0)) loc;
  decltype(mul(std::declval<const Scale&>(), 1.0)) scale;

  constexpr Normal(const Loc& mean, const Scale& deviation)
      : loc(mul(mean, 1.0)), scale(mul(deviation, 1.0)) {}

  /// A draw that the gradient passes through.
  constexpr auto rsample(auto&& noise) const { return loc + mul(scale, standard(noise)); }
  constexpr auto sample(auto&& noise) const { return stop_gradient(rsample(noise)); }

  constexpr auto log_prob(const auto& x) const { return log_prob_of_standard((x - loc) / scale); }
  constexpr auto entropy() const { return 0.5 - log_prob_of_standard(mul(0, stop_gradient(loc))); }

 private:
  friend TanhNormal<Loc, Scale>;

  static constexpr double log_root_two_pi = 0.91893853320467274178;

  // A draw from the standard normal distribution, of this one's shape.
  constexpr auto standard(auto&& noise) const {
    return normal_like(decltype(loc + scale){}, noise);
  }

  // At loc + scale * z.
  constexpr auto log_prob_of_standard(const auto& z) const {
    return -0.5 * square(z) - fg::log(scale) - log_root_two_pi;
  }
};

/// The tanh of a normal draw, for actions within (-1, 1).
template <class Loc, class Scale>
struct TanhNormal {
  Normal<Loc, Scale> base_dist;

  FG_PER_ISA constexpr TanhNormal(const Loc& mean, const Scale& deviation)
      : base_dist(mean, deviation) {}

  FG_PER_ISA constexpr auto rsample(auto&& noise) const { return tanh(base_dist.rsample(noise)); }
  FG_PER_ISA constexpr auto sample(auto&& noise) const { return stop_gradient(rsample(noise)); }

  /// A tuple of a draw and its log-density, which stays exact where the draw rounds to ±1.
  FG_PER_ISA constexpr auto rsample_with_log_prob(auto&& noise) const {
    return from_standard(base_dist.standard(noise));
  }

  /// The same for a given standard normal draw.
  FG_PER_ISA constexpr auto from_standard(const auto& z) const {
    const auto raw = base_dist.loc + mul(base_dist.scale, z);
    return std::tuple(tanh(raw), base_dist.log_prob_of_standard(z) - log_slope(raw));
  }

  /// An action of ±1 counts as the nearest number inside.
  template <class A>
  FG_PER_ISA constexpr auto log_prob(const A& action) const {
    constexpr double edge =
        std::is_same_v<kit::ElementOf<A, Loc, Scale>, float> ? 1 - 0x1p-24 : 1 - 0x1p-53;
    const auto raw = fg::atanh(clamp(action, -edge, edge));
    return base_dist.log_prob(raw) - log_slope(raw);
  }

 private:
  // log(1 - tanh(x)^2), without cancellation.
  FG_PER_ISA static constexpr auto log_slope(const auto& x) {
    return 2 * (std::numbers::ln2 - x - softplus(-2 * x));
  }
};

/// Over the positions of a vector of logits. A logit of -infinity rules its position out.
template <class Logits>
struct FG_PER_ISA Categorical {
  constexpr explicit Categorical(const Logits& logits) : log_probs_(log_softmax(logits)) {
    kit::check_vector<Logits>();
  }

  constexpr auto log_probs() const { return log_probs_; }
  constexpr auto probs() const { return exp(log_probs_); }

  /// An index, of width 1.
  template <class Source>
  constexpr auto sample(Source&& noise) const {
    return kit::draw_index(probs(), noise);
  }

  constexpr auto log_prob(const auto& index) const { return log_probs_[index]; }
  constexpr auto entropy() const { return -sum(where(probs() == 0, 0, probs() * log_probs_)); }

 private:
  decltype(log_softmax(std::declval<const Logits&>())) log_probs_;
};

}  // namespace fg
