// Models and data with a copy on each of several GPUs, and the calls that run on them.
#pragma once

#include <concepts>
#include <deque>
#include <initializer_list>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "fusegrad/backends/cuda/back_end.hpp"
#include "fusegrad/backends/distributed/draws.hpp"
#include "fusegrad/backends/distributed/gpus.hpp"

namespace fg {

template <class T>
class Replicated;

namespace detail {

template <class A>
inline constexpr bool is_replicated = false;
template <class T>
inline constexpr bool is_replicated<Replicated<T>> = true;
template <class... A>
inline constexpr bool is_replicated<std::tuple<A...>> = sizeof...(A) > 0 &&
                                                        (is_replicated<Bare<A>> && ...);

// A Replicated, or several that are tied.
template <class A>
concept Replicas = is_replicated<Bare<A>>;

template <class T>
inline constexpr bool all_on_device<Replicated<T>> = false;

// make(position) gives each GPU's copy.
template <class Make>
auto replicate(std::size_t count, Make make) {
  std::vector<decltype(make(0))> copies;
  copies.reserve(count);
  for (std::size_t i = 0; i < count; ++i) copies.push_back(make(i));
  return Replicated<typename decltype(make(0))::host_type>(std::move(copies));
}

// An argument as the GPU at one position has it.
template <class A>
decltype(auto) replica_of(A& argument, [[maybe_unused]] std::size_t position) {
  if constexpr (!Replicas<A>) {
    return argument;
  } else if constexpr (is_tuple<std::remove_const_t<A>>) {
    return std::apply([&](auto&... each) { return std::tie(replica_of(each, position)...); },
                      argument);
  } else {
    return copy_at(argument, position);
  }
}

template <Replicas A>
std::size_t count_replicas(const A& object) {
  if constexpr (is_tuple<A>) {
    return count_replicas(std::get<0>(object));
  } else {
    return object.replicas();
  }
}

template <class T>
class ReplicaList {
 public:
  using host_type = T;

  ReplicaList() = default;
  explicit ReplicaList(std::vector<Device<T>> copies) : copies_(std::move(copies)) {}
  ReplicaList(const ReplicaList&) = default;
  ReplicaList(ReplicaList&&) noexcept = default;
  ReplicaList& operator=(const ReplicaList&) = default;
  ~ReplicaList() = default;

  // Copy by copy, so that a part and its whole go on sharing their memory.
  // NOLINTNEXTLINE(performance-noexcept-move-constructor)
  ReplicaList& operator=(ReplicaList&& other) {
    copies_.resize(other.copies_.size());
    for (std::size_t i = 0; i < copies_.size(); ++i) copies_[i] = std::move(other.copies_[i]);
    return *this;
  }

  /// The number of GPUs.
  std::size_t replicas() const { return copies_.size(); }
  /// The copy on the GPU at a position of the list. Changing it alone makes the copies differ.
  const Device<T>& operator[](std::size_t position) const {
    if (position >= copies_.size()) {
      fail("this fg::Replicated has copies on ", copies_.size(), " GPUs, but more are needed; ",
           "assign it the result of fg::to_device for this fg::Gpus");
    }
    return copies_[position];
  }

  friend const Device<T>& copy_at(const ReplicaList& all, std::size_t position) {
    return all[position];
  }
  friend Device<T>& copy_at(ReplicaList& all, std::size_t position) {
    return const_cast<Device<T>&>(all[position]);
  }

  friend Replicated<T> placed_beside(const Replicated<T>& others, const T& object) {
    return replicate(others.replicas(),
                     [&](std::size_t i) { return placed_beside(others[i], object); });
  }

 protected:
  template <class Change>
  auto each(Change change) const {
    return replicate(replicas(), [&](std::size_t i) { return change(copies_[i]); });
  }

  std::vector<Device<T>> copies_;  // NOLINT(readability-identifier-naming)
};

}  // namespace detail

/// A model, a gradient or a view, with an equal copy on each GPU of an fg::Gpus.
template <class T>
class Replicated : public detail::ReplicaList<T> {
 public:
  using detail::ReplicaList<T>::ReplicaList;

