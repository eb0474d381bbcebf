// The values that the scripts in reference/ have from PyTorch and SciPy, and the same inputs and
// parameters.
#pragma once

#include <fstream>
#include <iterator>
#include <map>
#include <numeric>
#include <sstream>

#include "check.hpp"

namespace test {

using Doubles = std::vector<double>;

inline const std::map<std::string, Doubles>& references() {
  static const auto all = [] {
    std::map<std::string, Doubles> lines;
    for (const char* path : {TEST_REFERENCE_DIR "/nn.txt", TEST_REFERENCE_DIR "/ode.txt",
                             TEST_REFERENCE_DIR "/solvers.txt", TEST_REFERENCE_DIR "/limits.txt"}) {
      std::ifstream file(path);
      for (std::string name, rest; file >> name && std::getline(file, rest);) {
        std::istringstream words(rest);
        for (std::string word; words >> word;)
          lines[name].push_back(std::strtod(word.c_str(), nullptr));
      }
    }
    return lines;
  }();
  return all;
}

inline const Doubles& reference(const std::string& name) {
  REQUIRE_MESSAGE(references().contains(name), name);
  return references().at(name);
}

template <class T = double>
std::vector<T> pattern(int count, double rate) {
  std::vector<T> values(count);
  for (int i = 0; i < count; ++i) values[i] = static_cast<T>(std::sin(rate * (i + 1)));
  return values;
}

template <int N, class T>
constexpr fg::Vec<N, T> as_vec(const auto& values) {
  fg::Vec<N, T> vec;
  for (int i = 0; i < N; ++i) vec[i] = static_cast<T>(values[i]);
  return vec;
}

// Element i, counted row by row.
auto& element(auto& parameter, int i) {
  if constexpr (requires { parameter.cols(); }) {
    return parameter(i / parameter.cols(), i % parameter.cols());
  } else {
    return parameter[i];
  }
}

Doubles row_by_row(const auto& model) {
  Doubles values;
  fg::for_each_parameter(model, [&](const std::string& /*key*/, const auto& parameter) {
    for (int i = 0; i < parameter.width; ++i) values.push_back(element(parameter, i));
  });
  return values;
}

template <class Model>
Model filled() {
  Model model{};
  fg::for_each_parameter(model, [](const std::string& key, auto& parameter) {
    const Doubles values =
        pattern(parameter.width, 1 + std::accumulate(key.begin(), key.end(), 0) % 101 / 50.0);
    for (int i = 0; i < parameter.width; ++i) element(parameter, i) = 0.4 * values[i];
  });
  return model;
}

// Compares the keys, the gradient of a batch on threads, and with `plain` each sample's outputs.
template <class Model, int Width, class T, class Call>
void check_layer(const std::string& name, Call /*call*/, const auto& view, auto plain) {
  constexpr double limit = sizeof(T) == 4 ? 2e-4 : 1e-10;
  const auto model = filled<Model>();
  const std::vector<T> inputs = pattern<T>(3 * Width, 0.7);
  Doubles outputs;
  for (int sample = 0; sample < 3; ++sample) {
    for (const T y : fg::flatten(plain(model, as_vec<Width, T>(inputs.data() + sample * Width))))
      outputs.push_back(y);
  }
  CHECK(largest_error(outputs, reference(name)) < limit);

  constexpr int width = decltype(plain(model, fg::Vec<Width, T>{}))::width;
  const Doubles weights = pattern(width, 1.3);
  const auto loss = [](const Model& m, auto x, auto w) { return dot(flatten(Call{}(m, x)), w); };
  const auto [value, gradient] =
      run::value_and_grad(fg::Threads{2}, loss, model, view(inputs), as_vec<width, T>(weights));
  double total = 0;
  for (std::size_t i = 0; i < outputs.size(); ++i) total += reference(name)[i] * weights[i % width];
  CHECK(value == near(total / 3, limit));

  long keys = 0;
  fg::for_each_parameter(gradient, [&](const std::string& key, const auto& parameter) {
    Doubles projections(2);
    for (int i = 0; i < parameter.width; ++i) {
      projections[0] += element(parameter, i) * std::sin(0.9 * (i + 1));
      projections[1] += element(parameter, i) * std::sin(2.3 * (i + 1));
    }
    CHECK_MESSAGE(largest_error(projections, reference(name + "/" + key)) < limit, key);
    ++keys;
  });
  CHECK(keys ==
        std::distance(references().lower_bound(name + "/"), references().lower_bound(name + "0")));
}

template <class Model, int Width, class T, class Call>
void check_layer(const std::string& name, Call call) {
  check_layer<Model, Width, T>(
      name, call, [](const auto& inputs) { return fg::rows<Width>(inputs); }, call);
}

inline double relative_error(const Doubles& got, const Doubles& expected, std::size_t first = 0) {
  Doubles ratios = got;
  for (std::size_t i = 0; i < got.size(); ++i) ratios[i] /= expected.at(first + i);
  return 2 * largest_error(ratios, Doubles(got.size(), 1));
}

}  // namespace test
