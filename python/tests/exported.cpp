// Exports models as ONNX into the present folder. Beside each, NAME.txt has a line for each of a
// few samples: the inputs, and what the library gives for them.
#include <cstdio>
#include <fstream>
#include <fusegrad/fusegrad.hpp>
#include <iomanip>

namespace {

template <class T, int... Width, class Model>
void write_samples(const std::string& name, const Model& model) {
  std::ofstream file(name + ".txt");
  const auto write = [&](const auto&... values) {
    (std::for_each(values.values, values.values + values.width,
                   [&](auto number) { file << std::setprecision(17) << +number << ' '; }),
     ...);
  };
  fg::Rng rng{2};
  for (int sample = 0; sample < 5; ++sample, file << '\n') {
    const std::tuple inputs{fg::normal<Width, T>(rng)...};
    const auto call = [](const Model& net, auto... x) { return net(x...); };
    const auto results =
        std::apply([&](const auto&... x) { return fg::eval(call, model, x...); }, inputs);
    std::apply(write, inputs);
    if constexpr (requires { results.data(); }) {
      write(results);
    } else {
      std::apply(write, results);
    }
  }
}

template <int Width, class T = float, class Model>
void add(const std::string& name, Model model) {
  fg::Rng rng{1};
  fg::init(model, rng);
  fg::export_onnx<Width>(name + ".onnx", model);
  write_samples<T, Width>(name, model);
}

struct Actor {
  fg::RunningNorm<5> norm;
  fg::Linear<5, 16> größe;
  fg::LayerNorm<16> middle;
  fg::Linear<16, 3> head;

  constexpr auto operator()(auto x) const {
    const auto logits = head(fg::leaky_relu(middle(fg::elu(größe(clamp(norm(x), -1, 1))))));
    return std::tuple(softmax(logits), log_softmax(logits), argmax(logits));
  }

  void reset_parameters(fg::Rng& rng) {
    fg::init(größe, rng), fg::init(middle, rng), fg::init(head, rng);
    for (int i = 0; i < 9; ++i) norm.update(3 * fg::normal<5>(rng));
  }
};

struct Recurrent {
  fg::LSTM<3, 4> memory;
  fg::Linear<4, 2, float, false> head;

  constexpr auto operator()(auto x, auto h, auto c) const {
    const auto [output, cell] = memory.step(x, std::tuple(h, c));
    return std::tuple(head(output), output, cell);
  }
};

struct Layers {
  fg::Conv1d<3, 2, 2, float, fg::Conv1dOptions{.stride = 2, .padding = 1}> conv;
  fg::GRU<4, 3> gru;
  fg::TransformerEncoderLayer<4, 2, 8, float, 0.0> encoder;
  fg::Embedding<7, 3> embedding;
  fg::RMSNorm<12> norm;
  fg::Sequential<fg::GELU, fg::SiLU, fg::Mish, fg::SELU, fg::Softsign, fg::Hardtanh<>> activations;

  constexpr auto operator()(auto x) const {
    const auto rows = fg::reshape<3, 4>(x);
    const auto token = fg::cast<fg::Index>(fg::min(abs(3 * x[0]), 6));
    return std::tuple(conv(rows), gru(rows), encoder(rows), embedding(token),
                      activations(3 * norm(x)));
  }
};

template <class T>
struct Elementwise {
  fg::Param<1, T> unused;

  constexpr auto operator()(auto x) const {
    const auto a = fg::slice<0, 4>(x), b = fg::slice<4, 4>(x), unit = tanh(a), size = abs(a) + 0.1;
    const auto whole = fg::cast<fg::Index>(9 * a), odd = 2 * fg::cast<fg::Index>(2 * b) + 1;
    return std::tuple(
        concat(exp(a), exp2(a), expm1(a), expm1(1e-5 * a) * 1e5, log(size), log2(size), log10(size),
               log1p(size), log1p(1e-5 * a) * 1e5, sqrt(size), cbrt(a), pow(size, b)),
        concat(sin(a), cos(a), tan(unit), asin(unit), acos(unit), atan(a), atan2(a, b),
               atan2(0 * a, b), atan2(a, 0 * b), sinh(a), cosh(a), asinh(a), acosh(1 + size),
               atanh(unit / 2)),
        concat(erf(a), erfc(a), hypot(a, b), copysign(a, b), sign(a), floor(3 * a), ceil(3 * a),
               round(3 * a), trunc(3 * a), fmod(5 * a, b), remainder(5 * a, b)),
        concat(relu(a), sigmoid(a), softplus(a), fg::min(a, b), fg::max(a, b),
               clamp(a, -abs(b), abs(b)), -a / b, a * b - 2),
        concat(a < b, a <= 0, a == a, a != b, !(a > 0), a > 0 && b > 0, a > 0 || b,
               where(a > b, a, 2), isnan(log(a)), isfinite(1 / relu(a))),
        concat(whole / odd, whole % odd, remainder(whole, odd), abs(whole), fg::max(whole, odd),
               clamp(whole, -2, 3), sum(whole)));
  }
};

struct Bend {
  static constexpr auto value(auto a, auto b) { return fg::where(a > 0, a * b, 2) + fg::elu(b); }
};

struct Spelled {
  static constexpr const char* onnx_spelling = "Mul({0}, Tanh(-0.5))";
  static double value(double x) { return x * std::tanh(-0.5); }
};

struct Arrays {
  fg::ParamMat<3, 4> weight;
  fg::Param<2> unrelated;

