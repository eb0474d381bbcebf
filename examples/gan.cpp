// A generator learns a ring of eight Gaussians from a discriminator. Stopped at any step and
// resumed, it ends with the same bits as an unbroken run.
#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fusegrad/fusegrad.hpp>
#include <numbers>
#include <span>
#include <vector>

#include "support/command_line.hpp"
#include "support/plot.hpp"

namespace {

constexpr int modes = 8;
constexpr int latent = 8;
constexpr double radius = 2;
constexpr double deviation = 0.1;

using Generator = fg::Mlp<fg::ReLU, latent, 64, 64, 2>;
using Discriminator = fg::Mlp<fg::ReLU, 2, 64, 64, 1>;

constexpr auto centre_of(auto mode) {
  const auto angle = 2 * std::numbers::pi / modes * mode;
  return radius * fg::concat(fg::cos(angle), fg::sin(angle));
}

constexpr auto generate = [](const Generator& generator, auto noise) {
  return generator(fg::normal<latent>(noise));
};

// Penalising the slope at real points stops the two from circling each other (Mescheder, 2018).
constexpr auto discriminator_loss = [](const Discriminator& judge, const Generator& generator,
                                       auto noise) {
  const auto mode = floor(modes * fg::uniform<1>(noise));
  const auto real = centre_of(mode) + deviation * fg::normal<2>(noise);
  const auto slope = fg::grad([&](auto x) { return judge(x); }, real);
  return softplus(-judge(real)) + softplus(judge(generate(generator, noise))) +
         0.05 * sum(square(slope));
};

constexpr auto generator_loss = [](const Generator& generator, const Discriminator& judge,
                                   auto noise) {
  return softplus(-judge(generate(generator, noise)));
};

// The checkpoint: all that the next step depends on.
struct Run {
  fg::Rng rng;
  Generator generator = fg::init<Generator>(rng);
  Discriminator discriminator = fg::init<Discriminator>(rng);
  fg::Adam<Generator> generator_adam{{.lr = 2e-3, .betas = {0.5, 0.99}}};
  fg::Adam<Discriminator> discriminator_adam{{.lr = 4e-3, .betas = {0.5, 0.99}}};
  fg::ExponentialLR generator_schedule{generator_adam, {0.9996}};
  fg::ExponentialLR discriminator_schedule{discriminator_adam, {0.9997}};
  std::vector<double> losses{};  // the discriminator's, at every step

  long long steps() const { return std::ssize(losses); }

  void step() {
    const auto batch = fg::samples(256);
    losses.push_back(fg::train_step(discriminator_loss, discriminator, discriminator_adam,
                                    generator, rng, batch));
    fg::train_step(generator_loss, generator, generator_adam, discriminator, rng, batch);
    generator_schedule.step(generator_adam);
    discriminator_schedule.step(discriminator_adam);
  }
};

// It draws from an Rng of its own, so that looking does not change the run.
int modes_covered(const Generator& generator) {
  fg::Rng rng{0};
  std::vector<fg::Vec<2>> points(10000);
  fg::map(generate, fg::rows<2>(points), generator, rng, fg::samples(points.size()));
  int covered = 0;
  for (int mode = 0; mode < modes; ++mode) {
    const fg::Vec<2> centre = centre_of(fg::Vec<1>{static_cast<float>(mode)});
    const auto near = std::count_if(points.begin(), points.end(), [&](const fg::Vec<2>& point) {
      return fg::norm(point - centre) < 3 * deviation;
    });
    covered += 20 * near >= std::ssize(points) ? 1 : 0;
  }
  return covered;
}

// FNV-1a, cut to 52 bits so that a reader may parse it as a double.
unsigned long long digest_of(const Run& run) {
  std::uint64_t hash = 0xCBF29CE484222325U;
  fg::for_each_parameter(std::tie(run.generator, run.discriminator), [&](auto&, const auto& array) {
    for (const std::byte byte : std::as_bytes(std::span(array.data(), array.size())))
      hash = (hash ^ std::to_integer<std::uint64_t>(byte)) * 0x100000001B3U;
  });
  return hash >> 12;
}

volatile std::sig_atomic_t stop_signal = 0;

void gan(demo::CommandLine& line) {
  for (const int signal : {SIGINT, SIGTERM})
    std::signal(signal, [](int number) { stop_signal = number; });
  Run run{fg::Rng{line.seed()}};
  const long long steps = line.integer("--steps", 6000, 0);
  const long long last = std::min(steps, line.integer("--stop-at", steps, 0));
  const auto checkpoint = line.take("--checkpoint");
  line.finish();

  if (checkpoint && std::filesystem::exists(*checkpoint)) {
    fg::load(*checkpoint, run);
    std::printf("resumed at step %lld\n", run.steps());
  } else if (checkpoint) {
    fg::save(*checkpoint, run);  // A path that cannot be written shows before the work is done.
  }
  while (run.steps() < last && stop_signal == 0) {
    run.step();
    if (run.steps() % 500 == 0)
      std::printf("step %5lld: %d modes\n", run.steps(), modes_covered(run.generator));
  }
  if (checkpoint) {
    fg::save(*checkpoint, run);
    std::printf("saved step %lld in %s\n", run.steps(), checkpoint->c_str());
  }
  demo::plot("gan.svg", "The discriminator's loss", "step", {{"loss", run.losses}});
  std::printf("result: modes=%d digest=%llu steps=%lld\n", modes_covered(run.generator),
              digest_of(run), run.steps());
  if (stop_signal != 0) std::exit(128 + stop_signal);
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(
      argc, argv,
      "usage: scripts/demo gan [--steps N] [--stop-at N] [--checkpoint FILE] [--seed N]\n"
      "Trains a GAN on a ring of eight Gaussians, for 6,000 steps by default. It resumes from\n"
      "FILE if that exists, and saves it when it ends, at step --stop-at, or on Ctrl-C.",
      gan);
}
