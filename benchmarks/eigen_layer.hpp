// A fully connected layer of fixed sizes, for the peers on Eigen.
#pragma once

#include <Eigen/Core>

#include "numbers.hpp"

namespace bench {

template <class T, int Rows, int Cols,
          int Order = Rows == 1 && Cols != 1 ? Eigen::RowMajor : Eigen::ColMajor>
using Fixed = Eigen::Matrix<T, Rows, Cols, Order>;

template <class T, int In, int Out>
struct EigenLayer {
  Fixed<T, Out, In> weight = Fixed<T, Out, In>::Zero();
  Fixed<T, Out, 1> bias = Fixed<T, Out, 1>::Zero();

  Fixed<T, Out, 1> operator()(const auto& x) const { return weight.lazyProduct(x) + bias; }

  // As a gradient, for a column of each for each sample.
  void add(const auto& inputs, const auto& adjoints) {
    weight.noalias() += adjoints * inputs.transpose();
    bias += adjoints.rowwise().sum();
  }

  double magnitude() const { return bench::magnitude(weight, bias); }
};

}  // namespace bench
