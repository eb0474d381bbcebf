// g++ does not say on which line a function has computed with a probe's number. So a function that
// fails is traced again on tainted numbers: NaNs that keep their payload through any arithmetic,
// and are recognised where they meet a traced value.
#pragma once

#include <bit>
#include <cstdint>

#include "fusegrad/base/leaves.hpp"

namespace fg::detail {

#if defined(__clang__)
inline constexpr bool needs_taint = false;
#else
inline constexpr bool needs_taint = true;
#endif

inline constexpr std::uint32_t taint_bits = 0x7FE5A5A5;

template <class T>
constexpr bool is_tainted(const T& number) {
  if constexpr (needs_taint && Real<T>) {
    return __builtin_isnan(number) &&
           std::bit_cast<std::uint32_t>(static_cast<float>(number)) << 1 == taint_bits << 1;
  } else {
    return false;
  }
}

template <class Object>
constexpr void taint_numbers(Object& object) {
  const auto taint = []<class T>(T& number) {
    if constexpr (Real<T>) number = std::bit_cast<float>(taint_bits);
  };
  for_each_leaf(object, [&]<class L>(L& leaf) {
    if constexpr (ArrayLeaf<L>) {
      for (auto& element : leaf.values) taint(element);
    } else {
      taint(leaf);
    }
  });
}

// Not constexpr: reaching it ends the trace, and its name is the compiler's message.
inline void computed_from_plain_members_so_wrap_the_first_in_fg_lift() {}

}  // namespace fg::detail
