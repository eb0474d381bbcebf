// What `explain` finds out about a call, and how that reads as text and as Graphviz.
#pragma once

#include <cstddef>
#include <iosfwd>
#include <string>
#include <vector>

#include "fusegrad/toolboxes/io/files/replace_file.hpp"

namespace fg {

/// How a call runs.
struct Plan {
  /// One fused loop. Flops and bytes are for one run, and count any element-wise operation as 1.
  struct Kernel {
    std::string operations;  ///< in their order, such as "product 32x4, add, tanh"
    std::string runs;        ///< such as "each sample", or "4096 elements"
    bool backward = false;
    int loop_depth = 0;
    std::size_t width = 0;
    std::size_t flops = 0;
    std::size_t bytes = 0;           ///< read and written
    std::size_t scratch_bytes = 0;   ///< of those, written for later kernels
    std::vector<std::size_t> reads;  ///< the earlier kernels whose results it reads, by position
  };

  struct Temporary {
    std::string purpose;
    std::string shape;
    std::size_t bytes = 0;
  };

  std::string title;
  std::vector<Kernel> kernels;
  std::vector<Temporary> temporaries;  ///< of a whole-array expression
  std::size_t scratch_bytes = 0;       ///< of each thread, at most
  std::size_t tape_bytes = 0;          ///< of each thread, for one step of each scan

  FG_FUNC std::string text() const;
  FG_FUNC std::string graphviz() const;

  template <class Path>
  void write_graphviz(const Path& path) const {
    detail::replace_file(detail::path_text(path), graphviz());
  }

  template <class Char, class Traits>
  friend std::basic_ostream<Char, Traits>& operator<<(std::basic_ostream<Char, Traits>& out,
                                                      const Plan& plan) {
    return out << plan.text();
  }

 private:
  template <class... Rest>
  static std::string row(const std::string& number, const std::string& runs,
                         const Rest&... figures) {
    const auto padded = [](const std::string& cell, std::size_t width) {
      return std::string(cell.size() < width ? width - cell.size() : 1, ' ') + cell;
    };
    return ((padded(number, 6) + padded(runs, 18)) + ... + padded(figures, 10));
  }
};

#if !defined(FG_COMPILED) || defined(FG_SRC_INSPECT)
FG_FUNC std::string Plan::text() const {
  using detail::message_of;
  std::string all = message_of(
      title, "\n", row("kernel", "runs", "width", "flops", "bytes", "scratch"), "  fused\n");
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    const Kernel& kernel = kernels[i];
    all += row(message_of(i), kernel.runs, message_of(kernel.width), message_of(kernel.flops),
               message_of(kernel.bytes), message_of(kernel.scratch_bytes));
    all += message_of(std::string(2 + 2 * kernel.loop_depth, ' '), kernel.backward ? "<- " : "",
                      kernel.operations, "\n");
  }
  for (const Temporary& temporary : temporaries) {
    all += message_of("temporary ", temporary.shape, ", ", temporary.bytes,
                      " bytes: ", temporary.purpose, "\n");
  }
  all += message_of("kernels: ", kernels.size(), "; temporaries: ", temporaries.size(),
                    "; scratch: ", scratch_bytes, " bytes a thread");
  return all + (tape_bytes == 0 ? "\n"
                                : message_of("; tape: ", tape_bytes, " bytes a step and thread\n"));
}

FG_FUNC std::string Plan::graphviz() const {
  using detail::message_of;
  std::string all =
      message_of("digraph plan {\n  label=\"", title, "\";\n  node [shape=box, style=filled];\n");
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    const Kernel& kernel = kernels[i];
    all += message_of("  k", i, " [fillcolor=\"", kernel.backward ? "#fde3cf" : "#dbeafe",
                      "\", label=\"", i, ": ", kernel.runs, ", ", kernel.flops, " flops, ",
                      kernel.bytes, " bytes\\n");
    std::size_t column = 0;
    for (const char c : kernel.operations) {
      const bool wraps = ++column > 40 && c == ' ';
      all += wraps ? std::string("\\n") : std::string(1, c);
      if (wraps) column = 0;
    }
    all += "\"];\n";
    for (const std::size_t from : kernel.reads) all += message_of("  k", from, " -> k", i, ";\n");
  }
  return all + "}\n";
}
#endif

}  // namespace fg