  constexpr auto operator()(auto x) const {
    const auto m = fg::reshape<3, 4>(x);
    const auto row = argmin(fg::slice<0, 3>(x));
    auto changed = x;
    changed[row] = 7, changed[5] = x[0];
    return std::tuple(
        concat(sum(x), mean(x), fg::max(x), fg::min(x), norm(x), logsumexp(x), cumsum(x)),
        concat(fg::sum<0>(m), fg::amax<1>(m), softmax(m), m * transpose(weight), transpose(m) * m,
               mul(m, weight)),
        concat(m.at(row), weight.at(row), changed, fg::block<1, 1, 2, 2>(m), diag(m.at(0)),
               outer(m.at(0), m.at(1))),
        concat(fg::apply<Bend>(x, x[1]), fg::apply<Spelled>(x)), fg::lift(x, unrelated), x);
  }

  void reset_parameters(fg::Rng& rng) { fg::fill_uniform(weight, rng, 1), unrelated[1] = 3; }
};

struct Loops {
  fg::Linear<2, 2> layer;
  int steps = 3;

  constexpr auto operator()(auto x) const {
    const auto step = [&](auto now, auto t) { return tanh(layer(now)) + 0.1 * t; };
    const auto end = [&](auto start) { return sum(fg::scan(fg::lift(x, steps) + 1, start, step)); };
    const auto halved = fg::while_loop(
        6, x, [](auto now) { return norm(now) > 0.5; }, [](auto now, auto) { return now / 2; });
    return std::tuple(fg::trajectory<4>(x, step), fg::grad(end, x), halved, fg::jacobian(layer, x));
  }
};

struct Opaque {
  static double value(double x) { return x + 1; }
};

void refuse(const char* name, auto write) {
  try {
    write("refused.onnx");
  } catch (const fg::Error& error) {
    std::printf("%s: %s\n", name, error.what());
  }
}

}  // namespace

int main() {
  add<4>("mlp", fg::Mlp<fg::Tanh, 4, 8, 8, 2>{});
  add<3, double>("doubles", fg::BasicMlp<double, fg::Softplus, 3, 8, 1>{});
  add<5>("actor", Actor{});
  add<12>("layers", Layers{});
  add<8>("elementwise", Elementwise<float>{});
  add<8, double>("elementwise_doubles", Elementwise<double>{});
  add<12>("arrays", Arrays{});
  add<2>("loops", Loops{});

  fg::Rng rng{1};
  const auto recurrent = fg::init<Recurrent>(rng);
  fg::export_onnx<3, 4, 4>("recurrent.onnx", recurrent,
                           {{"obs", "h", "c \"in\"\n"}, {"动作", "head.weight", "c"}});
  write_samples<float, 3, 4, 4>("recurrent", recurrent);

  fg::Linear<1, 1> layer;
  refuse("solve", [](auto path) {
    fg::export_onnx<4>(path, [](auto x) { return inverse(fg::reshape<2, 2>(x)); });
  });
  refuse("operation",
         [](auto path) { fg::export_onnx<1>(path, [](auto x) { return fg::apply<Opaque>(x); }); });
  refuse("long", [](auto path) {
    fg::export_onnx<1>(path, [](auto x) {
      return fg::scan(1'000'000, x, [](auto now, auto) { return sin(now); });
    });
  });
  refuse("hoisted", [](auto path) {  // The inner loop moves out, and its state comes before it.
    fg::export_onnx<1>(path, [](auto x) {
      return fg::scan(2, x, [&](auto now, auto) {
        return now + fg::scan(1'000'000, x, [](auto inner, auto) { return sin(inner); });
      });
    });
  });
  refuse("twice", [&](auto path) { fg::export_onnx(path, layer, {{"x"}, {"x"}}); });
  refuse("count", [&](auto path) { fg::export_onnx(path, layer, {{"x", "y"}}); });
  refuse("bytes", [&](auto path) { fg::export_onnx(path, layer, {{"\xFF"}}); });
  layer.bias[0] = INFINITY;
  refuse("infinite", [&](auto path) { fg::export_onnx(path, layer); });
}
