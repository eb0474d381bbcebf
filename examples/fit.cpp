// Regression on a table. Widths are compile-time constants, so scripts/demo builds this file for
// the table's shape.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fusegrad/fusegrad.hpp>
#include <memory>
#include <vector>

#include "fit_request.hpp"
#include "support/placement.hpp"
#include "support/plot.hpp"

#if !defined(FIT_INPUTS)  // scripts/demo sets both from the table.
#define FIT_INPUTS 3
#define FIT_OUTPUTS 1
#endif

namespace {

constexpr int inputs = FIT_INPUTS;
constexpr int outputs = FIT_OUTPUTS;

struct Net {
  fg::Linear<inputs, 64> fc1;
  fg::Linear<64, 64> fc2;
  fg::Linear<64, outputs> head;

  constexpr auto operator()(auto x) const { return head(tanh(fc2(tanh(fc1(x))))); }
};

constexpr auto loss = [](const Net& net, auto x, auto y) { return fg::mse(net(x), y); };

// Gives each column a mean of 0 and a deviation of 1 on the training rows.
fg::Table standardised(const fg::BasicTable<double>& raw,
                       const std::vector<std::size_t>& training) {
  fg::Table table(raw.rows(), raw.cols());
  const auto count = static_cast<double>(training.size());
  for (std::size_t col = 0; col < raw.cols(); ++col) {
    const double origin = raw(0, col);  // so that a constant column sums to exactly 0
    double mean = 0;
    double variance = 0;
    for (const std::size_t row : training) mean += (raw(row, col) - origin) / count;
    for (const std::size_t row : training)
      variance += fg::square(raw(row, col) - origin - mean) / count;
    const double deviation = variance > 0 ? std::sqrt(variance) : 1;
    for (std::size_t row = 0; row < raw.rows(); ++row) {
      table(row, col) = static_cast<float>((raw(row, col) - origin - mean) / deviation);
    }
  }
  return table;
}

void fit(demo::CommandLine& line) {
  const FitRequest request(line);
  if (request.inputs() != inputs || request.outputs != outputs) {
    throw std::invalid_argument("this program was built for another shape; run scripts/demo fit");
  }
  std::vector<std::size_t> training, held_out;
  for (std::size_t row = 0; row < request.table.rows(); ++row)
    (row % 5 == 4 ? held_out : training).push_back(row);

  // Views copy nothing: they choose columns and rows of the table.
  const fg::Table table = standardised(request.table, training);
  const demo::Policy where = demo::make_policy({.gpus = demo::first_gpu_if(request.gpu)});
  const auto all = demo::placed(where, fg::rows<inputs + outputs>(table));
  const auto x = all.columns<0, inputs>();
  const auto y = all.columns<inputs, outputs>();

  fg::Rng rng{request.seed};
  const auto start = std::make_unique<Net>();  // A wide table makes a model too big for the stack.
  fg::init(*start, rng);
  auto&& net = demo::placed(where, *start);
  auto adam = demo::placed(where, fg::Adam<Net>({.lr = 1e-3}));
  fg::Batches batches(training.size(), 128, rng);
  const auto error_on = [&](const auto& rows) -> float {
    return fg::value(where, loss, net, x.select(rows), y.select(rows));
  };

  demo::Curve train_curve{"training"}, test_curve{"held out"};
  std::vector<std::size_t> batch;
  for (long long epoch = 1; epoch <= request.epochs; ++epoch) {
    double total = 0;
    for (std::size_t i = 0; i < batches.per_epoch(); ++i) {
      batch.clear();
      for (const fg::Index index : batches.next()) batch.push_back(training[index]);
      total += fg::train_step(where, loss, net, adam, x.select(batch), y.select(batch));
    }
    const double train_error = total / static_cast<double>(batches.per_epoch());
    const double test_error = error_on(held_out);
    train_curve.y.push_back(std::log10(train_error));
    test_curve.y.push_back(std::log10(test_error));
    if (epoch % std::max(1LL, request.epochs / 10) == 0) {
      std::printf("epoch %3lld: training %.4f, held out %.4f\n", epoch, train_error, test_error);
    }
  }
  demo::plot("fit_error.svg", "log10 of the mean squared error", "epoch",
             {train_curve, test_curve});
  std::printf("result: test_mse=%.9g train_mse=%.9g\n", error_on(held_out), error_on(training));
}

}  // namespace

int main(int argc, char** argv) { return demo::run(argc, argv, fit_usage, fit); }
