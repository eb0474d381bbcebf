// Finds every array and number in a model, however deeply it is nested.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>

#include "fusegrad/base/foreign.hpp"
#include "fusegrad/base/members.hpp"
#include "fusegrad/base/parameters.hpp"

namespace fg::detail {

template <class A>
concept PlainArray = PlainVec<A> || is_mat<Bare<A>>;

template <class T>
concept ArrayLeaf = ModelArray<T> || PlainArray<T>;

template <class T>
concept Leaf = ArrayLeaf<T> || Number<T> || std::is_enum_v<Bare<T>>;

// An fg::Device.
template <class T>
concept LivesOnDevice = requires { typename Bare<T>::host_type; };

template <class Object>
constexpr void refuse_member() {
  static_assert(!LivesOnDevice<Object>,
                "fg: this call runs on the host, but got something that lives on a GPU. Pass its "
                "fg::Cuda as the first argument, or fetch it with fg::to_host");
  static_assert(LivesOnDevice<Object>,
                "fg: a model or argument may hold parameters, numbers, Vecs, Mats, and "
                "aggregates, std::arrays or tuples of them, but this one holds another type, "
                "where parameters could hide. Use std::array for a list of layers, drop "
                "constructors, and pass data as fg::rows<N>(data)");
}

// Whether every member, however deep, is a leaf. If not, it reports that once.
template <class Object>
constexpr auto is_reflectable() {
  if constexpr (Leaf<Object>) {
    return std::true_type{};
  } else if constexpr (is_array<Object>) {
    return is_reflectable<Bare<decltype(std::declval<Object&>()[0])>>();
  } else if constexpr (Composite<Object>) {
    const auto all = []<class... Member>(Member&... /*members*/) {
      return std::bool_constant<(is_reflectable<Bare<Member>>() && ...)>{};
    };
    return decltype(with_members(std::declval<Object&>(), all)){};
  } else {
    if (!std::is_constant_evaluated()) refuse_member<Object>();
    return std::false_type{};
  }
}

template <class Visit>
struct VisitLeaves;

// Each type of visitor compiles this anew for each part of a model. So what every call needs has
// visitors that all models share, in place of lambdas.
template <class Object, class Visit>
constexpr void for_each_leaf(Object& object, Visit&& visit) {
  using T = std::remove_cv_t<Object>;
  if constexpr (Leaf<Object>) {
    visit(object);
  } else if constexpr (is_reflectable<T>()) {
    if constexpr (is_array<T>) {
      for_each_member(object, VisitLeaves<Visit&>{visit});
    } else {
      with_members(object, VisitLeaves<Visit&>{visit});
    }
  }
}

template <class Visit>
struct VisitLeaves {
  Visit visit;

  template <class... Member>
  constexpr void operator()(Member&... members) const {
    (detail::for_each_leaf(members, visit), ...);
  }
};

// A Vec or Mat that stands alone takes the place of a model.
template <class Object>
concept StandsAlone = ArrayLeaf<Object> && !ModelArray<Object>;

// The arrays that a gradient covers: a model's parameters, or a Vec or Mat that stands alone.
template <class Object, class Visit>
constexpr void for_each_trained(Object& object, Visit&& visit) {
  if constexpr (StandsAlone<Object>) {
    visit(object);
  } else {
    for_each_leaf(object, [&]<class L>(L& leaf) {
      if constexpr (TrainedArray<L>) visit(leaf);
    });
  }
}

template <class T>
struct OwnedType {
  using type = T;
};
template <FixedEigen T>
struct OwnedType<T> {
  using type = LikeEigen<T>;
};
template <class... T>
struct OwnedType<std::tuple<T...>> {
  using type = std::tuple<typename OwnedType<Bare<T>>::type...>;
};

// The type that holds by value what T refers to: a tuple of models for std::tie(actor, critic).
template <class T>
using Owned = typename OwnedType<Bare<T>>::type;

// A temporary whose changes would be lost. One from std::tie refers to what lasts.
template <class T>
inline constexpr bool owns_members = !std::is_reference_v<T>;
template <class... T>
inline constexpr bool owns_members<std::tuple<T...>> = (owns_members<T> || ...);

template <class Changed>
constexpr void check_lasts() {
  static_assert(!owns_members<Changed>,
                "fg: this call changes its argument, but got a temporary; join several objects "
                "with std::tie, and not with std::tuple");
}

// An object whose addresses are constants and whose values are not. Compile-time code walks it, so
// reading a member by accident is an error instead of a silent use of its default value.
template <class T>
inline T probe{};

struct Census {
  int leaves = 0;
  int trained = 0;  // arrays, as are the rest
  bool floats = false;
  bool doubles = false;
};

struct CensusTaker {
  bool stands_alone;
  int* trained_widths;  // by leaf, if it is not null
  Census found{};

  template <class L>
  constexpr void operator()(const L& /*leaf*/) {
    if constexpr (ArrayLeaf<L>) {
      if (TrainedArray<L> || stands_alone) {
        ++found.trained;
        if (trained_widths != nullptr) trained_widths[found.leaves] = L::width;
      }
      found.floats = found.floats || std::is_same_v<typename L::value_type, float>;
      found.doubles = found.doubles || std::is_same_v<typename L::value_type, double>;
    }
    ++found.leaves;
  }
};

// It also writes the width of each leaf that a gradient covers, and skips the places of the others.
template <class Object>
constexpr Census take_census(int* trained_widths = nullptr) {
  CensusTaker taker{StandsAlone<Object>, trained_widths};
  const Object& object = probe<Object>;
  for_each_leaf(object, taker);
  return taker.found;
}

template <class Object>
inline constexpr Census census = take_census<Object>();

// One array of a model. Code over a list of these is compiled once, and not for each layer.
struct UntypedArray {
  void* data = nullptr;
  std::size_t size = 0;
  std::size_t element_bytes = 0;

  UntypedArray() = default;
  template <class T>
  UntypedArray(const T* values, std::size_t count)
      : data(const_cast<T*>(values)), size(count), element_bytes(sizeof(T)) {}

  std::size_t bytes() const { return size * element_bytes; }

  // Calls use(float*) or use(double*). Only the types that Model has are compiled.
  template <class Model, class Use>
  void visit(Use use) const {
    if constexpr (census<Model>.floats) {
      if (element_bytes == sizeof(float)) use(static_cast<float*>(data));
    }
    if constexpr (census<Model>.doubles) {
      if (element_bytes == sizeof(double)) use(static_cast<double*>(data));
    }
  }
};

// Lists the leaves that are trained, or all the others. A number is an array of one.
struct ArrayLister {
  bool trained;
  UntypedArray* next;

  template <class L>
  void operator()(const L& leaf) {
    if (TrainedArray<L> != trained) return;
    if constexpr (ArrayLeaf<L>) {
      *next++ = {leaf.values, L::width};
    } else {
      *next++ = {&leaf, 1};
    }
  }
};

template <Role Wanted, class Model>
[[gnu::flatten]] auto arrays_of(const Model& model) {
  constexpr Census all = census<Owned<Model>>;
  constexpr bool trained = Wanted == Role::trained;
  std::array<UntypedArray, trained ? all.trained : all.leaves - all.trained> arrays;
  ArrayLister lister{trained != StandsAlone<Model>, arrays.data()};
  for_each_leaf(model, lister);
  return arrays;
}

template <class Model>
auto trained_arrays(const Model& model) {
  return arrays_of<Role::trained>(model);
}

// Larger objects are not returned by value, because they could overflow the stack.
inline constexpr std::size_t largest_by_value = std::size_t{1} << 20;

}  // namespace fg::detail
