// Where the samples of a view lie in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "fusegrad/base/error.hpp"

namespace fg::detail {

// A view without its element type and width. Strides count elements.
struct Source {
  void* data = nullptr;
  std::size_t count = 0;   // samples in the underlying data
  std::size_t length = 1;  // rows in each sample
  std::ptrdiff_t sample_stride = 0;
  std::ptrdiff_t row_stride = 0;
  std::ptrdiff_t column_stride = 1;

  // A selection of samples, as 4- or 8-byte integers; index_bytes is 0 without one.
  const void* indices = nullptr;
  std::size_t index_count = 0;
  std::size_t index_bytes = 0;

  std::size_t size() const { return index_bytes == 0 ? count : index_count; }

  // Checked on every use, because the caller may refill the indices.
  std::size_t selected(std::size_t sample) const {
    if (index_bytes == 0) return sample;
    const std::int64_t index =
        index_bytes == 4 ? read_index<std::int32_t>(sample) : read_index<std::int64_t>(sample);
    if (static_cast<std::uint64_t>(index) >= count) {
      fail("select: index ", index, " is out of range: the view has ", count, " samples");
    }
    return static_cast<std::size_t>(index);
  }

  template <class T>
  T* sample(std::size_t i) const {
    return static_cast<T*>(data) + static_cast<std::ptrdiff_t>(selected(i)) * sample_stride;
  }

 private:
  template <class Integer>
  Integer read_index(std::size_t i) const {
    Integer index = 0;
    std::memcpy(&index, static_cast<const char*>(indices) + i * sizeof index, sizeof index);
    return index;
  }
};

// Integer data keeps its own size in the view. This is that size, negative for a signed type.
template <class T>
inline constexpr int storage_code = std::is_signed_v<T> ? -int{sizeof(T)} : int{sizeof(T)};

}  // namespace fg::detail
