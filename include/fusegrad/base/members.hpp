// Reflection: visits the members of an aggregate, array or tuple in declaration order.
#pragma once

#include <array>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/base/error.hpp"

namespace fg::detail {

template <class T>
inline constexpr bool is_array = std::is_array_v<T>;
template <class T, std::size_t N>
inline constexpr bool is_array<std::array<T, N>> = true;

template <class T>
inline constexpr bool is_tuple = false;
template <class... T>
inline constexpr bool is_tuple<std::tuple<T...>> = true;
template <class A, class B>
inline constexpr bool is_tuple<std::pair<A, B>> = true;

template <class T>
concept Composite = is_array<std::remove_cv_t<T>> || is_tuple<std::remove_cv_t<T>> ||
                    (std::is_class_v<T> && (std::is_aggregate_v<T> || std::is_empty_v<T>));

template <class First = void, class... Rest>
constexpr auto first_not_void() {
  if constexpr (!std::is_void_v<First> || sizeof...(Rest) == 0) {
    return std::type_identity<First>{};
  } else {
    return first_not_void<Rest...>();
  }
}

// std::apply would add several functions, and the traits for its noexcept.
template <class Tuple, class Visit, std::size_t... Position>
constexpr auto with_elements(Tuple& tuple, Visit visit, std::index_sequence<Position...> /*all*/) {
  return visit(std::get<Position>(tuple)...);
}

// C++20 can neither count members nor bind a pack of them, so each count is spelled out.
// FG_LIST_n(item) expands to item(1), ..., item(n).
#define FG_LIST_1(item) item(1)
#define FG_LIST_2(item) FG_LIST_1(item), item(2)
#define FG_LIST_3(item) FG_LIST_2(item), item(3)
#define FG_LIST_4(item) FG_LIST_3(item), item(4)
#define FG_LIST_5(item) FG_LIST_4(item), item(5)
#define FG_LIST_6(item) FG_LIST_5(item), item(6)
#define FG_LIST_7(item) FG_LIST_6(item), item(7)
#define FG_LIST_8(item) FG_LIST_7(item), item(8)
#define FG_LIST_9(item) FG_LIST_8(item), item(9)
#define FG_LIST_10(item) FG_LIST_9(item), item(10)
#define FG_LIST_11(item) FG_LIST_10(item), item(11)
#define FG_LIST_12(item) FG_LIST_11(item), item(12)
#define FG_LIST_13(item) FG_LIST_12(item), item(13)
#define FG_LIST_14(item) FG_LIST_13(item), item(14)
#define FG_LIST_15(item) FG_LIST_14(item), item(15)
#define FG_LIST_16(item) FG_LIST_15(item), item(16)
#define FG_LIST_17(item) FG_LIST_16(item), item(17)
#define FG_LIST_18(item) FG_LIST_17(item), item(18)
#define FG_LIST_19(item) FG_LIST_18(item), item(19)
#define FG_LIST_20(item) FG_LIST_19(item), item(20)
#define FG_LIST_21(item) FG_LIST_20(item), item(21)
#define FG_LIST_22(item) FG_LIST_21(item), item(22)
#define FG_LIST_23(item) FG_LIST_22(item), item(23)
#define FG_LIST_24(item) FG_LIST_23(item), item(24)
#define FG_LIST_25(item) FG_LIST_24(item), item(25)
#define FG_LIST_26(item) FG_LIST_25(item), item(26)
#define FG_LIST_27(item) FG_LIST_26(item), item(27)
#define FG_LIST_28(item) FG_LIST_27(item), item(28)
#define FG_LIST_29(item) FG_LIST_28(item), item(29)
#define FG_LIST_30(item) FG_LIST_29(item), item(30)
#define FG_LIST_31(item) FG_LIST_30(item), item(31)
#define FG_LIST_32(item) FG_LIST_31(item), item(32)
#define FG_LIST_33(item) FG_LIST_32(item), item(33)
// An empty pair of braces initialises exactly one member, even a C array.
#define FG_BRACES(i) \
  {                  \
  }
#define FG_MEMBER(i) member##i
#define FG_BIND_MEMBERS(n, more)                                    \
  else if constexpr (!requires { T{FG_LIST_##more(FG_BRACES)}; }) { \
    auto& [FG_LIST_##n(FG_MEMBER)] = object;                        \
    return visit(FG_LIST_##n(FG_MEMBER));                           \
  }

// Calls visit(members...).
template <class Object, class Visit>
constexpr auto with_members(Object& object, Visit visit) {
  using T = std::remove_cv_t<Object>;
  // clang-format off
  if constexpr (is_tuple<T>) {
    return with_elements(object, visit, std::make_index_sequence<std::tuple_size_v<T>>{});
  }
  else if constexpr (std::is_empty_v<T>) { return visit(); }
  FG_BIND_MEMBERS(1, 2) FG_BIND_MEMBERS(2, 3) FG_BIND_MEMBERS(3, 4) FG_BIND_MEMBERS(4, 5)
  FG_BIND_MEMBERS(5, 6) FG_BIND_MEMBERS(6, 7) FG_BIND_MEMBERS(7, 8) FG_BIND_MEMBERS(8, 9)
  FG_BIND_MEMBERS(9, 10) FG_BIND_MEMBERS(10, 11) FG_BIND_MEMBERS(11, 12) FG_BIND_MEMBERS(12, 13)
  FG_BIND_MEMBERS(13, 14) FG_BIND_MEMBERS(14, 15) FG_BIND_MEMBERS(15, 16) FG_BIND_MEMBERS(16, 17)
  FG_BIND_MEMBERS(17, 18) FG_BIND_MEMBERS(18, 19) FG_BIND_MEMBERS(19, 20) FG_BIND_MEMBERS(20, 21)
  FG_BIND_MEMBERS(21, 22) FG_BIND_MEMBERS(22, 23) FG_BIND_MEMBERS(23, 24) FG_BIND_MEMBERS(24, 25)
  FG_BIND_MEMBERS(25, 26) FG_BIND_MEMBERS(26, 27) FG_BIND_MEMBERS(27, 28) FG_BIND_MEMBERS(28, 29)
  FG_BIND_MEMBERS(29, 30) FG_BIND_MEMBERS(30, 31) FG_BIND_MEMBERS(31, 32) FG_BIND_MEMBERS(32, 33)
  else {
    static_assert(never<T>, "fg: an aggregate may have 32 members, but this one has more; group "
                            "some of them in a nested struct or a std::array");
  }
  // clang-format on
}

#undef FG_BIND_MEMBERS
#undef FG_MEMBER
#undef FG_BRACES

template <class... Part>
struct PartList {
  static constexpr std::size_t size = sizeof...(Part);

  template <class... More>
  constexpr PartList<Part..., More...> operator+(PartList<More...> /*more*/) const {
    return {};
  }
};

// As a visitor, it gives the members' types.
struct ListMembers {
  template <class... M>
  constexpr PartList<std::remove_cv_t<M>...> operator()(M&... /*members*/) const {
    return {};
  }
};

template <Composite Object, class Visit>
constexpr void for_each_member(Object& object, Visit&& visit) {
  if constexpr (is_array<std::remove_cv_t<Object>>) {
    // By position, as nvcc cannot compare pointers into a probe's array.
    for (std::size_t i = 0; i < std::size(object); ++i) visit(object[i]);
  } else {
    with_members(object, [&](auto&... members) { (visit(members), ...); });
  }
}

}  // namespace fg::detail
