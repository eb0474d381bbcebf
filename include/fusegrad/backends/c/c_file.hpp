// What the functions of one exported file share: its weights, its helpers and its precision.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusegrad/backends/c/c_helpers.hpp"
#include "fusegrad/backends/c/c_weights.hpp"

namespace fg::detail {

FG_LAZY class CFile {
 public:
  const std::vector<Entry>& leaves;  // the model's
  CWeights<> weights;

  // With `all_double`, floats are written as doubles, in the interface too.
  CFile(std::string name, const std::vector<Entry>& model, bool all_double)
      : leaves(model), weights(name), name_(std::move(name)), all_double_(all_double) {}

  Type written(Type type) const { return all_double_ && type == Type::f32 ? Type::f64 : type; }
  const char* type_name(Type type) const { return c_type(written(type)); }
  const char* suffix(Type type) const { return written(type) == Type::f32 ? "f" : ""; }

  // These two name a function of c_helpers.hpp, which the file then defines.
  std::string product(Type type) {
    multiplies_[written(type) == Type::f64] = true;
    return message_of(name_, "_fg_multiply_", type_name(type), "s");
  }

  std::string elementary(std::string_view function) {
    has_elementary_ = true;
    return message_of(name_, "_fg_", function);
  }

  // All that precedes the functions.
  std::string preamble() const {
    std::string helpers;
    if (multiplies_[0]) helpers += filled(c_product, "float");
    if (multiplies_[1]) helpers += filled(c_product, "double");
    if (has_elementary_) helpers += filled(c_elementary, "float");
    return message_of(helpers.empty() ? "" : c_register_size, weights.definition(), helpers);
  }

  std::string filled(std::string_view text, std::string_view type) const {
    std::string done;
    for (const char& c : text) done += c == '$' ? name_ : c == '@' ? type : std::string_view(&c, 1);
    return done;
  }

 private:
  std::string name_;
  bool all_double_;
  bool multiplies_[2] = {};  // floats, doubles
  bool has_elementary_ = false;
};

}  // namespace fg::detail
