// The safetensors format: the length of a header, that header in JSON, and the tensors' bytes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusegrad/toolboxes/io/checkpoint/json.hpp"
#include "fusegrad/toolboxes/io/checkpoint/tensors.hpp"
#include "fusegrad/toolboxes/io/command.hpp"
#include "fusegrad/toolboxes/io/numbers.hpp"

namespace fg::detail {

// Returns the header's length. The first bytes of the file are enough.
FG_LAZY std::uint64_t check_safetensors_start(const std::string& path, std::string_view start) {
  // JSON may start with white space, and even with more than is read at first.
  const std::size_t first = start.find_first_not_of(" \t\r\n", 8);
  if (start.size() > 8 && (first == start.npos || start[first] == '{')) {
    const std::uint64_t length = unsigned_at(&start[0], 8);
    if (length <= largest_tensor_header) return length;
    fail(path, ": it claims a header of ", length, " bytes, but the limit is ",
         largest_tensor_header);
  }
  if (start.starts_with("PK\3\4") || start.starts_with("\x80\x02\x8A")) {
    fail(path, " is a pickled PyTorch file or a zip of them, which only Python can read. ",
         command_for("convert", path));
  }
  if (start.starts_with('\x08') && path.ends_with(".onnx"))
    fail(path, " is an ONNX file. ", command_for("import", path), " --name Policy");
  if (start.starts_with("version https://git-lfs"))
    fail(path, " is a Git LFS pointer; fetch the file itself with `git lfs pull`");
  if (start.size() <= 8)
    fail(path, ": the file is empty or truncated, with ", start.size(), " bytes");
  fail(path, " is not a safetensors file: its header does not start with '{'");
}

// Checks a whole file. Its tensors view `bytes`.
FG_LAZY class SafetensorsReader {
 public:
  SafetensorsReader(std::string path, std::string_view bytes) : path_(std::move(path)) {
    const std::uint64_t length = check_safetensors_start(path_, bytes);
    if (length > bytes.size() - 8) refuse("the file is truncated within its header");
    const std::string_view header = bytes.substr(8, length);
    data_ = bytes.substr(8 + length);
    // The metadata comes first, because a later version may mean something else by the rest.
    read_members(header, true);
    read_members(header, false);
    check_coverage();
    sort_by_key(tensors_);
    for (std::size_t i = 1; i < tensors_.size(); ++i) {
      if (tensors_[i].key == tensors_[i - 1].key)
        refuse("the key ", excerpt(tensors_[i].key), " stands twice");
    }
    if ((has_version_ || !checksum_.empty()) && checksum_ != checksum_of(tensors_)) {
      refuse("the file is damaged: its tensors do not match its checksum. A program that changes ",
             "them on purpose must leave out the metadata");
    }
  }

  // In the order of their keys.
  const std::vector<StoredTensor>& tensors() const { return tensors_; }

 private:
  static constexpr std::size_t most_dimensions = 64;

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(path_, ": ", parts...);
  }

  void read_members(std::string_view header, bool metadata) {
    JsonReader<> json(path_ + ": its header", header);
    json.object([&](std::string key) {
      if ((key == "__metadata__") != metadata) return json.skip_value();
      metadata ? read_metadata(json) : read_tensor(json, std::move(key));
    });
    json.end();
  }

  void read_metadata(JsonReader<>& json) {
    if (json.null()) return;
    json.object([&](const std::string& name) {
      const std::string value = json.string();
      if (name == checksum_key) checksum_ = value;
      if (name == version_key) check_version(value);
    });
  }

  void check_version(const std::string& text) {
    unsigned long long version = 0;
    const char* end = text.data() + text.size();
    if (read_integer(text.data(), end, version).ptr != end || version == 0)
      refuse("its format version ", excerpt(text), " is unknown");
    if (version > checkpoint_version) {
      refuse("it has format version ", version, ", which is newer than this fusegrad's version ",
             checkpoint_version, "; open it with a later release");
    }
    has_version_ = true;
  }

