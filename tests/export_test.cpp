// export_c. Each header is compiled as strict C99 and as C++, and run beside the library.
#include "support/check.hpp"
#include "support/files.hpp"

namespace {

const test::Folder folder;

void shell(const std::string& command) {
  REQUIRE_MESSAGE(std::system(command.c_str()) == 0, command);
}

void compile(const std::string& language, const std::string& files) {
  shell("cd " + folder / "" +
        " && " TEST_COMPILER " -O1 -pedantic -Wall -Wextra -Wshadow -Werror " + language + " " +
        files);
}

// Runs the function `net` of net.h on each row, in place. `scalar` is as on a microcontroller.
std::vector<double> run_export(const std::vector<float>& inputs, bool scalar = false) {
  folder.write("main.c",
               "#include <stdio.h>\n#include \"net.h\"\n"
               "int main(void) {\n"
               "  float io[net_inputs + net_outputs];\n"
               "  while (fread(io, sizeof *io, net_inputs, stdin))\n"
               "    net(io, io), fwrite(io, sizeof *io, net_outputs, stdout);\n"
               "  return 0;\n}\n");
  compile("-x c++ -std=c++11 -fsyntax-only", "main.c");
  const bool single = !test::mentions(test::bytes_of(folder / "net.h"), "double");
  compile(single ? "-x c -std=c99 -Wdouble-promotion" : "-x c -std=c99",
          (scalar ? "-DFUSEGRAD_LANE_BYTES=0 " : "") + std::string("main.c -lm -o main"));
  folder.write("in", {reinterpret_cast<const char*>(inputs.data()), inputs.size() * sizeof(float)});
  shell(folder / "main" + " <" + folder / "in" + " >" + folder / "out");
  const std::string bytes = test::bytes_of(folder / "out");
  std::vector<float> outputs(bytes.size() / sizeof(float));
  std::memcpy(outputs.data(), bytes.data(), bytes.size());
  return {outputs.begin(), outputs.end()};
}

template <int In, class T = float, class Model>
void check_export(Model model, std::vector<float> inputs = {}, bool scalar = false) {
  fg::Rng rng{In};
  test::randomise(model, rng);
  if (inputs.empty()) inputs = test::random_values(20 * In, rng, -2, 2);
  fg::export_c<In>(folder / "net.h", "net", model);
  const std::vector<double> got = run_export(inputs, scalar);
  const auto forward = [](const Model& net, auto x) { return net(x); };
  std::size_t next = 0;
  for (std::size_t first = 0; first < inputs.size(); first += In) {
    fg::Vec<In, T> x;
    std::copy_n(&inputs[first], In, x.data());
    const auto y = fg::eval(forward, model, x);
    for (const double expected : y.values) {
      CAPTURE(next);
      const double value = got.at(next++);
      CHECK_MESSAGE(
          (std::isnan(expected) ? std::isnan(value)
                                : value == expected || value == test::near(expected, 1e-5)),
          value, " for ", expected);
    }
  }
  CHECK(next == got.size());
}

struct Hypot {
  static constexpr const char* c_spelling = "hypot{f}({0}, {1})";
  static constexpr auto value(auto a, auto b) { return fg::sqrt(a * a + b * b); }
};

struct Unspelled {
  static constexpr auto value(auto x) { return x + 1; }
};

struct Misspelled : Unspelled {
  static constexpr const char* c_spelling = "{0} + {1}";
};

}  // namespace

TEST_CASE("from PyTorch to firmware") {
  fg::Linear<3, 2> layer;
  fg::load(test::reference_file("linear_f32.safetensors"), layer, {.prefix = "fc"});
  fg::export_c(folder / "net.h", "net", layer);
  CHECK(run_export({1, 0, -1}) == std::vector<double>{-1.5, -2.5});
  const std::string header = test::bytes_of(folder / "net.h");
  CHECK(test::mentions(header, "1.0f, 2.0f, 3.0f,\n    4.0f, 5.0f, 6.0f,\n"));
  CHECK(header.find("#include") == header.rfind("#include <math.h>"));
}

