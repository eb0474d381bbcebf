// Launches a program for one model or many.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

#include "fusegrad/calls/checks.hpp"
#include "fusegrad/cuda/arguments.hpp"
#include "fusegrad/cuda/tapes.hpp"
#include "fusegrad/cuda/totals.hpp"
#include "fusegrad/plan/verify.hpp"

namespace fg::detail::inline FG_ISA::gpu {

template <class... A>
BatchShare whole_batch(const A&... arguments) {
  const std::size_t samples = batch_size(as_on_host(arguments)...);
  return {0, samples, samples};
}

template <class Program, class... A>
class TileLaunch {
 public:
  using P = Plan<Program, Leaves<A...>>;

  explicit TileLaunch(Stream& stream) : stream_(stream) { have_verified<P>(); }

  // Adds one model's call.
  template <class... Passed>
  void add(BatchShare share, Passed&... arguments) {
    const int capacity = stream_.capacity(kernel_, P::threads, P::shared.bytes);
    Arguments& call = calls_.emplace_back();
    auto* const bytes = reinterpret_cast<std::byte*>(&call);
    [[maybe_unused]] Binder binder(stream_, bytes, P::slots.of, uploads_);
    (binder.bind(arguments), ...);

    const TapeSizes<P> tapes(bytes);
    std::size_t block_bytes = P::global_tapes;
    for (int loop = 0; loop < P::loops; ++loop) {
      const TapeSlot slot{block_bytes, tapes.bytes(loop)};
      std::memcpy(bytes + P::slots.tape(loop), &slot, sizeof slot);
      block_bytes += slot.bytes;
    }
    // The number of blocks fixes the order of the sums, so it depends on no passing state.
    const std::size_t tiles = (share.end - share.first + P::tile - 1) / P::tile;
    const std::size_t affordable = budget() / (block_bytes + 1);
    const std::size_t blocks = (std::min)(
        {(std::max)(tiles, std::size_t{1}), static_cast<std::size_t>(capacity), affordable + 1});
    call.header = {nullptr, block_bytes, share, stream_.verdict(), static_cast<int>(blocks)};
  }

  // Runs the models from `first` on, as many as the memory allows. Returns the first that is left.
  std::size_t run(std::size_t first = 0) {
    const auto bytes_of = [](const Arguments& call) {
      return call.header.blocks * call.header.block_bytes;
    };
    std::size_t bytes = bytes_of(calls_[first]);
    std::size_t end = first + 1;
    while (end < calls_.size() && bytes + bytes_of(calls_[end]) <= budget())
      bytes += bytes_of(calls_[end++]);

    const std::span group(calls_.data() + first, end - first);
    std::byte* memory = stream_.workspace(bytes);
    int widest = 0;
    for (Arguments& call : group) {
      call.header.memory = std::exchange(memory, memory + bytes_of(call));
      widest = (std::max)(widest, call.header.blocks);
    }
    stream_.launch<Arguments>(kernel_, group, widest, P::threads, P::shared.bytes);
    return end;
  }

  const CallHeader& header(std::size_t model) const { return calls_[model].header; }

 private:
  using C = CodeOf<P>;
  using Arguments = typename C::Arguments;

  std::size_t budget() const { return stream_.memory_bytes() / 4; }

  Stream& stream_;
  // Each unit has its own copy of a kernel, and the one that was readied must be launched.
  Stream::Kernel<Arguments> kernel_ = C::kernel();
  std::vector<Arguments> calls_;
  std::vector<DeviceMemory> uploads_;
};

// Where one array of a gradient goes.
struct GradientArray {
  UntypedArray array;
  Check check = Check::nothing;
};

// Two launches of a MeanProgram: the tiles, and their totals.
template <class Program, class... A>
class MeanLaunch {
  static constexpr int arrays = census<typename Program::Differentiated>.trained;
  using Means = typename Program::Results;

 public:
  explicit MeanLaunch(Stream& stream) : stream_(stream), tiles_(stream) {}

  template <class... Passed>
  Device<Means> add(const GradientArray* gradient, Checking checking, BatchShare share,
                    Passed&... arguments) {
    const DeviceMemory memory = stream_.allocate(sizeof(Means));
    tiles_.add(share, arguments...);
    auto& totals = totals_.emplace_back();
    totals.checking = {checking.ledger, checking.serial, arrays};
    Total* next = totals.of;
    int part = 0;
    for_each_part(probe<Means>, [&]<class Part>(const Part& mean) {
      using Element = typename std::conditional_t<Number<Part>, Vec<1, Part>, Part>::value_type;
      const auto* address =
          reinterpret_cast<const Element*>(memory.get() + offset_within(probe<Means>, mean));
      *next++ =
          total_for({address, width_of<Part>}, Tiles::P::sums.homes[Program::target_of(part++)]);
    });
    for (int leaf = 0, number = 0; leaf < Program::gradients; ++leaf) {
      if (Program::target_widths[leaf + 1] == 0) continue;
      const GradientArray& own = gradient[number++];
      *next++ = total_for(own.array, Tiles::P::sums.homes[leaf + 1], number, own.check);
    }
    return Device<Means>({memory, &stream_});
  }

  template <class Trials = NoTrials>
  void run(Trials trial_of = {}) {
    for (std::size_t first = 0, end = 0; first < totals_.size(); first = end) {
      end = tiles_.run(first);
      for (std::size_t i = first; i < end; ++i) totals_[i].sums = tiles_.header(i);
      launch_totals<Program::parts + arrays>(stream_, {totals_.data() + first, end - first},
                                             [&](std::size_t i) { return trial_of(first + i); });
    }
  }

  // For one model whose batch is shared out: run_share, then add up `targets` over all the shares,
  // and then check.
  void run_share() {
    tiles_.run();
    auto unchecked = totals_[0];
    unchecked.sums = tiles_.header(0);
    for (Total& total : unchecked.of) total.check = Check::nothing;
    launch_totals<Program::parts + arrays>(stream_, {&unchecked, 1});
  }
  std::span<const Total> targets() const { return totals_[0].of; }
  template <class Trials>
  void check(Trials trial_of) {
    totals_[0].sums.verdict = stream_.verdict();
    launch_totals<Program::parts + arrays>(stream_, totals_, trial_of);
  }

 private:
  using Tiles = TileLaunch<Program, A...>;

  Stream& stream_;
  Tiles tiles_;
  std::vector<Totals<Program::parts + arrays>> totals_;
};

}  // namespace fg::detail::inline FG_ISA::gpu
