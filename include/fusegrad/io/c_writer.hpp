// Spells a graph as the body of a C function.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/io/c_storage.hpp"

namespace fg::detail::inline FG_ISA {

struct CSpelling {
  std::uint64_t key = 0;
  std::string_view name{};
  std::string_view for_reals{}, for_integers{};  // empty if it has none
};

template <class Storage = CStorage<>>
class CWriter {
 public:
  std::string body;
  int outputs = 0;

  CWriter(const Storage& storage, std::span<const CSpelling> spellings)
      : storage_(storage), spellings_(spellings) {
    if (!storage.reads_input) line("(void)in;");
    for (int id = 0; id < storage.size(); ++id) {
      if (node(id).is_taped) line(storage.declaration(id), " = ", zeros_for(id), ";");
    }
    for (int id = 0; id < storage.size(); ++id) write(id);
    write_outputs();
  }

 private:
  const auto& node(int id) const { return storage_.values[id]; }
  std::string at(int id, const std::string& index = "0") const { return storage_.at(id, index); }

  // Compilers cannot see that a tape is written before it is read.
  std::string zeros_for(int id) const {
    const std::string declaration = storage_.declaration(id);
    const auto rank =
        static_cast<std::size_t>(std::count(declaration.begin(), declaration.end(), '['));
    return std::string(rank, '{') + "0" + std::string(rank, '}');
  }

  template <class... Parts>
  void line(const Parts&... parts) {
    body += message_of(std::string(2 * depth_, ' '), parts..., "\n");
  }

  // Index arithmetic, without the terms that change nothing.
  static std::string times(const std::string& index, int factor) {
    return index == "0" || factor == 1 ? index : message_of(index, " * ", factor);
  }
  static std::string plus(const std::string& a, const std::string& b) {
    return a == "0" ? b : b == "0" ? a : a + " + " + b;
  }
  static std::string over(const std::string& index, int divisor) {
    return index == "0" || divisor == 1 ? index : message_of(index, " / ", divisor);
  }
  static std::string modulo(const std::string& index, int divisor) {
    return index == "0" || divisor == 1 ? "0" : message_of(index, " % ", divisor);
  }

  void declare(int id) {
    if (!node(id).is_taped) line(storage_.declaration(id), ";");
  }

  // statement(index) gives one line.
  void for_each_element(int width, auto statement) {
    if (width == 1) return line(statement("0"), ";");
    line("for (int i = 0; i < ", width, "; ++i) ", statement("i"), ";");
  }

  void copy(int to, const std::string& first, int from, int width) {
    for_each_element(
        width, [&](const std::string& i) { return at(to, plus(first, i)) + " = " + at(from, i); });
  }

  void write(int id) {
    const auto& value = node(id);
    const int* in = value.in;
    if (value.head == id) return write_formulas(id);
    if (value.head != none) return;
    if (storage_.owns_memory(id)) declare(id);
    switch (value.kind) {
      case Kind::insert:
        return copy(id, message_of(value.attribute), in[1], node(in[1]).width);
      case Kind::cumulate:
        return write_cumulation(id);
      case Kind::loop:
        return open_scan(id);
      case Kind::state:
      case Kind::carry:
        if (storage_.owns_memory(id)) copy(id, "0", in[0], value.width);
        return;
      case Kind::next:
        return copy(node(in[0]).in[0], "0", in[1], value.width);
      case Kind::record:
        return copy(in[0], times(at(in[2]), node(in[1]).width), in[1], node(in[1]).width);
      case Kind::end_loop:
        --depth_;
        return line("}");
      default:  // Outputs come last, and the others that a model can give only name memory.
        return;
    }
  }

  // `out` may overlap `in`, so all of the input is read before any output is written.
  void write_outputs() {
    const auto kept = [](int id, const std::string& i) {
      return message_of("kept", id, "[", i, "]");
    };
    for (int id = 0; id < storage_.size(); ++id) {
      if (node(id).kind != Kind::output || !storage_.lies_in_input(node(id).in[0])) continue;
      line("float ", kept(id, message_of(node(id).width)), ";");
      for_each_element(node(id).width, [&](const std::string& i) {
        return kept(id, i) + " = " + at(node(id).in[0], i);
      });
    }
    for (int id = 0; id < storage_.size(); ++id) {
      const auto& value = node(id);
      if (value.kind != Kind::output) continue;
      for_each_element(value.width, [&](const std::string& i) {
        return message_of("out[", plus(message_of(outputs), i),
                          "] = ", value.type == Type::f32 ? "" : "(float)",
                          storage_.lies_in_input(value.in[0]) ? kept(id, i) : at(value.in[0], i));
      });
      outputs += value.width;
    }
  }

  void open_scan(int id) {
    const int operand = node(id).in[0];
    if (node(id).is_reversed_loop()) {
      const std::string& t = node(operand).name;
      line("for (long long ", t, " = ", storage_.fixed_steps(operand) - 1, "; ", t, " >= 0; --", t,
           ") {");
    } else {
      const std::string& t = node(id).name;
      line("for (long long ", t, " = 0; ", t, " < ", at(operand), "; ++", t, ") {");
    }
    ++depth_;
  }

