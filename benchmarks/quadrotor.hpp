// The equations of the jacobian workload, for any scalar type S.
#pragma once

#include <array>
#include <cmath>
#include <random>
#include <utility>
#include <vector>

namespace bench::quadrotor {

inline constexpr float dt = 0.02F;

// Position, Euler angles, velocity and body rates, and then the thrusts of the four rotors.
inline constexpr std::array<float, 16> start{0.1F,  -0.2F, 1,     0.2F, -0.1F, 0.7F, 0.5F, 0.1F,
                                             -0.3F, 0.4F,  -0.6F, 0.2F, 1.2F,  1.3F, 1.1F, 1.25F};

// Passes the twelve rates to `collect`.
template <class S>
constexpr auto rates(const auto& x, const auto& u, auto collect) {
  using std::cos, std::sin;
  constexpr float mass = 0.5F, gravity = 9.81F, arm = 0.175F, yaw_drag = 0.0245F;
  constexpr float ix = 0.0023F, iy = 0.0025F, iz = 0.004F;
  const S sin_roll = sin(x[3]), cos_roll = cos(x[3]);
  const S sin_pitch = sin(x[4]), cos_pitch = cos(x[4]);
  const S sin_yaw = sin(x[5]), cos_yaw = cos(x[5]);
  const S &p = x[9], &q = x[10], &r = x[11];
  const S lift = (u[0] + u[1] + u[2] + u[3]) * (1 / mass);
  const S yaw_rate = (q * sin_roll + r * cos_roll) / cos_pitch;
  const S tilt = cos_roll * sin_pitch;
  return collect(
      x[6], x[7], x[8], p + yaw_rate * sin_pitch, q * cos_roll - r * sin_roll, yaw_rate,
      lift * (tilt * cos_yaw + sin_roll * sin_yaw), lift * (tilt * sin_yaw - sin_roll * cos_yaw),
      lift * cos_roll * cos_pitch - gravity, (u[1] - u[3]) * (arm / ix) + q * r * ((iy - iz) / ix),
      (u[2] - u[0]) * (arm / iy) + p * r * ((iz - ix) / iy),
      (u[0] - u[1] + u[2] - u[3]) * (yaw_drag / iz) + p * q * ((ix - iy) / iz));
}

// One step of the classic Runge-Kutta method. `add(x, h, k)` gives x + h k.
constexpr auto step(const auto& x, auto rates_at, auto add) {
  const auto k1 = rates_at(x);
  const auto k2 = rates_at(add(x, dt / 2, k1));
  const auto k3 = rates_at(add(x, dt / 2, k2));
  const auto k4 = rates_at(add(x, dt, k3));
  return add(add(add(add(x, dt / 6, k1), dt / 3, k2), dt / 3, k3), dt / 6, k4);
}

// The points of the linearize workload.
inline constexpr int path_length = 40;

inline std::vector<double> path() {
  std::vector<double> points;
  for (int i = 0; i < path_length * 16; ++i)
    points.push_back(start[i % 16] + 0.2 * std::sin(0.37 * i));
  return points;
}

// Of its 16-64-64-6 network: each layer's weights as [input][output], and then its biases.
inline std::vector<double> residual_weights() {
  std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): all contenders get the same
  std::vector<double> weights;
  for (const auto& [in, out] : {std::pair(16, 64), {64, 64}, {64, 6}}) {
    std::uniform_real_distribution uniform(-1 / std::sqrt(in), 1 / std::sqrt(in));
    for (int i = 0; i < (in + 1) * out; ++i) weights.push_back(uniform(random));
  }
  return weights;
}

// Of 12 x 16 Jacobians, row by row.
inline double digest(const auto* jacobians, int count = 1) {
  double total = 0;
  for (int i = 0; i < count * 12 * 16; ++i) total += std::fabs(jacobians[i]) * (1.0 + i % 7);
  return total;
}

}  // namespace bench::quadrotor
