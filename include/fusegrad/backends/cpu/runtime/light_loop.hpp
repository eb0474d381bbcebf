// A light loop of a batch as one kernel. Its body has no loop left over the elements or over the
// tile, so that the compiler can keep the states, the sums and each step's values in registers.
#if defined(FG_RUNTIME_LIGHT_LOOP_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_RUNTIME_LIGHT_LOOP_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_RUNTIME_LIGHT_LOOP_HPP
#endif

#include <utility>

#include "fusegrad/backends/cpu/light_loops.hpp"
#include "fusegrad/backends/cpu/runtime/executable.hpp"
#include "fusegrad/backends/cpu/runtime/lower.hpp"

namespace fg::FG_SET {

// A span has at least this many samples.
inline constexpr int least_span = simd::lane_count<float>;

template <class S, class Code>
struct UnrolledKernel;

template <class S, int... I, class... Steps>
struct UnrolledKernel<S, Body<std::integer_sequence<int, I...>, Steps...>> {
  using Code = Body<std::integer_sequence<int, I...>, Steps...>;
  using T = typename S::Element;
  using V = simd::LanesOf<T>;
  static constexpr int lanes = simd::lane_count<T>;

  // `loop.at<T, number>()` gives what an instruction of the plan names.
  template <int First, class Loop>
  FG_INLINE static void run(const Loop& loop) {
    T* memory[] = {(Steps::has_address ? loop.template at<T, First + I>() : nullptr)...};
    if constexpr (S::head == Kind::gather || S::head == Kind::accumulate_at) {
      const Index row = *loop.template at<Index, First + 2>();
      check_index(row, static_cast<std::size_t>(S::rows));
      if constexpr (S::head == Kind::gather) {
        gather(memory[0], memory[1] + row * S::width * samples_or_one<S>, loop.span);
      } else {
        accumulate(memory[0] + row * S::width, memory[1], loop.live, loop.span);
      }
    } else if constexpr (S::head == Kind::convert) {
      const auto* from = loop.template at<typename OperandOf<0, Code>::Element, First + 1>();
      FG_UNROLL
      for (int i = 0; i < S::width; ++i) memory[0][i] = convert_element<T>(from[i]);
    } else if constexpr (S::samples == 0) {
      std::conditional_t<S::width == 1, T, V> registers[sizeof...(I)];
      std::conditional_t<S::width == 1, OneElement<T>, AcrossElements<T, S::width>> position{};
      position.live = loop.live;
      FG_EXECUTE_ALL(registers, memory, position);
    } else {
      FG_UNROLL
      for (int sample = 0; sample < S::samples; sample += lanes) {
        if (sample >= least_span && sample >= loop.span) break;
        FG_UNROLL
        for (int element = 0; element < S::width; ++element) {
          V registers[sizeof...(I)];
          if constexpr (S::head != Kind::map) registers[0] = head(memory, element, sample);
          const AcrossSamples<T, S::samples> position{element, sample, loop.live};
          FG_EXECUTE_ALL(registers, memory, position);
        }
      }
    }
  }

 private:
  template <int Operand>
  FG_INLINE static V load(T* const* memory, int element, int sample) {
    return AcrossSamples<T, S::samples>{element, sample, 0}.template load<OperandOf<Operand, Code>>(
        memory[1 + Operand]);
  }

  FG_INLINE static V head(T* const* memory, int element, int sample) {
    if constexpr (S::head == Kind::product) {
      constexpr int rows = S::width / S::columns, depth = OperandOf<1, Code>::width / S::columns;
      const int row = element / S::columns, column = element % S::columns;
      V sum(0);
      FG_UNROLL
      for (int k = 0; k < depth; ++k) {
        sum = simd::fma(load<0>(memory, S::inputs_first ? k * rows + row : row * depth + k, sample),
                        load<1>(memory, k * S::columns + column, sample), sum);
      }
      return sum;
    } else {
      V total = load<0>(memory, element, sample);
      FG_UNROLL
      for (int k = S::width; k < OperandOf<0, Code>::width; k += S::width)
        total = ops::value<Combine<S::head>>(total, load<0>(memory, k + element, sample));
      return total;
    }
  }

  FG_INLINE static void gather(T* to, const T* row, [[maybe_unused]] int span) {
    if constexpr (S::samples == 0) {
      copy_elements<S::width>(to, row);
    } else {
      FG_UNROLL
      for (int sample = 0; sample < S::samples; sample += lanes) {
        if (sample >= least_span && sample >= span) break;
        FG_UNROLL
        for (int at = sample; at < S::width * S::samples; at += S::samples)
          simd::store(to + at, simd::load(row + at));
      }
    }
  }

