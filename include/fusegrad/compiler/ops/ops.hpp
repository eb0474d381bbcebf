// Every operation and formula. The processor reads these again for each instruction set.
#if defined(FG_OPS_OPS_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_OPS_OPS_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_OPS_OPS_HPP
#endif

#include "fusegrad/compiler/ops/activations.hpp"
#include "fusegrad/compiler/ops/checks.hpp"
#include "fusegrad/compiler/ops/cmath.hpp"
#include "fusegrad/compiler/ops/elementary.hpp"
#include "fusegrad/compiler/ops/keys.hpp"
#include "fusegrad/compiler/ops/logic.hpp"
#include "fusegrad/compiler/ops/math/elimination.hpp"
#include "fusegrad/compiler/ops/rounding.hpp"
#include "fusegrad/compiler/ops/trigonometric.hpp"

#endif
