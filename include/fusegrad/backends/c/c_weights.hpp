// A model's numbers as one constant C struct.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <vector>

#include "fusegrad/backends/c/c_helpers.hpp"
#include "fusegrad/backends/c/c_names.hpp"
#include "fusegrad/backends/export/exported_model.hpp"
#include "fusegrad/compiler/graph/node.hpp"
#include "fusegrad/compiler/plan/memory.hpp"
#include "fusegrad/toolboxes/io/checkpoint/tensors.hpp"

namespace fg::detail {

inline const char* c_type(Type type) {
  return type == Type::f32 ? "float" : type == Type::f64 ? "double" : "long long";
}

FG_LAZY std::string c_literal(double value, Type type) {
  if (type == Type::index) return message_of(static_cast<Index>(value), "LL");
  if (is_nan_bits(value)) return "NAN";
  if (!is_finite_bits(value) || (type == Type::f32 && overflows_float(value)))
    return value < 0 ? "-INFINITY" : "INFINITY";
  std::string text;
  type == Type::f32 ? append_number(text, static_cast<float>(value)) : append_number(text, value);
  return type == Type::f32 ? text + "f" : text;
}

// How a large matrix of weights is stored: its rows are padded to whole registers and cut into
// panels, and each panel goes column by column. A product then reads it from start to end.
struct CPanels {
  int rows, depth, height, padded_rows;
  bool inputs_first;

  constexpr CPanels(const Node& product, int elements, Type type)
      : rows(product.width / product.columns()),
        depth(elements / rows),
        height(c_panel_bytes / size_of(type)),
        padded_rows(round_up(rows, c_register_bytes / size_of(type))),
        inputs_first(product.left_major() == input_major) {}

  // Where the matrix has what the panels have at `position`, or none for padding.
  constexpr int source_of(int position) const {
    const int first = position / (height * depth) * height, within = position - first * depth;
    const int own_height = (std::min)(height, padded_rows - first);
    const int row = first + within % own_height, k = within / own_height;
    return row >= rows ? none : inputs_first ? k * rows + row : row * depth + k;
  }
};

// One struct, so that an export claims no names that another could have.
FG_LAZY class CWeights {
 public:
  explicit CWeights(const std::string& function) : name_(function + "_weights") {}

  // Each returns its expression in C. `row_major` reorders a matrix that is not.
  std::string add(const Entry& leaf, Type type, bool row_major) {
    const bool by_columns = leaf.column_major && !row_major;
    const std::size_t run = leaf.shape.size() < 2 ? leaf.count
                            : by_columns          ? leaf.shape[0]
                                                  : leaf.count / leaf.shape[0];
    const std::string note =
        leaf.shape.size() < 2 ? "" : shape_text(leaf.shape) + (by_columns ? ", by columns" : "");
    return add_member(leaf, type, leaf.count, run, note, [&](std::size_t i) {
      return row_major ? leaf.element(i) : leaf.data + i * leaf.encoding.bytes;
    });
  }

  // The leaf as the left operand of a product.
  std::string add(const Entry& leaf, Type type, const CPanels& panels) {
    const auto depth = static_cast<std::size_t>(panels.depth);
    const std::string note = message_of(
        panels.rows, " by ", depth, panels.inputs_first == leaf.column_major ? "" : ", transposed",
        ", in panels of ", panels.height, " rows");
    return add_member(
        leaf, type, panels.padded_rows * depth, SIZE_MAX, note,
        [&](std::size_t i) -> const char* {
          const int at = panels.source_of(static_cast<int>(i));
          return at == none ? nullptr : leaf.data + at * leaf.encoding.bytes;
        },
        "FUSEGRAD_ALIGNED ");
  }

  std::string definition() const {
    if (members_.empty()) return {};
    return message_of("static const struct {\n", declarations_, "} ", name_, " = {\n", values_,
                      "};\n\n");
  }

 private:
  // A line of values breaks at each `run`. The note tells the forms of one leaf apart.
  std::string add_member(const Entry& leaf, Type type, std::size_t count, std::size_t run,
                         const std::string& note, auto element, const char* attribute = "") {
    const std::string form = message_of(reinterpret_cast<std::uintptr_t>(&leaf), "\n", note);
    if (const auto known = std::find(forms_.begin(), forms_.end(), form); known != forms_.end())
      return name_ + "." + members_[known - forms_.begin()];
    std::string member = c_member_for(leaf.key);
    while (std::find(members_.begin(), members_.end(), member) != members_.end()) member += "_2";
    members_.push_back(member), forms_.push_back(form);
    declarations_ += message_of("  ", attribute, c_type(type), " ", member,
                                count > 1 ? message_of("[", count, "];") : ";",
                                note.empty() ? "" : " /* " + note + " */", "\n");

    values_ += message_of("  /* ", member, " */", count > 1 ? " {" : "");
    for (std::size_t i = 0; i < count; ++i) {
      values_ += count > 1 && i % run % 6 == 0 ? "\n    " : " ";
      values_ += element_text(leaf, element(i), type) + ",";
    }
    values_ += count > 1 ? "\n  },\n" : "\n";
    return name_ + "." + member;
  }

  static std::string element_text(const Entry& leaf, const char* element, Type type) {
    if (element == nullptr) return "0";
    if (type == Type::index) return message_of(static_cast<Index>(leaf.encoding.bits_at(element)));
    return c_literal(leaf.encoding.value_at(element), type);
  }

  std::string name_;
  std::vector<std::string> members_, forms_;
  std::string declarations_, values_;
};

}  // namespace fg::detail
