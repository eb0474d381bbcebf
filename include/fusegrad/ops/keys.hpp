// Derives one noise key from another.
#pragma once

#include <cstdint>

#include "fusegrad/core/random.hpp"
#include "fusegrad/core/values.hpp"

namespace fg::detail::ops {

struct DeriveKey {
  static constexpr bool on_integers = true;
  FG_VALUE static constexpr Index value(Index key, Index number) {
    return static_cast<Index>(
        random_bits(static_cast<std::uint64_t>(key), static_cast<std::uint64_t>(number)));
  }
};

}  // namespace fg::detail::ops
