// Models and values that live on a GPU.
#pragma once

#include <cstddef>
#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/backends/cuda/stream.hpp"
#include "fusegrad/base/containers.hpp"
#include "fusegrad/base/leaves.hpp"

namespace fg {

template <class T>
class Device;

namespace detail {

template <class Part, class Whole>
std::ptrdiff_t offset_within(const Whole& whole, const Part& part) {
  return reinterpret_cast<const std::byte*>(&part) - reinterpret_cast<const std::byte*>(&whole);
}

// Where a Device lies. Its bytes are laid out as on the host.
struct Residence {
  DeviceMemory memory;
  Stream* owner = nullptr;  // which `memory` keeps alive

  Stream& stream() const {
    if (!memory) fail("this fg::Device is empty; assign it the result of fg::to_device");
    return *owner;
  }

  // On another stream, nothing would order its reads and writes.
  std::byte* on(const Stream& user) const {
    if (&stream() != &user) {
      fail("this object lives on another fg::Cuda, of device ", owner->device(),
           "; move it with fg::to_device(gpu, fg::to_host(object))");
    }
    return memory.get();
  }
};

template <class T>
Device<T> copied_to(Stream& stream, const T& object);

}  // namespace detail

/// A T on a GPU: a model, a gradient or a result. A copy has memory of its own.
template <class T>
class Device {
 public:
  using host_type = T;

  Device() = default;
  explicit Device(detail::Residence residence) : residence_(std::move(residence)) {}
  Device(Device&&) noexcept = default;
  Device(const Device& other) { *this = other; }
  ~Device() = default;

  Device& operator=(const Device& other) {
    if (this == &other || !(other.residence_.memory || residence_.memory)) return *this;
    detail::Stream& stream = other.residence_.stream();
    if (residence_.owner != &stream && !is_shared()) residence_.memory = nullptr;
    if (!residence_.memory) residence_ = {stream.allocate(sizeof(T)), &stream};
    stream.copy(residence_.on(stream), other.residence_.on(stream), sizeof(T),
                cudaMemcpyDeviceToDevice);
    return *this;
  }

  // NOLINTNEXTLINE(performance-noexcept-move-constructor): to or from a part, it is a copy
  Device& operator=(Device&& other) {
    if (is_shared() || other.is_shared()) return *this = other;
    residence_ = std::move(other.residence_);
    return *this;
  }

  // NOLINTNEXTLINE(performance-noexcept-swap): likewise
  friend void swap(Device& a, Device& b) {
    Device kept = a.is_shared() ? Device(a) : std::move(a);
    a = std::move(b);
    b = std::move(kept);
  }

  /// A member, which shares its memory with the whole: `part(&Autoencoder::encoder)`, or
  /// `part([](auto& net) -> auto& { return net.blocks[2]; })`.
  template <class Choose>
  auto part(Choose choose) const {
    using Chosen = std::invoke_result_t<Choose, const T&>;
    static_assert(std::is_lvalue_reference_v<Chosen>,
                  "fg: part needs a reference to a member, but got a copy; return `auto&`");
    const T& whole = detail::probe<T>;
    const std::ptrdiff_t offset = detail::offset_within(whole, std::invoke(choose, whole));
    if (offset < 0 || offset + sizeof(Chosen) > sizeof(T))
      detail::fail("part needs a member of the model, but got another object");
    detail::Stream& stream = residence_.stream();
    return Device<detail::Bare<Chosen>>(
        {{residence_.memory, residence_.on(stream) + offset}, &stream});
  }

  /// Waits for a loss.
  operator T() const
    requires detail::Number<T>
  {
    return to_host(*this);
  }

  template <class... A>
  auto operator()(const A&... /*inputs*/) const {
    static_assert(detail::never<T, A...>,
                  "fg: this model lives on a GPU, but was called on the host. Run a batch with "
                  "fg::map(gpu, ...), or fetch the model with fg::to_host(model)");
    return Vec<1>{};
  }

  friend const detail::Residence& residence_of(const Device& object) { return object.residence_; }
  friend Device placed_beside(const Device& other, const T& object) {
    return detail::copied_to(other.residence_.stream(), object);
  }

 private:
  bool is_shared() const { return residence_.memory.use_count() > 1; }

