// Reduces a table of 54 columns to 20. The whole network is saved, and its encoder is loaded alone.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/command_line.hpp"
#include "support/placement.hpp"
#include "support/plot.hpp"
#include "support/tables.hpp"

namespace {

constexpr int features = 54;
constexpr int codes = 20;
using Row = fg::Vec<features>;

template <int In, int Out>
struct Coder {
  fg::Mlp<fg::SELU, In, 40, 40, 40, Out> layers;

  constexpr auto operator()(auto x) const { return tanh(layers(x)); }
};

struct Autoencoder {
  Coder<features, codes> encoder;
  Coder<codes, features> decoder;
};

constexpr auto loss = [](const Autoencoder& net, auto x) {
  return fg::mse(net.decoder(net.encoder(x)), x);
};

// Each column is a wave across a square, so the rows lie on a surface that no flat one is near.
fg::BasicTable<double> curved_surface(fg::Rng& rng) {
  fg::BasicTable<double> table(10000, features);
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const double u = rng.uniform(-1, 1), v = rng.uniform(-1, 1);
    for (int col = 0; col < features; ++col) {
      const int wave = col / 2;
      const double frequency = 10 * std::sqrt((wave + 1.0) / 27), direction = 2.39996 * wave;
      const double phase = frequency * (u * std::cos(direction) + v * std::sin(direction));
      table(row, col) = col % 2 == 0 ? std::sin(phase) : std::cos(phase);
    }
  }
  return table;
}

// Each column is centred, and scaled to within ±0.5, where the decoder's tanh reaches easily.
std::vector<Row> scaled(const fg::BasicTable<double>& table) {
  std::vector<Row> rows(table.rows());
  for (int col = 0; col < features; ++col) {
    const auto shifted = [&](std::size_t row) { return table(row, col) - table(0, col); };
    double mean = 0, reach = 0;
    for (std::size_t i = 0; i < rows.size(); ++i)
      mean += shifted(i) / static_cast<double>(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i)
      reach = std::max(reach, std::fabs(shifted(i) - mean));
    for (std::size_t i = 0; i < rows.size() && reach > 0; ++i)
      rows[i][col] = static_cast<float>((shifted(i) - mean) / (2 * reach));
  }
  return rows;
}

using Covariance = fg::Mat<features, features>;

Covariance covariance_of(const std::vector<Row>& rows) {
  const auto count = static_cast<float>(rows.size());
  Row mean;
  for (const Row& row : rows) mean += row / count;
  Covariance covariance;
  for (const Row& row : rows) covariance += fg::outer(row - mean, row - mean) / count;
  return covariance;
}

// The share of the variance in the first principal components, each found by power iteration.
double principal_share(Covariance covariance, fg::Rng& rng) {
  const float whole = fg::trace(covariance);
  for (int component = 0; component < codes; ++component) {
    Row axis = fg::normal<features>(rng);
    Row image;
    for (int i = 0; i < 500; ++i) {
      image = covariance * axis;
      axis = image / (fg::norm(image) + 1e-30F);
    }
    covariance -= fg::outer(image, axis);
  }
  return 1 - fg::trace(covariance) / whole;
}

void autoencoder(demo::CommandLine& line) {
  fg::Rng rng{line.seed()};
  const long long steps = line.integer("--steps", 10000, 1);
  const std::vector<int> gpus = line.integers("--gpus");
  const std::string path = line.positional("FILE", "");
  line.finish();
  const demo::Policy where = demo::make_policy({.gpus = gpus});
  const auto table = path.empty() ? curved_surface(rng) : demo::finite_table(path, 10);
  if (table.cols() != features) {
    throw std::invalid_argument(path + ": the network takes 54 columns, but the table has " +
                                std::to_string(table.cols()));
  }
  const std::vector<Row> all = scaled(table);
  std::vector<Row> training, held_out;
  for (std::size_t i = 0; i < all.size(); ++i) (i % 5 == 4 ? held_out : training).push_back(all[i]);
  const Covariance covariance = covariance_of(held_out);
  const double variance = fg::trace(covariance) / features;
  if (variance == 0) throw std::invalid_argument(path + ": the held-out rows are all the same");

  auto net = demo::placed(where, fg::init<Autoencoder>(rng));
  auto adam = demo::placed(where, fg::Adam<Autoencoder>({.lr = 5e-3}));
  const auto training_rows = demo::placed(where, fg::rows<features>(training));
  const auto held_out_rows = demo::placed(where, fg::rows<features>(held_out));
  fg::CosineAnnealingLR schedule(adam, {.T_max = steps});
  fg::Batches batches(training.size(), 128, rng);
  demo::Curve curve{"held out"};
  for (long long step = 1; step <= steps; ++step) {
    fg::train_step(where, loss, net, adam, training_rows.select(batches.next()));
    schedule.step(adam);
    if (step % std::max(1LL, steps / 20) != 0 && step != steps) continue;
    const float error = fg::value(where, loss, net, held_out_rows);
    curve.add(static_cast<double>(step), 1 - error / variance);
    std::printf("step %5lld: %.4f of the held-out variance\n", step, curve.y.back());
  }
  demo::plot("autoencoder.svg", "The share of the variance that is reconstructed", "step", {curve});

  const std::string model_path = demo::output_path("autoencoder.safetensors");
  const std::string reduced_path = demo::output_path("autoencoder_reduced.npy");
  fg::save(model_path, net);
  Coder<features, codes> encoder;
  fg::load(model_path, encoder, {.prefix = "encoder"});
  fg::Table reduced(all.size(), codes);
  fg::map([](const auto& coder, auto x) { return coder(x); }, fg::rows<codes>(reduced), encoder,
          fg::rows<features>(all));
  fg::save_table(reduced_path, reduced);
  std::printf("wrote %s\nwrote %s\n", model_path.c_str(), reduced_path.c_str());
  std::printf("result: explained=%.9g pca_explained=%.9g\n", curve.y.back(),
              principal_share(covariance, rng));
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(
      argc, argv,
      "usage: scripts/demo autoencoder [FILE] [--steps N] [--gpus 0,1,...] [--seed N]\n"
      "Reduces a .npy or CSV table of 54 columns, by default a generated one, to 20.\n"
      "Every fifth row is held out; explained is the share of their variance that is kept.",
      autoencoder);
}
