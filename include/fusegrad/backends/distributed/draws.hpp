// A call's arguments, with copies in place of its Rngs.
#pragma once

#include <cstdint>
#include <tuple>
#include <type_traits>

#include "fusegrad/base/random.hpp"

namespace fg::detail {

// Copies serve several GPUs, and leave the Rngs as they were if the call fails on any rank.
template <class... A>
class WithOwnNoise {
 public:
  // An Rng that is passed twice gives two keys, so each is advanced here, and then set back.
  explicit WithOwnNoise(A&... arguments) : own_{copy_of(arguments)...} {
    (move_on(arguments, -1), ...);
  }

  // For a rank whose samples are numbered from 0, as every other's are.
  void separate(int rank) {
    apply([&](auto&... each) { (separate(each, rank), ...); });
  }

  template <class Use>
  decltype(auto) apply(Use use) {
    return std::apply(use, own_);
  }

  static void advance(A&... arguments) { (move_on(arguments, 1), ...); }

 private:
  template <class B>
  using Own = std::conditional_t<std::is_same_v<B, Rng>, Rng, B&>;

  template <class B>
  static Own<B> copy_of(B& argument) {
    Own<B> copy = argument;
    move_on(argument, 1);
    return copy;
  }

  static void move_on(Rng& rng, int draws) { rng.counter += static_cast<std::uint64_t>(draws); }
  static void move_on(const auto& /*other*/, int /*draws*/) {}
  static void separate(Rng& rng, int rank) { rng = Rng{random_bits(rng(), rank)}; }
  static void separate(const auto& /*other*/, int /*rank*/) {}

  std::tuple<Own<A>...> own_;
};

}  // namespace fg::detail
