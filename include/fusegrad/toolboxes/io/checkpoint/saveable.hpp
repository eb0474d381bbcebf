// Tells whether a file can hold a type, without an error if it cannot.
#pragma once

#include <cstddef>
#include <type_traits>
#include <vector>

#include "fusegrad/base/leaves.hpp"

namespace fg::detail {

template <class T>
inline constexpr bool is_vector = false;
template <class T, class Allocator>
inline constexpr bool is_vector<std::vector<T, Allocator>> = !std::is_same_v<T, bool>;

template <class T>
concept SavedNumber = (Number<T> || std::is_enum_v<T>) && sizeof(T) <= 8;

// Stand-ins for a member's initialiser, by which an aggregate is examined without decomposing it.
struct AnyValue {
  template <class Member>
  operator Member() const;
};
struct AnyDefault {
  template <class Member>
    requires requires(void (*take)(Member)) { take({}); }
  operator Member() const;
};
template <class T>
struct AnyBase {
  template <class Base>
    requires(std::is_base_of_v<Base, T> && !std::is_same_v<Base, T>)
  operator Base() const;
};

// `with_members` counts members by empty braces, which a base or a member without a default
// defeats.
template <class T, std::size_t... Taken>
constexpr bool has_countable_members() {
  if constexpr (sizeof...(Taken) < 64 &&
                requires { T{(void(Taken), AnyValue{})..., AnyValue{}}; }) {
    return has_countable_members<T, Taken..., 0>();
  } else {
    return requires { T{(void(Taken), AnyDefault{})...}; } && !requires { T{AnyBase<T>{}}; } &&
           !requires {
             T{{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {},
               {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}};
           };
  }
}

template <class T>
constexpr bool is_saveable();

template <class... Member>
constexpr bool are_saveable(PartList<Member...> /*members*/) {
  return (is_saveable<Member>() && ...);
}

// It follows Contents::add.
template <class T>
constexpr bool is_saveable() {
  if constexpr (SavedNumber<T> || ArrayLeaf<T> || requires(T object) { object.list_saved(0); }) {
    return true;
  } else if constexpr (is_vector<T> || is_array<T>) {
    return is_saveable<Bare<decltype(std::declval<T&>()[0])>>();
  } else if constexpr (Composite<T> && std::is_default_constructible_v<T> &&
                       std::is_copy_assignable_v<T>) {
    if constexpr (is_tuple<T> || std::is_empty_v<T> || has_countable_members<T>())
      return are_saveable(decltype(with_members(std::declval<T&>(), ListMembers{})){});
  }
  return false;
}

}  // namespace fg::detail
