// Writes the figures of a run as it goes, as CSV and for TensorBoard.
#pragma once

#include <cerrno>
#include <chrono>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "fusegrad/toolboxes/io/checkpoint/checksum.hpp"
#include "fusegrad/toolboxes/io/files/read_file.hpp"
#include "fusegrad/toolboxes/io/numbers.hpp"
#include "fusegrad/toolboxes/io/protobuf.hpp"
#include "fusegrad/toolboxes/io/table/quoting.hpp"

namespace fg {
namespace detail {

// A TFRecord: the length and the data, each with a checksum.
inline std::string tensorboard_record(const ProtoMessage& event) {
  const auto append_checked = [](std::string& record, std::string_view bytes) {
    const std::uint32_t crc = crc32_of<crc32c_polynomial>(bytes);
    record += bytes;
    append_little_endian(record, std::uint32_t{(crc >> 15 | crc << 17) + 0xA282EAD8U});
  };
  std::string length, record;
  append_little_endian(length, std::uint64_t{event.bytes().size()});
  append_checked(record, length), append_checked(record, event.bytes());
  return record;
}

}  // namespace detail

/// Adds to log.csv and to a file of TensorBoard's events in a folder, which it makes. Each row is
/// on its way to the disk when `add` returns. Without a folder, it does nothing.
class TrainingLog {
 public:
  using Figure = std::pair<std::string_view, double>;

  TrainingLog() = default;
  template <class Path>
    requires std::constructible_from<std::filesystem::path, const Path&>
  explicit TrainingLog(const Path& folder) : folder_(detail::path_text(folder)) {}

  /// Every row must have the same names, which are those of a log that is there already.
  [[gnu::cold]] void add(std::int64_t step, std::initializer_list<Figure> figures) {
    if (folder_.empty()) return;
    std::string header = "\"step\"", row = detail::message_of(step);
    detail::ProtoMessage summary;
    for (const auto& [name, value] : figures) {
      detail::append_quoted(header += ',', name);
      detail::append_number(row += ',', value);
      summary.add(1, detail::ProtoMessage().add(1, name).add(2, static_cast<float>(value)));
    }
    const double now =
        std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
    header += '\n';
    if (header != header_) start(header, now);
    append(folder_ + "/log.csv", row + '\n');
    append(events_, detail::tensorboard_record(
                        detail::ProtoMessage().add(1, now).add(2, step).add(5, summary)));
  }

 private:
  void start(const std::string& header, double now) {
    std::error_code error;
    std::filesystem::create_directories(detail::native_path(folder_), error);
    if (error) detail::fail("cannot make the folder ", folder_, ": ", error.message());
    const std::string table = folder_ + "/log.csv";
    std::string first(header.size(), '\0');
    const detail::File earlier = detail::open_file(table, "rb");
    if (!earlier || std::fread(first.data(), 1, first.size(), earlier.get()) == 0) {
      append(table, header);
    } else if (first != header) {
      detail::fail("cannot add to ", table,
                   ", which has other columns; give this log a folder of its own");
    }
    // TensorBoard reads a folder's files in the order of their names.
    events_ = detail::message_of(folder_, "/events.out.tfevents.", static_cast<std::int64_t>(now),
                                 ".fusegrad");
    append(events_,
           detail::tensorboard_record(detail::ProtoMessage().add(1, now).add(3, "brain.Event:2")));
    header_ = header;
  }

  static void append(const std::string& path, std::string_view bytes) {
    const detail::File file = detail::open_file(path, "ab");
    if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
        std::fflush(file.get()) != 0)
      detail::fail("cannot write ", path, ": ", std::strerror(errno));
  }

  std::string folder_, events_, header_;
};

}  // namespace fg
