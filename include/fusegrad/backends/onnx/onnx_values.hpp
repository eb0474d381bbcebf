// The graph's flat values as ONNX's tensors. Broadcasts and reshapes are written only where needed.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/backends/onnx/onnx_graph.hpp"
#include "fusegrad/base/extremes.hpp"
#include "fusegrad/toolboxes/io/checkpoint/entry.hpp"

namespace fg::detail {

// Its shapes leave out the batch axis, which comes first if it has one.
FG_LAZY struct OnnxValue {
  int tensor = none;
  Type type = Type::f32;
  OnnxShape shape{};   // of the tensor
  OnnxShape extent{};  // of the value, to which the tensor broadcasts
  bool batched = false;
  bool is_truth = false;           // The tensor holds bools for the value's 0 and 1.
  bool is_turned = false;          // The tensor is the transpose, as of a column-major matrix.
  std::optional<double> number{};  // if all its elements are known to be this
};

template <class... Lazy>
class OnnxValues {
 public:
  using Value = OnnxValue<Lazy...>;
  using Attributes = OnnxAttributes<Lazy...>;

  OnnxGraph<Lazy...> graph;

  static Index size_of(const OnnxShape& shape) {
    Index size = 1;
    for (const Index extent : shape) size *= extent;
    return size;
  }

  Value input(const std::string& name, Type type, Index width) {
    const int tensor = graph.input(name, type, width);
    if (first_input_ == none) first_input_ = tensor;
    return {tensor, type, {width}, {width}, true};
  }

  Value number(double value, Type type) {
    if (type == Type::index && !is_finite_bits(value)) value = 0;
    std::string bytes;
    append(bytes, value, type);
    return {.tensor = graph.constant("constant", type, {}, bytes), .type = type, .number = value};
  }

  // A matrix is stored by rows, in the shape that it has in a checkpoint.
  Value leaf(const Entry& entry, Type type) {
    std::string bytes;
    for (std::size_t i = 0; i < entry.count; ++i) {
      if (type == Type::index)
        append_little_endian(bytes, entry.encoding.bits_at(entry.element(i)));
      else
        append(bytes, entry.encoding.value_at(entry.element(i)), type);
    }
    const OnnxShape shape(entry.shape.begin(), entry.shape.end());
    Value value{graph.constant(entry.key, type, shape, bytes), type, shape, shape};
    if (entry.column_major) value.is_turned = true, value.extent = {shape[1], shape[0]};
    if (type == Type::index && entry.count == 1) value.number = entry.encoding.value_at(entry.data);
    return value;
  }

  int list(const OnnxShape& values, const char* name, const OnnxShape& shape = {-1}) {
    std::string bytes;
    for (const Index value : values) append_little_endian(bytes, static_cast<std::uint64_t>(value));
    return graph.constant(name, Type::index,
                          shape == OnnxShape{-1} ? OnnxShape{std::ssize(values)} : shape, bytes);
  }

  // A node that gives a value of this shape, with the type and the batch axis of `like`.
  Value make(std::string_view operation, std::vector<int> inputs, const Value& like,
             const OnnxShape& shape, const Attributes& attributes = {}) {
    return {graph.node(operation, std::move(inputs), attributes), like.type, shape, shape,
            like.batched};
  }

  Value cast(Value value, Type type) {
    if (value.is_truth || value.type != type)
      value.tensor =
          graph.node("Cast", {value.tensor}, Attributes().integer("to", onnx_type(type)));
    if (value.type != type) value.number.reset();
    value.type = type, value.is_truth = false;
    return value;
  }

  // Numbers in exactly this shape.
  Value shaped(const Value& given, const OnnxShape& shape) {
    Value value = cast(given, given.type);
    if (value.is_turned)
      value =
          make("Transpose", {value.tensor}, value, value.extent, Attributes().list("perm", {1, 0}));
    if (size_of(value.shape) == 1 && !value.batched) value.extent = shape;
    if (size_of(value.shape) != size_of(value.extent))
      value = make("Expand", {value.tensor, list(value.extent, "shape")}, value, value.extent);
    if (value.shape == shape) return value.extent = shape, value;
    OnnxShape whole = shape;
    if (value.batched) whole.insert(whole.begin(), 0);  // which keeps that axis
    return make("Reshape", {value.tensor, list(whole, "shape")}, value, shape);
  }

