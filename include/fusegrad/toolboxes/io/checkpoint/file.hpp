// Lists of entries to and from a checkpoint's bytes.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusegrad/base/compiled.hpp"
#include "fusegrad/toolboxes/io/checkpoint/entry.hpp"
#include "fusegrad/toolboxes/io/checkpoint/options.hpp"

#if !defined(FG_COMPILED) || defined(FG_SRC_CHECKPOINTS)
#include "fusegrad/toolboxes/io/checkpoint/conversion.hpp"
#include "fusegrad/toolboxes/io/checkpoint/keys.hpp"
#include "fusegrad/toolboxes/io/checkpoint/safetensors.hpp"
#include "fusegrad/toolboxes/io/files/read_file.hpp"
#endif

namespace fg::detail {

FG_FUNC std::string checkpoint_of_entries(const std::vector<Entry>& entries);
FG_FUNC std::string read_checkpoint(const std::string& path);

// Checks the whole file, and points each entry to its tensor within `bytes`.
FG_FUNC LoadReport find_entries(const std::string& path, std::string_view bytes,
                                std::vector<Entry>& entries, const LoadOptions& options);

// Of the entries that were found, either those in staged copies or the rest.
FG_FUNC void read_entries(std::vector<Entry>& entries, bool staged);

#if !defined(FG_COMPILED) || defined(FG_SRC_CHECKPOINTS)
FG_FUNC std::string checkpoint_of_entries(const std::vector<Entry>& entries) {
  std::vector<std::string> bytes(entries.size());
  std::vector<StoredTensor> tensors(entries.size());
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const Entry& entry = entries[i];
    bytes[i] = file_bytes(entry);
    tensors[i] = {entry.key, std::string(dtype_of(entry.encoding)), entry.shape, bytes[i]};
  }
  sort_by_key(tensors);
  return safetensors_of(tensors);
}

FG_FUNC std::string read_checkpoint(const std::string& path) {
  return read_file(path, [&](std::string_view start) { check_safetensors_start(path, start); });
}

// Reports all that is wrong at once.
FG_LAZY void check_fit(const std::string& path, const std::vector<Entry>& entries,
                       const KeyMatcher<>& match, bool strict) {
  std::vector<std::string> objections;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const std::string why = match.sources[i] ? objection_to(*match.sources[i], entries[i]) : "";
    if (!why.empty()) objections.push_back(entries[i].key + " " + why);
  }
  std::string faults;
  const auto& [missing, unexpected] = match.report;
  // A load that finds nothing at all is a mistake even where it need not be strict.
  const bool is_any_found = std::any_of(match.sources.begin(), match.sources.end(),
                                        [](const auto* source) { return source != nullptr; });
  if (strict || (!entries.empty() && !is_any_found)) {
    const auto spell = [](const std::string& key) { return excerpt(key, 200); };
    if (!missing.empty()) faults += "\n  missing from the file: " + listed(missing, spell);
    if (!unexpected.empty()) faults += "\n  unexpected in the file: " + listed(unexpected, spell);
    if (!faults.empty() && strict) faults += "\n  (see the options .prefix, .rename and .strict)";
  }
  if (!objections.empty())
    faults += "\n  " + listed(objections, [](const std::string& line) { return line; }, "\n  ");
  if (!faults.empty()) fail(path, " does not fit the object, so nothing was loaded:", faults);
}

FG_FUNC LoadReport find_entries(const std::string& path, std::string_view bytes,
                                std::vector<Entry>& entries, const LoadOptions& options) {
  const SafetensorsReader<> file(path, bytes);
  KeyMatcher<> match(path, file.tensors(), entries, options);
  check_fit(path, entries, match, options.strict);
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (match.sources[i] == nullptr) continue;
    entries[i].stored_as = encoding_of(match.sources[i]->dtype);
    entries[i].stored = match.sources[i]->bytes;
  }
  return std::move(match.report);
}

FG_FUNC void read_entries(std::vector<Entry>& entries, bool staged) {
  for (Entry& entry : entries) {
    if (entry.is_staged == staged && entry.stored_as.kind != Encoding::unknown) read_stored(entry);
  }
}
#endif

}  // namespace fg::detail
