// Reads the tables that users give to the examples.
#pragma once

#include <cmath>
#include <fusegrad/io.hpp>
#include <stdexcept>
#include <string>

namespace demo {

inline fg::BasicTable<double> finite_table(const std::string& path, std::size_t least_rows) {
  fg::BasicTable<double> table = fg::load_table<double>(path);
  if (table.rows() < least_rows) {
    throw std::invalid_argument(path + ": at least " + std::to_string(least_rows) +
                                " rows are needed, but it has " + std::to_string(table.rows()));
  }
  for (std::size_t i = 0; i < table.size(); ++i) {
    if (std::isfinite(table.data()[i])) continue;
    throw std::invalid_argument(path + ": row " + std::to_string(i / table.cols() + 1) +
                                ", column " + std::to_string(i % table.cols() + 1) +
                                " is NaN or infinite");
  }
  return table;
}

}  // namespace demo
