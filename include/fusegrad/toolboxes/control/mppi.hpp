// Model-predictive control by path integrals: the plan moves to a mean of random ones, in which
// the cheaper weigh more (Williams et al., 2017). It takes no derivative.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <numbers>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/base/table.hpp"
#include "fusegrad/toolboxes/control/planner.hpp"

namespace fg {

struct MppiOptions {
  int samples = 1000;      ///< rollouts in an iteration
  double temperature = 1;  ///< a rollout that costs this much more weighs 1 / e as much
  int max_iter = 1;
  /// It has converged when no control moves by more than this share of its deviation.
  double tolerance = 0.05;
};

namespace toolbox::control {

// The functions that are traced. A sample is a cost, and then its controls before the limits: a
// mean of clamped ones would always lie inside those.
template <int M, int H, class T, class Step, class StageCost, class FinalCost>
struct PathIntegral {
  static constexpr auto advance(const auto& now, const auto& u, auto t, const auto&... arguments) {
    const auto& [x, cost] = now;
    return std::tuple(Step{}(x, u, arguments...), cost + StageCost{}(x, u, t, arguments...));
  }

  // Box and Muller's method makes two normal numbers from a radius and an angle. Random bits cost
  // most here, so one draw gives both: 14 bits, which reach 4.5 deviations, and the rest.
  static constexpr auto draw(auto noise) {
    constexpr int radii = 1 << 14;
    const auto bits = radii * fg::uniform<(H * M + 1) / 2, T>(noise);
    const auto radius = fg::sqrt(-2 * fg::log((fg::floor(bits) + 0.5) * (1.0 / radii)));
    const auto angle = 2 * std::numbers::pi * (bits - fg::floor(bits));
    return slice<0, H * M>(concat(radius * fg::cos(angle), radius * fg::sin(angle)));
  }

  struct Sample {
    constexpr auto operator()(auto start, auto plan, auto deviation, auto lower, auto upper,
                              auto noise, const auto&... arguments) const {
      const auto drawn = plan + mul(as_rows<H>(deviation), reshape<H, M>(draw(noise)));
      const auto body = [&](const auto& now, auto t) {
        return advance(now, fg::clamp(drawn.at(t), lower, upper), t, arguments...);
      };
      const auto [end, cost] = fg::scan(H, std::tuple(start, 0), body);
      return concat(cost + FinalCost{}(end, arguments...), drawn);
    }
  };

  // A cost that is not finite weighs nothing.
  struct Weighted {
    constexpr auto operator()(auto sample, auto lowest, auto temperature) const {
      const auto excess = (sample[0] - lowest) / temperature;
      const auto weight = where(fg::abs(excess) < 80, fg::exp(-excess), 0);
      return std::tuple(weight, weight * slice<1, H * M>(sample));
    }
  };

  // The cost, and the states after each step.
  struct Rollout {
    template <class X>
    constexpr auto operator()(X start, auto plan, const auto&... arguments) const {
      constexpr int n = kit::width_of<X>;
      const auto body = [&](const auto& now, auto t) {
        return advance(now, plan.at(t), t, arguments...);
      };
      const auto rows = fg::trajectory<H>(std::tuple(start, 0), body);
      const auto end = rows.at(H - 1);
      return std::pair(end[n] + FinalCost{}(slice<0, n>(end), arguments...),
                       block<0, 0, H, n>(rows));
    }
  };
};

// The samples of an iteration, in the memory of what runs them: by default the calling thread.
template <int Width, class T, class On>
class SampleStore {
 public:
  SampleStore(const On* on, std::size_t count) : on_(on), samples_(count, Width) {}

  auto rows() { return fg::rows<Width>(samples_); }

  auto run(auto call) const {
    if constexpr (std::is_void_v<On>)
      return call();
    else
      return call(*on_);
  }

  static auto fetched(const auto& result) { return result; }

  void for_each_cost(auto visit) const {
    for (std::size_t i = 0; i < samples_.size(); i += Width) visit(samples_.data()[i]);
  }

 private:
  const On* on_;
  BasicTable<T> samples_;
};

template <int Width, class T, class Gpu>
  requires requires(const Gpu& gpu) { gpu.stream(); }
class SampleStore<Width, T, Gpu> {
  template <int N>
  static auto zeros(const Gpu& gpu, std::size_t count) {
    const BasicTable<T> table(count, N);
    return to_device(gpu, fg::rows<N>(table));
  }

 public:
  SampleStore(const Gpu* gpu, std::size_t count)
      : gpu_(gpu), samples_(zeros<Width>(*gpu, count)), costs_(zeros<1>(*gpu, count)) {}

  const auto& rows() const { return samples_; }
  auto run(auto call) const { return call(*gpu_); }
  static auto fetched(const auto& result) { return to_host(result); }

  void for_each_cost(auto visit) const {
    fg::map(*gpu_, [](auto cost) { return cost; }, costs_, samples_.template columns<0, 1>());
    const auto costs = to_host(*gpu_, costs_);
    for (std::size_t i = 0; i < costs.size(); ++i) visit(costs.data()[i]);
  }

 private:
  const Gpu* gpu_;
  decltype(zeros<Width>(*gpu_, 0)) samples_;
  decltype(zeros<1>(*gpu_, 0)) costs_;
};

}  // namespace toolbox::control

/// `On` is fg::Threads or fg::Cuda, of which the constructor takes one that outlives it.
template <int States, int Controls, int Horizon, class T = float, class On = void>
class Mppi : public toolbox::control::Planner<States, Controls, Horizon, T> {
 public:
  using Options = MppiOptions;

