// Refuses an output view that would destroy inputs before they are read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "fusegrad/base/views.hpp"

namespace fg::detail {

// The addresses from a strided array's lowest element to beyond its highest.
struct AddressRange {
  std::intptr_t low = 0;
  std::intptr_t high = 0;
  std::intptr_t element_bytes = 0;

  AddressRange() = default;
  AddressRange(const void* first, std::size_t bytes)
      : low(reinterpret_cast<std::intptr_t>(first)),
        high(low + static_cast<std::intptr_t>(bytes)),
        element_bytes(static_cast<std::intptr_t>(bytes)) {}

  void add_axis(std::size_t extent, std::ptrdiff_t stride) {
    (stride < 0 ? low : high) += (static_cast<std::intptr_t>(extent) - 1) * stride * element_bytes;
  }

  // Also true of arrays whose elements lie between each other's.
  bool overlaps(const AddressRange& other) const { return low < other.high && other.low < high; }
};

template <class View>
AddressRange addresses_of(const View& view) {
  const Source& source = source_of(view);
  AddressRange range(source.data, sizeof(typename View::value_type));
  range.add_axis(source.count, source.sample_stride);
  range.add_axis(source.length, source.row_stride);
  range.add_axis(View::width, source.column_stride);
  return range;
}

// A sample may overwrite its own inputs, which were read before, but not another sample's.
// Selections are not examined.
template <int N, class T, class Input>
void check_overlap(const Rows<N, T>& out, const Input& input) {
  if constexpr (View<Input>) {
    const Source& to = source_of(out);
    const Source& from = source_of(input);
    if (!std::is_same_v<T, typename Input::value_type> || to.index_bytes + from.index_bytes != 0 ||
        to.sample_stride != from.sample_stride || to.sample_stride <= 0 || to.count < 2) {
      return;
    }
    const auto address = [](const Source& source) {
      return reinterpret_cast<std::intptr_t>(source.data);
    };
    const std::ptrdiff_t apart = (address(to) - address(from)) / std::ptrdiff_t{sizeof(T)};
    const std::ptrdiff_t length = static_cast<std::ptrdiff_t>(to.count) * to.sample_stride;
    if (apart <= -length || apart >= length || to.column_stride != 1 || from.column_stride != 1)
      return;
    // Element (i, j) of `out` against the input's rows, which all have this stride or a part of it.
    for (std::ptrdiff_t column = apart; column < apart + N; ++column) {
      const bool own = column >= 0 && column < to.sample_stride;
      const std::ptrdiff_t within = (column % from.row_stride + from.row_stride) % from.row_stride;
      const bool shared = from.length > 1 && from.row_stride == from.sample_stride;
      if (within < Input::width && (shared || !own)) {
        fail("map would overwrite rows that other samples read; give it an output of its own");
      }
    }
  }
}

// A trajectory is written while its inputs are read, so it shares no element with them or with
// another trajectory. Data that lies between its elements is refused too.
template <int N, class T, class... Input>
void check_apart(const Series<N, T>& out, const Input&... inputs) {
  const Source& to = source_of(out);
  if (to.count > 1 && to.length > 1 && to.sample_stride == to.row_stride) {
    fail("map cannot write trajectories to windows, which overlap; use fg::series");
  }
  [[maybe_unused]] const auto check = [&]<class In>(const In& input) {
    if constexpr (View<In>) {
      if (!addresses_of(out).overlaps(addresses_of(input))) return;
      fail("map would overwrite data that it reads; give the trajectories an array of their own");
    }
  };
  (check(inputs), ...);
}

}  // namespace fg::detail
