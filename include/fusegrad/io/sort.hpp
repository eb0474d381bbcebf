// Sorting for keys and names. All types share one std::sort, as each copy is slow to compile.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace fg::detail {

using PositionsLess = bool (*)(const void* context, std::size_t a, std::size_t b);

[[gnu::noinline]] inline std::vector<std::size_t> sorted_positions(std::size_t count,
                                                                   const void* context,
                                                                   PositionsLess less) {
  std::vector<std::size_t> order(count);
  for (std::size_t i = 0; i < count; ++i) order[i] = i;
  std::sort(order.data(), order.data() + count,
            [=](std::size_t a, std::size_t b) { return less(context, a, b); });
  return order;
}

// `Less` captures nothing.
template <class T, class Less>
void sort_elements(std::vector<T>& elements, Less /*less*/) {
  std::vector<std::size_t> order = sorted_positions(
      elements.size(), elements.data(), [](const void* all, std::size_t a, std::size_t b) {
        return Less{}(static_cast<const T*>(all)[a], static_cast<const T*>(all)[b]);
      });
  for (std::size_t start = 0; start < order.size(); ++start) {
    // Each cycle of the permutation is followed once, and marked as done on the way.
    std::size_t at = start;
    for (; order[at] != start; at = std::exchange(order[at], at)) {
      std::swap(elements[at], elements[order[at]]);
    }
    order[at] = at;
  }
}

template <class T>
void sort_elements(std::vector<T>& elements) {
  sort_elements(elements, [](const T& a, const T& b) { return a < b; });
}

}  // namespace fg::detail
