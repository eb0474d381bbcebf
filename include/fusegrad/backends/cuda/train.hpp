// Training steps on a GPU: one launch for the tiles, one for their totals and one for the update,
// however many models there are.
#pragma once

#include <array>
#include <cstddef>
#include <tuple>
#include <utility>
#include <vector>

#include "fusegrad/backends/cuda/optimizer.hpp"
#include "fusegrad/language/calls/host_step.hpp"

namespace fg::detail::gpu {

// The optimizers, and the model of each, as two tuples.
template <class Model, class Optimizer>
auto paired(Model& model, Optimizer& optimizer) {
  const auto tie = [](auto&... each) { return std::tie(each...); };
  if constexpr (OneOptimizerEach<Bare<Optimizer>, Bare<Model>>) {
    return std::pair(std::apply(tie, optimizer), std::apply(tie, model));
  } else {
    return std::pair(tie(optimizer), tie(model));
  }
}

template <class... O, class... M>
constexpr bool all_fit(
    std::type_identity<std::pair<std::tuple<O&...>, std::tuple<M&...>>> /*pairs*/) {
  return (OptimizerAccess::fits<O, M>() && ...);
}

template <class Model, class Optimizer>
using Pairs = decltype(paired(std::declval<Model&>(), std::declval<Optimizer&>()));

template <class Model, class Optimizer>
using TiedOptimizers = typename Pairs<Model, Optimizer>::first_type;

// Each of the tied Optimizers has its own model, and its own update's launch.
template <class Program, class Optimizers, class Positions, class Model, class... A>
class StepLaunch;

template <class Program, class... O, std::size_t... I, class Model, class... A>
class StepLaunch<Program, std::tuple<O&...>, std::index_sequence<I...>, Model, A...> {
  using Access = OptimizerAccess;
  using State = Owned<OnHost<Model>>;

 public:
  explicit StepLaunch(Stream& stream) : stream_(stream), means_(stream) {}

  auto add(BatchShare share, auto& model, auto& optimizer, auto&... arguments) {
    const auto [optimizers, parts] = paired(model, optimizer);
    Attempts* const attempts = &Access::ledger(stream_, std::get<0>(optimizers))->attempts;
    std::array<UntypedArray, census<State>.trained> gradient;
    UntypedArray* next = gradient.data();
    (std::get<I>(updates_).push_back(
         Access::prepare(stream_, std::get<I>(optimizers), std::get<I>(parts), attempts, next)),
     ...);
    return means_.add(gradient.data(), share, model, arguments...);
  }

  void run() {
    if (std::get<0>(updates_).empty()) return;
    means_.run([&](std::size_t model) { return trial_from<0>(model); });
    (update<I>(), ...);
  }

  // For a batch that is shared out: `finish` follows once the targets of `means` are complete.
  auto& means() { return means_; }
  void finish() {
    means_.check([&](std::size_t model) { return trial_from<0>(model); });
    (update<I>(), ...);
  }

 private:
  template <std::size_t Position>
  auto trial_from(std::size_t model) const {
    if constexpr (Position == sizeof...(O)) {
      return NoTrial{};
    } else {
      return Access::Launch<std::tuple_element_t<Position, std::tuple<O...>>>::trial(
          std::get<Position>(updates_)[model], trial_from<Position + 1>(model));
    }
  }

  template <std::size_t Position>
  void update() {
    Access::Launch<std::tuple_element_t<Position, std::tuple<O...>>>::run(
        stream_, std::get<Position>(updates_));
  }

  Stream& stream_;
  MeanLaunch<Program, Model, A...> means_;
  std::tuple<std::vector<typename Access::Launch<O>::Call>...> updates_;
};

template <class Program, class Model, class Optimizer, class... A>
using Training =
    StepLaunch<Program, TiedOptimizers<Model, Optimizer>,
               std::make_index_sequence<std::tuple_size_v<TiedOptimizers<Model, Optimizer>>>,
               Bare<Model>, Bare<A>...>;

}  // namespace fg::detail::gpu
