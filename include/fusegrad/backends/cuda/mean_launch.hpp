// Launches a MeanProgram for one model or many.
#pragma once

#include <cstddef>
#include <vector>

#include "fusegrad/backends/cuda/launch.hpp"
#include "fusegrad/backends/cuda/totals.hpp"
#include "fusegrad/language/calls/shared_backward.hpp"

namespace fg::detail::gpu {

// Two launches of a MeanProgram: the tiles, and their totals.
template <class Program, class... A>
class MeanLaunch {
  static constexpr int arrays = census<typename Program::Differentiated>.trained;
  using Means = typename Program::Results;

 public:
  explicit MeanLaunch(Stream& stream) : stream_(stream), tiles_(stream) {}

  template <class... Passed>
  Device<Means> add(const UntypedArray* gradient, BatchShare share, Passed&... arguments) {
    const DeviceMemory memory = stream_.allocate(sizeof(Means));
    tiles_.add(share, arguments...);
    auto& totals = totals_.emplace_back();
    totals.arrays = arrays;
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
      const UntypedArray& own = gradient[number++];
      *next++ = total_for(own, Tiles::P::sums.homes[leaf + 1], number);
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

// Those two for the batch, and two more for the way back through its shared work. That is linear,
// so a share of a batch can take it before the shares are added.
template <HasSharedBackward Program, class... A>
class MeanLaunch<Program, A...> {
  using Backward = SharedBackward<typename Program::Itself>;
  using Tiles = TileLaunch<Program, A...>;

 public:
  explicit MeanLaunch(Stream& stream) : stream_(stream), tiles_(stream), backward_(stream) {}

  template <class... Passed>
  auto add(const UntypedArray* gradient, BatchShare share, Passed&... arguments) {
    std::byte* const memory = memory_.emplace_back(stream_.allocate(Backward::layout.bytes)).get();
    tiles_.add(share, arguments...);
    auto& totals = totals_.emplace_back();
    for (int target = 0; target < Backward::partials; ++target) {
      const PartialMean& mean = Backward::layout.of[target];
      totals.of[target] = {memory + mean.offset, mean.width, Tiles::P::sums.homes[target], 0,
                           mean.type == Type::f64};
    }
    const PartialsAt<Backward> partials{memory};
    const auto again = [&](const auto&... each) {
      return backward_.add(gradient, {0, 1, 1}, each..., partials);
    };
    return again(BoundAgain<Passed>{arguments}...);
  }

  template <class Trials = NoTrials>
  void run(Trials trial_of = {}) {
    run_batches();
    backward_.run(trial_of);
  }

  void run_share() {
    run_batches();
    backward_.run_share();
  }

  std::span<const Total> targets() const { return backward_.targets(); }
  void check(auto trial_of) { backward_.check(trial_of); }

 private:
  void run_batches() {
    for (std::size_t first = 0, end = 0; first < totals_.size(); first = end) {
      end = tiles_.run(first);
      for (std::size_t i = first; i < end; ++i) totals_[i].sums = tiles_.header(i);
      launch_totals<Backward::partials>(stream_, {totals_.data() + first, end - first});
    }
  }

  Stream& stream_;
  Tiles tiles_;
  std::vector<Totals<Backward::partials>> totals_;
  std::vector<DeviceMemory> memory_;
  MeanLaunch<Backward, A..., PartialsAt<Backward>> backward_;
};

}  // namespace fg::detail::gpu
