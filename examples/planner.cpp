// Trains the three networks of planner.hpp through all 150 periods, on threads, ranks or a GPU.
#include "planner.hpp"

#include <cstdio>
#include <tuple>
#include <vector>

#include "support/command_line.hpp"
#include "support/placement.hpp"
#include "support/plot.hpp"

namespace {

// The yardstick. It has no parameters, and still fits wherever a Planner does.
struct ConstantPlanner {
  constexpr auto operator()(auto /*shares*/) const {
    const fg::Var<1> one = 1;
    return std::array{one, one, one};
  }
};

// What the recovered consume infects nobody, so its optimum is known: 1 in every state.
constexpr auto recovered_error = [](const Planner& planner, auto start) {
  const auto [end, total] = fg::scan(
      periods, std::tuple(Economy{start[0], start[1], start[2]}, 0), [&](auto carried, auto /*t*/) {
        const auto [now, sum] = carried;
        const auto consumed =
            max(planner.recovered(concat(now.s, now.i, now.r)), least_consumption);
        return std::tuple(next_period(planner, now), sum + abs(consumed - 1));
      });
  return total / periods;
};

Planner train(const demo::Policy& where, fg::Rng& rng, long long updates) {
  auto planner = demo::placed(where, fg::init<Planner>(rng));
  auto adam = demo::placed(where, fg::Adam<Planner>({.lr = 3e-3}));
  fg::CosineAnnealingLR schedule(adam, {.T_max = updates});
  std::vector<fg::Vec<3>> starts(128);
  for (long long update = 0; update < updates; ++update) {
    draw_starts(starts, rng);
    const auto batch = demo::placed(where, fg::rows<3>(starts));
    const float loss = fg::train_step(where, planner_loss, planner, adam, batch, periods);
    schedule.step(adam);
    if (update % 50 == 0 && demo::reports(where))
      std::printf("update %3lld of %lld: loss %.3f\n", update, updates, loss);
  }
  return demo::fetched(planner);
}

void plot_epidemic(const Planner& planner) {
  const auto advance = [](const Planner& net, auto shares) {
    const Economy next = next_period(net, Economy{shares[0], shares[1], shares[2]});
    return concat(next.s, next.i, next.r);
  };
  std::vector<demo::Curve> people{{"susceptible"}, {"infected"}, {"recovered"}};
  std::vector<demo::Curve> consumption = people;
  fg::Vec<3> shares{0.99F, 0.01F, 0};
  for (int t = 0; t < periods; ++t) {
    const auto chosen = planner(shares);
    for (int group = 0; group < 3; ++group) {
      people[group].y.push_back(shares[group]);
      consumption[group].y.push_back(chosen[group]);
    }
    shares = fg::eval(advance, planner, shares);
  }
  demo::plot("planner_population.svg", "Shares of the population", "period", people);
  demo::plot("planner_consumption.svg", "Planned consumption", "period", consumption);
}

void solve(demo::CommandLine& line) {
  fg::Rng rng{line.seed()};
  const long long threads = line.integer("--threads", 0, 1);
  const auto updates = line.integer("--updates", 600, 1);
  const bool gpu = line.flag("--gpu");
  line.finish();
  const demo::Policy where = demo::make_policy({threads, demo::first_gpu_if(gpu)});
  const Planner planner = train(where, rng, updates);

  std::vector<fg::Vec<3>> fresh(2048);
  draw_starts(fresh, rng);
  const auto starts = demo::placed(where, fg::rows<3>(fresh));
  const auto& trained = demo::placed(where, planner);
  const float loss = fg::value(where, planner_loss, trained, starts, periods);
  const float constant_loss = fg::value(where, planner_loss, ConstantPlanner{}, starts, periods);
  const float cr_error = fg::value(where, recovered_error, trained, starts);
  if (!demo::reports(where)) return;
  plot_epidemic(planner);
  std::printf("result: loss=%.9g constant_loss=%.9g cr_error=%.9g\n", loss, constant_loss,
              cr_error);
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(
      argc, argv,
      "usage: scripts/demo planner [--threads N] [--ranks N | --gpu] [--updates N] [--seed N]\n"
      "Plans consumption through an epidemic. By default it uses every processor; the\n"
      "result is the same on any number of threads and MPI ranks.",
      solve);
}