  void write_cumulation(int id) {
    const int width = node(id).width;
    const int columns = node(id).columns();
    copy(id, "0", node(id).in[0], width);
    if (node(id).attribute == 0) {
      line("for (int i = ", columns, "; i < ", width, "; ++i) ", at(id, "i"),
           " += ", at(id, message_of("i - ", columns)), ";");
    } else {
      line("for (int i = ", width - columns - 1, "; i >= 0; --i) ", at(id, "i"),
           " += ", at(id, message_of("i + ", columns)), ";");
    }
  }

  void write_formulas(int head) {
    std::vector<int> members;
    for (int id = head; id < storage_.size() && (node(id).head == head || node(id).head == none);
         ++id) {
      if (node(id).head == head) members.push_back(id);
    }
    const int width = node(head).width;
    for (const int id : members) {
      if (!storage_.is_scalar(id)) declare(id);
    }
    if (width > 1) line("for (int i = 0; i < ", width, "; ++i) {"), ++depth_;
    for (const int id : members) write_formula(id, width > 1 ? "i" : "0");
    if (width > 1) --depth_, line("}");
  }

  void write_formula(int id, const std::string& i) {
    const auto& value = node(id);
    const int* in = value.in;
    const bool declares = storage_.is_scalar(id) && !value.is_taped;
    const std::string self = at(id, i);
    const std::string target = declares ? storage_.declaration(id) : self;
    if (value.kind != Kind::product && value.kind != Kind::sum && value.kind != Kind::maximum)
      return line(declares ? "const " : "", target, " = ", element(id, i), ";");

    const int columns = value.kind == Kind::product ? value.columns() : value.width;
    const int depth = node(in[value.kind == Kind::product ? 1 : 0]).width / columns;
    const std::string for_k = message_of("for (int k = 0; k < ", depth, "; ++k) ");
    if (value.kind == Kind::product) {
      const std::string row = over(i, columns);
      const std::string left = value.attribute == input_major
                                   ? plus(times("k", value.width / columns), row)
                                   : plus(times(row, depth), "k");
      line(target, " = 0;");
      return line(for_k, self, " += ", at(in[0], left), " * ",
                  at(in[1], plus(times("k", columns), modulo(i, columns))), ";");
    }
    const std::string term = at(in[0], plus(times("k", columns), i));
    line(target, " = ", value.kind == Kind::sum ? "0" : at(in[0], i), ";");
    if (value.kind == Kind::sum) return line(for_k, self, " += ", term, ";");
    line(for_k, "if (", term, " > ", self,
         value.type == Type::index ? "" : " || isnan(" + term + ")", ") ", self, " = ", term, ";");
  }

  // C cannot throw, so an index that is out of range gives NaN.
  std::string element(int id, const std::string& i) const {
    const auto& value = node(id);
    const int* in = value.in;
    switch (value.kind) {
      case Kind::identity:
        return modulo(i, value.attribute + 1) + " == 0";
      case Kind::convert: {
        const std::string from = at(in[0], i);
        if (value.type != Type::index) return message_of("(", c_type(value.type), ")", from);
        const bool single = node(in[0]).type == Type::f32;
        return message_of("(long long)(fabs", single ? "f(" : "(", from, ") < 9e18",
                          single ? "f ? " : " ? ", from, single ? " : -9e18f)" : " : -9e18)");
      }
      case Kind::gather: {
        const std::string row = at(in[1]);
        return message_of(row, " >= 0 && ", row, " < ", value.attribute, " ? ",
                          at(in[0], plus(times(row, value.width), i)),
                          value.type == Type::index ? " : 0" : " : NAN");
      }
      case Kind::scatter: {
        const int width = value.width / value.attribute;
        return message_of(over(i, width), " == ", at(in[1]), " ? ", at(in[0], modulo(i, width)),
                          " : 0");
      }
      case Kind::transpose: {
        const int rows = value.attribute;
        const int block = value.width / rows / value.columns();
        const std::string row = times(modulo(over(i, block), rows), value.columns() * block);
        return at(in[0], plus(plus(row, times(over(i, block * rows), block)), modulo(i, block)));
      }
      default:
        return operation(id, i);
    }
  }

  std::string operation(int id, const std::string& i) const {
    const auto& value = node(id);
    const CSpelling& found =
        *std::find_if(spellings_.begin(), spellings_.end(),
                      [&](const CSpelling& each) { return each.key == value.bits; });
    std::string_view rest = value.type == Type::index ? found.for_integers : found.for_reals;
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
        text += value.type == Type::f32 ? "f" : "";
      } else if (field >= '0' && field <= '2' && value.in[field - '0'] != none) {
        text += at(value.in[field - '0'], i);
      } else {
        fail("export_c: the C spelling of ", found.name, " has ", excerpt(rest.substr(brace, 3)),
             ", which is neither {f} nor one of its operands");
      }
    }
    return text.append(rest);
  }

  const Storage& storage_;
  std::span<const CSpelling> spellings_;
  std::size_t depth_ = 1;
};

}  // namespace fg::detail::inline FG_ISA
