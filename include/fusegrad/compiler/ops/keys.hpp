// Derives one noise key from another.
#ifndef FG_OPS_KEYS_HPP
#define FG_OPS_KEYS_HPP

#include <cstdint>

#include "fusegrad/base/random.hpp"
#include "fusegrad/base/values.hpp"
#include "fusegrad/compiler/ops/operation.hpp"

namespace fg::detail::FG_OPS {

struct FG_OPERATION(DeriveKey) {
  static constexpr bool on_integers = true;
  FG_FORMULA static constexpr Index value(Index key, Index number) {
    return static_cast<Index>(
        random_bits(static_cast<std::uint64_t>(key), static_cast<std::uint64_t>(number)));
  }
};

}  // namespace fg::detail::FG_OPS

#endif
