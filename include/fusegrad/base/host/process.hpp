// This process's number, where the system has any.
#pragma once

#if defined(_WIN32)
#include <process.h>
#elif defined(__unix__) || defined(__APPLE__)
#include <unistd.h>
#endif

namespace fg::detail {

inline long process_number() {
#if defined(_WIN32)
  return ::_getpid();
#elif defined(__unix__) || defined(__APPLE__)
  return ::getpid();
#else
  return 0;
#endif
}

}  // namespace fg::detail
