// What the passes must be told of the machine. Each back end has a tuning.hpp with its figures.
#pragma once

namespace fg::detail {

constexpr int round_up(int count, int multiple) {
  return (count + multiple - 1) / multiple * multiple;
}

// It is a template argument, so back ends with equal figures share the passes' results.
struct Tuning {
  int most_fused;                // nodes in a kernel, unless the program sets a `fusion_limit`
  int most_fused_after_product;  // in one that starts with a product of several results
  int most_inlined_nodes;        // in a program for one sample that becomes one function
  int line_bytes;                // each block of memory starts at a multiple of this
};

}  // namespace fg::detail
