// Runs a fused kernel without compiling it: an instruction at a time, over as many elements as fit
// in its registers. Those are buffers in L1, or the very memory that was to be loaded.
#if defined(FG_RUNTIME_INTERPRETER_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_RUNTIME_INTERPRETER_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_RUNTIME_INTERPRETER_HPP
#endif

#include <cstddef>
#include <type_traits>

#include "fusegrad/backends/cpu/kernels/rearrange.hpp"
#include "fusegrad/backends/cpu/runtime/steps.hpp"

namespace fg::FG_SET {

template <class Op, class T, int Arity>
void apply_operation(void* result, int pitch, const Register* registers, const short* in, int rows,
                     int length) {
  constexpr int lanes = simd::lane_count<T>;
  // Rows are whole cache lines, which a cheap operation takes in pairs of registers.
  constexpr int together =
      ops::Costly<Op> || lanes == 1 || FG_LANE_BYTES == cache_line || is_fallback ? 1 : 2;
  const Register &first = registers[in[0]], &second = registers[in[Arity > 1 ? 1 : 0]],
                 &third = registers[in[Arity - 1]];
  const std::ptrdiff_t steps[] = {first.step * together * lanes, second.step * together * lanes,
                                  third.step * together * lanes};
  for (std::ptrdiff_t row = 0; row < rows; ++row) {
    const T* a = static_cast<const T*>(first.at) + row * first.pitch;
    [[maybe_unused]] const T* b = static_cast<const T*>(second.at) + row * second.pitch;
    [[maybe_unused]] const T* c = static_cast<const T*>(third.at) + row * third.pitch;
    T* to = static_cast<T*>(result) + row * pitch;
    const T* const end = to + length;
    do {
      FG_UNROLL
      for (int at = 0; at < together * lanes; at += lanes) {
        if constexpr (Arity == 1) simd::store(to + at, ops::value<Op>(simd::load(a + at)));
        if constexpr (Arity == 2)
          simd::store(to + at, ops::value<Op>(simd::load(a + at), simd::load(b + at)));
        if constexpr (Arity == 3)
          simd::store(to + at,
                      ops::value<Op>(simd::load(a + at), simd::load(b + at), simd::load(c + at)));
      }
      a += steps[0], b += steps[1], c += steps[2], to += together * lanes;
    } while (to != end);
  }
}

template <class Op, class T, int Arity>
struct Shared<OperationKernel<Op, T, Arity>> {
  static constexpr Operation run = apply_operation<typename ops::Vectorized<Op>::type, T, Arity>;
};

// One run of a stage.
template <class T>
class StageRun {
 public:
  // In a pass over whole arrays, each line of the scratch memory stands for an array of
  // `line_bytes`, and every array is taken from the element `origin`.
  FG_INLINE StageRun(const Executable& program, const Stage& stage, std::byte* const* bases,
                     std::byte* pool, int live, std::ptrdiff_t line_bytes = 0,
                     std::ptrdiff_t origin = 0)
      : program_(program),
        stage_(stage),
        bases_(bases),
        pool_(pool),
        live_(live),
        line_bytes_(line_bytes),
        origin_(origin) {}

  FG_INLINE void over_samples(int span) const {
    const int at_once = stage_.register_bytes / (stage_.samples * int{sizeof(T)});
    for (int first = 0; first < stage_.width; first += at_once)
      run(first, min_of(at_once, stage_.width - first), span);
  }

  // What is left after whole lines goes apart, as it must be copied.
  FG_INLINE void over_elements(std::ptrdiff_t count) const {
    const std::ptrdiff_t at_once = stage_.register_bytes / sizeof(T);
    for (std::ptrdiff_t first = 0, length = 0; first < count; first += length) {
      length =
          count - first < line ? count - first : min_of(at_once, (count - first) / line * line);
      run(first, 1, static_cast<int>(length));
    }
  }

 private:
  static constexpr int lanes = simd::lane_count<T>;
  // Rows are whole lines, so that an operation of any instruction set may take them.
  static constexpr int line = lanes == 1 ? 1 : cache_line / sizeof(T);

  FG_INLINE static Register repeat(T* buffer, T value) {
    FG_UNROLL
    for (int at = 0; at < line; at += lanes) simd::store(buffer + at, simd::LanesOf<T>(value));
    return {buffer, 0, 0};
  }

