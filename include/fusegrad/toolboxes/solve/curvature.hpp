// What L-BFGS remembers of its steps.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "fusegrad/toolboxes/solve/vector.hpp"

namespace fg::toolbox {

// The latest steps and the changes of gradient that they brought, which stand for the curvature.
// Here and in the other files, a function with an unused template parameter costs a program that
// solves nothing no instantiations of std::vector.
struct CurvatureHistory {
  struct Pair {
    Vector step, change;
    double product = 0;
  };

  std::vector<Pair> pairs;          // oldest first
  Vector last_step, last_gradient;  // empty before the first iteration
  Vector scales{};  // the inverse curvature's diagonal, from which the pairs start; empty for ones

  template <class = void>
  void learn(const Vector& gradient, std::size_t most) {
    Pair pair{last_step, gradient};
    pair.change.add(-1, last_gradient);
    pair.product = pair.change.dot(pair.step);
    if (pair.product > 1e-10) pairs.push_back(std::move(pair));
    forget(most);
  }

  template <class = void>
  void add(Pair pair, std::size_t most) {
    pairs.push_back(std::move(pair));
    forget(most);
  }

  template <class = void>
  void forget(std::size_t most) {
    if (pairs.size() > most)
      pairs.erase(pairs.begin(), pairs.end() - static_cast<std::ptrdiff_t>(most));
  }

  Vector scaled(Vector vector) const {
    for (std::size_t i = 0; i < scales.size(); ++i) vector[i] *= scales[i];
    return vector;
  }

  // Minus the inverse curvature times the gradient.
  template <class = void>
  Vector descent(Vector direction) const {
    direction.scale(-1);
    std::vector<double> shares(pairs.size());
    for (std::size_t i = pairs.size(); i-- > 0;) {
      shares[i] = pairs[i].step.dot(direction) / pairs[i].product;
      direction.add(-shares[i], pairs[i].change);
    }
    direction = scaled(std::move(direction));
    if (!pairs.empty()) {
      const double size = pairs.back().change.dot(scaled(pairs.back().change));
      if (size > 0) direction.scale(pairs.back().product / size);
    }
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      direction.add(shares[i] - pairs[i].change.dot(direction) / pairs[i].product, pairs[i].step);
    }
    return direction;
  }
};

// A history as a file holds it, with its pairs laid end to end.
struct SavedHistory {
  using List = std::vector<double>;
  List moves{}, changes{}, products{}, last_move, last_gradient;

  template <class = void>
  explicit SavedHistory(const CurvatureHistory& history)
      : last_move(history.last_step), last_gradient(history.last_gradient) {
    for (const auto& pair : history.pairs) {
      moves.insert(moves.end(), pair.step.begin(), pair.step.end());
      changes.insert(changes.end(), pair.change.begin(), pair.change.end());
      products.push_back(pair.product);
    }
  }

  void list_saved(auto file) {
    file.add("moves", moves);
    file.add("changes", changes);
    file.add("products", products);
    file.add("last_move", last_move);
    file.add("last_gradient", last_gradient);
  }

  // For a model of `size` parameters.
  CurvatureHistory restored(const auto& file, std::size_t size) const {
    if (last_move.empty()) size = 0;
    if (last_move.size() != size || last_gradient.size() != size ||
        moves.size() != size * products.size() || changes.size() != moves.size() ||
        (size == 0 && !products.empty())) {
      file.refuse("has the history of a model of another size");
    }
    CurvatureHistory history{{}, {last_move}, {last_gradient}};
    for (std::size_t i = 0; i < products.size(); ++i) {
      const auto part = [&](const List& all) {
        return List(&all[i * size], &all[i * size] + size);
      };
      history.pairs.push_back({{part(moves)}, {part(changes)}, products[i]});
    }
    return history;
  }
};

}  // namespace fg::toolbox
