// A matrix in bfloat16 for one sample, as [strip of rows][pair of columns][row]. A product reads it
// in that order, on every instruction set.
#pragma once

#include <bit>
#include <cstdint>

#include "fusegrad/backends/cpu/lanes/bfloat16_bits.hpp"
#include "fusegrad/compiler/plan/memory.hpp"

namespace fg::detail {

struct InStrips {
  static constexpr int row_multiple = 32;

  static constexpr int words(int rows, int depth) {
    return round_up(rows, row_multiple) * ((depth + 1) / 2);
  }

  // It rounds the matrix itself too. `to` is zeros.
  static void pack(auto& matrix, float* to) {
    const auto round = [&](int row, int column) {
      if (column == matrix.cols()) return std::uint32_t{0};
      const auto bits = round_to_bfloat16(std::bit_cast<std::uint32_t>(matrix(row, column)));
      matrix(row, column) = std::bit_cast<float>(bits);
      return bits;
    };
    for (int row = 0; row < matrix.rows(); ++row) {
      float* pair = to + words(row - row % row_multiple, matrix.cols()) + row % row_multiple;
      for (int k = 0; k < matrix.cols(); k += 2, pair += row_multiple)
        *pair = std::bit_cast<float>(round(row, k) >> 16 | round(row, k + 1));
    }
  }
};

}  // namespace fg::detail
