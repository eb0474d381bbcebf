// Keeps page faults out of the contenders' times.
#pragma once

#include <cstdlib>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace bench {

// Eigen and xtensor allocate buffers at each step. glibc returns large ones to the kernel, with
// limits that depend on what was freed before, so a peer's time would depend on what ran earlier.
inline void keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_TRIM_THRESHOLD, -1);
  mallopt(M_MMAP_MAX, 0);
#endif
}

}  // namespace bench
