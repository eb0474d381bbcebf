// A short program for one sample as one function, in which values and loops' states stay in
// registers.
#if defined(FG_RUNTIME_INLINED_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_RUNTIME_INLINED_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_RUNTIME_INLINED_HPP
#endif

#include <utility>

#include "fusegrad/backends/cpu/effort.hpp"
#include "fusegrad/backends/cpu/runtime/lower.hpp"
#include "fusegrad/backends/cpu/runtime/runner.hpp"

namespace fg::FG_SET {

template <class Function, class P = Passes<Function>>
inline constexpr bool can_inline =
    !P::batched && !IsUnfused<Function> && P::size <= CpuTuning::passes.most_inlined_nodes;

// A Debug build would call std::array's members at every step.
template <int Spaces>
struct BaseTable {
  std::byte* of[Spaces];
};

template <class K>
void called_kernel(const Tile& tile, const Address* addresses) {
  K::run(tile, addresses);
}

template <class P>
class Inlined {
 public:
  using Bases = BaseTable<P::spaces.frame(P::memory.loops)>;

  FG_INLINE static void run(Bases& bases, std::size_t sample, Tape* tapes) {
    Bases copy = bases;
    Inlined{bases, copy, sample, tapes}.run_scope<none, 0>(
        std::make_integer_sequence<int, P::fusion.count>{});
  }

  // As an Executable's.
  static void run_tile(const Tile& tile, Tape* tapes) {
    alignas(cache_line) std::byte scratch[P::memory.scratch_bytes + 1];
    Bases bases{{scratch}};
    constexpr int end = P::spaces.target(P::direct ? P::spaces.targets : 0);
    FG_UNROLL
    for (int space = Spaces::sums; space < end; ++space) bases.of[space] = tile.bases[space];
    run(bases, tile.first, tapes);
  }

  Bases& bases;
  Bases& copy;  // for called kernels, so that the compiler still knows where the others point
  std::size_t sample;
  Tape* tapes;

 private:
  // A kernel that is called makes all scratch values live in memory, so short ones are not.
  static constexpr bool is_short(const Node& head) {
    return head.is_elementwise() || head.kind == Kind::identity ||
           operations_of(P::graph, head) <= CpuTuning::most_inlined_effort;
  }

  template <int Scope, int First, int... Offset>
  FG_INLINE void run_scope(std::integer_sequence<int, Offset...> /*kernels*/) const {
    [[maybe_unused]] const bool in_order[] = {true, (run_kernel<Scope, First + Offset>(), true)...};
  }

  template <int Scope, int Number>
  FG_INLINE void run_kernel() const {
    constexpr KernelCode code = entry_of<KernelsOf<P>, Number>;
    if constexpr (entry_of<HeadsOf<P>, Number>.node.scope != Scope || code.head == Kind::end_loop) {
      return;
    } else if constexpr (code.head == Kind::loop) {
      run_loop<Number>();
    } else if constexpr (is_short(entry_of<HeadsOf<P>, Number>.node)) {
      KernelAt<P, code.same_as>::run({bases.of, sample}, addresses_from<P>(code.first));
    } else {
      called_kernel<KernelAt<P, code.same_as>>({copy.of, sample}, addresses_from<P>(code.first));
    }
  }

  // What instruction I of a kernel points to.
  template <class T, int Number, int I>
  FG_INLINE T& named() const {
    constexpr Address address =
        entry_of<InstructionsOf<P>, entry_of<KernelsOf<P>, Number>.first + I>.address;
    return *Tile{bases.of}.at<T>(address);
  }

  template <int Number>
  FG_INLINE LoopState enter_loop() const {
    constexpr const LoopPlan& loop = entry_of<HeadsOf<P>, Number>.loop;
    if constexpr (loop.reversed) {
      return named<LoopState, Number, 1>();
    } else {
      const Index count = named<Index, Number, 1>();
      Index repeats = 1;
      if constexpr (loop.repeated_by != none)
        repeats = named<LoopState, loop.repeated_by, 0>().count;
      return {0, start_loop(loop, count, repeats, tapes), count};
    }
  }

  template <int Number>
  FG_INLINE void run_loop() const {
    constexpr LoopPlan loop = entry_of<HeadsOf<P>, Number>.loop;
    LoopState start = named<LoopState, Number, 0>() = enter_loop<Number>();
    [[maybe_unused]] std::byte* frames = nullptr;
    if constexpr (loop.frame_bytes > 0)
      frames = tapes[loop.loop_number].frames.data() + start.tape_offset;
    FG_NO_UNROLL
    for (Index pass = 0; pass < start.count; ++pass) {
      const Index step = loop.reversed ? start.count - 1 - pass : pass;
      named<LoopState, Number, 0>().step = step;
      if constexpr (loop.frame_bytes > 0) {
        constexpr int space = P::spaces.frame(loop.loop_number);
        copy.of[space] = bases.of[space] = frames + step * loop.frame_bytes;
      }
      run_scope<entry_of<HeadsOf<P>, Number>.id, Number + 1>(
          std::make_integer_sequence<int, loop.body_end - Number - 1>{});
      if constexpr (loop.stops) start.count = named<LoopState, Number, 0>().count;
    }
    if constexpr (loop.stops) end_loop(loop, start, tapes);
  }
};

}  // namespace fg::FG_SET

#endif
