// Mistakes deep in a program. Each gives one error, whose output names the line that is marked as
// here.cpp, and the two widths if the case lists them. Without a case, the file compiles.
#include <fusegrad/fusegrad.hpp>
#include <tuple>
#include <vector>

struct Model {
  fg::Linear<3, 2> layer;
  fg::Mlp<fg::Tanh, 3, 8, 8, 3> mlp;
  fg::Sequential<fg::Dropout<>, fg::Linear<3, 4>, fg::Tanh, fg::Linear<5, 3>> broken;
};

// Both x and the result have width 3.
constexpr auto helper([[maybe_unused]] const Model& model, auto x) {
  [[maybe_unused]] auto two = fg::slice<0, 2>(x);
  [[maybe_unused]] const auto shrink = [](auto v, auto... /*t*/) { return fg::slice<0, 2>(v); };
// expect OPERATOR: width mismatch (3, 2)
#if defined(OPERATOR)
#line 1 "here.cpp"
  return x + 0.5 * two;
// expect WRONG_WIDTH_GOES_ON: width mismatch (2, 3)
#elif defined(WRONG_WIDTH_GOES_ON)
#line 1 "here.cpp"
  const auto wrong = two * x;
  return fg::concat(fg::slice<1, 2>(wrong) + model.mlp(wrong), wrong[2]);
// expect PARAMETERS: width mismatch (2, 3)
#elif defined(PARAMETERS)
#line 1 "here.cpp"
  return x * sum(model.layer.bias - model.layer.weight.at(0));
// expect COMPOUND: width mismatch (3, 2)
#elif defined(COMPOUND)
#line 1 "here.cpp"
  x += two;
  return x;
// expect COMPOUND_WIDENS: width mismatch (1, 2)
#elif defined(COMPOUND_WIDENS)
#line 1 "here.cpp"
  x[0] += two;
  return x;
// expect ASSIGNMENT: width mismatch (3, 2)
#elif defined(ASSIGNMENT)
#line 1 "here.cpp"
  x = two;
  return x;
// expect CONVERSION: width mismatch (3, 2)
#elif defined(CONVERSION)
#line 1 "here.cpp"
  const fg::Var<3> three(two);
  return three;
// expect CLAMP: width mismatch (3, 2)
#elif defined(CLAMP)
#line 1 "here.cpp"
  return fg::clamp(x, 0, two);
// expect WHERE: width mismatch (2, 3)
#elif defined(WHERE)
#line 1 "here.cpp"
  return fg::where(two > 0, x, 0);
// expect DOT: width mismatch (3, 2)
#elif defined(DOT)
#line 1 "here.cpp"
  return x * fg::dot(x, two);
// expect PRODUCT: width mismatch (3, 2)
#elif defined(PRODUCT)
#line 1 "here.cpp"
  return model.layer.weight * two;
// expect MATRICES: matrices of one shape
#elif defined(MATRICES)
#line 1 "here.cpp"
  return x * sum(model.layer.weight + fg::outer(x, two));
// expect SLICE: must lie within
#elif defined(SLICE)
#line 1 "here.cpp"
  return fg::concat(fg::slice<2, 2>(x), 1);
// expect SET_SLICE: must write within
#elif defined(SET_SLICE)
#line 1 "here.cpp"
  fg::set_slice<2>(x, two);
  return x;
// expect SET_ROW: width mismatch (3, 2)
#elif defined(SET_ROW)
  auto matrix = fg::outer(x, x);
#line 1 "here.cpp"
  fg::set_row(matrix, 0, two);
  return matrix * x;
// expect WIDE_INDEX: width mismatch (1, 2)
#elif defined(WIDE_INDEX)
#line 1 "here.cpp"
  return fg::outer(x, x).at(fg::cast<int>(two));
// expect SCAN_STATE: width mismatch (3, 2)
#elif defined(SCAN_STATE)
#line 1 "here.cpp"
  return fg::scan(2, x, shrink);
// expect PART_OF_STATE: width mismatch (3, 2)
#elif defined(PART_OF_STATE)
  const auto body = [&](auto /*state*/, auto /*t*/) { return std::tuple(1, two); };
#line 1 "here.cpp"
  return std::get<1>(fg::scan(2, std::tuple(two, x), body));
// expect WHILE_STATE: width mismatch (3, 2)
#elif defined(WHILE_STATE)
  const auto positive = [](auto v) { return v[0] > 0; };
#line 1 "here.cpp"
  return fg::while_loop(9, x, positive, shrink);
// expect WHILE_CONDITION: width mismatch (1, 3)
#elif defined(WHILE_CONDITION)
  const auto positive = [](auto v) { return v > 0; };
#line 1 "here.cpp"
  return fg::while_loop(9, x, positive, [](auto v, auto /*t*/) { return v - 1; });
// expect LOSS: width mismatch (3, 2)
#elif defined(LOSS)
#line 1 "here.cpp"
  return x * fg::mse(x, two);
// expect LINEAR: width mismatch (3, 2)
#elif defined(LINEAR)
#line 1 "here.cpp"
  return model.layer(two);
// expect MLP: width mismatch (3, 2)
#elif defined(MLP)
#line 1 "here.cpp"
  return model.mlp(two);
// expect LATER_LAYER: width mismatch (5, 4)
#elif defined(LATER_LAYER)
#line 1 "here.cpp"
  return model.broken(x);
// expect ODE_RATE: width mismatch (3, 2)
#elif defined(ODE_RATE)
#line 1 "here.cpp"
  return fg::odeint(shrink, x, 1);
// expect RUNGE_KUTTA_RATE: width mismatch (3, 2)
#elif defined(RUNGE_KUTTA_RATE)
#line 1 "here.cpp"
  return fg::rk4_step(shrink, x, 0.1);
// expect INSIDE_ODE: width mismatch (3, 2)
#elif defined(INSIDE_ODE)
#line 1 "here.cpp"
  const auto rate = [&](auto v) { return v * two; };
  return fg::odeint(rate, x, 1);
// expect INSIDE_HESSIAN: width mismatch (3, 2)
#elif defined(INSIDE_HESSIAN)
#line 1 "here.cpp"
  const auto energy = [&](auto v) { return sum(v * two); };
  return fg::hessian(energy, x) * x;
// expect TANGENT: width mismatch (3, 2)
#elif defined(TANGENT)
#line 1 "here.cpp"
  return fg::jvp([](auto v) { return v * v; }, x, two).second;
// expect BODY_PARAMETERS: the state and the step number
#elif defined(BODY_PARAMETERS)
#line 1 "here.cpp"
  return fg::scan(2, x, [](auto v) { return v; });
// expect MISSPELT_IN_ODE: lair
#elif defined(MISSPELT_IN_ODE)
#line 1 "here.cpp"
  return fg::odeint([](auto v) { return v.lair; }, x, 1);
// expect MISSPELT_IN_GRADIENT: lair
#elif defined(MISSPELT_IN_GRADIENT)
#line 1 "here.cpp"
  return fg::grad([](auto v) { return v.lair; }, x);
// expect MISSPELT_IN_HELPER: lair
#elif defined(MISSPELT_IN_HELPER)
#line 1 "here.cpp"
  return x.lair;
#else
  return model.mlp(x);
#endif
}

