// Writes a model as a C header that needs nothing of this library.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "fusegrad/backends/c/c_program.hpp"
#include "fusegrad/toolboxes/io/files/replace_file.hpp"

#if !defined(FG_COMPILED) || defined(FG_SRC_EXPORT)
#include "fusegrad/backends/c/c_writer.hpp"
#endif

namespace fg {
namespace detail {

FG_FUNC void write_c_header(const std::string& path, const std::string& name,
                            const std::vector<Entry>& leaves, const CProgram& program);

#if !defined(FG_COMPILED) || defined(FG_SRC_EXPORT)
FG_FUNC void write_c_header(const std::string& path, const std::string& name,
                            const std::vector<Entry>& leaves, const CProgram& program) {
  check_c_name(name);
  CFile<> file(name, leaves, false);
  const auto [definition, outputs] = c_function(file, name, program);
  replace_file(
      path, message_of("/* ", name, "(in, out) reads ", program.inputs, " floats and writes ",
                       outputs, ". Exported by fusegrad; C99 or C++. */\n#ifndef FUSEGRAD_EXPORT_",
                       name, "\n#define FUSEGRAD_EXPORT_", name, "\n\n#include <math.h>\n\nenum { ",
                       name, "_inputs = ", program.inputs, ", ", name, "_outputs = ", outputs,
                       " };\n\n", file.preamble(), definition, "#endif\n"));
}
#endif

}  // namespace detail

/// Writes a header that defines `void name(const float* in, float* out)`, which does what model(x)
/// does. x has the width In, or else that of the model's first Linear.
template <int In = 0, class Path, class Model>
FG_PER_ISA void export_c(const Path& path, std::string_view name, const Model& model) {
  using namespace detail;
  using Input = decltype(exported_input<In, Model>());
  if constexpr (!std::is_void_v<Input>) {
    const std::string destination = path_text(path);
    ExportedLeaves leaves = leaves_of(destination, model);
    const CProgram program =
        c_program<Forward<typename Input::value_type>, Vec<Input::width>, true>(model, leaves);
    write_c_header(destination, std::string(name), leaves.entries, program);
  }
}

}  // namespace fg
