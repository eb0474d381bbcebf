// What the rest of the project sees. It names nothing of fusegrad's, and needs no C++20.
#pragma once

#include <memory>
#include <vector>

// Learns the torque that holds a joint at a speed.
class FrictionModel {
 public:
  FrictionModel();
  ~FrictionModel();

  // One step of training, which returns the mean squared error. Bad data throws a
  // std::runtime_error, and leaves the model as it was.
  float learn(const std::vector<float>& speeds, const std::vector<float>& torques);

  // It allocates nothing.
  float torque_at(float speed) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};
