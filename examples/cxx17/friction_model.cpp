// The project's one C++20 translation unit, and the only one that takes long to compile.
#include "friction_model.hpp"

#include <fusegrad/fusegrad.hpp>

using Net = fg::Mlp<fg::Tanh, 1, 16, 1>;

struct FrictionModel::State {
  Net net;
  fg::Adam<Net> adam{{.lr = 1e-2}};
};

FrictionModel::FrictionModel() : state_(std::make_unique<State>()) {
  fg::Rng rng{1};
  fg::init(state_->net, rng);
}

FrictionModel::~FrictionModel() = default;

float FrictionModel::learn(const std::vector<float>& speeds, const std::vector<float>& torques) {
  const auto loss = [](const Net& net, auto speed, auto torque) {
    return fg::mse(net(speed), torque);
  };
  return fg::train_step(loss, state_->net, state_->adam, fg::rows<1>(speeds), fg::rows<1>(torques));
}

float FrictionModel::torque_at(float speed) const { return state_->net(fg::Vec<1>{speed})[0]; }
