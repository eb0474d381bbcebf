// Spells a plan as the type of its kernel.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "fusegrad/cuda/arrivals.hpp"
#include "fusegrad/cuda/fused.hpp"
#include "fusegrad/cuda/kernel.hpp"
#include "fusegrad/cuda/linear.hpp"
#include "fusegrad/cuda/outer.hpp"
#include "fusegrad/cuda/plan.hpp"
#include "fusegrad/cuda/tensor.hpp"

namespace fg::detail::inline FG_ISA::gpu {

struct Location {
  Where lies = Where::shared;
  int base = 0;
  int offset = 0;
  bool base_is_aligned = true;
};

template <class P>
constexpr Location locate(Address address) {
  const auto either = [&](int shared, int global) {
    return shared == none ? Location{Where::block, 0, global + address.offset}
                          : Location{Where::shared, 0, shared + address.offset};
  };
  if (address.space == Spaces::scratch) return either(P::shared.scratch, P::global_scratch);
  if (address.space == Spaces::sums) {
    const bool is_near = address.offset >= P::sums.far_bytes && P::shared.sums != none;
    return is_near ? Location{Where::shared, 0, P::shared.sums + address.offset - P::sums.far_bytes}
                   : either(none, 0);
  }
  if (address.space >= P::spaces.frame(0))
    return {Where::frame, address.space - P::spaces.frame(0), address.offset};
  const int leaf = address.space - Spaces::leaf(0);
  if (RoundsProducts<typename P::Function> && leaf == P::spaces.leaves - 1)
    return either(P::shared.packed, P::global_packed);
  if (P::leaves[leaf].origin == Origin::value) return either(P::slots.of[leaf], 0);
  if (P::shared.staged[leaf] != none) return either(P::shared.staged[leaf], 0);
  return {Where::leaf, P::slots.of[leaf], address.offset, P::leaves[leaf].aligned};
}

template <class P, class T, int Pitch, int Width, int Space, int Offset>
constexpr auto spell_ref() {
  constexpr Location at = locate<P>({Space, Offset});
  return Ref<T, Pitch, Width, at.lies, at.base, at.offset,
             (at.base_is_aligned && at.offset % 16 == 0)>{};
}

struct InBlock : DeviceOperations {
  // Results have their kernel's own shape.
  template <class P, int Number, int At>
  static constexpr auto memory() {
    constexpr KernelCode kernel = P::code.kernels[Number];
    constexpr Instruction code = P::code.instructions[At];
    constexpr Address address = P::code.addresses[At];
    constexpr bool result = code.width == 0;
    return spell_ref<P, ElementOf<result ? kernel.type : code.type>,
                     (result ? kernel.per_sample : code.per_sample) ? P::pitch : 0,
                     result ? kernel.width : code.width, address.space, address.offset>();
  }

  template <class P, int Number, int At>
  using Memory = decltype(memory<P, Number, At>());
};

static_assert(has_every_kernel<StageFor>());

// Up to Size numbers.
template <int Size>
struct Chosen {
  int at[Size + 1] = {};
  int count = 0;

  constexpr void add(int number) { at[count++] = number; }
};

template <class P>
constexpr auto outermost_stages(int first, int end) {
  Chosen<P::fusion.count> chosen;
  for (int at = first; at < end; ++at) {
    chosen.add(at);
    if (loops_of<P>[at].body_end != 0) at = loops_of<P>[at].body_end;
  }
  return chosen;
}

template <class P, class T, int Count, int Offset>
using SumsAt = decltype(spell_ref<P, T, 0, Count, Spaces::sums, Offset>());

template <class P, int Slot>
constexpr auto spell_squares() {
  constexpr SumSlot slot = P::sums.layout.slots[Slot];
  return GradientSquares<SumsAt<P, float, 1, slot.offset>, slot.rows, slot.columns,
                         P::held.first[Slot]>{};
}

// The leaf of the view whose inbox a stage unloads, or `none`.
template <class P>
constexpr int arrival_at(int stage) {
  const Node& head = P::graph.nodes[P::fusion.groups[stage].first];
  return head.kind == Kind::row && P::shared.inbox[head.leaf()] != none ? head.leaf() : none;
}

template <class P, int Number>
using InboxAt = Inbox<P::shared.inbox[arrival_at<P>(Number)], P::code.kernels[Number].width,
                      P::code.kernels[Number].option>;

template <class P, int First, int End>
struct Range;

template <class P, int Number, class S, class Positions, class... Steps>
constexpr auto spell_stage(Body<Positions, Steps...> /*code*/) {
  if constexpr (is_fused(S::head)) {
    return Fused<S, Body<Positions, Steps...>>{};
  } else if constexpr (S::head == Kind::loop) {
    constexpr LoopPlan loop = loops_of<P>[Number];
    using Place = LoopPlace<loop.loop_number, loop.frame_bytes, P::slots.tape(loop.loop_number)>;
    return Loop<Body<Positions, Steps...>, Place, loop.reversed, loop.keeps_earlier_runs,
                typename Range<P, Number + 1, loop.body_end>::type>{};
  } else if constexpr (S::head == Kind::accumulate_packed) {
    using Code = Body<Positions, Steps...>;
    constexpr int slot = P::sums.layout.slot_of[P::fusion.groups[Number].first];
    return Alone<S, decltype(spell_squares<P, slot>()), OperandOf<0, Code>, OperandOf<1, Code>>{};
  } else if constexpr (arrival_at<P>(Number) != none) {
    return Unload<S, InBlock::Memory<P, Number, P::code.kernels[Number].first>,
                  InboxAt<P, Number>>{};
  } else {
    return Alone<S, typename Steps::Memory...>{};
  }
}

template <class P, int Number, class K = Spelled<InBlock, P, Number>>
using StageAt = decltype(spell_stage<P, Number, typename K::S>(typename K::Code{}));

template <class P, int First, int End>
struct Range {
  static constexpr auto chosen = outermost_stages<P>(First, End);

