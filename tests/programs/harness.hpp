// Runs a generated program on each back end. It reads doubles from the standard input, and writes
// each result as a line with its tag and size, and then its doubles.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <fusegrad/fusegrad.hpp>
#include <numeric>
#include <string>
#include <vector>

#define TEST_ON_GPU
#include "../support/backend.hpp"

// The batch and the step count. The reference has the same four lines.
inline constexpr int cases[][2] = {{601, 2}, {1, 3}, {2, 2}, {3, 1}, {15, 0}, {64, 1}, {77, 4}};
inline constexpr int swept = 130;
inline constexpr int length = 4;
inline constexpr int noise_seed = 7;

// On plain values, a number or an expression of parameters becomes a Vec or a Mat here.
template <class X, class A>
constexpr auto computed(const X& x, const A& value) {
  if constexpr (requires { x.tracer(); }) {
    return value;
  } else {
    return value + fg::Vec<1, typename X::value_type>{};
  }
}

// cumsum(sin(x)) * scale
struct ScaledSums {
  static constexpr auto value(auto x, auto scale) {
    return fg::stop_gradient(fg::cumsum(fg::sin(x)) * scale);
  }
  static constexpr auto derivative(auto g, auto /*y*/, auto x, auto scale) {
    const auto later = fg::sum(g) - fg::cumsum(g) + g;
    return std::tuple(later * fg::cos(x) * scale, fg::dot(later, fg::sin(x)));
  }
};

template <class T>
std::vector<T> take(std::size_t count) {
  std::vector<double> raw(count);
  if (std::fread(raw.data(), sizeof raw[0], count, stdin) != count) std::abort();
  return {raw.begin(), raw.end()};
}

// Row by row.
void for_each_element(auto& value, auto visit) {
  if constexpr (requires { value.cols(); }) {
    for (int i = 0; i < value.rows() * value.cols(); ++i)
      visit(value(i / value.cols(), i % value.cols()));
  } else if constexpr (requires { value.begin(); }) {
    for (auto& element : value) visit(element);
  } else {
    visit(value);
  }
}

template <class Value, class T>
Value plain(const std::vector<T>& from) {
  Value value;
  std::copy_n(from.begin(), value.size(), value.data());
  return value;
}

class Result {
 public:
  Result(const char* back_end, const char* kind, int batch)
      : back_end_(back_end), kind_(kind), batch_(batch) {}
  ~Result() {
    std::printf("%s:%s:%d %zu\n", back_end_, kind_, batch_, values_.size());
    std::fwrite(values_.data(), sizeof values_[0], values_.size(), stdout);
  }

  void add(const auto& value, double factor = 1) {
    for_each_element(value, [&](double element) { append(factor * element); });
  }
  void add_parts(const auto& pair) { add(std::get<0>(pair)), add(std::get<1>(pair)); }

 private:
  [[gnu::noinline]] void append(double value) { values_.push_back(value); }

  const char* back_end_;
  const char* kind_;
  int batch_;
  std::vector<double> values_;
};

// The program as a model of one flat input.
template <class P>
struct Exported {
  static constexpr int before_series = P::x_width + P::y_width + 1;
  static constexpr int inputs = before_series + length * P::s_width;

  typename P::M m;
  typename P::W w;
  fg::Vec<P::v_width, typename P::T> v;
  typename P::T c;
  int rows, n;

  constexpr auto operator()(auto flat) const {
    const auto in = fg::cast<typename P::T>(flat);
    const auto s = fg::slice<before_series, length * P::s_width>(in);
    return P::body(m, w, 0, fg::slice<0, P::x_width>(in), fg::slice<P::x_width, P::y_width>(in),
                   fg::cast<fg::Index>(in[before_series - 1]), fg::reshape<length, P::s_width>(s),
                   fg::lift(in, rows), fg::lift(in, v), fg::lift(in, c), fg::lift(in, n));
  }
};

template <class P>
class Harness {
  using T = typename P::T;
  using M = typename P::M;
  using W = typename P::W;

  struct OfSample {
    constexpr auto operator()(const M& m, const W& w, auto... rest) const {
      return P::body(m, w, rest...);
    }
    constexpr auto operator()(const std::tuple<const M&, const W&>& tied, auto... rest) const {
      return P::body(std::get<0>(tied), std::get<1>(tied), rest...);
    }
  };

