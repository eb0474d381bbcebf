// Leads from an operation's type to an integer key and back, so that nodes stay plain data while
// the set of operations stays open.
#pragma once

#include <cstdint>
#include <type_traits>

namespace fg::detail {

// FNV-1a of this function's name, which spells out Op.
template <class Op>
constexpr std::uint64_t hash_of_name() {
  std::uint64_t hash = 0xCBF29CE484222325U;
  for (const char* c = __PRETTY_FUNCTION__; *c != 0; ++c) {
    hash = (hash ^ static_cast<unsigned char>(*c)) * 0x100000001B3U;
  }
  return hash;
}

// Declares a function for each key. Registration<Op> defines it, and its return type names Op.
// Two operations with one key would define it twice, which does not compile.
template <std::uint64_t Key>
struct OperationKey {
#if defined(__NVCC__)
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1301
#endif
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wnon-template-friend"
#endif
  friend constexpr auto operation_for(OperationKey);
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif
#if defined(__NVCC__)
#pragma nv_diagnostic pop
#endif
};

template <class Op>
struct Registration {
  static constexpr std::uint64_t key = hash_of_name<Op>();
  // The declaration must come first: g++ refuses it once the return type has been deduced.
  static_assert(std::is_empty_v<OperationKey<key>>);
  friend constexpr auto operation_for(OperationKey<key>) { return std::type_identity<Op>{}; }
};

template <class Op>
inline constexpr std::uint64_t key_of = Registration<Op>::key;

template <std::uint64_t Key>
using OperationOf = typename decltype(operation_for(OperationKey<Key>{}))::type;

}  // namespace fg::detail
