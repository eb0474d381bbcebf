// Optimizers against PyTorch (see reference/generate.py), and updates that must be refused.
#include "support/check.hpp"

namespace {

template <int Rows, int Cols, class T>
fg::Mat<Rows, Cols, T> pattern(double rate) {
  fg::Mat<Rows, Cols, T> m;
  for (int i = 0; i < Rows * Cols; ++i) m.data()[i] = static_cast<T>(std::sin(rate * (1 + i)));
  return m;
}

constexpr auto loss = [](const auto& layer, auto x, auto y) { return mse(tanh(layer(x)), y); };

template <class T, class Optimizer>
double error_against_pytorch(const char* column, Optimizer optimizer, double max_norm = 0) {
  fg::Linear<4, 3, T> layer;
  layer.weight = pattern<3, 4, T>(1);
  layer.bias = pattern<1, 3, T>(2).at(0);
  const auto x = fg::rows<4>(pattern<5, 4, T>(3));
  const auto y = fg::rows<3>(pattern<5, 3, T>(4));
  for (int step = 0; step < 12; ++step) {
    if (step == 6) optimizer.options.lr /= 2;
    if (max_norm == 0) {
      run::train_step(loss, layer, optimizer, x, y);
    } else {
      auto [value, gradient] = run::value_and_grad(loss, layer, x, y);
      fg::clip_grad_norm(gradient, max_norm);
      optimizer.step(layer, gradient);
    }
  }
  std::vector<double> got;
  for (int i = 0; i < 12; ++i) got.push_back(layer.weight(i / 4, i % 4));
  got.insert(got.end(), layer.bias.begin(), layer.bias.end());
  const auto expected =
      fg::load_table<double>(TEST_REFERENCE_DIR "/optimizers.csv", {.columns = {column}});
  return test::largest_error(got, {expected.data(), expected.data() + expected.size()});
}

struct Two {
  fg::Param<19> first;
  fg::Param<3, double> second;
};

}  // namespace

TEST_CASE_TEMPLATE("optimizers follow PyTorch", T, float, double) {
  using Adam = fg::Adam<fg::Linear<4, 3, T>>;
  using SGD = fg::SGD<fg::Linear<4, 3, T>>;
  constexpr double limit = test::tolerance<T> / 10;
  CHECK(error_against_pytorch<T>("adam_default", Adam{}) < limit);
  CHECK(error_against_pytorch<T>(
            "adam_options",
            Adam({.lr = 0.05, .betas = {0.8, 0.9}, .eps = 1e-3, .weight_decay = 0.1})) < limit);
  CHECK(error_against_pytorch<T>("sgd_default", SGD{}) < limit);
  CHECK(error_against_pytorch<T>(
            "sgd_momentum",
            SGD({.lr = 0.1, .momentum = 0.9, .dampening = 0.25, .weight_decay = 0.01})) < limit);
  CHECK(error_against_pytorch<T>("sgd_nesterov",
                                 SGD({.lr = 0.1, .momentum = 0.8, .nesterov = true})) < limit);
  CHECK(error_against_pytorch<T>("sgd_clipped", SGD({.lr = 0.1, .momentum = 0.5}), 0.6) < limit);
}

TEST_CASE("a gradient that is not finite changes neither the model nor the optimizer") {
  fg::Rng rng{1};
  Two model, good;
  test::randomise(good, rng);
  fg::Adam<Two> adam;
  adam.step(model, good);
  Two twin = model;
  fg::Adam<Two> untouched = adam;

  for (const double poison : {test::nan, test::infinity, -test::infinity}) {
    for (int at = 0; at < 22; ++at) {
      Two bad = good;
      if (at < 19) bad.first[at] = static_cast<float>(poison);
      if (at >= 19) bad.second[at - 19] = poison;
      fg::clip_grad_norm(bad, 1);
      adam.options.skip_non_finite = false;
      CHECK_FAILS(adam.step(model, bad), at < 19 ? "in first)" : "in second)");
      adam.options.skip_non_finite = true;
      CHECK_FALSE(adam.step(model, bad));
    }
  }
  const auto root = [](const Two& m) { return sum(sqrt(m.first - 5)); };
  CHECK(std::isnan(run::train_step(root, model, adam)));
  CHECK_FAILS(run::train_step(root, twin, untouched), "not finite");

  test::randomise(good, rng);
  CHECK(adam.step(model, good));
  untouched.step(twin, good);
  CHECK(adam.steps() == 2);
  CHECK(test::flat(model) == test::flat(twin));
}

TEST_CASE("bad options are refused before anything changes") {
  using V = fg::Vec<1>;
  V x{1};
  CHECK_FAILS(fg::Adam<V>({.lr = -1}).step(x, V{1}),
              "lr must be finite and not negative, but is -1");
  CHECK_FAILS(fg::Adam<V>({.lr = test::nan}).step(x, V{1}), "lr must be finite");
  CHECK_FAILS(fg::Adam<V>({.betas = {0.9, 1}}).step(x, V{1}),
              "betas[1] must be at least 0 and below 1");
  CHECK_FAILS(fg::SGD<V>({.nesterov = true}).step(x, V{1}), "nesterov needs a momentum");
  CHECK_FAILS(fg::clip_grad_norm(x, -1), "must not be negative");
  CHECK(x[0] == 1);
}

