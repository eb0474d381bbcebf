// Rewrites a graph so that its large products take their operands in bfloat16.
#pragma once

#include "fusegrad/compiler/plan/passes.hpp"

namespace fg::detail {

// A thin matrix is a network's first or last, where states and actions need their digits, and is a
// small part of its work.
constexpr bool is_large(int rows, int columns) {
  const int shorter = rows < columns ? rows : columns;
  return shorter >= 64 || (shorter >= 32 && rows + columns < 5 * shorter);
}

// A matrix among a call's arguments, and the place of its rounded copy.
struct PackedMatrix {
  int leaf = none;
  int first = 0;  // its first element there
  int rows = 0;
  int depth = 0;
  Major major = output_major;
  int offset = 0;  // in words of 4 bytes

  constexpr bool is(const PackedMatrix& other) const {
    return leaf == other.leaf && first == other.first && rows == other.rows &&
           depth == other.depth && major == other.major;
  }
};

struct TakesLarge {
  static constexpr bool takes(const PackedMatrix& matrix) {
    return is_large(matrix.rows, matrix.depth);
  }
};

// The copies lie in one more leaf, after the call's own. A Multiplier, which multiplies them, has
//
//   row_multiple          to which it pads the rows of a result
//   fuses                 in place of that: its products start fused kernels and read `rounded`
//                         values, and one copy serves a matrix and its transpose
//   words(rows, depth)    the size of a copy
//   takes(matrix)         whether there is a copy of it
template <class Multiplier>
class Rounding {
  static constexpr bool fuses = requires { Multiplier::fuses; };

 public:
  constexpr Rounding(Nodes graph, Mode mode, int leaves)
      : graph_(graph),
        in_floats_(graph, mode),
        batched_(mode == Mode::batch),
        renamed_(graph.size) {
    const int copies = nodes_.push(Node::argument(Type::f32, 1, leaves));
    for (int id = 0; id < graph.size; ++id) {
      Node node = graph.at[id];
      for (int& operand : node.in) operand = renamed(operand);
      node.scope = renamed(node.scope);
      const PackedMatrix matrix = matrix_of(id);
      renamed_[id] = matrix.leaf != none  ? add_product(node, copies, matrix)
                     : is_large_outer(id) ? add_outer(node)
                                          : nodes_.push(node);
    }
  }

  constexpr const List<Node>& nodes() const { return nodes_; }
  constexpr TraceError error() const { return TraceError::none; }
  constexpr const List<PackedMatrix>& matrices() const { return matrices_; }
  constexpr int words() const { return words_; }

 private:
  constexpr int renamed(int id) const { return id == none ? none : renamed_[id]; }

  // What the samples share is computed too seldom to be worth rounding.
  constexpr bool is_candidate(int id, Kind kind) const {
    const Node& node = graph_.at[id];
    if (node.kind != kind || node.type != Type::f32) return false;
    return batched_ ? in_floats_.level_of(id) == Level::per_sample : node.columns() == 1;
  }

  constexpr bool is_large_outer(int id) const {
    const Node& node = graph_.at[id];
    return batched_ && is_candidate(id, Kind::accumulate_outer) &&
           is_large(node.width / node.columns(), graph_.at[node.in[1]].width / node.columns());
  }

  // Of a product that is rounded.
  constexpr PackedMatrix matrix_of(int id) const {
    if (!is_candidate(id, Kind::product)) return {};
    const Node& node = graph_.at[id];
    PackedMatrix matrix{none, 0, node.width / node.columns(),
                        graph_.at[node.in[1]].width / node.columns(), node.left_major()};
    const Node* source = graph_.at + node.in[0];
    for (; source->kind == Kind::slice; source = graph_.at + source->in[0])
      matrix.first += source->first();
    if (source->kind != Kind::argument) return {};
    matrix.leaf = source->leaf();
    return Multiplier::takes(matrix) ? matrix : PackedMatrix{};
  }

  constexpr int offset_of(PackedMatrix matrix) {
    if constexpr (requires { Multiplier::offset_of(matrix); }) return Multiplier::offset_of(matrix);
    if (fuses && matrix.major == input_major)
      matrix = {matrix.leaf, matrix.first, matrix.depth, matrix.rows};
    for (const PackedMatrix& known : matrices_) {
      if (known.is(matrix)) return known.offset;
    }
    matrix.offset = std::exchange(words_, words_ + Multiplier::words(matrix.rows, matrix.depth));
    matrices_.push(matrix);
    return matrix.offset;
  }