  struct Keeping {
    constexpr auto operator()(const auto&... all) const {
      const auto [loss, rest] = OfSample{}(all...);
      return std::tuple(loss, rest, fg::concat(loss, rest));
    }
  };

  // The loss and the other outputs, and then the loss's slope by x and v in one direction.
  struct Forward {
    constexpr auto operator()(const M& m, const W& w, auto noise, auto x, auto y, auto k, auto s,
                              auto rows, auto v, auto c, auto n) const {
      const auto joined = [&](auto point) {
        const auto [loss, rest] = P::body(m, w, noise, fg::slice<0, P::x_width>(point), y, k, s,
                                          rows, fg::slice<P::x_width, P::v_width>(point), c, n);
        return fg::concat(loss, rest);
      };
      const auto [value, tangent] = fg::jvp(joined, fg::concat(x, v), fg::cos(fg::concat(x, v)));
      return fg::concat(value, tangent[0]);
    }
  };

 public:
  Harness() {
    P::each(m_, w_, [](auto& array) {
      const std::vector<T> values = take<T>(array.size());
      for_each_element(array, [next = values.begin()](T& element) mutable { element = *next++; });
    });
    v_ = plain<decltype(v_)>(take<T>(P::v_width));
    c_ = take<T>(1)[0];
    xs_ = take<T>(most * P::x_width);
    ys_ = take<T>(most * P::y_width);
    ss_ = take<T>(most * length * P::s_width);
    ks_ = take<fg::Index>(most);
    std::iota(in_order_.begin(), in_order_.end(), 0);
  }

  void run(const char* header) {
    for (const auto& [batch, n] : cases) {
      run_batch(batch, n);
      if (batch == 1) run_one(n, header);
    }
    Result losses("batch", "sizes", swept);
    for (int batch = 1; batch <= swept; ++batch) losses.add(loss_of(batch, cases[0][1]));
  }

 private:
  static constexpr std::size_t most = cases[0][0];

  // `mean` and `gradient` stand for fg::value and fg::value_and_grad on some back end.
  void report(const char* name, int batch, auto mean, auto gradient, const auto&... arguments) {
    fg::Rng rng{noise_seed};
    const auto add = [&](const auto& means, M& m, W& w) {
      Result(name, "mean", batch).add_parts(means);
      Result slopes(name, "grad", batch);
      P::each_trained(m, w, [&](const auto& array) { slopes.add(array); });
    };
    if constexpr (!P::train) {
      Result(name, "mean", batch).add_parts(mean(OfSample{}, m_, w_, rng, arguments...));
    } else if constexpr (P::tied) {
      auto [means, slopes] = gradient(OfSample{}, std::tie(m_, w_), rng, arguments...);
      add(means, std::get<0>(slopes), std::get<1>(slopes));
    } else {
      auto [means, slopes] = gradient(OfSample{}, m_, w_, rng, arguments...);
      add(means, slopes, w_);
    }
  }

  void report_on(const auto& policy, const char* name, int batch, const auto&... arguments) {
    report(
        name, batch, [&](auto&&... all) { return fg::value(policy, all...); },
        [&](auto&&... all) { return fg::value_and_grad(policy, all...); }, arguments...);
  }

  void report_on_gpu(const auto& policy, const char* name, int batch, const auto&... arguments) {
    report(
        name, batch,
        [&](auto f, auto&&... all) {
          return fg::to_host(fg::value(policy, f, run::moved(all)...));
        },
        [&](auto f, const auto& model, auto&&... all) {
          const auto [means, slopes] =
              fg::value_and_grad(policy, f, fg::to_device(run::gpu(), model), run::moved(all)...);
          return std::pair(fg::to_host(means), fg::to_host(slopes));
        },
        arguments...);
  }

  auto views(int batch) const {
    return std::tuple(
        fg::rows<P::x_width>(xs_.data(), batch),
        fg::rows<P::y_width>(ys_).select(std::span(in_order_).first(batch)),
        fg::rows<1>(ks_.data(), batch),
        fg::series<P::s_width>(std::span(ss_).first(batch * length * P::s_width), length));
  }

