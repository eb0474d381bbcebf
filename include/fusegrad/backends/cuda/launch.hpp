// Launches a program for one model or many.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "fusegrad/backends/cuda/arguments.hpp"
#include "fusegrad/backends/cuda/draw_numbers.hpp"
#include "fusegrad/backends/cuda/tapes.hpp"
#include "fusegrad/compiler/plan/renumber.hpp"
#include "fusegrad/compiler/plan/verify.hpp"
#include "fusegrad/language/calls/checks.hpp"

namespace fg::detail::gpu {

template <class... A>
BatchShare whole_batch(const A&... arguments) {
  const std::size_t samples = batch_size(as_on_host(arguments)...);
  return {0, samples, samples};
}

// The program without any trace of the order in which a compiler evaluates operands.
template <class Program>
using Portable = std::conditional_t<(count_draws(Renumbered<Program>::graph) > 0),
                                    WithDrawNumbers<Renumbered<Program>>, Renumbered<Program>>;

template <class Program>
constexpr auto form_for_gpu() {
  if constexpr (!PermitsRounding<Program>) {
    return Portable<Program>{};
  } else if constexpr (!has_tensor_cores()) {
    return Portable<typename Program::InFloats>{};
  } else {
    using InFloats = Portable<typename Program::InFloats>;
    using Form = Rounded<InFloats, InFragments>;
    return std::conditional_t<Form::packed.changes_graph, Form, InFloats>{};
  }
}

template <class Form, class... A>
auto leaves_for() {
  if constexpr (TakesDrawNumbers<Form>) {
    return Leaves<A..., Vec<Form::draws, Index>>{};
  } else {
    return Leaves<A...>{};
  }
}

template <class Program, class... A>
class TileLaunch {
  using Form = decltype(form_for_gpu<Program>());
  using AllLeaves = decltype(leaves_for<Form, A...>());

 public:
  using P = Plan<Form, AllLeaves>;

  explicit TileLaunch(Stream& stream) : stream_(stream) {}

  // Adds one model's call.
  template <class... Passed>
  void add(BatchShare share, Passed&... arguments) {
#if !defined(FG_TILES_ONLY)
    if constexpr (Program::mode == Mode::batch && P::tile > smallest_tile) {
      if (share.end - share.first <= std::size_t{smallest_tile} * stream_.multiprocessors())
        return add_as<Plan<Form, AllLeaves, true>>(share, arguments...);
    }
#endif
    add_as<P>(share, arguments...);
  }

  // Runs the models from `first` on, as many as have one kernel and fit in the memory. Returns the
  // first that is left.
  std::size_t run(std::size_t first = 0) {
    const auto bytes_of = [](const Arguments& call) {
      return call.header.blocks * call.header.block_bytes;
    };
    const Kernel kernel = kernels_[first];
    const std::size_t room = first + 1 < calls_.size()
                                 ? stream_.affordable_workspace(
                                       (std::min)(budget(), (calls_.size() - first) * most_bytes_))
                                 : 0;
    std::size_t bytes = bytes_of(calls_[first]);
    std::size_t end = first + 1;
    while (end < calls_.size() && kernels_[end].code == kernel.code &&
           bytes + bytes_of(calls_[end]) <= room)
      bytes += bytes_of(calls_[end++]);

    const std::span group(calls_.data() + first, end - first);
    std::byte* memory = stream_.workspace(bytes);
    int widest = 0;
    for (Arguments& call : group) {
      call.header.memory = std::exchange(memory, memory + bytes_of(call));
      widest = (std::max)(widest, call.header.blocks);
    }
    stream_.launch<Arguments>(kernel.code, group, widest, kernel.threads, kernel.shared_bytes);
    return end;
  }

  const CallHeader& header(std::size_t model) const { return calls_[model].header; }

 private:
  using Arguments = typename CodeOf<P>::Arguments;

  // Each translation unit has its own copy of a kernel, and the one that was readied must be
  // launched.
  struct Kernel {
    Stream::Kernel<Arguments> code;
    int threads;
    int shared_bytes;
  };

  std::size_t budget() const { return stream_.memory_bytes() / 4; }

  template <class Q, class... Passed>
  void add_as(BatchShare share, Passed&... arguments) {
    have_verified<Q>();
    const Kernel kernel{CodeOf<Q>::kernel(), Q::threads, Q::shared.bytes};
    const int capacity = stream_.capacity(kernel.code, kernel.threads, kernel.shared_bytes);
    kernels_.push_back(kernel);
    Arguments& call = calls_.emplace_back();
    auto* const bytes = reinterpret_cast<std::byte*>(&call);
    [[maybe_unused]] Binder binder(stream_, bytes, Q::slots.of, uploads_);
    (binder.bind(arguments), ...);
    if constexpr (TakesDrawNumbers<Form>) binder(Form::draw_numbers);

    const TapeSizes<Q> tapes(bytes);
    std::size_t block_bytes = Q::global_tapes;
    for (int loop = 0; loop < Q::loops; ++loop) {
      const TapeSlot slot{block_bytes, tapes.bytes(loop)};
      std::memcpy(bytes + Q::slots.tape(loop), &slot, sizeof slot);
      block_bytes += slot.bytes;
    }
    // The number of blocks fixes the order of the sums, so it depends on no passing state.
    const std::size_t tiles = (share.end - share.first + Q::tile - 1) / Q::tile;
    const std::size_t affordable = budget() / (block_bytes + 1);
    const std::size_t blocks = (std::min)(
        {(std::max)(tiles, std::size_t{1}), static_cast<std::size_t>(capacity), affordable + 1});
    call.header = {nullptr, block_bytes, share, stream_.verdict(), static_cast<int>(blocks)};
    most_bytes_ = (std::max)(most_bytes_, blocks * block_bytes);
  }

  Stream& stream_;
  std::vector<Kernel> kernels_;
  std::vector<Arguments> calls_;
  std::size_t most_bytes_ = 0;  // of a call
  std::vector<DeviceMemory> uploads_;
};

}  // namespace fg::detail::gpu
