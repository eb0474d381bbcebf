// Finds where a text table's names and its data begin. A row that may be data is never passed over.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusegrad/base/error.hpp"
#include "fusegrad/toolboxes/io/table/csv.hpp"
#include "fusegrad/toolboxes/io/table/guess/delimiter.hpp"
#include "fusegrad/toolboxes/io/unicode.hpp"

namespace fg::detail {

FG_LAZY class TableHead : public CsvLayout {
 public:
  // Leaves the sample's records at the first row of data.
  TableHead(const std::string& path, Sample<>& sample, const TableOptions& options)
      : path_(path), sample_(sample), rows_(sample.rows), options_(options) {
    if (rows_.empty()) fail(path_, ": the file is empty");
    const Record* header = options.header == false   ? nullptr
                           : options.columns.empty() ? find_header()
                                                     : find_named_header();
    const Record* data = header != nullptr ? data_below(header) : data_without_header();
    if (header != nullptr) names = names_in(*header), check_titles_above(header);
    width = header != nullptr ? names.size() : width_from(*data);
    options.positions.empty() ? choose_columns() : choose_positions(*data);
    // The reader decides whether the comments before the data are comments indeed.
    while (data - (header != nullptr ? header + 1 : rows_.data()) > 0 && !data[-1].mark.empty())
      --data;
    sample.records.go_to(*data);
    if (options.gaps_as_nan) {
      if (!units_are_empty_) sample.records.go_to_gap_before(*data);
      sample.records.keep_empty_rows(sample.delimiter == ' ' ? width : (width > 1 ? 2 : 1));
    }
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Record& row, const Parts&... parts) const {
    if (row.fault != nullptr) fail(path_, ", line ", row.line, ": ", row.fault);
    fail(path_, ", line ", row.line, ": ", parts...);
  }

  const Record* end() const { return rows_.data() + rows_.size(); }

  // The first row from here on that is no comment and passes the test, or end().
  const Record* first_from(const Record* from, auto test) const {
    while (from != end() && !(from->mark.empty() && test(*from))) ++from;
    return from;
  }
  const Record* first_from(const Record* from) const {
    return first_from(from, [](const Record& /*row*/) { return true; });
  }

  static bool any_cell(const Record& row, auto test) {
    // std::any_of is unrolled, and would compile each test seven times.
    for (const std::string_view cell : row.cells) {
      if (!cell.empty() && test(cell)) return true;
    }
    return false;
  }
  static bool all_cells(const Record& row, auto test) {
    return !any_cell(row, [&](std::string_view cell) { return !test(cell); });
  }
  bool is_full(const Record& row) const { return row.extent >= sample_.width; }

  // Above it is the header, or a title.
  const Record* first_plain_row() const {
    const Record* row = first_from(rows_.data(), [&](const Record& each) {
      return is_full(each) && !any_cell(each, is_word) && any_cell(each, reads_as_number);
    });
    if (row != end()) return row;
    return first_from(rows_.data(), [&](const Record& each) {
      return is_full(each) && any_cell(each, reads_as_number) && all_data_from(&each);
    });
  }

  bool all_data_from(const Record* row) const {
    const Record* next = first_from(row + 1);
    return next == end() || any_cell(*next, reads_as_number);
  }

  // A number with a unit, such as 12kg, may be data.
  static bool holds_names(const Record& row) {
    return all_cells(row, is_word) &&
           any_cell(row, [](std::string_view cell) { return !is_digit(cell[0]); });
  }

  static bool holds_units(const Record& row) {
    const auto in_brackets = [](std::string_view cell) {
      return (cell.starts_with('[') && cell.ends_with(']')) ||
             (cell.starts_with('(') && cell.ends_with(')'));
    };
    return all_cells(row, in_brackets) && any_cell(row, [](std::string_view cell) {
             return std::none_of(cell.begin(), cell.end(), is_digit);
           });
  }

  const Record* find_header() const {
    const Record* const data = first_plain_row();
    std::vector<const Record*> candidates;
    for (const Record* row = first_from(rows_.data()); row < data; row = first_from(row + 1)) {
      if (is_full(*row) && holds_names(*row) && (candidates.empty() || !holds_units(*row)))
        candidates.push_back(row);
    }
    if (options_.units && !candidates.empty() && first_from(candidates.back() + 1) == data) {
      // The last words are the units, so the names above them may be anything.
      const Record* units = candidates.back();
      const bool has_names = units != rows_.data() && is_full(units[-1]);
      if (has_names && units[-1].mark.empty() && !holds_names(units[-1])) return units - 1;
      if (candidates.size() > 1) candidates.pop_back();
    }
    if (candidates.empty()) return header_without_words(data);
    const Record* header = candidates.back();
    const Record* above = candidates.size() > 1 ? candidates.end()[-2] : nullptr;
    if (above != nullptr && first_from(above + 1) == header && !header->after_gap &&
        above->extent == header->extent) {
      refuse(*above, "cannot tell whether this line or line ", header->line,
             " is the header, as neither has numbers; give .columns, .skip_lines or .units");
    }
    return header;
  }

  const Record* header_without_words(const Record* data) const {
    const Record* first = first_from(rows_.data(), [&](const Record& row) { return is_full(row); });
    if (first == end()) return nullptr;
    if (options_.header == true) return first;
    const Record* second = first_from(first + 1);
    if (options_.units && second != end() && is_above_numbers(second)) return first;
    const bool decimals_follow = second != end() && all_cells(*second, [](std::string_view cell) {
                                   return cell.find('.') != cell.npos;
                                 });
    if (decimals_follow && first->quoted == first->extent && second->quoted == 0) return first;
    if ((any_cell(*first, is_word) && first < data) || has_default_names(*first, second)) {
      refuse(*first, "cannot tell whether this line is a header or data; give .header or .columns");
    }
    // numpy.savetxt writes its header as a comment.
    const Record* above = first == rows_.data() ? first : first - 1;
    const bool named =
        !above->mark.empty() && above->extent == width_from(*first) && holds_names(*above);
    return named ? above : nullptr;
  }

  // pandas names its columns 0, 1, ... by default, and leaves its index unnamed.
  bool has_default_names(const Record& row, const Record* next) const {
    const std::size_t unnamed = row.cells[0].empty() ? 1 : 0;
    for (std::size_t i = unnamed; i < row.extent; ++i) {
      if (row.cells[i] != std::to_string(i - unnamed)) return false;
    }
    // Beside a column that always has decimals, a whole number stands out.
    for (std::size_t i = unnamed; next != end() && i < row.extent; ++i) {
      const auto is_whole = [&](const Record& below) {
        return i >= below.extent || below.cells[i].find_first_of(".,eE") == std::string_view::npos;
      };
      if (first_from(next, is_whole) == end()) return true;
    }
    return false;
  }

  // The row with the most of the wanted names. A comment serves only if no other row does.
  const Record* find_named_header() const {
    std::vector<std::string> wanted;
    for (const std::string& name : options_.columns) wanted.push_back(lower_case(trimmed(name)));
    std::sort(wanted.begin(), wanted.end());
    const Record* const data = first_plain_row();
    const Record* const last = data == end() ? data : data + 1;  // Names may be numbers.
    const Record* best = nullptr;
    std::size_t best_score = 0;
    for (const Record* row = rows_.data(); row != last; ++row) {
      std::size_t found = 0;
      for (const std::string& name : names_in(*row))
        found += std::binary_search(wanted.begin(), wanted.end(), lower_case(name)) ? 1 : 0;
      if (found == 0) continue;
      const Record* next = first_from(row + 1);
      if (found >= wanted.size() && row->mark.empty() && row->extent > 1 && next != end() &&
          next->extent == row->extent && any_cell(*next, reads_as_number)) {
        return row;
      }
      const std::size_t score = 4 * (std::min)(found, wanted.size()) + (is_full(*row) ? 2 : 0) +
                                (row->mark.empty() ? 1 : 0);
      if (score > best_score) best = row, best_score = score;
    }
    return best != nullptr ? best : find_header();
  }

  std::vector<std::string> names_in(const Record& row) const {
    std::vector<std::string> all;
    for (std::size_t column = 0; column < row.extent; ++column) {
      const std::string_view cell = row.cells[column];
      std::string& name = all.emplace_back();
      for (std::size_t i = 0; i < cell.size(); ++i) {
        name += cell[i];
        if (cell.substr(i).starts_with("\"\"")) ++i;
      }
      if (name.starts_with(text_mark) && needs_text_mark(name)) name.erase(0, text_mark.size());
    }
    // In "#,u,y" and "%RH,T" the mark belongs to the first name.
    if (!row.mark.empty() &&
        (all[0].empty() || (row.mark == "%" && row.mark.end() == row.cells[0].begin())))
      all[0].insert(0, row.mark);
    return all;
  }

  // Whether it has no numbers, or a word where the next row has a number.
  bool is_above_numbers(const Record* row) const {
    const Record* next = first_from(row + 1);
    for (std::size_t i = 0; next != end() && i < row->extent && i < next->extent; ++i) {
      if (is_word(row->cells[i]) && reads_as_number(next->cells[i])) return true;
    }
    return !any_cell(*row, reads_as_number);
  }

  const Record* data_below(const Record* header) {
    const Record* data = first_from(header + 1);
    if (data != end() && (holds_units(*data) || (options_.units && is_above_numbers(data)))) {
      data = first_from(data + 1);
    } else if (data != end() && options_.units) {
      // Units may be an empty row, or look like a comment, as % does.
      units_are_empty_ = data == header + 1;
      if (units_are_empty_ && !data->after_gap) {
        refuse(*data, "this looks like data, and not like units; leave .units out, and to pass ",
               "over it all the same, give .skip_rows = 1");
      }
    }
    if (data == end()) refuse(*header, "the file has a header but no rows");
    return data;
  }

  // A lone number may be a title, such as a year or a count of rows.
  void check_titles_above(const Record* header) const {
    bool has_number = false;
    for (const Record* row = first_from(rows_.data()); row < header; row = first_from(row + 1)) {
      if (is_word(row->cells[0]) || !any_cell(*row, reads_as_number)) continue;
      if (row->cells.size() == 1 && !std::exchange(has_number, true)) continue;
      refuse(*row, "this looks like data, but line ", header->line, " like the header; ",
             "to start there, give .skip_lines = ", header->line - 1);
    }
  }

  // A title is narrower than the table, and starts with a word.
  const Record* data_without_header() const {
    const Record* data = first_from(rows_.data(), [&](const Record& row) {
      return options_.header == false || is_full(row) || !is_word(row.cells[0]);
    });
    if (data == end()) fail(path_, ": the file has no rows of numbers");
    const Record* above = data == rows_.data() ? nullptr : data - 1;
    const bool adjoins = above != nullptr && above->mark.empty() && !data->after_gap;
    if (adjoins && above->extent > 1) {
      refuse(*above, above->extent, " names stand above rows of ", sample_.width,
             " cells; if they are a title, give .skip_lines");
    }
    check_not_one_column(data, above != nullptr && above->mark.empty() && above->extent == 1);
    return data;
  }

  // 1,5 and 1 234 are two numbers or one. A single name above them suggests one, as do the
  // spellings 1,05 and -0,5.
  void check_not_one_column(const Record* data, bool has_one_name) const {
    const char mark = sample_.delimiter;
    if ((mark != ',' && mark != ' ') || sample_.width != 2 || options_.delimiter) return;
    bool suggested = has_one_name;
    Records<> records = sample_.records;
    records.go_to(*data);
    for (Record row; records.next(row);) {
      if (row.cells.size() == 1 || !row.mark.empty()) continue;
      if (row.cells.size() > 2 || row.quoted > 0) return;
      const std::string_view whole(row.cells[0].begin(), row.cells[1].end());
      if (mark == ',' ? !reads_as_number(whole) || whole.rfind('.') + 1 > whole.rfind(',') + 1
                      : !is_grouped(whole.substr(0, whole.find_first_of(".,")), ' ')) {
        return;
      }
      suggested =
          suggested || row.cells[0] == "-0" || (row.cells[1].size() > 1 && row.cells[1][0] == '0');
    }
    if (!suggested) return;
    if (mark == ' ')
      refuse(*data,
             "cannot tell whether the space separates thousands; if not, give .delimiter = ' '");
    refuse(*data, "cannot tell whether the comma is a delimiter or a decimal mark; ",
           "give .delimiter = ',' or .decimal = ','");
  }

  // Columns that are empty throughout, as after a trailing delimiter, do not count.
  std::size_t width_from(const Record& first) const {
    std::size_t widest = 0;
    for (const Record* row = &first; row != end(); row = first_from(row + 1)) {
      if (row->cells.size() == first.cells.size()) widest = (std::max)(widest, row->extent);
    }
    return widest;
  }

  void choose_positions(const Record& first) {
    chosen = options_.positions;
    for (const std::size_t position : chosen)
      check_position(path_, position, (std::max)(width, first.cells.size()));
  }

  void choose_columns() {
    for (std::size_t i = 0; options_.columns.empty() && i < width; ++i) chosen.push_back(i);
    if (options_.columns.empty()) return;
    std::vector<std::pair<std::string, std::size_t>> index;
    for (const std::string& name : names) index.emplace_back(lower_case(name), index.size());
    std::sort(index.begin(), index.end());
    for (const std::string& wanted : options_.columns) {
      const std::string lower = lower_case(trimmed(wanted));
      std::vector<std::size_t> alike, exact;
      for (auto at = std::lower_bound(index.begin(), index.end(), std::pair(lower, std::size_t{0}));
           at != index.end() && at->first == lower; ++at) {
        (names[at->second] == trimmed(wanted) ? exact : alike).push_back(at->second);
      }
      const std::vector<std::size_t>& found = exact.empty() ? alike : exact;
      if (found.size() > 1) fail(path_, ": ", found.size(), " columns are named \"", wanted, "\"");
      if (found.empty()) {
        fail(path_, ": no column is named \"", wanted, "\"; ",
             names.empty() ? "the file has no header" : "the header has ",
             listed(names, [](const std::string& name) { return excerpt(name); }));
      }
      chosen.push_back(found[0]);
    }
  }

  const std::string& path_;
  const Sample<>& sample_;
  const std::vector<Record>& rows_;
  const TableOptions& options_;
  bool units_are_empty_ = false;
};

}  // namespace fg::detail
