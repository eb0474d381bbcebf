// The layers beyond Linear, against PyTorch, and their initial values.
#include "support/reference.hpp"

using test::check_layer;
using test::Doubles;
using test::flat;
using test::near;

namespace {

constexpr auto call = [](const auto& model, auto x) { return model(x); };

double deviation_of(const auto& array) {
  return std::sqrt(fg::value(mean(square(fg::array(flat(array))))));
}
double largest_of(const auto& array) { return fg::value(max(abs(fg::array(flat(array))))); }

}  // namespace

TEST_CASE("containers, normalisation and embedding") {
  check_layer<fg::Mlp<fg::Tanh, 3, 5, 4, 2>, 3, float>("mlp", call);
  using Block = fg::Sequential<fg::LayerNorm<6, double>, fg::GELU, fg::Dropout<0.3>,
                               fg::Linear<6, 6, double>>;
  check_layer<
      fg::Sequential<fg::Linear<3, 6, double, false>, fg::Residual<Block>, fg::RMSNorm<6, double>>,
      3, double>("stack", call);
  check_layer<fg::Embedding<5, 3>, 4, float>(
      "embedding", [](const auto& model, auto x) { return model(2 * x + 2.5); });
  const auto table = test::filled<fg::Embedding<5, 3>>();
  CHECK(fg::Vec<3>(table(4))[1] == table.weight(4, 1));
  CHECK_FAILS(run::eval(call, table, 5), "index 5 is out of range");
}

TEST_CASE("Conv1d, whose graph does not grow with the length") {
  using Net = fg::Sequential<
      fg::Conv1d<2, 3, 3>,
      fg::Conv1d<3, 2, 2, float, fg::Conv1dOptions{.stride = 2, .padding = 2, .dilation = 3}>>;
  constexpr auto convolve = [](const Net& net, auto x) {
    return net(fg::reshape<2, decltype(x)::width / 2>(x));
  };
  check_layer<Net, 22, float>("conv", convolve);
  using fg::detail::Trace, fg::detail::traced_graph;
  using F = std::remove_const_t<decltype(convolve)>;
  CHECK(traced_graph<Trace<F, Net, fg::Rows<22, float>>>.size ==
        traced_graph<Trace<F, Net, fg::Rows<2002, float>>>.size);
}

TEST_CASE_TEMPLATE("Conv1d step by step gives what it gives for zeros and then all", Layer,
                   fg::Conv1d<3, 5, 3, double, fg::Conv1dOptions{.dilation = 2}>,
                   fg::Conv1d<1, 2, 2, double, fg::Conv1dOptions{.dilation = 4}>,
                   fg::Conv1d<9, 2, 1, double>) {
  constexpr int in = Layer{}.weight.cols() / Layer::kernel_size, steps = 12;
  constexpr int before = std::tuple_element_t<0, typename Layer::State>::rows() - 1;
  fg::Rng rng{4};
  const auto layer = fg::init<Layer>(rng);
  const auto inputs = fg::reshape<steps, in>(fg::uniform<steps * in, double>(rng));
  fg::Mat<before + steps, in, double> padded;
  fg::set_block<before, 0>(padded, inputs);
  const auto expected = transpose(layer(transpose(padded)));

  typename Layer::State state;
  for (int t = 0; t < steps; ++t)
    CHECK(test::largest_error(flat(layer.step(inputs.at(t), state)), flat(expected.at(t))) < 1e-14);

  const auto last = [](const Layer& own, auto all) {
    const auto step = [&](auto now, auto t) {
      std::get<1>(now) = own.step(all.at(t), std::get<0>(now));
      return now;
    };
    const std::tuple start(typename Layer::State{}, fg::Vec<decltype(own.bias)::width, double>{});
    return std::get<1>(fg::scan(all.rows(), fg::lift(all, start), step));
  };
  CHECK(test::largest_error(flat(run::eval(last, layer, inputs)), flat(expected.at(steps - 1))) <
        1e-14);
}

