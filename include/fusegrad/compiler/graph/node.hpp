// One node of a graph: how each kind is made, and what can be asked of it.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "fusegrad/base/values.hpp"
#include "fusegrad/compiler/graph/kinds.hpp"
#include "fusegrad/compiler/graph/registry.hpp"
#include "fusegrad/compiler/ops/operation.hpp"

namespace fg::detail {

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

// The reversal of a recomputed loop runs each step again, and so stores only the states.
enum LoopKind : unsigned char { forward_loop, reversed_loop, recomputed_loop, stopping_loop };

// Which index of a product's matrix moves slowest in memory.
enum Major : unsigned char { input_major, output_major };

// What a value is rounded for. The back end lays it out for that, within the value's own size.
enum class Packing : unsigned char { factor, left_of_outer, right_of_outer };

enum class Factoring : unsigned char { lu, cholesky };

// What a solve is given: LU factors, or a lower triangle.
enum class System : unsigned char { general, general_transposed, lower, lower_transposed };

FG_HOST_DEVICE constexpr bool is_triangular(System with) { return with >= System::lower; }
FG_HOST_DEVICE constexpr bool is_transposed(System with) { return static_cast<int>(with) % 2 == 1; }
constexpr System transposed(System with) { return static_cast<System>(static_cast<int>(with) ^ 1); }

// Of the diagonal of LU factors; the last also of a triangle's.
enum class Summary : unsigned char { determinant, log_determinant, any_zero };

// Target 0 is the function's value; the gradient of leaf i is target i + 1.
inline constexpr int value_target = 0;

class Builder;

// Writes the adjoint of each operand of `node`, given that of its result.
using DerivativeRule = void (*)(Builder&, int node, int adjoint, int* operand_adjoints);

inline constexpr int most_operands = 3;

constexpr int count_operands(const int (&in)[most_operands]) {
  return (in[0] != none) + (in[1] != none) + (in[2] != none);
}

// A matrix is row-major unless a Major says otherwise, and a vector is a matrix of one column. A
// leaf is an array, number or view among the call's arguments, counted in their order.
class Node {
 public:
  Kind kind = Kind::literal;
  Type type = Type::f32;
  int width = 1;
  int in[most_operands] = {none, none, none};
  int scope = none;  // the innermost loop that computes it
  Level level = Level::once;
  bool backward = false;        // added by differentiation
  bool differentiated = false;  // a derivative passes through it
  bool costly = false;          // a map that takes more than a handful of instructions
  ops::Slope slope = ops::Slope::ordinary;
  DerivativeRule rule = nullptr;

  constexpr Node() = default;

  static constexpr Node literal(Type type, double number) {
    return {Kind::literal, type, 1, {}, 0, std::bit_cast<std::uint64_t>(number)};
  }
  // An array or a number that the batch shares.
  static constexpr Node argument(Type type, int width, int leaf) {
    return {Kind::argument, type, width, {}, 0, 0, leaf};
  }
  // The sample's row of a view, or one row of its sequence. See `storage_code`.
  static constexpr Node row(Type type, int width, int leaf, int storage) {
    return {Kind::row, type, width, {}, storage, 0, leaf};
  }
  static constexpr Node series_row(Type type, int width, int leaf, int storage, int row_number) {
    return {Kind::series_row, type, width, {row_number}, storage, 0, leaf};
  }
  // Uniform in [0, 1).
  static constexpr Node noise(Type type, int width, int key) {
    return {Kind::noise, type, width, {key}};
  }
  static constexpr Node identity(Type type, int rows) {
    return {Kind::identity, type, rows * rows, {}, rows};
  }

  // Its operands, which the caller sets, each have this width or width 1.
  static constexpr Node map(Type type, int width, std::uint64_t operation, bool has_derivative) {
    return {Kind::map, type, width, {}, has_derivative ? 1 : 0, operation};
  }
  static constexpr Node convert(Type to, int width, int value) {
    return {Kind::convert, to, width, {value}};
  }
  static constexpr Node slice(Type type, int width, int whole, int first) {
    return {Kind::slice, type, width, {whole}, first};
  }
  // One part of a concatenation of this width. `before` is the insert before it, or none.
  static constexpr Node insert(Type type, int width, int before, int part, int first) {
    return {Kind::insert, type, width, {before, part}, first};
  }
  // The sum or the maximum of each column.
  static constexpr Node reduction(Kind kind, Type type, int columns, int matrix) {
    return {kind, type, columns, {matrix}};
  }
  // One of a table's rows; and a table of zeros but for one.
  static constexpr Node gather(Type type, int width, int table, int row_number, int rows) {
    return {Kind::gather, type, width, {table, row_number}, rows};
  }
  static constexpr Node scatter(Type type, int width, int row, int row_number, int rows) {
    return {Kind::scatter, type, width, {row, row_number}, rows};
  }
  static constexpr Node product(Type type, int width, int left, int right, Major major,
                                int columns) {
    return {Kind::product, type, width, {left, right}, major, as_bits(columns)};
  }
  // Of a matrix of rows x columns equal blocks of elements.
  static constexpr Node transpose(Type type, int width, int matrix, int rows, int columns) {
    return {Kind::transpose, type, width, {matrix}, rows, as_bits(columns)};
  }
  // Running sums along each column.
  static constexpr Node cumulate(Type type, int width, int matrix, int columns, bool from_last) {
    return {Kind::cumulate, type, width, {matrix}, from_last ? 1 : 0, as_bits(columns)};
  }

