// Writes a model and its first two derivatives as C that casadi.external can load.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "fusegrad/backends/c/c_program.hpp"
#include "fusegrad/language/functions/derivatives.hpp"
#include "fusegrad/language/functions/matrices.hpp"
#include "fusegrad/toolboxes/io/files/replace_file.hpp"

#if !defined(FG_COMPILED) || defined(FG_SRC_EXPORT)
#include "fusegrad/backends/c/c_writer.hpp"
#endif

namespace fg {
namespace detail {

// The parts of a model's result, one after another.
inline constexpr struct AllOutputs {
  constexpr auto operator()(auto x, const auto& model) const {
    const auto result = model(x);
    if constexpr (Operand<decltype(result)>) {
      return concat(result);
    } else {
      return std::apply([](const auto&... parts) { return concat(parts...); }, result);
    }
  }
} all_outputs;

struct CasadiValue {
  constexpr auto operator()(const auto& model, auto x) const { return all_outputs(x, model); }
};

// CasADi stores a matrix column by column.
struct CasadiJacobian {
  constexpr auto operator()(const auto& model, auto x) const {
    return flatten(transpose(fg::jacobian(all_outputs, x, model)));
  }
};

// Of the outputs' weighted sum. The weights follow x.
template <int In, bool Second>
struct CasadiWeighted {
  constexpr auto operator()(const auto& model, auto both) const {
    const auto weights = slice<In, decltype(both)::width - In>(both);
    const auto total = [&](auto x) { return dot(weights, all_outputs(x, model)); };
    if constexpr (Second) {
      return flatten(fg::hessian(total, slice<0, In>(both)));
    } else {
      return fg::grad(total, slice<0, In>(both));
    }
  }
};

struct CasadiPrograms {
  CProgram value, jacobian, gradient, hessian;
};

FG_FUNC void write_casadi_source(const std::string& path, const std::string& name,
                                 const std::vector<Entry>& leaves, const CasadiPrograms& programs);

#if !defined(FG_COMPILED) || defined(FG_SRC_EXPORT)
// A pattern is the rows, the columns, and then 1 if it is dense, or else where each column starts
// among no entries. CasADi passes a null pointer for zeros, and for a result that it does not want.
inline constexpr std::string_view casadi_interface = R"(#if defined(_WIN32)
#define EXPORTED __declspec(dllexport)
#elif defined(__GNUC__)
#define EXPORTED __attribute__((visibility("default")))
#else
#define EXPORTED
#endif
#if !defined(casadi_int)
#define casadi_int long long
#endif

static const casadi_int $_x[] = {$_inputs, 1, 1}, $_y[] = {$_outputs, 1, 1};
static const casadi_int $_y_by_x[] = {$_outputs, $_inputs, 1}, $_x_by_y[] = {$_inputs, $_outputs, 1};
static const casadi_int $_x_by_x[] = {$_inputs, $_inputs, 1};
static const casadi_int $_no_x[4] = {$_inputs, 1}, $_no_y[4] = {$_outputs, 1};
static const casadi_int $_no_x_by_y[3 + $_outputs] = {$_inputs, $_outputs};
static const casadi_int $_no_y_by_x[3 + $_inputs] = {$_outputs, $_inputs};
static const casadi_int $_yx_by_x[] = {$_outputs * $_inputs, $_inputs, 1};
static const casadi_int $_no_yx_by_y[3 + $_outputs] = {$_outputs * $_inputs, $_outputs};

#define LIST(...) {__VA_ARGS__}
#define DESCRIBE(f, ins, outs, patterns, names) \
  static const casadi_int* const f##_patterns[] = LIST patterns; \
  static const char* const f##_names[] = LIST names; \
  EXPORTED casadi_int f##_n_in(void) { return ins; } \
  EXPORTED casadi_int f##_n_out(void) { return outs; } \
  EXPORTED const casadi_int* f##_sparsity_in(casadi_int i) { return i < ins ? f##_patterns[i] : 0; } \
  EXPORTED const casadi_int* f##_sparsity_out(casadi_int i) { return i < outs ? f##_patterns[ins + i] : 0; } \
  EXPORTED const char* f##_name_in(casadi_int i) { return i < ins ? f##_names[i] : 0; } \
  EXPORTED const char* f##_name_out(casadi_int i) { return i < outs ? f##_names[ins + i] : 0; } \
  EXPORTED int f##_work(casadi_int* args, casadi_int* results, casadi_int* integers, casadi_int* reals) { \
    if (args) *args = ins; \
    if (results) *results = outs; \
    if (integers) *integers = 0; \
    if (reals) *reals = 0; \
    return 0; \
  }
#define DEFINE(f) \
  EXPORTED int f(const double** arg, double** res, casadi_int* integers, double* reals, int memory)

static void $_gather(double* both, const double* x, const double* weights) {
  for (int i = 0; i < $_inputs; ++i) both[i] = x ? x[i] : 0;
  for (int i = 0; i < $_outputs; ++i) both[$_inputs + i] = weights ? weights[i] : 0;
}
#define GATHER(weights) \
  double both[$_inputs + $_outputs]; \
  $_gather(both, arg[0], weights), (void)integers, (void)reals, (void)memory

#if defined(__cplusplus)
extern "C" {
#endif

DESCRIBE($, 1, 1, ($_x, $_y), ("x", "y"))
DEFINE($) {
  GATHER(0);
  if (res[0]) $_value(both, res[0]);
  return 0;
}

DESCRIBE(jac_$, 2, 1, ($_x, $_no_y, $_y_by_x), ("x", "out_y", "jac_y_x"))
DEFINE(jac_$) {
  GATHER(0);
  if (res[0]) $_jacobian(both, res[0]);
  return 0;
}

DESCRIBE(jac_jac_$, 3, 2, ($_x, $_no_y, $_no_y_by_x, $_yx_by_x, $_no_yx_by_y),
         ("x", "out_y", "out_jac_y_x", "jac_jac_y_x_x", "jac_jac_y_x_out_y"))
DEFINE(jac_jac_$) {
  GATHER(0);
  for (int y = 0; res[0] && y < $_outputs; ++y) {
    double bends[$_inputs * $_inputs];
    both[$_inputs + y] = 1, $_hessian(both, bends), both[$_inputs + y] = 0;
    for (int i = 0; i < $_inputs * $_inputs; ++i) res[0][i * $_outputs + y] = bends[i];
  }
  return 0;
}

DESCRIBE(adj1_$, 3, 1, ($_x, $_no_y, $_y, $_x), ("x", "out_y", "adj_y", "adj_x"))
DEFINE(adj1_$) {
  GATHER(arg[2]);
  if (res[0]) $_gradient(both, res[0]);
  return 0;
}

DESCRIBE(jac_adj1_$, 4, 3, ($_x, $_no_y, $_y, $_no_x, $_x_by_x, $_no_x_by_y, $_x_by_y),
         ("x", "out_y", "adj_y", "out_adj_x", "jac_adj_x_x", "jac_adj_x_out_y", "jac_adj_x_adj_y"))
DEFINE(jac_adj1_$) {
  GATHER(arg[2]);
  if (res[0]) $_hessian(both, res[0]);
  if (res[2]) {
    double slopes[$_inputs * $_outputs];
    $_jacobian(both, slopes);
    for (int i = 0; i < $_inputs * $_outputs; ++i) res[2][i / $_outputs + i % $_outputs * $_inputs] = slopes[i];
  }
  return 0;
}

#if defined(__cplusplus)
}
#endif
)";

