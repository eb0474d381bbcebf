// Cuts delimited text into records of cells.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/base/compiled.hpp"
#include "fusegrad/toolboxes/io/table/quoting.hpp"

namespace fg::detail {

inline constexpr std::size_t most_columns = 1'000'000;

constexpr std::string_view trimmed(std::string_view text) {
  constexpr std::string_view hard_space = "\xC2\xA0";
  for (;;) {
    if (text.starts_with(' ') || text.starts_with('\t')) {
      text.remove_prefix(1);
    } else if (text.ends_with(' ') || text.ends_with('\t')) {
      text.remove_suffix(1);
    } else if (text.starts_with(hard_space)) {
      text.remove_prefix(2);
    } else if (text.ends_with(hard_space)) {
      text.remove_suffix(2);
    } else {
      return text;
    }
  }
}

// The length of the mark that makes a line a comment, or 0.
constexpr std::size_t comment_mark(std::string_view line) {
  if (line.starts_with("//")) return 2;
  if (line.starts_with('%')) return 1;
  if (!line.starts_with('#') || line.starts_with("#N/A")) return 0;
  // A spreadsheet's other errors, such as #DIV/0! and #NAME?, are cells too.
  const std::size_t end = line.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ/0", 1);
  return end > 2 && end < line.size() && (line[end] == '!' || line[end] == '?') ? 0 : 1;
}

struct Record {
  std::vector<std::string_view> cells;  // without their outer quotes and spaces
  std::size_t extent = 0;               // the cells up to the last that is not empty
  std::size_t quoted = 0;               // how many were in quotes
  std::size_t start = 0;                // in the text
  std::size_t line = 0;                 // on which it begins, counted from 1
  std::size_t gap_start = 0;            // as these two, but with the empty rows before it
  std::size_t gap_line = 0;
  std::string_view mark;        // of a comment, whose cells are what follows it
  bool after_gap = false;       // an empty row comes before it
  const char* fault = nullptr;  // why the text cannot be read further
};

// Follows RFC 4180, with any line ends. The delimiter ' ' stands for any run of spaces and tabs.
FG_LAZY class Records {
 public:
  Records(std::string_view text, char delimiter, bool comments)
      : text_(text), delimiter_(delimiter), comments_(comments) {
    for (const char end : {delimiter, '\n', '\r', delimiter == ' ' ? '\t' : '\n'})
      ends_cell_[static_cast<unsigned char>(end)] = true;
  }

  char delimiter() const { return delimiter_; }
  std::size_t position() const { return at_; }
  bool ends_within_line() const {
    return at_ == text_.size() && !text_.ends_with('\n') && !text_.ends_with('\r');
  }
  void go_to(const Record& record) { at_ = record.start, line_ = record.line; }
  void go_to_gap_before(const Record& record) { at_ = record.gap_start, line_ = record.gap_line; }

  // From now on, empty rows of so many cells are records, but for those at the end.
  void keep_empty_rows(std::size_t cells) {
    cells_of_kept_row_ = cells;
    end_of_cells_ = text_.find_last_not_of(std::string(" \t\r\n") + delimiter_) + 1;
  }

  void skip_lines(std::size_t count) {
    for (; count > 0 && at_ < text_.size(); --count) {
      while (!at_line_end()) ++at_;
      end_line();
    }
  }

  // Passes over empty rows. Returns false at the end of the text.
  bool next(Record& record) {
    record.after_gap = false;
    record.gap_start = at_;
    record.gap_line = line_;
    for (; at_ < text_.size(); record.after_gap = true) {
      read(record);
      if (record.fault != nullptr) at_ = text_.size();
      if (record.extent > 0 || record.fault != nullptr) return true;
      if (record.cells.size() >= cells_of_kept_row_ && record.mark.empty() &&
          record.start < end_of_cells_)
        return true;
    }
    return false;
  }

 private:
  void read(Record& record) {
    record.cells.clear();
    record.extent = record.quoted = 0;
    record.start = at_;
    record.line = line_;
    skip_spaces();
    record.mark = text_.substr(at_, comments_ ? comment_mark(text_.substr(at_, 16)) : 0);
    at_ += record.mark.size();
    do {
      if (record.cells.size() == most_columns) {
        record.fault = "it has more cells than the limit of 1,000,000";
        return;
      }
      read_cell(record);
    } while (skip(delimiter_) || (delimiter_ == ' ' && skip('\t')));
    end_line();
  }

  bool skip(char c) {
    if (at_ == text_.size() || text_[at_] != c) return false;
    ++at_;
    return true;
  }

  void skip_spaces() {
    while (skip(' ') || (delimiter_ != '\t' && skip('\t'))) {
    }
  }

  bool at_line_end() const {
    return at_ == text_.size() || text_[at_] == '\n' || text_[at_] == '\r';
  }

  // Python's csv module on Windows writes \r\r\n.
  void end_line() {
    if (text_.substr(at_).starts_with("\r\r\n")) ++at_;
    skip('\r');
    skip('\n');
    ++line_;
  }

  std::size_t cell_end(std::size_t from) const {
    while (from < text_.size() && !ends_cell_[static_cast<unsigned char>(text_[from])]) ++from;
    return from;
  }

  void read_cell(Record& record) {
    skip_spaces();
    const std::size_t start = at_;
    if (!skip('"') || !read_quoted(record)) {
      at_ = cell_end(start);
      record.cells.push_back(trimmed({text_.data() + start, at_ - start}));
      if (record.cells.back().empty()) return;
    }
    record.extent = record.cells.size();
  }

  // A quote that does not enclose its cell is plain text, unless it could swallow whole rows.
  bool read_quoted(Record& record) {
    const std::size_t start = at_;
    std::size_t lines = 0;
    for (bool closed = false; !closed;) {
      if (!record.mark.empty() && at_line_end()) return false;
      if (at_ == text_.size()) {
        record.fault = "a quote is never closed";
        return false;
      }
      const char c = text_[at_++];
      if (c == '\n' || (c == '\r' && !text_.substr(at_).starts_with('\n'))) ++lines;
      closed = c == '"' && !skip('"');
    }
    if (!trimmed(text_.substr(at_, cell_end(at_) - at_)).empty()) {
      if (lines > 0) record.fault = "a quote is not closed within its cell";
      return false;
    }
    record.cells.push_back(trimmed(text_.substr(start, at_ - 1 - start)));
    ++record.quoted;
    line_ += lines;
    at_ = cell_end(at_);
    return true;
  }

  std::string_view text_;
  char delimiter_;
  bool comments_;
  std::array<bool, 256> ends_cell_{};
  std::size_t end_of_cells_ = 0;
  std::size_t cells_of_kept_row_ = most_columns + 1;
  std::size_t at_ = 0;
  std::size_t line_ = 1;
};

}  // namespace fg::detail
