// Times each workload's contenders, and prints medians.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <forward_list>
#include <string>
#include <vector>

#include "heap.hpp"
#include "timing.hpp"

#if defined(__linux__)
#include "python_peers.hpp"
#endif

namespace {

using bench::Timing;

struct Workload {
  std::string name;
  double flops;  // of the matrix products alone, or 0
};

// A step has three products for each layer, but the data needs no gradient.
double product_flops(const std::vector<int>& widths, int products, bool input_gradient = true) {
  double flops = input_gradient ? 0 : -2.0 * widths[0] * widths[1];
  for (std::size_t i = 0; i + 1 < widths.size(); ++i)
    flops += 2.0 * products * widths[i] * widths[i + 1];
  return flops;
}

std::vector<Workload> all_workloads() {
  return {{"tiny", 4096 * product_flops({4, 32, 16, 4}, 3, false)},
          {"control", 256 * product_flops({4, 64, 64, 1}, 3, false)},
          {"autoencoder", 256 * product_flops({54, 40, 40, 40, 20, 40, 40, 40, 54}, 3, false)},
          {"wide", 256 * product_flops({32, 256, 256, 8}, 3, false)},
          {"latency", product_flops({13, 64, 64, 4}, 1)},
          {"rollout", 2048 * 150 * 3 * product_flops({3, 32, 32, 32, 32, 1}, 3)},
          {"online", product_flops({8, 64, 64, 4}, 3, false)},
          {"policy", product_flops({48, 512, 256, 128, 12}, 1)},
          {"record", 0},
          {"record-neural", 0},
          {"jacobian", 0},
          {"linearize", 0},
          {"chain-cache", 0},
          {"chain-memory", 0},
          {"plant", 0},
          {"weight-norm", 0},
          {"polynomial", 0},
          {"lstm", 0},
          {"convolution", 0},
          {"control-bfloat16", 0},
          {"autoencoder-bfloat16", 0},
          {"wide-bfloat16", 0},
          {"policy-bfloat16", 0},
          {"chain-sweep", 0},
          {"scaling", 0}};
}

bench::Forms forms_of(const std::string& workload) {
  bench::Forms forms;
  if (workload.ends_with("-bfloat16")) {  // Of those in float, only our own stands beside them.
    const std::string in_floats = workload.substr(0, workload.rfind('-'));
    forms.push_back(forms_of(in_floats).front());
    bench::add_bfloat16(in_floats, forms);
    return forms;
  }
  bench::add_fusegrad(workload, forms);
  bench::add_robot(workload, forms);
  bench::add_patterns(workload, forms);
  bench::add_portable(workload, forms);
  bench::add_plain_loop(workload, forms);
#if defined(BENCH_HAS_CASADI)
  bench::add_casadi(workload, forms);
#endif
#if defined(BENCH_HAS_ONNXRUNTIME)
  bench::add_onnxruntime(workload, forms);
#endif

#if defined(BENCH_HAS_EIGEN)
  bench::add_eigen(workload, forms);
  bench::add_eigen_sequences(workload, forms);
  bench::add_eigen_patterns(workload, forms);
#endif
#if defined(BENCH_HAS_AUTODIFF_SCALAR)
  bench::add_autodiff_scalar(workload, forms);
#endif
#if defined(BENCH_HAS_HAND_XSIMD)
  bench::add_hand_xsimd(workload, forms);
#endif
#if defined(BENCH_HAS_XTENSOR)
  bench::add_xtensor(workload, forms);
#endif
  return forms;
}

bool results_agree(const bench::Forms& forms) {
  if (!forms[0].digest) return true;
  const double ours = forms[0].digest();
  return std::all_of(forms.begin(), forms.end(), [&](const bench::Form& form) {
    if (!form.digest) return true;
    const bool agrees = std::fabs(form.digest() - ours) <= 1e-5 * std::fabs(ours);
    if (!agrees)
      std::fprintf(stderr, "bench: %s computes something else\n", form.contender.c_str());
    return agrees;
  });
}

void print(const Workload& workload, const std::vector<Timing>& timings, double peak_gflops,
           bool json) {
  for (const Timing& timing : timings) {
    const double gflops = workload.flops / timing.median_us / 1e3;
    const double ratio = timing.median_us / timings[0].median_us;
    if (json) {
      std::printf(R"({"workload": "%s", "contender": "%s", "us": %.6g, )", workload.name.c_str(),
                  timing.contender.c_str(), timing.median_us);
      std::printf(R"("p10_us": %.6g, )", timing.p10_us);
      if (gflops > 0)
        std::printf(R"("gflops": %.4g, "share_of_peak": %.3g, )", gflops, gflops / peak_gflops);
      std::printf("\"ratio\": %.3g}\n", ratio);
    } else if (gflops == 0) {
      std::printf("%-19s %-19s %12.3f %26.2f\n", workload.name.c_str(), timing.contender.c_str(),
                  timing.median_us, ratio);
    } else {
      std::printf("%-19s %-19s %12.3f %8.1f %7.0f%% %8.2f\n", workload.name.c_str(),
                  timing.contender.c_str(), timing.median_us, gflops, 100 * gflops / peak_gflops,
                  ratio);
    }
  }
  if (!json) std::puts("");
  std::fflush(stdout);
}

// Returns whether the contenders agree.
bool compare_peers(const Workload& workload,
                   [[maybe_unused]] const std::vector<std::string>& pythons, double peak_gflops,
                   bool json) {
  bench::Forms forms = forms_of(workload.name);
#if defined(__linux__)
  std::forward_list<bench::PythonPeers> peers;  // The last to start is the first to end.
  for (const std::string& python : pythons) peers.emplace_front(python, workload.name, forms);
#endif
  const std::vector<Timing> timings = time_in_turns(forms);
  if (!results_agree(forms)) return false;
  print(workload, timings, peak_gflops, json);
  return true;
}

void compare_sizes(const std::vector<Workload>& workloads, bool json) {
  for (const Workload& workload : workloads) {
    bench::Forms forms;
    bench::add_scaled(workload.name, 10, forms);
    if (!forms.empty()) print({"scaling-" + workload.name, 0}, time_in_turns(forms, 5e5), 0, json);
  }
}

}  // namespace

