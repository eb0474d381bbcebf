// Derives one noise key from another.
#if defined(FG_OPS_KEYS_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_OPS_KEYS_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_OPS_KEYS_HPP
#endif

#include <cstdint>

#include "fusegrad/base/random.hpp"
#include "fusegrad/base/values.hpp"
#include "fusegrad/compiler/ops/operation.hpp"

namespace fg::FG_SET::ops {

struct FG_OPERATION(DeriveKey) {
  static constexpr bool on_integers = true;
  FG_FORMULA static constexpr Index value(Index key, Index number) {
    return static_cast<Index>(
        random_bits(static_cast<std::uint64_t>(key), static_cast<std::uint64_t>(number)));
  }
};

}  // namespace fg::FG_SET::ops

#endif
