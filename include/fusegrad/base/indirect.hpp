// A value on the heap, or none. A std::vector for it would be many times slower to compile.
#pragma once

#include <utility>

namespace fg::detail {

template <class T>
class Indirect {
 public:
  Indirect() = default;
  Indirect(const Indirect& other)
      : value_(other.value_ != nullptr ? new T(*other.value_) : nullptr) {}
  Indirect(Indirect&& other) noexcept : value_(other.value_) { other.value_ = nullptr; }
  Indirect& operator=(const Indirect& other) {
    if (value_ == nullptr || other.value_ == nullptr) return *this = Indirect(other);
    if (this != &other) *value_ = *other.value_;  // without an allocation
    return *this;
  }
  Indirect& operator=(Indirect&& other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~Indirect() { delete value_; }

  bool is_empty() const { return value_ == nullptr; }
  T& operator*() { return *value_; }
  const T& operator*() const { return *value_; }

  // Gives an empty one a value-initialised value.
  void make() { value_ = new T(); }

 private:
  T* value_ = nullptr;
};

}  // namespace fg::detail
