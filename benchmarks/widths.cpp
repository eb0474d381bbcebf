// Looks for cliffs: a step of an 8-W-W-4 ReLU network beside Eigen by hand, for each width W of
// BENCH_WIDTHS at each batch size. Prints one JSON object for each point.
#include <algorithm>
#include <cstdio>

#include "heap.hpp"
#include "timing.hpp"
#include "training.hpp"

namespace {

constexpr double us_per_form = 1e5;
constexpr double cliff = 0.9;

// Eigen's slowest forms take minutes at the largest points, so one call of each picks among them.
void drop_hopeless(bench::Forms& forms) {
  if (bench::microseconds(forms[0], 1) < us_per_form / 2) return;
  std::vector<double> times;
  for (std::size_t i = 1; i < forms.size(); ++i) times.push_back(bench::microseconds(forms[i], 1));
  std::swap(forms[1], forms[1 + std::min_element(times.begin(), times.end()) - times.begin()]);
  forms.resize(2);
}

void measure(int width, int batch, const bench::Run& ours) {
  bench::Forms forms{{"fusegrad", ours}};
  bench::add_eigen_mlp({8, width, width, 4}, batch, forms);
  drop_hopeless(forms);
  std::vector<bench::Timing> timings = bench::time_in_turns(forms, us_per_form);
  const auto ratio = [&] { return timings[1].median_us / timings[0].median_us; };
  const double first_ratio = ratio();
  if (first_ratio < cliff) timings = bench::time_in_turns(forms, us_per_form);
  std::printf(R"({"workload": "widths", "build": "%s, %d-bit", "peer": "%s", "width": %d, )"
              R"("batch": %d, "us": %.6g, "ratio": %.3f, "first_ratio": %.3f})"
              "\n",
              bench::compiler().c_str(), 8 * FG_LANE_BYTES, bench::eigen_build().c_str(), width,
              batch, timings[0].median_us, ratio(), first_ratio);
  std::fflush(stdout);
}

template <int... Width>
void sweep() {
  for (const int batch : {1, 2, 3, 5, 9, 15, 16, 100, 256, 4096, 65536}) {
    (measure(Width, batch, training<ReluMlp<8, Width, 4>, 8, 4>(regression, batch, 1)), ...);
  }
}

}  // namespace

int main() {
  bench::keep_freed_memory();
  sweep<BENCH_WIDTHS>();
}
