// A quick hash, by which ranks find out that they differ.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "fusegrad/base/leaves.hpp"
#include "fusegrad/base/random.hpp"
#include "fusegrad/base/views.hpp"

namespace fg::detail {

class Fingerprint {
 public:
  constexpr std::uint64_t value() const {
    return mixed(mixed(mixed(lanes_[0], lanes_[1]), lanes_[2]), lanes_[3]);
  }

  constexpr void add_word(std::uint64_t word) { lanes_[0] = mixed(lanes_[0], word); }

  void add_bytes(const void* data, std::size_t size) {
    const auto* bytes = static_cast<const std::byte*>(data);
    const auto word = [&](std::size_t at, std::size_t count) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, bytes + at, count);
      return bits;
    };
    auto [a, b, c, d] = lanes_;  // Four chains hide the latency of the products.
    std::size_t at = 0;
    for (; at + 32 <= size; at += 32) {
      a = mixed(a, word(at, 8)), b = mixed(b, word(at + 8, 8));
      c = mixed(c, word(at + 16, 8)), d = mixed(d, word(at + 24, 8));
    }
    for (; at + 8 <= size; at += 8) a = mixed(a, word(at, 8));
    for (; at < size; ++at) b = mixed(b, word(at, 1));
    lanes_[0] = a, lanes_[1] = b, lanes_[2] = c, lanes_[3] = d;
  }

  // Of a type that it cannot look into, such as a user's own optimizer, it takes nothing.
  template <class T>
  void add(const T& object) {
    if constexpr (ArrayLeaf<T>) {
      add_bytes(object.values, sizeof object.values);
    } else if constexpr (std::is_floating_point_v<T>) {
      add_word(std::bit_cast<std::uint64_t>(static_cast<double>(object)));
    } else if constexpr (Leaf<T>) {
      add_word(static_cast<std::uint64_t>(object));
    } else if constexpr (requires { add_state(*this, object); }) {
      add_state(*this, object);
    } else if constexpr (Composite<const T>) {
      for_each_member(object, [&](const auto& member) { add(member); });
    }
  }

  void add(const Rng& rng) { add_word(rng.seed), add_word(rng.counter); }

  // Every `hop`-th sample. It does not depend on how they lie in memory.
  template <View V>
  void add_samples(const V& view, std::size_t hop) {
    using T = typename V::value_type;
    const Source& source = source_of(view);
    add_word(source.length);
    T gathered[V::width + 256];  // Short rows would leave three of the chains idle.
    std::size_t filled = 0;
    for (std::size_t sample = 0; sample < source.size(); sample += hop) {
      const T* first = source.sample<T>(sample);
      for (std::size_t step = 0; step < source.length; ++step) {
        const T* row = first + static_cast<std::ptrdiff_t>(step) * source.row_stride;
        for (int i = 0; i < V::width; ++i) gathered[filled++] = row[i * source.column_stride];
        if (filled >= 256) add_bytes(gathered, std::exchange(filled, 0) * sizeof(T));
      }
    }
    add_bytes(gathered, filled * sizeof(T));
  }

 private:
  // For each state, no two words give the same result.
  static constexpr std::uint64_t mixed(std::uint64_t state, std::uint64_t word) {
    return std::rotl((state ^ word) * 0x9E3779B97F4A7C15U, 29);
  }

  std::uint64_t lanes_[4] = {1, 2, 3, 4};
};

}  // namespace fg::detail