  // See compiler/graph/linalg_nodes.hpp.
  static constexpr Node factor(Type type, int width, int matrix, Factoring how, int order) {
    return steep({Kind::factor, type, width, {matrix}, static_cast<int>(how), as_bits(order)});
  }
  static constexpr Node solve(Type type, int width, int factors, int sides, System with,
                              int columns) {
    return steep(
        {Kind::solve, type, width, {factors, sides}, static_cast<int>(with), as_bits(columns)});
  }
  static constexpr Node pivots(Type type, int factors, Summary what, int order) {
    return steep({Kind::pivots, type, 1, {factors}, static_cast<int>(what), as_bits(order)});
  }

  // `value`, with a rule for its derivative by `input`. For the adjoint none, the rule gives the
  // transposed Jacobian.
  static constexpr Node ruled(Type type, int width, int value, int input, DerivativeRule rule) {
    Node node = steep({Kind::ruled, type, width, {value, input}});
    node.rule = rule;
    return node;
  }
  // Calls code that is not traced. `object` is an argument that it may use.
  static constexpr Node external(Type type, int width, int input, int object, std::uint64_t key) {
    return {Kind::external, type, width, {input, object}, static_cast<int>(key >> 32), key};
  }

  // The operand is the step count, or the loop to run backwards. Its value is a LoopState.
  static constexpr Node loop(int operand, LoopKind kind) {
    return {Kind::loop, Type::index, 3, {operand}, kind};
  }
  // The memory that a loop carries from step to step.
  static constexpr Node state(Type type, int width, int initial) {
    return {Kind::state, type, width, {initial}};
  }
  // A state's value at the start of a step, or of a loop the step number.
  static constexpr Node carry(Type type, int width, int state) {
    return {Kind::carry, type, width, {state}};
  }
  // A state's value at the end of a step.
  static constexpr Node next(Type type, int width, int carry, int value) {
    return {Kind::next, type, width, {carry, value}};
  }
  // Writes one row of a state that has no carry.
  static constexpr Node record(Type type, int width, int state, int row, int step) {
    return {Kind::record, type, width, {state, row, step}};
  }
  // Makes this step the loop's last, unless `going` is not 0 for some sample.
  static constexpr Node stop(Type type, int loop, int going) {
    return {Kind::stop, type, 1, {loop, going}};
  }
  static constexpr Node end_loop(int loop) { return {Kind::end_loop, Type::index, 1, {loop}}; }
  // A state's value after the last step.
  static constexpr Node final(Type type, int width, int state, int end) {
    return {Kind::final, type, width, {state, end}};
  }

  // Results take the type and width of their first operand when they are added. The target is none
  // while they are unwanted, and for a batch's rows it is the leaf of a view.
  static constexpr Node accumulate(int target, int value, int first = 0) {
    return {Kind::accumulate, {}, 0, {value}, first, 0, target};
  }
  // Adds left * right transposed. Both have these columns.
  static constexpr Node accumulate_outer(int target, int left, int right, int columns) {
    return {Kind::accumulate_outer, {}, 0, {left, right}, 0, as_bits(columns), target};
  }
  static constexpr Node accumulate_at(int target, int row, int row_number, int rows) {
    return {Kind::accumulate_at, {}, 0, {row, row_number}, rows, 0, target};
  }
  // Adds residuals to the normal equations; see backends/cpu/kernels/gram.hpp. `slopes` has a
  // row for each and a column for each parameter, or is none.
  static constexpr Node accumulate_gram(int target, int residuals, int loss, int slopes,
                                        int columns) {
    return {Kind::accumulate_gram, {}, 0, {residuals, loss, slopes}, 0, as_bits(columns), target};
  }
  // One sample's result, and each sample's.
  static constexpr Node output(int target, int value) {
    return {Kind::output, {}, 0, {value}, 0, 0, target};
  }
  static constexpr Node output_row(int target, int value) {
    return {Kind::output_row, {}, 0, {value}, 0, 0, target};
  }
  // Readies a trajectory: a table of these columns, or with 0 a view. The next writes a row of it.
  static constexpr Node output_length(int target, int steps, int columns) {
    return {Kind::output_length, {}, 0, {steps}, 0, as_bits(columns), target};
  }
  static constexpr Node output_step(int target, int row, int step, int columns) {
    return {Kind::output_step, {}, 0, {row, step}, 0, as_bits(columns), target};
  }

