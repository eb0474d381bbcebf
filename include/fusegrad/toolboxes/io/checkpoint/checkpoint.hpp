// Saves and loads models, and whole training runs.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "fusegrad/toolboxes/io/checkpoint/contents.hpp"
#include "fusegrad/toolboxes/io/checkpoint/file.hpp"
#include "fusegrad/toolboxes/io/files/replace_file.hpp"

namespace fg {
namespace detail {

template <class Object>
std::string checkpoint_of(const Object& object) {
  return checkpoint_of_entries(Contents<false>({}, object).entries);
}

// Making one checks everything, and changes nothing. `bytes` must outlive it.
template <class Object>
class PendingLoad {
 public:
  PendingLoad(const std::string& path, std::string_view bytes, Object& object,
              const LoadOptions& options)
      : contents_(path, object), report_(find_entries(path, bytes, contents_.entries, options)) {
    read_entries(contents_.entries, true);
    for (const auto& copy : contents_.staged) {
      copy->check();
      if (copy->within_another) copy->commit();
    }
  }

  LoadReport commit() {
    read_entries(contents_.entries, false);
    for (const auto& copy : contents_.staged) {
      if (!copy->within_another) copy->commit();
    }
    return std::move(report_);
  }

 private:
  Contents<true> contents_;
  LoadReport report_;
};

// What lives on a GPU may be a temporary that shares its memory, as a part does.
template <class Object>
constexpr void check_loadable() {
  if constexpr (!LivesOnDevice<Object>) check_lasts<Object>();
}

}  // namespace detail

namespace kit {

/// What `save` and `load` take.
template <class T>
concept Saveable = detail::is_saveable<T>();

}  // namespace kit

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
