// Writes a graph's nodes as ONNX's. A loop is unrolled, as few runtimes have ONNX's own.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "fusegrad/backends/onnx/onnx_arrays.hpp"
#include "fusegrad/backends/onnx/onnx_patterns.hpp"

namespace fg::detail {

template <class... Lazy>
class OnnxWriter {
 public:
  using Value = OnnxValue<Lazy...>;

  std::vector<Value> results;  // by target

  // With `aligned`, the graph is that of a user's operation, on values of any one extent.
  OnnxWriter(OnnxArrays<Lazy...>& out, const OnnxProgram& program, const std::vector<Value>& leaves,
             bool aligned = false)
      : aligned_(aligned),
        out_(out),
        program_(program),
        nodes_(program.graph.at),
        values_(program.graph.size),
        parts_(program.graph.size),
        tapes_(program.graph.size),
        readers_(program.graph.size),
        patterns_(out, program, values_) {
    for (int id = 0; id < program.graph.size; ++id) {
      if (nodes_[id].kind == Kind::argument) values_[id] = leaves[nodes_[id].leaf()];
      for (const int operand : nodes_[id].in) {
        if (operand != none) ++readers_[operand];
      }
    }
    write_scope(none, program.graph.size);
  }

 private:
  static constexpr int most_nodes = 100'000;

  // What each step of a loop computed, for its reversal.
  struct Step;
  using Tape = std::shared_ptr<std::vector<Step>>;
  struct Step {
    std::vector<Value> values;
    std::vector<Tape> tapes;
  };

  // A loop is written where it ends, after the values that were moved out of its body.
  void write_scope(int scope, int end) {
    for (int id = scope + 1; id < end; ++id) {
      const Node& node = nodes_[id];
      if (node.scope != scope || node.kind == Kind::loop || node.kind == Kind::argument) continue;
      if (node.kind == Kind::end_loop)
        write_loop(node.in[0], id);
      else if (const auto known = aligned_ ? std::nullopt : patterns_.recognised(id))
        values_[id] = *known;
      else
        values_[id] = write(id);
    }
  }

  void write_loop(int loop, int end) {
    const int forward = nodes_[loop].is_reversed_loop() ? nodes_[loop].in[0] : loop;
    const Value count = values_[nodes_[forward].in[0]];
    const double steps = count.number.value_or(-1);
    const auto tape =
        forward == loop ? tapes_[loop] = std::make_shared<std::vector<Step>>() : tapes_[forward];
    if (steps < 0 || steps * (end - loop) + out_.graph.size() > most_nodes ||
        (forward != loop && (!tape || static_cast<double>(tape->size()) != steps))) {
      return refuse_states(
          loop, end,
          steps < 0 ? "a loop whose step count depends on the input"
                    : message_of(nodes_[forward].loop_kind() == stopping_loop
                                     ? "a while_loop, odeint or find_root of up to "
                                     : "a loop of ",
                                 static_cast<Index>(steps), " steps, which unrolled would exceed ",
                                 most_nodes, " nodes"));
    }
    for (int t = 0; t < steps; ++t) {
      if (forward == loop)
        values_[loop] = out_.number(t, Type::index);
      else
        recall(forward, (*tape)[tape->size() - 1 - t]);
      write_scope(loop, end);
      if (forward == loop)
        tape->push_back({{&values_[loop], &values_[end]}, {&tapes_[loop], &tapes_[end]}});
    }
  }

  void recall(int loop, const Step& step) {
    for (int i = 0; i < std::ssize(step.values); ++i) {
      if (is_within(nodes_, nodes_[loop + i].scope, loop))
        values_[loop + i] = step.values[i], tapes_[loop + i] = step.tapes[i];
    }
  }

  void refuse_states(int loop, int end, const std::string& what) {
    for (int id = loop; id < end; ++id) {
      if (!nodes_[id].writes_state()) continue;
      const int state = state_of(nodes_, id);  // It may stand before the loop.
      values_[state] = refused(nodes_[state], what), parts_[state].clear();
    }
  }

  Value refused(const Node& node, const std::string& what) {
    return {out_.graph.refusal(what), node.type, {node.width}, {node.width}};
  }

  Value write(int id) {
    const Node& node = nodes_[id];
    const auto operand = [&](int i) -> const Value& { return values_[node.in[i]]; };
    if (node.is_alias()) return operand(0);
    switch (node.kind) {
      case Kind::literal:
        return out_.number(node.number(), node.type);
      case Kind::identity:
        return out_.identity(node.rows(), node.type);
      case Kind::map:
        return write_map(id);
      case Kind::convert:
        return out_.cast(operand(0), node.type);
      case Kind::slice:
        return out_.slice(operand(0), node.first(), node.width);
      case Kind::insert:
        parts_[id] = node.in[0] == none ? std::vector<Value>{} : std::move(parts_[node.in[0]]);
        parts_[id].push_back(operand(1));
        return node.first() + nodes_[node.in[1]].width == node.width ? out_.concat(parts_[id])
                                                                     : Value{};
      case Kind::sum:
      case Kind::maximum:
        return out_.reduce(node.kind, operand(0), node.width);
      case Kind::gather:
        return out_.gather(operand(0), operand(1), node.width);
      case Kind::scatter:
        return out_.scatter(operand(0), operand(1), node.rows());
      case Kind::product:
        return out_.product(node, operand(0), operand(1));
      case Kind::transpose:
        return out_.transpose(operand(0), node.rows(), node.columns());
      case Kind::cumulate:
        return out_.cumulate(operand(0), node.columns(), node.from_last());
      case Kind::state:
        return parts_[id].clear(), out_.repeated(operand(0), node.width);
      case Kind::carry:
        return operand(0);
      case Kind::next:
        return values_[state_of(nodes_, id)] = out_.repeated(operand(1), node.width);
      case Kind::record:
        return record(node), Value{};
      case Kind::final:
        return parts_[node.in[0]].empty() ? operand(0) : out_.concat(parts_[node.in[0]]);
      case Kind::output:
        results.resize(max_of<std::size_t>(results.size(), node.target() + 1));
        return results[node.target()] = operand(0);
      case Kind::stop:
        return {};  // The body holds the state of a sample that has stopped.
      case Kind::factor:
      case Kind::solve:
      case Kind::pivots:
        return refused(node,
                       "solve, inverse, cholesky or a determinant, for which ONNX has no operator");
      case Kind::external:
        return refused(node, "fg::external, whose code it does not see");
        // clang-format off
      // The first are written elsewhere, and the rest belong to a batch, to noise or to an open trajectory.
      case Kind::argument: case Kind::ruled: case Kind::loop: case Kind::end_loop:
      case Kind::row: case Kind::series_row: case Kind::noise: case Kind::accumulate: case Kind::accumulate_outer:
      case Kind::accumulate_at: case Kind::accumulate_gram: case Kind::tile_mean:
      case Kind::output_row: case Kind::output_length: case Kind::output_step:
      case Kind::pack: case Kind::packed_product: case Kind::accumulate_packed: case Kind::rounded:
        // clang-format on
        break;
    }
    fail("export_onnx cannot write the step \"", node.traits().name, "\"; nothing was written");
  }

