// Shared ownership of any object, since <memory> is slow to compile.
#pragma once

#include <utility>

#include "fusegrad/base/atomic.hpp"

namespace fg::detail {

// The object that it makes lasts as long as any copy of it.
class Keeper {
 public:
  Keeper() = default;
  Keeper(const Keeper& other) noexcept : owner_(other.owner_) {
    if (owner_ != nullptr) owner_->keepers.fetch_add(1);
  }
  Keeper(Keeper&& other) noexcept : owner_(other.owner_) { other.owner_ = nullptr; }
  Keeper& operator=(Keeper other) noexcept {
    other.owner_ = std::exchange(owner_, other.owner_);
    return *this;
  }
  ~Keeper() {
    if (owner_ != nullptr) release(owner_);
  }

  template <class T, class From>
  T& make(From&& from) {
    auto* const kept = new Kept<T>(std::in_place, std::forward<From>(from));
    *this = Keeper(kept);
    return kept->object;
  }

 private:
  struct Owner {
    void (*destroy)(Owner*);
    Atomic<long> keepers{1};
  };

  template <class T>
  struct Kept : Owner {
    T object;

    template <class From>
    Kept(std::in_place_t /*tag*/, From&& from)
        : Owner{[](Owner* self) { delete static_cast<Kept*>(self); }},
          object(std::forward<From>(from)) {}
  };

  explicit Keeper(Owner* owner) : owner_(owner) {}

  [[gnu::noinline]] static void release(Owner* owner) noexcept {
    if (owner->keepers.fetch_add(-1) == 1) owner->destroy(owner);
  }

  Owner* owner_ = nullptr;
};

}  // namespace fg::detail