void misuse(Model& model, fg::Adam<Model>& adam, std::vector<float>& data) {
  const auto x = fg::rows<3>(data);
  const auto rollout = [](const auto& m, auto start) {
    return sum(fg::scan(10, start, [&](auto s, auto /*t*/) { return helper(m, s); }));
  };
  [[maybe_unused]] const auto wrong = [](const auto& m, auto start) {
    return sum(fg::scan(10, start, [&](auto s, auto /*t*/) {
#line 1 "here.cpp"
      return m.layer(s) - s;
    }));
  };
  static_cast<void>(adam), static_cast<void>(x), static_cast<void>(rollout);
// expect UNDER_VALUE: width mismatch (2, 3)
#if defined(UNDER_VALUE)
  fg::value(wrong, model, x);
// expect UNDER_TRAIN_STEP: width mismatch (2, 3)
#elif defined(UNDER_TRAIN_STEP)
  fg::train_step(wrong, model, adam, x);
// expect UNDER_MAP: width mismatch (2, 3)
#elif defined(UNDER_MAP)
  fg::map(wrong, fg::rows<1>(data), model, x);
// expect UNDER_EVAL: width mismatch (2, 3)
#elif defined(UNDER_EVAL)
  fg::eval(wrong, model, fg::Vec<3>{});
// expect ON_PLAIN_VALUES: width mismatch (2, 3)
#elif defined(ON_PLAIN_VALUES)
  wrong(model, fg::Vec<3>{});
// expect MISSPELT_MEMBER: lair
#elif defined(MISSPELT_MEMBER)
#line 1 "here.cpp"
  fg::value_and_grad([](const auto& m, auto v) { return m.lair(v); }, model, x);
// expect PRIVATE_CALL: private
#elif defined(PRIVATE_CALL)
  class Private {
    constexpr auto operator()(const Model& /*m*/, fg::Var<3> v) const { return sum(v); }
  };
#line 1 "here.cpp"
  fg::value(Private{}, model, x);
#else
  fg::value_and_grad(rollout, model, x);
#endif
}
