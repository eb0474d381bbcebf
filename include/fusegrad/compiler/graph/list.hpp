// A growable array for constant expressions. Compilers evaluate it far faster than std::vector.
#pragma once

#include <utility>

namespace fg::detail {

template <class T>
class List {
 public:
  T* at;  // For the hottest loops, as each call costs a constant expression steps.

  constexpr List() : List(0) {}
  // `count` value-initialised items, or with 0 room for `capacity` of them.
  constexpr explicit List(int count, int capacity = 4)
      : at(count > 0 ? allocate<true>(count) : allocate<false>(capacity)),
        capacity_(count > 0 ? count : capacity),
        size_(count) {}
  constexpr List(List&& other) noexcept
      : at(other.at), capacity_(other.capacity_), size_(other.size_) {
    other.at = nullptr;
  }
  List& operator=(List&&) = delete;
  constexpr ~List() { delete[] at; }

  constexpr int size() const { return size_; }
  constexpr T& operator[](int i) { return at[i]; }
  constexpr const T& operator[](int i) const { return at[i]; }
  constexpr const T* begin() const { return at; }
  constexpr const T* end() const { return at + size_; }

  // Returns the new item's position. References to other items do not survive it.
  constexpr int push(T item) {
    if (size_ == capacity_) {
      T* larger = allocate<false>(capacity_ *= 4);
      for (int i = 0; i < size_; ++i) larger[i] = at[i];
      delete[] std::exchange(at, larger);
    }
    return at[size_] = item, size_++;
  }

  constexpr void pop() { --size_; }
  constexpr void clear() { size_ = 0; }

  constexpr void erase(int position) {
    for (--size_; position < size_; ++position) at[position] = at[position + 1];
  }

 private:
  // nvcc takes some stack for each item, until a scope with a variable ends. And where its stack
  // grows past a multiple of 64 KiB, it forgets the destructors of the current scope.
  template <bool Initialised>
  static constexpr T* allocate(int count) {
    T* const items = Initialised ? new T[count]() : new T[count];
    return items;
  }

  int capacity_;
  int size_;
};

}  // namespace fg::detail
