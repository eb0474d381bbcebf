// A run of constant items. Making a std::span checks concepts that are slow to compile.
#pragma once

#include <cstddef>

namespace fg::detail {

template <class T>
struct Span {
  const T* data = nullptr;
  std::size_t size = 0;

  constexpr const T* begin() const { return data; }
  constexpr const T* end() const { return data + size; }
};

}  // namespace fg::detail
