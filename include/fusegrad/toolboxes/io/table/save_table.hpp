// Writes a table of numbers to a file.
#pragma once

#include <algorithm>
#include <string>
#include <type_traits>
#include <vector>

#include "fusegrad/base/names.hpp"
#include "fusegrad/base/table.hpp"
#include "fusegrad/base/views.hpp"
#include "fusegrad/toolboxes/io/files/path.hpp"

#if !defined(FG_COMPILED) || defined(FG_SRC_TABLES)
#include "fusegrad/toolboxes/io/files/replace_file.hpp"
#include "fusegrad/toolboxes/io/table/guess/words.hpp"
#include "fusegrad/toolboxes/io/table/npy.hpp"
#endif

namespace fg {
namespace detail {

template <class T>
void write_table(const std::string& path, const BasicTable<T>& table);

#if !defined(FG_COMPILED) || defined(FG_SRC_TABLES)
// Names in quotes above decimals are a header to the reader, whatever they say.
FG_LAZY std::string csv_header(const std::vector<std::string>& names) {
  const bool plain = std::all_of(names.begin(), names.end(), [](const std::string& name) {
    return is_word(name) && !is_digit(name[0]) &&
           std::all_of(name.begin(), name.end(), is_identifier_part);
  });
  std::string line;
  for (const std::string& name : names) {
    plain ? void(line += name) : append_quoted(line, name);
    line += ',';
  }
  if (!line.empty()) line.back() = '\n';
  return line;
}

template <class T>
std::string csv_of(const std::string& path, const BasicTable<T>& table) {
  std::string text = csv_header(table.names());
  for (std::size_t i = 0; i < table.size(); ++i) {
    if (!is_finite_bits(table.data()[i])) {
      fail("cannot write ", path, ": element (", i / table.cols(), ", ", i % table.cols(),
           ") is NaN or infinite, which load_table refuses in text; save it as .npy");
    }
    const std::size_t start = text.size();
    append_number(text, table.data()[i]);
    if (text.find('.', start) == text.npos) text.insert(text.find('e', start), ".0");
    text += (i + 1) % table.cols() == 0 ? '\n' : ',';
  }
  return text;
}

template <class T>
void write_table(const std::string& path, const BasicTable<T>& table) {
  if (table.size() == 0) fail("cannot write ", path, ": the table is empty");
  const bool binary = has_npy_suffix(path);
  if (!binary && table.cols() > most_columns)
    fail("cannot write ", path, ": text is limited to 1,000,000 columns; save it as .npy");
  within_memory(path.c_str(),
                [&] { replace_file(path, binary ? npy_of(table) : csv_of(path, table)); });
}
#endif

}  // namespace detail

/// Writes .npy if the path ends so, and otherwise CSV with the table's names. Every number reads
/// back as it was. If it fails or is killed, an earlier file stays whole.
template <class Path, detail::Real T>
void save_table(const Path& path, const BasicTable<T>& table) {
  detail::write_table(detail::path_text(path), table);
}

/// Integers are written as doubles.
template <class Path, int N, class Element>
void save_table(const Path& path, const Rows<N, Element>& view) {
  using T = std::conditional_t<std::is_same_v<const Element, const float>, float, double>;

  BasicTable<T> table(view.size(), N);
  for (std::size_t row = 0; row < view.size(); ++row) {
    const auto values = view.at(row);
    for (int i = 0; i < N; ++i) table(row, i) = static_cast<T>(values[i]);
  }
  fg::save_table(path, table);
}

}  // namespace fg
