// Writes a model as a C header that needs nothing of this library.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "fusegrad/backends/c/c_function.hpp"
#include "fusegrad/toolboxes/io/files/replace_file.hpp"

namespace fg {

/// Writes a header that defines `void name(const float* in, float* out)`, which does what model(x)
/// does. x has the width In, or else that of the model's first Linear.
template <int In = 0, class Path, class Model>
FG_PER_ISA void export_c(const Path& path, std::string_view name, const Model& model) {
  using namespace detail;
  using Input = decltype(exported_input<In, Model>());
  if constexpr (!std::is_void_v<Input>) {
    const std::string destination = path_text(path), own(name);
    check_c_name(own);
    const auto leaves = leaves_of(destination, model);
    CFile file(own, leaves, false);
    const auto [definition, outputs] =
        c_function<Forward<typename Input::value_type>, Model, Vec<Input::width>>(file, own);
    replace_file(
        destination,
        message_of("/* ", own, "(in, out) reads ", Input::width, " floats and writes ", outputs,
                   ". Exported by fusegrad; C99 or C++. */\n#ifndef FUSEGRAD_EXPORT_", own,
                   "\n#define FUSEGRAD_EXPORT_", own, "\n\n#include <math.h>\n\nenum { ", own,
                   "_inputs = ", Input::width, ", ", own, "_outputs = ", outputs, " };\n\n",
                   file.preamble(), definition, "#endif\n"));
  }
}

}  // namespace fg
