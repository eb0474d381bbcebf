// The back ends that run on this machine's processor: threads, and Unfused.
#pragma once

#include <array>
#include <type_traits>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/language/calls/checks.hpp"
#include "fusegrad/language/calls/each.hpp"
#include "fusegrad/language/calls/host_step.hpp"

namespace fg::detail {

template <class Part>
Target target_for(Part& part) {
  static_assert(Number<Part> || PlainArray<Part> || ModelArray<Part>,
                "fg: a call returns plain values, but this struct can only hold traced ones; "
                "return a std::tuple, or make its members' types template parameters");
  if constexpr (Number<Part>) {
    return {reinterpret_cast<std::byte*>(&part), sizeof part};
  } else if constexpr (!Traced<Part>) {
    return {reinterpret_cast<std::byte*>(part.data()), sizeof part.values};
  } else {
    return {};
  }
}

// Gives each leaf of a gradient its target, which stays empty unless the leaf is trained.
struct TargetLister {
  bool stands_alone;
  Target* next;

  template <class L>
  void operator()(L& leaf) {
    if constexpr (ArrayLeaf<L>) {
      if (TrainedArray<L> || stands_alone) *next = target_for(leaf);
    }
    ++next;
  }
};

template <class T>
GrowingTable growing(BasicTable<T>& table) {
  return {&table, [](void* out, std::size_t rows, std::size_t cols) -> void* {
            return (*static_cast<BasicTable<T>*>(out) = BasicTable<T>(rows, cols)).data();
          }};
}

template <class Model>
const void* address_of(const Model& model) {
  if constexpr (is_tuple<Model>) {
    return address_of(std::get<0>(model));
  } else {
    return &model;
  }
}

inline void rewind_noise(Rng& rng) { --rng.counter; }
void rewind_noise(const auto& /*other*/) {}

template <class Policy>
class ArrayExecutor;

// Self has `run_batch`, or else its own `run`.
template <class Self, class Policy>
struct FG_PER_ISA OnProcessor {
  static constexpr bool on_gpu = false, is_collective = false, fuses = true;

  template <class A>
  using OnHost = Bare<A>;
  template <class T>
  using Result = T;
  template <class Model>
  using Gradient = Model;
  template <class Program>
  using Form = Program;
  using Arrays = ArrayExecutor<Policy>;

  const Policy& policy;

  // What lives on a GPU is refused when it is traced.
  template <bool Differentiates, class... A>
  static constexpr bool takes() {
    return true;
  }

  template <class Model, class Optimizer>
  static constexpr bool steps() {
    constexpr bool found = OneOptimizerEach<Bare<Optimizer>, Bare<Model>> ||
                           Reevaluates<Optimizer> || Steps<Optimizer, Model>;
    static_assert(found,
                  "fg: train_step takes the function, the model, its optimizer and then the other "
                  "arguments, but what follows the model is no optimizer");
    return found;
  }

  template <class Model>
  static void make_room(Model& /*gradient*/) {
    static_assert(sizeof(Model) <= largest_by_value,
                  "fg: value_and_grad returns the gradient on the stack, but this model is larger "
                  "than 1 MiB. Keep a gradient on the heap, and call fg::value_and_grad_into");
  }

  template <class Program, class Given, class... A>
  auto mean(Given& gradient, A&... arguments) const {
    constexpr bool alike =
        std::is_same_v<Owned<Given>, typename Program::Differentiated> && !std::is_const_v<Given>;
    static_assert(alike, "fg: the gradient must be a non-const object of the model's own type");
    typename Program::Results means{};
    if constexpr (alike) {
      if constexpr (Program::gradients > 0)
        check_gradient_apart<Program::mode>(gradient, arguments...);
      if constexpr (Program::Written::count > 0) {
        for_each_view(std::get<sizeof...(A) - 1>(std::tie(arguments...)),
                      [&](const auto& out) { check_output(out, arguments...); });
      }
      std::array<Target, Program::spaces.targets> targets;
      int part = 0;
      for_each_part(means,
                    [&](auto& own) { targets[Program::target_of(part++)] = target_for(own); });
      for_each_leaf(gradient, TargetLister{StandsAlone<Given>, targets.data() + 1});
      run_on<Program>(targets.data(), adopted(arguments)...);
    }
    return means;
  }

  template <class Program, class... A>
  auto step(A&... arguments) const {
    return step_on_host<Program>(self(), arguments...);
  }

