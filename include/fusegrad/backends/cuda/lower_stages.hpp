// Lowers each of a plan's fused kernels to a stage.
#pragma once

#include <utility>

#include "fusegrad/backends/cuda/arrivals.hpp"
#include "fusegrad/backends/cuda/fused.hpp"
#include "fusegrad/backends/cuda/kernel.hpp"
#include "fusegrad/backends/cuda/linalg_stages.hpp"
#include "fusegrad/backends/cuda/locate.hpp"
#include "fusegrad/backends/cuda/outer.hpp"

namespace fg::detail::gpu {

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

template <class P, int Slot>
constexpr auto lower_fragments() {
  constexpr SumSlot slot = P::sums.layout.slots[Slot];
  return GradientFragments<SumsAt<P, float, 1, slot.offset>, slot.rows, slot.columns,
                           P::held.first[Slot]>{};
}

// The leaf of the view whose inbox a stage unloads, or `none`.
template <class P>
constexpr int arrival_of(const Node& head) {
  return head.kind == Kind::row && P::shared.inbox[head.leaf()] != none ? head.leaf() : none;
}

template <class P, int Number>
inline constexpr int arrival_at = arrival_of<P>(entry_of<HeadsOf<P>, Number>.node);

template <class P, int Number>
using InboxAt = Inbox<P::shared.inbox[arrival_at<P, Number>], entry_of<KernelsOf<P>, Number>.width,
                      entry_of<HeadsOf<P>, Number>.node.storage()>;

template <class P, int First, int End>
struct Range;

struct StagePlan {
  WarpRange warps;
  bool on_tensor_cores = false;
  bool beside_next = false;
};

template <class P>
struct StagesOf {
  static constexpr int size = P::fusion.count;
  static constexpr StagePlan read(int stage) {
    const Group& group = P::fusion.groups[stage];
    return {P::teams.of[stage], is_on_tensor_cores(P::graph, P::graph.nodes[group.first]),
            group.beside_next};
  }
};

template <class P, int Number>
using TeamAt =
    Team<entry_of<StagesOf<P>, Number>.warps.first, entry_of<StagesOf<P>, Number>.warps.count>;

template <class P, int Number, class S, class Positions, class... Steps>
constexpr auto lower_stage(Body<Positions, Steps...> /*code*/) {
  using Code = Body<Positions, Steps...>;
  if constexpr (entry_of<StagesOf<P>, Number>.on_tensor_cores) {
    return FusedOnTensorCores<S, Code, TeamAt<P, Number>>{};
  } else if constexpr (is_fused(S::head)) {
    return Fused<S, Code, TeamAt<P, Number>>{};
  } else if constexpr (S::head == Kind::accumulate_outer) {
    return Outer<S, typename Steps::Memory..., TeamAt<P, Number>>{};
  } else if constexpr (S::head == Kind::loop) {
    constexpr LoopPlan loop = entry_of<HeadsOf<P>, Number>.loop;
    using Place = LoopPlace<loop.loop_number, loop.frame_bytes, P::slots.tape(loop.loop_number)>;
    return Loop<Code, Place, loop.reversed, loop.keeps_earlier_runs,
                typename Range<P, Number + 1, loop.body_end>::type>{};
  } else if constexpr (S::head == Kind::accumulate_packed) {
    constexpr int slot = P::sums.layout.slot_of[entry_of<HeadsOf<P>, Number>.id];
    return Alone<S, decltype(lower_fragments<P, slot>()), OperandOf<0, Code>, OperandOf<1, Code>>{};
  } else if constexpr (arrival_at<P, Number> != none) {
    return Unload<S, InBlock::Memory<P, Number, entry_of<KernelsOf<P>, Number>.first>,
                  InboxAt<P, Number>>{};
  } else {
    return Alone<S, typename Steps::Memory...>{};
  }
}

template <class P, int Number, class K = KernelType<InBlock, P, Number>>
using StageAt = decltype(lower_stage<P, Number, typename K::S>(typename K::Code{}));

// Stages with a barrier between their phases, but none after the last.
template <class P, int First, int End>
struct Range {
  static constexpr auto chosen = outermost_stages<P>(First, End);

  template <int Number, bool IsLast>
  using Step = std::conditional_t<IsLast || entry_of<StagesOf<P>, Number>.beside_next,
                                  StageAt<P, Number>, Phase<StageAt<P, Number>>>;

  template <int... I>
  static auto lower(std::integer_sequence<int, I...> /*stages*/)
      -> Sequence<Step<chosen.at[I], I + 1 == sizeof...(I)>...>;

  using type = decltype(lower(std::make_integer_sequence<int, chosen.count>{}));
};

}  // namespace fg::detail::gpu
