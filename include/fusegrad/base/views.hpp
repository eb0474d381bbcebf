// Views that hand a batch to a function, one sample at a time, without copying it.
#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <type_traits>
#include <utility>
#include <vector>

#include "fusegrad/base/containers.hpp"
#include "fusegrad/base/limits.hpp"

namespace fg {
namespace detail {

template <template <int, class> class View, int N, class T>
class BasicView {
  static_assert(N > 0, "fg: a view's width must be positive");
  static_assert(Real<std::remove_const_t<T>> || std::is_integral_v<T>,
                "fg: a view's data must be float, double or an integer type");

 public:
  using value_type = std::remove_const_t<T>;
  static constexpr int width = N;

  BasicView() = default;
  explicit BasicView(const Source& source, Keeper data = {}, Keeper indices = {})
      : source_(source), data_(std::move(data)), indices_(std::move(indices)) {}

  /// The number of samples.
  std::size_t size() const { return source_.size(); }

  /// The samples at `indices`, in that order.
  template <Contiguous Indices>
  View<N, T> select(Indices&& indices) const {
    using Integer = Bare<decltype(*std::data(indices))>;
    static_assert(std::is_integral_v<Integer>, "fg: select needs a container of integers");
    Source chosen = source_;
    Keeper keeper;
    const auto use = [&](const auto& list) {
      chosen.indices = std::data(list);
      chosen.index_count = std::size(list);
      chosen.index_bytes = sizeof(*std::data(list));
    };
    if (source_.index_bytes == 0 && (sizeof(Integer) == 4 || sizeof(Integer) == 8)) {
      use(keep_alive(std::forward<Indices>(indices), keeper));
    } else {
      use(keep_alive(resolve(indices), keeper));
    }
    for (std::size_t i = 0; i < chosen.index_count; ++i) chosen.selected(i);
    return View<N, T>(chosen, data_, std::move(keeper));
  }
  View<N, T> select(std::initializer_list<Index> indices) const {
    return select(std::vector<Index>(indices));
  }

  /// Count columns, starting at column From.
  template <int From, int Count>
  auto columns() const {
    static_assert(From >= 0 && Count > 0 && From + Count <= N,
                  "fg: columns<From, Count> must lie within the view's width N");
    Source part = source_;
    if (part.data != nullptr) {
      part.data = static_cast<value_type*>(part.data) + From * part.column_stride;
    }
    return View<Count, T>(part, data_, indices_);
  }

  friend const Source& source_of(const BasicView& view) { return view.source_; }

  // Of a view of structs as bytes: the member at this offset.
  template <class Member>
  friend Member member_of(const BasicView& view, std::ptrdiff_t offset) {
    Source part = view.source_;
    if (part.data != nullptr) part.data = static_cast<char*>(part.data) + offset;
    part.sample_stride = part.row_stride /= std::ptrdiff_t{sizeof(typename Member::value_type)};
    part.column_stride = 1;
    return Member(part, view.data_, view.indices_);
  }

 private:
  template <class Indices>
  std::vector<Index> resolve(const Indices& indices) const {
    std::vector<Index> resolved;
    within_memory("the selected indices", [&] { resolved.reserve(std::size(indices)); });
    for (const auto index : indices) {
      check_index(index, size());
      resolved.push_back(static_cast<Index>(source_.selected(static_cast<std::size_t>(index))));
    }
    return resolved;
  }