  Value flat(const Value& value) { return shaped(value, {size_of(value.extent)}); }

  // Flat, and with the batch axis.
  Value for_each_sample(const Value& given) {
    Value value = flat(given);
    if (value.batched) return value;
    const int samples = graph.node("Shape", {first_input_}, Attributes().integer("end", 1));
    const int shape = graph.node("Concat", {samples, list(value.shape, "shape")},
                                 Attributes().integer("axis", 0));
    value.batched = true;
    return make("Expand", {value.tensor, shape}, value, value.shape);
  }

  // Lets the operands of an element-wise operation broadcast against each other, and gives the
  // extent of its result.
  OnnxShape align(std::vector<Value>& operands, Index width) {
    OnnxShape extent{width};
    for (const bool broadcasts : {false, true}) {  // A broadcast's extent is the one to keep.
      for (const Value& own : operands) {
        const bool counts =
            broadcasts ? own.extent.size() > 1 && own.shape != own.extent : own.batched;
        if (counts && !own.is_turned && size_of(own.extent) == width && width > 1)
          extent = own.extent;
      }
    }
    for (Value& own : operands) {
      if (size_of(own.shape) == 1) {
        own.extent = own.shape;
        if (own.batched ? own.shape.size() != extent.size() : own.shape.size() > 1)
          own = shaped(own, OnnxShape(extent.size(), 1));
      } else if (own.extent != extent || own.is_turned) {
        own = shaped(own, extent);
      }
    }
    return extent;
  }

  // One element-wise operator on aligned operands. `type` is that of the numbers.
  Value elementwise(std::string_view operation, std::vector<Value> operands, Type type,
                    Attributes attributes = {}) {
    const auto is_among = [&](std::string_view names) {
      return names.find(message_of(" ", operation, " ")) != names.npos;
    };
    // ONNX Runtime has these for floats only.
    const bool narrows = type == Type::f64 && is_among(
                                                  " Acos Acosh Asin Asinh Atan Atanh Cosh Elu Erf "
                                                  "LeakyRelu Selu Sinh Softplus Softsign Tan ");
    if (operation == "Mod") attributes.integer("fmod", 1);
    Value result{.type = narrows ? Type::f32 : type};
    std::vector<int> inputs;
    for (const Value& own : operands) {
      const bool takes_truth = is_among(" And Not Or ") || (operation == "Where" && inputs.empty());
      inputs.push_back(takes_truth ? truth_of(own) : cast(own, result.type).tensor);
      result.batched = result.batched || own.batched;
      if (own.shape.size() > result.shape.size())
        result.shape.insert(result.shape.begin(), own.shape.size() - result.shape.size(), 1);
      std::transform(own.shape.rbegin(), own.shape.rend(), result.shape.rbegin(),
                     result.shape.rbegin(), [](Index a, Index b) { return max_of(a, b); });
    }
    result = make(operation, inputs, result, result.shape, attributes);
    result.is_truth = is_among(" And Equal Greater GreaterOrEqual IsNaN Less LessOrEqual Not Or ");
    return narrows ? cast(result, type) : result;
  }

 private:
  int truth_of(const Value& value) {
    if (value.is_truth) return value.tensor;
    return graph.node("Not", {graph.node("Equal", {value.tensor, number(0, value.type).tensor})});
  }

  static void append(std::string& bytes, double value, Type type) {
    if (type == Type::f32)
      return append_little_endian(bytes, std::bit_cast<std::uint32_t>(static_cast<float>(value)));
    append_little_endian(bytes, type == Type::f64
                                    ? std::bit_cast<std::uint64_t>(value)
                                    : static_cast<std::uint64_t>(static_cast<Index>(value)));
  }

  int first_input_ = none;
};

}  // namespace fg::detail
