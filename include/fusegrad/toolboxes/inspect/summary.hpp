// Lists a model's parameters and buffers.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "fusegrad/base/names.hpp"
#include "fusegrad/toolboxes/inspect/text_table.hpp"

namespace fg {
namespace detail {

template <class Array>
std::string shape_text(const Array& /*array*/) {
  if constexpr (requires { Array::rows(); }) return message_of(Array::rows(), " x ", Array::cols());
  return message_of(Array::width);
}

}  // namespace detail

/// A table of the parameters and buffers.
template <class Model>
std::string summary(const Model& model) {
  std::vector<std::vector<std::string>> rows{{"name", "shape", "type", "trained"}};
  std::size_t total = 0;
  detail::for_each_named_leaf(model, [&]<class L>(const std::string& name, const L& leaf) {
    if constexpr (detail::ModelArray<L>) {
      const std::size_t trained = detail::TrainedArray<L> ? leaf.size() : 0;
      const char* type = sizeof(typename L::value_type) == 4 ? "float" : "double";
      rows.push_back({name, detail::shape_text(leaf), type, detail::message_of(trained)});
      total += trained;
    }
  });
  rows.push_back({"total", "", "", detail::message_of(total)});
  return detail::as_table(rows);
}

}  // namespace fg
