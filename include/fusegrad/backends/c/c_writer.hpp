// Generates a plan's kernels as a C function.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/backends/c/c_linalg.hpp"
#include "fusegrad/backends/c/c_program.hpp"
#include "fusegrad/backends/c/c_variables.hpp"
#include "fusegrad/compiler/ops/operation.hpp"

namespace fg::detail {

FG_LAZY class CWriter {
 public:
  std::string body;

  CWriter(CFile<>& file, const PlanView& plan, const OperationText* texts, int inputs)
      : file_(file),
        plan_(plan),
        texts_(texts),
        copies_input_(last_reader() >= first_writer()),
        variables_(file, plan, copies_input_ ? "x" : "in") {
    if (last_reader() == none) line("(void)in;");
    for (const auto& variable : variables_.locals) declare(variable);
    if (copies_input_) {  // `out` may overlap `in`.
      line(file_.type_name(Type::f32), " x[", inputs, "];");
      for_each_element(inputs, [&](const std::string& i) { line("x[", i, "] = in[", i, "];"); });
    }
    for (int kernel = 0; kernel < plan.fusion.count; ++kernel) write(plan.kernels[kernel]);
  }

  const CVariables<>& variables() const { return variables_; }

 private:
  const Node& node_at(int position) const {
    return plan_.graph.at[plan_.instructions[position].node];
  }
  std::string at(int position, const std::string& index = "0") const {
    return variables_.at(position, index);
  }

  bool touches(int kernel, int first_space, int end_space) const {
    const Address* first = plan_.addresses + plan_.kernels[kernel].first;
    return std::any_of(first, first + plan_.kernels[kernel].count, [&](Address address) {
      return address.space >= first_space && address.space < end_space;
    });
  }

  // The last kernel that reads the input, and the first that writes an output.
  int last_reader() const {
    int kernel = plan_.fusion.count - 1;
    while (kernel >= 0 && !touches(kernel, plan_.spaces.target(0) - 1, plan_.spaces.target(0)))
      --kernel;
    return kernel;
  }

  int first_writer() const {
    int kernel = 0;
    while (kernel < plan_.fusion.count &&
           !touches(kernel, plan_.spaces.target(0), plan_.spaces.frame(0)))
      ++kernel;
    return kernel;
  }

  template <class... Parts>
  void line(const Parts&... parts) {
    body += message_of(std::string(2 * depth_, ' '), parts..., "\n");
  }

  // Compilers cannot see that a tape is written before it is read.
  void declare(const auto& variable) {
    const std::string extents =
        variable.step_counts + (variable.width == 1 ? "" : message_of("[", variable.width, "]"));
    const auto rank = static_cast<std::size_t>(std::count(extents.begin(), extents.end(), '['));
    line(
        file_.type_name(variable.type), " ", variable.name, extents,
        variable.steps.empty() ? "" : " = " + std::string(rank, '{') + "0" + std::string(rank, '}'),
        ";");
  }

  void for_each_element(int width, auto write_lines) {
    if (width == 1) return write_lines("0");
    line("for (int i = 0; i < ", width, "; ++i) {"), ++depth_;
    write_lines("i");
    --depth_, line("}");
  }

  // Unless a kernel is element-wise, its first instructions name its result and then its operands.
  // C cannot throw, so an index that is out of range gives NaN.
  void write(const KernelCode& code) {
    const int out = code.first, a = out + 1, b = out + 2;
    const Node& head = node_at(out);
    const auto fill = [&](auto element) {
      for_each_element(code.width,
                       [&](const std::string& i) { line(at(out, i), " = ", element(i), ";"); });
    };
    switch (code.head) {
      case Kind::map:
      case Kind::product:
      case Kind::sum:
      case Kind::maximum:
        return write_fused(code);
      case Kind::identity:
        return fill([&](const auto& i) { return modulo(i, head.rows() + 1) + " == 0"; });
      case Kind::convert:
        return fill([&](const auto& i) { return converted(at(a, i), node_at(a).type, head.type); });
      case Kind::gather:
        return fill([&](const auto& i) {
          return message_of(at(b), " >= 0 && ", at(b), " < ", head.rows(), " ? ",
                            at(a, plus(times(at(b), head.width), i)),
                            head.type == Type::index ? " : 0" : " : NAN");
        });
      case Kind::scatter:
        return fill([&](const auto& i) {
          const int width = node_at(a).width;
          return message_of(over(i, width), " == ", at(b), " ? ", at(a, modulo(i, width)), " : 0");
        });
      case Kind::transpose:
        return fill([&](const auto& i) {
          const int block = head.width / head.rows() / head.columns();
          const std::string row =
              times(modulo(over(i, block), head.rows()), head.columns() * block);
          return at(a,
                    plus(plus(row, times(over(i, block * head.rows()), block)), modulo(i, block)));
        });
      case Kind::cumulate:
        fill([&](const auto& i) { return at(a, i); });
        return line(
            "for (int i = ",
            head.from_last() ? message_of(head.width - head.columns() - 1, "; i >= 0; --i) ")
                             : message_of(head.columns(), "; i < ", head.width, "; ++i) "),
            at(out, "i"),
            " += ", at(out, message_of(head.from_last() ? "i + " : "i - ", head.columns())), ";");
      case Kind::factor:
        return write_block(out, c_factor(head.factoring()));
      case Kind::solve:
        return write_block(out, c_solve(head.system()));
      case Kind::pivots:
        return write_block(out, c_summary(head.summary()));
      case Kind::record:
        return for_each_element(node_at(b).width, [&](const std::string& i) {
          line("if (", at(b + 1), " < ", head.width / node_at(b).width, ") ",
               at(out, plus(times(at(b + 1), node_at(b).width), i)), " = ", at(b, i), ";");
        });
      case Kind::loop:
        return open_scan(out);
      case Kind::stop:  // A reversed loop has a fixed count, so its forward loop then runs on.
        if (variables_.has_reversal(head.in[0])) return;
        return line("if (", at(b), " == 0) ", at(a), "_end = 0;");
      case Kind::end_loop:
        return --depth_, line("}");
        // clang-format off
      // These belong to a batch, to noise or to an open trajectory, which a model's call has not.
      case Kind::row: case Kind::series_row: case Kind::noise: case Kind::accumulate_outer:
      case Kind::accumulate_at: case Kind::accumulate_gram: case Kind::tile_mean:
      case Kind::output_row: case Kind::output_length: case Kind::output_step:
      case Kind::pack: case Kind::packed_product: case Kind::accumulate_packed: case Kind::rounded:
      // The first is refused earlier, and no kernel starts with the rest.
      case Kind::external: case Kind::ruled:
      case Kind::literal: case Kind::argument: case Kind::slice: case Kind::insert: case Kind::state:
      case Kind::carry: case Kind::next: case Kind::final: case Kind::accumulate: case Kind::output:
        // clang-format on
        fail("export_c cannot write the step \"", head.traits().name, "\"");
    }
  }

  // Gives a text of c_linalg.hpp the names that it uses.
  void write_block(int out, std::string text) {
    const Node& head = node_at(out);
    const bool has_sides = head.in[1] != none;
    line("{"), ++depth_;
    line("typedef ", file_.type_name(head.type), " T;");
    line("const int n = ", head.order(), has_sides ? message_of(", m = ", head.columns()) : "",
         ";");
    line("const T *a = &", at(out + 1), has_sides ? ", *b = &" + at(out + 2) : "", ";");
    line("T *y = &", at(out), ";");
    for (std::size_t field = 0; (field = text.find("{f}")) != text.npos;)
      text.replace(field, 3, file_.suffix(head.type));
    for (std::size_t first = 0, end = 0; (end = text.find('\n', first)) != text.npos;
         first = end + 1)
      line(text.substr(first, end - first));
    --depth_, line("}");
  }

  void open_scan(int position) {
    const std::string t = at(position);
    if (const Node& loop = node_at(position); loop.is_reversed_loop()) {
      line("for (long long ", t, " = ", variables_.fixed_steps(loop.in[0]) - 1, "; ", t,
           " >= 0; --", t, ") {");
    } else {
      const std::string count = t + "_end";  // The body may reuse the count's memory.
      line("for (long long ", t, " = 0, ", count, " = ", at(position + 1), "; ", t, " < ", count,
           "; ++", t, ") {");
    }
    ++depth_;
  }

  std::string converted(const std::string& value, Type from, Type to) const {
    if (to != Type::index) return message_of("(", file_.type_name(to), ")", value);
    const char* f = file_.suffix(from);
    return message_of("(long long)(fabs", f, "(", value, ") < 9e18", f, " ? ", value, " : -9e18", f,
                      ")");
  }

  void write_fused(const KernelCode& code) {
    const Node& head = node_at(code.first);
    if (code.head != Kind::product || !variables_.takes_panels(head))
      return for_each_element(code.width, [&](const std::string& i) { write_steps(code, i); });
    line("{"), ++depth_;
    const int pitch = write_panels(code.first), columns = head.columns();
    for_each_element(code.width, [&](const std::string& i) {
      write_steps(code, i, "p[" + plus(times(modulo(i, columns), pitch), over(i, columns)) + "]");
    });
    --depth_, line("}");
  }

  // Leaves a product in `p`, column by column, and returns how far those are apart.
  int write_panels(int position) {
    const Node& head = node_at(position);
    const Node& left = plan_.graph.at[head.in[0]];
    const CPanels panels(head, left.width, file_.written(head.type));
    const std::string weights =
        file_.weights.add(file_.leaves[left.leaf()], file_.written(head.type), panels);
    const auto call = [&](const std::string& row, int height, int used) {
      return message_of(file_.product(head.type), "(", plus("p", row), ", ", panels.padded_rows,
                        ", ", plus(weights, times(row, panels.depth)), ", ", height, ", ", used,
                        ", &", at(position + 2), ", ", panels.depth, ", ", head.columns(), ");");
    };
    line("FUSEGRAD_ALIGNED ", file_.type_name(head.type), " p[",
         panels.padded_rows * head.columns(), "];");
    const int rest = panels.padded_rows % panels.height, whole = panels.padded_rows - rest;
    if (whole > 0) {
      line("for (int row = 0; row < ", whole, "; row += ", panels.height, ")");
      line("  ", call("row", panels.height, panels.height));
    }
    if (rest > 0) line(call(message_of(whole), rest, panels.rows - whole));
    return panels.padded_rows;
  }

  // A load stands where it is used, unless a store could come between.
  void write_steps(const KernelCode& code, const std::string& i, const std::string& head = {}) {
    std::vector<std::string> registers(code.count);
    is_vectorised_ = false;
    const Instruction* const steps = plan_.instructions + code.first;
    for (int own = 0; own < code.count; ++own) {
      const Instruction& step = steps[own];
      const int position = code.first + own;
      const auto keep = [&](const std::string& value) {
        line("const ", file_.type_name(step.type), " ", registers[own] = message_of("r", position),
             " = ", value, ";");
      };
      if (step.action == Action::literal) {
        const std::string text =
            c_literal(std::bit_cast<double>(step.bits), file_.written(step.type));
        registers[own] = text[0] == '-' ? "(" + text + ")" : text;
      } else if (step.action == Action::load) {
        registers[own] = at(position, i);
        const auto stores_it_late = [&](const Instruction& other) {
          return other.action == Action::store && other.in[0] == own &&
                 (&other)[-1].action == Action::store;
        };
        if (std::any_of(steps, steps + code.count, stores_it_late)) keep(at(position, i));
      } else if (step.action == Action::compute) {
        keep(operation(step, registers));
      } else if (step.action == Action::store) {
        const bool narrows =
            node_at(position).is_result() && file_.written(step.type) != file_.written(Type::f32);
        if (at(position, i) != registers[step.in[0]])  // A state may stay as it is.
          line(at(position, i), " = ",
               narrows ? message_of("(", file_.type_name(Type::f32), ")") : "",
               registers[step.in[0]], ";");
      } else if (own == 0 && !head.empty()) {
        keep(head);
      } else if (own == 0) {
        write_head(position, registers[0] = message_of("r", position), i);
      }
    }
  }

  void write_head(int position, const std::string& total, const std::string& i) {
    const Node& head = node_at(position);
    const bool is_product = head.kind == Kind::product;
    const int columns = is_product ? head.columns() : head.width;
    const int terms = position + (is_product ? 2 : 1);
    const int depth = node_at(terms).width / columns;
    const std::string for_k = message_of("for (int k = 0; k < ", depth, "; ++k) ");
    const std::string term =
        at(terms, plus(times("k", columns), is_product ? modulo(i, columns) : i));
    line(file_.type_name(head.type), " ", total, " = ",
         head.kind == Kind::maximum ? at(terms, i) : "0", ";");
    if (is_product) {
      const std::string row = over(i, columns);
      const bool inputs_first =
          head.left_major() == input_major && !variables_.find(position + 1).is_turned;
      const std::string left =
          inputs_first ? plus(times("k", head.width / columns), row) : plus(times(row, depth), "k");
      line(for_k, total, " += ", at(position + 1, left), " * ", term, ";");
    } else if (head.kind == Kind::maximum) {
      line(for_k, "if (", term, " > ", total,
           head.type == Type::index ? "" : " || isnan(" + term + ")", ") ", total, " = ", term,
           ";");
    } else {
      line(for_k, total, " += ", term, ";");
    }
  }

  // The spelling with the helpers for floats, which are faster than <math.h>.
  std::string vectorised(const OperationText& operation) {
    std::string text(operation.c_for_reals);
    if (is_vectorised_ && text == ops::Where::c_spelling)
      return file_.elementary("where") + "({0} != 0, {1}, {2})";
    if (text == ops::Softplus::c_spelling) text = "softplus{f}({0})";
    for (const std::string function : {"erf", "exp", "expm1", "softplus", "tanh"}) {
      const std::size_t at = text.find(function + "{f}(");
      if (at == text.npos || (at > 0 && is_c_letter(text[at - 1]))) continue;
      text.replace(at, function.size(), file_.elementary(function));
      is_vectorised_ = true;
    }
    return text;
  }

  std::string operation(const Instruction& step, const std::vector<std::string>& registers) {
    const OperationText& found = texts_[step.node];
    const std::string spelling =
        file_.written(step.type) == Type::f32
            ? vectorised(found)
            : std::string(step.type == Type::index ? found.c_for_integers : found.c_for_reals);
    std::string_view rest = spelling;
    if (rest.empty()) {
      fail("export_c: the operation ", found.name, " has no C spelling. Give it one, such as\n",
           "  static constexpr const char* c_spelling = \"hypot{f}({0}, {1})\";");
    }
    std::string text;
    for (std::size_t brace = 0; (brace = rest.find('{')) != rest.npos;
         rest.remove_prefix(brace + 3)) {
      text += rest.substr(0, brace);
      const char field = rest.size() > brace + 2 && rest[brace + 2] == '}' ? rest[brace + 1] : ' ';
      if (field == 'f') {
        text += file_.suffix(step.type);
      } else if (field >= '0' && field < '0' + count_operands(step.in)) {
        text += registers[step.in[field - '0']];
      } else {
        fail("export_c: the C spelling of ", found.name, " has ", excerpt(rest.substr(brace, 3)),
             ", which is neither {f} nor one of its operands");
      }
    }
    return text.append(rest);
  }

  CFile<>& file_;
  const PlanView& plan_;
  const OperationText* texts_;
  bool copies_input_;
  CVariables<> variables_;
  std::size_t depth_ = 1;
  bool is_vectorised_ = false;  // whether the present loop has called a helper
};

struct CFunction {
  std::string definition;
  int outputs = 0;
};

// `name(in, out)`
FG_LAZY CFunction c_function(CFile<>& file, const std::string& name, const CProgram& program) {
  const CWriter<> writer(file, program.plan, program.texts, program.inputs);
  const char* real = file.type_name(Type::f32);
  return {message_of("static inline void ", name, "(const ", real, "* in, ", real, "* out) {\n",
                     writer.body, "}\n\n"),
          writer.variables().outputs};
}

}  // namespace fg::detail
