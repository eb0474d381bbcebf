// The shared kernels for AVX2.
#undef FG_DISPATCH
#include "fusegrad/base/target.hpp"

#if FG_LIBRARY_WIDENS
#define FG_LIBRARY_SET avx2
#define FG_LIBRARY_COPY avx2
#include "kernels.inc"
#endif
