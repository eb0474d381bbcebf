// State-space models of a record, and how they are fitted and run.
#pragma once

#include <algorithm>
#include <cmath>
#include <fusegrad/fusegrad.hpp>
#include <limits>
#include <span>
#include <tuple>
#include <vector>

#if !defined(SYSID_INPUTS)  // scripts/demo sets both.
#define SYSID_INPUTS 1
#define SYSID_OUTPUTS 1
#endif

namespace sysid {

inline constexpr int inputs = SYSID_INPUTS, outputs = SYSID_OUTPUTS;
inline constexpr int highest_order = 8;
inline constexpr std::size_t lead = 50;  // the rows from which a first state is found

using Row = fg::Vec<inputs + outputs, double>;
using Output = fg::Vec<outputs, double>;
using Record = std::span<const Row>;

// A call takes the state and the inputs, and gives the next state and the outputs. A lower order
// leaves the last states at 0.
struct LinearModel {
  static constexpr int states = highest_order;

  fg::Param<states, double> start;
  fg::Linear<states + inputs, states + outputs, double> linear;

  constexpr auto operator()(auto z) const { return linear(z); }
  constexpr auto penalised() const { return start + 0; }
};

template <int States>
struct NeuralModel {
  static constexpr int states = States, units = 6;

  fg::Param<states, double> start;
  fg::Linear<states + inputs, states + outputs, double> linear;
  fg::Linear<states + inputs, units, double> hidden;
  fg::Linear<units, states + outputs, double> correction;

  constexpr auto operator()(auto z) const { return linear(z) + correction(softplus(hidden(z))); }
  constexpr auto penalised() const { return concat(start, hidden.weight, correction.weight); }
};

// A record is twenty blocks of rows. Every fifth is kept from the fit, to judge it by.
inline constexpr fg::Index no_blocks = fg::Index{1} << 40;
inline fg::Index block_of(Record record) { return (std::ssize(record) + 19) / 20; }
constexpr auto is_held_out(auto row, auto block) { return row / block % 5 == 4; }

// The errors of a free run, and a pull of some parameters towards 0.
inline constexpr auto residuals = []<class Model>(const Model& model, auto record, auto block,
                                                  auto pull) {
  const auto step = [&](auto last, auto t) {
    return model(concat(fg::slice<0, Model::states>(last), fg::slice<0, inputs>(record.at(t))));
  };
  const auto error = [&](auto now, auto t) {
    const auto missed =
        fg::slice<Model::states, outputs>(now) - fg::slice<inputs, outputs>(record.at(t));
    return fg::cast<double>(!is_held_out(t, block)) * missed;
  };
  const auto first = concat(fg::lift(record, model.start), Output{});
  return std::tuple(fg::trajectory(record.length(), first, step, error), pull * model.penalised());
};

template <class Model>
fg::SolveReport fit(Model& model, fg::LevenbergMarquardt<Model>& solver, Record record,
                    fg::Index block, double pull) {
  return fg::least_squares(residuals, model, solver, fg::series<Row::width>(record, record.size()),
                           block, pull);
}

// Calls visit(t, the next state and then the outputs). It reads only the record's inputs.
template <class Model>
void run_freely(const Model& model, Record record, auto visit) {
  fg::Vec<Model::states, double> x = model.start;
  for (std::size_t t = 0; t < record.size(); ++t) {
    const auto next = model(concat(x, fg::slice<0, inputs>(record[t])));
    visit(t, next);
    x = fg::slice<0, Model::states>(next);
  }
}

inline bool every_row(std::size_t /*t*/) { return true; }

// The root mean square error of the rows that count. It is infinite for a run that diverges.
template <class Model>
double error_of(const Model& model, Record record, auto counts) {
  double squares = 0, count = 0;
  run_freely(model, record, [&](std::size_t t, const auto& next) {
    if (counts(t))
      ++count, squares += fg::mse(fg::slice<Model::states, outputs>(next),
                                  fg::slice<inputs, outputs>(record[t]));
  });
  return std::isnan(squares) ? std::numeric_limits<double>::infinity() : std::sqrt(squares / count);
}

// The model, with the first state that explains the first rows of another record.
template <class Model>
Model started_on(Record first_rows, const Model& fitted) {
  Model model = fitted;
  fg::LevenbergMarquardt<Model> solver({.max_iter = 50, .tolerance = 1e-4, .scaled = false});
  solver.freeze("");
  solver.unfreeze("start");
  model.start = {};
  // A state that these rows say little about stays near its mean. Noisy rows say less.
  double pull = 1;
  for (int round = 0; round < 3 && std::isfinite(error_of(model, first_rows, every_row)); ++round) {
    fit(model, solver, first_rows, no_blocks, pull);
    pull = std::min(pull, error_of(model, first_rows, every_row));
  }
  return model;
}

// As in a test, the first state is found anew. That shows a model which is stable only from the
// state that was fitted.
template <class Model>
double validation_error(const Model& model, Record record) {
  return error_of(started_on(record.first(lead), model), record,
                  [&](fg::Index t) { return is_held_out(t, block_of(record)); });
}

}  // namespace sysid
