// Ends what optimise.inc began.
#if defined(FG_OPTIMIZES_ITSELF)
#pragma GCC pop_options
#endif
