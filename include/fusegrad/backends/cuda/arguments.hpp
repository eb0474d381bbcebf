// The arguments of a GPU call: what each leaf's slot holds, and how it is filled.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <type_traits>
#include <vector>

#include "fusegrad/backends/cuda/plan.hpp"
#include "fusegrad/backends/cuda/views.hpp"
#include "fusegrad/language/trace/trace.hpp"

namespace fg::detail::gpu {

template <class A>
concept DeviceView = LivesOnDevice<A> && View<OnHost<A>>;

template <class A>
using Seen = Canonical<OnHost<A>>;

// A view's addresses are as good as a host view's for checking sizes and overlaps.
template <class A>
const auto& as_on_host(const A& argument) {
  if constexpr (DeviceView<A>) {
    return addresses_of(argument);
  } else {
    return argument;
  }
}

template <class L>
constexpr LeafInfo describe_leaf(bool resident) {
  if constexpr (ArrayLeaf<L>) {
    return {resident ? Origin::array : Origin::value,
            L::width * int{sizeof(typename L::value_type)}, alignof(L) >= 16};
  } else if constexpr (std::is_enum_v<L>) {
    return describe_leaf<std::underlying_type_t<L>>(resident);
  } else {
    if (!resident) return {Origin::value, 8};
    return {Origin::number, sizeof(L), false, std::is_floating_point_v<L>, std::is_signed_v<L>};
  }
}

// The means that a batch has left for its SharedBackward, as an argument.
template <class Backward>
struct PartialsAt {
  static constexpr const auto& partials = Backward::layout.of;
  std::byte* memory;
};

template <class A>
concept Partials = requires { A::partials; };

// An argument for a second launch of the same call, which reads no sample and draws no noise.
template <class A>
struct BoundAgain {
  A& argument;
};

template <class A>
constexpr int count_leaves() {
  if constexpr (Partials<A>) {
    return static_cast<int>(std::size(A::partials));
  } else {
    return Argument<Seen<A>>::leaves;
  }
}

template <class A>
constexpr void describe_leaves(LeafInfo*& next) {
  if constexpr (Partials<A>) {
    for (const auto& mean : A::partials) *next++ = {Origin::array, mean.bytes(), true};
  } else if constexpr (DeviceView<A>) {
    *next++ = {Origin::value, sizeof(Source)};
    if (is_series<OnHost<A>>) *next++ = describe_leaf<Index>(false);
  } else if constexpr (std::is_same_v<A, Rng>) {
    *next++ = describe_leaf<Index>(false);
  } else if constexpr (std::is_same_v<A, Device<Rng>>) {
    *next++ = describe_leaf<Index>(true);
  } else if constexpr (!std::is_same_v<A, Samples>) {
    for_each_leaf(probe<Owned<OnHost<A>>>,
                  [&]<class L>(L& /*leaf*/) { *next++ = describe_leaf<L>(Resident<A>); });
  }
}

template <class... A>
constexpr auto list_leaves() {
  std::array<LeafInfo, (1 + ... + count_leaves<A>())> table{};
  [[maybe_unused]] LeafInfo* next = table.data();
  (describe_leaves<A>(next), ...);
  return table;
}

template <class... A>
struct Leaves {
  static constexpr auto table = list_leaves<A...>();
};

template <class A>
constexpr bool is_host_model() {
  return holds_parameters<std::conditional_t<Resident<A>, int, A>>();
}

// Numbers, Vecs and Rngs may stay on the host, unless they are differentiated.
template <bool Differentiates, class... A>
constexpr auto check_residence() {
  constexpr bool first_is_resident = Resident<std::tuple_element_t<0, std::tuple<A..., int>>>;
  constexpr bool models = (!Differentiates || first_is_resident) && !(is_host_model<A>() || ...);
  constexpr bool data = !(View<A> || ...);
  static_assert(models,
                "fg: this call runs on a GPU, but got a model on the host. Move it there once: "
                "auto net = fg::to_device(gpu, model)");
  static_assert(data || !models,
                "fg: this call runs on a GPU, but got data on the host. Move it there once: "
                "auto x = fg::to_device(gpu, fg::rows<N>(data))");
  constexpr bool single = !(ViewGroup<A> || ...);
  static_assert(single,
                "fg: a GPU takes no rows of structs and no fg::into. Move each member there, as in "
                "fg::to_device(gpu, records[&Record::member]), and write with fg::map");
  return std::bool_constant<(models && data && single)>{};
}

// Fills the slots of a Call in the order of the leaves.
class Binder {
 public:
  // `uploads` must last until the kernel is launched.
  Binder(Stream& stream, std::byte* call, const int* slots, std::vector<DeviceMemory>& uploads)
      : stream_(stream), call_(call), slots_(slots), uploads_(uploads) {}

