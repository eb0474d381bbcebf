// Helpers for the Vecs and Mats that the controllers and the filter hold.
#pragma once

#include <limits>

#include "fusegrad/language/calls/derivatives.hpp"
#include "fusegrad/language/functions/kit.hpp"
#include "fusegrad/language/functions/linalg.hpp"

namespace fg::toolbox::control {

template <class T>
inline constexpr T epsilon = std::numeric_limits<T>::epsilon();

// A number, a Vec, a Mat or one of Eigen's, as a Vec of T.
template <class T, class Value>
FG_PER_ISA auto as_vec(const Value& value) {
  return fg::eval([](auto x) { return fg::flatten(fg::cast<T>(x)); }, value);
}

template <class Array>
FG_PER_ISA bool is_finite(const Array& array) {
  return kit::all_finite(array.data(), array.size());
}

template <int N, class T>
constexpr Vec<N, T> filled(T value) {
  Vec<N, T> all;
  for (T& element : all) element = value;
  return all;
}

}  // namespace fg::toolbox::control
