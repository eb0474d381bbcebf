// The names of an aggregate's members, read from how the compiler prints their addresses.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "fusegrad/base/leaves.hpp"

namespace fg::detail {

constexpr bool is_identifier_part(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         static_cast<unsigned char>(c) >= 0x80;
}

constexpr std::string_view last_identifier(std::string_view text) {
  while (!is_identifier_part(text.back())) text.remove_suffix(1);
  std::size_t start = text.size();
  while (start > 0 && is_identifier_part(text[start - 1])) --start;
  return text.substr(start);
}

// Inside a struct, because clang 14 takes no bare pointer to a member as a template argument.
template <class T>
struct AddressOf {
  const T* member;
};

template <auto Address>
constexpr const char* spelling_of() {
  return __PRETTY_FUNCTION__;
}

template <class T>
constexpr const char* spelling_of_type() {
  return __PRETTY_FUNCTION__;
}

// The type's own name, without namespaces or template arguments.
template <class T>
constexpr std::string_view type_name() {
  std::string_view name = spelling_of_type<T>();
  name.remove_suffix(1);
  for (int depth = 0; depth > 0 || name.back() == '>'; name.remove_suffix(1)) {
    depth += name.back() == '>' ? 1 : name.back() == '<' ? -1 : 0;
  }
  return last_identifier(name);
}

// Room for an object that is never made, because its members' initialisers may do anything.
template <class T>
union Unmade {
  char nothing = 0;
  T object;

  constexpr Unmade() {}
  ~Unmade() {}
};
template <class T>
inline Unmade<T> unmade;

template <std::size_t Position>
struct AddressOfMember {
  template <class First, class... Rest>
  constexpr auto operator()([[maybe_unused]] First& first, [[maybe_unused]] Rest&... rest) const {
    if constexpr (Position == 0) {
      return AddressOf<First>{&first};
    } else {
      return AddressOfMember<Position - 1>{}(rest...);
    }
  }
};

template <class Object, std::size_t Position>
inline constexpr std::string_view member_name = last_identifier(
    spelling_of<with_members(unmade<Object>.object, AddressOfMember<Position>{})>());

// Keys are PyTorch's: "fc1.weight", "blocks.0.bias".
inline std::string joined(const std::string& key, std::string_view name) {
  return message_of(key, key.empty() || name.empty() ? "" : ".", name);
}

// The empty part is the whole.
inline bool is_within_part(std::string_view key, std::string_view part) {
  return key.starts_with(part) &&
         (part.empty() || key.size() == part.size() || key[part.size()] == '.');
}

// Calls visit(the member's key, member).
template <class Object, class Visit>
void for_each_named_member(Object& object, const std::string& key, Visit visit) {
  using T = std::remove_cv_t<Object>;
  if constexpr (is_array<T> || is_tuple<T>) {
    std::size_t position = 0;
    for_each_member(object,
                    [&](auto& member) { visit(joined(key, std::to_string(position++)), member); });
  } else if constexpr (requires { typename T::unnamed_members; }) {
    for_each_member(object, [&](auto& member) { visit(key, member); });
  } else {
    with_members(object, [&](auto&... members) {
      [&]<std::size_t... Position>(std::index_sequence<Position...>) {
        (visit(joined(key, member_name<T, Position>), members), ...);
      }(std::index_sequence_for<decltype(members)...>{});
    });
  }
}

// Calls visit(key, leaf).
template <class Object, class Visit>
void for_each_named_leaf(Object& object, Visit&& visit, const std::string& key = {}) {
  if constexpr (Leaf<Object>) {
    visit(key, object);
  } else if constexpr (is_reflectable<std::remove_cv_t<Object>>()) {
    for_each_named_member(object, key, [&](const std::string& name, auto& member) {
      for_each_named_leaf(member, visit, name);
    });
  }
}

// Writes the keys of the arrays that a gradient covers, each with a 0 at its end. It runs only at
// compile time, so that an error can name a key at no cost in code.
struct KeyWriter {
  char* text = nullptr;  // or null, to find the size
  std::size_t size = 0;

  struct Path {
    const Path* parent;
    std::string_view name;  // or else a position
    std::size_t position = 0;
  };

  constexpr void put(char c) {
    if (text != nullptr) text[size] = c;
    ++size;
  }

  constexpr void put_number(std::size_t number) {
    if (number >= 10) put_number(number / 10);
    put(static_cast<char>('0' + number % 10));
  }

  constexpr void put_path(const Path* path) {
    if (path == nullptr) return;
    put_path(path->parent);
    if (path->parent != nullptr) put('.');
    if (path->name.empty()) put_number(path->position);
    for (const char c : path->name) put(c);
  }

  template <class T, class... Member, std::size_t... Position>
  constexpr void add_members(const Path* path, PartList<Member...> /*members*/,
                             std::index_sequence<Position...> /*positions*/) {
    if constexpr (requires { typename T::unnamed_members; }) {
      (add<Member>(path), ...);
    } else if constexpr (is_tuple<T>) {
      (add<Member>(Path{path, {}, Position}), ...);
    } else {
      (add<Member>(Path{path, member_name<T, Position>}), ...);
    }
  }

  template <class T>
  constexpr void add(const Path& path) {
    add<T>(&path);
  }

  template <class T>
  constexpr void add(const Path* path) {
    if constexpr (Leaf<T>) {
      if (TrainedArray<T>) put_path(path), put(0);
    } else if constexpr (is_array<T>) {
      using Element = Bare<decltype(std::declval<T&>()[0])>;
      for (std::size_t i = 0; i < sizeof(T) / sizeof(Element); ++i) add<Element>(Path{path, {}, i});
    } else if constexpr (Composite<T>) {
      using Members = decltype(with_members(std::declval<T&>(), ListMembers{}));
      add_members<T>(path, Members{}, std::make_index_sequence<Members::size>{});
    }
  }
};

template <class Model>
constexpr std::size_t write_keys(char* text) {
  KeyWriter writer{text};
  writer.add<Model>(nullptr);
  return writer.size;
}

template <class Model>
inline constexpr auto trained_keys = [] {
  std::array<char, write_keys<Model>(nullptr) + 1> text{};
  write_keys<Model>(text.data());
  return text;
}();

}  // namespace fg::detail

namespace fg {

/// Calls visit(name, parameter) for each Param and ParamMat, in the order of their declaration.
template <class Model, class Visit>
void for_each_parameter(Model&& model, Visit visit) {
  detail::for_each_named_leaf(model, [&]<class L>(const std::string& name, L& leaf) {
    if constexpr (detail::TrainedArray<L> || detail::PlainArray<Model>) visit(name, leaf);
  });
}

namespace kit {

/// Calls visit(the array's number, its first parameter's, an array of its type) for each array of
/// parameters within the part that has this key. It throws if there is none.
template <class Model, class Visit>
void for_each_array_of(std::string_view part, Visit visit) {
  std::size_t number = 0, first = 0;
  bool found = false;
  std::string known;
  const auto& model = detail::probe<detail::Owned<Model>>;
  fg::for_each_parameter(model, [&](const std::string& key, const auto& array) {
    const bool within = detail::is_within_part(key, part);
    if (within) visit(number, first, array);
    found = found || within;
    known += (number++ == 0 ? "" : ", ") + (key.empty() ? "\"\"" : key);
    first += array.size();
  });
  if (!found)
    detail::fail("the model has no part named \"", part, "\"; its parameters are ", known);
}

}  // namespace kit
}  // namespace fg
