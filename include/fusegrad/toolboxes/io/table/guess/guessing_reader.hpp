// The front of the CSV reader. It guesses what the options leave open, and refuses what could be
// read in two ways. A new form of file gets an option, and no more guessing.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "fusegrad/toolboxes/io/table/guess/header.hpp"

namespace fg::detail {

// Blank lines do not count.
inline std::string_view without_last_lines(std::string_view text, std::size_t count) {
  for (; count > 0 && !text.empty(); --count) {
    text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
    text = text.substr(0, text.find_last_of("\r\n") + 1);
  }
  return text;
}

template <class T>
class GuessingReader {
 public:
  GuessingReader(const std::string& path, std::string_view text, const TableOptions& options)
      : options_(options),
        sample_(sample_of(without_last_lines(text, options.skip_footer.value_or(0)), options)),
        head_(path, sample_, options),
        reader_(path, sample_.records, head_, options) {}

  BasicTable<T> table() {
    BasicTable<T> all = reader_.table(*this);
    if (all.rows() != options_.max_rows) check_not_a_total();
    check_marks();
    reader_.check_resolution();
    return all;
  }

  // It may be a row with a name such as #12 in a column that is not read, or with a spreadsheet's
  // error in another language, such as #NV.
  void check_comment() const {
    const bool is_like_rows = reader_.has_wanted_cells() && row_.extent == sample_.width;
    if (options_.comments || !(reader_.has_its_width() || is_like_rows)) return;
    const std::string_view first = row_.cells[0];
    const bool is_error =
        row_.mark == "#" && row_.mark.end() == first.begin() && !first.empty() &&
        first.find_first_not_of(head_.width > 1 ? "ABCDEFGHIJKLMNOPQRSTUVWXYZ_/#"
                                                : "ABCDEFGHIJKLMNOPQRSTUVWXYZ_/") == first.npos;
    for (const std::size_t column : head_.chosen) {
      const std::string_view cell = row_.cells[column];
      if (column == 0 ? !is_error : !reads_as_number(cell) && !cell.starts_with('#')) return;
    }
    reader_.refuse(reader_.here(0),
                   "cannot tell whether this line is a comment or data; give .comments");
  }

  void check_skipped() const {
    if (options_.units || !may_be_units()) return;
    reader_.refuse(reader_.here(0),
                   "cannot tell whether .skip_rows counts this row; give .units = true, and count "
                   "from below it");
  }

  char decimal_of(std::string_view cell) const {
    return options_.decimal.value_or(cell.rfind(',') + 1 > cell.rfind('.') + 1 ? ',' : '.');
  }

  void note(std::size_t column, char mark) {
    MarkUse& use = mark == '.' ? points_ : commas_;
    if (options_.decimal || use.is_decimal) return;
    const std::string_view cell = row_.cells[column];
    if (cell.find(mark) == cell.npos) return;
    if (use.first.line == 0) use.first = reader_.here(column);
    use.is_decimal = !is_grouped(cell, mark);
  }

  void explain(std::size_t column) const {
    const CellPlace at = reader_.here(column);
    if (!options_.decimal && reads_as_number(at.cell)) refuse_doubt(at);
    if (may_be_units())
      reader_.refuse(at, excerpt(at.cell),
                     " is not a number; a row of units below the header needs .units = true");
  }

 private:
  // The first cell with a mark, and whether any shows that it separates no thousands.
  struct MarkUse {
    CellPlace first;
    bool is_decimal = false;
  };

  bool may_be_units() const {
    return reader_.last.line == 0 && !head_.names.empty() && head_.width > 1 && row_.extent > 0 &&
           std::none_of(row_.cells.begin(), row_.cells.end(), reads_as_number);
  }

  // Its label is noticed anyway in a column that is read.
  void check_not_a_total() {
    if (options_.skip_footer || head_.chosen.size() == head_.width) return;
    sample_.records.go_to(reader_.last);
    sample_.records.next(row_);
    for (std::size_t column = 0; column < row_.extent; ++column) {
      const std::string_view cell = row_.cells[column];
      const std::string label = lower_case(cell.substr(0, cell.find(':')));
      for (const char* word : {"total", "totals", "grand total", "sum", "mean", "average"}) {
        if (label != word) continue;
        reader_.refuse(reader_.here(column), "cannot tell whether the row ", excerpt(cell),
                       " is data; give .skip_footer = 1 or 0");
      }
    }
  }

  void check_marks() const {
    const CellPlace& point = points_.first;
    const CellPlace& comma = commas_.first;
    if (point.line != 0 && comma.line != 0) {
      const bool comma_is_later =
          std::pair(comma.line, comma.column) > std::pair(point.line, point.column);
      const CellPlace& later = comma_is_later ? comma : point;
      const CellPlace& earlier = comma_is_later ? point : comma;
      reader_.refuse(later, excerpt(later.cell), " has another mark than ", excerpt(earlier.cell),
                     " in line ", earlier.line,
                     "; if one of them separates thousands, give .decimal");
    }
    if (comma.line != 0 && !commas_.is_decimal) refuse_doubt(comma);
    // Semicolons are written where a point separates thousands.
    if (point.line != 0 && !points_.is_decimal && sample_.delimiter == ';') refuse_doubt(point);
  }

  [[noreturn]] void refuse_doubt(const CellPlace& at) const {
    reader_.refuse(at, "in ", excerpt(at.cell),
                   " a mark may separate thousands; give .decimal = '.' or ','");
  }

  const TableOptions& options_;
  Sample<> sample_;
  TableHead<> head_;
  CsvReader<T> reader_;
  Record& row_ = reader_.row;
  MarkUse points_, commas_;
};

}  // namespace fg::detail
