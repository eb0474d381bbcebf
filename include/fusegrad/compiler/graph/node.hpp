// One node of a graph: how each kind is made, and what can be asked of it.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "fusegrad/base/values.hpp"
#include "fusegrad/compiler/graph/payload.hpp"
#include "fusegrad/compiler/graph/registry.hpp"
#include "fusegrad/compiler/ops/operation.hpp"

namespace fg::detail {

enum class Type : unsigned char { f32, f64, index };

template <class T>
inline constexpr Type type_of = std::is_same_v<T, float> ? Type::f32
                                : std::is_integral_v<T>  ? Type::index
                                                         : Type::f64;

template <Type Of>
using ElementOf =
    std::conditional_t<Of == Type::f32, float, std::conditional_t<Of == Type::f64, double, Index>>;

constexpr int size_of(Type type) { return type == Type::f32 ? 4 : 8; }

// Target 0 is the function's value; the gradient of leaf i is target i + 1.
inline constexpr int value_target = 0;

class Builder;

// Writes the adjoint of each operand of `node`, given that of its result. At -O0, g++
// keeps the graphs of local functions in the program, and compiles the rules that they point to. So
// a rule returns at once unless it is in a constant expression.
using DerivativeRule = void (*)(Builder&, int node, int adjoint, int* operand_adjoints);

inline constexpr int most_operands = 3;

constexpr int count_operands(const int (&in)[most_operands]) {
  return (in[0] != none) + (in[1] != none) + (in[2] != none);
}

// A matrix is row-major unless a Major says otherwise, and a vector is a matrix of one column. A
// leaf is an array, number or view among the call's arguments, counted in their order.
class Node {
  // These stand first, because clang evaluates no template that is defined after its use.
  template <class T, InWord In>
  constexpr T get(Field<T, In> field) const {
    if ((field.owners >> static_cast<int>(kind) & 1) == 0) this_kind_has_no_such_field(kind);
    if constexpr (std::is_same_v<T, double>) {
      return std::bit_cast<double>(bits_);
    } else if constexpr (In == InWord::bits) {
      return static_cast<T>(bits_);
    } else {
      return static_cast<T>(In == InWord::option ? option_ : place_);
    }
  }

  template <class T, InWord In>
  constexpr Node& set(Field<T, In> field, std::type_identity_t<T> value) {
    if ((field.owners >> static_cast<int>(kind) & 1) == 0) this_kind_has_no_such_field(kind);
    if constexpr (In == InWord::bits) {
      bits_ = static_cast<std::uint64_t>(value);
    } else {
      (In == InWord::option ? option_ : place_) = static_cast<int>(value);
    }
    return *this;
  }

 public:
  Kind kind;
  Type type;
  int width;
  int in[most_operands];
  int scope;  // the innermost loop that computes it
  Level level;
  bool backward;        // added by differentiation
  bool differentiated;  // a derivative passes through it
  bool costly;          // a map that takes more than a handful of instructions
  ops::Slope slope;
  DerivativeRule rule;

  // Only makes room. It is trivial, or a compiler would run it for each place in an array.
  Node() = default;

  static constexpr Node literal(Type type, double number) {
    return {Kind::literal, type, 1, {}, 0, std::bit_cast<std::uint64_t>(number)};
  }
  // An array or a number that the batch shares.
  static constexpr Node argument(Type type, int width, int leaf) {
    return Node(Kind::argument, type, width, {}).set(fields::leaf, leaf);
  }
  // The sample's row of a view, or one row of its sequence. See `storage_code`.
  static constexpr Node row(Type type, int width, int leaf, int storage) {
    return Node(Kind::row, type, width, {}).set(fields::leaf, leaf).set(fields::storage, storage);
  }
  static constexpr Node series_row(Type type, int width, int leaf, int storage, int row_number) {
    return Node(Kind::series_row, type, width, {row_number})
        .set(fields::leaf, leaf)
        .set(fields::storage, storage);
  }
  // Uniform in [0, 1).
  static constexpr Node noise(Type type, int width, int key) {
    return {Kind::noise, type, width, {key}};
  }
  static constexpr Node identity(Type type, int rows) {
    return Node(Kind::identity, type, rows * rows, {}).set(fields::rows, rows);
  }

