// The shared kernels for AVX-512.
#undef FG_DISPATCH
#include "fusegrad/base/target.hpp"

#if FG_LIBRARY_WIDENS
#define FG_LIBRARY_SET avx512
#define FG_LIBRARY_COPY avx512
#include "kernels.inc"
#endif
