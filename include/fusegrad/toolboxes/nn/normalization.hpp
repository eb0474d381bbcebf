// Layers that rescale their input.
#pragma once

#include <cstdint>
#include <limits>

#include "fusegrad/base/random.hpp"
#include "fusegrad/base/views.hpp"
#include "fusegrad/language/functions/kit.hpp"
#include "fusegrad/toolboxes/nn/setting.hpp"

namespace fg {
namespace kit {

// A vector is one row of features, and a matrix several.

/// Each element is the mean of its row.

template <class X>
FG_PER_ISA constexpr auto mean_of_each_row(const X& x) {
  if constexpr (Matrix<X>) {
    return as_columns<kit::cols_of<X>>(mean<1>(x));
  } else {
    return mean(x);
  }
}

/// The row, as often as an X has rows.
template <class X, class Row>
constexpr auto for_each_row_of(const Row& row) {
  if constexpr (Matrix<X>) {
    return as_rows<kit::rows_of<X>>(row);
  } else {
    return +row;
  }
}

template <int N, class X>
constexpr bool check_features() {
  return check_width<N, Matrix<X> ? kit::cols_of<X> : width_of<X>>();
}

/// Divides each row by its root mean square, and multiplies it by `weight`. Rows whose squares
/// overflow are scaled down first, or they would give 0.
template <class X, class Weight>
FG_PER_ISA constexpr auto scale_rows(const X& x, double eps, const Weight& weight) {
  const auto scale = (fg::min)(rescaling<ElementOf<X>>(mean_of_each_row(square(x))), 1);
  const auto scaled = mul(x, scale);
  const auto deviation = fg::sqrt(mean_of_each_row(square(scaled)) + mul(eps * scale, scale));
  return mul(scaled / deviation, for_each_row_of<X>(weight));
}

}  // namespace kit

/// Divides a vector, or each row of a matrix, by its root mean square, and then scales it.
template <int N, class T = float, Setting Eps = double{std::numeric_limits<T>::epsilon()}>
struct RMSNorm {
  Param<N, T> weight;

  template <class X>
  FG_PER_ISA constexpr auto operator()(const X& x) const {
    if constexpr (kit::check_features<N, X>()) {
      return kit::scale_rows(x, Eps.value, weight);
    } else {
      return x;
    }
  }

  constexpr void reset_parameters(Rng& /*rng*/) {
    for (T& element : weight) element = 1;
  }
};

/// Gives a vector, or each row of a matrix, mean 0 and variance 1, and then scales and shifts it.
template <int N, class T = float, Setting Eps = 1e-5>
struct LayerNorm {
  Param<N, T> weight;
  Param<N, T> bias;

  template <class X>
  FG_PER_ISA constexpr auto operator()(const X& x) const {
    if constexpr (kit::check_features<N, X>()) {
      // The second mean removes the rounding error of the first, which would pass for variance.
      const auto rough = x - stop_gradient(kit::mean_of_each_row(x));
      return kit::scale_rows(rough - kit::mean_of_each_row(rough), Eps.value, weight) +
             kit::for_each_row_of<X>(bias);
    } else {
      return x;
    }
  }

  constexpr void reset_parameters(Rng& /*rng*/) {
    for (int i = 0; i < N; ++i) weight[i] = 1, bias[i] = 0;
  }
};

/// Standardises its input by the mean and the variance of all that `update` has seen. Until then it
/// leaves it as it is.
template <int N, class T = float, Setting Eps = 1e-8>
struct RunningNorm {
  // In double, or one sample among millions would be lost to rounding.
  Buffer<N, double> running_mean;
  Buffer<N, double> running_var;
  std::int64_t count = 0;

  template <class X>
  FG_PER_ISA constexpr auto operator()(const X& x) const {
    if constexpr (kit::check_features<N, X>()) {
      return (x - kit::for_each_row_of<X>(cast<T>(running_mean))) /
             kit::for_each_row_of<X>(deviation());
    } else {
      return x;
    }
  }

  /// The inverse, for a network that predicts in standard units.
  template <class X>
  FG_PER_ISA constexpr auto restore(const X& x) const {
    if constexpr (kit::check_features<N, X>()) {
      return mul(x, kit::for_each_row_of<X>(deviation())) +
             kit::for_each_row_of<X>(cast<T>(running_mean));
    } else {
      return x;
    }
  }

  /// Throws, and changes nothing, if a value is not finite.
  template <class Element>
  FG_PER_ISA void update(const Rows<N, Element>& batch) {
    Vec<N, double> means, squares;  // Welford's method, continued from what is known
    auto seen = static_cast<double>(count);
    for (int i = 0; i < N; ++i) means[i] = running_mean[i], squares[i] = seen * running_var[i];

    for (std::size_t row = 0; row < batch.size(); ++row) {
      const Vec<N, double> values = cast<double>(batch.at(row)), surprise = values - means;
      means += surprise / ++seen;
      squares += surprise * (values - means);
    }
    if (batch.size() == 0) return;
    const Vec<N, double> variances = squares / seen;
    if (!kit::all_finite(variances.data(), N)) {
      for (std::size_t row = 0; row < batch.size(); ++row) {
        const auto values = cast<double>(batch.at(row));
        if (kit::all_finite(values.data(), N)) continue;
        kit::fail("RunningNorm::update got a value that is NaN or infinite, in sample ", row,
                  ", so nothing was updated");
      }
      kit::fail("RunningNorm::update got a value that is too large, so nothing was updated");
    }
    running_mean = means;
    running_var = variances;
    count += static_cast<std::int64_t>(batch.size());
  }

  FG_PER_ISA void update(const Vec<N, T>& sample) { update(rows<N>(sample)); }

 private:
  // A feature that has never varied is only centred, or its first change would be enormous.
  FG_PER_ISA constexpr auto deviation() const {
    return cast<T>(where(running_var > 0, sqrt(running_var + Eps.value), 1));
  }
};

}  // namespace fg
