// Reads the rows of delimited text whose layout is known. It guesses nothing, and refuses what does
// not fit, with its line and column.
#pragma once

#include <algorithm>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusegrad/base/table.hpp"
#include "fusegrad/toolboxes/io/table/cells.hpp"
#include "fusegrad/toolboxes/io/table/float_resolution.hpp"
#include "fusegrad/toolboxes/io/table/options.hpp"
#include "fusegrad/toolboxes/io/table/records.hpp"

namespace fg::detail {

struct CsvLayout {
  std::vector<std::string> names;  // of all columns, or none
  std::vector<std::size_t> chosen;
  std::size_t width = 0;
};

struct CellPlace {
  std::size_t line = 0;  // 0 for none
  std::size_t column = 0;
  std::string_view cell;
};

// Front stands between the text and this reader, and sees each row and cell before it does:
//
//   check_comment(), check_skipped()   may refuse a row that is about to be passed over;
//   decimal_of(cell), note(column, mark)   give a cell's decimal mark, and learn that it was read;
//   explain(column)                    may refuse a cell that is no number, in its own words.
template <class T>
class CsvReader {
 public:
  Record row;
  Record last;  // where the last row of data starts

  // `records` stands at the first row of data.
  CsvReader(const std::string& path, Records<>& records, const CsvLayout& layout,
            const TableOptions& options)
      : path_(path), records_(records), layout_(layout), options_(options) {
    for (const std::size_t column : layout.chosen) needed_ = (std::max)(needed_, column + 1);
    if constexpr (is_float) resolutions_.resize(layout.chosen.size());
  }

  BasicTable<T> table(auto& front) {
    std::vector<T> values;
    std::size_t seen = 0;
    std::size_t rows = 0;
    while (rows < options_.max_rows.value_or(SIZE_MAX) && records_.next(row)) {
      if (row.fault != nullptr) fail(path_, ", line ", row.line, ": ", row.fault);
      if (!row.mark.empty()) {
        front.check_comment();
      } else if (seen++ < options_.skip_rows) {
        if (seen == 1) front.check_skipped();
      } else {
        check_width();
        for (std::size_t i = 0; i < layout_.chosen.size(); ++i)
          values.push_back(chosen_number(i, front));
        last.start = row.start, last.line = row.line, last.extent = row.extent;
        ++rows;
      }
    }
    check_rows_are_left(path_, options_.skip_rows, seen);

    std::vector<std::string> names;
    for (const std::size_t column : layout_.chosen) {
      if (!layout_.names.empty()) names.push_back(name_of(column));
    }
    return {rows, layout_.chosen.size(), std::move(values), std::move(names)};
  }

  // For when the front has found nothing wrong with the table.
  void check_resolution() const {
    for (std::size_t i = 0; i < resolutions_.size(); ++i) {
      if (!resolutions_[i].is_lost()) continue;
      refuse({resolutions_[i].first_merged(), layout_.chosen[i], {}},
             FloatResolution::complaint(choosing_option()));
    }
  }

  CellPlace here(std::size_t column) const { return {row.line, column, row.cells[column]}; }

  template <class... Parts>
  [[noreturn]] void refuse(const CellPlace& at, const Parts&... parts) const {
    const std::string name = name_of(at.column);
    fail(path_, ", line ", at.line, ", column ", at.column + 1,
         name.empty() ? "" : " (" + excerpt(name) + ")", ": ", parts...);
  }

  bool has_its_width() const {
    return row.cells.size() >= (std::max)(layout_.width, needed_) && row.extent <= layout_.width;
  }

  // Cells beyond the header may have shifted those that are wanted by name, and so may an empty
  // cell among spaces.
  bool has_wanted_cells() const {
    if (records_.delimiter() == ' ' && !options_.delimiter) return false;
    const bool is_cut_off =
        records_.ends_within_line() && row.cells.size() == needed_ && needed_ < last.extent;
    return row.cells.size() >= needed_ && !is_cut_off &&
           (row.extent <= layout_.width || !options_.positions.empty());
  }

 private:
  static constexpr bool is_float = sizeof(T) == 4;

  const char* choosing_option() const { return layout_.names.empty() ? ".positions" : ".columns"; }

  std::string name_of(std::size_t column) const {
    return column < layout_.names.size() ? layout_.names[column] : "";
  }

  void check_width() const {
    if (has_its_width() || has_wanted_cells()) return;
    const bool may_be_decimals = layout_.width == 1 && records_.delimiter() == ',';
    fail(path_, ", line ", row.line, ": ", row.extent, row.extent == 1 ? " cell" : " cells",
         ", but the ", layout_.names.empty() ? "first line" : "header", " has ", layout_.width,
         may_be_decimals ? "; for decimal commas, give .decimal = ','" : "");
  }

  T chosen_number(std::size_t choice, auto& front) {
    const std::size_t column = layout_.chosen[choice];
    std::string_view cell = row.cells[column];
    Parsed<T> found = options_.decimal == ',' ? Parsed<T>{} : parse_number<T>(cell);
    char mark = '.';
    if (!found.is_number) {
      if (options_.gaps_as_nan && is_gap(cell)) return std::numeric_limits<T>::quiet_NaN();
      mark = front.decimal_of(cell);
      respell(spelling_, cell, mark);
      cell = spelling_;
      found = parse_number<T>(cell);
    }
    if (!found.is_number || found.is_too_large) refuse_cell(column, found.is_number, front);
    front.note(column, mark);
    if constexpr (is_float) {
      FloatResolution& resolution = resolutions_[choice];
      if (resolution.needs(found.value))
        resolution.add(parse_number<double>(cell).value, found.value, row.line);
    }
    return found.value;
  }

  [[noreturn]] void refuse_cell(std::size_t column, bool is_number, const auto& front) const {
    const CellPlace at = here(column);
    if (at.cell.empty())
      refuse(
          at,
          "the cell is empty; fill it, leave the column out with .columns, or give .gaps_as_nan");
    if (is_gap(at.cell))
      refuse(at, excerpt(at.cell), " is not a number; to read it as NaN, give .gaps_as_nan");
    if (is_number)
      refuse(at, excerpt(at.cell), is_float ? " is too large for float" : " is too large");
    front.explain(column);
    refuse(at, excerpt(at.cell), " is not a number; correct it, or leave the column out with ",
           choosing_option());
  }

  const std::string& path_;
  Records<>& records_;
  const CsvLayout& layout_;
  const TableOptions& options_;
  std::size_t needed_ = 0;  // the cells up to the last that is chosen
  std::string spelling_;
  std::vector<FloatResolution> resolutions_;  // of the chosen columns, in a table of floats
};

}  // namespace fg::detail
