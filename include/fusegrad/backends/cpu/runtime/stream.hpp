// Runs an element-wise graph over whole arrays, as one fused pass.
#if defined(FG_RUNTIME_STREAM_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_RUNTIME_STREAM_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_RUNTIME_STREAM_HPP
#endif

#include <cstddef>

#include "fusegrad/backends/cpu/runtime/lower.hpp"

namespace fg::FG_SET {

// One kernel, as a loop over a stretch. Its scratch values are arrays too.
template <class P, int Number>
struct StreamLoop {
  using S = typename KernelType<OnLanes, P, Number>::S;
  using T = typename S::Element;

  static void run(T* const* bases, const Stretch& stretch) {
    const auto length =
        static_cast<std::ptrdiff_t>(S::width == 1 ? 1 : stretch.end - stretch.first);
    run(typename KernelType<OnLanes, P, Number>::Code{}, bases, stretch.first, length,
        stretch.pitch, stretch.upcoming, Number + 1 == P::fusion.count ? stretch.streams : 0);
  }

 private:
  template <class Step>
  static constexpr bool is_number() {
    if constexpr (Step::action == Action::load) return Step::Memory::width == 1;
    return false;
  }

  template <int I, class Step>
  FG_INLINE static T* locate(T* const* bases, std::size_t first, std::size_t pitch) {
    constexpr Address address =
        entry_of<InstructionsOf<P>, entry_of<KernelsOf<P>, Number>.first + I>.address;
    if constexpr (Step::action == Action::compute || Step::action == Action::literal) {
      return nullptr;
    } else if constexpr (address.space == Spaces::scratch) {
      return bases[Spaces::scratch] + address.offset / cache_line * pitch + first;
    } else {
      return bases[address.space] + (is_number<Step>() ? 0 : first);
    }
  }

  template <class Step, class Registers>
  FG_INLINE static void execute_four(int position, Registers (&each)[4], T* memory,
                                     std::ptrdiff_t at) {
    constexpr int lanes = simd::lane_count<T>;
    FG_UNROLL
    for (int i = 0; i < 4; ++i) {
      execute<typename Step::Rule>(each[i][position], each[i][Step::a], each[i][Step::b],
                                   each[i][Step::c], memory,
                                   AcrossElements<T, lanes>{at + i * lanes, 1});
    }
  }

  template <int... I, class... Steps>
  FG_INLINE static void run(Body<std::integer_sequence<int, I...>, Steps...> /*code*/,
                            T* const* bases, std::size_t first, std::ptrdiff_t end,
                            std::size_t pitch, const void* const* upcoming, std::size_t streams) {
    constexpr int lanes = simd::lane_count<T>;
    // Local copies of the numbers cannot alias the arrays, so they stay in registers.
    T numbers[] = {(is_number<Steps>() ? *locate<I, Steps>(bases, first, pitch) : T{})...};
    T* const memory[] = {
        (is_number<Steps>() ? &numbers[I] : locate<I, Steps>(bases, first, pitch))...};
    simd::Lanes<T> registers[sizeof...(I)];
    const auto prefetch = [&](std::ptrdiff_t from, int count) FG_INLINE_LAMBDA {
      constexpr int line = cache_line / sizeof(T);
      if (P::mode == Mode::stream && streams > 0 && from % line == 0) {
        for (std::size_t stream = 0; stream < streams; ++stream) {
          for (int i = 0; i < count; i += line)
            __builtin_prefetch(static_cast<const T*>(upcoming[stream]) + from + i, 0, 3);
        }
      }
    };
    std::ptrdiff_t at = 0;
    // Cheap operations wait for each other, so several registers take each step together.
    if constexpr (P::mode == Mode::stream && !any_costly<typename Steps::Rule...>() &&
                  sizeof...(I) > 24) {
      for (; at + 4 * lanes <= end; at += 4 * lanes) {
        prefetch(at, 4 * lanes);
        simd::Lanes<T> each[4][sizeof...(I)];
        [[maybe_unused]] const bool in_order[] = {
            (execute_four<Steps>(I, each, memory[I], at), true)...};
      }
    }
    for (; at + lanes <= end; at += lanes) {
      prefetch(at, lanes);
      const AcrossElements<T, lanes> position{at, 1};
      FG_EXECUTE_ALL(registers, memory, position);
    }
    // An update's arrays are often short.
    if constexpr (P::mode != Mode::stream && lanes > 4) {
      for (; at + 4 <= end; at += 4) {
        const AcrossElements<T, 4> position{at, 1};
        FG_EXECUTE_ALL(registers, memory, position);
      }
    }
    for (; at < end; ++at) {
      const AcrossElements<T, 1> position{at, 1};
      FG_EXECUTE_ALL(registers, memory, position);
    }
  }
};

// `bases` is indexed by space. A target may be the same array as an argument.
template <class Function, class T>
void run_stream(T* const* bases, const Stretch& stretch) {
  using P = Passes<Function>;
  have_verified<P>();
  simd::unrolled<P::fusion.count>([&](auto number) FG_INLINE_LAMBDA {
    StreamLoop<P, decltype(number)::value>::run(bases, stretch);
  });
}

}  // namespace fg::FG_SET

#endif
