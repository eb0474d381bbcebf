// Bounds and frozen parts, for the solvers that see a model as one vector.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <string_view>
#include <vector>

#include "fusegrad/language/calls/solver_kit.hpp"
#include "fusegrad/toolboxes/solve/report.hpp"
#include "fusegrad/toolboxes/solve/vector.hpp"

namespace fg::toolbox {

// Of one parameter.
struct Bounds {
  static constexpr double unbounded = (std::numeric_limits<double>::max)();

  double lower = -unbounded;
  double upper = unbounded;
  bool frozen = false;

  static bool are_possible(double lower, double upper) {
    return lower <= upper && lower <= unbounded && upper >= -unbounded;
  }

  bool is_bounded() const { return lower > -unbounded || upper < unbounded; }
  bool is_fixed() const { return frozen || lower == upper; }
  double nearest(double value) const { return frozen ? value : std::clamp(value, lower, upper); }

  // Whether the parameter cannot go downhill.
  bool is_active(double value, double slope) const {
    return is_fixed() || (value <= lower && slope >= 0) || (value >= upper && slope <= 0);
  }
};

template <class = void>
Indices not_fixed(const std::vector<Bounds>& bounds) {
  Indices chosen;
  for (std::size_t i = 0; i < bounds.size(); ++i) {
    if (!bounds[i].is_fixed()) chosen.push_back(i);
  }
  return chosen;
}

// Bounds as a file holds them. The lists are empty where none was ever set.
struct SavedBounds {
  std::vector<double> lower, upper;
  std::vector<std::uint8_t> frozen;

  template <class = void>
  explicit SavedBounds(const std::vector<Bounds>& all) {
    for (const Bounds& bounds : all) {
      lower.push_back(bounds.lower), upper.push_back(bounds.upper);
      frozen.push_back(bounds.frozen ? 1 : 0);
    }
  }

  void list_saved(auto file) {
    file.add_optional("lower", lower);
    file.add_optional("upper", upper);
    file.add_optional("frozen", frozen);
  }

  // For a model of `size` parameters.
  std::vector<Bounds> restored(const auto& file, std::size_t size) const {
    if (frozen.empty()) size = 0;
    if (lower.size() != size || upper.size() != size || frozen.size() != size)
      file.refuse("has the bounds of a model of another size");
    std::vector<Bounds> all;
    for (std::size_t i = 0; i < size; ++i) {
      if (!Bounds::are_possible(lower[i], upper[i])) file.refuse("has impossible bounds");
      all.push_back({lower[i], upper[i], frozen[i] != 0});
    }
    return all;
  }
};

template <class Model>
class Constrained {
 public:
  /// Called after each iteration, with the model at its new values. False stops the solver.
  std::function<bool(const SolveReport&)> on_iteration;

  // A sub-model or a parameter is named by its key, and the whole model by "".

  void freeze(std::string_view part) { set_frozen(part, true); }
  void unfreeze(std::string_view part) { set_frozen(part, false); }

  void bound(std::string_view part, double lower, double upper) {
    set_bounds(part, std::vector(size_of(part), lower), std::vector(size_of(part), upper));
  }

  /// A pair of bounds for each of the part's elements, in the order of parameters_to_vector.
  template <class Numbers = std::initializer_list<double>>
    requires requires(Numbers numbers) { numbers.begin(); }
  void bound(std::string_view part, const Numbers& lower, const Numbers& upper) {
    set_bounds(part, std::vector<double>(lower.begin(), lower.end()),
               std::vector<double>(upper.begin(), upper.end()));
  }

  // In the order of storage.
  friend std::vector<Bounds> bounds_of(const Constrained& self) {
    return self.bounds_.empty() ? std::vector<Bounds>(kit::parameter_count<Model>) : self.bounds_;
  }

 protected:
  std::vector<Bounds> bounds_;  // empty until one is set

 private:
  static std::size_t size_of(std::string_view part) {
    std::size_t size = 0;
    kit::for_each_array_of<Model>(part,
                                  [&](auto, auto, const auto& array) { size += array.size(); });
    return size;
  }

  void set_frozen(std::string_view part, bool frozen) {
    kit::for_each_array_of<Model>(part, [&](auto, std::size_t first, const auto& array) {
      bounds_.resize(kit::parameter_count<Model>);
      for (std::size_t i = 0; i < array.size(); ++i) bounds_[first + i].frozen = frozen;
    });
  }

  void set_bounds(std::string_view part, const std::vector<double>& lower,
                  const std::vector<double>& upper) {
    if (const std::size_t size = size_of(part); lower.size() != size || upper.size() != size) {
      kit::fail("\"", part, "\" has ", size, " parameters, but got ", lower.size(), " lower and ",
                upper.size(), " upper bounds");
    }
    for (std::size_t i = 0; i < lower.size(); ++i) {
      if (!Bounds::are_possible(lower[i], upper[i]))
        kit::fail("\"", part, "\" cannot lie between ", lower[i], " and ", upper[i]);
    }
    bounds_.resize(kit::parameter_count<Model>);
    const Indices order = kit::storage_order<Model>();
    std::size_t next = 0;
    kit::for_each_array_of<Model>(part, [&]<class L>(auto, std::size_t first, const L& /*array*/) {
      using T = typename L::value_type;
      // Rounded as the parameter is, so that it can lie on its bound.
      const auto rounded = [](double bound) -> double {
        if (std::fabs(bound) < (std::numeric_limits<T>::max)()) return static_cast<T>(bound);
        return std::copysign(Bounds::unbounded, bound);
      };
      for (int i = 0; i < L::width; ++i, ++next) {
        Bounds& own = bounds_[order[first + i]];
        own.lower = rounded(lower[next]), own.upper = rounded(upper[next]);
      }
    });
  }
};

}  // namespace fg::toolbox
