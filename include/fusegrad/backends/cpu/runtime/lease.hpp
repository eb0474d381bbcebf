// An object that a thread's calls reuse, one after another.
#pragma once

#include <utility>

#include "fusegrad/base/limits.hpp"

namespace fg::detail {

// A call inside another, as from a user's operation, gets an object of its own. So does one from a
// destructor that runs after the thread's objects have gone.
template <class T>
class Lease {
 public:
  Lease() : item_(spares().top) {
    if (item_ == nullptr) item_ = make();
    spares().top = item_->below;
  }
  ~Lease() {
    if (spares().closed) {
      destroy(item_);
    } else {
      item_->below = std::exchange(spares().top, item_);
    }
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  T& operator*() const { return item_->object; }
  T* operator->() const { return &item_->object; }

  struct Item {
    T object;
    Item* below = nullptr;
  };

  // While it lasts, the thread's calls get an object that belongs to someone else.
  class Loan {
   public:
    explicit Loan(Item& item) : item_(item) {
      if (!spares().closed) item.below = std::exchange(spares().top, &item);
    }
    ~Loan() {
      if (spares().top == &item_) spares().top = item_.below;
    }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

   private:
    Item& item_;
  };

 private:
  // It has no destructor, and so can be read until the thread's very end.
  struct Spares {
    Item* top = nullptr;
    bool closed = false;
  };

  struct Closer {
    ~Closer() {
      spares().closed = true;
      while (Item* item = spares().top) {
        spares().top = item->below;
        destroy(item);
      }
    }
  };

  static Spares& spares() {
    thread_local Spares own;
    return own;
  }

  [[gnu::cold, gnu::noinline]] static Item* make() {
    if (!spares().closed) {
      [[maybe_unused]] thread_local const Closer closer;
    }
    return within_memory("a call's working memory", [] { return new Item(); });
  }
  [[gnu::cold, gnu::noinline]] static void destroy(Item* item) { delete item; }

  Item* item_;
};

}  // namespace fg::detail
