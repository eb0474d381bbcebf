// What the kernels of every back end do alike with one element, so that their results agree.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "fusegrad/base/config.hpp"

namespace fg::detail {

// The unused lanes of a short tile are exact copies of its last sample, so a check that sees
// all lanes finds no error of their own. Every kernel that depends on the lane keeps to this.
FG_HOST_DEVICE constexpr int sample_in_lane(int lane, int live) {
  return lane < live ? lane : live - 1;
}

template <class T>
inline constexpr T lowest = (std::numeric_limits<T>::min)();

// What no integer can hold, NaN included, becomes a number that no index check accepts.
template <class To, class From>
FG_FORMULA constexpr To convert_element(From value) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    if (!(value > From{-0x1p63} && value < From{0x1p63})) return lowest<To>;
  }
  return static_cast<To>(value);
}

template <int Bytes>
using SignedOf = std::conditional_t<
    Bytes == 1, std::int8_t,
    std::conditional_t<Bytes == 2, std::int16_t,
                       std::conditional_t<Bytes == 4, std::int32_t, std::int64_t>>>;

// Code is a view's `storage_code`.
template <int Code>
using StoredInteger =
    std::conditional_t<(Code < 0), SignedOf<-Code>, std::make_unsigned_t<SignedOf<Code>>>;

template <int Code, class T>
FG_FORMULA T read_stored(const std::byte* row, std::ptrdiff_t element) {
  std::conditional_t<std::is_floating_point_v<T>, T, StoredInteger<Code>> value;
#if defined(__CUDA_ARCH__)  // A copy would go byte by byte.
  value = reinterpret_cast<const decltype(value)*>(row)[element];
#else
  __builtin_memcpy(&value, row + element * std::ptrdiff_t{sizeof value}, sizeof value);
#endif
  return static_cast<T>(value);
}

// The counter has the element in its top 24 bits and the sample in the other 40.
FG_HOST_DEVICE constexpr std::uint64_t noise_counter(std::uint64_t sample, int element) {
  return static_cast<std::uint64_t>(element) << 40 | sample;
}

}  // namespace fg::detail
