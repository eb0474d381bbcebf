// Programs that must not compile. Each line that starts with "// expect" gives a case's name and a
// part of its first error. Without a case, the file compiles.
#include <fusegrad/control.hpp>
#include <vector>

using Layer = fg::Linear<3, 2>;
inline Layer outsider;

struct Big {
  fg::Linear<1024, 1024> layer;
};

struct Cube {
  static constexpr auto value(auto x) { return x * x * x; }
};

inline constexpr auto step = [](auto x, auto u) { return x + u; };
inline constexpr auto stage_cost = [](auto x, auto u, auto /*t*/) { return x * x + u * u; };
inline constexpr auto final_cost = [](auto x) { return x * x; };

void misuse(Layer& layer, const Big& big, const std::vector<float>& data, fg::Rng& rng) {
  const auto x = fg::rows<3>(data);
  const auto run = [&](auto f) { fg::value_and_grad(f, layer, x); };
  static_cast<void>(big), static_cast<void>(rng), static_cast<void>(run);

// expect LAYER_WIDTH: width mismatch
#if defined(LAYER_WIDTH)
  run([](const auto& net, auto v) { return sum(net(net(v))); });
// expect LOSS_WIDTH: width mismatch
#elif defined(LOSS_WIDTH)
  run([](const auto& /*net*/, auto v) { return fg::mse(v, v[0]); });
// expect OPERAND_WIDTH: width mismatch
#elif defined(OPERAND_WIDTH)
  run([](const auto& net, auto v) { return sum(net(v) + v); });
// expect PLAIN_WIDTH: width mismatch
#elif defined(PLAIN_WIDTH)
  layer(fg::Vec<3>{} + fg::Vec<2>{});
// expect ASSIGNED_WIDTH: width mismatch
#elif defined(ASSIGNED_WIDTH)
  run([](const auto& net, auto v) { return sum(v = net(v)); });
// expect STATE_WIDTH: width mismatch
#elif defined(STATE_WIDTH)
  run([](const auto& net, auto v) {
    return sum(fg::scan(3, v, [&](auto s, auto) { return net(s); }));
  });
// expect WIDE_RESULT: must return width 1
#elif defined(WIDE_RESULT)
  run([](const auto& net, auto v) { return net(v); });
// expect BRANCH: Branch with fg::where
#elif defined(BRANCH)
  run([](const auto& /*net*/, auto v) { return v[0] > 0 ? v[1] : v[2]; });
// expect CAPTURE: captures nothing
#elif defined(CAPTURE)
  run([scale = data[0]](const auto& net, auto v) { return scale * sum(net(v)); });
// expect FOREIGN_PARAMETER: must belong to an argument
#elif defined(FOREIGN_PARAMETER)
  run([](const auto& net, auto v) { return sum(net(v) + outsider(v)); });
// expect MODEL_BY_VALUE: take models and structs by const reference
#elif defined(MODEL_BY_VALUE)
  run([](auto net, auto v) { return sum(net(v)); });
// expect ARGUMENT_COUNT: one parameter for each argument
#elif defined(ARGUMENT_COUNT)
  run([](const auto& net, auto v, auto y) { return fg::mse(net(v), y); });
// expect INDEX: out of range
#elif defined(INDEX)
  run([](const auto& /*net*/, auto v) { return v[3]; });
// expect MIXED_TYPES: float met double
#elif defined(MIXED_TYPES)
  run([](const auto& /*net*/, auto v) { return sum(v + fg::Vec<3, double>{}); });
// expect ESCAPE: only through its state
#elif defined(ESCAPE)
  run([](const auto& /*net*/, auto v) {
    auto last = v;
    fg::scan(3, v, [&](auto s, auto) { return last = s * s; });
    return sum(last);
  });
// expect VARYING_STEPS: the same for all samples
#elif defined(VARYING_STEPS)
  run([](const auto& /*net*/, auto v) {
    return sum(fg::scan(fg::cast<int>(v[0]), v, [](auto s, auto) { return s * s; }));
  });
// expect MATRIX_SHAPE: matrices of one shape
#elif defined(MATRIX_SHAPE)
  fg::sum(fg::Vec<1>{} + (2 * layer.weight - 2 * fg::Mat<3, 2>{}));
// expect PRODUCT_SHAPE: width mismatch
#elif defined(PRODUCT_SHAPE)
  run([](const auto& net, auto v) { return sum(net.weight * outer(net(v), v)); });
// expect WIDE_GRAD: use fg::jacobian
#elif defined(WIDE_GRAD)
  fg::grad([](auto v) { return v; }, fg::Vec<2>{});
// expect CAPTURING_JACOBIAN: call it inside fg::eval
#elif defined(CAPTURING_JACOBIAN)
  fg::jacobian([&](auto v) { return layer(v); }, fg::Vec<3>{});
// expect SECOND_ORDER_SCAN: cannot be differentiated in reverse
#elif defined(SECOND_ORDER_SCAN)
  run([](const auto& net, auto v) {
    const auto f = [&](auto at) {
      return sum(fg::scan(3, net(at), [](auto s, auto) { return s * s; }));
    };
    return sum(fg::grad(f, v));
  });
// expect NO_CHOSEN_ARRAY: grad_into
#elif defined(NO_CHOSEN_ARRAY)
  fg::value_and_grad(sum(fg::array(data)));
// expect CONST_ARRAY: this one is const
#elif defined(CONST_ARRAY)
  fg::assign(data, 2 * fg::array(data));
// expect UNWRAPPED_ARRAY: wrap it in fg::array
#elif defined(UNWRAPPED_ARRAY)
  fg::eval(fg::array(data) * fg::Vec<3>{});
// expect NORM_WIDTH: width mismatch
#elif defined(NORM_WIDTH)
  fg::LayerNorm<3>{}(fg::Vec<2>{});
// expect CONV_SHAPE: a matrix of In rows
#elif defined(CONV_SHAPE)
  fg::Conv1d<2, 2, 3>{}(fg::Vec<8>{});
// expect SHARED_RNG: fg::each(rngs)
#elif defined(SHARED_RNG)
  std::vector<Layer> layers(2);
  std::vector<fg::SGD<Layer> > optimizers(2);
  fg::train_each([](const auto& net, auto noise) { return sum(net(fg::normal<3>(noise))); }, layers,
                 optimizers, rng);
// expect MASK_TO_CONTAINER: a noise source only
#elif defined(MASK_TO_CONTAINER)
  fg::Sequential<fg::Dropout<> >{}(fg::Vec<2>{}, fg::Vec<2>{});
// expect TEMPORARY_MODELS: std::tie
#elif defined(TEMPORARY_MODELS)
  fg::polyak(std::tuple(layer, layer), std::tie(layer, layer), 0.5);
// expect TIED_CONST_TOTAL: the first of them not const
#elif defined(TIED_CONST_TOTAL)
  fg::accumulate(std::tie(std::as_const(layer)), std::tie(layer));
// expect RULE_TAKES_STEP: at_step
#elif defined(RULE_TAKES_STEP)
  struct Rule : fg::toolbox::SGDRule {
    static std::array<double, 6> coefficients(const Options&, std::int64_t) { return {}; }
  };
  fg::Optimizer<Rule, Layer> optimizer;
// expect RESET_BY_VALUE: must take an fg::Rng&
#elif defined(RESET_BY_VALUE)
  struct Own {
    Layer inner;
    void reset_parameters(fg::Rng /*copy*/) {}
  };
  fg::init<Own>(rng);
// expect SERIES_AS_VALUE: with .at(t)
#elif defined(SERIES_AS_VALUE)
  fg::value([](const auto& net, auto s) { return sum(net(s)); }, layer, fg::series<3>(data, 2));
// expect NEGATED_ELEMENT_AT_LINE: lift
#elif defined(NEGATED_ELEMENT_AT_LINE)
#line 1 "here.cpp"
  run([](const auto& net, auto v) { return -net.bias[0] * sum(v); });
// expect DIVIDED_MEMBERS_AT_LINE: lift
#elif defined(DIVIDED_MEMBERS_AT_LINE)
  struct Pendulum {
    double g, l;
  };
  const auto swing = [](auto angle, const Pendulum& c) {
#line 1 "here.cpp"
    return c.g / c.l * fg::sin(angle);
  };
  fg::eval(swing, 0.5, Pendulum{9.8, 2});
// expect MANY_PARAMETERS: at most 2048 parameters
#elif defined(MANY_PARAMETERS)
  fg::LevenbergMarquardt<fg::Linear<64, 64> > solver;
  fg::Linear<64, 64> wide;
  fg::least_squares([](const auto& net, auto v) { return net(v); }, wide, solver,
                    fg::rows<64>(data));
// expect NO_GRAPH: fg::lift
#elif defined(NO_GRAPH)
  run([](const auto& net, auto v) {
    return sum(fg::scan(3, net.bias, [&](auto s, auto) { return s * v[0]; }));
  });
// expect HIDDEN_PARAMETERS: where parameters could hide
#elif defined(HIDDEN_PARAMETERS)
  struct Stack {
    std::vector<Layer> layers;
  };
  fg::init<Stack>(rng);
// expect DATA_FIRST: Put the model first
#elif defined(DATA_FIRST)
  fg::value_and_grad([](auto v, const auto& net) { return sum(net(v)); }, x, layer);
// expect RAW_DATA: pass data as fg::rows
#elif defined(RAW_DATA)
  fg::value_and_grad([](const auto& net, auto v) { return sum(net(v)); }, layer, data);
// expect BIG_INIT: fg::init(*model, rng)
#elif defined(BIG_INIT)
  fg::init<Big>(rng);
// expect BIG_GRADIENT: fg::value_and_grad_into
#elif defined(BIG_GRADIENT)
  fg::value_and_grad([](const Big& m) { return sum(m.layer.bias); }, big);
// expect SAVED_REFERENCES: Join separate objects with std::tie
#elif defined(SAVED_REFERENCES)
  struct Both {
    Layer& layer;
    fg::Rng& rng;
  };
  fg::save("run", Both{layer, rng});
// expect LOST_ASSIGNMENT: needs a named value
#elif defined(LOST_ASSIGNMENT)
  fg::Mat<3, 3> a;
  fg::block<1, 1, 2, 2>(a) = fg::Mat<2, 2>{};
// expect LOST_ROW: needs a named value
#elif defined(LOST_ROW)
  layer.weight.at(0) = layer.weight.at(1);
// expect LOST_TRACED_SUM: needs a named value
#elif defined(LOST_TRACED_SUM)
  run([](const auto& /*net*/, auto v) { return fg::slice<0, 2>(v) += 1, sum(v); });
// expect LOST_TRACED_NUMBER: assigns only to named values
#elif defined(LOST_TRACED_NUMBER)
  run([](const auto& /*net*/, auto v) { return fg::slice<0, 1>(v) = v[1], sum(v); });
// expect ELEMENT_REFERENCE: a reference to an element
#elif defined(ELEMENT_REFERENCE)
  run([](const auto& /*net*/, auto v) {
    [](auto&& element) { element = fg::min(element, 1); }(v[0]);
    return sum(v);
  });
// expect ELEMENT_REFERENCE_SUM: a reference to an element
#elif defined(ELEMENT_REFERENCE_SUM)
  run([](const auto& /*net*/, auto v) {
    auto&& element = v[0];
    return element += 1, sum(v);
  });
// expect NO_DERIVATIVE: no static function named derivative
#elif defined(NO_DERIVATIVE)
  run([](const auto& net, auto v) { return sum(fg::apply<Cube>(net(v))); });
// expect NO_INNER_DERIVATIVE: no static function named derivative
#elif defined(NO_INNER_DERIVATIVE)
  fg::jacobian([](auto v) { return fg::apply<Cube>(v); }, fg::Vec<2>{});
// expect TRACED_INTO_PLAIN: start from fg::zeros_like
#elif defined(TRACED_INTO_PLAIN)
  run([](const auto& /*net*/, auto v) {
    fg::Vec<9> plain;
    return fg::set_slice<1>(plain, v), sum(v);
  });
// expect MAP_PARTS: returns another number of values
#elif defined(MAP_PARTS)
  fg::map([](auto v) { return std::pair(v, v); }, fg::rows<3>(std::vector<float>(3)), x);
// expect MAP_WIDTH: width mismatch
#elif defined(MAP_WIDTH)
  const auto out = fg::rows<3>(std::vector<float>(3));
  fg::map([](auto v) { return std::pair(v, v[0]); }, std::pair(out, out), x);
// expect INTO_WITHOUT_LOSS: a tuple of its loss and then a value for each view
#elif defined(INTO_WITHOUT_LOSS)
  fg::value([](auto v) { return v; }, x, fg::into(fg::rows<3>(std::vector<float>(3))));
// expect INTO_NOT_LAST: must be a call's last argument
#elif defined(INTO_NOT_LAST)
  fg::value([](auto v) { return std::pair(v[0], v); }, fg::into(fg::rows<3>(std::vector<float>(3))),
            x);
// expect ROWS_WITHOUT_WIDTH: give the width
#elif defined(ROWS_WITHOUT_WIDTH)
  fg::rows(data);
// expect EXPORT_WIDTH: fg::export_c<4>
#elif defined(EXPORT_WIDTH)
  fg::export_c("net.h", "net", fg::LayerNorm<3>{});
// expect LIMITS_WITHOUT_FUNCTION: needs their function
#elif defined(LIMITS_WITHOUT_FUNCTION)
  fg::Ilqr<1, 1, 5, float, 2>().solve(step, stage_cost, final_cost, 0.0F);
// expect FUNCTION_WITHOUT_LIMITS: give their number
#elif defined(FUNCTION_WITHOUT_LIMITS)
  fg::Ilqr<1, 1, 5>().solve(step, stage_cost, final_cost, stage_cost, 0.0F);
// expect LIMITS_WIDTH: as many values
#elif defined(LIMITS_WIDTH)
  fg::Ilqr<1, 1, 5, float, 2>().solve(step, stage_cost, final_cost, stage_cost, 0.0F);
#else
  run([](const auto& net, auto v) {
    return sum(net(fg::apply<Cube>(v)) * stop_gradient(fg::apply<Cube>(net(v))));
  });
#endif
}
