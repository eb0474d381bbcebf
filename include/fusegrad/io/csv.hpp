// Reads a table from delimited text. What could be misread is refused, with its line and column.
#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusegrad/core/table.hpp"
#include "fusegrad/io/elements.hpp"
#include "fusegrad/io/header.hpp"

namespace fg::detail {

// The position of the zero byte in a UTF-16 file's ASCII characters, if it is one.
inline std::optional<std::size_t> utf16_high_byte(std::string_view start) {
  if (start.starts_with("\xFF\xFE")) return 1;
  if (start.starts_with("\xFE\xFF")) return 0;
  if (start.size() < 4 || (start[0] == 0) == (start[1] == 0)) return {};
  const std::size_t high = start[0] == 0 ? 0 : 1;
  if (start[2 + high] != 0 || start[3 - high] == 0) return {};
  return high;
}

inline void check_is_text(const std::string& path, std::string_view text) {
  if (text.starts_with("PK\3\4"))
    fail(path, ": it is a zip archive, such as .xlsx or .npz; save the table as CSV or .npy");
  const std::size_t zero = text.find('\0');
  if (zero == text.npos) return;
  fail(path, ", line ", 1 + std::count(text.begin(), text.begin() + zero, '\n'),
       ": neither text nor .npy: it holds binary data");
}

inline std::string decoded_text(const std::string& path, std::string bytes) {
  if (const auto high = utf16_high_byte(bytes)) {
    if (bytes.size() % 2 != 0) fail(path, ": the UTF-16 text ends within a character");
    bytes = utf8_of_units(bytes.size() / 2, [&](std::size_t i) {
      return static_cast<std::uint32_t>(unsigned_at(&bytes[2 * i], 2, *high == 0));
    });
  }
  check_is_text(path, bytes);
  std::size_t marks = 0;  // Converting a file can add a second.
  while (std::string_view(bytes).substr(marks).starts_with("\xEF\xBB\xBF")) marks += 3;
  bytes.erase(0, marks);
  if (bytes.ends_with('\x1A')) bytes.pop_back();  // DOS's end of file
  return is_utf8(bytes) ? std::move(bytes) : utf8_of_windows_1252(bytes);
}

// Blank lines do not count.
inline std::string_view without_last_lines(std::string_view text, std::size_t count) {
  for (; count > 0 && !text.empty(); --count) {
    text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
    text = text.substr(0, text.find_last_of("\r\n") + 1);
  }
  return text;
}

template <class T>
class CsvReader {
 public:
  CsvReader(const std::string& path, std::string_view text, const TableOptions& options)
      : path_(path),
        options_(options),
        sample_(sample_of(without_last_lines(text, options.skip_footer.value_or(0)), options)),
        head_(path, sample_, options) {
    for (const std::size_t column : head_.chosen) needed_ = (std::max)(needed_, column + 1);
  }

  BasicTable<T> table() {
    std::vector<T> values;
    const std::size_t most_rows = options_.max_rows.value_or(SIZE_MAX);
    std::size_t seen = 0;
    std::size_t rows = 0;
    while (rows < most_rows && sample_.records.next(row_)) {
      if (!row_.mark.empty()) {
        check_comment();
        continue;
      }
      if (seen == 0 && options_.skip_rows > 0 && !options_.units && may_be_units())
        refuse(here(0),
               "cannot tell whether .skip_rows counts this row; give .units = true, and count from "
               "below it");
      if (seen++ < options_.skip_rows && row_.fault == nullptr) continue;
      check_width();
      for (const std::size_t column : head_.chosen) values.push_back(number_in(column));
      last_.start = row_.start, last_.line = row_.line, last_.extent = row_.extent;
      ++rows;
    }
    check_rows_are_left(path_, options_.skip_rows, seen);
    if (rows < most_rows) check_not_a_total();
    check_marks();
    std::vector<std::string> names;
    for (const std::size_t column : head_.chosen) {
      if (!head_.names.empty()) names.push_back(name_of(column));
    }
    return {rows, head_.chosen.size(), std::move(values), std::move(names)};
  }

