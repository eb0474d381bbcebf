// The graph of one sample's computation: plain data, with operands before their users.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "fusegrad/core/config.hpp"
#include "fusegrad/core/values.hpp"
#include "fusegrad/graph/list.hpp"
#include "fusegrad/ops/operation.hpp"

namespace fg::detail::inline FG_ISA {

inline constexpr int none = -1;

enum class Type : unsigned char { f32, f64, index };

template <class T>
inline constexpr Type type_of = std::is_same_v<T, float> ? Type::f32
                                : std::is_integral_v<T>  ? Type::index
                                                         : Type::f64;

template <Type Of>
using ElementOf =
    std::conditional_t<Of == Type::f32, float, std::conditional_t<Of == Type::f64, double, Index>>;

constexpr int size_of(Type type) { return type == Type::f32 ? 4 : 8; }

// Each comment gives the operands, then the meaning of `attribute`. A matrix is row-major unless a
// Major says otherwise, and a vector is a matrix of one column.
enum class Kind : unsigned char {
  literal,     // width 1; the value is in `bits`
  argument,    // an array or number shared by the batch; its position among the call's leaves
  row,         // the sample's row; the view's position among the arguments
  series_row,  // (row number); the view's position
  noise,       // (key): uniform in [0, 1)
  identity,    // a square matrix; its number of rows

  map,      // (up to three, each of this width or of width 1); 1 if it has a derivative
  convert,  // (value of another type)
  slice,    // (whole); the first element taken
  insert,   // (the insert before it or none, part): one part of a concatenation; its offset
  sum,      // (matrix): of each column
  maximum,  // (matrix): of each column
  gather,   // (table, row number): a row of this width; the number of rows
  scatter,  // (row, row number): a table of zeros but for that row; the number of rows

  // `bits` is the number of columns of the last operand.
  product,    // (matrix, matrix); the Major of the first
  transpose,  // (matrix of equal blocks of elements); its number of rows
  cumulate,   // (matrix): running sums along each column; 1 if from the last row

  loop,      // (step count), or (the loop that it runs backwards); a LoopKind
  state,     // (initial value): the memory that a loop carries from step to step
  carry,     // (state or loop): the state's value at the start of a step, or the step number
  next,      // (carry, value): the state's value at the end of a step
  record,    // (state, row, step number): writes one row of a state that has no carry
  end_loop,  // (loop)
  final,     // (state, end_loop): the state's value after the last step

  // Results. The attribute is the target that they add or write to, or none while unwanted.
  accumulate,        // (value); `bits` is the first element added to
  accumulate_outer,  // (left, right): adds left * right transposed; `bits` is their columns
  accumulate_at,     // (row, row number); `bits` is the number of rows
  output,            // (value): one sample's result
  output_row,        // (value): each sample's result; the view's position
  output_length,     // (step count): readies a trajectory; `bits` is its width, or 0 for a view
  output_step,       // (row, step number): one row of a trajectory
};

// The reversal of a recomputed loop runs each step again, and so stores only the states.
enum LoopKind : unsigned char { forward_loop, reversed_loop, recomputed_loop };

// Which index of a product's matrix moves slowest in memory.
enum Major : unsigned char { input_major, output_major };

// How often a value is computed.
enum class Level : unsigned char { once, per_tile, per_sample };

// Target 0 is the function's value; the gradient of leaf i is target i + 1.
inline constexpr int value_target = 0;

class Builder;

// Writes the adjoint of each operand of `node`, given that of its result.
using DerivativeRule = void (*)(Builder&, int node, int adjoint, int* operand_adjoints);

struct Node {
  Kind kind = Kind::literal;
  Type type = Type::f32;
  int width = 1;
  int in[3] = {none, none, none};
  int attribute = 0;
  std::uint64_t bits = 0;  // for a map, the key of its operation
  DerivativeRule rule = nullptr;
  int scope = none;  // the innermost loop that computes it
  Level level = Level::once;
  bool backward = false;  // added by differentiation
  bool costly = false;    // a map that takes more than a handful of instructions
  ops::Slope slope = ops::Slope::ordinary;

  constexpr double literal() const { return std::bit_cast<double>(bits); }
  constexpr int columns() const { return static_cast<int>(bits); }
  constexpr bool is_result() const { return kind >= Kind::accumulate; }
  constexpr bool writes_state() const { return kind == Kind::next || kind == Kind::record; }
  constexpr bool is_reversed_loop() const {
    return kind == Kind::loop && attribute == reversed_loop;
  }
};

// Misuses that show only while a graph is built. Each becomes one static_assert.
enum class Fault : unsigned char {
  none,
  foreign_parameter,
  index_out_of_range,
  escaped_loop,
  varying_step_count,
  derivative_of_reversed_loop,
};

// A pass's result, kept as a constant. If `size` exceeds the capacity, the pass is run again with
// room for it.
template <int Capacity>
struct Graph {
  Node nodes[Capacity];
  int size;
  Fault fault;

  constexpr Graph(const List<Node>& list, Fault found) : size(list.size()), fault(found) {
    for (int i = 0; i < size && size <= Capacity; ++i) nodes[i] = list[i];
  }
};

// Through a variable: if a pass returned a large Graph directly, nvcc would skip its destructors.
template <int Capacity>
constexpr Graph<Capacity> freeze(const auto& pass) {
  Graph<Capacity> graph{pass.nodes(), pass.fault()};
  return graph;
}

// A graph without its capacity, so that passes are plain functions.
struct Nodes {
  const Node* at;
  int size;

  constexpr Nodes(const Node* first, int count) : at(first), size(count) {}
  template <int Capacity>
  constexpr Nodes(const Graph<Capacity>& graph) : at(graph.nodes), size(graph.size) {}
};

// Evaluates Pass::run<Capacity>() as a constant expression of its own, which keeps each pass
// within the compilers' default limits.
template <class Pass, int Guess>
struct Frozen {
  static constexpr Graph<Guess> attempt = Pass::template run<Guess>();
  static constexpr const auto& choose() {
    if constexpr (attempt.size <= Guess) {
      return attempt;
    } else {
      return Frozen<Pass, attempt.size>::attempt;
    }
  }
  static constexpr const auto& graph = choose();
};

// The state that a `next` or a `record` writes to.
constexpr int state_of(const Node* nodes, int writer) {
  const int first = nodes[writer].in[0];
  return nodes[writer].kind == Kind::next ? nodes[first].in[0] : first;
}

// Whether `scope` is `loop` or lies inside it. Every scope lies inside `none`.
constexpr bool is_within(const Node* nodes, int scope, int loop) {
  while (scope != loop && scope != none) scope = nodes[scope].scope;
  return scope == loop;
}

}  // namespace fg::detail::inline FG_ISA