  template <class Program, class... Out, class... A>
  void map(const std::tuple<Out...>& outs, A&... arguments) const {
    with_members(outs, [&](const Out&... out) {
      if (batch_size<true>(arguments..., out...) == 0) return;
      for_each_view(outs, [&](const auto& each) { check_output(each, arguments...); });
      run_on<Program>(nullptr, adopted(arguments)..., out...);
    });
  }

  template <class Program, class... A>
  auto evaluate(A&... arguments) const {
    typename Program::Results results{};
    std::array<Target, Program::spaces.targets> targets;
    std::array<GrowingTable, Program::spaces.targets> tables;
    std::size_t next = 0;
    for_each_part(results, [&]<class Part>(Part& part) {
      if constexpr (is_table<Part>) {
        targets[next].data = reinterpret_cast<std::byte*>(&(tables[next] = growing(part)));
      } else {
        targets[next] = target_for(part);
      }
      ++next;
    });
    run_on<Program>(targets.data(), adopted(arguments)...);
    return results;
  }

  // Copies of Eigen's values last as long as this.
  template <class Program, class... A>
  void run_on(const Target* targets, A&&... arguments) const {
    self().template run<Program>(targets, arguments...);
  }

  // It checks the arguments before it binds them, so that a refused call advances no Rng.
  template <class Program, class... A>
  void run(const Target* targets, A&... arguments) const {
    [[maybe_unused]] const std::size_t samples = batch_size(arguments...);
    Bindings<Program::spaces.leaves> bindings;
    (Argument<Canonical<A>>::bind(bindings.binder, arguments), ...);
#if !defined(__CUDA_ARCH__)  // nvcc's pass for the device would compile all this, and discard it.
    if constexpr (Program::mode == Mode::one_sample) {
      cpu::run_single<Program>(bindings.leaves, targets);
    } else if constexpr (HasSharedBackward<Program>) {
      const PartialMeans<Program> partial(bindings.leaves);
      self().run_batch(cpu::executable_for<Program>(samples), bindings.leaves, samples,
                       partial.targets());
      partial.go_back(targets);
    } else {
      self().run_batch(cpu::executable_for<Program>(samples), bindings.leaves, samples, targets);
    }
#endif
  }

 private:
  friend Self;
  explicit OnProcessor(const Policy& given) : policy(given) {}

  const Self& self() const { return static_cast<const Self&>(*this); }

  // One sample's gradient is written while the other arguments are still read.
  template <Mode Of, class... A>
  static void check_gradient_apart(const auto& gradient, const auto& model,
                                   [[maybe_unused]] const A&... others) {
    check_own_gradient(address_of(gradient), address_of(model));
    if constexpr (Of == Mode::one_sample)
      (check_own_gradient(address_of(gradient), address_of(others)), ...);
  }
};

template <ThreadPolicy Policy>
struct BackEnd<Policy> : OnProcessor<BackEnd<Policy>, Policy> {
  explicit BackEnd(const Policy& given) : OnProcessor<BackEnd, Policy>(given) {}

  static constexpr bool fuses = !std::is_same_v<Policy, Unfused>;
  template <class Program>
  using Form = std::conditional_t<fuses, Program, WithoutFusion<Program>>;

  // The batch runs again, with the same noise, to find the sample behind a refused update.
  template <class Program, class... A>
  [[gnu::cold]] static void blame_sample(const Error& error, A&&... arguments) {
#if !defined(__CUDA_ARCH__)
    if constexpr (fuses && Program::mode == Mode::batch) {
      const std::size_t samples = batch_size(arguments...);
      (rewind_noise(arguments), ...);
      Bindings<Program::spaces.leaves> bindings;
      (Argument<Canonical<A>>::bind(bindings.binder, arguments), ...);
      report_with_sample(error.what(), cpu::executable_for<Program>(samples), bindings.leaves,
                         samples);
    }
#endif
  }

  // Each model's step stays on one thread.
  template <class Program, class... A>
  void step_each(auto& losses, auto& models, auto& optimizers, A&... arguments) const {
    fg::parallel_for(this->policy, losses.size(), [&](std::size_t i) {
      const Team alone;
      const BackEnd<Team> own(alone);
      const auto step = [&](auto&&... given) { return own.template step<Program>(given...); };
      losses[i] = step(models[i], optimizers[i], item_of(arguments, i)...);
    });
  }

  void run_batch(const Executable& program, std::byte* const* leaves, std::size_t samples,
                 const Target* targets) const {
    if constexpr (fuses) {
      run_in_tiles(program, leaves, samples, team_of(this->policy), targets);
    } else {
      run_by_passes(program, leaves, samples, team_of(this->policy), targets);
    }
  }
};

}  // namespace fg::detail
