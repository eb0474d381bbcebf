// Begins the instruction set that this translation unit is built for. Up to here, formulas were
// read for plain numbers.
#pragma once

#include "fusegrad/compiler/ops/ops.hpp"

#undef FG_SET
#define FG_SET detail::FG_ISA::own

// Completes `struct FG_OPERATION(Name) {`, after saying which of the graph's operations that is.
#undef FG_OPERATION
#define FG_OPERATION(Name)               \
  Name;                                  \
  template <>                            \
  struct Vectorized<detail::ops::Name> { \
    using type = Name;                   \
  };                                     \
  struct Name

namespace fg::FG_SET {
}

namespace fg::detail {
namespace cpu = FG_ISA::own;
}  // namespace fg::detail