TEST_CASE("every element-wise operation, also at its edges") {
  const auto all = [](auto v) {
    const auto x = fg::slice<0, 1>(v), y = fg::slice<1, 1>(v);
    return concat(x + y, x - y, -x, x * y, x / y, square(x), sqrt(x), pow(x, y), abs(x), sign(x),
                  remainder(x, y), fmod(x, y), floor(x), ceil(x), trunc(x), round(x), exp(x),
                  expm1(x), log(x), log1p(x), erf(x), sin(x), cos(x), tan(x), asin(x), acos(x),
                  atan(x), atan2(x, y), sinh(x), cosh(x), tanh(x), asinh(x), acosh(x), atanh(x),
                  sigmoid(x), softplus(x), relu(x), selu(x), leaky_relu(x), elu(x), gelu(x),
                  silu(x), mish(x), softsign(x), hardtanh(x), 1.0 * (x < y), 1.0 * (x <= y),
                  1.0 * (x == y), 1.0 * (x != y), 1.0 * (x && y), 1.0 * (x || y), 1.0 * !x,
                  where(x, y, -1), min(x, y), max(x, y), clamp(x, y, 1), max(v), norm(v),
                  logsumexp(v), exp2(x), log2(x), log10(x), cbrt(x), erfc(x), hypot(x, 2),
                  copysign(x, y), fmax(x, y), stop_gradient(x), fg::apply<Hypot>(x, 2));
  };
  std::vector<float> pairs;
  for (const float x : {-100.0F, -1.5F, -0.3F, 0.0F, 0.5F, 2.5F, 100.0F, INFINITY, NAN}) {
    for (const float y : {-2.0F, 0.0F, 0.5F, 3.0F, NAN}) pairs.insert(pairs.end(), {x, y});
  }
  check_export<2>(all, pairs);
}

namespace {

struct Layers {
  fg::Conv1d<2, 3, 2, float, fg::Conv1dOptions{.stride = 2, .padding = 1}> conv;
  fg::TransformerEncoderLayer<4, 2, 5> encoder;
  fg::GRU<4, 3> gru;
  fg::LSTM<4, 2> lstm;
  fg::Embedding<5, 2> embedding;
  fg::RunningNorm<7> norm{{{1, 2}}, {{4, 0, 9}}, 10};
  fg::Mlp<fg::SELU, 7, 6, 1> head;
  float scale = 0.3F;

  constexpr auto operator()(auto x) const {
    const auto steps = encoder(conv(fg::reshape<2, 6>(x)));
    const auto row = embedding(fg::slice<0, 1>(x) + 2.5);
    return scale * head(norm(concat(gru(steps), std::get<0>(lstm(steps)), row)));
  }
};

struct Matrices {
  fg::ParamMat<3, 3, double> a;
  fg::Linear<3, 3, double> tied;

  constexpr auto operator()(auto x) const {
    const auto m = a + outer(x, x);
    return concat(solve(m * transpose(m) + fg::eye<3, double>(), x), cumsum(x), fg::amax<0>(m),
                  flatten(softmax(m)), diagonal(m), matmul(tied(x), tied.weight));
  }
};

// Its Jacobian and gradient hold every kind of solve, and a reversed while_loop.
constexpr auto decomposed = [](auto x) {
  const auto f = [](auto z) {
    const auto a = outer(z, sin(z)) - outer(sin(z), z) + fg::eye<3>();
    return logdet(a) + det(a) + sum(cholesky(a * transpose(a))) + sum(matrix_exp(a) * solve(a, z));
  };
  return concat(f(x), fg::grad(f, x), matrix_exp(diag(x)), inverse(diag(x + 3)));
};

struct Doubled {
  static constexpr auto value(auto x) { return x; }
  static constexpr auto derivative(auto g, auto /*y*/, auto /*x*/) { return 2 * g; }
};

constexpr auto solved = [](auto x) {
  const auto f = [](auto a) {
    const auto root = fg::find_root([&](auto z) { return z + tanh(z) - a; }, a);
    const auto decay = [](auto z) { return -z * z * z; };
    return sum(
        fg::odeint(decay, fg::custom_vjp<Doubled>(root), 1, {.max_steps = 64, .stiff = true}));
  };
  return concat(f(x), fg::grad(f, x));
};

struct Twice {
  fg::Linear<1, 1> fc{{{2}}, {{1}}};
  constexpr auto operator()(auto x) const { return fc(fc(x)); }
};

struct Rollout {
  fg::Linear<2, 2> dynamics;
  int steps = 4;

  constexpr auto operator()(auto x) const {
    const auto swap = [&](auto state, auto t) {
      const auto [a, b] = state;
      return std::tuple(b, tanh(dynamics(a)) + fg::remainder(t - 1, 2) + fg::max(t / 2, 1));
    };
    const auto [a, b] = fg::scan(steps, std::tuple(x, -x), swap);
    const auto halve = [](auto s, auto) { return s / 2; };
    return concat(a, b, flatten(fg::trajectory<3>(x, halve)),
                  fg::checkpointed_scan(steps, x, halve));
  }
};

struct Slopes {
  fg::Linear<3, 3> layer;