  // Its operands, which the caller sets, each have this width or width 1.
  static constexpr Node map(Type type, int width, std::uint64_t operation, bool has_derivative) {
    return {Kind::map, type, width, {}, has_derivative ? 1 : 0, operation};
  }
  static constexpr Node convert(Type to, int width, int value) {
    return {Kind::convert, to, width, {value}};
  }
  static constexpr Node slice(Type type, int width, int whole, int first) {
    return Node(Kind::slice, type, width, {whole}).set(fields::first, first);
  }
  // One part of a concatenation of this width. `before` is the insert before it, or none.
  static constexpr Node insert(Type type, int width, int before, int part, int first) {
    return Node(Kind::insert, type, width, {before, part}).set(fields::first, first);
  }
  // The sum or the maximum of each column.
  static constexpr Node reduction(Kind kind, Type type, int columns, int matrix) {
    return {kind, type, columns, {matrix}};
  }
  // One of a table's rows; and a table of zeros but for one.
  static constexpr Node gather(Type type, int width, int table, int row_number, int rows) {
    return Node(Kind::gather, type, width, {table, row_number}).set(fields::rows, rows);
  }
  static constexpr Node scatter(Type type, int width, int row, int row_number, int rows) {
    return Node(Kind::scatter, type, width, {row, row_number}).set(fields::rows, rows);
  }
  static constexpr Node product(Type type, int width, int left, int right, Major major,
                                int columns) {
    return Node(Kind::product, type, width, {left, right})
        .set(fields::left_major, major)
        .set(fields::columns, columns);
  }
  // Of a matrix of rows x columns equal blocks of elements.
  static constexpr Node transpose(Type type, int width, int matrix, int rows, int columns) {
    return Node(Kind::transpose, type, width, {matrix})
        .set(fields::rows, rows)
        .set(fields::columns, columns);
  }
  // Running sums along each column.
  static constexpr Node cumulate(Type type, int width, int matrix, int columns, bool from_last) {
    return Node(Kind::cumulate, type, width, {matrix})
        .set(fields::columns, columns)
        .set(fields::from_last, from_last);
  }

  // See compiler/graph/linalg_nodes.hpp.
  static constexpr Node factor(Type type, int width, int matrix, Factoring how, int order) {
    return steep({Kind::factor, type, width, {matrix}})
        .set(fields::factoring, how)
        .set(fields::order, order);
  }
  static constexpr Node solve(Type type, int width, int factors, int sides, System with,
                              int columns) {
    return steep({Kind::solve, type, width, {factors, sides}})
        .set(fields::system, with)
        .set(fields::columns, columns);
  }
  static constexpr Node pivots(Type type, int factors, Summary what, int order) {
    return steep({Kind::pivots, type, 1, {factors}})
        .set(fields::summary, what)
        .set(fields::order, order);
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
    return Node(Kind::external, type, width, {input, object}).set(fields::operation, key);
  }

  // The operand is the step count, or the loop to run backwards. Its value is a LoopState.
  static constexpr Node loop(int operand, LoopKind kind) {
    return Node(Kind::loop, Type::index, 3, {operand}).set(fields::loop_kind, kind);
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
    return Node(Kind::accumulate, {}, 0, {value})
        .set(fields::target, target)
        .set(fields::first, first);
  }
  // Adds left * right transposed. Both have these columns.
  static constexpr Node accumulate_outer(int target, int left, int right, int columns) {
    return Node(Kind::accumulate_outer, {}, 0, {left, right})
        .set(fields::target, target)
        .set(fields::columns, columns);
  }
  static constexpr Node accumulate_at(int target, int row, int row_number, int rows) {
    return Node(Kind::accumulate_at, {}, 0, {row, row_number})
        .set(fields::target, target)
        .set(fields::rows, rows);
  }
  // Adds residuals to the normal equations; see backends/cpu/kernels/gram.hpp. `slopes` has a
  // row for each and a column for each parameter, or is none.
  static constexpr Node accumulate_gram(int target, int residuals, int loss, int slopes,
                                        int columns) {
    return Node(Kind::accumulate_gram, {}, 0, {residuals, loss, slopes})
        .set(fields::target, target)
        .set(fields::columns, columns);
  }
  // One sample's result, and each sample's.
  static constexpr Node output(int target, int value) {
    return Node(Kind::output, {}, 0, {value}).set(fields::target, target);
  }
  static constexpr Node output_row(int target, int value) {
    return Node(Kind::output_row, {}, 0, {value}).set(fields::target, target);
  }
  // Readies a trajectory: a table of these columns, or with 0 a view. The next writes a row of it.
  static constexpr Node output_length(int target, int steps, int columns) {
    return Node(Kind::output_length, {}, 0, {steps})
        .set(fields::target, target)
        .set(fields::columns, columns);
  }
  static constexpr Node output_step(int target, int row, int step, int columns) {
    return Node(Kind::output_step, {}, 0, {row, step})
        .set(fields::target, target)
        .set(fields::columns, columns);
  }

