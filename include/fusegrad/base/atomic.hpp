// A number that threads share, on the compiler's primitives, since <atomic> is slow to compile.
#pragma once

namespace fg::detail {

// Its operations are sequentially consistent.
template <class T>
class Atomic {
 public:
  constexpr explicit Atomic(T value = {}) : value_(value) {}
  Atomic(const Atomic&) = delete;
  Atomic& operator=(const Atomic&) = delete;

  T load() const {
    T value;
    __atomic_load(&value_, &value, __ATOMIC_SEQ_CST);
    return value;
  }
  void store(T value) { __atomic_store(&value_, &value, __ATOMIC_SEQ_CST); }
  T fetch_add(T step) { return __atomic_fetch_add(&value_, step, __ATOMIC_SEQ_CST); }
  T exchange(T value) { return __atomic_exchange_n(&value_, value, __ATOMIC_SEQ_CST); }

 private:
  T value_;
};

}  // namespace fg::detail