TEST_CASE("GRU and LSTM, over a series and step by step") {
  const auto series = [](const auto& inputs) { return fg::series<2>(inputs, 6); };
  const auto by_steps = [](const auto& layer, auto x) {
    typename std::remove_cvref_t<decltype(layer)>::State state{};
    for (int t = 0; t < 6; ++t) state = layer.step(fg::reshape<6, 2>(x).at(t), state);
    return state;
  };
  check_layer<fg::GRU<2, 5>, 12, float>("gru", call, series, by_steps);
  constexpr auto joined = [](auto state) { return concat(std::get<0>(state), std::get<1>(state)); };
  check_layer<fg::LSTM<2, 5, double>, 12, double>(
      "lstm", [](const auto& layer, auto s) { return decltype(joined){}(layer(s)); }, series,
      [&](const auto& layer, auto x) { return joined(by_steps(layer, x)); });

  const auto gru = test::filled<fg::GRU<2, 5>>();
  const auto x = test::as_vec<12, float>(test::pattern(12, 0.7));
  CHECK(test::largest_error(flat(gru(fg::reshape<6, 2>(x))), flat(by_steps(gru, x))) < 1e-6);
  CHECK(test::largest_error(flat(run::eval(call, gru, fg::reshape<6, 2>(x))),
                            flat(by_steps(gru, x))) < 1e-6);
}

TEST_CASE("Dropout drops its share with noise, keeps the mean, and is idle without") {
  using Net = fg::Sequential<fg::Identity, fg::Residual<fg::Dropout<0.25>>>;
  const auto f = [](auto x, auto noise) {
    const auto y = Net{}(x, noise) - x;
    return std::tuple(mean(y), mean(y == 0), max(y));
  };
  fg::Rng rng{1};
  const auto [outputs, gradient] =
      run::value_and_grad(f, 3 + fg::Vec<64>{}, rng, fg::samples(4000));
  CHECK(std::get<0>(outputs) == near(3, 0.005));
  CHECK(std::get<1>(outputs) == near(0.25, 0.005));
  CHECK(std::get<2>(outputs) == near(4));
  CHECK(sum(gradient) == near(1, 0.005));
  CHECK(Net{}(fg::Vec<2>{1, 2}) == fg::Vec<2>{2, 4});
  CHECK(min(Net{}(1 + fg::Vec<64>{}, rng)) == 1);
}

TEST_CASE("RunningNorm follows the mean and the variance of all that it has seen") {
  fg::RunningNorm<2> norm;
  CHECK(norm(fg::Vec<2>{3, 4}) == fg::Vec<2>{3, 4});
  norm.update(fg::rows<2>(std::vector<float>{1001, 5, 1003, 5, 1005, 5}));
  norm.update(fg::Vec<2>{1007, 5});
  CHECK_FAILS(norm.update(fg::Vec<2>{1, static_cast<float>(test::nan)}), "nothing was updated");
  CHECK(norm.count == 4);
  const fg::Vec<2> x{1009, 6};
  CHECK(test::largest_error(flat(norm(x)), {std::sqrt(5), 1}) < 1e-6);
  CHECK(test::largest_error(flat(run::eval(call, norm, x)), {std::sqrt(5), 1}) < 1e-6);
  CHECK(test::largest_error(flat(norm.restore(norm(x))), flat(x)) < 1e-6);
}

TEST_CASE("RunningNorm still moves after many single samples") {
  fg::RunningNorm<1> norm;
  for (int i = 0; i < 400'000; ++i) norm.update(fg::Vec<1>{i < 200'000 ? 3000.F : 3001.F});
  CHECK(norm(fg::Vec<1>{3001})[0] == near(1));
}

TEST_CASE("in a container, a layer that takes its Rng by value still draws afresh") {
  constexpr auto jitter = [](auto x, auto noise) { return x + fg::uniform<1>(noise); };
  const fg::Sequential<std::remove_const_t<decltype(jitter)>> net;
  fg::Rng rng{1};
  const float first = net(fg::Vec<1>{}, rng);
  CHECK(net(fg::Vec<1>{}, rng)[0] != first);
}

