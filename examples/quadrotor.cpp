// Learns the force that a quadrotor's model lacks, by training through that model's Eigen code.
#include <Eigen/Geometry>
#include <cmath>
#include <cstdio>
#include <fusegrad/eigen.hpp>
#include <span>
#include <utility>
#include <vector>

#include "support/command_line.hpp"
#include "support/plot.hpp"

namespace {

// The project's own code. It knows nothing of fusegrad.
struct Quadrotor {
  static constexpr double dt = 0.02, mass = 0.8, arm = 0.15, gravity = 9.81;

  // From position, attitude (x, y, z, w), velocity, spin, four thrusts and a force from outside, to
  // the next state.
  template <class T>
  Eigen::Vector<T, 13> operator()(const Eigen::Vector<T, 20>& z) const {
    using Vector = Eigen::Vector<T, 3>;
    const Eigen::Quaternion<T> attitude(z.template segment<4>(3));
    Vector velocity = z.template segment<3>(7), spin = z.template segment<3>(10);
    Eigen::Vector<T, 4> thrusts = z.template segment<4>(13);
    for (T& thrust : thrusts) {
      if (thrust < 0) thrust = T(0);
    }

    const Vector force = attitude * Vector(T(0), T(0), thrusts.sum()) + z.template tail<3>();
    const Vector torque(T(arm) * (thrusts[1] - thrusts[3]), T(arm) * (thrusts[2] - thrusts[0]),
                        T(0.02) * (thrusts[0] - thrusts[1] + thrusts[2] - thrusts[3]));
    const Eigen::Matrix3<T> inertia =
        Eigen::Matrix3d{{0.02, 0, 0.001}, {0, 0.02, 0}, {0.001, 0, 0.04}}.cast<T>();
    velocity += T(dt) * (force / T(mass) - T(gravity) * Vector::UnitZ());
    spin += T(dt) * inertia.llt().solve(torque - spin.cross(inertia * spin));
    const Vector half = T(dt / 2) * spin;
    const auto turned =
        (attitude * Eigen::Quaternion<T>(T(1), half[0], half[1], half[2])).normalized();

    Eigen::Vector<T, 13> next;
    next << z.template head<3>() + T(dt) * velocity, turned.coeffs(), velocity, spin;
    return next;
  }
};

using Residual = fg::Sequential<fg::Linear<3, 32, double>, fg::Tanh, fg::Linear<32, 3, double>>;
using Force = fg::Vec<3, double>;
constexpr int steps = 15;

// What the real one meets: quadratic drag in a steady wind.
Force true_force(const Force& velocity) {
  const Force air = velocity - Force{1, -0.5, 0};
  return -0.08 * norm(air) * air;
}

// A row has the state, and the thrusts that follow it. The force is never measured.
std::vector<fg::Vec<17, double>> record_flights(int flights, fg::Rng& rng) {
  std::vector<fg::Vec<17, double>> log;
  for (int flight = 0; flight < flights; ++flight) {
    const auto attitude = concat(0.2 * fg::normal<3, double>(rng), 1);
    fg::Vec<13, double> x = concat(Force{}, attitude / norm(attitude),
                                   2 * fg::normal<3, double>(rng), fg::normal<3, double>(rng));
    for (int t = 0; t <= steps; ++t) {
      log.push_back(concat(x, 2 + 0.8 * fg::normal<4, double>(rng)));
      x = fg::external<13, Quadrotor>(concat(log.back(), true_force(fg::slice<7, 3>(x))));
    }
  }
  return log;
}

// The mean squared distance between the simulated and the recorded positions.
constexpr auto drift = [](const Residual& residual, auto flight) {
  const auto advance = [&](auto now, auto t) {
    const auto [x, total] = now;
    const auto thrusts = fg::slice<13, 4>(flight.at(t));
    const auto next =
        fg::external<13, Quadrotor>(concat(x, thrusts, residual(fg::slice<7, 3>(x) / 3)));
    return std::pair(
        next, total + sum(square(fg::slice<0, 3>(next) - fg::slice<0, 3>(flight.at(t + 1)))));
  };
  return fg::scan(steps, std::pair(fg::slice<0, 13>(flight.at(0)), 0), advance).second / steps;
};

void plot_force(const Residual& residual) {
  std::vector<demo::Curve> curves{{"true"}, {"learnt"}};
  for (int i = -40; i <= 40; ++i) {
    const Force velocity{i / 10.0, 0, 0};
    curves[0].add(velocity[0], true_force(velocity)[0]);
    curves[1].add(velocity[0], residual(velocity / 3)[0]);
  }
  demo::plot("quadrotor.svg", "The force along x, in N", "speed along x, in m/s", curves);
}

void quadrotor(demo::CommandLine& line) {
  fg::Rng rng{line.seed()};
  line.finish();
  const auto training = record_flights(256, rng), held_out = record_flights(64, rng);
  const auto millimetres = [&](const Residual& residual) {
    return 1e3 * std::sqrt(fg::value(drift, residual, fg::series<17>(held_out, steps + 1)));
  };

  constexpr int updates = 2000, batch = 16;
  auto residual = fg::init<Residual>(rng);
  fg::Adam<Residual> adam({.lr = 0.03});
  fg::CosineAnnealingLR schedule(adam, {.T_max = updates});
  for (int update = 0; update < updates; ++update) {
    const std::span flights(training.data() + update * batch % 256 * (steps + 1),
                            batch * (steps + 1));
    fg::train_step(drift, residual, adam, fg::series<17>(flights, steps + 1));
    schedule.step(adam);
    if (update % 500 == 0)
      std::printf("update %4d of %d: %.2f mm\n", update, updates, millimetres(residual));
  }
  plot_force(residual);
  std::printf("result: drift_mm=%.17g without_residual_mm=%.17g\n", millimetres(residual),
              millimetres(Residual{}));
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(argc, argv,
                   "usage: scripts/demo quadrotor [--seed N]\n"
                   "Learns the drag on a quadrotor from its positions, through a model on Eigen.",
                   quadrotor);
}
