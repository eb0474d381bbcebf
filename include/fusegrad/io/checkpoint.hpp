// Saves and loads models, and whole training runs.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/io/contents.hpp"
#include "fusegrad/io/keys.hpp"
#include "fusegrad/io/replace_file.hpp"
#include "fusegrad/io/safetensors.hpp"

namespace fg {
namespace detail {

template <class Entries>
std::string checkpoint_of(Entries& entries) {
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
template <class Matcher>
void check_fit(const std::string& path, const std::vector<Entry>& entries, const Matcher& match,
               bool strict) {
  std::vector<std::string> objections;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const std::string why = match.sources[i] ? entries[i].objection_to(*match.sources[i]) : "";
    if (!why.empty()) objections.push_back(entries[i].key + " " + why);
  }
  std::string faults;
  const auto& [missing, unexpected] = match.report;
  // A load that finds nothing at all is a mistake even where it need not be strict.
  if (strict || (!entries.empty() && missing.size() == entries.size())) {
    const auto spell = [](const std::string& key) { return excerpt(key, 200); };
    if (!missing.empty()) faults += "\n  missing from the file: " + listed(missing, spell);
    if (!unexpected.empty()) faults += "\n  unexpected in the file: " + listed(unexpected, spell);
    if (!faults.empty() && strict) faults += "\n  (see the options .prefix, .rename and .strict)";
  }
  if (!objections.empty())
    faults += "\n  " + listed(objections, [](const std::string& line) { return line; }, "\n  ");
  if (!faults.empty()) fail(path, " does not fit the object, so nothing was loaded:", faults);
}

template <class Loading>
LoadReport load_into(Loading& contents, const std::string& path, std::string_view bytes,
                     const LoadOptions& options) {
  const SafetensorsReader<> file(path, bytes);
  KeyMatcher<> match(path, file.tensors(), contents.entries, options);
  check_fit(path, contents.entries, match, options.strict);
  const auto read = [&](bool in_draft) {
    for (std::size_t i = 0; i < contents.entries.size(); ++i) {
      Entry& entry = contents.entries[i];
      if (entry.in_draft == in_draft && match.sources[i] != nullptr) entry.read(*match.sources[i]);
    }
  };
  read(true);
  for (const auto& draft : contents.drafts) {
    draft->check();
    if (draft->within_another) draft->commit();
  }
  // Nothing of the object has changed so far, and nothing from here on is refused.
  read(false);
  for (const auto& draft : contents.drafts) {
    if (!draft->within_another) draft->commit();
  }
  return std::move(match.report);
}

}  // namespace detail

/// Writes a model, or any aggregate of models, optimizers, schedules, Rngs, Batches and numbers, as
/// a safetensors file. If it fails or is killed, an earlier file stays whole.
template <class Path, class Object>
void save(const Path& path, const Object& object) {
  const std::string name = detail::path_text(path);
  detail::Contents<false> contents(name, object);
  detail::replace_file(name, detail::checkpoint_of(contents.entries));
}

/// Reads what `save` or PyTorch's safetensors wrote. If it throws, the object has not changed.
template <class Path, class Object>
LoadReport load(const Path& path, Object&& object, const LoadOptions& options = {}) {
  if constexpr (!detail::LivesOnDevice<Object>) detail::check_lasts<Object>();  // It may be a part.
  const std::string name = detail::path_text(path);
  const std::string bytes = detail::read_file(
      name, [&](std::string_view start) { detail::check_safetensors_start(name, start); });
  detail::Contents<true> contents(name, object);
  return detail::load_into(contents, name, bytes, options);
}

}  // namespace fg