  detail::Residence residence_;
};

namespace detail {

template <class T>
Device<T> zeros_on(Stream& stream) {
  DeviceMemory memory = stream.allocate(sizeof(T));
  stream.clear(memory.get(), sizeof(T));
  return Device<T>({std::move(memory), &stream});
}

template <class T>
Device<T> copied_to(Stream& stream, const T& object) {
  return Device<T>({stream.upload_and_wait(&object, sizeof object), &stream});
}

template <class A>
inline constexpr bool all_on_device = LivesOnDevice<A>;
template <class... A>
inline constexpr bool all_on_device<std::tuple<A...>> = sizeof...(A) > 0 &&
                                                        (all_on_device<Bare<A>> && ...);

// A Device, or several that are tied.
template <class A>
concept Resident = all_on_device<Bare<A>>;

template <class A>
struct HostType {
  using type = A;
};
template <LivesOnDevice A>
struct HostType<A> {
  using type = typename A::host_type;
};
template <Resident... A>
struct HostType<std::tuple<A...>> {
  using type = std::tuple<const typename HostType<Bare<A>>::type&...>;
};

// What a function sees of an argument is what it would see of this.
template <class A>
using OnHost = typename HostType<Bare<A>>::type;

template <class A, class State>
concept WritableResident = Resident<A> && std::is_same_v<Owned<OnHost<A>>, State> &&
                           !std::is_const_v<std::remove_reference_t<A>>;

// Calls visit(the leaf of a probe, its address on the GPU).
template <Resident A, class Visit>
void for_each_resident_leaf(const Stream& stream, const A& object, Visit&& visit) {
  if constexpr (is_tuple<A>) {
    for_each_member(object, [&](const auto& one) { for_each_resident_leaf(stream, one, visit); });
  } else {
    std::byte* const base = residence_of(object).on(stream);
    const auto& whole = probe<OnHost<A>>;
    for_each_leaf(whole, [&](const auto& leaf) { visit(leaf, base + offset_within(whole, leaf)); });
  }
}

template <Resident A>
auto trained_arrays_on(const Stream& stream, const A& model) {
  std::array<UntypedArray, census<Owned<OnHost<A>>>.trained> arrays;
  std::size_t next = 0;
  for_each_resident_leaf(stream, model, [&]<class L>(const L& /*leaf*/, std::byte* address) {
    if constexpr (TrainedArray<L> || PlainArray<OnHost<A>>) {
      arrays[next++] = {reinterpret_cast<typename L::value_type*>(address), L::size()};
    }
  });
  return arrays;
}

template <Resident A>
Stream& home_of(const A& object) {
  if constexpr (is_tuple<A>) {
    return home_of(std::get<0>(object));
  } else {
    return residence_of(object).stream();
  }
}

}  // namespace detail

/// Copies a model to the GPU, with all its parameters, buffers and numbers. Tied models give a
/// tuple.
template <class Model>
auto to_device(const Cuda& gpu, const Model& model) {
  constexpr bool is_data =
      detail::Contiguous<Model> && !detail::Leaf<Model> && !detail::is_array<Model>;
  constexpr bool movable = !is_data && !detail::Resident<Model>;
  static_assert(movable,
                "fg: to_device takes a model, an optimizer or a view on the host, but got "
                "something else; pass data as fg::to_device(gpu, fg::rows<N>(data))");
  if constexpr (movable && !std::is_same_v<detail::Owned<Model>, Model>) {
    return std::apply([&](const auto&... each) { return std::make_tuple(to_device(gpu, each)...); },
                      model);
  } else if constexpr (detail::is_reflectable<std::conditional_t<movable, Model, float>>() &&
                       movable) {
    return detail::copied_to(stream_of(gpu), model);
  } else {
    return Device<float>{};
  }
}

/// Waits for the GPU, and throws what its calls have met. Otherwise it overwrites `out`.
template <class T>
void to_host_into(T& out, const Device<T>& object) {
  detail::Stream& stream = residence_of(object).stream();
  stream.finish();
  stream.read(&out, residence_of(object).on(stream), sizeof(T));
}

template <class T>
T to_host(const Device<T>& object) {
  static_assert(sizeof(T) <= detail::largest_by_value,
                "fg: to_host returns the model on the stack, but this one is larger than 1 MiB. "
                "Keep one on the heap, and call fg::to_host_into(*model, on_gpu)");
  T copy{};
  to_host_into(copy, object);
  return copy;
}

template <detail::Resident... Tied>
auto to_host(const std::tuple<Tied...>& objects) {
  return std::apply([](const auto&... each) { return std::make_tuple(to_host(each)...); }, objects);
}

}  // namespace fg
