// Spells a plan as the type of its kernel.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "fusegrad/cuda/fused.hpp"
#include "fusegrad/cuda/kernel.hpp"
#include "fusegrad/cuda/linear.hpp"
#include "fusegrad/cuda/moves.hpp"
#include "fusegrad/cuda/outer.hpp"
#include "fusegrad/cuda/plan.hpp"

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
  if (address.space == Spaces::sums) return either(P::shared.sums, 0);
  if (address.space >= P::spaces.frame(0))
    return {Where::frame, address.space - P::spaces.frame(0), address.offset};
  const int leaf = address.space - Spaces::leaf(0);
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
    return Copy<Ref<Word, 0, leaf.bytes / 4, Where::leaf, slot, 0, false>,
                Ref<Word, 0, 1, Where::shared, 0, staged, true>>{};
  } else {
    return Copy<Ref<StoredNumber<leaf.bytes, leaf.is_real, leaf.is_signed>, 0, 1, Where::leaf, slot,
                    0, false>,
                Ref<std::conditional_t<leaf.is_real, double, Index>, 0, 1, Where::shared, 0, staged,
                    true>>{};
  }
}

template <class P, class T, int Count, int Offset>
using SumsAt = decltype(spell_ref<P, T, 0, Count, Spaces::sums, Offset>());

template <class P, int Number>
constexpr auto spell_homecoming() {
  constexpr SumSlot slot = P::sums.layout.slots[Number];
  using T = ElementOf<slot.type>;
  constexpr int count = slot.rows * slot.columns;
  constexpr int home = P::sums.homes[slot.target] + slot.first * size_of(slot.type);
  if constexpr (slot.offset == home) {
    return Stages<>{};
  } else {
    return Stages<Copy<SumsAt<P, T, count, slot.offset>, SumsAt<P, T, count, home>, true>>{};
  }
}

template <class P, int... Leaf, int... Slot>
constexpr auto spell_code(std::integer_sequence<int, Leaf...> /*leaves*/,
                          std::integer_sequence<int, Slot...> /*slots*/) {
  constexpr int once = count_once(P::fusion);
  using Start = Together<Stages<Together<Clear<SumsAt<P, Word, P::sums.bytes / 4, 0>>,
                                         decltype(spell_staging<P, Leaf>())...>>,
                         typename Range<P, 0, once>::type>;
  constexpr int words = P::shared.sums == none ? 0 : P::sums.home_bytes / 4;
  using End =
      Together<decltype(spell_homecoming<P, Slot>())...,
               Copy<SumsAt<P, Word, words, 0>, Ref<Word, 0, words, Where::block, 0, 0, true>>>;
  return Code<P::threads, P::resident, P::tile, P::loops, P::slots.end - int{sizeof(CallHeader)},
              Start, typename Range<P, once, P::fusion.count>::type, End>{};
}

template <class P>
using CodeOf = decltype(spell_code<P>(std::make_integer_sequence<int, P::spaces.leaves>{},
                                      std::make_integer_sequence<int, P::sums.layout.count>{}));

}  // namespace fg::detail::inline FG_ISA::gpu