  constexpr auto operator()(auto x) const {
    const auto energy = [&](auto start) {
      const auto end = fg::scan(3, start, [&](auto s, auto t) {
        return fg::scan(2, s, [&](auto r, auto) { return selu(tanh(layer(r))) * s[t]; });
      });
      return sum(square(end));
    };
    const auto kinks = [](auto v) {
      return concat(max(relu(v), 0.5) * cumsum(v), max(v), remainder(v[0], v[1]));
    };
    return concat(fg::grad(energy, x), flatten(fg::jacobian(kinks, x)));
  }
};

}  // namespace

TEST_CASE("loops over floats have activations of their own, to the ends of the range") {
  const auto all = [](auto x) {
    return concat(exp(x), expm1(x), tanh(x), elu(x), sigmoid(x), softplus(x), erf(x));
  };
  std::vector<float> xs{0,    -0.0F, 1e-30F,   -1e-6F,    88.7F, 88.8F,
                        -103, 1e30F, INFINITY, -INFINITY, NAN,   -NAN};
  for (int i = -200; i < 200; ++i) xs.push_back(static_cast<float>(i * std::abs(i)) / 450);
  fg::export_c<4>(folder / "net.h", "net", all);
  CHECK(test::mentions(test::bytes_of(folder / "net.h"), "= net_fg_tanhf("));
  std::vector<double> got = run_export(xs);
  for (const double value : run_export(xs, true)) got.push_back(value);
  for (std::size_t i = 0; i < 2 * xs.size(); ++i) {
    const double x = xs[i % xs.size()];
    const double exact[] = {std::exp(x),
                            std::expm1(x),
                            std::tanh(x),
                            x > 0 ? x : std::expm1(x),
                            1 / (1 + std::exp(-x)),
                            std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))),
                            std::erf(x)};
    for (std::size_t f = 0; f < 7; ++f) {
      const double value = got.at(i / 4 * 28 + f * 4 + i % 4),
                   expected = static_cast<float>(exact[f]);
      CHECK_MESSAGE((std::isnan(x) ? std::isnan(value)
                                   : value == expected || std::abs(value - expected) <
                                                              5e-7 * std::abs(expected) + 1e-38),
                    f, " of ", x, " is ", value);
    }
  }
}

namespace {

// Whole and short panels, padded rows, one to five columns, and the transposed matrix.
template <class T>
struct Panels {
  fg::Linear<5, 75, T> a;
  fg::Linear<75, 6, T> b;
  fg::ParamMat<9, 6, T> c;

  constexpr auto operator()(auto x) const {
    const auto net = [&](auto z) { return c * b(tanh(a(z)) / 8); };
    return concat(net(x), fg::jacobian(net, x), fg::grad([&](auto z) { return sum(net(z)); }, x));
  }
};

}  // namespace

TEST_CASE("large products, from panels") {
  check_export<5>(Panels<float>{});
  CHECK(test::mentions(test::bytes_of(folder / "net.h"), "75 by 5, in panels"));
  check_export<5, double>(Panels<double>{});
}

TEST_CASE("the same products without vectors") {
  check_export<5>(Panels<float>{}, {}, true);
  check_export<5, double>(Panels<double>{}, {}, true);
}

namespace {

struct Derived {
  fg::RunningNorm<4> norm;
  fg::ParamMat<16, 4> direction;
  fg::ParamMat<4, 4> rates;
  fg::Param<1> gain;

  constexpr auto operator()(auto x) const {
    const auto weight = fg::lift(x, direction) * (exp(gain) / fg::norm(fg::lift(x, direction)));
    const auto undefined = fg::sqrt(-1 - square(fg::lift(x, gain)));
    return where(x[0] > 99, undefined, weight * (fg::matrix_exp(fg::lift(x, rates)) * norm(x)));
  }
};

}  // namespace

TEST_CASE("what depends on the weights alone is computed when they are exported") {
  Derived model;
  for (const float value : {1.0F, 4.0F, -2.0F})
    model.norm.update(fg::Vec<4>{value, 2 * value, 1, value * value});
  check_export<4>(model);
  const std::string header = test::bytes_of(folder / "net.h");
  const std::string body = header.substr(header.find("static inline void net("));
  CHECK_FALSE(test::mentions(header, "double "));
  for (const char* work : {"sqrt", "exp", "long long"}) CHECK_FALSE(test::mentions(body, work));
  model.gain[0] = INFINITY;
  CHECK_FAILS(fg::export_c<4>(folder / "net.h", "net", model), "gain holds inf");
}

