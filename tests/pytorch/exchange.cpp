// The library's side of exchange.py: exchange MODEL FOLDER. It loads the model, and writes into the
// folder its outputs on the inputs there, and a model and a checkpoint of its own.
#include <cstdio>
#include <fusegrad/fusegrad.hpp>
#include <string>

namespace {

// Every layer that has parameters.
struct Zoo {
  fg::Embedding<5, 4> embedding;
  fg::Conv1d<2, 3, 3> conv;
  fg::TransformerEncoderLayer<4, 2, 6> encoder;
  fg::GRU<4, 3> gru;
  fg::LSTM<4, 2> lstm;
  fg::Sequential<fg::Linear<9, 7, float, false>, fg::Tanh, fg::RMSNorm<7>, fg::Linear<7, 2>> head;
  fg::Param<1> gain;
  fg::Buffer<2> offset;

  fg::Vec<2> operator()(const fg::Vec<12>& x) const {
    const auto steps = encoder(conv(fg::reshape<2, 6>(x)));
    const auto features = fg::concat(gru(steps), std::get<0>(lstm(steps)), embedding(3));
    return gain * head(features) + offset;
  }
};

void write_outputs(const std::string& path, const Zoo& zoo, const fg::Table& inputs) {
  std::vector<fg::Vec<2>> outputs;
  for (std::size_t row = 0; row < inputs.rows(); ++row) {
    fg::Vec<12> x;
    for (int i = 0; i < 12; ++i) x[i] = inputs(row, i);
    outputs.push_back(zoo(x));
  }
  fg::save_table(path, fg::rows<2>(outputs));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const std::string folder = argv[2];
  const fg::Table inputs = fg::load_table(folder + "/inputs.npy");
  Zoo zoo;
  fg::load(argv[1], zoo);
  write_outputs(folder + "/loaded.npy", zoo, inputs);

  fg::Rng rng{1};
  fg::init(zoo, rng);
  zoo.gain[0] = 3;
  fg::save(folder + "/ours.safetensors", zoo);
  write_outputs(folder + "/ours.csv", zoo, inputs);
  const fg::Adam<Zoo> adam({.lr = 0.25});
  fg::save(folder + "/run.safetensors", std::tie(zoo, adam, rng));
} catch (const fg::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
