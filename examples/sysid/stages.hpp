// The two stages of an identification: a linear model, and then a network that corrects it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include "subspace.hpp"

namespace sysid {

inline constexpr std::size_t long_record = 8192;  // rows

template <class Model>
struct Candidate {
  Model model;
  int order = 0;
  double error = std::numeric_limits<double>::infinity();  // on the held-out rows
};

// Whether no mode grows faster than that of an integrator, over so many steps.
inline bool is_stable(const LinearModel& model, std::size_t steps) {
  fg::Mat<highest_order, highest_order, double> power =
      fg::block<0, 0, highest_order, highest_order>(model.linear.weight);
  for (std::size_t done = 2; done < steps; done *= 2) power = power * power;
  return norm(power * power) <= 3 * norm(power);
}

// A guess may be unstable, so it also tries faster decays.
inline LinearModel best_damped(const LinearModel& guess, Record record) {
  Candidate<LinearModel> best{guess};
  for (const double decay : {1.0, 0.999, 0.99, 0.9, 0.0}) {
    LinearModel model = guess;
    for (int i = 0; i < highest_order * highest_order; ++i)
      model.linear.weight(i / highest_order, i % highest_order) *= decay;
    if (const double error = error_of(model, record, every_row);
        error < best.error && is_stable(model, record.size()))
      best = {model, 0, error};
  }
  return best.model;
}

// The same model, with states of mean 0 and variance 1 over the record.
inline LinearModel in_standard_units(const LinearModel& given, Record record) {
  LinearModel model = given;
  constexpr int n = highest_order;
  fg::RunningNorm<n, double, 1e-30> units;
  std::vector<fg::Vec<n, double>> states;
  run_freely(model, record,
             [&](std::size_t, const auto& next) { states.push_back(fg::slice<0, n>(next)); });
  units.update(fg::rows<n>(states));
  const fg::Vec<n, double> mean = units.running_mean, variance = units.running_var;
  const auto deviation = where(variance > 0, sqrt(variance), 1);
  const auto shrink = concat(1 / deviation, Output{} + 1);
  model.linear.bias =
      shrink * (model(concat(mean, fg::Vec<inputs, double>{})) - concat(mean, Output{}));
  model.linear.weight =
      diag(shrink) * model.linear.weight * diag(concat(deviation, fg::Vec<inputs, double>{} + 1));
  model.start = (model.start - mean) / deviation;
  return model;
}

inline Candidate<LinearModel> refined(const LinearModel& first, int order, Record record,
                                      int iterations) {
  LinearModel model = first;
  fg::LevenbergMarquardt<LinearModel> solver({.max_iter = iterations, .tolerance = 3e-2});
  LinearModel stable = model;
  solver.on_iteration = [&](const fg::SolveReport& /*report*/) {
    if (is_stable(model, record.size())) stable = model;
    return true;
  };
  fit(model, solver, record, block_of(record), 1e-3);
  model = in_standard_units(stable, record);
  return {model, order, validation_error(model, record)};
}

// Of each order, from the start of a long record.
inline std::array<Candidate<LinearModel>, highest_order> linear_models(Record record) {
  record = record.first(std::min<std::size_t>(record.size(), long_record));
  const auto subspace = std::make_unique<Subspace>(record);
  std::array<Candidate<LinearModel>, highest_order> all;
  for (int order = 1; order <= highest_order; ++order) {
    const int iterations = static_cast<int>(std::clamp<std::size_t>(100000 / record.size(), 1, 50));
    all[order - 1] =
        refined(best_damped(subspace->guess(order), record), order, record, iterations);
    std::printf("linear, order %d: held-out error %.3g\n", order, all[order - 1].error);
  }
  return all;
}

// The linear model, with a network whose output is still 0. That may use `order` states; a state
// that the linear model lacks starts as a delayed input.
template <int States>
NeuralModel<States> with_network(const Candidate<LinearModel>& from, int order, fg::Rng& rng) {
  auto model = fg::init<NeuralModel<States>>(rng);
  model.linear = {}, model.correction = {};
  const auto place = [](int i) { return i < States ? i : i - States + highest_order; };
  for (int i = 0; i < States + outputs; ++i) {
    model.linear.bias[i] = from.model.linear.bias[place(i)];
    for (int j = 0; j < States + inputs; ++j)
      model.linear.weight(i, j) = from.model.linear.weight(place(i), place(j));
  }
  model.start = fg::slice<0, States>(from.model.start);
  for (int i = from.order; i < order; ++i)
    model.linear.weight(i, i == from.order ? States : i - 1) = 1;
  for (int j = order; j < States; ++j) {
    for (int unit = 0; unit < model.hidden.weight.rows(); ++unit) model.hidden.weight(unit, j) = 0;
  }
  return model;
}

// The pull on the network's weights weakens stage by stage, for as long as the held-out rows gain.
// The first stages see only the start of a long record.
template <class Model>
Candidate<Model> trained(const Model& first, int order, Record record, long long updates) {
  Model model = first;
  const bool is_short = record.size() < long_record;
  fg::LevenbergMarquardt<Model> solver({.tolerance = 1e-2, .scaled = false});
  if (is_short) solver.freeze("linear.weight");  // Nothing else would keep it stable.
  Candidate<Model> best{model, order};
  double pull = std::numeric_limits<double>::max(), best_pull = 0;
  std::size_t rows = long_record / 2;
  for (int idle = 0; idle < (is_short ? 4 : 2) && updates > 0; solver.options.damping = 1e-6) {
    const Record part = record.first(rows = std::min(rows, record.size()));
    pull = std::min(pull / 2, 4 * error_of(model, part, every_row));
    solver.options.max_iter = static_cast<int>(
        std::min(updates, std::clamp<long long>(200000 / std::ssize(part), 10, 50)));
    updates -= std::max(1, fit(model, solver, part, block_of(record), pull).iterations);
    const double error = validation_error(model, record);
    if (!is_short) std::printf("  after %zu rows: held-out error %.3g\n", rows, error);
    if (error < 0.97 * best.error)
      idle = 0;
    else if (rows == record.size())
      ++idle;
    if (error > 0.8 * best.error) rows *= 4;
    if (error < best.error) best = {model, order, error}, best_pull = pull;
  }
  if (is_short && best_pull > 0) {  // It cannot spare the held-out rows.
    solver.options.max_iter = 30;
    fit(best.model, solver, record, no_blocks, best_pull);
    best.error = std::max(best.error, validation_error(best.model, record));
  }
  std::printf("network, order %d: held-out error %.3g\n", order, best.error);
  return best;
}

}  // namespace sysid
