// One line on a terminal, which says how far some work has come and how long it will still take.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>

#if defined(_WIN32)
#include <io.h>
#else
#include <unistd.h>
#endif

namespace fg {

/// It is rewritten in place on the standard error, and writes nothing unless that is a terminal.
class ProgressLine {
 public:
  explicit ProgressLine(bool wanted = true) : shows_(wanted && ::isatty(2) != 0) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (width_ > 0) std::fputc('\n', stderr);
  }

  /// `describe()` gives a std::string, and is called only a few times a second.
  void show(std::int64_t done, std::int64_t total, double seconds, auto describe) {
    if (!shows_ || done <= 0 || (done < total && seconds < shown_at_ + interval)) return;
    shown_at_ = seconds;
    const double share = static_cast<double>(done) / static_cast<double>(total);
    const auto left = static_cast<long long>(seconds / share - seconds + 0.999);
    const std::string bar(static_cast<std::size_t>(share * bar_width), '#');
    const int width = std::fprintf(stderr, "\r[%-*s] %3.0f%%  %s, %lld:%02lld:%02lld left",
                                   bar_width, bar.c_str(), 100 * share, describe().c_str(),
                                   left / 3600, left / 60 % 60, left % 60);
    if (width < width_) std::fprintf(stderr, "%*s", width_ - width, "");
    width_ = width;
    std::fflush(stderr);
  }

 private:
  static constexpr double interval = 0.1;
  static constexpr int bar_width = 20;

  bool shows_;
  double shown_at_ = 0;
  int width_ = 0;
};

}  // namespace fg
