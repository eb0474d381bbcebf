// Updates of replicated models. Each GPU makes the same one, so nothing passes between them.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "fusegrad/backends/cuda/whole_models.hpp"
#include "fusegrad/backends/distributed/replicated.hpp"

namespace fg {
namespace detail {

// Calls use(each object's copy) for each GPU.
template <class Use, class First, class... Rest>
void for_each_replica(Use use, First& first, Rest&... rest) {
  for (std::size_t i = 0; i < count_replicas(first); ++i)
    use(replica_of(first, i), replica_of(rest, i)...);
}

template <Replicas Model>
struct ModelBackEnd<Model> {
  using One = ModelBackEnd<Bare<OneReplica<Model>>>;

  template <class To, class From>
  static constexpr bool takes() {
    return One::template takes<OneReplica<std::remove_reference_t<To>>, OneReplica<const From>>();
  }

  template <class Rule>
  static void apply(auto& to, const auto& from, auto... numbers) {
    for_each_replica([&](auto&&... own) { One::template apply<Rule>(own..., numbers...); }, to,
                     from);
  }

  template <Role Copied>
  static void copy(auto& to, const auto& from) {
    for_each_replica([](auto&&... own) { One::template copy<Copied>(own...); }, to, from);
  }

  static void zero(auto& model) {
    for_each_replica([](auto&& own) { One::zero(own); }, model);
  }

  static Device<double> clip_norm(auto& model, double max_norm) {
    Device<double> norm;
    for_each_replica([&](auto&& own) { norm = One::clip_norm(own, max_norm); }, model);
    return norm;
  }
};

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
  FG_PER_ISA void step(Target&& model, const Gradient& gradient) {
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

}  // namespace fg
