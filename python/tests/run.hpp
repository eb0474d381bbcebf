// Runs an imported model on doubles from the standard input, and prints a line for each output.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <fusegrad/fusegrad.hpp>
#include <memory>

#include "allocations.hpp"

template <class Vector>
Vector read_vector() {
  Vector vector;
  for (auto& element : vector) {
    double value = 0;
    if (std::fread(&value, sizeof value, 1, stdin) != 1) std::abort();
    element = static_cast<typename Vector::value_type>(value);
  }
  return vector;
}

template <class Result>
void print(const Result& result) {
  if constexpr (requires { result.data(); }) {
    for (const auto element : result.values) std::printf("%.17g ", static_cast<double>(element));
    std::puts("");
  } else {
    std::apply([](const auto&... parts) { (print(parts), ...); }, result);
  }
}

template <class Model, bool Traced, class... Input>
void run(const char* weights) {
  const auto model = std::make_unique<Model>();
  fg::load(weights, *model);
  const std::tuple inputs{read_vector<Input>()...};
  const auto before = test::allocations_so_far().calls;
  const auto result = std::apply(*model, inputs);
  if (test::allocations_so_far().calls != before) std::abort();
  print(result);
  if constexpr (Traced) {
    const auto call = [](const Model& net, auto... x) { return net(x...); };
    print(std::apply([&](const auto&... x) { return fg::eval(call, *model, x...); }, inputs));
  }
}

// Prints its output after one step of SGD on the sum of that output's squares.
template <class Model, int Inputs>
void step(const char* weights, double rate) {
  Model model;
  fg::load(weights, model);
  const auto x = read_vector<fg::Vec<Inputs>>();
  fg::SGD<Model> sgd({.lr = rate});
  const auto loss = [](const Model& net, auto row) { return sum(square(net(row))); };
  fg::train_step(loss, model, sgd, fg::rows<Inputs>(x.data(), 1));
  print(model(x));
}
