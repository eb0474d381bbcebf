// Training steps on a GPU: one launch for the tiles, one for their totals and one for the update,
// however many models there are.
#pragma once

#include <array>
#include <cstddef>
#include <iterator>
#include <tuple>
#include <utility>
#include <vector>

#include "fusegrad/cuda/optimizer.hpp"
#include "fusegrad/optim/train_each.hpp"

namespace fg {
namespace detail::inline FG_ISA::gpu {

// Each of the tied Optimizers has its own model, and its own update's launch.
template <class F, class Optimizers, class Positions, class Model, class... A>
class StepLaunch;

template <class F, class... O, std::size_t... I, class Model, class... A>
class StepLaunch<F, std::tuple<O&...>, std::index_sequence<I...>, Model, A...> {
  using Access = OptimizerAccess;
  using State = Owned<OnHost<Model>>;

 public:
  explicit StepLaunch(Stream& stream) : stream_(stream), means_(stream) {}

  // `parts` has a model for each optimizer.
  template <class Parts, class... Passed>
  auto add(std::tuple<O&...> optimizers, const Parts& parts, BatchShare share,
           Passed&... arguments) {
    const Checking checking{Access::ledger(stream_, std::get<0>(optimizers)), stream_.next_serial(),
                            0};
    std::array<GradientArray, census<State>.trained> gradient;
    GradientArray* next = gradient.data();
    (std::get<I>(updates_).push_back(
         Access::prepare(stream_, std::get<I>(optimizers), std::get<I>(parts), checking, next)),
     ...);
    optimizers_.push_back(optimizers);
    return means_.add(gradient.data(), checking, share, arguments...);
  }

  void run() {
    if (optimizers_.empty()) return;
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
    for (const auto& tied : optimizers_) {
      Access::count_step(std::get<Position>(tied), (Access::skips(std::get<I>(tied)) || ...));
    }
  }

  Stream& stream_;
  MeanLaunch<F, State, Model, A...> means_;
  std::tuple<std::vector<typename Access::Launch<O>::Call>...> updates_;
  std::vector<std::tuple<O&...>> optimizers_;
};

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

template <class F, class Model, class Optimizer, class... A>
struct Training {
  using Pairs = decltype(paired(std::declval<Model&>(), std::declval<Optimizer&>()));
  using Tied = typename Pairs::first_type;
  using Launch = StepLaunch<F, Tied, std::make_index_sequence<std::tuple_size_v<Tied>>, Bare<Model>,
                            Bare<A>...>;

  static constexpr auto check() {
    constexpr bool fit = all_fit(std::type_identity<Pairs>{});
    static_assert(
        fit || !Resident<Model>,
        "fg: this call runs on a GPU, and needs a non-const model and its optimizer there, "
        "but got another. Move it once: auto adam = fg::to_device(gpu, fg::Adam<Model>(...)). "
        "L-BFGS runs on the host only");
    if constexpr (fit || !Resident<Model>) {
      return std::bool_constant<check_mean<F, Owned<OnHost<Model>>, Model, A...>()>{};
    } else {
      return std::false_type{};
    }
  }

  template <class L>
  static auto add(L& launch, BatchShare share, Model& model, Optimizer& optimizer,
                  A&... arguments) {
    const Pairs pairs = paired(model, optimizer);
    return launch.add(pairs.first, pairs.second, share, model, arguments...);
  }
};

}  // namespace detail::inline FG_ISA::gpu

inline namespace FG_ISA {

/// Returns at once. The result converts to the loss, and only that waits.
template <class F, class Model, class Optimizer, class... A>
auto train_step(const Cuda& gpu, F /*f*/, Model&& model, Optimizer&& optimizer, A&&... arguments) {
  using Step =
      detail::gpu::Training<F, std::remove_reference_t<Model>, std::remove_reference_t<Optimizer>,
                            std::remove_reference_t<A>...>;
  if constexpr (detail::is_tuple<Model>) detail::check_lasts<Model>();
  if constexpr (detail::is_tuple<Optimizer>) detail::check_lasts<Optimizer>();
  if constexpr (decltype(Step::check())::value) {
    typename Step::Launch launch(stream_of(gpu));
    auto loss =
        Step::add(launch, detail::gpu::whole_batch(arguments...), model, optimizer, arguments...);
    launch.run();
    return loss;
  } else {
    return Device<float>{};
  }
}

/// The models share the three launches.
template <class F, class Models, class Optimizers, class... A>
auto train_each(const Cuda& gpu, F /*f*/, Models& models, Optimizers& optimizers,
                A&&... arguments) {
  using Step =
      detail::gpu::Training<F, std::remove_reference_t<decltype(models[0])>,
                            std::remove_reference_t<decltype(optimizers[0])>,
                            std::remove_reference_t<decltype(detail::item_of(arguments, 0))>...>;
  const std::size_t count = detail::count_models(models, optimizers, arguments...);
  if constexpr (decltype(Step::check())::value) {
    typename Step::Launch launch(stream_of(gpu));
    const auto add = [&](std::size_t i) {
      const auto share = detail::gpu::whole_batch(detail::item_of(arguments, i)...);
      return Step::add(launch, share, models[i], optimizers[i], detail::item_of(arguments, i)...);
    };
    auto losses = detail::losses_for<decltype(add(0))>(models);
    for (std::size_t i = 0; i < count; ++i) losses[i] = add(i);
    launch.run();
    return losses;
  } else {
    return detail::losses_for<Device<float>>(models);
  }
}

}  // namespace FG_ISA
}  // namespace fg
