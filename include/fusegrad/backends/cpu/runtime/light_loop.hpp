// A light loop of a batch as one kernel. Its body has no loop left over the elements or over the
// tile, so that the compiler can keep the states, the sums and each step's values in registers.
//
// It computes all of a short tile. The registers beyond the span are copies of the last within it.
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

template <class S, class Code>
struct UnrolledKernel;

template <class S, int... I, class... Steps>
struct UnrolledKernel<S, Body<std::integer_sequence<int, I...>, Steps...>> {
  using Code = Body<std::integer_sequence<int, I...>, Steps...>;
  using T = typename S::Element;
  using V = simd::LanesOf<T>;
  static constexpr int lanes = simd::lane_count<T>;

  template <int First, class Loop>
  FG_INLINE static void run(const Loop& loop) {
    if constexpr (S::head == Kind::gather || S::head == Kind::accumulate_at) {
      const Index row = *loop.template at<Index, First + 2>();
      check_index(row, static_cast<std::size_t>(S::rows));
      if constexpr (S::head == Kind::gather) {
        gather<First>(loop, row);
      } else {
        accumulate<First>(loop, loop.template at<T, First>() + row * S::width);
      }
    } else if constexpr (S::head == Kind::convert) {
      const auto* from = loop.template at<typename OperandOf<0, Code>::Element, First + 1>();
      FG_UNROLL
      for (int i = 0; i < S::width; ++i)
        loop.template at<T, First>()[i] = convert_element<T>(from[i]);
    } else if constexpr (S::samples == 0) {
      T* const memory[] = {(Steps::has_address ? loop.template at<T, First + I>() : nullptr)...};
      std::conditional_t<S::width == 1, T, V> registers[sizeof...(I)];
      std::conditional_t<S::width == 1, OneElement<T>, AcrossElements<T, S::width>> position{};
      position.live = loop.live;
      FG_EXECUTE_ALL(registers, memory, position);
    } else {
      // The copies come first, as a result may overwrite what they read.
      FG_UNROLL
      for (int sample = S::samples - lanes; sample >= 0; sample -= lanes) {
        T* const memory[] = {
            (Steps::has_address ? loop.template at<T, First + I>(sample) : nullptr)...};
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

  template <int First, class Loop>
  FG_INLINE static void gather(const Loop& loop, Index row) {
    T* const to = loop.template at<T, First>();
    if constexpr (S::samples == 0) {
      copy_elements<S::width>(to, loop.template at<T, First + 1>() + row * S::width);
    } else {
      FG_UNROLL
      for (int sample = 0; sample < S::samples; sample += lanes) {
        const T* const from = loop.template at<T, First + 1>(sample) + row * S::width * S::samples;
        FG_UNROLL
        for (int at = sample; at < S::width * S::samples; at += S::samples)
          simd::store(to + at, simd::load(from + at));
      }
    }
  }

  template <int First, class Loop>
  FG_INLINE static void accumulate(const Loop& loop, T* sums) {
    FG_UNROLL
    for (int element = 0; element < S::width; ++element) {
      if constexpr (S::samples == 0) {
        sums[element] += loop.template at<T, First + 1>()[element] * static_cast<T>(loop.live);
      } else {
        const T* const row = loop.template at<T, First + 1>() + element * S::samples;
        const bool is_short = loop.live < S::samples;
        V total(0);
        FG_UNROLL
        for (int sample = 0; sample < S::samples; sample += lanes) {
          const V value = simd::load(row + sample);
          const V kept = is_short ? LiveLanes<T>(loop.live).keep(value, sample) : value;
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

  // What an instruction of the plan names.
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

  // The same, for the register that starts at this sample.
  template <class T, int At>
  FG_INLINE T* at([[maybe_unused]] int sample) const {
    constexpr bool was_written_here =
        blocks.find(address_at<At>) != none ||
        (address_at<At>.space == frame_space && !plan.reversed && !blocks.has_calls);
    if constexpr (entry_of<InstructionsOf<P>, At>.code.per_sample && !was_written_here) {
      return at<T, At>() + within_span<T>(sample, span) - sample;
    } else {
      return at<T, At>();
    }
  }

  const Tile& tile;
  std::byte *carried, *values, *frame;
  Index* step;
  int live, span;

 private:
  template <class T>
  FG_INLINE static int within_span(int sample, int span) {
    return sample < simd::lane_count<float> || sample < span ? sample : span - simd::lane_count<T>;
  }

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
      for (int at = 0; at < Block.bytes / int{sizeof(T)}; at += simd::lane_count<T>) {
        const int sample = Block.address.space == Spaces::sums ? 0 : at % P::tile;
        if constexpr (In) {
          simd::store(own + at,
                      simd::load(other + at - sample + within_span<T>(sample, tile.span)));
        } else {
          simd::store(other + at, simd::load(own + at));
        }
      }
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