  // By the kernels that `report` has compiled.
  double loss_of(int batch, const int n) {
    const auto [x, y, k, s] = views(batch);
    fg::Rng rng{noise_seed};
    if constexpr (!P::train) {
      return std::get<0>(fg::value(alone_, OfSample{}, m_, w_, rng, x, y, k, s, length, v_, c_, n));
    } else if constexpr (P::tied) {
      return std::get<0>(fg::value_and_grad(alone_, OfSample{}, std::tie(m_, w_), rng, x, y, k, s,
                                            length, v_, c_, n)
                             .value);
    } else {
      return std::get<0>(
          fg::value_and_grad(alone_, OfSample{}, m_, w_, rng, x, y, k, s, length, v_, c_, n).value);
    }
  }

  void run_batch(int batch, int n) {
    const auto [x, y, k, s] = views(batch);
    for (const fg::Threads* pool : {&alone_, &pool_})
      report_on(*pool, pool == &alone_ ? "batch" : "threads", batch, x, y, k, s, length, v_, c_, n);
    if (FG_CHOOSES && !FG_BUILT_FOR_AVX2 &&
        batch < 100) {  // Without AVX2, even an optimised build interprets its plans.
      fg::limit_instruction_set(fg::InstructionSet::sse2);
      report_on(alone_, "sse2", batch, x, y, k, s, length, v_, c_, n);
      fg::limit_instruction_set(fg::InstructionSet::amx);
    }
    if constexpr (P::unfused)
      report_on(fg::Unfused{}, "unfused", batch, x, y, k, s, length, v_, c_, n);
    if constexpr (P::bfloat16)
      report_on(fg::Bfloat16{pool_}, "bfloat16", batch, x, y, k, s, length, v_, c_, n);
    if constexpr (P::bfloat16_gpu) {
      if (batch == 77)
        report_on_gpu(fg::Bfloat16{run::gpu()}, "bfloat16_gpu", batch, x, y, k, s, length, v_, c_,
                      n);
    }
    if constexpr (P::forward) {
      std::vector<T> out(batch * (P::outputs + 1));
      fg::map(pool_, Forward{}, fg::rows<P::outputs + 1>(out), m_, w_, fg::Rng{noise_seed}, x, y, k,
              s, length, v_, c_, n);
      Result("forward", "each", batch).add(out);
    }
    if constexpr (P::into) {
      std::vector<T> out(batch * P::outputs);
      report(
          "into", batch,
          [&](auto /*f*/, auto&&... all) { return fg::value(pool_, Keeping{}, all...); },
          [&](auto /*f*/, auto&&... all) { return fg::value_and_grad(pool_, Keeping{}, all...); },
          x, y, k, s, length, v_, c_, n, fg::into(fg::rows<P::outputs>(out)));
      Result("into", "rows", batch).add(out);
    }
    if constexpr (P::by_model) {
      if (batch < 100) run_jacobian(batch, x, y, k, s, length, v_, c_, n);
    }
    if constexpr (P::gpu) {  // The host takes long over a GPU's threads.
      if (batch == 15 || batch == 77)
        report_on_gpu(run::gpu(), "gpu", batch, x, y, k, s, length, v_, c_, n);
    }
  }

  // The slopes of the loss and of the other outputs' sum, with the values 1 and 0.
  struct Residuals {
    constexpr auto operator()(const auto&... all) const {
      const auto [loss, rest] = OfSample{}(all...);
      const auto both = fg::concat(loss, fg::sum(rest));
      const auto zeros = both - fg::stop_gradient(both);
      return fg::concat(zeros[0] + 1, zeros[1]);
    }
  };

  // Least squares must sum the products of the columns of this Jacobian and of the residuals.
  template <class Model, class... A>
  void check_normal_equations(const auto& table, Model& model, A&&... arguments) {
    fg::kit::NormalEquations sums;
    fg::kit::normal_equations_into(pool_, sums, {}, Residuals{}, model, arguments...);
    std::vector<std::size_t> stored = fg::kit::storage_order<Model>();
    stored.push_back(table.cols());
    const auto size = [&](std::size_t i) { return 1 + std::sqrt(sums.hessian(i, i)); };
    const auto at = [&](std::size_t row, std::size_t column) -> double {
      return column < table.cols() ? table(row, column) : row % 2 == 0;
    };
    for (std::size_t i = 0; i < stored.size(); ++i) {
      for (std::size_t j = 0; j <= i; ++j) {
        double expected = 0;
        for (std::size_t row = 0; row < table.rows(); ++row) expected += at(row, i) * at(row, j);
        const double scale = size(stored[i]) * size(stored[j]);
        if (std::abs(sums.hessian(stored[i], stored[j]) - expected) < 1e-4 * scale) continue;
        std::fprintf(stderr, "the normal equations are wrong at %zu, %zu\n", i, j);
        std::abort();
      }
    }
  }

