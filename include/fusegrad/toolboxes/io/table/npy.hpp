// NumPy's .npy format: a magic string, a version, a Python dict as text, and the elements.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/base/table.hpp"
#include "fusegrad/toolboxes/io/elements.hpp"
#include "fusegrad/toolboxes/io/numbers.hpp"
#include "fusegrad/toolboxes/io/table/float_resolution.hpp"
#include "fusegrad/toolboxes/io/table/options.hpp"
#include "fusegrad/toolboxes/io/unicode.hpp"

namespace fg::detail {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

FG_LAZY bool has_npy_suffix(std::string_view path) { return lower_case(path).ends_with(".npy"); }

template <class T>
class NpyReader {
 public:
  NpyReader(std::string path, std::string_view bytes) : path_(std::move(path)), data_(bytes) {
    split_header();
    read_type();
    read_shape();
  }

  BasicTable<T> table(const TableOptions& options) const {
    const std::size_t present = data_.size() / encoding_.bytes;
    if (rows_ > present / cols_ || rows_ * cols_ * encoding_.bytes != data_.size()) {
      refuse("its header promises ", rows_, " x ", cols_, " elements of ", encoding_.bytes,
             " bytes, but ", data_.size(), " bytes follow; the file is truncated or damaged");
    }
    const bool by_columns = value_of("fortran_order").starts_with("True");
    if (!by_columns && !value_of("fortran_order").starts_with("False"))
      refuse("its header is damaged");

    const std::vector<std::size_t>& positions = options.positions;
    for (const std::size_t position : positions) check_position(path_, position, cols_);
    check_rows_are_left(path_, options.skip_rows, rows_);
    const std::size_t rows =
        (std::min)(rows_ - options.skip_rows, options.max_rows.value_or(SIZE_MAX));
    BasicTable<T> table(rows, positions.empty() ? cols_ : positions.size());
    if (encoding_ == Encoding::of<T>() && !by_columns && positions.empty()) {
      std::memcpy(table.data(), &data_[options.skip_rows * cols_ * sizeof(T)],
                  table.size() * sizeof(T));
    } else {
      convert(table, options, by_columns);
    }
    return table;
  }

 private:
  static constexpr std::uint64_t largest_header = 1 << 20;

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(path_, ": ", parts...);
  }

  void convert(BasicTable<T>& table, const TableOptions& options, bool by_columns) const {
    const auto column_of = [&](std::size_t i) {
      return options.positions.empty() ? i : options.positions[i];
    };
    const std::size_t end = options.skip_rows + table.rows();
    std::vector<FloatResolution> resolutions(sizeof(T) == 4 && table.rows() > 1 ? table.cols() : 0);
    T* next = table.data();
    for (std::size_t row = options.skip_rows; row < end; ++row) {
      for (std::size_t i = 0; i < table.cols(); ++i) {
        const std::size_t col = column_of(i);
        const std::size_t at = by_columns ? col * rows_ + row : row * cols_ + col;
        const double value = encoding_.value_at(&data_[at * encoding_.bytes]);
        if (sizeof(T) == 4 && overflows_float(value)) {
          refuse("element (", row, ", ", col, ") is ", value,
                 ", too large for float; use load_table<double>");
        }
        *next++ = static_cast<T>(value);
        if (resolutions.empty()) continue;
        if (const auto rounded = static_cast<float>(value); resolutions[i].needs(rounded))
          resolutions[i].add(value, rounded, row);
      }
    }
    for (std::size_t i = 0; i < resolutions.size(); ++i) {
      if (!resolutions[i].is_lost()) continue;
      refuse("element (", resolutions[i].first_merged(), ", ", column_of(i),
             "): ", FloatResolution::complaint(".positions"));
    }
  }

