// For tables.py: reads one file, and prints the seconds, the peak KiB and the sum of its numbers.
#include <chrono>
#include <cstdio>
#include <fstream>
#include <fusegrad/toolboxes/io/table/load_table.hpp>
#include <numeric>
#include <string>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto start = std::chrono::steady_clock::now();
  const fg::Table table = fg::load_table(argv[1]);
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
  long peak = 0;
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> peak;
  }
  std::printf("%g %ld %.17g\n", spent.count(), peak,
              std::accumulate(table.data(), table.data() + table.size(), 0.0));
}
