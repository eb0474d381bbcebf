// A view of an array of structs. Each member is a view of its own, so a call reads only those that
// its function uses.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/base/leaves.hpp"
#include "fusegrad/base/views.hpp"

namespace fg {
namespace detail {

template <class Member>
struct MemberRow : RowElement<Member> {};
template <int R, int C, class T>
struct MemberRow<Mat<R, C, T>> : RowElement<Vec<R * C, T>> {};

template <class Member, bool IsConst, class T = typename MemberRow<Member>::type>
using RowsOfMember = Rows<MemberRow<Member>::width, std::conditional_t<IsConst, const T, T>>;

template <bool IsConst, class Member>
auto member_rows(const Rows<1, const char>& all, const void* record, const Member& member) {
  using T = typename MemberRow<Member>::type;
  constexpr bool is_row = Real<T> || std::is_integral_v<T>;
  static_assert(is_row,
                "fg: rows takes structs of numbers, Vecs, Mats and arrays of numbers, but this one "
                "has another member");
  using View = RowsOfMember<std::conditional_t<is_row, Member, float>, IsConst>;
  return member_of<View>(all,
                         reinterpret_cast<const char*>(&member) - static_cast<const char*>(record));
}

}  // namespace detail

/// One struct for each sample. Record is const unless the data may be written.
template <class Record>
class Records {
  using Plain = std::remove_const_t<Record>;
  using Bytes = Rows<1, const char>;
  static constexpr bool is_const = std::is_const_v<Record>;

  static auto members_of(const Bytes& all) {
    return detail::with_members(detail::probe<Plain>, [&](const auto&... member) {
      return std::make_tuple(detail::member_rows<is_const>(all, &detail::probe<Plain>, member)...);
    });
  }

 public:
  using value_type = Plain;
  using Members = decltype(members_of(std::declval<Bytes>()));

  explicit Records(Bytes all) : all_(std::move(all)), members_(members_of(all_)) {}

  std::size_t size() const { return all_.size(); }

  /// The samples at `indices`, in that order.
  template <detail::Contiguous Indices>
  Records select(Indices&& indices) const {
    return Records(all_.select(std::forward<Indices>(indices)));
  }
  Records select(std::initializer_list<Index> indices) const {
    return Records(all_.select(indices));
  }

  /// One member, as rows.
  template <class Member>
  auto operator[](Member Plain::* member) const {
    return detail::member_rows<is_const>(all_, &detail::probe<Plain>, detail::probe<Plain>.*member);
  }

  friend const Members& views_of(const Records& records) { return records.members_; }

 private:
  Bytes all_;
  Members members_;
};

/// The structs in a vector, an array or a span. Of Vecs, it gives rows of their width.
template <detail::Contiguous Container>
auto rows(Container&& data) {
  using Record = std::remove_reference_t<decltype(*std::data(data))>;
  if constexpr (detail::PlainVec<Record>) {
    return rows<Record::width>(std::forward<Container>(data));
  } else if constexpr (std::is_aggregate_v<Record> && !detail::is_array<detail::Bare<Record>>) {
    detail::Keeper keeper;
    auto& kept = detail::keep_alive(std::forward<Container>(data), keeper);
    return Records<Record>(Rows<1, const char>(
        detail::flat_rows(std::data(kept), std::size(kept), 1, sizeof(Record)), std::move(keeper)));
  } else {
    static_assert(detail::never<Container>,
                  "fg: rows(data) takes plain structs or Vecs; for numbers, give the width, as in "
                  "fg::rows<3>(data)");
  }
}

/// Where a call writes the last results of each sample.
template <class... Out>
struct Into {
  std::tuple<Out...> outputs;
};

/// As a call's last argument, it takes the last elements of the tuple that the function returns,
/// one for each view, and writes them as `map` would.
template <class... Out>
Into<Out...> into(const Out&... outputs) {
  return {{outputs...}};
}

namespace detail {

template <class V>
inline constexpr bool is_records = false;
template <class Record>
inline constexpr bool is_records<Records<Record>> = true;

template <class V>
inline constexpr bool is_into = false;
template <class... Out>
inline constexpr bool is_into<Into<Out...>> = true;

// What stands for several views.
template <class V>
concept ViewGroup = is_records<V> || is_into<V>;

// A tuple of references to the single views in a group, or in a tuple of groups and views.
template <class V>
auto single_views(const V& views) {
  if constexpr (is_records<V>) {
    return single_views(views_of(views));
  } else if constexpr (is_into<V>) {
    return single_views(views.outputs);
  } else if constexpr (is_tuple<V>) {
    return with_members(views,
                        [](const auto&... each) { return std::tuple_cat(single_views(each)...); });
  } else {
    return std::tie(views);
  }
}

template <class V>
using SingleViews = Owned<decltype(single_views(std::declval<const V&>()))>;

template <class V>
void for_each_view(const V& views, auto visit) {
  const auto all = single_views(views);
  for_each_member(all, visit);
}

}  // namespace detail
}  // namespace fg
