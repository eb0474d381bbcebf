// The C++17 side: it measures a joint, and asks the model.
#include <cmath>
#include <cstdio>
#include <vector>

#include "friction_model.hpp"

int main() {
  std::vector<float> speeds, torques;
  for (int i = -50; i <= 50; ++i) {
    const float speed = static_cast<float>(i) / 50;
    speeds.push_back(speed);
    torques.push_back(0.5f * std::tanh(10 * speed) + 0.4f * speed);
  }

  FrictionModel friction;
  for (int step = 0; step < 2000; ++step) friction.learn(speeds, torques);
  std::printf("C++%ld: a speed of 0.5 needs a torque of %.1f\n", __cplusplus / 100 % 100,
              static_cast<double>(friction.torque_at(0.5f)));
}
