// Sums the cost and the normal equations of a least-squares problem, without keeping its rows.
#if defined(FG_KERNELS_GRAM_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_GRAM_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_GRAM_HPP
#endif

#include <cstddef>

#include "fusegrad/backends/cpu/kernels/shared_gemm.hpp"
#include "fusegrad/base/libm.hpp"
#include "fusegrad/compiler/ops/robust_loss.hpp"

namespace fg::FG_SET {

// What a residual adds to twice the cost, and the factor of its row.
struct Weighed {
  double square, weight;
};

inline Weighed weigh(double residual, RobustLoss loss, double scale) {
  const double square = residual * residual, unit = scale * scale, z = square / unit;
  switch (loss) {
    case RobustLoss::soft_l1:
      return {2 * square / (libm::sqrt(1 + z) + 1), 1 / libm::sqrt(libm::sqrt(1 + z))};
    case RobustLoss::huber:
      if (z <= 1) break;
      return {unit * (2 * libm::sqrt(z) - 1), 1 / libm::sqrt(libm::sqrt(z))};
    case RobustLoss::cauchy:
      return {unit * libm::log1p(z), 1 / libm::sqrt(1 + z)};
    case RobustLoss::arctan:
      return {unit * libm::atan(z), 1 / libm::sqrt(1 + z * z)};
    case RobustLoss::linear:
      break;
  }
  return {square, 1};
}

template <int Strip, int Rows = GramLayout::panel_rows>
[[gnu::noinline]] void add_panel(const double* panel, int strips, int rows, double* block) {
  for (int left = 0; left < strips; ++left) {
    for (int right = 0; right <= left; ++right, block += Strip * Strip) {
      Gemm<double> product{panel + left * Rows * Strip,
                           1,
                           Strip,
                           panel + right * Rows * Strip,
                           Strip,
                           block,
                           Strip,
                           Strip,
                           rows,
                           Strip,
                           true};
      SharedKernels::shared<GemmKernel<double>>(product);
    }
  }
}

template <int Parameters, bool Tiled>
struct GramSums {
  using V = simd::Lanes<double>;
  static constexpr int lanes = simd::lane_count<double>;
  static constexpr GramLayout layout{Parameters + 1, lanes, Tiled};
  static constexpr int strip = layout.strip();

  static void empty_panel(std::byte* slot) {
    if constexpr (!layout.per_lane()) {
      double* const sums = reinterpret_cast<double*>(slot);
      const int rows = static_cast<int>(std::exchange(sums[layout.waiting()], 0));
      if (rows > 0)
        add_panel<strip>(sums + layout.panel(), layout.strips(), rows, sums + layout.triangle());
    }
  }

  // The slopes lie Pitch apart.
  template <int Pitch>
  static void add_row(double* sums, const double* __restrict slopes, double residual,
                      Weighed weighed) {
    sums[0] += weighed.square;
    if constexpr (Parameters > 0) {
      double* __restrict const row =
          sums + layout.panel() + static_cast<int>(sums[layout.waiting()]++) * strip;
      constexpr int last = Parameters - Parameters % strip;
      for (int first = 0; first < last; first += strip) {
        for (int i = 0; i < strip; ++i)
          row[first * layout.panel_rows + i] = weighed.weight * slopes[(first + i) * Pitch];
      }
      for (int i = 0; i < Parameters - last; ++i)
        row[last * layout.panel_rows + i] = weighed.weight * slopes[(last + i) * Pitch];
      row[last * layout.panel_rows + Parameters - last] = weighed.weight * residual;
      if (sums[layout.waiting()] == layout.panel_rows)
        empty_panel(reinterpret_cast<std::byte*>(sums));
    }
  }

