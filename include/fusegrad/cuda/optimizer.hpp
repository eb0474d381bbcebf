// An element-wise optimizer on a GPU. The host counts the steps that it launches and computes their
// coefficients; the GPU counts those that it refuses.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/cuda/launch.hpp"
#include "fusegrad/cuda/update.hpp"
#include "fusegrad/optim/optimizer.hpp"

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
  using Host::set_options;
  using typename Host::Options;

  Device() = default;
  Device(detail::Stream& stream, const Host& host) : Host(host) {
    if (this->moments_.size() != Rule::moments) this->start_moments();
    for (int i = 0; i < Rule::moments; ++i)
      resident_moments_[i] = detail::copied_to(stream, this->moments_[i]);
    this->moments_ = {};
    this->moments_.shrink_to_fit();
    gradient_ = detail::zeros_on<State>(stream);
    ledger_ = detail::zeros_on<Ledger>(stream);
    errors_seen_ = stream.errors_thrown();
  }

  /// The number of updates made. It waits for the GPU, as do the next two.
  std::int64_t steps() const { return Host::steps() - newly_refused(); }
  void freeze(std::string_view name) { settle(), Host::freeze(name); }
  void unfreeze(std::string_view name) { settle(), Host::unfreeze(name); }

  /// Two launches: one checks the gradient and tries the update, and one makes it.
  template <class Target, class Gradient, class Isa = detail::ThisIsa>
  void step(Target&& model, const Gradient& gradient) {
    constexpr bool fits = takes<Target> && takes<Gradient>;
    static_assert(
        fits,
        "fg: this optimizer lives on a GPU, and needs a non-const model and a gradient of "
        "its own Model type there, but got another; see fg::to_device");
    if constexpr (fits) {
      detail::Stream& stream = detail::home_of(ledger_);
      const auto arrays = detail::trained_arrays_on(stream, gradient);
      const typename Launch::Call update =
          prepare(stream, model, arrays, {ledger(stream), stream.next_serial(), count});
      detail::gpu::Totals<count> totals{{nullptr, 0, {}, stream.verdict(), 0}, update.checking, {}};
      for (int i = 0; i < count; ++i)
        totals.of[i] = detail::gpu::total_for(arrays[i], detail::none, i + 1, check(i));
      detail::gpu::launch_totals<count>(
          stream, {&totals, 1}, [&](std::size_t /*call*/) { return Launch::trial(update); });
      Launch::run(stream, {&update, 1});
      count_step(skips());
    }
  }

  friend Device placed_beside(const Device& other, const Host& host) {
    return {detail::home_of(other.ledger_), host};
  }

 private:
  friend detail::OptimizerAccess;
  using Ledger = detail::gpu::Ledger;
  using Check = detail::gpu::Check;
  static constexpr int count = Host::count;
  using Coefficients = decltype(Rule::coefficients(std::declval<const Options&>(), 1));
  using Launch = detail::gpu::UpdateLaunch<Rule, State, std::tuple_size_v<Coefficients>>;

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

  Check check(int array) const {
    return this->slots_[array].frozen ? Check::nothing : skips() ? Check::skips : Check::raises;
  }

  // The coefficients depend on the count of updates, so it waits if one may have been refused.
  template <class Target>
  auto prepare(detail::Stream& stream, const Target& model, const typename Launch::Arrays& gradient,
               detail::gpu::Checking checking) {
    typename Launch::Call call{stream.verdict(), checking, ledger(stream), {}};
    if (may_have_skipped_ || errors_seen_ != stream.errors_thrown()) settle();
    const auto coefficients = this->next_coefficients();
    std::array<typename Launch::Arrays, 2 + Rule::moments> arrays{
        gradient, detail::trained_arrays_on(stream, model)};
    for (int i = 0; i < Rule::moments; ++i)
      arrays[2 + i] = detail::trained_arrays_on(stream, resident_moments_[i]);
    for (int i = 0; i < count; ++i) {
      if (!this->slots_[i].frozen) Launch::describe(call, i, arrays, coefficients[i]);
    }
    return call;
  }

  void count_step(bool may_skip) {
    this->count_steps(1);
    may_have_skipped_ = may_skip;
  }

  Index newly_refused() const {
    detail::Stream& stream = detail::home_of(ledger_);
    Ledger found{};
    stream.read(&found, ledger(stream), sizeof found);
    return found.refused - refused_;
  }

  void settle() {
    const Index refused = newly_refused();
    this->count_steps(-refused);
    refused_ += refused;
    may_have_skipped_ = false;
    errors_seen_ = detail::home_of(ledger_).errors_thrown();
  }

  Host fetched() const {
    detail::home_of(ledger_).finish();
    Host host = *this;
    host.count_steps(-newly_refused());
    host.has_ordinary_moments_ = false;
    host.moments_.resize(Rule::moments);
    for (int i = 0; i < Rule::moments; ++i) to_host_into(host.moments_[i], resident_moments_[i]);
    return host;
  }

  std::array<Device<State>, Rule::moments> resident_moments_;
  Device<State> gradient_;  // for train_step
  Device<Ledger> ledger_;
  Index refused_ = 0;  // of the ledger's count, those that are no longer counted as steps
  std::uint64_t errors_seen_ = 0;
  bool may_have_skipped_ = false;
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
  static auto prepare(Stream& stream, O& optimizer, const Model& model, gpu::Checking checking,
                      gpu::GradientArray*& next) {
    const auto gradient = trained_arrays_on(stream, optimizer.gradient_);
    for (int i = 0; i < O::count; ++i) *next++ = {gradient[i], optimizer.check(i)};
    return optimizer.prepare(stream, model, gradient, checking);
  }

  static gpu::Ledger* ledger(const Stream& stream, const auto& optimizer) {
    return optimizer.ledger(stream);
  }
  static bool skips(const auto& optimizer) { return optimizer.skips(); }
  static void count_step(auto& optimizer, bool may_skip) { optimizer.count_step(may_skip); }
  // Its options and counts, without its moments.
  template <class O>
  static const typename O::host_type& settings(const O& optimizer) {
    return optimizer;
  }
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
