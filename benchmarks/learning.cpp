// The learners' workloads, for learning.py: learning NAME SEED prints the seconds of training, the
// steps, and the mean return of the policy on fresh starts.
#include <cstdio>
#include <cstdlib>
#include <string>

#include "../examples/hover.hpp"
#include "../examples/pendulum_task.hpp"

namespace {

int report(auto&& run, long long steps, const auto&... on) {
  run.shows_progress = false;
  const double seconds = run.learn(on..., steps).seconds;
  std::printf("%.6f %lld %.2f\n", seconds, steps,
              fg::evaluate(run.task(), run.policy(), 1024).mean_return);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string name = argc == 3 ? argv[1] : "";
  const std::uint64_t seed = argc == 3 ? std::strtoull(argv[2], nullptr, 10) : 0;
  if (name == "hover") return report(fg::Shac(Hover{}, {.seed = seed}), 150'000);
  if (name == "sac-pendulum") return report(fg::Sac(Pendulum{}, {.seed = seed}), 10'000);
  if (name == "ppo-pendulum") {
    using Net = fg::Mlp<fg::ReLU, 3, 64, 64, 1>;
    const fg::PpoOptions options{
        .seed = seed, .copies = 4, .steps = 1024, .epochs = 2, .batch = 256, .discount = 0.9};
    return report(fg::Ppo<Pendulum, Net, Net>(Pendulum{}, options), 300'000);
  }
  const fg::PpoOptions many{
      .seed = seed, .copies = 2048, .steps = 32, .epochs = 4, .batch = 2048, .lr = 3e-3};
  if (name == "ppo-quadrotor") return report(fg::Ppo(Hover{}, many), 10'000'000);
  if (name == "ppo-quadrotor-bfloat16")
    return report(fg::Ppo(Hover{}, many), 10'000'000, fg::Bfloat16{});
  return std::fputs(
             "usage: learning hover | sac-pendulum | ppo-pendulum | ppo-quadrotor[-bfloat16] "
             "SEED\n",
             stderr),
         2;
}