  void record(const Node& node) {
    const int width = nodes_[node.in[1]].width;
    std::vector<Value>& rows = parts_[node.in[0]];
    rows.resize(node.width / width, out_.repeated(out_.number(0, node.type), width));
    const double step = values_[node.in[2]].number.value_or(-1);
    if (step < 0)
      rows[0] = refused(nodes_[node.in[1]], "a trajectory whose rows depend on the input");
    else if (step < static_cast<double>(rows.size()))
      rows[static_cast<std::size_t>(step)] = values_[node.in[1]];
  }

  Value write_map(int id) {
    const Node& node = nodes_[id];
    const OnnxOperation& operation = program_.operations[id];
    std::vector<Value> operands;
    for (int i = 0; i < count_operands(node.in); ++i) operands.push_back(values_[node.in[i]]);
    if (operation.spelling == "{0}")
      return aligned_ ? operands[0] : out_.repeated(operands[0], node.width);
    if (const auto known = counted(node, operands))
      return out_.repeated(out_.number(*known, node.type), node.width);
    if (is_layer(node)) {
      const Node& product = nodes_[node.in[0]];
      return out_.product(product, values_[product.in[0]], values_[product.in[1]], &operands[1]);
    }
    const OnnxShape extent = aligned_ ? OnnxShape{} : out_.align(operands, node.width);
    Value result;
    if (operation.body != nullptr) {
      result = OnnxWriter(out_, operation.body(), operands, true).results[0];
    } else if (operation.spelling.empty()) {
      return refused(
          node,
          message_of("the operation ", operation.name,
                     ", whose value takes plain numbers. Give it a spelling, such as\n",
                     "  static constexpr const char* onnx_spelling = \"Mul({0}, Tanh({1}))\""));
    } else {
      result = spelled(Spelling<Lazy...>::of(operation.spelling, operation.name), operands, id);
    }
    result.extent = extent;
    return result;
  }

  // A product with a bias that the samples share.
  bool is_layer(const Node& sum) const {
    if (!sum.applies<ops::Add>() || nodes_[sum.in[0]].kind != Kind::product ||
        readers_[sum.in[0]] > 1)
      return false;
    const Node& product = nodes_[sum.in[0]];
    return product.columns() == 1 && product.width == sum.width &&
           nodes_[sum.in[1]].width == sum.width && values_[product.in[1]].batched &&
           !values_[product.in[0]].batched && !values_[sum.in[1]].batched;
  }

  // Arithmetic on step numbers, which must be known for an inner loop's count.
  static std::optional<double> counted(const Node& node, const std::vector<Value>& operands) {
    if (node.type != Type::index || operands.size() != 2) return std::nullopt;
    const std::optional<double> first = operands[0].number, second = operands[1].number;
    if (!first || !second) return std::nullopt;
    const double a = *first, b = *second;
    if (max_of(a * a, b * b) > 1e15) return std::nullopt;  // A double would not hold the product.
    if (node.applies<ops::Add>()) return a + b;
    if (node.applies<ops::Subtract>()) return a - b;
    if (node.applies<ops::Multiply>()) return a * b;
    if (node.applies<ops::Min>()) return min_of(a, b);
    return std::nullopt;
  }

  Value spelled(const Spelling<Lazy...>& spelling, const std::vector<Value>& operands, int id) {
    if (spelling.operand >= std::ssize(operands))
      fail("export_onnx: the spelling of ", program_.operations[id].name, " has {",
           spelling.operand, "}, which is none of its operands");
    if (spelling.operand != none) return operands[spelling.operand];
    if (spelling.name.empty()) return out_.number(spelling.number, nodes_[id].type);
    std::vector<Value> parts;
    for (const auto& part : spelling.parts) parts.push_back(spelled(part, operands, id));
    return out_.elementwise(spelling.name, parts, nodes_[id].type);
  }

  bool aligned_;
  OnnxArrays<Lazy...>& out_;
  OnnxProgram program_;
  const Node* nodes_;
  std::vector<Value> values_;
  std::vector<std::vector<Value>> parts_;  // of a concatenation or a trajectory, so far
  std::vector<Tape> tapes_;
  std::vector<int> readers_;
  OnnxPatterns<Lazy...> patterns_;
};

}  // namespace fg::detail
