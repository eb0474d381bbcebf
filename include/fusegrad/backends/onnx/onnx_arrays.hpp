// The nodes that are not element-wise, as ONNX's operators.
#pragma once

#include <numeric>
#include <vector>

#include "fusegrad/backends/onnx/onnx_values.hpp"

namespace fg::detail {

template <class... Lazy>
class OnnxArrays : public OnnxValues<Lazy...> {
 public:
  using Value = OnnxValue<Lazy...>;
  using Attributes = OnnxAttributes<Lazy...>;

  Value slice(const Value& whole, Index first, Index width) {
    if (size(whole) == width) return whole;
    if (whole.number) return repeated(whole, width);
    const Value x = this->flat(whole);
    return this->make("Slice",
                      {x.tensor, this->list({first}, "starts"), this->list({first + width}, "ends"),
                       this->list({-1}, "axes")},
                      x, {width});
  }

  static Value repeated(Value value, Index width) {
    if (size(value) != width) value.extent = {width};
    return value;
  }

  Value concat(const std::vector<Value>& parts) {
    Value like = parts[0];
    for (const Value& part : parts) like.batched = like.batched || part.batched;
    std::vector<int> inputs;
    Index width = 0;
    for (const Value& part : parts) {
      inputs.push_back((like.batched ? this->for_each_sample(part) : this->flat(part)).tensor);
      width += size(part);
    }
    return this->make("Concat", inputs, like, {width}, Attributes().integer("axis", -1));
  }

  // Of each column.
  Value reduce(Kind kind, const Value& matrix, Index columns) {
    const Value x = by_rows(matrix, columns);
    const OnnxShape axes{columns == 1 ? -1 : -2};
    Attributes attributes = Attributes().integer("keepdims", columns == 1 ? 1 : 0);
    if (kind == Kind::sum)
      return this->make("ReduceSum", {x.tensor, this->list(axes, "axes")}, x, {columns},
                        attributes);
    return this->make("ReduceMax", {x.tensor}, x, {columns}, attributes.list("axes", axes));
  }

  Value cumulate(const Value& matrix, Index columns, bool from_last) {
    const Value x = by_rows(matrix, columns);
    return this->make("CumSum", {x.tensor, this->list({columns == 1 ? -1 : -2}, "axis", {})}, x,
                      x.shape, Attributes().integer("reverse", from_last ? 1 : 0));
  }

  Value transpose(const Value& matrix, Index rows, Index columns) {
    const Index block = size(matrix) / rows / columns;
    OnnxShape from{rows, columns}, to{columns, rows};
    if (block > 1) from.push_back(block), to.push_back(block);
    if (matrix.is_turned && matrix.shape == to) return {matrix.tensor, matrix.type, to, to};
    const Value x = this->shaped(matrix, from);
    OnnxShape order(from.size() + (x.batched ? 1 : 0));
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[x.batched ? 1 : 0], order[x.batched ? 2 : 1]);
    return this->make("Transpose", {x.tensor}, x, to, Attributes().list("perm", order));
  }

  Value identity(Index rows, Type type) {
    std::vector<Value> numbers{counting(rows, {rows, 1}), counting(rows, {rows})};
    return this->cast(this->elementwise("Equal", numbers, Type::index), type);
  }

  Value gather(const Value& table, const Value& row, Index width) {
    const Index rows = size(table) / width;
    if (row.number && *row.number >= 0 && *row.number < static_cast<double>(rows))
      return slice(table, static_cast<Index>(*row.number) * width, width);
    Value from = this->shaped(table, {rows, width});
    if (from.batched && row.batched)
      return this->make("GatherND", {from.tensor, this->flat(row).tensor}, from, {width},
                        Attributes().integer("batch_dims", 1));
    const Attributes axis = Attributes().integer("axis", from.batched ? 1 : 0);
    from.batched = from.batched || row.batched;
    return this->make("Gather", {from.tensor, this->shaped(row, {}).tensor}, from, {width}, axis);
  }

  Value scatter(const Value& part, const Value& row, Index rows) {
    const Value chosen = this->elementwise(
        "Equal", {counting(rows, {rows, 1}), this->shaped(row, {1, 1})}, Type::index);
    return this->elementwise(
        "Where", {chosen, this->shaped(part, {1, size(part)}), this->number(0, part.type)},
        part.type);
  }

  // The left operand's memory is [depth][rows] if it is input-major.
  Value product(const Node& node, const Value& left, const Value& right,
                const Value* bias = nullptr) {
    const Index columns = node.columns(), rows = node.width / columns,
                depth = size(right) / columns;
    const bool by_inputs = node.left_major() == input_major;
    if (depth == 1 && columns > 1 && rows > 1) return outer(left, right, rows, columns);
    if (columns == 1 && right.batched && !left.batched) {
      const OnnxShape stored = by_inputs ? OnnxShape{depth, rows} : OnnxShape{rows, depth};
      const bool turned = left.is_turned && left.extent == stored;
      std::vector<int> inputs{this->flat(right).tensor,
                              turned ? left.tensor : this->shaped(left, stored).tensor};
      if (bias != nullptr) inputs.push_back(this->flat(*bias).tensor);
      return this->make("Gemm", inputs, right, {rows},
                        Attributes().integer("transB", by_inputs == turned ? 1 : 0));
    }
    Value a = by_inputs ? transpose(left, depth, rows) : this->shaped(left, {rows, depth});
    a.batched = left.batched || right.batched;
    return this->make("MatMul", {a.tensor, this->shaped(right, {depth, columns}).tensor}, a,
                      {rows, columns});
  }

 private:
  static Index size(const Value& value) { return OnnxValues<Lazy...>::size_of(value.extent); }

  Value by_rows(const Value& matrix, Index columns) {
    return columns == 1 ? this->flat(matrix)
                        : this->shaped(matrix, {size(matrix) / columns, columns});
  }

  Value counting(Index count, const OnnxShape& shape) {
    OnnxShape numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return {this->list(numbers, "positions", shape), Type::index, shape, shape};
  }

  // With ones on one side, it only repeats the other.
  Value outer(const Value& left, const Value& right, Index rows, Index columns) {
    const Value a = this->shaped(left, {rows, 1}), b = this->shaped(right, {1, columns});
    Value result = right.number == 1  ? a
                   : left.number == 1 ? b
                                      : this->elementwise("Mul", {a, b}, a.type);
    result.extent = {rows, columns};
    return result;
  }
};

}  // namespace fg::detail
