// Lists every array and number of an object under its key.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "fusegrad/base/names.hpp"
#include "fusegrad/toolboxes/io/checkpoint/entry.hpp"
#include "fusegrad/toolboxes/io/checkpoint/saveable.hpp"

namespace fg::detail {

// A copy that a load reads into, and that replaces its original when all has been checked.
struct StagedCopy {
  bool within_another = false;

  virtual ~StagedCopy() = default;
  virtual void check() = 0;
  virtual void commit() = 0;
};

template <class Object, class Copy, class Finish>
struct StagedCopyOf final : StagedCopy {
  Object& original;
  Copy copy;
  Finish finish;
  std::optional<Object> replacement;

  StagedCopyOf(Object& object, Copy start, Finish last)
      : original(object), copy(std::move(start)), finish(std::move(last)) {}
  void check() override { replacement.emplace(finish(copy)); }
  void commit() override { original = std::move(*replacement); }  // NOLINT(*-optional-access)
};

template <bool Loads>
class Contents {
 public:
  std::vector<Entry> entries;
  std::vector<std::unique_ptr<StagedCopy>> staged;  // each after those within it

  template <class Object>
  Contents(std::string path, Object& object) : path_(std::move(path)) {
    add("", object);
  }
  Contents(const Contents&) = delete;
  Contents& operator=(const Contents&) = delete;

  // Not inlined, so that equal layers are compiled once.
  template <class Object>
  [[gnu::noinline]] void add(const std::string& key, Object& given) {
    using T = std::remove_const_t<Object>;
    static_assert(!Loads || !std::is_const_v<Object>,
                  "fg: load changes its object, but that or a member of it is const");
    T& object = const_cast<T&>(given);
    if constexpr (SavedNumber<T> || ArrayLeaf<T>) {
      if (!only_trained_ || TrainedArray<T>) add_leaf(key, object);
    } else if constexpr (LivesOnDevice<T>) {
      add_resident(key, object);
    } else if constexpr (requires(Part part) { object.list_saved(part); }) {
      object.list_saved(Part(*this, key));
    } else if constexpr (is_vector<T>) {
      add_vector(key, object);
    } else if constexpr (is_array<T> || is_tuple<T> ||
                         (Composite<T> && std::is_default_constructible_v<T>)) {
      for_each_named_member(object, key,
                            [&](const auto& name, auto& member) { add(name, member); });
    } else {
      static_assert(never<T>,
                    "fg: a file holds models, optimizers, schedules, Rngs, Batches, numbers, and "
                    "aggregates, arrays, vectors or tuples of them, but this object holds another "
                    "type (the T above), such as a string or a vector<bool>. Join separate objects "
                    "with std::tie, and not in a struct of references");
    }
  }

 private:
  // What a class's `list_saved` is given. The names that it adds are the file format, so a new one
  // is optional, lest it stop older files from loading.
  class Part {
   public:
    static constexpr bool loads = Loads;

    Part(Contents& whole, std::string key) : whole_(&whole), key_(std::move(key)) {}

    void add(std::string_view name, auto& member) const { whole_->add(joined(key_, name), member); }

    // A number or a list that keeps its value if the file lacks it.
    void add_optional(std::string_view name, auto& member) const {
      add(name, member);
      whole_->entries.back().optional = true;
    }

    // An array that has another shape in the file.
    void add(std::string_view name, ArrayLeaf auto& array, TensorShape shape) const {
      add(name, array);
      if (!whole_->only_trained_ || TrainedArray<decltype(array)>)
        whole_->entries.back().shape = std::move(shape);
    }

    // What a gradient covers.
    template <class Model>
    void add_trained(std::string_view name, Model& model) const {
      whole_->only_trained_ = !ArrayLeaf<Model>;
      add(name, model);
      whole_->only_trained_ = false;
    }

    // For a class with invariants. members(part, copy) adds the copy's members. After a load,
    // finish(part, copy) checks it, and gives the new object.
    template <class Copy>
    void add_copy(auto& object, Copy start, auto members, auto finish) const {
      whole_->add_copy(
          object, std::move(start), [&](Copy& copy) { members(*this, copy); },
          [part = *this, finish](Copy& copy) { return finish(part, copy); });
    }

    [[noreturn]] void refuse(const char* why) const {
      fail(whole_->path_, ": ", key_.empty() ? "the object" : key_, " ", why,
           "; nothing was loaded");
    }

   private:
    Contents* whole_;
    std::string key_;
  };

  template <class Object, class Copy, class Members, class Finish>
  void add_copy(Object& object, Copy copy, Members members, Finish finish) {
    auto own = std::make_unique<StagedCopyOf<Object, Copy, Finish>>(object, std::move(copy),
                                                                    std::move(finish));
    own->within_another = std::exchange(in_copy_, true);
    members(own->copy);
    in_copy_ = own->within_another;
    staged.push_back(std::move(own));
  }

  // It is saved as it would be from the host, so a file can move between the two.
  template <class Resident>
  void add_resident(const std::string& key, Resident& resident) {
    auto host = std::make_unique<typename Resident::host_type>();
    to_host_into(*host, resident);
    add_copy(
        resident, std::move(host), [&](auto& copy) { add(key, *copy); },
        [&resident](auto& copy) { return placed_beside(resident, *copy); });
  }

  template <class Element>
  Entry& add_entry(const std::string& key, Element* data) {
    static_assert(SavedNumber<Element>, "fg: a file cannot hold numbers of more than 64 bits");
    entries.push_back(
        {key.empty() ? "value" : key, Encoding::of<Element>(), reinterpret_cast<char*>(data)});
    entries.back().is_staged = in_copy_;
    return entries.back();
  }

  template <class T>
  void add_leaf(const std::string& key, T& leaf) {
    if constexpr (ArrayLeaf<T>) {
      Entry& entry = add_entry(key, leaf.data());
      entry.shape = {entry.count = T::size()};
      entry.trained = TrainedArray<T>;
      if constexpr (requires { T::rows(); }) entry.shape = {T::rows(), T::cols()};
      if constexpr (requires { T::order; }) entry.column_major = T::order == Order::column_major;
    } else {
      add_entry(key, &leaf);
    }
  }

  // One of numbers is one tensor. Any other has keys as a std::array has, and keeps its length.
  template <class Vector>
  void add_vector(const std::string& key, Vector& vector) {
    if constexpr (SavedNumber<typename Vector::value_type>) {
      const auto members = [&](Vector& copy) {
        Entry& entry = add_entry(key, copy.data());
        entry.shape = {entry.count = copy.size()};
        entry.vector = &copy;
        entry.resize = [](void* erased, std::size_t count) {
          static_cast<Vector*>(erased)->resize(count);
          return reinterpret_cast<char*>(static_cast<Vector*>(erased)->data());
        };
      };
      if (!Loads) return members(vector);
      add_copy(vector, vector, members, [](Vector& copy) { return std::move(copy); });
    } else {
      for (std::size_t i = 0; i < vector.size(); ++i) add(joined(key, message_of(i)), vector[i]);
    }
  }

  std::string path_;
  bool in_copy_ = false;
  bool only_trained_ = false;
};

}  // namespace fg::detail
