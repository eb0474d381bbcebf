// The shared kernels for any processor of the target.
#undef FG_DISPATCH
#define FG_LIBRARY_SET generic
#define FG_LIBRARY_COPY own
#include "kernels.inc"