TEST_CASE("every layer") { check_export<12>(Layers{}); }
TEST_CASE("matrices, in double") { check_export<3, double>(Matrices{}); }
TEST_CASE("linear algebra") {
  check_export<3>(decomposed, {0.3F, -0.2F, 0.9F, 1, 2, -0.5F});
  CHECK(std::isnan(run_export({-3, 0, 1}).back()));
}
TEST_CASE("solvers") { check_export<2>(solved, {0.3F, -0.2F, 0.9F, 0.5F}); }
TEST_CASE("loops and integers") { check_export<2>(Rollout{}); }
TEST_CASE("derivatives, also through nested loops") { check_export<3>(Slopes{}); }

TEST_CASE("an index that is out of range gives NaN, and reads nothing") {
  fg::export_c<1>(folder / "net.h", "net", fg::Embedding<2, 1>{{{7, 8}}});
  const std::vector<double> got = run_export({1, 2, -1, NAN, 1e30F});
  CHECK(got[0] == 8);
  CHECK(std::count_if(got.begin(), got.end(), [](double x) { return std::isnan(x); }) == 4);
}

TEST_CASE("two exports link together, from two units") {
  const Twice whole;
  fg::export_c(folder / "a.h", "net", whole);
  fg::export_c(folder / "b.h", "net_fc", whole.fc);
  const std::string both = "#include \"a.h\"\n#include \"b.h\"\n#include \"a.h\"\n";
  folder.write("one.c", both + "void once(float* x) { net_fc(x, x); }\n");
  folder.write("two.c",
               both +
                   "void once(float* x);\n"
                   "int main(void) { float x = 0; once(&x); net(&x, &x); return x != 7; }\n");
  compile("-x c -std=c99", "one.c -x c two.c -o both && ./both");
}

TEST_CASE("what cannot be exported is refused by name, and the old file stays") {
  const std::string path = folder.write("kept.h", "kept");
  fg::Mlp<fg::ReLU, 1, 2, 1> net;
  for (const char* name :
       {"", "2fast", "my-policy", "a b", "pol\xC3\xAD", "int", "class", "tanhf", "_P", "main"})
    CHECK_FAILS(fg::export_c(path, name, net), "C identifier");
  CHECK_FAILS(fg::export_c<1>(path, "f", [](auto x) { return fg::apply<Unspelled>(x); }),
              "the operation Unspelled has no C spelling");
  CHECK_FAILS(fg::export_c<1>(path, "f", [](auto x) { return fg::apply<Misspelled>(x); }),
              "Misspelled has \"{1}\"");
  std::get<2>(net.layers).bias[0] = NAN;
  CHECK_FAILS(fg::export_c(path, "f", net), "2.bias holds nan");
  CHECK(test::bytes_of(path) == "kept");
}

namespace {

struct Delay {
  fg::Linear<2, 1> predict;
  constexpr auto operator()(auto x) const { return std::tuple(predict(x), x); }
};

}  // namespace

TEST_CASE("an output may copy an input that an earlier output overwrites") {
  Delay model;
  model.predict.weight = fg::Mat<1, 2>{3, 1};
  fg::export_c(folder / "net.h", "net", model);
  CHECK(run_export({1, 2}) == std::vector<double>{5, 1, 2});
}

TEST_CASE("outputs keep their order, though a later one is ready before a Jacobian") {
  const auto slopes_first = [](auto x) {
    const auto first = exp(x[0]);
    return std::tuple(fg::jacobian([&](auto z) { return first * square(z) + sin(z); }, x).at(0),
                      x[1]);
  };
  fg::export_c<3>(folder / "net.h", "net", slopes_first);
  CHECK(run_export({0, 7, 0}) == std::vector<double>{1, 0, 0, 7});
}

namespace {

struct SavedOtherwise {
  fg::Param<2> scale, shift;

  constexpr auto operator()(auto x) const {
    const auto step = [&](auto state, auto /*t*/) {
      const auto [kept, sum] = state;
      return std::tuple(kept, sum * kept + scale);
    };
    return std::get<1>(fg::scan(3, std::tuple(x[0], x), step)) + shift;
  }
  void list_saved(auto file) { file.add("shift", shift); }
};

}  // namespace

TEST_CASE("what a model saves does not change its export, nor does a state that stays as it is") {
  check_export<2>(SavedOtherwise{});
}
