// Reads the records that the command line names.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "../support/command_line.hpp"
#include "model.hpp"

namespace sysid {

struct Selection {
  std::string file;
  std::vector<std::string> columns;  // the inputs, and then the outputs
  std::string rows;
  bool by_position = false;
};

// The record to fit, and the one to test on.
inline std::pair<Selection, Selection> read_selections(demo::CommandLine& line) {
  const auto test_file = line.take("--test-file"), test_rows = line.take("--test-rows");
  Selection fitted{{}, {}, line.take("--rows").value_or(":"), line.flag("--by-position")};
  Selection tested{{}, {}, test_rows.value_or(":"), fitted.by_position};
  for (const auto& [role, count] :
       {std::pair<std::string, int>("input", inputs), {"output", outputs}}) {
    for (int i = 0; i < count; ++i) {
      const std::string& name = fitted.columns.emplace_back(line.text("--" + role));
      tested.columns.push_back(test_file || test_rows ? line.take("--test-" + role).value_or(name)
                                                      : line.text("--test-" + role));
    }
  }
  fitted.file = line.positional("FILE");
  tested.file = test_file.value_or(fitted.file);
  line.finish();
  return {fitted, tested};
}

inline std::vector<Row> read_record(const Selection& wanted, std::size_t least) {
  fg::TableOptions options;
  for (const std::string& column : wanted.columns) {
    if (wanted.by_position || wanted.file.ends_with(".npy")) {
      options.positions.push_back(demo::whole_number("a column's position", column, 0));
    } else {
      options.columns.push_back(column);
    }
  }
  const auto table = fg::load_table<double>(wanted.file, options);

  const std::size_t colon = wanted.rows.find(':');
  if (colon == std::string::npos)
    throw std::invalid_argument("rows are given as A:B, but got \"" + wanted.rows + "\"");
  const auto row_number = [](const std::string& text, std::size_t otherwise) -> std::size_t {
    return text.empty() ? otherwise : demo::whole_number("a row", text, 0);
  };
  const std::size_t first = row_number(wanted.rows.substr(0, colon), 0),
                    end = row_number(wanted.rows.substr(colon + 1), table.rows());
  if (end > table.rows() || first + least > end) {
    throw std::invalid_argument(wanted.file + " has " + std::to_string(table.rows()) +
                                " rows, but " + std::to_string(least) +
                                " or more are needed from " + std::to_string(first) + " to " +
                                std::to_string(end));
  }
  std::vector<Row> record;
  for (std::size_t t = first; t < end; ++t) {
    record.push_back(fg::rows<Row::width>(table).at(t));
    if (!fg::kit::all_finite(record.back().data(), Row::width))
      throw std::invalid_argument(wanted.file + ": row " + std::to_string(t) +
                                  " is NaN or infinite");
  }
  return record;
}

}  // namespace sysid