  template <class A>
  void bind(A& argument) {
    if constexpr (DeviceView<A>) {
      const Source& source = source_of(addresses_of(argument));
      if (source.count != 0) check_device(argument.device(), stream_);  // An empty vector has none.
      source.index_bytes == 0 || is_drawn(argument, stream_) ? put(source) : add_selection(source);
      if constexpr (is_series<OnHost<A>>) (*this)(argument.length());
    } else if constexpr (std::is_same_v<Bare<A>, Device<Rng>>) {
      if constexpr (can_advance<A>())
        add_key(reinterpret_cast<Rng*>(residence_of(argument).on(stream_)));
    } else if constexpr (Resident<A>) {
      for_each_resident_leaf(stream_, argument,
                             [&](const auto& /*leaf*/, std::byte* address) { put(address); });
    } else {
      if constexpr (std::is_same_v<A, Rng>) refuse_to_repeat("noise", "Rng");
      Argument<Canonical<A>>::bind(*this, argument);
    }
  }

  template <class A>
  void bind(const BoundAgain<A>& again) {
    if constexpr (DeviceView<A>) {
      ++slots_;
      if constexpr (is_series<OnHost<A>>) (*this)(again.argument.length());
    } else if constexpr (std::is_same_v<OnHost<Bare<A>>, Rng>) {
      ++slots_;
    } else {
      bind(again.argument);
    }
  }

  template <class Backward>
  void bind(const PartialsAt<Backward>& means) {
    for (const auto& mean : means.partials) put(means.memory + mean.offset);
  }

  template <class L>
  void operator()(const L& leaf) {
    if constexpr (ArrayLeaf<L>) {
      put(leaf.values);
    } else {
      put(static_cast<std::conditional_t<std::is_floating_point_v<L>, double, Index>>(leaf));
    }
  }

 private:
  template <class T>
  void put(const T& value) {
    std::memcpy(call_ + *slots_++, static_cast<const void*>(&value), sizeof(T));
  }

  void refuse_to_repeat(const char* what, const char* type) const {
    if (!stream_.is_capturing()) return;
    fail("every replay of a captured call would have the same ", what, "; move the ", type,
         " to the GPU with fg::to_device");
  }

  void add_selection(Source source) {
    refuse_to_repeat("selected samples", "Batches or that selection");
    std::vector<Index> indices(source.size());
    for (std::size_t i = 0; i < indices.size(); ++i)
      indices[i] = static_cast<Index>(source.selected(i));
    source.index_bytes = sizeof(Index);
    source.indices =
        uploads_.emplace_back(stream_.upload(indices.data(), indices.size() * sizeof(Index))).get();
    put(source);
  }

  // A template, or nvcc would compile the kernel into every translation unit.
  template <class Draw = KeyDraw>
  void add_key(Rng* rng) {
    std::byte* const key = uploads_.emplace_back(stream_.allocate(sizeof(std::uint64_t))).get();
    const Draw draw{rng, reinterpret_cast<std::uint64_t*>(key)};
    stream_.launch<Draw>(draw_key<Draw>, {&draw, 1}, 1, 1, 0);
    put(key);
  }

  Stream& stream_;
  std::byte* call_;
  const int* slots_;
  std::vector<DeviceMemory>& uploads_;
};

}  // namespace fg::detail::gpu
