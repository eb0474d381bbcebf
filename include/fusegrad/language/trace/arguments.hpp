// The kinds of argument. For each: the leaves it declares while tracing, what the function sees of
// it, and the memory that those leaves are bound to at run time, in the same order.
#pragma once

#include <array>
#include <cstddef>
#include <tuple>
#include <type_traits>

#include "fusegrad/base/random.hpp"
#include "fusegrad/base/records.hpp"
#include "fusegrad/language/trace/noise.hpp"
#include "fusegrad/language/trace/sequence.hpp"

namespace fg::detail {

// Writes the address of each leaf of a call. It copies numbers, as doubles or as Indexes.
class HostBinder {
 public:
  union Copy {
    double real;
    Index integer;
  };

  HostBinder(std::byte** leaves, Copy* copies) : leaf_(leaves), copy_(copies) {}

  void add_address(const void* address) {
    *leaf_++ = static_cast<std::byte*>(const_cast<void*>(address));
  }

  template <class L>
  void operator()(const L& leaf) {
    if constexpr (ArrayLeaf<L>) {
      add_address(leaf.values);
    } else if constexpr (std::is_floating_point_v<L>) {
      add_address(&(copy_++->real = static_cast<double>(leaf)));
    } else {
      add_address(&(copy_++->integer = static_cast<Index>(leaf)));
    }
  }

 private:
  std::byte** leaf_;
  Copy* copy_;
};

template <int Leaves>
struct Bindings {
  std::byte* leaves[Leaves + 1];
  HostBinder::Copy copies[Leaves + 1];
  HostBinder binder{leaves, copies};

  Bindings() = default;
  Bindings(const Bindings&) = delete;
  Bindings& operator=(const Bindings&) = delete;
};

struct Declarer {
  Tracer& tracer;

  template <class L>
  constexpr void operator()(const L& leaf) const {
    tracer.declare(leaf);
  }
};

// A tuple of references is seen as one again, so that a structured binding copies no model.
template <class A, class Object>
constexpr decltype(auto) seen_like(const Object& object) {
  if constexpr (std::is_same_v<A, Object>) {
    return object;
  } else {
    return with_members(object, [](const auto&... members) { return std::tie(members...); });
  }
}

// `trace` returns what the function sees. Of `samples` it sees nothing.
// By default: a model, or an aggregate of run-time values, which is seen as it is.
template <class A>
struct Argument {
  static constexpr int leaves = census<Owned<A>>.leaves;
  static constexpr bool batched = false;
  using Probe = Owned<A>;

  template <class Scalar>
  static constexpr decltype(auto) trace(Tracer& tracer, const Probe& object) {
    for_each_leaf(object, Declarer{tracer});
    if constexpr (Operand<A> && !ModelArray<A>) {
      const int node = tracer.argument(tracer.leaf_count() - 1);
      if constexpr (Matrix<A>) {
        return VarMat<A::rows(), A::cols(), ScalarOf<A>>(tracer, node);
      } else {
        return Var<width_of<A>, ScalarOf<A>>(tracer, node);
      }
    } else {
      return seen_like<A>(object);
    }
  }

  static void bind(auto& binder, const auto& object) { for_each_leaf(object, binder); }
};

// The function sees a stand-in for such an argument, and no object of its type.
template <int Leaves, bool Batched>
struct WithoutProbe {
  static constexpr int leaves = Leaves;
  static constexpr bool batched = Batched;
  using Probe = char;
};

template <int N, class T>
struct Argument<Rows<N, T>> : WithoutProbe<1, true> {
  template <class Scalar>
  static constexpr auto trace(Tracer& tracer, const Probe& /*nothing*/) {
    using S = ScalarOfElement<T>;
    const Node row = Node::row(type_of<S>, N, tracer.declare_unnamed(type_of<S>), storage_code<T>);
    return Var<N, S>(tracer, tracer.add(row));
  }

