// A model with its optimizer and its data, ready to be timed.
#pragma once

#include <memory>

#include "contender.hpp"
#include "models.hpp"

namespace {

template <class Model>
std::shared_ptr<Model> random_model(fg::Rng& rng) {
  auto model = std::make_shared<Model>();
  fg::init(*model, rng);
  return model;
}

// Widths are those of the loss's rows.
template <class Model, int... Widths>
bench::Run training_under(auto policy, auto loss, std::size_t batch) {
  fg::Rng rng{1};
  return [loss, model = random_model<Model>(rng), adam = fg::Adam<Model>({.lr = 1e-3}), policy,
          ... data = random_rows<Widths>(batch, rng)](int steps) mutable {
    while (steps-- > 0) fg::train_step(*policy, loss, *model, adam, data...);
  };
}

template <class Model, int... Widths>
bench::Run training(auto loss, std::size_t batch, int threads) {
  return training_under<Model, Widths...>(std::make_shared<fg::Threads>(threads), loss, batch);
}

}  // namespace
