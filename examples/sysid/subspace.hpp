// A first guess at a linear model of any order, by a subspace method: the state is that part of the
// recent past which says most about the coming outputs.
#pragma once

#include <algorithm>

#include "model.hpp"

namespace sysid {

class Subspace {
 public:
  static constexpr int horizon = std::max(highest_order, 40 / Row::width);

  explicit Subspace(Record record) {
    const std::size_t windows = record.size() - 2 * horizon;
    fg::BasicTable<double> table(windows, all);
    for (std::size_t t = 0; t < windows; ++t) std::ranges::copy(window_at(record, t), &table(t, 0));
    const auto products =
        fg::value([](auto z) { return std::tuple(0, outer(z, z)); }, fg::rows<all>(table));
    const auto root = fg::cholesky(std::get<1>(products) + 1e-11 * fg::eye<all, double>());

    const auto telling = fg::block<coming + past, coming, all - coming - past, past>(root);
    const auto reader = transpose(fg::solve_triangular_transposed(
        fg::block<coming, coming, past, past>(root),
        transpose(leading_directions(transpose(telling) * telling))));
    const auto state_at = [&](std::size_t t) {
      return reader * fg::slice<coming, past>(window_at(record, t));
    };
    for (std::size_t t = 0; t + 1 < windows; ++t) {
      const Row& row = record[t + horizon];
      const auto from = concat(state_at(t), fg::slice<0, inputs>(row), 1);
      squares_ = squares_ + outer(from, from);
      products_ = products_ + outer(from, concat(state_at(t + 1), fg::slice<inputs, outputs>(row)));
    }
  }

  // The regression of each state and output on the state and the inputs before.
  LinearModel guess(int order) const {
    const auto used = [&]<int N>(fg::Vec<N, double> mask) {
      for (int i = 0; i < N; ++i) mask[i] = i < order || i >= highest_order ? 1 : 0;
      return diag(mask);
    };
    const auto from = used(fg::Vec<causes, double>{});
    const auto ridge = 1e-12 * trace(squares_) * fg::eye<causes, double>();
    const auto weights = transpose(fg::solve(from * squares_ * from + ridge,
                                             from * products_ * used(fg::Vec<effects, double>{})));
    LinearModel model;
    model.linear.weight = fg::block<0, 0, effects, causes - 1>(weights);
    model.linear.bias = flatten(fg::block<0, causes - 1, effects, 1>(weights));
    return model;
  }

 private:
  static constexpr int past = horizon * Row::width, coming = horizon * inputs + 1;
  static constexpr int all = 2 * past + 1;
  static constexpr int causes = highest_order + inputs + 1, effects = highest_order + outputs;

  // A 1 and the coming inputs, the past, and the coming outputs.
  static fg::Vec<all, double> window_at(Record record, std::size_t first) {
    fg::Vec<all, double> z{1};
    for (int t = 0; t < horizon; ++t) {
      const Row& later = record[first + horizon + t];
      std::copy_n(later.begin(), inputs, &z[1 + t * inputs]);
      std::ranges::copy(record[first + t], &z[coming + t * Row::width]);
      std::copy_n(later.begin() + inputs, outputs, &z[coming + past + t * outputs]);
    }
    return z;
  }

  // The eigenvectors of the largest eigenvalues, by the power method.
  static fg::Mat<highest_order, past, double> leading_directions(
      fg::Mat<past, past, double> matrix) {
    fg::Mat<highest_order, past, double> found;
    fg::Rng rng{1};
    for (int i = 0; i < highest_order; ++i) {
      auto direction = fg::normal<past, double>(rng);
      for (int round = 0; round < 300; ++round) {
        direction = matrix * direction;
        for (int twice = 0; twice < 2; ++twice)
          direction = direction - transpose(found) * (found * direction);
        direction = direction / (norm(direction) + 1e-300);
      }
      set_row(found, i, direction);
    }
    return found;
  }

  fg::Mat<causes, causes, double> squares_;
  fg::Mat<causes, effects, double> products_;
};

}  // namespace sysid