  Source source_;
  Keeper data_;
  Keeper indices_;
};

template <std::integral Count>
std::size_t checked_count(Count count, const char* what) {
  if constexpr (std::is_signed_v<Count>) {
    if (count < 0) fail(what, " must not be negative, but is ", count);
  }
  if (static_cast<std::uint64_t>(count) > most_items)
    fail(what, " is ", count, ", but the limit is 10^12");
  return static_cast<std::size_t>(count);
}

// Groups rows into sequences that start `hop` rows apart.
inline Source sequences(Source rows, std::size_t length, std::size_t hop) {
  if (length == 0) fail("a sequence needs a positive length, but got 0");
  if (rows.count == 0) return rows.length = length, rows;  // an empty shard
  if (hop == 1 ? rows.count < length : rows.count % length != 0) {
    fail("cannot cut ", rows.count, " rows into sequences of length ", length);
  }
  rows.count = (rows.count + hop - length) / hop;
  rows.length = length;
  rows.sample_stride = rows.row_stride * static_cast<std::ptrdiff_t>(hop);
  return rows;
}

template <template <int, class> class View, int N, class Container, class Group>
auto make_view(Container&& container, Group group) {
  if constexpr (Contiguous<Container> &&
                (StridedArray<Container> || !requires { container.shape(); })) {
    Keeper keeper;
    auto& kept = keep_alive(std::forward<Container>(container), keeper);
    using T = typename RowElementOf<decltype(kept)>::type;
    return View<N, T>(group(rows_of<N>(kept)), std::move(keeper));
  } else {
    static_assert(never<Container>,
                  "fg: a view needs numbers in memory: a vector, span, array, Table, xtensor or "
                  "strided xtensor view. Evaluate a lazy expression first; give a pointer its "
                  "row count");
    return View<N, const float>();
  }
}

}  // namespace detail

/// One row of N numbers for each sample. T is const unless the data may be written.
template <int N, class T = const float>
struct Rows : detail::BasicView<Rows, N, T> {
  using detail::BasicView<Rows, N, T>::BasicView;

  /// A copy of one sample's row.
  Vec<N, std::remove_const_t<T>> at(std::size_t sample) const {
    detail::check_index(sample, this->size());
    const detail::Source& source = source_of(*this);
    const T* const first = source.sample<T>(sample);
    Vec<N, std::remove_const_t<T>> row;
    for (int i = 0; i < N; ++i) row.values[i] = first[i * source.column_stride];
    return row;
  }
};

/// One sequence of rows for each sample.
template <int N, class T = const float>
struct Series : detail::BasicView<Series, N, T> {
  using detail::BasicView<Series, N, T>::BasicView;

  /// The number of rows in each sequence.
  std::size_t length() const { return source_of(*this).length; }
};

/// Sets the batch size of a call that has no data.
struct Samples {
  std::size_t count = 0;
};

template <int N, class Container>
auto rows(Container&& data) {
  return detail::make_view<Rows, N>(std::forward<Container>(data), [](auto all) { return all; });
}

template <int N, class T>
Rows<N, T> rows(T* data, std::integral auto count) {
  return Rows<N, T>(detail::flat_rows(data, detail::checked_count(count, "a row count") * N, N));
}

/// Cuts the rows into sequences of `length`, one after another.
template <int N, class Container>
auto series(Container&& data, std::integral auto length) {
  const std::size_t steps = detail::checked_count(length, "a length");
  if constexpr (detail::StridedArray<Container>) {
    if (data.shape().size() == 3 && data.shape()[1] != steps) {
      detail::fail("cannot view sequences of length ", data.shape()[1], " as length ", steps);
    }
  }
  return detail::make_view<Series, N>(std::forward<Container>(data), [=](detail::Source all) {
    return detail::sequences(all, steps, steps);
  });
}

/// Every run of `length` consecutive rows.
template <int N, class Container>
auto windows(Container&& data, std::integral auto length) {
  const std::size_t steps = detail::checked_count(length, "a length");
  return detail::make_view<Series, N>(std::forward<Container>(data), [=](detail::Source all) {
    return detail::sequences(all, steps, 1);
  });
}

inline Samples samples(std::integral auto count) {
  return {detail::checked_count(count, "a sample count")};
}

namespace detail {

template <class V>
inline constexpr bool is_rows = false;
template <int N, class T>
inline constexpr bool is_rows<Rows<N, T>> = true;

template <class V>
inline constexpr bool is_series = false;
template <int N, class T>
inline constexpr bool is_series<Series<N, T>> = true;

template <class V>
concept View = is_rows<V> || is_series<V>;

}  // namespace detail
}  // namespace fg