  FG_INLINE static void accumulate(T* sums, const T* row, int live, [[maybe_unused]] int span) {
    FG_UNROLL
    for (int element = 0; element < S::width; ++element) {
      if constexpr (S::samples == 0) {
        sums[element] += row[element] * static_cast<T>(live);
      } else {
        V total(0);
        FG_UNROLL
        for (int sample = 0; sample < S::samples; sample += lanes) {
          if (sample >= least_span && sample >= span) break;
          const V value = simd::load(row + element * S::samples + sample);
          const V kept = live < S::samples ? LiveLanes<T>(live).keep(value, sample) : value;
          total = sample == 0 ? kept : total + kept;
        }
        sums[element] += simd::sum_lanes(total);
      }
    }
  }
};

// The loop that starts at kernel Number. The runner has entered it, and its first step.
template <class P, int Number>
class LightLoop {
  static constexpr LoopPlan plan = entry_of<HeadsOf<P>, Number>.loop;
  static constexpr int start = entry_of<KernelsOf<P>, Number>.first;
  static constexpr int frame_space = P::spaces.frame(plan.loop_number);
  static constexpr LocalBlocks<entry_of<KernelsOf<P>, plan.body_end>.first - start> blocks{
      looped_plan<P>(), light_loops_of<P>.data(), Number, plan.body_end};

  template <int At>
  static constexpr Address address_at = entry_of<InstructionsOf<P>, At>.address;

 public:
  static void run(const Tile& tile, const Address* /*addresses*/) {
    alignas(cache_line) std::byte carried[blocks.carried_bytes + 1];
    constexpr std::make_integer_sequence<int, blocks.count> each_block;
    copy_carried<true>(tile, carried, each_block);
    const Index count = tile.at<LoopState>(address_at<start>)->count;
    std::byte* const first_frame = plan.frame_bytes > 0 ? tile.bases[frame_space] : nullptr;
    const int live = tile.live, span = tile.span;
    FG_NO_UNROLL
    for (Index pass = 0; pass < count; ++pass) {
      alignas(cache_line) std::byte values[blocks.step_bytes + 1];
      Index step = plan.reversed ? count - 1 - pass : pass;
      std::byte* const frame = first_frame + (plan.reversed ? -pass : pass) * plan.frame_bytes;
      LightLoop{tile, carried, values, frame, &step, live, span}.run_body(
          std::make_integer_sequence<int, plan.body_end - Number - 1>{});
    }
    copy_carried<false>(tile, carried, each_block);
  }

  template <class T, int At>
  FG_INLINE T* at() const {
    constexpr Address address = address_at<At>;
    if constexpr (constexpr int local = blocks.find(address); local != none) {
      constexpr LocalBlock block = blocks.of[local];
      return reinterpret_cast<T*>((block.is_carried ? carried : values) + block.offset +
                                  (address.offset - block.address.offset));
    } else if constexpr (address == address_at<start>) {
      return reinterpret_cast<T*>(step);
    } else if constexpr (address.space == frame_space) {
      return reinterpret_cast<T*>(frame + address.offset);
    } else {
      return tile.at<T>(address);
    }
  }

  const Tile& tile;
  std::byte *carried, *values, *frame;
  Index* step;
  int live, span;

 private:
  template <bool In, int... Block>
  FG_INLINE static void copy_carried([[maybe_unused]] const Tile& tile,
                                     [[maybe_unused]] std::byte* carried,
                                     std::integer_sequence<int, Block...> /*blocks*/) {
    (copy_block<In, blocks.of[Block]>(tile, carried), ...);
  }

  template <bool In, LocalBlock Block>
  FG_INLINE static void copy_block([[maybe_unused]] const Tile& tile,
                                   [[maybe_unused]] std::byte* carried) {
    if constexpr (Block.is_carried) {
      using T = ElementOf<Block.type>;
      T *const own = reinterpret_cast<T*>(carried + Block.offset),
               *other = tile.at<T>(Block.address);
      FG_UNROLL
      for (int at = 0; at < Block.bytes / int{sizeof(T)}; at += simd::lane_count<T>)
        simd::store((In ? own : other) + at, simd::load((In ? other : own) + at));
    }
  }

  template <int... Offset>
  FG_INLINE void run_body(std::integer_sequence<int, Offset...> /*kernels*/) const {
    (run_kernel<Number + 1 + Offset>(), ...);
  }

  template <int Own>
  FG_INLINE void run_kernel() const {
    if constexpr (light_loops_of<P>[Own]) {
      using K = KernelType<OnLanes, P, Own>;
      UnrolledKernel<typename K::S, typename K::Code>::template run<K::code.first>(*this);
    } else {
      const Executable& program = *tile.program;
      Tile sized = tile;
      sized.sizes = program.stages + Own;
      if constexpr (plan.frame_bytes > 0) tile.bases[frame_space] = frame;
      program.kernels[program.stages[Own].kernel](
          sized, program.addresses + entry_of<KernelsOf<P>, Own>.first);
    }
  }
};

}  // namespace fg::FG_SET

#endif