  template <int... I>
  static auto spell(std::integer_sequence<int, I...> /*stages*/)
      -> Stages<StageAt<P, chosen.at[I]>...>;

  using type = decltype(spell(std::make_integer_sequence<int, chosen.count>{}));
};

template <int Bytes, bool IsReal, bool IsSigned>
using StoredNumber = std::conditional_t<IsReal, std::conditional_t<Bytes == 4, float, double>,
                                        StoredInteger<IsSigned ? -Bytes : Bytes>>;

template <class P, int Leaf>
constexpr auto spell_staging() {
  constexpr LeafInfo leaf = P::leaves[Leaf];
  constexpr int slot = P::slots.of[Leaf], staged = P::shared.staged[Leaf];
  if constexpr (leaf.origin == Origin::value || staged == none) {
    return Together<>{};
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
constexpr auto spell_request() {
  if constexpr (arrival_at<P>(Number) == none) {
    return Together<>{};
  } else {
    using View = Ref<Word, 0, 1, Where::shared, 0, P::slots.of[arrival_at<P>(Number)], false>;
    return RequestRows<View, InboxAt<P, Number>, Ahead>{};
  }
}

template <class P, int Ahead, int... Number>
auto spell_requests(std::integer_sequence<int, Number...> /*stages*/)
    -> Together<decltype(spell_request<P, Number, Ahead>())...>;

// The stage from which on the inboxes are free for the next tile.
template <class P>
constexpr int end_of_arrivals() {
  int end = count_once(P::fusion);
  for (int stage = end; stage < P::fusion.count; ++stage) {
    if (arrival_at<P>(stage) != none) end = stage + 1;
  }
  return end;
}

template <class P, int Ahead>
using Requests =
    decltype(spell_requests<P, Ahead>(std::make_integer_sequence<int, end_of_arrivals<P>()>{}));

template <class P, int Number>
constexpr auto spell_rounding() {
  constexpr PackedMatrix matrix = P::Function::packed.of[Number];
  using From = decltype(spell_ref<P, float, 0, 1, Spaces::leaf(matrix.leaf), 4 * matrix.first>());
  using To =
      decltype(spell_ref<P, float, 0, 1, Spaces::leaf(P::spaces.leaves - 1), 4 * matrix.offset>());
  return RoundMatrix<From, To, matrix.rows, matrix.depth>{};
}

template <class P>
constexpr auto spell_roundings() {
  if constexpr (RoundsProducts<typename P::Function>) {
    return []<int... Number>(std::integer_sequence<int, Number...>) {
      return Stages<Together<decltype(spell_rounding<P, Number>())...>>{};
    }(std::make_integer_sequence<int, P::Function::packed.count>{});
  } else {
    return Stages<>{};
  }
}

template <class P, int Number>
constexpr auto spell_release() {
  if constexpr (P::held.first[Number] == none) {
    return Stages<>{};
  } else {
    return Stages<decltype(spell_squares<P, Number>())>{};
  }
}

template <class P, int Number>
constexpr auto spell_homecoming() {
  constexpr SumSlot slot = P::sums.layout.slots[Number];
  using T = ElementOf<slot.type>;
  constexpr int count = slot.rows * slot.columns;
  constexpr int home = P::sums.homes[slot.target] + slot.first * size_of(slot.type);
  constexpr int pitch = slot.layout == SumLayout::blocks ? padded(slot.columns) : slot.columns;
  if constexpr (slot.offset == home) {
    return Stages<>{};
  } else {
    return Stages<AddRows<SumsAt<P, T, count, slot.offset>, SumsAt<P, T, count, home>, slot.columns,
                          pitch>>{};
  }
}

template <class P, int... Leaf, int... Slot>
constexpr auto spell_code(std::integer_sequence<int, Leaf...> /*leaves*/,
                          std::integer_sequence<int, Slot...> /*slots*/) {
  constexpr int once = count_once(P::fusion), arrived = end_of_arrivals<P>();
  constexpr int first_near = P::sums.far_bytes, wide = sizeof(Words);
  using Start =
      Together<Stages<Together<decltype(spell_staging<P, Leaf>())..., Requests<P, 0>,
                               Clear<SumsAt<P, Words, first_near / wide, 0>>,
                               Clear<SumsAt<P, Words, P::sums.near_bytes() / wide, first_near>>,
                               AwaitCopies>>,
               decltype(spell_roundings<P>()), typename Range<P, 0, once>::type>;
  using EachTile = Together<typename Range<P, once, arrived>::type, Requests<P, 1>,
                            typename Range<P, arrived, P::fusion.count>::type,
                            std::conditional_t<(arrived > once), Stages<AwaitCopies>, Stages<>>>;
  constexpr int homes = P::shared.sums == none ? 0 : (P::sums.home_bytes - first_near) / wide;
  using End =
      Together<decltype(spell_release<P, Slot>())..., decltype(spell_homecoming<P, Slot>())...,
               Copy<SumsAt<P, Words, homes, first_near>,
                    Ref<Words, 0, homes, Where::block, 0, first_near, true>>>;
  return Code<Block<P::threads, P::tile, P::loops, P::held.count>, P::resident,
              P::slots.end - int{sizeof(CallHeader)}, Start, EachTile, End>{};
}

template <class P>
using CodeOf = decltype(spell_code<P>(std::make_integer_sequence<int, P::spaces.leaves>{},
                                      std::make_integer_sequence<int, P::sums.layout.count>{}));

}  // namespace fg::detail::inline FG_ISA::gpu