  static void bind(auto& binder, const auto& view) { binder.add_address(&source_of(view)); }
};

template <int N, class T>
struct Argument<Series<N, T>> : WithoutProbe<2, true> {
  template <class Scalar>
  static constexpr auto trace(Tracer& tracer, const Probe& /*nothing*/) {
    const int source = tracer.declare_unnamed(type_of<T>);
    tracer.declare_unnamed(Type::index);
    return Sequence<N, T>(tracer, source);
  }

  static void bind(auto& binder, const auto& view) {
    binder.add_address(&source_of(view));
    binder(view.length());
  }
};

template <class Source>
constexpr bool can_advance() {
  static_assert(!std::is_const_v<Source>,
                "fg: a call advances its Rng, but this one is const; pass one that may change");
  return !std::is_const_v<Source>;
}

template <>
struct Argument<Rng> : WithoutProbe<1, false> {
  template <class Scalar>
  static constexpr auto trace(Tracer& tracer, const Probe& /*nothing*/) {
    return Noise<Scalar>(tracer, tracer.argument(tracer.declare_unnamed(Type::index)));
  }

  template <class Source>
  static void bind(auto& binder, Source& rng) {
    if constexpr (can_advance<Source>()) binder(rng());
  }
};

template <>
struct Argument<Samples> : WithoutProbe<0, true> {
  static void bind(auto& /*binder*/, const Samples& /*samples*/) {}
};

// What a function sees of an object that came in std::cref. Only fg::external can use it.
template <class Object>
struct Borrowed {
  Tracer* graph;
  int leaf;
};

// A std::reference_wrapper, recognised without <functional>.
template <class A>
concept WrappedReference = !std::is_same_v<std::unwrap_reference_t<A>, A>;

template <WrappedReference A>
struct Argument<A> : WithoutProbe<1, false> {
  template <class Scalar>
  static constexpr auto trace(Tracer& tracer, const Probe& /*nothing*/) {
    return Borrowed<const typename A::type>{&tracer, tracer.declare_unnamed(Type::index)};
  }

  static void bind(auto& binder, const auto& object) { binder.add_address(&object.get()); }
};

// An argument whose members are no leaves.
template <class A>
concept Opaque = is_among<A, Rng, Samples> || WrappedReference<A> || ViewGroup<A>;

template <class A>
concept Unseen = std::is_same_v<A, Samples> || is_into<A>;

// Arguments that trace alike share one graph.
template <class A>
struct CanonicalType {
  using type = A;
};
template <Number A>
struct CanonicalType<A> {
  using type = Stored<ScalarOf<A>>;
};
template <FixedEigen A>
struct CanonicalType<A> {
  using type = LikeEigen<A>;
};
template <int N, class T>
struct CanonicalType<Rows<N, T>> {
  using type = Rows<N, std::remove_const_t<T>>;
};
template <int N, class T>
struct CanonicalType<Series<N, T>> {
  using type = Series<N, std::remove_const_t<T>>;
};

template <class A>
using Canonical = typename CanonicalType<Bare<A>>::type;

template <class A>
constexpr bool holds_parameters() {
  bool found = false;
  if constexpr (!View<A> && !Opaque<A>)
    for_each_leaf(probe<Owned<A>>, [&]<class L>(L& /*leaf*/) { found = found || ModelArray<L>; });
  return found;
}

// The number of samples, on which all views and `samples` must agree. Only a mean needs one.
template <bool MayBeEmpty = false, class... A>
std::size_t batch_size(const A&... arguments) {
  std::size_t size = 1;
  bool found = false;
  const auto agree = [&](std::size_t count) {
    if (count == 0 && !MayBeEmpty)
      fail("a batch needs at least one sample, but an argument has no rows");
    if (found && count != size) {
      fail("the arguments disagree on the batch size: one has ", size, " samples, another ", count);
    }
    size = count;
    found = true;
  };
  [[maybe_unused]] const auto visit = [&]<class B>(const B& argument) {
    if constexpr (View<B> || is_records<B>) agree(argument.size());
    if constexpr (is_into<B>) for_each_view(argument, [&](const auto& out) { agree(out.size()); });
    if constexpr (std::is_same_v<B, Samples>)
      agree(checked_count(argument.count, "a sample count"));
  };
  (visit(arguments), ...);
  return size;
}

}  // namespace fg::detail
