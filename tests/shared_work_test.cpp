// Work on parameters alone, which a batch or a scan differentiates once: against differences of
// plain C++, and closed forms.
#include "support/check.hpp"

using test::flat;
using test::largest_error;
using test::near;

namespace {

constexpr int n = 8;
using Row = fg::Vec<n, double>;

struct Layer {
  fg::ParamMat<n, n, double> w;
  fg::Param<n, double> b;
  fg::Param<2, double> unread;
};

struct Problem {
  fg::Rng rng{3};
  Layer layer;
  std::vector<Row> data{21};

  Problem() {
    test::randomise(layer, rng);
    for (Row& row : data) row = fg::uniform<n, double>(rng) - 0.5;
  }

  // f must also run on plain values, which build no graph.
  void check(auto f) const {
    for (const std::size_t count : {std::size_t{2}, data.size()}) {
      const auto plain_mean = [&](const Layer& at) {
        double total = 0;
        for (std::size_t i = 0; i < count; ++i) total += f(at, data[i]);
        return total / static_cast<double>(count);
      };
      const auto [value, gradient] =
          run::value_and_grad(f, layer, fg::rows<n>(data[0].data(), count));
      CHECK(value == near(plain_mean(layer), 1e-12));
      CHECK(largest_error(flat(gradient), test::finite_differences(layer, plain_mean)) < 1e-7);
    }
  }

  // The arithmetic that is repeated for each sample or tile.
  std::size_t repeated_flops(auto f) const {
    std::size_t flops = 0;
    for (const auto& kernel : fg::plan_of(f, layer, fg::rows<n>(data)).kernels)
      flops += kernel.runs == "once" ? 0 : kernel.flops;
    return flops;
  }
};

constexpr auto plain_layer = [](const Layer& m, auto x) { return sum(tanh(m.w * x)); };

constexpr auto exponential = [](const Layer& m, auto x) {
  return sum(tanh(matrix_exp(0.5 * fg::lift(x, m.w)) * x));
};

constexpr auto weight_norm = [](const Layer& m, auto x) {
  const auto w = fg::lift(x, m.w);
  return sum(tanh(mul(w, fg::as_columns<n>(m.b / sqrt(fg::sum<1>(square(w))))) * x));
};

struct Clip {
  static constexpr auto value(auto x) { return x; }
  static constexpr auto derivative(auto g, auto /*y*/, auto /*x*/) { return clamp(g, -1, 1); }
};

}  // namespace

TEST_CASE_FIXTURE(Problem, "a matrix that is made from parameters costs a sample what they would") {
  check(exponential);
  check(weight_norm);
  CHECK(repeated_flops(exponential) <= repeated_flops(plain_layer) + 1);  // It checks its loop.
  CHECK(repeated_flops(weight_norm) == repeated_flops(plain_layer));
}

TEST_CASE_FIXTURE(Problem, "parameters that are read both directly and through shared work") {
  check([](const Layer& m, auto x) {
    const auto w = fg::lift(x, m.w);
    const auto gram = w * transpose(w) + fg::eye<n, double>();
    const auto h = tanh(m.w * x + exp(fg::lift(x, m.b))) + m.b;
    const auto corner = fg::reshape<2, 4>(fg::slice<3, 8>(fg::flatten(gram)));
    return dot(solve(gram, h), x) + sum(corner * fg::slice<0, 4>(h)) + logdet(gram) +
           gram(1, 2) * x[0];
  });
}

TEST_CASE_FIXTURE(Problem, "a step has the same noise, samples and further outputs") {
  const auto noisy = [](const Layer& m, auto s, auto noise) {
    const auto draw = fg::uniform<1>(noise);
    return std::tuple(draw * sum(exp(fg::lift(draw, m.w)).at(s.length() - 1) * s.at(0)), draw,
                      fg::cast<float>(s.at(0)));
  };
  const auto chosen = fg::series<n>(data, 3).select({4, 4, 4});
  const Layer start = layer;
  fg::SGD<Layer> sgd({.lr = 1});
  fg::Rng noise{5};
  const auto [loss, draw, first] = run::train_step(noisy, layer, sgd, chosen, noise);
  CHECK(noise.counter == 1);
  for (int i = 0; i < n; ++i) {
    CHECK(first[i] == near(data[12][i]));
    CHECK(start.w(2, i) - layer.w(2, i) == near(draw * std::exp(start.w(2, i)) * data[12][i]));
    CHECK(layer.w(1, i) == start.w(1, i));
  }
}

TEST_CASE_FIXTURE(Problem, "a row of shared work that every sample rejects may be NaN") {
  for (double& weight : layer.w.values) weight = std::fabs(weight) + 0.1;
  layer.w(0, 3) = -1;
  const auto guarded = [](const Layer& m, auto x, auto taken) {
    return sum(where(taken, sqrt(fg::lift(x, m.w)) * (x + m.b), 0));
  };
  Row taken{0, 1, 1, 1, 1, 1, 1, 1};
  const auto one = fg::rows<n>(data[0].data(), 1);
  const Layer slopes = run::value_and_grad(guarded, layer, one, taken).gradient;
  for (int j = 0; j < n; ++j) {
    double column = 0;
    for (int i = 1; i < n; ++i) column += std::sqrt(layer.w(i, j));
    CHECK(slopes.b[j] == near(column));
    CHECK(slopes.w(0, j) == 0);
    CHECK(slopes.w(1, j) == near(0.5 * (data[0][j] + layer.b[j]) / std::sqrt(layer.w(1, j))));
  }
  taken[0] = 1;
  CHECK(std::isnan(run::value_and_grad(guarded, layer, one, taken).gradient.b[3]));
}

