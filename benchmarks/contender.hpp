// What a contender hands to the harness.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

namespace bench {

// Makes that many calls.
using Run = std::function<void(int)>;

// One way to do a workload. The fastest of a contender's forms counts.
struct Form {
  std::string contender;
  Run run;
  bool threaded = false;
  std::function<double()> digest{};  // of its results, where all contenders have the same inputs
  int repeats = 1;                   // of the workload, in one call
};

using Forms = std::vector<Form>;

// Each adds its forms of the named workload, if it has any.
void add_fusegrad(const std::string& workload, Forms& forms);
void add_robot(const std::string& workload, Forms& forms);
void add_patterns(const std::string& workload, Forms& forms);
void add_plain_loop(const std::string& workload, Forms& forms);
void add_casadi(const std::string& workload, Forms& forms);
void add_onnxruntime(const std::string& workload, Forms& forms);
void add_portable(const std::string& workload, Forms& forms);
void add_eigen(const std::string& workload, Forms& forms);
void add_eigen_sequences(const std::string& workload, Forms& forms);
void add_eigen_patterns(const std::string& workload, Forms& forms);
void add_autodiff_scalar(const std::string& workload, Forms& forms);
void add_hand_xsimd(const std::string& workload, Forms& forms);
void add_xtensor(const std::string& workload, Forms& forms);

void add_bfloat16(const std::string& workload, Forms& forms);
Run packed_policy();

// The workload as it is, and with its batch or its steps multiplied.
void add_scaled(const std::string& workload, int times, Forms& forms);

// A step of a ReLU network. A batch above 256 must be a multiple of it.
void add_eigen_mlp(const std::array<int, 4>& widths, int batch, Forms& forms);
std::string eigen_build();

// That of the calling unit.
static inline std::string compiler() {
#if defined(__clang__)
  return "clang " + std::to_string(__clang_major__);
#else
  return "g++ " + std::to_string(__GNUC__);
#endif
}

// Prints its own figures, and plots them.
void sweep_chains(double peak_gflops, bool json);

// A form whose every run is `fma_peak_flops` operations at the processor's peak rate.
Form fma_peak();
inline constexpr double fma_peak_flops = 3e6;

// Makes the compiler assume that an object has been read and changed.
inline void touch(const void* object) { asm volatile("" : : "r"(object) : "memory"); }

}  // namespace bench
