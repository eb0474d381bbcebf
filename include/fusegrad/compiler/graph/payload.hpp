// What a node holds besides its operands: each field, its type, and the kinds that have it.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "fusegrad/base/error.hpp"
#include "fusegrad/compiler/graph/kinds.hpp"
#include "fusegrad/compiler/ops/linalg.hpp"

namespace fg::detail {

inline constexpr int none = -1;

// The reversal of a recomputed loop runs each step again, and so stores only the states.
enum LoopKind : unsigned char { forward_loop, reversed_loop, recomputed_loop, stopping_loop };

// Which index of a product's matrix moves slowest in memory.
enum Major : unsigned char { input_major, output_major };

// What a value is rounded for. The back end lays it out for that, within the value's own size.
enum class Packing : unsigned char { factor, left_of_outer, right_of_outer };

// All fields share three words, which are compared and hashed whatever they hold. Compilers are
// slow to copy a constant with more members, or with nested ones such as unions.
struct Payload {
  int option = 0;
  int place = none;  // says only where memory lies, and so is no part of a kernel's type
  std::uint64_t bits = 0;
};

enum class InWord : unsigned char { option, place, bits };

template <class T, InWord In>
struct Field {
  static_assert(kind_count <= 64);
  std::uint64_t owners = 0;  // a bit for each kind

  constexpr Field(std::initializer_list<Kind> of) {
    for (const Kind kind : of) owners |= std::uint64_t{1} << static_cast<int>(kind);
  }
};

// It is not constexpr, so the mistake stops the compilation of a graph.
[[noreturn]] inline void this_kind_has_no_such_field(Kind kind) {
  fail("a node of the kind \"", describe(kind).name, "\" has no such field");
}

// Node's constructors say what each means.
// clang-format off
namespace fields {
inline constexpr Field<double, InWord::bits>        number{Kind::literal};
inline constexpr Field<std::uint64_t, InWord::bits> operation{Kind::map, Kind::external};
inline constexpr Field<int, InWord::bits>           order{Kind::factor, Kind::pivots};
inline constexpr Field<int, InWord::bits>           columns{
    Kind::product, Kind::transpose, Kind::cumulate, Kind::solve, Kind::accumulate_outer,
    Kind::accumulate_gram, Kind::output_length, Kind::output_step, Kind::pack,
    Kind::packed_product, Kind::accumulate_packed};

inline constexpr Field<int, InWord::place>          leaf{Kind::argument, Kind::row, Kind::series_row};
inline constexpr Field<int, InWord::place>          target{
    Kind::accumulate, Kind::accumulate_outer, Kind::accumulate_at, Kind::accumulate_gram,
    Kind::accumulate_packed, Kind::output, Kind::output_row, Kind::output_length, Kind::output_step};

inline constexpr Field<int, InWord::option>         storage{Kind::row, Kind::series_row};
inline constexpr Field<int, InWord::option>         first{Kind::slice, Kind::insert, Kind::accumulate};
inline constexpr Field<int, InWord::option>         rows{
    Kind::identity, Kind::gather, Kind::scatter, Kind::transpose, Kind::accumulate_at};
inline constexpr Field<bool, InWord::option>        has_derivative{Kind::map};
inline constexpr Field<bool, InWord::option>        from_last{Kind::cumulate};
inline constexpr Field<bool, InWord::option>        keeps_factors{Kind::accumulate_outer};
inline constexpr Field<Major, InWord::option>       left_major{Kind::product, Kind::packed_product};
inline constexpr Field<Factoring, InWord::option>   factoring{Kind::factor};
inline constexpr Field<System, InWord::option>      system{Kind::solve};
inline constexpr Field<Summary, InWord::option>     summary{Kind::pivots};
inline constexpr Field<LoopKind, InWord::option>    loop_kind{Kind::loop};
inline constexpr Field<Packing, InWord::option>     packing{Kind::pack};
}  // namespace fields
// clang-format on

}  // namespace fg::detail