  // See compiler/plan/rounded.hpp. An accumulate_packed is an accumulate_outer of two packs, or of
  // two rounded values.
  static constexpr Node pack(int width, int value, Packing use, int columns) {
    return Node(Kind::pack, Type::f32, width, {value})
        .set(fields::packing, use)
        .set(fields::columns, columns);
  }
  // Its rows are padded, and its operands have their true widths.
  static constexpr Node packed_product(int width, int left, int right, Major major, int columns) {
    return Node(Kind::packed_product, Type::f32, width, {left, right})
        .set(fields::left_major, major)
        .set(fields::columns, columns);
  }
  // A value's copy in bfloat16, in the same order. It may be a product's right operand.
  static constexpr Node rounded(int width, int value) {
    return {Kind::rounded, Type::f32, width, {value}};
  }

  // See backends/cpu/tile_means.hpp. With `right`, it is of their outer product, and has room for
  // rows of whole registers while it works.
  static constexpr Node tile_mean(Type type, int width, int value, int right = none) {
    return {Kind::tile_mean, type, width, {value, right}};
  }

  // What a kernel's type keeps of its head.
  static constexpr Node head(Kind kind, int width, int option, std::uint64_t bits) {
    return {kind, {}, width, {}, option, bits};
  }

  // Each gives what the constructors take by that name, and fails for a kind that has none.
  constexpr double number() const { return get(fields::number); }
  constexpr std::uint64_t operation() const { return get(fields::operation); }
  constexpr int columns() const { return get(fields::columns); }
  constexpr int leaf() const { return get(fields::leaf); }
  constexpr int target() const { return get(fields::target); }
  constexpr int storage() const { return get(fields::storage); }
  constexpr int first() const { return get(fields::first); }
  constexpr int rows() const { return get(fields::rows); }
  constexpr Major left_major() const { return get(fields::left_major); }
  constexpr LoopKind loop_kind() const { return get(fields::loop_kind); }
  constexpr Factoring factoring() const { return get(fields::factoring); }
  constexpr System system() const { return get(fields::system); }
  constexpr Summary summary() const { return get(fields::summary); }
  constexpr Packing packing() const { return get(fields::packing); }
  constexpr bool from_last() const { return get(fields::from_last); }
  constexpr bool has_derivative() const { return get(fields::has_derivative); }
  constexpr int order() const {
    return kind == Kind::solve ? width / columns() : get(fields::order);
  }

  // Whether an accumulate_outer only keeps its operands, to be multiplied after the last sample.
  constexpr bool keeps_factors() const { return get(fields::keeps_factors); }
  constexpr void keep_factors() { set(fields::keeps_factors, true); }

  // To be compared, hashed or handed to `head`.
  constexpr Payload payload() const { return {option_, place_, bits_}; }

  // Whether its value is its first operand's, and the second serves only derivatives.
  constexpr bool is_alias() const {
    return kind == Kind::ruled || (kind == Kind::map && place_ == alias_mark);
  }
  constexpr void mark_as_alias() { place_ = alias_mark; }
  // Turns such a node into another name for its value.
  constexpr void forget_derivative() { kind = Kind::slice, in[1] = none, option_ = 0; }

  constexpr void set_target(int target) { set(fields::target, target); }
  constexpr void set_first(int first) { set(fields::first, first); }
  constexpr void set_columns(int columns) { set(fields::columns, columns); }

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

  // A hash. Its factors are primes of different sizes, so that neighbouring nodes do not collide.
  constexpr std::uint64_t digest() const {
    return bits_ + static_cast<std::uint64_t>(8191LL * option_ + 524287LL * place_ + 131LL * in[0] +
                                              7 * in[1]);
  }

 private:
  static constexpr int alias_mark = 0;

  struct Operands {
    int a = none, b = none, c = none;
  };

  // Literals and maps are most of a graph, so they spare the compiler `set`, and give their words.
  constexpr Node(Kind own_kind, Type own_type, int own_width, Operands operands, int option = 0,
                 std::uint64_t bits = 0)
      : kind(own_kind),
        type(own_type),
        width(own_width),
        in{operands.a, operands.b, operands.c},
        scope(none),
        level(Level::once),
        backward(false),
        differentiated(false),
        costly(false),
        slope(ops::Slope::ordinary),
        rule(nullptr),
        option_(option),
        place_(none),
        bits_(bits) {}

  static constexpr Node steep(Node node) {
    node.slope = ops::Slope::pole;
    return node;
  }

  // The words of its Payload.
  int option_;
  int place_;
  std::uint64_t bits_;
};

}  // namespace fg::detail
