// A planner's problem: choose consumption in an epidemic, for 150 periods. Susceptible, infected
// and recovered people each follow their own network. Consuming and working spread the infection.
#pragma once

#include <array>
#include <span>

#ifndef FG_SINGLE_HEADER
#include <fusegrad/fusegrad.hpp>
#endif

// Unnamed, so that translation units built with different flags keep their own copies.
namespace {

inline constexpr int periods = 150;

struct Consumption {
  fg::Linear<3, 32> in;
  std::array<fg::Linear<32, 32>, 3> hidden;
  fg::Linear<32, 1> out;

  constexpr auto operator()(auto shares) const {
    auto h = tanh(in(shares));
    for (const auto& layer : hidden) h = tanh(layer(h));
    return out(h);
  }

  // fg::init calls this after it has initialised the layers.
  constexpr void reset_parameters(fg::Rng& /*rng*/) { out.bias[0] = 1; }
};

struct Planner {
  Consumption susceptible, infected, recovered;

  constexpr auto operator()(auto shares) const {
    return std::array{susceptible(shares), infected(shares), recovered(shares)};
  }
};

// The state of the scan.
struct Economy {
  fg::Var<1> s, i, r;  // shares of the population
  fg::Var<1> discount = 1;
  fg::Var<1> welfare = 0;
  fg::Var<1> shortfall_s = 0, shortfall_i = 0, shortfall_r = 0;  // of consumption below its floor
};

inline constexpr double least_consumption = 1e-3;

constexpr Economy next_period(const auto& planner, const Economy& now) {
  constexpr double productivity = 1, infected_productivity = 0.8, work_aversion = 1;
  constexpr double by_consuming = 0.1, by_working = 0.1, by_living = 0.39;  // rates of infection
  constexpr double recovery = 0.387, death = 0.002, death_utility = -5, patience = 0.9992;
  const auto utility = [](auto c, auto hours) {
    return log(c) - work_aversion / 2 * hours * hours;
  };
  const auto shortfall = [](auto z) { return max(least_consumption - z, 1e-6); };

  const auto [s, i, r] = std::array{now.s, now.i, now.r};
  const auto [zs, zi, zr] = planner(concat(s, i, r));
  const auto cs = max(zs, least_consumption), ns = cs / productivity;
  const auto ci = max(zi, least_consumption), ni = ci / (productivity * infected_productivity);
  const auto cr = max(zr, least_consumption), nr = cr / productivity;
  const auto flow = s * utility(cs, ns) + i * utility(ci, ni) + r * utility(cr, nr) +
                    (1 - s - i - r) * death_utility;
  const auto infections = (by_consuming * cs * ci + by_working * ns * ni + by_living) * s * i;
  return {.s = s - infections,
          .i = (1 - recovery - death) * i + infections,
          .r = r + recovery * i,
          .discount = now.discount * patience,
          .welfare = now.welfare + now.discount * flow,
          .shortfall_s = now.shortfall_s + shortfall(zs),
          .shortfall_i = now.shortfall_i + shortfall(zi),
          .shortfall_r = now.shortfall_r + shortfall(zr)};
}

inline constexpr auto planner_loss = [](const auto& planner, auto start, auto steps) {
  const Economy end = fg::scan(steps, Economy{start[0], start[1], start[2]},
                               [&](auto now, auto /*t*/) { return next_period(planner, now); });
  return square(end.shortfall_s) + square(end.shortfall_i) + square(end.shortfall_r) - end.welfare;
};

inline void draw_starts(std::span<fg::Vec<3>> starts, fg::Rng& rng) {
  for (fg::Vec<3>& start : starts) {
    const double infected = rng.uniform(0, 0.1);
    const double recovered = rng.uniform(0, 0.3);
    start = fg::concat(1 - infected - recovered, infected, recovered);
  }
}

}  // namespace
