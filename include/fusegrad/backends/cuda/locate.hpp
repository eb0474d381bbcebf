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

template <class T, int Pitch, int Width, Location At>
using RefAt =
    Ref<T, Pitch, Width, At.lies, At.base, At.offset, (At.base_is_aligned && At.offset % 16 == 0)>;

template <class P, class T, int Pitch, int Width, int Space, int Offset, bool Original = false>
constexpr auto lower_ref() {
  constexpr Location at =
      Original ? locate_original<P>(Space - Spaces::leaf(0), Offset) : locate<P>({Space, Offset});
  return RefAt<T, Pitch, Width, at>{};
}

// The memory that an instruction names.
struct NamedMemory {
  Type type = Type::f32;
  bool rounded = false;
  int pitch = 0;
  int width = 0;
  Location at;
};

template <class P>
struct NamesRounded {
  static constexpr int size = P::code.size;
  static constexpr bool read(int at) {
    const int node = P::code.instructions[at].node;
    return node != none && P::graph.nodes[node].kind == Kind::rounded;
  }
};

template <class P, int At>
inline constexpr bool names_rounded = false;
template <class P, int At>
  requires RoundsProducts<typename P::Function>
inline constexpr bool names_rounded<P, At> = entry_of<NamesRounded<P>, At>;

// Results have their kernel's own shape.
template <class P>
constexpr NamedMemory memory_of(const KernelCode& kernel, const PlacedInstruction& placed,
                                bool rounded) {
  const Instruction& code = placed.code;
  const bool result = code.width == 0;
  NamedMemory named{result ? kernel.type : code.type, false, 0, result ? kernel.width : code.width,
                    locate<P>(placed.address)};
  if (code.action == Action::accumulate) {
    named.pitch = kernel.per_sample ? P::parts : 1;
  } else if (placed.address.space != Spaces::sums) {
    named.rounded = rounded;
    const bool per_sample = result ? kernel.per_sample : code.per_sample;
    named.pitch = rounded ? rounded_pitch(P::pitch) : per_sample ? P::pitch : 0;
  }
  return named;
}

template <NamedMemory Of>
struct RefTo {
  using type =
      RefAt<std::conditional_t<Of.rounded, Half, ElementOf<Of.type>>, Of.pitch, Of.width, Of.at>;
};

struct InBlock : DeviceOperations {
  template <class P, int Number, int At>
  using Memory = typename RefTo<memory_of<P>(
      entry_of<KernelsOf<P>, Number>, entry_of<InstructionsOf<P>, At>, names_rounded<P, At>)>::type;
};

template <class P, class T, int Count, int Offset>
using SumsAt = decltype(lower_ref<P, T, 0, Count, Spaces::sums, Offset>());

}  // namespace fg::detail::gpu