  // The mean of the loss's rows of the Jacobian is its gradient.
  void run_jacobian(int batch, const auto&... arguments) {
    M m;
    W w;
    const auto take_mean = [&](auto&& model, auto&& given, const auto&... fixed) {
      const auto table =
          fg::jacobian(Residuals{}, given, fixed..., fg::Rng{noise_seed}, arguments...);
      check_normal_equations(table, given, fixed..., fg::Rng{noise_seed}, arguments...);
      std::vector<double> mean(table.cols());
      for (std::size_t i = 0; i < table.size(); ++i)
        mean[i % table.cols()] +=
            i / table.cols() % 2 == 0 ? table.data()[i] / static_cast<double>(batch) : 0;
      fg::vector_to_parameters(mean, model);
    };
    if constexpr (P::tied) {
      take_mean(std::tie(m, w), std::tie(m_, w_));
    } else {
      take_mean(m, m_, w_);
    }
    Result slopes("by_model", "grad", batch);
    P::each_trained(m, w, [&](const auto& array) { slopes.add(array); });
  }

  void run_one(int n, const char* header) {
    const auto x = plain<fg::Vec<P::x_width, T>>(xs_);
    const auto y = plain<fg::Vec<P::y_width, T>>(ys_);
    const auto s = plain<fg::Mat<length, P::s_width, T>>(ss_);
    if constexpr (P::one) report_on(alone_, "one", 1, x, y, ks_[0], s, length, v_, c_, n);
    if constexpr (P::plain)
      Result("plain", "mean", 1).add_parts(P::body(m_, w_, 0, x, y, ks_[0], s, length, v_, c_, n));
    if constexpr (P::exported)
      fg::export_c<Exported<P>::inputs>(header, "program", Exported<P>{m_, w_, v_, c_, length, n});
    if constexpr (P::onnx) {
      try {
        fg::export_onnx<Exported<P>::inputs>(header + std::string(".onnx"),
                                             Exported<P>{m_, w_, v_, c_, length, n});
      } catch (const fg::Error& error) {  // It has no linear algebra, and no solver's loop.
        const std::string said = error.what();
        if (said.find("solve, inverse") == said.npos && said.find("odeint") == said.npos) throw;
      }
    }
  }

  M m_;
  W w_;
  fg::Vec<P::v_width, T> v_;
  T c_;
  std::vector<T> xs_, ys_, ss_;
  std::vector<fg::Index> ks_, in_order_ = std::vector<fg::Index>(most);
  fg::Threads alone_{1}, pool_{3};
};

template <class P>
void run_arrays() {
  using T = typename P::T;
  std::vector<T> values[3], slopes[3];
  for (int i = 0; i < 3; ++i) values[i] = take<T>(P::shapes[i][0] * P::shapes[i][1]);
  const auto array = [&](int i) {
    slopes[i].assign(values[i].size(), 99);
    return fg::array(values[i], {P::shapes[i][0], P::shapes[i][1]}).grad_into(slopes[i]);
  };
  const auto report = [&](const char* name, T mean) {
    Result(name, "mean", 0).add(mean);
    Result all(name, "grad", 0);
    for (const auto& each : slopes) all.add(each, static_cast<double>(each.size()));
  };
  const auto f = [](const auto&... arrays) { return P::body(arrays...); };
  report("batch", fg::value_and_grad(fg::Threads{1}, f, array(0), array(1), array(2)));
  report("threads", fg::value_and_grad(fg::Threads{3}, f, array(0), array(1), array(2)));
  if constexpr (P::unfused)
    report("unfused", fg::value_and_grad(fg::Unfused{}, f(array(0), array(1), array(2))));
}

template <class P>
void run_program(const char* header) {
  if constexpr (requires { P::shapes; }) {
    run_arrays<P>();
  } else {
    std::make_unique<Harness<P>>()->run(header);
  }
}
