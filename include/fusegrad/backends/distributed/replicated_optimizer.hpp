// Updates of replicated models. Each GPU makes the same one, so nothing passes between them.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "fusegrad/backends/cuda/gradients.hpp"
#include "fusegrad/backends/distributed/replicated.hpp"

namespace fg {
namespace detail {

// Calls use(each object's copy) for each GPU.
template <class Use, class First, class... Rest>
void for_each_replica(Use use, First& first, Rest&... rest) {
  for (std::size_t i = 0; i < count_replicas(first); ++i)
    use(replica_of(first, i), replica_of(rest, i)...);
}

}  // namespace detail

/// Its options and schedules work as on the host.
template <class Rule, class Model>
class Replicated<Optimizer<Rule, Model>> : public detail::ReplicaList<Optimizer<Rule, Model>> {
  using Copy = Device<Optimizer<Rule, Model>>;

 public:
  using Options = typename Rule::Options;

  Options options{};
  LrChange lr_change;

  Replicated() = default;
  explicit Replicated(std::vector<Copy> copies)
      : detail::ReplicaList<Optimizer<Rule, Model>>(std::move(copies)),
        options((*this)[0].options),
        lr_change((*this)[0].lr_change) {}

  std::int64_t steps() const { return (*this)[0].steps(); }
  double lr() const { return lr_change(options.lr); }

  void freeze(std::string_view name) {
    for (Copy& copy : this->copies_) copy.freeze(name);
  }
  void unfreeze(std::string_view name) {
    for (Copy& copy : this->copies_) copy.unfreeze(name);
  }
  void set_options(std::string_view name, const Options& own) {
    for (Copy& copy : this->copies_) copy.set_options(name, own);
  }

  template <class Target, class Gradient>
  void step(Target&& model, const Gradient& gradient) {
    detail::for_each_replica(
        [](Copy& copy, auto&& net, const auto& slopes) { copy.step(net, slopes); }, *this, model,
        gradient);
  }

  // A copy learns of the options when it is used.
  friend Copy& copy_at(const Replicated& all, std::size_t position) {
    Copy& copy = const_cast<Copy&>(all[position]);
    copy.options = all.options;
    copy.lr_change = all.lr_change;
    return copy;
  }
  friend Copy& copy_at(Replicated& all, std::size_t position) {
    return copy_at(std::as_const(all), position);
  }
};

template <class Total, detail::MayBeGradient Gradient>
  requires detail::Replicas<Total>
void accumulate(Total&& total, const Gradient& gradient, double weight = 1) {
  detail::for_each_replica([&](auto&& sum, const auto& term) { fg::accumulate(sum, term, weight); },
                           total, gradient);
}

template <class Gradient>
  requires detail::Replicas<Gradient>
void zero_grad(Gradient&& gradient) {
  detail::for_each_replica([](auto&& copy) { fg::zero_grad(copy); }, gradient);
}

template <class Target, class Source>
  requires detail::Replicas<Target>
void polyak(Target&& target, const Source& source, double tau) {
  detail::for_each_replica([&](auto&& slow, const auto& fast) { fg::polyak(slow, fast, tau); },
                           target, source);
}

template <class Gradient>
  requires detail::Replicas<Gradient>
void clip_grad_value(Gradient&& gradient, double clip_value) {
  detail::for_each_replica([&](auto&& copy) { fg::clip_grad_value(copy, clip_value); }, gradient);
}

template <class Gradient>
  requires detail::Replicas<Gradient>
Device<double> clip_grad_norm(Gradient&& gradient, double max_norm) {
  Device<double> norm;
  detail::for_each_replica([&](auto&& copy) { norm = fg::clip_grad_norm(copy, max_norm); },
                           gradient);
  return norm;
}

}  // namespace fg