  // Rows of `length` samples, for the elements from `first`; or one row of that many elements.
  [[gnu::noinline]] void run(std::ptrdiff_t first, int rows, int length) const {
    auto* const registers = reinterpret_cast<Register*>(pool_);
    std::byte* const buffers = pool_ + register_table_bytes(stage_.registers);
    const int samples = stage_.samples, padded = round_up(length, line);
    const std::ptrdiff_t register_bytes = stage_.register_bytes, offset = stage_.offset(first, 0);
    const Address* address = program_.addresses + stage_.first_address;
    const Step* step = program_.steps + stage_.first_step;
    for (const Step* const end = step + stage_.steps; step != end; ++step, ++address) {
      T* const buffer = reinterpret_cast<T*>(buffers + step->out * register_bytes);
      Register& out = registers[step->out];
      if (step->action == Action::compute) {
        const bool is_direct = step->store != 0 && padded == length;
        T* const to = is_direct ? locate(address[step->store], true) + offset : buffer;
        const int pitch = is_direct ? samples : padded;
        program_.operations[step->operation](to, pitch, registers, step->in, rows, padded);
        out = {to, pitch, 1};
      } else if (step->action == Action::load) {
        T* const memory = locate(*address, step->is_wide);
        if (step->per_sample || (step->is_wide && samples == 0)) {
          out = step->is_wide ? Register{memory + offset, samples, 1} : Register{memory, 0, 1};
          if (!step->copies && padded == length) continue;
          repeat(buffer, 0);  // for what lies beyond a short row
          store(buffer, padded, out, rows, length);
          out = {buffer, padded, 1};
        } else if (step->is_wide) {
          for (int row = 0; row < rows; ++row) repeat(buffer + row * line, memory[first + row]);
          out = {buffer, line, 0};
        } else {
          out = repeat(buffer, *memory);
        }
      } else if (step->action == Action::literal) {
        out = repeat(buffer, static_cast<T>(step->literal));
      } else if (step->action == Action::store) {
        if (step->store == 0 || padded != length)
          store(locate(*address, true) + offset, samples, registers[step->in[0]], rows, length);
      } else if (step->action == Action::accumulate) {
        if constexpr (lanes > 1)
          accumulate(locate(*address, true), first, registers[step->in[0]], rows, length);
      }
    }
  }

  FG_INLINE T* locate(Address address, bool is_array) const {
    if (line_bytes_ != 0 && address.space == Spaces::scratch)
      return reinterpret_cast<T*>(bases_[Spaces::scratch] +
                                  address.offset / cache_line * line_bytes_) +
             origin_;
    return reinterpret_cast<T*>(bases_[address.space] + address.offset) + (is_array ? origin_ : 0);
  }

  [[gnu::noinline]] static void store(T* to, int pitch, const Register& value, int rows,
                                      int length) {
    const T* from = static_cast<const T*>(value.at);
    const std::ptrdiff_t step = value.step;
    if (length < line) {
      for (int at = 0; at < length; ++at) to[at] = from[at * step];
      return;
    }
    for (int row = 0; row < rows; ++row, to += pitch, from += value.pitch) {
      for (int at = 0; at < length; at += lanes) simd::store(to + at, simd::load(from + at * step));
    }
  }

  [[gnu::noinline]] void accumulate(T* sums, std::ptrdiff_t first, const Register& value, int rows,
                                    int length) const {
    const T* from = static_cast<const T*>(value.at);
    const int live = live_;
    if (stage_.samples == 0) {
      for (int i = 0; i < length; ++i)
        sums[first + i] += from[i * value.step] * static_cast<T>(live);
      return;
    }
    const LiveLanes<T> mask(live);
    const std::ptrdiff_t step = value.step, last = (live - 1) / lanes * lanes;
    sums += first * lanes;
    for (int row = 0; row < rows; ++row, sums += lanes, from += value.pitch) {
      simd::Lanes<T> total = mask.keep(simd::load(from + last * step), last);
      for (int at = 0; at < last; at += lanes) total = total + simd::load(from + at * step);
      simd::store(sums, simd::load(sums) + total);
    }
  }

  const Executable& program_;
  const Stage& stage_;
  std::byte* const* bases_;
  std::byte* pool_;
  int live_;
  std::ptrdiff_t line_bytes_, origin_;
};

template <class T>
struct Shared<Interpreter<T>> {
  static void run(const Tile& tile, const Address* addresses) {
    const Executable& program = *tile.program;
    const auto& stage = static_cast<const Stage&>(*tile.sizes);
    if (stage.head != none) program.kernels[stage.head](tile, addresses);
    const StageRun<T> run(program, stage, tile.bases, tile.bases[Spaces::scratch] + program.pool,
                          tile.live);
    stage.samples == 0 ? run.over_elements(stage.width) : run.over_samples(tile.span);
  }
};

template <class T>
struct Shared<StreamInterpreter<T>> {
  static void run(const Executable& program, std::byte* const* bases, const Stretch& stretch,
                  std::byte* pool) {
    for (const Stage* stage = program.stages; stage != program.stages + program.stage_count;
         ++stage) {
      StageRun<T>(program, *stage, bases, pool, 1, stretch.pitch * sizeof(T), stretch.first)
          .over_elements(stage->width == 1 ? 1 : stretch.end - stretch.first);
    }
  }
};

}  // namespace fg::FG_SET

#endif