  void split_header() {
    if (!data_.starts_with(npy_magic)) refuse("not a .npy file: it lacks NumPy's magic string");
    if (data_.size() < 12) refuse("the file is truncated within its header");
    const int version = static_cast<unsigned char>(data_[6]);
    if (version < 1 || version > 3)
      refuse(".npy version ", version, " is unknown; 1 to 3 are read");
    const std::size_t start = version == 1 ? 10 : 12;
    const std::uint64_t length = unsigned_at(data_.data() + 8, start - 8);
    if (length > largest_header)
      refuse("it claims a header of ", length, " bytes, but the limit is ", largest_header);
    if (length > data_.size() - start) refuse("the file is truncated within its header");
    header_ = data_.substr(start, length);
    data_.remove_prefix(start + length);
  }

  // The header from the value of `key` onwards.
  std::string_view value_of(const char* key) const {
    std::size_t at = header_.find(key);
    if (at != header_.npos) at = header_.find(':', at);
    if (at != header_.npos) at = header_.find_first_not_of(' ', at + 1);
    if (at == header_.npos) refuse("its header is damaged: it has no '", key, "'");
    return header_.substr(at);
  }

  void read_type() {
    const std::string_view rest = value_of("descr");
    if (rest.starts_with('[')) refuse("it holds a structured array; save a plain array of numbers");
    const std::string_view type = rest.substr(1, rest.find(rest[0], 1) - 1);
    if (type.size() >= 3 && std::string_view("<>|=").find(type[0]) != type.npos) {
      encoding_.big_endian = type[0] == '>' || (type[0] != '<' && host_is_big_endian);
      const char* end = type.data() + type.size();
      if (read_integer(type.data() + 2, end, encoding_.bytes).ptr != end) encoding_.bytes = 0;
      const std::size_t bytes = encoding_.bytes;
      const bool sized = bytes <= 8 && std::has_single_bit(bytes);
      if (type[1] == 'f' && ((sized && bytes > 1) || bytes == sizeof(long double)))
        encoding_.kind = Encoding::real;
      if (type[1] == 'i' && sized) encoding_.kind = Encoding::integer;
      if (type[1] == 'u' && sized) encoding_.kind = Encoding::natural;
      if (type[1] == 'b' && bytes == 1) encoding_.kind = Encoding::boolean;
    }
    if (encoding_.kind == Encoding::unknown)
      refuse("dtype ", excerpt(type, 16), " is not a float, an integer or a bool");
  }

  void read_shape() {
    std::string_view rest = value_of("shape");
    if (!rest.starts_with('(') || rest.find(')') == rest.npos) refuse("its shape is damaged");
    rest = rest.substr(1, rest.find(')') - 1);
    std::size_t rank = 0;
    for (std::size_t at = 0; (at = rest.find_first_not_of(" ,L", at)) != rest.npos; ++rank) {
      const auto [end, error] =
          read_integer(rest.data() + at, rest.data() + rest.size(), rank == 0 ? rows_ : cols_);
      if (error != std::errc{}) refuse("its shape is damaged");
      at = static_cast<std::size_t>(end - rest.data());
    }
    if (rank != 1 && rank != 2) refuse("a table has 1 or 2 dimensions, but this array has ", rank);
    if (rows_ == 0 || cols_ == 0) refuse("the array is empty: its shape is ", rows_, " x ", cols_);
  }

  std::string path_;
  std::string_view data_;
  std::string_view header_;
  Encoding encoding_;
  std::size_t rows_ = 0;
  std::size_t cols_ = 1;
};

// Version 1, with the data aligned to 64 bytes as NumPy does.
template <class T>
std::string npy_of(const BasicTable<T>& table) {
  std::string header =
      message_of("{'descr': '", host_is_big_endian ? ">f" : "<f", sizeof(T),
                 "', 'fortran_order': False, 'shape': (", table.rows(), ", ", table.cols(), "), }");
  header.append(63 - (10 + header.size()) % 64, ' ') += '\n';
  std::string bytes(npy_magic);
  append_little_endian(bytes, 1, 2);
  append_little_endian(bytes, header.size(), 2);
  bytes += header;
  bytes.append(reinterpret_cast<const char*>(table.data()), table.size() * sizeof(T));
  return bytes;
}

}  // namespace fg::detail
