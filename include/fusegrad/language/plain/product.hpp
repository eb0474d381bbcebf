// Multiplies a plain matrix with a vector, or with a row-major matrix.
#pragma once

#include <type_traits>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/language/trace/operands.hpp"

namespace fg::detail {

// Shape is the left operand's. y holds zeros.
template <MatrixShape Shape, int Columns, class T>
FG_FRONT constexpr void plain_product(const T* left, const T* right, T* y) {
  constexpr int width = Shape.rows * Columns;
  constexpr bool by_columns = Shape.order == Order::column_major;
  if (std::is_constant_evaluated()) {
    for (int i = 0; i < width; ++i) {
      for (int k = 0; k < Shape.cols; ++k) {
        y[i] += left[Shape.position(i / Columns, k)] * right[k * Columns + i % Columns];
      }
    }
  } else if constexpr (cpu::dispatches && width * Shape.cols >= 256) {  // worth a call
    cpu::with_kernels([&]<class Set>(Set) {
      Set::template product<Shape.cols, Shape.rows, Columns, by_columns>(left, right, y);
    });
  } else {
    cpu::multiply_into<Shape.cols, Shape.rows, Columns, by_columns>(left, right, y);
  }
}

}  // namespace fg::detail