TEST_CASE("a rule that clips still sees each sample's adjoint") {
  const auto clipped = [](auto p, auto x) { return dot(fg::custom_vjp<Clip>(exp(p)), x); };
  const std::vector<Row> data{Row{} + 10, Row{} - 0.5};
  CHECK(run::value_and_grad(clipped, Row{}, fg::rows<n>(data)).gradient[0] == near((1 - 0.5) / 2));
}

TEST_CASE_FIXTURE(Problem, "a loop that a scan's steps share leaves the scan") {
  constexpr auto own_period = [](const Layer& m, auto x) {
    const auto step = [&](auto s, auto /*t*/) { return matrix_exp(x[0] * fg::lift(x, m.w)) * s; };
    return sum(square(fg::scan(3, x, step)));
  };
  check(own_period);
  const fg::Plan plan = fg::plan_of(own_period, layer, data[0]);
  CHECK(std::ranges::max(plan.kernels, {}, &fg::Plan::Kernel::loop_depth).loop_depth == 1);

  const auto triangle = [](auto a, auto steps) {
    const auto power = [&] { return fg::scan(steps - 1, a, [&](auto p, auto) { return p * a; }); };
    return fg::scan(steps, a, [&](auto total, auto /*t*/) { return total + power(); });
  };
  CHECK(run::value_and_grad(triangle, fg::Vec<1>{2}, 3).gradient[0] == 1 + 3 * 3 * 4);
  CHECK(run::value_and_grad(triangle, fg::Vec<1>{2}, 0).value == 2);
}

TEST_CASE_FIXTURE(Problem, "a tile goes back once through what a scan's samples share") {
  const auto filter = [](const Layer& m, auto x) {
    const auto a = 0.4 * fg::lift(x, m.w);
    const auto step = [&](auto state, auto t) {
      const auto& [mean, covariance] = state;
      const auto spread = covariance + fg::eye<n, double>();
      const auto gain = transpose(solve(spread, covariance)) * (1 + m.b[t]);
      return std::tuple(a * (mean + gain * (x - mean)),
                        a * (covariance - gain * covariance) * transpose(a));
    };
    return sum(square(std::get<0>(fg::scan(4, std::tuple(0 * x, a * transpose(a)), step))));
  };
  data.resize(70, data[1]);
  check(filter);
  std::size_t per_sample = 0;
  for (const auto& kernel : fg::plan_of(filter, layer, fg::rows<n>(data)).kernels)
    per_sample += kernel.runs == "each sample" ? kernel.flops : 0;
  CHECK(per_sample < 2 * n * n * n);  // one product of matrices
}

#if !defined(TEST_ON_GPU)

TEST_CASE_FIXTURE(Problem, "threads and an unfused call") {
  data.resize(3000, data[0]);
  const auto alone = flat(fg::value_and_grad(exponential, layer, fg::rows<n>(data)).gradient);
  const auto on = [&](const auto& policy) {
    return flat(fg::value_and_grad(policy, exponential, layer, fg::rows<n>(data)).gradient);
  };
  CHECK(on(fg::Threads(3)) == alone);
  CHECK(largest_error(on(fg::Unfused{}), alone) < 1e-12);
}

TEST_CASE_FIXTURE(Problem, "an error on the way back leaves the gradient as it was") {
  const auto volume = [](const Layer& m, auto x) { return det(fg::lift(x, m.w)) * dot(m.b, x); };
  Layer gradient = layer;
  const auto before = flat(gradient);
  layer.w = {};
  CHECK_FAILS(fg::value_and_grad_into(gradient, volume, layer, fg::rows<n>(data)), "singular");
  CHECK(flat(gradient) == before);
}

TEST_CASE("a Jacobian by a model goes through shared work once") {
  struct Plant {
    fg::Param<3, double> angles;
  };
  constexpr auto turned = [](const Plant& p, auto x) {
    auto a = fg::lift(x, p.angles);
    for (int i = 0; i < 6; ++i) a = sin(a + sum(a));
    return a[0] * x + a[1] * square(x) + matrix_exp(fg::diag(a))(2, 2);
  };
  const Plant plant{{0.1, -0.2, 0.3}};
  const std::vector<fg::Vec<1, double>> xs{{0.5}, {-1.5}, {2}, {3}, {4}, {5}, {6}};
  const auto rows = fg::jacobian(turned, plant, fg::rows<1>(xs));
  for (std::size_t i = 0; i < xs.size(); ++i) {
    const auto value = [&](const Plant& at) { return turned(at, xs[i])[0]; };
    CHECK(largest_error({rows(i, 0), rows(i, 1), rows(i, 2)},
                        test::finite_differences(plant, value)) < 1e-6);
  }
}

#endif
