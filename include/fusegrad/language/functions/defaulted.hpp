// An option whose default depends on what it is used for.
#pragma once

#include <utility>

namespace fg {

/// Reads and assigns as a T, and knows whether it was set. Until then it reads as the std::ratio
/// `Default`, and assigning `{}` makes it so again.
template <class T, class Default>
class Defaulted {
 public:
  constexpr Defaulted() = default;
  constexpr Defaulted(T value) : value_(value), is_set_(true) {}

  constexpr operator T() const { return value_; }
  constexpr bool is_set() const { return is_set_; }
  constexpr T value_or(T other) const { return is_set_ ? value_ : other; }

  constexpr Defaulted& operator+=(auto other) { return *this = static_cast<T>(value_ + other); }
  constexpr Defaulted& operator-=(auto other) { return *this = static_cast<T>(value_ - other); }
  constexpr Defaulted& operator*=(auto other) { return *this = static_cast<T>(value_ * other); }
  constexpr Defaulted& operator/=(auto other) { return *this = static_cast<T>(value_ / other); }
  constexpr Defaulted& operator++() { return *this += 1; }
  constexpr Defaulted& operator--() { return *this -= 1; }
  constexpr T operator++(int) { return std::exchange(*this, value_ + 1); }
  constexpr T operator--(int) { return std::exchange(*this, value_ - 1); }

  // In a file that does not say, only another value than the default was set.
  void list_saved(auto file) {
    using Copy = std::pair<T, bool>;
    const auto members = [](auto own, Copy& copy) {
      own.add("", copy.first);
      own.add_optional("is_set", copy.second);
    };
    file.add_copy(*this, Copy(value_, is_set_ && !file.loads), members, [](auto, const Copy& copy) {
      return copy.second || copy.first != usual ? Defaulted(copy.first) : Defaulted();
    });
  }

  // What ranks compare.
  template <class Fingerprint>
  friend void add_state(Fingerprint& fingerprint, const Defaulted& self) {
    fingerprint.add(self.value_), fingerprint.add(self.is_set_);
  }

 private:
  static constexpr T usual = T{Default::num} / T{Default::den};

  T value_ = usual;
  bool is_set_ = false;
};

}  // namespace fg
