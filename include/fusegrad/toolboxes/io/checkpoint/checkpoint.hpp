// Saves and loads models, and whole training runs.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/toolboxes/io/checkpoint/contents.hpp"
#include "fusegrad/toolboxes/io/checkpoint/keys.hpp"
#include "fusegrad/toolboxes/io/checkpoint/safetensors.hpp"
#include "fusegrad/toolboxes/io/files/replace_file.hpp"

namespace fg {
namespace detail {

template <class Object>
std::string checkpoint_of(const Object& object) {
  Contents<false> contents({}, object);
  std::vector<Entry>& entries = contents.entries;
  std::sort(entries.begin(), entries.end(), [](auto& a, auto& b) { return a.key < b.key; });
  std::vector<std::string> bytes(entries.size());
  std::vector<StoredTensor> tensors;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const Entry& entry = entries[i];
    bytes[i] = entry.file_bytes();
    tensors.push_back({entry.key, std::string(dtype_of(entry.encoding)), entry.shape, bytes[i]});
  }
  return safetensors_of(tensors);
}

// Reports all that is wrong at once.
inline void check_fit(const std::string& path, const std::vector<Entry>& entries,
                      const KeyMatcher& match, bool strict) {
  std::vector<std::string> objections;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const std::string why = match.sources[i] ? entries[i].objection_to(*match.sources[i]) : "";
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

// Making one checks everything, and changes nothing. `bytes` must outlive it.
class PendingLoad {
 public:
  template <class Object>
  PendingLoad(const std::string& path, std::string_view bytes, Object& object,
              const LoadOptions& options)
      : file_(path, bytes),
        contents_(path, object),
        match_(path, file_.tensors(), contents_.entries, options) {
    check_fit(path, contents_.entries, match_, options.strict);
    read(true);
    for (const auto& copy : contents_.staged) {
      copy->check();
      if (copy->within_another) copy->commit();
    }
  }

  LoadReport commit() {
    read(false);
    for (const auto& copy : contents_.staged) {
      if (!copy->within_another) copy->commit();
    }
    return std::move(match_.report);
  }

 private:
  void read(bool is_staged) {
    for (std::size_t i = 0; i < contents_.entries.size(); ++i) {
      Entry& entry = contents_.entries[i];
      if (entry.is_staged == is_staged && match_.sources[i] != nullptr)
        entry.read(*match_.sources[i]);
    }
  }

  SafetensorsReader file_;
  Contents<true> contents_;
  KeyMatcher match_;
};

inline std::string read_checkpoint(const std::string& path) {
  return read_file(path, [&](std::string_view start) { check_safetensors_start(path, start); });
}

// What lives on a GPU may be a temporary that shares its memory, as a part does.
template <class Object>
constexpr void check_loadable() {
  if constexpr (!LivesOnDevice<Object>) check_lasts<Object>();
}

}  // namespace detail

/// Writes a model, or any aggregate of models, optimizers, schedules, Rngs, Batches and numbers, as
/// a safetensors file. If it fails or is killed, an earlier file stays whole.
template <class Path, class Object>
void save(const Path& path, const Object& object) {
  detail::within_memory("the file that is saved", [&] {
    detail::replace_file(detail::path_text(path), detail::checkpoint_of(object));
  });
}

/// Reads what `save` or PyTorch's safetensors wrote. If it throws, the object has not changed.
template <class Path, class Object>
LoadReport load(const Path& path, Object&& object, const LoadOptions& options = {}) {
  detail::check_loadable<Object>();
  const std::string name = detail::path_text(path);
  const std::string bytes = detail::read_checkpoint(name);
  return detail::within_memory("the file that is loaded", [&] {
    return detail::PendingLoad(name, bytes, object, options).commit();
  });
}

}  // namespace fg
