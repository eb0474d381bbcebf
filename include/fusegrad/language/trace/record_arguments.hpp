// Views of structs as arguments, and the views that a call writes beside its means.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/language/trace/arguments.hpp"
#include "fusegrad/language/trace/parts.hpp"

namespace fg::detail {

template <class Member, class S = ScalarOfElement<typename MemberRow<Member>::type>>
using SeenMember = TracedOf<MemberRow<Member>::width, shape_of<Member>.rows, Order::row_major, S>;

// What a function sees of a struct whose members' types are fixed. It takes a structured binding.
template <class Record, class... Seen>
struct TracedRecord {
  std::tuple<Seen...> members;

  template <std::size_t Position>
  constexpr auto get() const {
    return std::get<Position>(members);
  }

  template <class Member>
  constexpr SeenMember<Member> operator[](Member Record::* wanted) const {
    return with_members(probe<Record>, [&](const auto&... member) {
      const void* const addresses[] = {&member...};
      return find<SeenMember<Member>>(addresses, &(probe<Record>.*wanted),
                                      std::index_sequence_for<Seen...>{});
    });
  }

 private:
  template <class Wanted, std::size_t... Position>
  constexpr Wanted find(const void* const* addresses, const void* wanted,
                        std::index_sequence<Position...> /*all*/) const {
    Wanted found;
    const auto take = [&]<class Own>(const Own& value, const void* address) {
      if constexpr (std::is_same_v<Own, Wanted>) {
        if (address == wanted) found = value;
      }
    };
    (take(get<Position>(), addresses[Position]), ...);
    return found;
  }
};

// The same struct with traced members, where its template arguments allow that.
template <class Record>
struct WithTracedMembers {
  template <class Member>
  using Seen = SeenMember<Member>;
  using type = typename ReplacedParts<Record, Seen>::type;
};
template <template <template <int, class> class> class Record>
struct WithTracedMembers<Record<Vec>> {
  using type = Record<Var>;
};

template <class Views>
inline constexpr int leaves_of_views = 0;
template <class... V>
inline constexpr int leaves_of_views<std::tuple<V...>> = (0 + ... + Argument<V>::leaves);

template <class Group>
struct GroupArgument : WithoutProbe<leaves_of_views<SingleViews<Group>>, true> {
  static void bind(auto& binder, const auto& group) {
    for_each_view(group, [&]<class V>(const V& view) { Argument<V>::bind(binder, view); });
  }
};

template <class Record>
struct Argument<Records<Record>> : GroupArgument<Records<Record>> {
  template <class Scalar>
  static constexpr auto trace(Tracer& tracer, const char& nothing) {
    const auto read = [&]<class Member>(const Member& /*type*/) {
      const auto row =
          Argument<RowsOfMember<Member, false>>::template trace<Scalar>(tracer, nothing);
      return SeenMember<Member>(tracer, row.node());
    };
    return with_members(probe<Record>, [&]<class... Member>(const Member&... member) {
      using Same = typename WithTracedMembers<Record>::type;
      if constexpr (std::is_same_v<decltype(with_members(std::declval<Same&>(), ListMembers{})),
                                   PartList<SeenMember<Member>...>>) {
        return Same{read(member)...};
      } else {
        return TracedRecord<Record, SeenMember<Member>...>{{read(member)...}};
      }
    });
  }
};

template <class... Out>
struct Argument<Into<Out...>> : GroupArgument<Into<Out...>> {};

template <class Record>
struct CanonicalType<Records<Record>> {
  using type = Records<std::remove_const_t<Record>>;
};

}  // namespace fg::detail

template <class Record, class... Seen>
struct std::tuple_size<fg::detail::TracedRecord<Record, Seen...>>
    : std::tuple_size<std::tuple<Seen...>> {};
template <std::size_t Position, class Record, class... Seen>
struct std::tuple_element<Position, fg::detail::TracedRecord<Record, Seen...>>
    : std::tuple_element<Position, std::tuple<Seen...>> {};
