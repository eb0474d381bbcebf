// Reads a table of numbers from a file.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "fusegrad/base/values.hpp"
#include "fusegrad/toolboxes/io/files/read_file.hpp"
#include "fusegrad/toolboxes/io/table/guess/encoding.hpp"
#include "fusegrad/toolboxes/io/table/guess/guessing_reader.hpp"
#include "fusegrad/toolboxes/io/table/npy.hpp"

namespace fg {
namespace detail {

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

}  // namespace detail

/// Reads a .npy or CSV file. `load_table<double>` keeps double precision.
template <detail::Real T = float, class Path>
BasicTable<T> load_table(const Path& path, const TableOptions& options = {}) {
  const std::string name = detail::path_text(path);
  const auto check_start = [&](std::string_view start) {
    if (!start.starts_with(detail::npy_magic) && !detail::has_npy_suffix(name) &&
        !detail::utf16_high_byte(start)) {
      detail::check_is_text(name, start);
    }
  };
  return detail::within_memory(name.c_str(), [&] {
    return detail::parse_table<T>(name, detail::read_file(name, check_start), options);
  });
}

}  // namespace fg