int main(int argc, char** argv) {
  bench::keep_freed_memory();
  const std::vector<Workload> known = all_workloads();
  std::vector<Workload> chosen;
  bool json = false;
  bool only_check = false;
  std::vector<std::string> pythons;
  for (int i = 1; i < argc; ++i) {
    const std::string argument = argv[i];
    const auto named =
        std::find_if(known.begin(), known.end(), [&](auto& w) { return w.name == argument; });
    if (named != known.end()) {
      chosen.push_back(*named);
    } else if (argument == "--json") {
      json = true;
    } else if (argument == "--check-arguments") {
      only_check = true;
    } else if (argument == "--python" && i + 1 < argc) {
      pythons.emplace_back(argv[++i]);
    } else {
      std::fprintf(stderr, "bench: \"%s\" is no option or workload. The workloads are:", argv[i]);
      for (const Workload& workload : known) std::fprintf(stderr, " %s", workload.name.c_str());
      std::fputs("\n", stderr);
      return 2;
    }
  }
  if (only_check) return 0;

  const double peak_gflops =
      bench::fma_peak_flops / bench::time_in_turns({bench::fma_peak()})[0].p10_us / 1e3;
#if defined(BENCH_HAS_EIGEN)
  std::fprintf(json ? stderr : stdout, "fusegrad by %s, and %s.\n", bench::compiler().c_str(),
               bench::eigen_build().c_str());
#endif
  if (!json) {
    std::printf("FMA peak of one core: %.0f GFLOP/s. The ratio is a time over fusegrad's.\n\n",
                peak_gflops);
    std::printf("%-19s %-19s %12s %8s %8s %8s\n", "workload", "contender", "median us", "GFLOP/s",
                "of peak", "ratio");
  }
  for (const Workload& workload : chosen.empty() ? known : chosen) {
    if (workload.name == "chain-sweep") {
      bench::sweep_chains(peak_gflops, json);
    } else if (workload.name == "scaling") {
      compare_sizes(known, json);
    } else if (!compare_peers(workload, pythons, peak_gflops, json)) {
      return 1;
    }
  }
}