 private:
  struct Place {
    std::size_t line = 0;  // 0 for none
    std::size_t column = 0;
    std::string_view cell;
  };

  // The first cell with a mark, and whether any shows that it separates no thousands.
  struct MarkUse {
    Place first;
    bool is_decimal = false;
  };

  // A single column with decimal commas has no delimiter, so any other stands in for one.
  static Sample<> sample_of(std::string_view text, const TableOptions& options) {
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

  // A title may repeat a column's name, but then another line with words follows.
  static bool has_only_that_name(const std::vector<Record>& rows, auto named) {
    const auto name = std::find_if(rows.begin(), rows.end(), named);
    return name != rows.end() && name + 1 != rows.end() && !is_word(name[1].cells[0]);
  }

  std::string name_of(std::size_t column) const {
    return column < head_.names.size() ? head_.names[column] : "";
  }

  Place here(std::size_t column) const { return {row_.line, column, row_.cells[column]}; }

  template <class... Parts>
  [[noreturn]] void refuse(const Place& at, const Parts&... parts) const {
    const std::string name = name_of(at.column);
    fail(path_, ", line ", at.line, ", column ", at.column + 1,
         name.empty() ? "" : " (" + excerpt(name) + ")", ": ", parts...);
  }

  bool may_be_units() const {
    return last_.line == 0 && !head_.names.empty() && head_.width > 1 && row_.extent > 0 &&
           std::none_of(row_.cells.begin(), row_.cells.end(), reads_as_number);
  }

  bool has_its_width() const {
    return row_.cells.size() >= (std::max)(head_.width, needed_) && row_.extent <= head_.width;
  }

  // Cells beyond the header may have shifted those that are wanted by name, and so may an empty
  // cell among spaces.
  bool has_wanted_cells() const {
    if (sample_.delimiter == ' ' && !options_.delimiter) return false;
    const bool is_cut_off = sample_.records.ends_within_line() && row_.cells.size() == needed_ &&
                            needed_ < last_.extent;
    return row_.cells.size() >= needed_ && !is_cut_off &&
           (row_.extent <= head_.width || !options_.positions.empty());
  }

  void check_width() const {
    if (row_.fault != nullptr) fail(path_, ", line ", row_.line, ": ", row_.fault);
    if (has_its_width() || has_wanted_cells()) return;
    fail(path_, ", line ", row_.line, ": ", row_.extent, row_.extent == 1 ? " cell" : " cells",
         ", but the ", head_.names.empty() ? "first line" : "header", " has ", head_.width,
         head_.width == 1 && sample_.delimiter == ',' ? "; for decimal commas, give .decimal = ','"
                                                      : "");
  }

  // It may be a row with a name such as #12 in a column that is not read, or with a spreadsheet's
  // error in another language, such as #NV.
  void check_comment() const {
    if (row_.fault != nullptr) check_width();
    const bool is_like_rows = has_wanted_cells() && row_.extent == sample_.width;
    if (options_.comments || !(has_its_width() || is_like_rows)) return;
    const std::string_view first = row_.cells[0];
    const bool is_error =
        row_.mark == "#" && row_.mark.end() == first.begin() && !first.empty() &&
        first.find_first_not_of(head_.width > 1 ? "ABCDEFGHIJKLMNOPQRSTUVWXYZ_/#"
                                                : "ABCDEFGHIJKLMNOPQRSTUVWXYZ_/") == first.npos;
    for (const std::size_t column : head_.chosen) {
      const std::string_view cell = row_.cells[column];
      if (column == 0 ? !is_error : !reads_as_number(cell) && !cell.starts_with('#')) return;
    }
    refuse(here(0), "cannot tell whether this line is a comment or data; give .comments");
  }

  // Its label is noticed anyway in a column that is read.
  void check_not_a_total() {
    if (options_.skip_footer || head_.chosen.size() == head_.width) return;
    sample_.records.go_to(last_);
    sample_.records.next(row_);
    for (std::size_t column = 0; column < row_.extent; ++column) {
      const std::string_view cell = row_.cells[column];
      const std::string label = lower_case(cell.substr(0, cell.find(':')));
      for (const char* word : {"total", "totals", "grand total", "sum", "mean", "average"}) {
        if (label != word) continue;
        refuse(here(column), "cannot tell whether the row ", excerpt(cell),
               " is data; give .skip_footer = 1 or 0");
      }
    }
  }

  T number_in(std::size_t column) {
    const std::string_view cell = row_.cells[column];
    std::optional<double> value = options_.decimal == ',' ? std::nullopt : parse_number<T>(cell);
    char mark = '.';
    if (!value && options_.gaps_as_nan && is_gap(cell)) return std::numeric_limits<T>::quiet_NaN();
    if (!value) {
      mark = options_.decimal.value_or(cell.rfind(',') + 1 > cell.rfind('.') + 1 ? ',' : '.');
      respell(spelling_, cell, mark);
      value = parse_number<T>(spelling_);
    }
    if (!value || !is_finite_bits(*value) || (sizeof(T) == 4 && overflows_float(*value)))
      refuse_cell(column, value.has_value());
    if (!options_.decimal && !(mark == '.' ? points_ : commas_).is_decimal) note_mark(column, mark);
    return static_cast<T>(*value);
  }

  void note_mark(std::size_t column, char mark) {
    const std::string_view cell = row_.cells[column];
    if (cell.find(mark) == cell.npos) return;
    MarkUse& use = mark == '.' ? points_ : commas_;
    if (use.first.line == 0) use.first = here(column);
    use.is_decimal = !is_grouped(cell, mark);
  }

  void check_marks() const {
    const Place& point = points_.first;
    const Place& comma = commas_.first;
    if (point.line != 0 && comma.line != 0) {
      const bool comma_is_later =
          std::pair(comma.line, comma.column) > std::pair(point.line, point.column);
      const Place& later = comma_is_later ? comma : point;
      const Place& earlier = comma_is_later ? point : comma;
      refuse(later, excerpt(later.cell), " has another mark than ", excerpt(earlier.cell),
             " in line ", earlier.line, "; if one of them separates thousands, give .decimal");
    }
    if (comma.line != 0 && !commas_.is_decimal) refuse_doubt(comma);
    // Semicolons are written where a point separates thousands.
    if (point.line != 0 && !points_.is_decimal && sample_.delimiter == ';') refuse_doubt(point);
  }

  [[noreturn]] void refuse_doubt(const Place& at) const {
    refuse(at, "in ", excerpt(at.cell),
           " a mark may separate thousands; give .decimal = '.' or ','");
  }

  [[noreturn]] void refuse_cell(std::size_t column, bool is_number) const {
    const Place at = here(column);
    if (at.cell.empty())
      refuse(
          at,
          "the cell is empty; fill it, leave the column out with .columns, or give .gaps_as_nan");
    if (is_gap(at.cell))
      refuse(at, excerpt(at.cell), " is not a number; to read it as NaN, give .gaps_as_nan");
    if (is_number)
      refuse(at, excerpt(at.cell), sizeof(T) == 4 ? " is too large for float" : " is too large");
    if (!options_.decimal && reads_as_number(at.cell)) refuse_doubt(at);
    refuse(at, excerpt(at.cell), " is not a number",
           may_be_units() ? "; a row of units below the header needs .units = true" : "");
  }

  const std::string& path_;
  const TableOptions& options_;
  Sample<> sample_;
  TableHead<> head_;
  std::size_t needed_ = 0;  // the cells up to the last that is chosen
  Record row_;
  Record last_;  // where the last row of data starts
  std::string spelling_;
  MarkUse points_, commas_;
};

}  // namespace fg::detail
