// An element-wise optimizer on a GPU, which counts its steps there. The host sends what its options
// say whenever that has changed.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <string_view>
#include <tuple>
#include <vector>

#include "fusegrad/backends/cuda/mean_launch.hpp"
#include "fusegrad/backends/cuda/update.hpp"
#include "fusegrad/language/calls/optimizer.hpp"

namespace fg {
namespace detail {

struct OptimizerAccess;

}  // namespace detail

/// What `to_device` makes of an optimizer. Its options and schedules work as on the host.
template <class Rule, class Model>
class Device<Optimizer<Rule, Model>> : private Optimizer<Rule, Model> {
  using Host = Optimizer<Rule, Model>;
  using State = detail::Owned<Model>;

 public:
  using host_type = Host;
  using Host::lr;
  using Host::lr_change;
  using Host::options;
  using typename Host::Options;

  Device() = default;
  Device(detail::Stream& stream, const Host& host) : Host(host) {
    if (this->lacks_moments()) this->start_moments();
    for (int i = 0; i < Rule::moments; ++i)
      resident_moments_[i] = detail::copied_to(stream, (*this->moments_)[i]);
    this->moments_ = {};
    gradient_ = detail::zeros_on<State>(stream);
    const auto start = std::make_unique<Ledger>();
    for (int i = 0; i < count; ++i) start->steps[i] = this->slots_[i].steps;
    start->steps[count] = Host::steps();
    ledger_ = detail::copied_to(stream, *start);
    // A step refuses options that are out of range, which may be mended until then.
    detail::succeeds([&] { return send_options(), true; });
  }

  /// The number of updates made. It waits for the GPU.
  std::int64_t steps() const { return counts()[count]; }

  void freeze(std::string_view name) { Host::freeze(name), update_replays(); }
  void unfreeze(std::string_view name) { Host::unfreeze(name), update_replays(); }
  void set_options(std::string_view name, const Options& own) {
    Host::set_options(name, own), update_replays();
  }

  /// Every step does this itself, but the replay of a captured one cannot.
  void send_options() {
    detail::Stream& stream = detail::home_of(ledger_);
    const NewHyperparameters wanted = hyperparameters(stream);
    if (std::equal(wanted.of, wanted.of + count, sent_.begin(), sent_.end())) return;
    if (stream.is_capturing()) {
      detail::fail("an optimizer's options have changed, and every replay would set them again; ",
                   "call its send_options() before the capture, and step schedules outside it");
    }
    Launch::send(stream, wanted);
    sent_.assign(wanted.of, wanted.of + count);
  }

  /// Sends them if a step has been captured. A schedule calls it after its change.
  void update_replays() {
    const detail::Residence& home = residence_of(ledger_);
    if (home.memory && home.stream().has_captured_step) send_options();
  }

  /// Two launches: one checks the gradient and tries the update, and one makes it.
  template <class Target, class Gradient>
  FG_PER_ISA void step(Target&& model, const Gradient& gradient) {
    constexpr bool fits = takes<Target> && takes<Gradient>;
    static_assert(
        fits,
        "fg: this optimizer lives on a GPU, and needs a non-const model and a gradient of "
        "its own Model type there, but got another; see fg::to_device");
    if constexpr (fits) {
      detail::Stream& stream = detail::home_of(ledger_);
      const auto arrays = detail::trained_arrays_on(stream, gradient);
      const typename Launch::Call update =
          prepare(stream, model, arrays, &ledger(stream)->attempts);
      detail::gpu::Totals<count> totals{{nullptr, 0, {}, stream.verdict(), 0}, count, {}};
      for (int i = 0; i < count; ++i)
        totals.of[i] = detail::gpu::total_for(arrays[i], detail::none, i + 1);
      detail::gpu::launch_totals<count>(
          stream, {&totals, 1}, [&](std::size_t /*call*/) { return Launch::trial(update); });
      Launch::run(stream, {&update, 1});
    }
  }

  friend Device placed_beside(const Device& other, const Host& host) {
    return {detail::home_of(other.ledger_), host};
  }

 private:
  friend detail::OptimizerAccess;
  static constexpr int count = Host::count;
  static constexpr int coefficients = std::tuple_size_v<typename Host::Coefficients>;
  using Launch = detail::gpu::UpdateLaunch<Rule, State, coefficients>;
  using Ledger = detail::gpu::Ledger<coefficients, count>;
  using NewHyperparameters = detail::gpu::NewHyperparameters<coefficients, count>;
  using Counts = std::array<Index, count + 1>;

