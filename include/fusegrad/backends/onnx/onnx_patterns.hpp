// Recognises the functions that this library composes, and for which ONNX has one operator.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "fusegrad/backends/onnx/onnx_program.hpp"
#include "fusegrad/backends/onnx/onnx_values.hpp"
#include "fusegrad/backends/onnx/spelling.hpp"

namespace fg::detail {

template <class... Lazy>
class OnnxPatterns {
 public:
  using Value = OnnxValue<Lazy...>;

  OnnxPatterns(OnnxValues<Lazy...>& out, const OnnxProgram& program,
               const std::vector<Value>& values)
      : out_(out), program_(program), values_(values) {
    const std::string shifted = "Subtract({0}, StopGradient(max({0})))";
    const std::string rough = "Subtract({0}, StopGradient(Divide(sum({0}), {3})))";
    const std::string scaled =
        message_of("Multiply(Subtract(", rough, ", Divide(sum(", rough, "), {3})), {4})");
    texts_ = {"Where(Less(0, {0}), {0}, Multiply({1}, Expm1({0})))",
              "Multiply({0}, Where(Less(0, {0}), 1, {1}))",
              "Clamp({0}, {1}, {2})",
              message_of("Divide(Exp(", shifted, "), sum(Exp(", shifted, ")))"),
              message_of("Subtract(", shifted, ", Log(sum(Exp(", shifted, "))))"),
              "cast(sum(Equal(cumsum(Or(Equal({0}, max({0})), NotEqual({0}, {0}))), 0)))",
              message_of("Add(Multiply(Divide(", scaled, ", Sqrt(Add(Divide(sum(Square(", scaled,
                         ")), {3}), Multiply(Multiply({5}, {4}), {4})))), {1}), {2})")};
    for (const std::string& text : texts_)
      patterns_.push_back(Spelling<Lazy...>::of(text, "a pattern"));
  }

  std::optional<Value> recognised(int id) {
    for (std::size_t i = 0; i < patterns_.size(); ++i) {
      found_.fill(none);
      if (!matches(patterns_[i], id)) continue;
      if (auto value = written(static_cast<Pattern>(i), program_.graph.at[id])) return value;
    }
    return std::nullopt;
  }

 private:
  enum class Pattern : unsigned char {
    elu,
    leaky_relu,
    clip,
    softmax,
    log_softmax,
    argmax,
    layer_norm
  };
  using Attributes = OnnxAttributes<Lazy...>;

  bool matches(const Spelling<Lazy...>& pattern, int id) {
    const Node& node = program_.graph.at[id];
    if (pattern.operand != none)
      return (found_[pattern.operand] == none ? found_[pattern.operand] = id
                                              : found_[pattern.operand]) == id;
    if (pattern.name.empty()) return node.kind == Kind::literal && node.number() == pattern.number;
    const bool by_columns = node.kind == Kind::cumulate ? node.columns() > 1 || node.from_last()
                                                        : node.is(Form::head) && node.width > 1;
    if (program_.operations[id].name != pattern.name || by_columns ||
        program_.operations[id].body != nullptr)
      return false;
    for (std::size_t i = 0; i < pattern.parts.size(); ++i) {
      if (node.in[i] == none || !matches(pattern.parts[i], node.in[i])) return false;
    }
    return true;
  }

  std::optional<Value> written(Pattern pattern, const Node& node) {
    const auto operand = [&](int i) { return values_[found_[i]]; };
    const auto number = [&](int i) { return operand(i).number; };
    const auto width = [&](int i) { return program_.graph.at[found_[i]].width; };
    if (width(0) != node.width && pattern != Pattern::argmax) return std::nullopt;
    if (pattern <= Pattern::clip) {
      if (!number(1) || (pattern == Pattern::clip && !(number(2) >= number(1))) ||
          node.type == Type::index)
        return std::nullopt;
      std::vector<Value> x{operand(0)};
      const OnnxShape extent = out_.align(x, node.width);
      if (pattern == Pattern::clip)
        x.insert(x.end(), {out_.number(*number(1), node.type), out_.number(*number(2), node.type)});
      Value y = pattern == Pattern::clip
                    ? out_.elementwise("Clip", x, node.type)
                    : out_.elementwise(pattern == Pattern::elu ? "Elu" : "LeakyRelu", x, node.type,
                                       Attributes().real("alpha", *number(1)));
      return y.extent = extent, y;
    }
    Value x = out_.flat(operand(0));
    const Attributes last = Attributes().integer("axis", -1);
    if (pattern == Pattern::argmax) {
      if (node.type != Type::index) return std::nullopt;
      return x.type = Type::index, out_.make("ArgMax", {x.tensor}, x, {1}, last);
    }
    if (pattern != Pattern::layer_norm)
      return out_.make(pattern == Pattern::softmax ? "Softmax" : "LogSoftmax", {x.tensor}, x,
                       x.shape, last);
    if (number(3) != node.width || !number(5) || width(1) != node.width || width(2) != node.width ||
        operand(1).batched || operand(2).batched)
      return std::nullopt;
    return out_.make("LayerNormalization",
                     {x.tensor, out_.flat(operand(1)).tensor, out_.flat(operand(2)).tensor}, x,
                     x.shape, Attributes(last).real("epsilon", *number(5)));
  }

  OnnxValues<Lazy...>& out_;
  OnnxProgram program_;
  const std::vector<Value>& values_;
  std::vector<std::string> texts_;  // in the order of Pattern
  std::vector<Spelling<Lazy...>> patterns_;
  std::array<int, 6> found_{};
};

}  // namespace fg::detail