  // A row for each sample of a tile.
  template <int Samples>
  static void add_rows(double* sums, const double* slopes, const double* residuals, int live,
                       RobustLoss loss, double scale) {
    constexpr int registers = Samples / lanes;
    const LiveLanes<double> mask(live);
    V rows[layout.width][registers];
    for (int i = 0; i <= Parameters; ++i) {
      FG_UNROLL
      for (int at = 0; at < Samples; at += lanes)
        rows[i][at / lanes] =
            mask.keep(simd::load((i < Parameters ? slopes + i * Samples : residuals) + at), at);
    }
    const auto add_products = [&](double* sum, int i, int j) FG_INLINE_LAMBDA {
      V total = simd::load(sum);
      FG_UNROLL
      for (int v = 0; v < registers; ++v) total = simd::fma(rows[i][v], rows[j][v], total);
      simd::store(sum, total);
    };
    if (loss == RobustLoss::linear) {
      add_products(sums, Parameters, Parameters);
    } else {
      double weights[Samples] = {};
      for (int s = 0; s < live; ++s) {
        const Weighed weighed = weigh(residuals[s], loss, scale);
        sums[s % lanes] += weighed.square;
        weights[s] = weighed.weight;
      }
      for (auto& row : rows) {
        for (int v = 0; v < registers; ++v) row[v] = row[v] * simd::load(weights + v * lanes);
      }
    }
    double* sum = sums + layout.triangle();
    for (int i = 0; Parameters > 0 && i <= Parameters; ++i) {
      for (int j = 0; j <= i; ++j, sum += lanes) add_products(sum, i, j);
    }
  }

  // Writes the cost, the count of residuals, and then the triangle, row by row.
  static void collect(const SumSlot& /*sizes*/, const std::byte* slot, std::byte* destination,
                      std::size_t /*samples*/) {
    const double* const sums = reinterpret_cast<const double*>(slot);
    const auto total = [&](int first) {
      double sum = 0;
      for (int lane = 0; lane < lanes; ++lane) sum += sums[first + lane];
      return sum;
    };
    double* out = reinterpret_cast<double*>(destination);
    *out++ = total(0) / 2;
    *out++ = sums[layout.count()];
    for (int i = 0; i <= Parameters; ++i) {
      for (int j = 0; j <= i; ++j) {
        if constexpr (layout.per_lane()) {
          *out++ = total(layout.triangle() + layout.packed(i, j) * lanes);
        } else {
          const int block = layout.packed(i / strip, j / strip);
          *out++ = sums[layout.triangle() + (block * strip + i % strip) * strip + j % strip];
        }
      }
    }
  }
};

// The loss is a RobustLoss and its scale.
template <>
struct KernelFor<Kind::accumulate_gram> {
  template <class S, class Residuals, class Loss, class... Slopes>
  static void run(const Tile& tile, const Address* addresses) {
    using Sums = GramSums<S::columns, (S::samples > 0)>;
    constexpr int pitch = samples_or_one<S>;
    double* const sums = tile.at<double>(addresses[0]);
    const double* residuals = tile.at<double>(addresses[1]);
    const auto loss = static_cast<RobustLoss>(static_cast<int>(*tile.at<double>(addresses[2])));
    const double scale = tile.at<double>(addresses[2])[pitch];
    const double* slopes =
        sizeof...(Slopes) > 0 ? tile.at<double>(addresses[2 + sizeof...(Slopes)]) : residuals;
    const int live = S::samples == 0 ? 1 : tile.live;
    sums[Sums::layout.count()] += live * S::width;
    for (int i = 0; i < S::width; ++i, residuals += pitch, slopes += S::columns * pitch) {
      if constexpr (Sums::layout.per_lane()) {
        Sums::template add_rows<S::samples>(sums, slopes, residuals, live, loss, scale);
      } else {
        for (int s = 0; s < live; ++s) {
          const double residual = residuals[s];
          Sums::template add_row<pitch>(sums, slopes + s, residual,
                                        loss == RobustLoss::linear ? Weighed{residual * residual, 1}
                                                                   : weigh(residual, loss, scale));
        }
      }
    }
  }
};

}  // namespace fg::FG_SET

#endif
