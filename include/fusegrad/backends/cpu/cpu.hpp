// The processor, as the rest of the library sees it: what runs a plan, and `cpu::`, which holds the
// lanes and kernels of this translation unit's own instruction set.
#pragma once

#include "fusegrad/backends/cpu/dispatch/forms.hpp"
#include "fusegrad/backends/cpu/lanes/float_mode.hpp"
#include "fusegrad/backends/cpu/runtime/parallel_for.hpp"
#include "fusegrad/backends/cpu/runtime/single.hpp"
#include "fusegrad/backends/cpu/runtime/unfused.hpp"
#include "fusegrad/backends/cpu/runtime/working_memory.hpp"