  // See compiler/plan/rounded.hpp. An accumulate_packed is an accumulate_outer of two packs.
  static constexpr Node pack(int width, int value, Packing use, int columns) {
    return {Kind::pack, Type::f32, width, {value}, static_cast<int>(use), as_bits(columns)};
  }
  // Its rows are padded, and its operands have their true widths.
  static constexpr Node packed_product(int width, int left, int right, Major major, int columns) {
    return {Kind::packed_product, Type::f32, width, {left, right}, major, as_bits(columns)};
  }

  // Each gives what the constructors take by that name.
  constexpr double number() const { return std::bit_cast<double>(bits_); }
  constexpr std::uint64_t operation() const { return bits_; }
  constexpr int columns() const { return static_cast<int>(bits_); }
  constexpr int leaf() const { return place_; }
  constexpr int target() const { return place_; }
  constexpr int first() const { return option_; }
  constexpr int rows() const { return option_; }
  constexpr Major left_major() const { return static_cast<Major>(option_); }
  constexpr LoopKind loop_kind() const { return static_cast<LoopKind>(option_); }
  constexpr Factoring factoring() const { return static_cast<Factoring>(option_); }
  constexpr System system() const { return static_cast<System>(option_); }
  constexpr Summary summary() const { return static_cast<Summary>(option_); }
  constexpr int order() const { return kind == Kind::solve ? width / columns() : columns(); }
  constexpr bool from_last() const { return option_ != 0; }
  constexpr bool has_derivative() const { return option_ != 0; }

  // Whether an accumulate_outer only keeps its operands, to be multiplied after the last sample.
  constexpr bool keeps_factors() const { return option_ != 0; }
  constexpr void keep_factors() { option_ = 1; }

  // Whichever of `rows`, `left_major`, `storage` and the flags it has, for its kernel's Shape.
  constexpr int option() const { return option_; }

  // Whether its value is its first operand's, and the second serves only derivatives.
  constexpr bool is_alias() const {
    return kind == Kind::ruled || (kind == Kind::map && place_ == alias_mark);
  }
  constexpr void mark_as_alias() { place_ = alias_mark; }
  // Turns such a node into another name for its value.
  constexpr void forget_derivative() { kind = Kind::slice, in[1] = none, option_ = 0; }

  constexpr void set_target(int target) { place_ = target; }
  constexpr void set_first(int first) { option_ = first; }
  constexpr void set_columns(int columns) { bits_ = as_bits(columns); }

  constexpr const KindTraits& traits() const { return kinds.of[static_cast<int>(kind)]; }
  constexpr bool is(Form form) const { return kinds.of[static_cast<int>(kind)].form == form; }
  constexpr bool lies(Home home) const { return kinds.of[static_cast<int>(kind)].home == home; }

  constexpr bool is_result() const {
    const Home home = kinds.of[static_cast<int>(kind)].home;
    return home == Home::sum || home == Home::target;
  }
  constexpr bool is_elementwise() const {
    const Form form = kinds.of[static_cast<int>(kind)].form;
    return form == Form::formula || form == Form::load || form == Form::sink;
  }
  constexpr bool writes_state() const {
    return kinds.of[static_cast<int>(kind)].home == Home::state;
  }
  constexpr bool lies_in_operand() const { return in[0] != none && lies(Home::operand); }
  constexpr bool is_reversed_loop() const { return kind == Kind::loop && option_ == reversed_loop; }

  template <class Op>
  constexpr bool applies() const {
    return bits_ == key_of<Op> && kind == Kind::map;
  }

  constexpr bool reads_operand(int i) const {
    return in[i] != none && (i > 0 || kinds.of[static_cast<int>(kind)].access != follows_link);
  }

  // What a sink writes.
  constexpr int written() const { return in[reads_operand(0) ? 0 : 1]; }

  constexpr bool computes_same(const Node& other) const {
    return in[0] == other.in[0] && bits_ == other.bits_ && in[1] == other.in[1] &&
           in[2] == other.in[2] && kind == other.kind && type == other.type &&
           width == other.width && option_ == other.option_ && place_ == other.place_ &&
           scope == other.scope;
  }

  constexpr std::uint64_t digest() const {
    return bits_ + static_cast<std::uint64_t>(8191LL * option_ + 524287LL * place_ + 131LL * in[0] +
                                              7 * in[1]);
  }

 private:
  static constexpr int alias_mark = 0;

  struct Operands {
    int a = none, b = none, c = none;
  };

  constexpr Node(Kind own_kind, Type own_type, int own_width, Operands operands, int option = 0,
                 std::uint64_t bits = 0, int place = none)
      : kind(own_kind),
        type(own_type),
        width(own_width),
        in{operands.a, operands.b, operands.c},
        option_(option),
        place_(place),
        bits_(bits) {}

  static constexpr Node steep(Node node) {
    node.slope = ops::Slope::pole;
    return node;
  }

  static constexpr std::uint64_t as_bits(int count) { return static_cast<std::uint64_t>(count); }

  // Kinds share these, as compilers are slow to copy a constant with many members.
  int option_ = 0;
  int place_ = none;
  std::uint64_t bits_ = 0;
};

}  // namespace fg::detail