  void read_tensor(JsonReader<>& json, std::string key) {
    StoredTensor& tensor = tensors_.emplace_back();
    tensor.key = std::move(key);
    const auto refuse_tensor = [&](const auto&... parts) {
      refuse("the tensor ", excerpt(tensor.key), parts...);
    };
    TensorShape range;
    int dtypes_met = 0;
    int shapes_met = 0;
    json.object([&](const std::string& field) {
      if (field == "dtype") {
        tensor.dtype = json.string();
        ++dtypes_met;
      } else if (field == "shape" || field == "data_offsets") {
        shapes_met += field == "shape" ? 1 : 0;
        TensorShape& numbers = field == "shape" ? tensor.shape : range;
        json.array([&] {
          if (numbers.size() == most_dimensions)
            refuse_tensor(" has more dimensions than the limit of ", most_dimensions);
          numbers.push_back(json.natural());
        });
      } else {
        json.skip_value();
      }
    });
    if (dtypes_met != 1 || shapes_met != 1 || range.size() != 2 || range[0] > range[1])
      refuse_tensor(" needs one dtype, one shape and two ascending data_offsets");
    if (range[1] > data_.size()) {
      refuse_tensor(" ends at byte ", range[1], " of the data, but there are only ", data_.size(),
                    "; the file is truncated");
    }
    tensor.bytes = data_.substr(range[0], range[1] - range[0]);
    if (!has_its_size(tensor)) {
      refuse_tensor(" has ", tensor.bytes.size(), " bytes, which do not fit its shape ",
                    shape_text(tensor.shape), " and dtype ", tensor.dtype);
    }
  }

  // A dtype that is unknown here is an error only if its tensor is wanted.
  static bool has_its_size(const StoredTensor& tensor) {
    std::uint64_t size = encoding_of(tensor.dtype).bytes;
    if (size == 0) return true;
    for (const std::uint64_t length : tensor.shape) {
      if (__builtin_mul_overflow(size, length, &size)) return false;
    }
    return size == tensor.bytes.size();
  }

  void check_coverage() const {
    std::vector<std::pair<const char*, std::size_t>> ranges;
    for (const StoredTensor& tensor : tensors_)
      ranges.emplace_back(tensor.bytes.data(), tensor.bytes.size());
    ranges.emplace_back(data_.data() + data_.size(), 0);
    std::sort(ranges.begin(), ranges.end());
    const char* covered = data_.data();
    for (const auto& [first, size] : ranges) {
      if (first != covered) {
        refuse("the file is damaged: at byte ", (std::min)(first, covered) - data_.data(),
               " of the data, ", first < covered ? "two tensors overlap" : "no tensor lies");
      }
      covered += size;
    }
  }

  std::string path_;
  std::string_view data_;
  std::vector<StoredTensor> tensors_;
  std::string checksum_;
  bool has_version_ = false;
};

// The tensors are in the order of their keys, which hold nothing that JSON would escape.
FG_LAZY std::string safetensors_of(const std::vector<StoredTensor>& tensors) {
  std::string header =
      message_of(R"({"__metadata__":{"format":"pt",")", version_key, "\":\"", checkpoint_version,
                 "\",\"", checksum_key, "\":\"", checksum_of(tensors), "\"}");
  // Larger elements come first, so that all are aligned for readers that map the file.
  std::vector<std::string_view> in_order;
  std::size_t size = 0;
  for (std::size_t element_bytes = 8; element_bytes > 0; element_bytes /= 2) {
    for (const StoredTensor& tensor : tensors) {
      if (encoding_of(tensor.dtype).bytes != element_bytes) continue;
      header += message_of(",\"", tensor.key, R"(":{"dtype":")", tensor.dtype, R"(","shape":)",
                           shape_text(tensor.shape), R"(,"data_offsets":)",
                           shape_text({size, size + tensor.bytes.size()}), "}");
      size += in_order.emplace_back(tensor.bytes).size();
    }
  }
  header += '}';
  header.resize((header.size() + 7) / 8 * 8, ' ');
  if (header.size() > largest_tensor_header) {
    fail("the keys of ", tensors.size(), " tensors exceed a header's limit of ",
         largest_tensor_header, " bytes; save long lists as a std::vector of numbers");
  }
  std::string file;
  file.reserve(8 + header.size() + size);
  append_little_endian(file, header.size(), 8);
  file += header;
  for (const std::string_view bytes : in_order) file += bytes;
  return file;
}

}  // namespace fg::detail