  constexpr int add_beside(const Node& user, Node added) {
    added.scope = user.scope, added.backward = user.backward;
    return nodes_.push(added);
  }

  constexpr int add_pack(const Node& user, int operand, Packing use) {
    const int value = user.in[operand];
    if (fuses) return add_rounded(user.scope, value);
    return add_beside(user, Node::pack(nodes_[value].width, value, use, user.columns()));
  }

  // One copy serves all in a scope. A reversed loop makes its own, so that no tape grows.
  constexpr int add_rounded(int scope, int value) {
    for (const int known : rounded_) {
      if (nodes_[known].in[0] == value && nodes_[known].scope == scope) return known;
    }
    Node copy = Node::rounded(nodes_[value].width, value);
    copy.scope = scope, copy.backward = nodes_[value].backward;
    rounded_.push(nodes_.push(copy));
    return nodes_.size() - 1;
  }

  constexpr int add_product(Node node, int copies, const PackedMatrix& matrix) {
    const int left =
        nodes_.push(Node::slice(Type::f32, matrix.rows * matrix.depth, copies, offset_of(matrix)));
    const int right = batched_ ? add_pack(node, 1, Packing::factor) : node.in[1];
    if constexpr (fuses) {
      node.in[0] = left, node.in[1] = right;
      return nodes_.push(node);
    } else {
      const int width = round_up(matrix.rows, Multiplier::row_multiple) * node.columns();
      const int padded =
          add_beside(node, Node::packed_product(width, left, right, matrix.major, node.columns()));
      return width == node.width ? padded
                                 : add_beside(node, Node::slice(Type::f32, node.width, padded, 0));
    }
  }

  constexpr int add_outer(Node node) {
    node.in[0] = add_pack(node, 0, Packing::left_of_outer);
    node.in[1] = add_pack(node, 1, Packing::right_of_outer);
    node.kind = Kind::accumulate_packed;
    return nodes_.push(node);
  }

  Nodes graph_;
  Arrangement in_floats_;
  bool batched_;
  List<int> renamed_;
  List<Node> nodes_;
  List<int> rounded_;
  List<PackedMatrix> matrices_;
  int words_ = 0;
};

template <int Most>
struct PackedMatrices {
  PackedMatrix of[Most + 1];
  int count = 0;
  int words = 0;
  bool changes_graph = false;
};

constexpr int count_products(Nodes graph) {
  int count = 0;
  for (int id = 0; id < graph.size; ++id) count += graph.at[id].traits().work == Work::product;
  return count;
}

template <class Program, class Multiplier>
struct Rounded : Program {
  static constexpr Spaces spaces{Program::spaces.leaves + 1, Program::spaces.targets};
  static constexpr int products = count_products(Program::graph);

  struct Pass {
    template <int Capacity>
    static constexpr Graph<Capacity> run() {
      Nodes given = Program::graph;
      const Rounding<Multiplier> rounding(given, Program::mode, Program::spaces.leaves);
      return freeze<Capacity>(rounding);
    }
  };

  static constexpr auto list_matrices() {
    const Rounding<Multiplier> rounding(Program::graph, Program::mode, Program::spaces.leaves);
    PackedMatrices<products> list{};
    for (const PackedMatrix& matrix : rounding.matrices()) list.of[list.count++] = matrix;
    list.words = rounding.words();
    list.changes_graph = rounding.nodes().size() > Program::graph.size + 1;
    return list;
  }

  static constexpr const auto& graph = Frozen<Pass, Program::graph.size + 4 * products + 1>::graph;
  static constexpr auto packed = list_matrices();
};

template <class Program>
concept RoundsProducts = requires { Program::packed; };

template <class Program>
inline constexpr int packed_bytes = 0;
template <RoundsProducts Program>
inline constexpr int packed_bytes<Program> = Program::packed.words * int{sizeof(float)};

// Leaves it to the back end whether this runs Rounded.
template <class Program>
struct MayRound : Program {
  using InFloats = Program;
};

template <class Program, Tuning Tuned>
struct Arranged<MayRound<Program>, Tuned> : Arranged<Program, Tuned> {};

template <class Program>
concept PermitsRounding = requires { typename Program::InFloats; };

}  // namespace fg::detail
