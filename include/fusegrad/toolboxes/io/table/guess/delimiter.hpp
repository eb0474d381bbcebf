// Finds a text table's delimiter, by cutting its first rows in each way.
#pragma once

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "fusegrad/toolboxes/io/table/guess/words.hpp"
#include "fusegrad/toolboxes/io/table/options.hpp"

namespace fg::detail {

// The first records of a text, as one delimiter cuts them.
FG_LAZY class Sample {
 public:
  static constexpr std::size_t most_records = 2000;
  static constexpr std::size_t enough_bytes = 1 << 18;

  char delimiter;
  Records<> records;
  std::vector<Record> rows;
  std::size_t width = 0;  // the most common extent of rows with numbers

  Sample(std::string_view text, char mark, const TableOptions& options)
      : delimiter(mark), records(text, mark, options.comments.value_or(true)) {
    records.skip_lines(options.skip_lines);
    const std::size_t end = records.position() + enough_bytes;
    std::vector<std::size_t> extents;
    for (Record row; rows.size() < most_records &&
                     (records.position() < end || extents.size() < 3) && records.next(row);) {
      if (!row.mark.empty() && rows.size() > most_records / 2 && !rows.back().mark.empty())
        rows.pop_back();  // Of a long run of comments only the last can be a header.
      rows.push_back(row);
      if (row.mark.empty() && std::any_of(row.cells.begin(), row.cells.end(), reads_as_number))
        extents.push_back(row.extent);
    }
    std::sort(extents.begin(), extents.end());
    std::ptrdiff_t most = 0;
    for (auto run = extents.begin(); run != extents.end();) {
      const auto next = std::upper_bound(run, extents.end(), *run);
      if (next - run >= most) most = next - run, width = *run;
      run = next;
    }
  }

  static Sample best_of(std::string_view text, const TableOptions& options) {
    if (options.delimiter) return {text, *options.delimiter, options};
    // Spreadsheets take this line, and some programs write it for them.
    if (text.starts_with("sep=") && text.find_first_of("\r\n") == 5) {
      TableOptions below = options;
      below.skip_lines = (std::max)(below.skip_lines, std::size_t{1});
      return {text, text[4], below};
    }
    // Ties go to the earlier. A comma comes late, as it also serves as a decimal mark.
    std::vector<Sample> candidates;
    for (const char mark : {'\t', ';', '|', ',', ' '}) {
      if (mark != ' ' || !candidates[0].needs_its_tabs())
        candidates.emplace_back(text, mark, options);
    }
    Sample* best = &candidates[candidates.back().delimiter == ' ' ? 3 : 0];
    Merit best_merit{};
    for (Sample& candidate : candidates) {
      const Merit merit = candidate.merit();
      if (merit > best_merit) best = &candidate, best_merit = merit;
    }
    return std::move(*best);
  }

 private:
  // How many rows agree on a width and hold numbers, and then the share of their cells that do.
  using Merit = std::pair<std::size_t, double>;

  Merit merit() const {
    std::size_t agreeing = 0;
    std::size_t numbers = 0;
    std::size_t filled = 0;
    for (const Record& row : rows) {
      if (!row.mark.empty() || row.cells.size() < 2) continue;
      const bool ends_in_delimiter =
          (delimiter == ';' || delimiter == '|') && row.cells.size() > width;
      if (width == 1 ? !ends_in_delimiter : row.extent != width && row.cells.size() < width)
        continue;
      if (delimiter == ' ' && row.extent != width) continue;
      ++agreeing;
      for (const std::string_view cell : row.cells) {
        numbers += reads_as_number(cell) ? 1 : 0;
        filled += cell.empty() ? 0 : 1;
      }
    }
    if (numbers == 0) return {};
    return {agreeing, static_cast<double>(numbers) / static_cast<double>(filled)};
  }

  // Taking tabs for spaces would close up an empty cell, or split a number such as 1 234.
  bool needs_its_tabs() const {
    for (const Record& row : rows) {
      for (std::size_t i = 0; row.mark.empty() && row.extent > 1 && i < row.extent; ++i) {
        const std::string_view cell = row.cells[i];
        if (cell.empty() ? width > 1 : is_grouped(cell.substr(0, cell.find_first_of(".,")), ' '))
          return true;
      }
    }
    return false;
  }
};

// A title may repeat a column's name, but then another line with words follows.
bool has_only_that_name(const auto& rows, auto named) {
  const auto name = std::find_if(rows.begin(), rows.end(), named);
  return name != rows.end() && name + 1 != rows.end() && !is_word(name[1].cells[0]);
}

// A single column with decimal commas has no delimiter, so any other stands in for one.
FG_LAZY Sample<> sample_of(std::string_view text, const TableOptions& options) {
  if (options.decimal.value_or('.') != '.' && options.decimal != ',')
    fail("load_table's .decimal must be '.' or ','");
  Sample<> sample = Sample<>::best_of(text, options);
  if (options.delimiter || sample.delimiter != ',' || sample.width > 2) return sample;
  const auto named = [&](const Record& row) {
    return row.cells.size() == 1 && options.columns.size() == 1 &&
           lower_case(row.cells[0]) == lower_case(options.columns[0]);
  };
  const auto quoted = [](const Record& row) { return row.quoted > 0 && row.cells.size() > 1; };
  const std::vector<Record>& rows = sample.rows;
  const bool one_column =
      (options.decimal == ',' && std::none_of(rows.begin(), rows.end(), quoted)) ||
      (sample.width == 2 && has_only_that_name(rows, named));
  return one_column ? Sample<>(text, ';', options) : sample;
}

}  // namespace fg::detail