  /// As Device::part.
  template <class Choose>
  auto part(Choose choose) const {
    return this->each([&](const Device<T>& copy) { return copy.part(choose); });
  }
};

template <detail::View View>
class Replicated<View> : public detail::ReplicaList<View> {
 public:
  using detail::ReplicaList<View>::ReplicaList;

  std::size_t size() const { return (*this)[0].size(); }
  std::size_t length() const { return (*this)[0].length(); }

  template <detail::Contiguous Indices>
  Replicated select(Indices&& indices) const {
    // Each copy of the view keeps a copy of a temporary.
    return this->each(
        [&](const Device<View>& copy) { return copy.select(static_cast<Indices>(indices)); });
  }
  Replicated select(std::initializer_list<Index> indices) const {
    return select(std::vector<Index>(indices));
  }

  template <int From, int Count>
  auto columns() const {
    return this->each(
        [](const Device<View>& copy) { return copy.template columns<From, Count>(); });
  }
};

/// Copies a model, an optimizer or a view to every GPU. Tied models give a tuple.
template <class Object>
auto to_device(const Gpus& gpus, const Object& object) {
  static_assert(!std::is_same_v<Object, Batches>,
                "fg: several GPUs take their batches from the host; leave the Batches there");
  if constexpr (!std::is_same_v<detail::Owned<Object>, Object>) {
    return std::apply(
        [&](const auto&... each) { return std::make_tuple(to_device(gpus, each)...); }, object);
  } else {
    return detail::replicate(gpus.size(),
                             [&](std::size_t i) { return to_device(gpus[i], object); });
  }
}

/// Waits for all the GPUs, and throws what their calls have met.
template <class T>
void to_host_into(T& out, const Replicated<T>& object) {
  to_host_into(out, copy_at(object, 0));
}

template <class T>
T to_host(const Replicated<T>& object) {
  return to_host(copy_at(object, 0));
}

template <detail::Replicas... Tied>
  requires(sizeof...(Tied) > 0)
auto to_host(const std::tuple<Tied...>& objects) {
  return std::apply([](const auto&... each) { return std::make_tuple(to_host(each)...); }, objects);
}

namespace detail {

template <class A>
using OneReplica = std::remove_reference_t<decltype(replica_of(std::declval<A&>(), 0))>;

template <std::derived_from<Gpus> Policy>
struct BackEnd<Policy> : gpu::OnGpus<BackEnd<Policy>, OneReplica> {
  template <class Model>
  using Gradient = Replicated<Model>;

  const Gpus& gpus;

  explicit BackEnd(const Gpus& policy) : gpus(policy) {}

  template <class Model>
  void make_room(Replicated<Model>& gradient) const {
    gradient =
        replicate(gpus.size(), [&](std::size_t i) { return zeros_on<Model>(stream_of(gpus[i])); });
  }

  // Nothing runs until every GPU's job is ready, and no update before all shares are added.
  template <template <class...> class Job, class Program, class... A>
  auto run(A&... arguments) const {
    static_assert(!(Resident<A> || ...),
                  "fg: this call runs on several GPUs, but got something that lives on one. Copy "
                  "it to all of them: fg::to_device(gpus, object)");
    (check_replicas(arguments), ...);
    const std::size_t samples = gpu::whole_batch(replica_of(arguments, 0)...).end;
    std::deque<Job<Program, OneReplica<A>...>> jobs;
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      const auto add = [&](auto&&... own) {
        jobs.emplace_back(stream_of(gpus[i]), gpu::share_of(samples, i, gpus.size(), samples),
                          own...);
      };
      WithOwnNoise<A...>(arguments...).apply([&](auto&... each) { add(replica_of(each, i)...); });
    }
    WithOwnNoise<A...>::advance(arguments...);
    for (auto& job : jobs) job.means().run_share();
    clique_of(gpus).all_reduce([&](std::size_t i) { return jobs[i].means().targets(); });
    for (auto& job : jobs) job.finish();
    return std::move(jobs[0].result);
  }

 private:
  template <class A>
  void check_replicas(const A& argument) const {
    if constexpr (Replicas<A>) {
      const std::size_t count = count_replicas(argument);
      if (count == gpus.size()) return;
      fail("this call runs on ", gpus.size(), " GPUs, but an argument has copies on ", count,
           "; move it with fg::to_device(gpus, object)");
    }
  }
};

}  // namespace detail
}  // namespace fg
