// The kinds of node, and the one table that tells the passes what each is.
#pragma once

#include <type_traits>
#include <utility>

namespace fg::detail {

// Node has a constructor of the same name for each, which says what it means.
// clang-format off
enum class Kind : unsigned char {
  literal, argument, row, series_row, noise, identity,
  map, convert, slice, insert, sum, maximum, gather, scatter, product, transpose, cumulate,
  factor, solve, pivots, ruled, external,
  loop, state, carry, next, record, stop, end_loop, final,
  accumulate, accumulate_outer, accumulate_at, accumulate_gram,
  output, output_row, output_length, output_step,
  pack, packed_product, accumulate_packed, rounded, tile_mean,
};
// clang-format on

// The part that a node plays in a kernel.
enum class Form : unsigned char {
  view,     // none: it names what is there already
  formula,  // joins a fused kernel, and applies an operation to registers
  load,     // joins one, and reads its operand into a register
  sink,     // joins one, and writes its operand to memory
  head,     // starts one, and hands its result to the rest
  alone,    // is a whole kernel
};

// Where its value lies.
enum class Home : unsigned char {
  nowhere,
  leaf,     // in an argument of the call
  own,      // in a register, scratch memory or a tape
  operand,  // within its first operand, if it has one
  state,    // within a loop's state
  sum,      // added to a target of the call
  target,   // written to one
};

// How often a value is computed.
enum class Level : unsigned char { once, per_tile, per_sample };

// What `explain` counts as its arithmetic.
enum class Work : unsigned char { nothing, result, operand, product, elimination, unknown };

enum Access : unsigned char {
  plain,
  reads_view,     // its leaf is a view, which its kernel is pointed to
  follows_link,   // its first operand is not read, and only leads to the memory that it writes
  needs_samples,  // its kernels take no operand that the samples share
};

struct KindTraits {
  const char* name = "";  // in reports and messages
  Form form = Form::view;
  Home home = Home::nowhere;
  Level least = Level::once;
  Work work = Work::nothing;
  Access access = plain;
};

// No switch over a Kind has a default, so the compiler points to each that lacks a new one.
constexpr KindTraits describe(Kind kind) {
  constexpr Level once = Level::once, tile = Level::per_tile, sample = Level::per_sample;
  // clang-format off
  // NOLINTBEGIN(bugprone-branch-clone): a row for each kind
  switch (kind) {
    case Kind::literal:          return {"literal",         Form::view,    Home::nowhere, once};
    case Kind::argument:         return {"argument",        Form::view,    Home::leaf,    once};
    case Kind::row:              return {"read a row",      Form::alone,   Home::own,     sample, Work::nothing, reads_view};
    case Kind::series_row:       return {"read a row",      Form::alone,   Home::own,     sample, Work::nothing, reads_view};
    case Kind::noise:            return {"noise",           Form::alone,   Home::own,     sample};
    case Kind::identity:         return {"identity",        Form::alone,   Home::own,     once};
    case Kind::map:              return {"map",             Form::formula, Home::own,     once,   Work::result};
    case Kind::convert:          return {"cast",            Form::alone,   Home::own,     once};
    case Kind::slice:            return {"slice",           Form::view,    Home::operand, once};
    case Kind::insert:           return {"concat",          Form::sink,    Home::operand, once,   Work::nothing, follows_link};
    case Kind::sum:              return {"sum",             Form::head,    Home::own,     once,   Work::operand};
    case Kind::maximum:          return {"max",             Form::head,    Home::own,     once,   Work::operand};
    case Kind::gather:           return {"index",           Form::alone,   Home::own,     once};
    case Kind::scatter:          return {"scatter",         Form::alone,   Home::own,     once};
    case Kind::product:          return {"product",         Form::head,    Home::own,     once,   Work::product};
    case Kind::transpose:        return {"transpose",       Form::alone,   Home::own,     once};
    case Kind::cumulate:         return {"cumsum",          Form::alone,   Home::own,     once,   Work::operand};
    case Kind::factor:           return {"factor",          Form::alone,   Home::own,     once,   Work::elimination};
    case Kind::solve:            return {"solve",           Form::alone,   Home::own,     once,   Work::elimination};
    case Kind::pivots:           return {"pivots",          Form::alone,   Home::own,     once,   Work::elimination};
    case Kind::ruled:            return {"custom_vjp",      Form::view,    Home::operand, once};
    case Kind::external:         return {"external",        Form::alone,   Home::own,     once,   Work::unknown};
    case Kind::loop:             return {"scan:",           Form::alone,   Home::own,     once};
    case Kind::state:            return {"first state",     Form::sink,    Home::own,     once};
    case Kind::carry:            return {"state",           Form::load,    Home::own,     once};
    case Kind::next:             return {"next state",      Form::sink,    Home::state,   once,   Work::nothing, follows_link};
    case Kind::record:           return {"record",          Form::alone,   Home::state,   once};
    case Kind::stop:             return {"stop if done",    Form::alone,   Home::nowhere, once};
    case Kind::end_loop:         return {"end of a scan",   Form::alone,   Home::nowhere, once};
    case Kind::final:            return {"last state",      Form::view,    Home::operand, once};
    case Kind::accumulate:       return {"accumulate",      Form::sink,    Home::sum,     tile,   Work::operand};
    case Kind::accumulate_outer: return {"matrix gradient", Form::alone,   Home::sum,     tile,   Work::product, needs_samples};
    case Kind::accumulate_at:    return {"accumulate",      Form::alone,   Home::sum,     tile,   Work::operand};
    case Kind::accumulate_gram:return {"normal equations",Form::alone,  Home::sum,     sample, Work::operand, needs_samples};
    case Kind::output:           return {"write",           Form::sink,    Home::target,  tile};
    case Kind::output_row:       return {"write",           Form::alone,   Home::target,  sample, Work::nothing, needs_samples};
    case Kind::output_length:    return {"write",           Form::alone,   Home::target,  tile};
    case Kind::output_step:      return {"write",           Form::alone,   Home::target,  sample};
    case Kind::pack:             return {"to bfloat16",     Form::alone,   Home::own,     sample, Work::nothing, needs_samples};
    case Kind::packed_product:   return {"bfloat16 product",Form::alone,   Home::own,     once,   Work::product};
    case Kind::accumulate_packed:return {"bfloat16 matrix gradient",Form::alone,Home::sum,sample, Work::product};
    case Kind::rounded:          return {"to bfloat16",     Form::sink,    Home::own,     sample};
    case Kind::tile_mean:        return {"mean of the tile",Form::alone,   Home::own,     tile,   Work::result};
  }
  // NOLINTEND(bugprone-branch-clone)
  // clang-format on
  return {};
}

inline constexpr int kind_count = [] {
  int count = 0;
  while (describe(static_cast<Kind>(count)).name[0] != 0) ++count;
  return count;
}();

// The same as an array, which a constant expression reads in fewer steps.
struct KindTable {
  KindTraits of[kind_count];

  constexpr KindTable() {
    for (int i = 0; i < kind_count; ++i) of[i] = describe(static_cast<Kind>(i));
  }
};

inline constexpr KindTable kinds;

// Whether a kernel that starts with this kind runs element-wise code.
constexpr bool is_fused(Kind head) { return kinds.of[static_cast<int>(head)].form != Form::alone; }

constexpr bool can_start_kernel(Form form) {
  return form == Form::formula || form == Form::head || form == Form::alone;
}

// A back end specialises its Rule for each kind that can start a kernel. Where it has not, this
// fails with the kind's name.
template <template <Kind> class Rule, int... Number>
constexpr bool has_rules(std::integer_sequence<int, Number...> /*kinds*/) {
  return (
      std::is_empty_v<
          Rule<can_start_kernel(kinds.of[Number].form) ? static_cast<Kind>(Number) : Kind::map>> &&
      ...);
}

template <template <Kind> class Rule>
constexpr bool has_every_kernel() {
  return has_rules<Rule>(std::make_integer_sequence<int, kind_count>{});
}

}  // namespace fg::detail
