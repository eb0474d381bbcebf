// System identification: fits a state-space model to one measured record, and lets it run freely
// over another. A linear model comes first, and a network corrects it only if held-out rows gain.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/command_line.hpp"
#include "support/plot.hpp"
#include "sysid/records.hpp"
#include "sysid/stages.hpp"

namespace {

using namespace sysid;
using Units = fg::RunningNorm<Row::width, double, 1e-30>;

// What is saved. It predicts the mean of the first `count` models' outputs.
template <class Model>
struct Identified {
  Units units;
  std::array<Model, 4> models{};
  int count = 1;

  // In the record's own units. After its first rows, the models see the inputs alone.
  double free_run_error(Record test, std::vector<demo::Curve>& curves) const {
    const std::size_t seen = std::min(lead, test.size() / 2);
    std::vector<Row> means(test.size());
    for (int i = 0; i < count; ++i) {
      run_freely(
          started_on(test.first(seen), models[i]), test, [&](std::size_t t, const auto& next) {
            fg::set_slice<inputs>(means[t], fg::slice<inputs, outputs>(means[t]) +
                                                fg::slice<Model::states, outputs>(next) / count);
          });
    }
    double squares = 0;
    curves.clear();
    for (int i = 0; i < outputs; ++i) {
      demo::Curve measured{"measured " + std::to_string(i + 1)},
          predicted{"predicted " + std::to_string(i + 1)};
      for (std::size_t t = seen; t < test.size(); ++t) {
        measured.add(static_cast<double>(t), units.restore(test[t])[inputs + i]);
        predicted.add(static_cast<double>(t), units.restore(means[t])[inputs + i]);
        squares += std::pow(predicted.y.back() - measured.y.back(), 2);
      }
      curves.insert(curves.end(), {measured, predicted});
    }
    return std::sqrt(squares / static_cast<double>((test.size() - seen) * outputs));
  }
};

struct Job {
  Units units;
  std::vector<Row> record, test;
  long long updates = 0;
  std::string model_file;
  fg::Rng rng;

  // A short record is quick to fit and easy to misread, so it gets several starts, most with fewer
  // states. The best come first.
  template <int States>
  auto networks(const Candidate<LinearModel>& linear, const auto& lower_orders) {
    std::vector<Candidate<NeuralModel<States>>> all;
    for (std::size_t start = 0; start < std::clamp<std::size_t>(16384 / record.size(), 1, 16);
         ++start) {
      const int order = start % 4 == 0 ? States : std::max(2, (linear.order + 1) / 2);
      const auto& from = order >= linear.order ? linear : lower_orders[order - 1];
      all.push_back(trained(with_network<States>(from, order, rng), order, record, updates));
      if (linear.error < 1e-4 || updates < 50)
        break;  // There is nothing to gain, or no time for it.
    }
    std::ranges::sort(all, {}, &Candidate<NeuralModel<States>>::error);
    return all;
  }

  template <int States>
  void finish(const Candidate<LinearModel>& linear, const auto& lower_orders) {
    Identified<NeuralModel<States>> found{units, {with_network<States>(linear, linear.order, rng)}};
    std::vector<demo::Curve> curves;
    const double linear_error = found.free_run_error(test, curves);

    const auto all = networks<States>(linear, lower_orders);
    int kept = 0;
    for (const auto& own : all) {
      if (kept < 4 && own.error < std::min(0.9 * linear.error, 1.5 * all[0].error))
        found.models[kept++] = own.model;
    }
    found.count = std::max(kept, 1);
    if (kept == 0) std::puts("no network is clearly better, so the linear model stays");
    const double error = found.free_run_error(test, curves);
    std::printf("test error: %.6g of the linear model, %.6g with %d of the networks\n",
                linear_error, error, kept);
    demo::plot("sysid.svg", "A free run over the test record", "step", curves);
    fg::save(model_file, found);
    std::printf("wrote %s, an Identified<NeuralModel<%d>>\n", model_file.c_str(), States);
    std::printf("result: rmse=%.17g\n", error);
  }
};

void identify(demo::CommandLine& line) {
  Job job;
  job.rng = fg::Rng{line.seed()};
  job.updates = line.integer("--updates", 500, 1);
  job.model_file = line.take("--save").value_or(demo::output_path("sysid.safetensors"));
  const auto [fitted, tested] = read_selections(line);
  job.record = read_record(fitted, 136), job.test = read_record(tested, 9);
  job.units.update(fg::rows<Row::width>(job.record));
  for (int i = inputs; i < Row::width; ++i) {
    if (job.units.running_var[i] == 0)
      throw std::invalid_argument("output " + fitted.columns[i] +
                                  " never changes, so there is nothing to fit");
  }
  const Row varies = job.units.running_var > 0;
  for (auto* rows : {&job.record, &job.test}) {
    for (Row& row : *rows) row = varies * job.units(row);
  }

  std::puts("Errors are shares of the outputs' deviation, until the last lines.");
  const auto all = linear_models(job.record);
  const double least = std::ranges::min(all, {}, &Candidate<LinearModel>::error).error;
  auto linear =
      *std::ranges::find_if(all, [&](const auto& own) { return own.error <= 1.2 * least; });
  linear = refined(best_damped(linear.model, job.record), linear.order, job.record, 20);
  std::printf("linear, order %d, on the whole record: held-out error %.3g\n", linear.order,
              linear.error);
  if (linear.order <= 4) {
    job.finish<4>(linear, all);
  } else {
    job.finish<highest_order>(linear, all);
  }
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(
      argc, argv,
      "usage: scripts/demo sysid FILE --input NAME --output NAME --test-input NAME --test-output "
      "NAME\n"
      "       scripts/demo sysid FILE --input NAME --output NAME --rows A:B --test-rows A:B\n"
      "Fits a state-space model to columns of a CSV or .npy file, and reports the root mean\n"
      "square error of its free run over a test record, after that record's first 50 rows.\n"
      "  --input, --output        a column; repeat them for several, up to 16 in all\n"
      "  --test-input, --test-output   the test's; with --test-rows or --test-file, the same by "
      "default\n"
      "  --rows, --test-rows A:B  from row A to before row B, counted from 0; either may be left "
      "out\n"
      "  --test-file FILE         by default the same\n"
      "  --by-position            columns are numbers from 0, as they always are for .npy\n"
      "  --save FILE              for the model\n"
      "  --updates N              the most for each network; 500 by default\n"
      "  --seed N",
      identify);
}
