// What the programs that time a GPU share: their options, and their rows for scripts/gpu-check.
#pragma once

#include <cstddef>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string>

#include "../../examples/support/command_line.hpp"
#include "../timing.hpp"

namespace bench {

class GpuRows {
 public:
  GpuRows(const char* workload, demo::CommandLine& line)
      : workload_(workload), waits_(line.flag("--wait")) {}

  // A failure is reported, and costs only that part.
  void attempt(const std::string& part, auto work) {
    try {
      work();
    } catch (const std::exception& failure) {
      std::printf("error in %s: %s\n", part.c_str(), failure.what());
      failed_ = true;
    }
  }

  // With --wait, it says "ready" and reads a line, so that its caller can clear the machine.
  void attempt_alone(const std::string& part, auto work) {
    if (waits_) std::puts("ready"), std::getchar();
    attempt(part, work);
    if (waits_) std::puts("done");
  }

  // A form's contender is a precision and a name, such as "float cublas".
  void time(std::size_t batch, const Forms& forms) const {
    if (forms.empty()) return;
    for (const Timing& timing : time_in_turns(forms, 1.5e5)) {
      const std::size_t space = timing.contender.find(' ');
      std::printf(
          R"({"workload": "%s", "batch": %zu, "precision": "%s", "contender": "%s", "us": %.2f})"
          "\n",
          workload_, batch, timing.contender.substr(0, space).c_str(),
          timing.contender.substr(space + 1).c_str(), timing.median_us);
    }
  }

  void finish() const {
    if (failed_) throw std::runtime_error("some rows are missing");
  }

 private:
  const char* workload_;
  bool waits_;
  bool failed_ = false;
};

}  // namespace bench
