// Reads a table of numbers from a file.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "fusegrad/base/table.hpp"
#include "fusegrad/base/values.hpp"
#include "fusegrad/toolboxes/io/files/path.hpp"
#include "fusegrad/toolboxes/io/table/options.hpp"

#if !defined(FG_COMPILED) || defined(FG_SRC_TABLES)
#include "fusegrad/toolboxes/io/files/read_file.hpp"
#include "fusegrad/toolboxes/io/table/guess/encoding.hpp"
#include "fusegrad/toolboxes/io/table/guess/guessing_reader.hpp"
#include "fusegrad/toolboxes/io/table/npy.hpp"
#endif

namespace fg {
namespace detail {

template <class T>
BasicTable<T> read_table(const std::string& path, const TableOptions& options);

#if !defined(FG_COMPILED) || defined(FG_SRC_TABLES)
template <class T>
BasicTable<T> parse_table(const std::string& path, std::string bytes, const TableOptions& options) {
  if (!options.columns.empty() && !options.positions.empty())
    fail("load_table takes .columns or .positions, but got both");
  if (options.max_rows == 0U) fail("load_table's .max_rows must be positive, but is 0");
  if (!bytes.starts_with(npy_magic) && !has_npy_suffix(path))
    return GuessingReader<T>(path, decoded_text(path, std::move(bytes)), options).table();
  if (!options.columns.empty()) {
    fail(path, ": a .npy file has no column names; give .positions, or load it whole and ",
         "view it with .columns<From, Count>()");
  }
  return NpyReader<T>(path, bytes).table(options);
}

template <class T>
BasicTable<T> read_table(const std::string& path, const TableOptions& options) {
  const auto check_start = [&](std::string_view start) {
    if (!start.starts_with(npy_magic) && !has_npy_suffix(path) && !utf16_high_byte(start))
      check_is_text(path, start);
  };
  return within_memory(path.c_str(),
                       [&] { return parse_table<T>(path, read_file(path, check_start), options); });
}
#endif

}  // namespace detail

/// Reads a .npy or CSV file. `load_table<double>` keeps double precision.
template <detail::Real T = float, class Path>
BasicTable<T> load_table(const Path& path, const TableOptions& options = {}) {
  return detail::read_table<T>(detail::path_text(path), options);
}

}  // namespace fg
