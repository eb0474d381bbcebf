// In an unoptimised translation unit, g++ still optimises the library, up to stop_optimising.inc.
// Standard headers come first, so that the host's own use of them stays as it asked.
#if !defined(FG_OPTIMIZE_DEBUG)
#define FG_OPTIMIZE_DEBUG 1
#endif

#if FG_OPTIMIZE_DEBUG && !defined(__OPTIMIZE__) && !defined(__clang__) && !defined(__CUDACC__)
#define FG_OPTIMIZES_ITSELF
#endif

#if defined(FG_OPTIMIZES_ITSELF)
#include <array>
#include <span>
#include <string>
#include <tuple>
#include <vector>
#if defined(FG_WITH_ARRAYS) || defined(FG_WITH_SOLVE) || defined(FG_WITH_IO) || \
    defined(FG_WITH_INSPECT) || defined(FG_WITH_EXPORT)
#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <optional>
#endif
#if defined(FG_WITH_THREADS) && !defined(FG_COMPILED)
#include <condition_variable>
#include <mutex>
#include <thread>
#endif
#if defined(FG_WITH_SOLVE)
#include <functional>
#endif
#if defined(FG_WITH_IO) || defined(FG_WITH_INSPECT) || defined(FG_WITH_EXPORT)
#include <charconv>
#include <filesystem>
#endif

#pragma GCC push_options
#if defined(FG_QUICK) && !FG_QUICK
#pragma GCC optimize("O2,inline")
#else  // It takes two thirds of the time, and the second option fuses multiply-adds.
#pragma GCC optimize("O1,expensive-optimizations,inline,strict-aliasing,align-loops")
#endif
#endif
