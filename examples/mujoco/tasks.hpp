// Gymnasium's InvertedPendulum-v5 and Hopper-v5, on MuJoCo's C interface.
#pragma once

#include <mujoco/mujoco.h>

#include <algorithm>
#include <cmath>
#include <fusegrad/rl.hpp>
#include <memory>
#include <stdexcept>
#include <string>

// Copies share the model, and each has data of its own.
class Simulator {
 public:
  explicit Simulator(const std::string& path)
      : model_(load(path)), data_(mj_makeData(model_.get())) {}
  Simulator(const Simulator& other)
      : model_(other.model_), data_(mj_copyData(nullptr, model_.get(), other.data_)) {}
  Simulator& operator=(const Simulator&) = delete;
  ~Simulator() { mj_deleteData(data_); }

  const mjData* operator->() const { return data_; }

  void reset(fg::Rng& rng, double noise) {
    mj_resetData(model_.get(), data_);
    for (int i = 0; i < model_->nq; ++i) data_->qpos[i] += rng.uniform(-noise, noise);
    for (int i = 0; i < model_->nv; ++i) data_->qvel[i] += rng.uniform(-noise, noise);
    mj_forward(model_.get(), data_);
  }

  // An action of 1 is a control's upper limit.
  void advance(const auto& action, int frames) {
    for (int i = 0; i < action.width; ++i)
      data_->ctrl[i] = action[i] * model_->actuator_ctrlrange[2 * i + 1];
    for (int frame = 0; frame < frames; ++frame) mj_step(model_.get(), data_);
  }

 private:
  static std::shared_ptr<const mjModel> load(const std::string& path) {
    char error[512] = "";
    mjModel* model = mj_loadXML(path.c_str(), nullptr, error, sizeof error);
    if (model == nullptr) throw std::runtime_error("cannot load " + path + ": " + error);
    return {model, mj_deleteModel};
  }

  std::shared_ptr<const mjModel> model_;
  mjData* data_;
};

class InvertedPendulum {
 public:
  using Actions = fg::Continuous<1>;
  static constexpr int time_limit = 1000;

  explicit InvertedPendulum(const std::string& assets)
      : world_(assets + "/inverted_pendulum.xml") {}

  fg::Vec<4> reset(fg::Rng& rng) { return world_.reset(rng, 0.01), observe(); }

  fg::Step<fg::Vec<4>> step(const fg::Vec<1>& action, fg::Rng& /*rng*/) {
    world_.advance(action, 2);
    const bool has_fallen = std::abs(world_->qpos[1]) > 0.2;
    return {observe(), has_fallen ? 0.0F : 1.0F, has_fallen};
  }

 private:
  fg::Vec<4> observe() const {
    return fg::concat(world_->qpos[0], world_->qpos[1], world_->qvel[0], world_->qvel[1]);
  }

  Simulator world_;
};

class Hopper {
 public:
  using Actions = fg::Continuous<3>;
  static constexpr int time_limit = 1000;

  explicit Hopper(const std::string& assets) : world_(assets + "/hopper.xml") {}

  fg::Vec<11> reset(fg::Rng& rng) { return world_.reset(rng, 5e-3), observe(); }

  fg::Step<fg::Vec<11>> step(const fg::Vec<3>& action, fg::Rng& /*rng*/) {
    const double x = world_->qpos[0], time = world_->time;
    world_.advance(action, 4);
    const double speed = (world_->qpos[0] - x) / (world_->time - time);
    const auto is_moderate = [](double value) { return std::abs(value) < 100; };
    const bool is_healthy = world_->qpos[1] > 0.7 && std::abs(world_->qpos[2]) < 0.2 &&
                            std::all_of(world_->qpos + 2, world_->qpos + 6, is_moderate) &&
                            std::all_of(world_->qvel, world_->qvel + 6, is_moderate);
    const double reward = speed + (is_healthy ? 1 : 0) - 1e-3 * dot(action, action);
    return {observe(), static_cast<float>(reward), !is_healthy};
  }

 private:
  fg::Vec<11> observe() const {
    fg::Vec<11> seen;
    for (int i = 0; i < 5; ++i) seen[i] = static_cast<float>(world_->qpos[1 + i]);
    for (int i = 0; i < 6; ++i)
      seen[5 + i] = static_cast<float>(std::clamp(world_->qvel[i], -10.0, 10.0));
    return seen;
  }

  Simulator world_;
};
