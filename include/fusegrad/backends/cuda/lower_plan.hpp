// Lowers a plan to the type of its kernel: the stages, and what a block does around them.
#pragma once

#include <type_traits>
#include <utility>

#include "fusegrad/backends/cuda/lower_stages.hpp"

namespace fg::detail::gpu {

template <int Bytes, bool IsReal, bool IsSigned>
using StoredNumber = std::conditional_t<IsReal, std::conditional_t<Bytes == 4, float, double>,
                                        StoredInteger<IsSigned ? -Bytes : Bytes>>;

template <class P, int Leaf>
constexpr auto lower_staging() {
  constexpr LeafInfo leaf = P::leaves[Leaf];
  constexpr int slot = P::slots.of[Leaf], staged = P::shared.staged[Leaf];
  if constexpr (leaf.origin == Origin::value || staged == none) {
    return Sequence<>{};
  } else if constexpr (leaf.origin == Origin::array) {
    return RequestArray<Ref<Word, 0, leaf.bytes / 4, Where::leaf, slot, 0, leaf.aligned>, staged>{};
  } else {
    return Copy<Ref<StoredNumber<leaf.bytes, leaf.is_real, leaf.is_signed>, 0, 1, Where::leaf, slot,
                    0, false>,
                Ref<std::conditional_t<leaf.is_real, double, Index>, 0, 1, Where::shared, 0, staged,
                    true>>{};
  }
}

template <class P, int Number, int Ahead>
constexpr auto lower_request() {
  if constexpr (arrival_at<P, Number> == none) {
    return Sequence<>{};
  } else {
    using View = Ref<Word, 0, 1, Where::shared, 0, P::slots.of[arrival_at<P, Number>], false>;
    return RequestRows<View, InboxAt<P, Number>, Ahead>{};
  }
}

template <class P, int Ahead, int... Number>
auto lower_requests(std::integer_sequence<int, Number...> /*stages*/)
    -> Sequence<decltype(lower_request<P, Number, Ahead>())...>;

// The stage from which on the inboxes are free for the next tile.
template <class P>
constexpr int end_of_arrivals() {
  int end = count_once(P::fusion);
  for (int stage = end; stage < P::fusion.count; ++stage) {
    const bool phase_goes_on = stage == end && stage > 0 && P::fusion.groups[stage - 1].beside_next;
    if (phase_goes_on || arrival_of<P>(HeadsOf<P>::read(stage).node) != none) end = stage + 1;
  }
  return end;
}

template <class P, int Ahead>
using Requests =
    decltype(lower_requests<P, Ahead>(std::make_integer_sequence<int, end_of_arrivals<P>()>{}));

template <class P, int Number>
constexpr auto lower_rounding() {
  constexpr PackedMatrix matrix = P::Function::packed.of[Number];
  using From =
      decltype(lower_ref<P, float, 0, 1, Spaces::leaf(matrix.leaf), 4 * matrix.first, true>());
  using To =
      decltype(lower_ref<P, float, 0, 1, Spaces::leaf(P::spaces.leaves - 1), 4 * matrix.offset>());
  return RoundMatrix<From, To, matrix.rows, matrix.depth>{};
}

template <class P>
constexpr auto lower_roundings() {
  if constexpr (RoundsProducts<typename P::Function>) {
    return []<int... Number>(std::integer_sequence<int, Number...>) {
      return Sequence<decltype(lower_rounding<P, Number>())...>{};
    }(std::make_integer_sequence<int, P::Function::packed.count>{});
  } else {
    return Sequence<>{};
  }
}

template <class P>
constexpr int home_of(const SumSlot& slot) {
  return P::sums.homes[slot.target] + slot.first * size_of(slot.type);
}

// Slots of one target take turns.
template <class P, int Number, class Stage>
using InTurn = std::conditional_t<P::sums.has_later(Number), Phase<Stage>, Stage>;

template <class P, int Number>
using Release = std::conditional_t<P::held.first[Number] == none, Sequence<>,
                                   InTurn<P, Number, decltype(lower_fragments<P, Number>())>>;

template <class P, int Number>
constexpr auto lower_homecoming() {
  constexpr SumSlot slot = P::sums.layout.slots[Number];
  using T = ElementOf<slot.type>;
  constexpr int count = slot.rows * slot.columns, home = home_of<P>(slot);
  using Add =
      AddParts<SumsAt<P, T, count, slot.offset>, SumsAt<P, T, count, home>, P::sums.parts_of(slot)>;
  return std::conditional_t<slot.offset == home, Sequence<>, InTurn<P, Number, Add>>{};
}

template <bool Needed, class... Stage>
using PhaseIf = std::conditional_t<Needed, Phase<Stage...>, Sequence<>>;

template <class P, int... Leaf, int... Slot>
constexpr auto lower_code(std::integer_sequence<int, Leaf...> /*leaves*/,
                          std::integer_sequence<int, Slot...> /*slots*/) {
  constexpr int once = count_once(P::fusion), arrived = end_of_arrivals<P>();
  constexpr int first_near = P::sums.far_bytes, wide = sizeof(Words);
  using Start = Sequence<Phase<decltype(lower_staging<P, Leaf>())..., Requests<P, 0>,
                               Clear<SumsAt<P, Words, first_near / wide, 0>>,
                               Clear<SumsAt<P, Words, P::sums.near_bytes() / wide, first_near>>,
                               decltype(lower_roundings<P>()), AwaitCopies>,
                         PhaseIf<(once > 0), typename Range<P, 0, once>::type>>;
  using EachTile = Phase<PhaseIf<(arrived > once), typename Range<P, once, arrived>::type>,
                         Requests<P, 1>, typename Range<P, arrived, P::fusion.count>::type,
                         std::conditional_t<(arrived > once), AwaitCopies, Sequence<>>>;
  constexpr int homes = P::shared.sums == none ? 0 : (P::sums.home_bytes - first_near) / wide;
  using End = Sequence<PhaseIf<(P::held.each > 0), Release<P, Slot>...>,
                       Phase<decltype(lower_homecoming<P, Slot>())...>,
                       Copy<SumsAt<P, Words, homes, first_near>,
                            Ref<Words, 0, homes, Where::block, 0, first_near, true>>>;
  return Code<Block<P::threads, P::tile, P::loops, P::held.each>, P::resident,
              P::slots.end - int{sizeof(CallHeader)}, Start, EachTile, End>{};
}

template <class P>
using CodeOf = decltype(lower_code<P>(std::make_integer_sequence<int, P::spaces.leaves>{},
                                      std::make_integer_sequence<int, P::sums.layout.count>{}));

}  // namespace fg::detail::gpu
