// A model's numbers as one constant C struct.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <vector>

#include "fusegrad/codegen/c_names.hpp"
#include "fusegrad/graph/node.hpp"
#include "fusegrad/io/checkpoint/entry.hpp"

namespace fg::detail {

inline const char* c_type(Type type) {
  return type == Type::f32 ? "float" : type == Type::f64 ? "double" : "long long";
}

inline bool is_nan_bits(double value) {
  return !is_finite_bits(value) && std::bit_cast<std::uint64_t>(value) << 12 != 0;
}

inline std::string c_literal(double value, Type type) {
  if (type == Type::index) return message_of(static_cast<Index>(value), "LL");
  if (is_nan_bits(value)) return "NAN";
  if (!is_finite_bits(value) || (type == Type::f32 && overflows_float(value)))
    return value < 0 ? "-INFINITY" : "INFINITY";
  std::string text;
  type == Type::f32 ? append_number(text, static_cast<float>(value)) : append_number(text, value);
  return type == Type::f32 ? text + "f" : text;
}

// One struct, so that an export claims no names that another could have.
template <class Leaf = Entry>
class CWeights {
 public:
  explicit CWeights(const std::string& function) : name_(function + "_weights") {}

  // Returns how C spells it. `row_major` reorders a matrix that is not.
  std::string add(const Leaf& leaf, Type type, bool row_major) {
    std::string member = c_member_for(leaf.key);
    while (std::find(members_.begin(), members_.end(), member) != members_.end()) member += "_2";
    members_.push_back(member);
    declarations_ += message_of("  ", c_type(type), " ", member,
                                leaf.count > 1 ? message_of("[", leaf.count, "];") : ";");
    if (leaf.shape.size() > 1) {
      declarations_ += message_of(" /* ", shape_text(leaf.shape),
                                  leaf.column_major && !row_major ? ", by columns */" : " */");
    }
    declarations_ += '\n';

    values_ += message_of("  /* ", member, " */", leaf.count > 1 ? " {" : "");
    const std::size_t run = leaf.shape.size() < 2             ? leaf.count
                            : leaf.column_major && !row_major ? leaf.shape[0]
                                                              : leaf.count / leaf.shape[0];
    for (std::size_t i = 0; i < leaf.count; ++i) {
      const char* element = row_major ? leaf.element(i) : leaf.data + i * leaf.encoding.bytes;
      values_ += leaf.count > 1 && i % run % 6 == 0 ? "\n    " : " ";
      values_ += spelled(leaf, element, type) + ",";
    }
    values_ += leaf.count > 1 ? "\n  },\n" : "\n";
    return name_ + "." + member;
  }

  std::string definition() const {
    if (members_.empty()) return {};
    return message_of("static const struct {\n", declarations_, "} ", name_, " = {\n", values_,
                      "};\n\n");
  }

 private:
  static std::string spelled(const Leaf& leaf, const char* element, Type type) {
    if (type == Type::index) return message_of(static_cast<Index>(leaf.encoding.bits_at(element)));
    const double value = leaf.encoding.value_at(element);
    if (leaf.trained ? !is_finite_bits(value) : is_nan_bits(value))
      fail("export_c: ", leaf.key, " holds ", value, ", so nothing was written");
    return c_literal(value, type);
  }

  std::string name_;
  std::vector<std::string> members_;
  std::string declarations_, values_;
};

}  // namespace fg::detail
