// A run-time-sized table of numbers.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "fusegrad/base/error.hpp"
#include "fusegrad/base/limits.hpp"

namespace fg {

/// Row-major numbers, with a name for each column where the file had a header.
template <class T>
class BasicTable {
 public:
  using value_type = T;

  BasicTable() = default;
  BasicTable(std::size_t rows, std::size_t cols) : BasicTable(rows, cols, zeros(rows, cols)) {}
  BasicTable(std::size_t rows, std::size_t cols, std::vector<T> values,
             std::vector<std::string> names = {})
      : cols_(cols), values_(std::move(values)), names_(std::move(names)) {
    check_shape(rows, cols);
    if (values_.size() != rows * cols) {
      detail::fail("a table of ", rows, " x ", cols, " cannot hold ", values_.size(), " values");
    }
    if (!names_.empty() && names_.size() != cols) {
      detail::fail("a table of ", cols, " columns cannot have ", names_.size(), " names");
    }
  }

  std::size_t rows() const { return cols_ == 0 ? 0 : values_.size() / cols_; }
  std::size_t cols() const { return cols_; }
  std::size_t size() const { return values_.size(); }
  const std::vector<std::string>& names() const { return names_; }

  T& operator()(std::size_t row, std::size_t col) { return values_[offset(row, col)]; }
  const T& operator()(std::size_t row, std::size_t col) const { return values_[offset(row, col)]; }
  T* data() { return values_.data(); }
  const T* data() const { return values_.data(); }

 private:
  static void check_shape(std::size_t rows, std::size_t cols) {
    detail::check_size("cells in a table", rows == 0 ? 1 : rows, cols == 0 ? 1 : cols);
  }

  static std::vector<T> zeros(std::size_t rows, std::size_t cols) {
    check_shape(rows, cols);
    return detail::within_memory("a table", [&] { return std::vector<T>(rows * cols); });
  }

  std::size_t offset(std::size_t row, std::size_t col) const {
    if (row >= rows() || col >= cols_) {
      detail::fail("cell (", row, ", ", col, ") is outside a table of ", rows(), " x ", cols_);
    }
    return row * cols_ + col;
  }

  std::size_t cols_ = 0;
  std::vector<T> values_;
  std::vector<std::string> names_;
};

using Table = BasicTable<float>;

}  // namespace fg