TEST_CASE("each layer starts as PyTorch's does") {
  fg::Rng rng{2};
  const auto conv = fg::init<fg::Conv1d<20, 30, 5>>(rng);
  CHECK(largest_of(conv.weight) == near(0.1, 1e-3));
  CHECK(largest_of(fg::init<fg::GRU<3, 25>>(rng)) == near(0.2, 1e-3));
  CHECK(largest_of(fg::init<fg::LSTM<3, 25>>(rng)) == near(0.2, 1e-3));
  CHECK(deviation_of(fg::init<fg::Embedding<100, 50>>(rng)) == near(1, 0.02));
  const auto layer = fg::init<fg::TransformerEncoderLayer<32, 4, 48>>(rng);
  CHECK(largest_of(layer.self_attn.in_proj_weight) == near(std::sqrt(6.0 / 128), 1e-3));
  CHECK(largest_of(layer.self_attn.out_proj.bias) == 0);
  CHECK(largest_of(layer.self_attn.out_proj.weight) == near(1 / std::sqrt(32), 1e-2));
  CHECK(flat(layer.norm1.weight) == Doubles(32, 1));
  CHECK(flat(fg::init<fg::RMSNorm<3>>(rng)) == Doubles(3, 1));
}

TEST_CASE("Xavier, Kaiming and orthogonal initialisers") {
  fg::Rng rng{3};
  fg::Linear<150, 50> layer;
  fg::xavier_uniform(layer, rng, 2);
  CHECK(largest_of(layer.weight) == near(2 * std::sqrt(6.0 / 200), 1e-3));
  fg::xavier_normal(layer.weight, rng);
  CHECK(deviation_of(layer.weight) == near(0.1, 3e-3));
  fg::kaiming_uniform(layer, rng);
  CHECK(largest_of(layer.weight) == near(0.2, 1e-3));
  fg::kaiming_normal(layer, rng, 1);
  CHECK(deviation_of(layer.weight) == near(std::sqrt(1.0 / 150), 3e-3));
  fg::Conv1d<10, 20, 5> conv;
  fg::xavier_uniform(conv, rng);
  CHECK(largest_of(conv.weight) == near(0.2, 2e-3));

  fg::ParamMat<3, 7, double> wide;
  fg::Linear<3, 7, double> tall;
  fg::orthogonal(wide, rng, 2);
  fg::orthogonal(tall, rng);
  using Square = fg::Mat<3, 3, double>;
  CHECK(test::largest_error(flat(Square(wide * transpose(wide))), flat(4 * fg::eye<3>())) < 1e-14);
  CHECK(test::largest_error(flat(Square(transpose(tall.weight) * tall.weight)),
                            flat(fg::eye<3>())) < 1e-14);
}

TEST_CASE("reductions along an axis of a matrix") {
  constexpr auto all = [](auto m) {
    return concat(fg::sum<0>(m), fg::mean<1>(m), fg::amax<0>(m), fg::amin<1>(m),
                  fg::sum<1>(softmax(m)), exp(log_softmax(m)) - softmax(m), fg::as_rows<2>(m.at(0)),
                  fg::as_columns<2>(m.at(0)));
  };
  const fg::Mat<2, 3> m{1, 5, 3, 4, 2, 6};
  const Doubles expected{5, 7, 9, 3, 4, 4, 5, 6, 1, 2, 1, 1, 0, 0, 0,
                         0, 0, 0, 1, 5, 3, 1, 5, 3, 1, 1, 5, 5, 3, 3};
  CHECK(test::largest_error(flat(all(m)), expected) < 1e-6);
  CHECK(test::largest_error(flat(run::eval(all, m)), expected) < 1e-6);
  CHECK(flat(fg::grad([](auto x) { return dot(fg::amax<1>(x), fg::Vec<2>{1, 2}); }, m)) ==
        Doubles{0, 1, 0, 0, 0, 2});
}