TEST_CASE("moments start at zero, whatever the model's defaults") {
  struct Scale {
    fg::Param<1> gain{5};
  };
  Scale scale;
  fg::SGD<Scale>({.lr = 1, .momentum = 0.9}).step(scale, Scale{{1}});
  CHECK(scale.gain[0] == 4);
}

TEST_CASE("clip_grad_norm returns the norm, and survives squares that overflow float") {
  fg::Vec<2> small{3, 4};
  CHECK(fg::clip_grad_norm(small, 10) == 5);
  CHECK(small == fg::Vec<2>{3, 4});
  fg::Vec<2> huge{3e30F, 4e30F};
  CHECK(fg::clip_grad_norm(huge, 1) == test::near(5e30));
  CHECK(huge[1] == test::near(0.8));
}

namespace {

// Its gradient is the second argument.
constexpr auto tilted = [](auto weights, auto slopes) { return dot(weights, slopes); };
using Pair = fg::Vec<2>;

void check_refused(auto optimizer, float slope, const char* cause) {
  Pair weights{0, 1};
  CHECK_FAILS(run::train_step(tilted, weights, optimizer, Pair{1, slope}), cause);
  optimizer.options.skip_non_finite = true;
  run::train_step(tilted, weights, optimizer, Pair{1, slope});
  CHECK(weights == Pair{0, 1});
  CHECK(optimizer.steps() == 0);
  run::train_step(tilted, weights, optimizer, Pair{1, 1});
  CHECK(weights[1] == test::near(weights[0] + 1));
  CHECK(weights[1] < 1);
}

}  // namespace

TEST_CASE("an update that would overflow, or divide by a lost moment, changes nothing") {
  check_refused(fg::Adam<Pair>{}, 1e23F, "moments is not finite");
  check_refused(fg::Adam<Pair>({.eps = 0}), 0, "moments is not finite");
  check_refused(fg::Adam<Pair>({.eps = 1e-20}), 1e-18F, "too small to be squared");
  check_refused(fg::RMSprop<Pair>({.centered = true}), 1e22F, "moments is not finite");
  check_refused(fg::RMSprop<Pair>({.eps = 1e-30}), 1e-20F, "too small to be squared");
  check_refused(fg::SGD<Pair>({.lr = 10}), 1e38F, "moments is not finite");
}

TEST_CASE("large gradients and a tiny eps are no reason to refuse") {
  Pair weights{1, 1};
  fg::Adam<Pair> adam({.lr = 0.25, .eps = 1e-37});
  run::train_step(tilted, weights, adam, Pair{1e15F, 0});
  CHECK(test::largest_error(test::flat(weights), {0.75, 1}) < 1e-6);
}

TEST_CASE("a moment or a weight that is already huge stops an ordinary step") {
  Pair weights{};
  fg::SGD<Pair> sgd({.lr = 0, .momentum = 1});
  sgd.step(weights, Pair{3e38F, 0});
  sgd.options.lr = 2;
  CHECK_FAILS(sgd.step(weights, Pair{1, 1}), "not finite");
  weights[0] = 1e30F;
  CHECK_FAILS(fg::Adam<Pair>({.weight_decay = 1}).step(weights, Pair{1, 1}), "not finite");
}

TEST_CASE("SGD does not dampen the first gradient that meets a momentum") {
  Pair weights{};
  fg::SGD<Pair> sgd({.lr = 1, .dampening = 0.5});
  run::train_step(tilted, weights, sgd, Pair{1, 0});
  sgd.options.momentum = 0.25;
  for (int step = 0; step < 2; ++step) run::train_step(tilted, weights, sgd, Pair{1, 0});
  CHECK(weights[0] == -1 - 1 - 0.75);
}

TEST_CASE("centered RMSprop's variance does not cancel to 0") {
  Pair weights{};
  fg::RMSprop<Pair> rmsprop({.lr = 1, .alpha = 0, .centered = true});
  rmsprop.step(weights, Pair{3, 0});
  CHECK(weights[0] == test::near(-1 / std::sqrt(0x1p-23), 1e-4));
}

TEST_CASE("a gradient is clipped even if its squares overflow") {
  for (const double unit : {1e160, 4e307}) {
    fg::Vec<2, double> gradient{3 * unit, 4 * unit};
    CHECK(fg::clip_grad_norm(gradient, 1) >= 4.999 * unit);
    CHECK(test::largest_error(test::flat(gradient), {0.6, 0.8}) < 1e-12);
  }
  CHECK(fg::clip_grad_norm(fg::Vec<2, double>{3e-200, 4e-200}, 1) / 1e-200 == test::near(5));
}
