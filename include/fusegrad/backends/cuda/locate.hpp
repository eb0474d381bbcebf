// Lowers a plan's addresses to places in shared or global memory.
#pragma once

#include "fusegrad/backends/cuda/element.hpp"
#include "fusegrad/backends/cuda/plan.hpp"

namespace fg::detail::gpu {

struct Location {
  Where lies = Where::shared;
  int base = 0;
  int offset = 0;
  bool base_is_aligned = true;
};

// Where an argument lies before a block has copied it.
template <class P>
constexpr Location locate_original(int leaf, int offset) {
  if (P::leaves[leaf].origin == Origin::value)
    return {Where::shared, 0, P::slots.of[leaf] + offset};
  return {Where::leaf, P::slots.of[leaf], offset, P::leaves[leaf].aligned};
}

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
  if (P::leaves[leaf].origin != Origin::value && P::shared.staged[leaf] != none)
    return either(P::shared.staged[leaf], 0);
  return locate_original<P>(leaf, address.offset);
}

template <class P, class T, int Pitch, int Width, int Space, int Offset, bool Original = false>
constexpr auto lower_ref() {
  constexpr Location at =
      Original ? locate_original<P>(Space - Spaces::leaf(0), Offset) : locate<P>({Space, Offset});
  return Ref<T, Pitch, Width, at.lies, at.base, at.offset,
             (at.base_is_aligned && at.offset % 16 == 0)>{};
}

template <class P>
struct NamesRounded {
  static constexpr int size = P::code.size;
  static constexpr bool read(int at) {
    const int node = P::code.instructions[at].node;
    return node != none && P::graph.nodes[node].kind == Kind::rounded;
  }
};

struct InBlock : DeviceOperations {
  // Results have their kernel's own shape.
  template <class P, int Number, int At>
  static constexpr auto memory() {
    constexpr KernelCode kernel = entry_of<KernelsOf<P>, Number>;
    constexpr Instruction code = entry_of<InstructionsOf<P>, At>.code;
    constexpr Address address = entry_of<InstructionsOf<P>, At>.address;
    constexpr bool result = code.width == 0;
    constexpr int width = result ? kernel.width : code.width;
    using T = ElementOf<result ? kernel.type : code.type>;
    if constexpr (code.action == Action::accumulate) {
      return lower_ref<P, T, kernel.per_sample ? P::parts : 1, width, address.space,
                       address.offset>();
    } else if constexpr (address.space == Spaces::sums) {
      return lower_ref<P, T, 0, width, address.space, address.offset>();
    } else if constexpr (entry_of<NamesRounded<P>, At>) {
      return lower_ref<P, Half, rounded_pitch(P::pitch), width, address.space, address.offset>();
    } else {
      return lower_ref<P, T, (result ? kernel.per_sample : code.per_sample) ? P::pitch : 0, width,
                       address.space, address.offset>();
    }
  }

  template <class P, int Number, int At>
  using Memory = decltype(memory<P, Number, At>());
};

template <class P, class T, int Count, int Offset>
using SumsAt = decltype(lower_ref<P, T, 0, Count, Spaces::sums, Offset>());

}  // namespace fg::detail::gpu
