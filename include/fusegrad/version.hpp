// The library's version. CMake reads it from here.
#pragma once

#define FG_VERSION_MAJOR 1
#define FG_VERSION_MINOR 6
#define FG_VERSION_PATCH 0

/// For comparisons: 1.2.3 is 10203.
#define FG_VERSION (FG_VERSION_MAJOR * 10000 + FG_VERSION_MINOR * 100 + FG_VERSION_PATCH)
