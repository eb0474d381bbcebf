// Times exported C beside the library. exports.py compiles that C, and links it with this.
#include <cmath>
#include <cstdio>

#include "exported_models.hpp"
#include "timing.hpp"

extern "C" void run_policy(const float* in, float* out);
extern "C" void run_latency(const float* in, float* out);

// Each call is fed by the one before.
template <class Net, int In>
bool race(const char* name, void (*exported)(const float*, float*)) {
  const Net& net = the<Net>();
  fg::Rng rng{1};
  const fg::Vec<In> start = fg::uniform<In>(rng);
  fg::Vec<In> ours, theirs;
  const auto library = [&](int calls) {
    for (ours = start; calls-- > 0; bench::touch(&net)) fg::set_slice<0>(ours, net(ours));
  };
  const auto in_c = [&](int calls) {
    for (theirs = start; calls-- > 0;) exported(theirs.data(), theirs.data());
  };
  const auto times = bench::time_in_turns({{"fusegrad", library}, {"C", in_c}});
  std::printf(R"({"workload": "exports", "name": "%s", "us": %.4g, "peers": {"exported C": %.3g}})"
              "\n",
              name, times[0].median_us, times[1].median_us / times[0].median_us);
  library(1), in_c(1);
  return std::abs(ours[0] - theirs[0]) < 1e-5;
}

int main() {
  return race<PolicyNet, 48>("policy", run_policy) && race<LatencyNet, 13>("latency", run_latency)
             ? 0
             : 1;
}
