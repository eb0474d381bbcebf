// For resume.sh: resume FILE STEPS [kill | exit | alone]. It trains up to STEPS with a checkpoint
// after each. With `kill` or `exit` the last rank then ends, and the others go on.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fusegrad/mpi.hpp>
#include <string>

namespace {

using Net = fg::Mlp<fg::Tanh, 2, 8, 1>;

constexpr auto loss = [](const Net& net, auto noise) {
  const auto x = fg::normal<2>(noise);
  return fg::mse(net(x), x[0] * x[1]);
};

struct Run {
  fg::Rng rng{3};
  Net net = fg::init<Net>(rng);
  fg::Adam<Net> adam{{.lr = 0.01}};
};

}  // namespace

int main(int argc, char** argv) try {
  const std::string path = argv[1], mode = argc > 3 ? argv[3] : "";
  const long steps = std::atol(argv[2]);
  const auto batch = fg::samples(3000);
  Run run;
  if (mode == "alone") {
    if (std::filesystem::exists(path)) fg::load(path, run);
    while (run.adam.steps() < steps) fg::train_step(loss, run.net, run.adam, run.rng, batch);
    fg::save(path, run);
    return 0;
  }
  const fg::Mpi mpi(argc, argv);
  if (std::filesystem::exists(path)) fg::load(mpi, path, run);
  while (run.adam.steps() < steps || !mode.empty()) {
    if (run.adam.steps() == steps && mpi.rank() == mpi.size() - 1)
      mode == "kill" ? void(std::raise(SIGKILL)) : std::exit(0);
    fg::train_step(mpi, loss, run.net, run.adam, run.rng, batch);
    fg::save(mpi, path, run);
  }
} catch (const fg::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