FG_FUNC void write_casadi_source(const std::string& path, const std::string& name,
                                 const std::vector<Entry>& leaves, const CasadiPrograms& programs) {
  check_c_name(name);
  if (name.find("__") != name.npos || name.ends_with('_'))
    fail("export_casadi: CasADi takes no name with two underscores, or one at its end: ", name);
  CFile<> file(name, leaves, true);
  auto [functions, outputs] = c_function(file, name + "_value", programs.value);
  functions += c_function(file, name + "_jacobian", programs.jacobian).definition;
  functions += c_function(file, name + "_gradient", programs.gradient).definition;
  functions += c_function(file, name + "_hessian", programs.hessian).definition;
  replace_file(
      path,
      message_of("/* Exported by fusegrad. Compile it as a shared library for casadi.external(\"",
                 name, "\", library). */\n#include <math.h>\n\nenum { ", name,
                 "_inputs = ", programs.value.inputs, ", ", name, "_outputs = ", outputs, " };\n\n",
                 file.preamble(), functions, file.filled(casadi_interface, "double")));
}
#endif

}  // namespace detail

/// Writes a C source with y = model(x), its Jacobian, and the gradient and the Hessian of a
/// weighted sum of y, all in double. x has the width In, or else that of the model's first Linear.
template <int In = 0, class Path, class Model>
FG_PER_ISA void export_casadi(const Path& path, std::string_view name, const Model& model) {
  using namespace detail;
  using X = decltype(exported_input<In, Model>());
  if constexpr (std::is_void_v<X>) {
    return;
  } else if constexpr (can_trace<CasadiValue, Model, X>) {
    constexpr int outputs = width_of<typename Trace<CasadiValue, Model, X>::Result>;
    using Both = Vec<X::width + outputs, typename X::value_type>;
    const std::string destination = path_text(path);
    ExportedLeaves leaves = leaves_of(destination, model);  // Folding would round them to floats.
    write_casadi_source(
        destination, std::string(name), leaves.entries,
        {c_program<CasadiValue, X>(model, leaves), c_program<CasadiJacobian, X>(model, leaves),
         c_program<CasadiWeighted<X::width, false>, Both>(model, leaves),
         c_program<CasadiWeighted<X::width, true>, Both>(model, leaves)});
  }
}

}  // namespace fg
