// Writes the second tutorial's log beside the model's simulation, before and after its fit.
#include "tanks.hpp"

int main() {
  record_log(Rig{});
  const Tanks fitted = identify();
  const auto log = fg::load_table<double>("tanks.csv");
  std::ofstream file("simulated.txt");
  Levels before{1, 1}, after = before;
  for (std::size_t t = 0; t < log.rows(); ++t) {
    before = step(before, log(t, 0), Tanks{}), after = step(after, log(t, 0), fitted);
    file << log(t, 1) << ' ' << sensor(before) << ' ' << sensor(after) << '\n';
  }
}