  /// `samples` is fixed by the constructor, and the rest may change.
  Options options;
  /// Of the noise on each control.
  Vec<Controls, T> deviation = toolbox::control::filled<Controls>(T(1));
  Rng rng;

  Mppi(const Options& initial = {})
    requires std::is_void_v<On>
      : Mppi(nullptr, initial, 1) {}

  template <std::same_as<On> Given>
  explicit Mppi(const Given& on, const Options& initial = {})
      : Mppi(&on, initial, threads_of(on)) {}
  template <std::same_as<On> Given>
  explicit Mppi(const Given&& on, const Options& initial = {}) = delete;

  /// Takes the functions of Ilqr::solve. If it throws, the last plan stays.
  template <class Step, class StageCost, class FinalCost, class State, class... A>
  FG_PER_ISA SolveReport solve(Step /*step*/, StageCost /*stage_cost*/, FinalCost /*final_cost*/,
                               const State& state, const A&... arguments) {
    using Problem =
        toolbox::control::PathIntegral<Controls, Horizon, T, Step, StageCost, FinalCost>;
    check_options();
    const Vec<States, T> x = this->checked_start(state);
    return memory_.lend([&] {
      SolveReport report{false, 0, 0, "max_iter was reached"};
      Plan plan = within_limits(this->controls);
      Rng noise = rng;
      for (; report.iterations < options.max_iter && !report.converged; ++report.iterations) {
        const Plan next = improved<Problem>(x, plan, noise, arguments...);
        report.converged = sum(fg::abs(next - plan) >
                               as_rows<Horizon>(options.tolerance * fg::abs(deviation))) == 0;
        plan = next;
      }
      const auto [cost, path] =
          fg::eval(typename Problem::Rollout{}, x, plan, on_host(arguments)...);
      if (report.converged) report.reason = "the plan moves by less than the tolerance";
      report.cost = cost;
      if (!toolbox::control::is_finite(cost))
        report.converged = false, report.reason = "the cost of the samples' mean is not finite";
      this->controls = plan, rng = noise;
      this->states = reshape<Horizon + 1, States>(concat(x, path));
      return report;
    });
  }

  /// Moves the plan on by a step, for the next solve.
  void shift() {
    toolbox::control::shift_rows(this->controls);
    toolbox::control::shift_rows(this->states);
  }

 private:
  using Plan = Mat<Horizon, Controls, T>;

  Mppi(const On* on, const Options& initial, std::size_t threads)
      : options(initial),
        count_(checked_samples(initial.samples)),
        samples_(on, count_),
        memory_(std::size_t{4} << 20, threads) {}

  static int checked_samples(int samples) {
    if (samples < 1 || samples > 1e9 / (Horizon * Controls))
      kit::fail("Mppi needs at least one sample, and at most 10^9 controls in all, but got ",
                samples, " samples");
    return samples;
  }

  static std::size_t threads_of(const auto& on) {
    if constexpr (requires { on.size(); }) return on.size();
    return 1;
  }

  static decltype(auto) on_host(const auto& argument) {
    if constexpr (requires { to_host(argument); })
      return to_host(argument);
    else
      return argument;
  }

  FG_PER_ISA void check_options() const {
    if (options.samples != count_)
      kit::fail("Mppi's samples are fixed by its constructor at ", count_, ", but are now ",
                options.samples);
    if (!(options.temperature > 0) || options.max_iter < 1 || !(options.tolerance >= 0) ||
        !toolbox::control::is_finite(deviation))
      kit::fail(
          "Mppi needs a positive temperature and max_iter, a finite deviation, and no negative "
          "tolerance");
  }

  template <class Problem>
  FG_PER_ISA Plan improved(const Vec<States, T>& x, const Plan& plan, Rng& noise,
                           const auto&... arguments) {
    samples_.run([&](const auto&... on) {
      fg::map(on..., typename Problem::Sample{}, samples_.rows(), x, plan, deviation, this->lower,
              this->upper, noise, arguments...);
    });
    constexpr T nothing = (std::numeric_limits<T>::max)();
    T lowest = nothing;
    samples_.for_each_cost([&](T cost) {
      if (cost < lowest && kit::all_finite(&cost, 1)) lowest = cost;
    });
    if (lowest == nothing) kit::fail("no rollout has a finite cost, so the last plan stays");
    // One that T cannot hold gives its limit: the cheapest sample, or the plain mean.
    const auto temperature = static_cast<T>(
        std::clamp<double>(options.temperature, (std::numeric_limits<T>::min)(), nothing));
    const auto [weight, weighted] = samples_.fetched(samples_.run([&](const auto&... on) {
      return fg::value(on..., typename Problem::Weighted{}, samples_.rows(), lowest, temperature);
    }));
    const Plan mean = reshape<Horizon, Controls>(weighted / weight);
    if (!toolbox::control::is_finite(mean))
      kit::fail("the mean of the samples overflows, so the last plan stays; lower the deviation");
    return within_limits(mean);
  }

  FG_PER_ISA Plan within_limits(const Plan& plan) const {
    return fg::clamp(plan, as_rows<Horizon>(this->lower), as_rows<Horizon>(this->upper));
  }

  int count_;
  toolbox::control::SampleStore<1 + Horizon * Controls, T, On> samples_;
  WorkingMemory memory_;
};

}  // namespace fg