  template <class A>
  static constexpr bool takes = detail::WritableResident<A, State>;

  Ledger* ledger(const detail::Stream& stream) const {
    return reinterpret_cast<Ledger*>(residence_of(ledger_).on(stream));
  }

  bool skips() const {
    if constexpr (requires { options.skip_non_finite; }) {
      return options.skip_non_finite;
    } else {
      return false;
    }
  }

  NewHyperparameters hyperparameters(const detail::Stream& stream) const {
    using detail::gpu::Check;
    NewHyperparameters all{ledger(stream), {}};
    const auto given = this->template next_coefficients<false>();
    for (int i = 0; i < count; ++i) {
      const auto& slot = this->slots_[i];
      std::copy(given[i].begin(), given[i].end(), all.of[i].coefficients);
      all.of[i].check = slot.frozen ? Check::nothing : skips() ? Check::skips : Check::raises;
      all.of[i].starts_counting = this->starts_counting(slot);
    }
    return all;
  }

  template <class Target>
  auto prepare(detail::Stream& stream, const Target& model, const typename Launch::Arrays& gradient,
               detail::gpu::Attempts* attempts) {
    typename Launch::Call call{stream.verdict(), ledger(stream), attempts, {}, {}};
    std::array<typename Launch::Arrays, 2 + Rule::moments> arrays{
        gradient, detail::trained_arrays_on(stream, model)};
    for (int i = 0; i < Rule::moments; ++i)
      arrays[2 + i] = detail::trained_arrays_on(stream, resident_moments_[i]);
    Launch::describe(call, arrays);
    send_options();
    if (stream.is_capturing()) stream.has_captured_step = true;
    return call;
  }

  Counts counts() const {
    detail::Stream& stream = detail::home_of(ledger_);
    Counts found{};
    stream.read(found.data(), ledger(stream)->steps, sizeof found);
    return found;
  }

  // Without its moments.
  Host with_counts(const Counts& counts) const {
    Host host = *this;
    for (int i = 0; i < count; ++i) host.slots_[i].steps = counts[i];
    host.steps_ = counts[count];
    return host;
  }

  Host fetched() const {
    detail::home_of(ledger_).finish();
    Host host = with_counts(counts());
    host.has_ordinary_moments_ = false;
    if (host.lacks_moments()) host.start_moments();
    for (int i = 0; i < Rule::moments; ++i) to_host_into((*host.moments_)[i], resident_moments_[i]);
    return host;
  }

  std::array<Device<State>, Rule::moments> resident_moments_;
  Device<State> gradient_;  // for train_step
  Device<Ledger> ledger_;
  std::vector<detail::gpu::Hyperparameters<coefficients>> sent_;
};

namespace detail {

template <class O>
inline constexpr bool is_device_optimizer = false;
template <class Rule, class Model>
inline constexpr bool is_device_optimizer<Device<Optimizer<Rule, Model>>> = true;

// The parts of a step, for the calls that join them with a gradient's launches.
struct OptimizerAccess {
  template <class O>
  struct Launch : O::Launch {};

  template <class O, class Model>
  static constexpr bool fits() {
    if constexpr (is_device_optimizer<O>) {
      return O::template takes<Model>;
    } else {
      return false;
    }
  }

  // Also tells where the gradient goes.
  template <class O, class Model>
  static auto prepare(Stream& stream, O& optimizer, const Model& model, gpu::Attempts* attempts,
                      UntypedArray*& next) {
    const auto gradient = trained_arrays_on(stream, optimizer.gradient_);
    next = std::copy(gradient.begin(), gradient.end(), next);
    return optimizer.prepare(stream, model, gradient, attempts);
  }

  static auto* ledger(const Stream& stream, const auto& optimizer) {
    return optimizer.ledger(stream);
  }
  // Its options, without its counts and moments.
  static auto settings(const auto& optimizer) { return optimizer.with_counts({}); }
  static auto fetched(const auto& optimizer) { return optimizer.fetched(); }
};

}  // namespace detail

/// Copies an optimizer to the GPU, with its moments, options and counts.
template <class Rule, class Model>
Device<Optimizer<Rule, Model>> to_device(const Cuda& gpu, const Optimizer<Rule, Model>& optimizer) {
  return {stream_of(gpu), optimizer};
}

template <class Rule, class Model>
void to_host_into(Optimizer<Rule, Model>& out, const Device<Optimizer<Rule, Model>>& optimizer) {
  out = detail::OptimizerAccess::fetched(optimizer);
}

}  // namespace fg
