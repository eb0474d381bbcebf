// Times the same workloads in a native, a plain and a Debug build. Each is a shared library that
// binds its own symbols, so that none borrows another's copy of a standard function.
#include <cstdio>
#include <memory>
#include <utility>

#include "heap.hpp"
#include "timing.hpp"

extern "C" {
bench::Form* native_build(const char* workload);
bench::Form* plain_build(const char* workload);
bench::Form* debug_build(const char* workload);
}

int main() {
  bench::keep_freed_memory();
  for (const char* workload :
       {"tiny", "control", "autoencoder", "wide", "rollout", "online", "record", "record-neural",
        "linearize", "chain-cache", "chain-memory", "policy", "latency", "jacobian"}) {
    bench::Forms forms;
    for (const auto& [name, build] :
         {std::pair("native", &native_build), {"plain", &plain_build}, {"debug", &debug_build}}) {
      forms.push_back(*std::unique_ptr<bench::Form>(build(workload)));
      forms.back().contender = name;
    }
    const auto times = bench::time_in_turns(forms);
    const double us = times[0].median_us;
    std::printf(R"({"workload": "builds", "name": "%s", "us": %.4g, "plain": %.3g, "debug": %.3g})"
                "\n",
                workload, us, times[1].median_us / us, times[2].median_us / us);
    std::fflush(stdout);
  }
}
