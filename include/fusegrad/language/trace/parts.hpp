// Values made of several parts, such as a scan's state: tuples, arrays and aggregates of operands.
#pragma once

#include <array>
#include <cstddef>

#include "fusegrad/base/table.hpp"
#include "fusegrad/language/trace/var.hpp"

namespace fg::detail {

// A trajectory of run-time length: in the graph, or as the table that it becomes.
template <class A>
concept Recording = requires { typename Bare<A>::recorded_scalar; };
template <class A>
inline constexpr bool is_table = false;
template <class T>
inline constexpr bool is_table<BasicTable<T>> = true;

template <class A>
concept SinglePart = Operand<A> || Recording<A> || is_table<Bare<A>>;

template <class Whole, class Visit>
constexpr void for_each_part(Whole& whole, Visit&& visit) {
  if constexpr (SinglePart<Whole>) {
    visit(whole);
  } else if constexpr (Composite<Whole>) {
    for_each_member(whole, [&](auto& member) { for_each_part(member, visit); });
  } else {
    static_assert(never<Whole>,
                  "fg: a value, or a tuple, array or aggregate of values, was needed, but another "
                  "type came");
  }
}

// Calls visit(part of `to`, the same part of `from`).
template <class To, class From, class Visit>
constexpr void zip_parts(To& to, const From& from, Visit&& visit) {
  if constexpr (Operand<To> && Operand<From>) {
    visit(to, from);
  } else if constexpr (is_array<To> && is_array<From>) {
    static_assert(sizeof to / sizeof to[0] == sizeof from / sizeof from[0],
                  "fg: a scan's body must return as many parts as its state has");
    for (std::size_t i = 0; i < std::size(to); ++i) zip_parts(to[i], from[i], visit);
  } else if constexpr (!Operand<To> && !Operand<From> && Composite<From>) {
    with_members(to, [&](auto&... targets) {
      with_members(from, [&](const auto&... sources) {
        constexpr bool alike = sizeof...(targets) == sizeof...(sources);
        static_assert(alike, "fg: a scan's body must return as many parts as its state has");
        if constexpr (alike) (zip_parts(targets, sources, visit), ...);
      });
    });
  } else {
    static_assert(never<To>, "fg: a scan's body must return a value shaped like its state");
  }
}

// The types of the parts; an array's element type stands once.
template <class Whole>
constexpr auto list_parts() {
  if constexpr (Operand<Whole> || !Composite<Whole>) {
    return PartList<Whole>{};
  } else if constexpr (is_array<Whole>) {
    return list_parts<Bare<decltype(std::declval<Whole&>()[0])>>();
  } else {
    const auto join = []<class... M>(M&... /*members*/) {
      return (PartList<>{} + ... + list_parts<Bare<M>>());
    };
    return decltype(with_members(std::declval<Whole&>(), join)){};
  }
}

template <class Whole>
using PartsOf = decltype(list_parts<Bare<Whole>>());

struct Widths {
  int expected = 1, given = 1;
};

template <class To, class From>
constexpr Widths first_mismatch();

template <class... To, class... From>
constexpr Widths first_mismatch(PartList<To...> /*to*/, PartList<From...> /*from*/) {
  Widths found;
  if constexpr (sizeof...(To) == sizeof...(From))
    ((found = found.expected == found.given ? first_mismatch<To, From>() : found), ...);
  return found;
}

// The widths of the first parts that zip_parts would pair, but that differ. A number fits any.
template <class To, class From>
constexpr Widths first_mismatch() {
  if constexpr (Operand<To> && Operand<From>) {
    return {width_of<To>, Number<From> ? width_of<To> : width_of<From>};
  } else if constexpr (is_array<To> && is_array<From>) {
    return first_mismatch<Bare<decltype(std::declval<To&>()[0])>,
                          Bare<decltype(std::declval<From&>()[0])>>();
  } else if constexpr (!std::is_same_v<To, From> && !Operand<To> && !Operand<From> &&
                       Composite<To> && Composite<From>) {
    return first_mismatch(decltype(with_members(std::declval<To&>(), ListMembers{})){},
                          decltype(with_members(std::declval<From&>(), ListMembers{})){});
  } else {
    return {};
  }
}

// Whole, with each part's type replaced by Replace<part>. This reaches the parts that are template
// arguments; a struct that names its members' types stays as it is.
template <class Whole, template <class> class Replace>
struct ReplacedParts {
  using type = Whole;
};
template <SinglePart Part, template <class> class Replace>
struct ReplacedParts<Part, Replace> {
  using type = Replace<Part>;
};
template <class Element, std::size_t N, template <class> class Replace>
struct ReplacedParts<std::array<Element, N>, Replace> {
  using type = std::array<typename ReplacedParts<Element, Replace>::type, N>;
};
template <template <class...> class Whole, class... Member, template <class> class Replace>
  requires(!SinglePart<Whole<Member...>> && (is_tuple<Whole<Member...>> || !(Real<Member> && ...)))
struct ReplacedParts<Whole<Member...>, Replace> {
  using type = Whole<typename ReplacedParts<Bare<Member>, Replace>::type...>;
};

}  // namespace fg::detail
