// Writes a model as an ONNX file.
#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include "fusegrad/backends/export/folding.hpp"
#include "fusegrad/backends/onnx/onnx_program.hpp"
#include "fusegrad/toolboxes/io/files/replace_file.hpp"

#if !defined(FG_COMPILED) || defined(FG_SRC_EXPORT)
#include "fusegrad/backends/onnx/onnx_writer.hpp"
#include "fusegrad/toolboxes/io/unicode.hpp"
#endif

namespace fg {

/// By default they are "input" and "output", or "input_0", "input_1" and so on.
struct OnnxNames {
  std::vector<std::string> inputs{}, outputs{};
};

namespace detail {

struct OnnxInputs {
  Type type;
  std::vector<int> widths;
};

FG_FUNC void write_onnx(const std::string& path, const std::vector<Entry>& leaves,
                        const OnnxProgram& program, const OnnxInputs& inputs,
                        const OnnxNames& names);

#if !defined(FG_COMPILED) || defined(FG_SRC_EXPORT)
FG_LAZY std::string onnx_name(const std::vector<std::string>& given, const char* kind,
                              std::size_t i, std::size_t count) {
  if (given.empty()) return count == 1 ? kind : message_of(kind, "_", i);
  if (given.size() != count)
    fail("export_onnx: the model has ", count, " ", kind, count == 1 ? "" : "s", ", but got ",
         given.size(), " names");
  if (given[i].empty() || !is_utf8(given[i]))
    fail("export_onnx: the name of ", kind, " ", i, " is empty, or is not UTF-8");
  return given[i];
}

// Its types depend on Lazy, so a program that exports nothing instantiates none of them.
template <class... Lazy>
std::string onnx_file(const std::vector<Entry>& leaves, const OnnxProgram& program,
                      const OnnxInputs& inputs, const OnnxNames& names) {
  OnnxArrays<Lazy...> out;
  std::vector<OnnxValue<Lazy...>> given(leaves.size());
  for (int id = 0; id < program.graph.size; ++id) {
    const Node& node = program.graph.at[id];
    if (node.kind == Kind::argument && node.leaf() < std::ssize(leaves))
      given[node.leaf()] = out.leaf(leaves[node.leaf()], node.type);
  }
  for (std::size_t i = 0; i < inputs.widths.size(); ++i)
    given.push_back(out.input(onnx_name(names.inputs, "input", i, inputs.widths.size()),
                              inputs.type, inputs.widths[i]));
  const OnnxWriter<Lazy...> writer(out, program, given);
  for (std::size_t i = 0; i < writer.results.size(); ++i) {
    const auto result = out.for_each_sample(writer.results[i]);
    out.graph.output(onnx_name(names.outputs, "output", i, writer.results.size()), result.tensor,
                     result.type, result.shape[0]);
  }
  return out.graph.file();
}

FG_FUNC void write_onnx(const std::string& path, const std::vector<Entry>& leaves,
                        const OnnxProgram& program, const OnnxInputs& inputs,
                        const OnnxNames& names) {
  replace_file(path, onnx_file(leaves, program, inputs, names));
}
#endif

template <class T, int... Width, class Model>
FG_PER_ISA void export_onnx_of(const std::string& path, const Model& model,
                               const OnnxNames& names) {
  if constexpr (can_trace<Forward<T>, Model, Vec<Width, T>...>) {
    using Whole = EvalProgram<Trace<Forward<T>, Model, Vec<Width, T>...>>;
    static_assert(!has_open_trajectory(Whole::graph),
                  "fg: export_onnx needs a result of fixed width, but got a trajectory of run-time "
                  "length; give its steps as a template argument");
    using Folding =
        Folded<Whole, Model, false>;  // Trained weights stay as they are, under their names.
    ExportedLeaves leaves = leaves_of(path, model);
    check_numbers("export_onnx", leaves, plain_graph<Whole>);
    Folding::compute(model, leaves);
    write_onnx(path, leaves.entries, onnx_program<typename Folding::Rest>(),
               {type_of<T>, {Width...}}, names);
  }
}

}  // namespace detail

/// Writes a file that does what model(x, more...) does, for each row of a batch. x has the width
/// In, or else that of the model's first Linear.
template <int In = 0, int... More, class Path, class Model>
FG_PER_ISA void export_onnx(const Path& path, const Model& model, const OnnxNames& names = {}) {
  using Input = decltype(detail::exported_input<In, Model>());
  if constexpr (!std::is_void_v<Input>)
    detail::export_onnx_of<typename Input::value_type, Input::width, More...>(
        detail::path_text(path), model, names);
}

}  // namespace fg
