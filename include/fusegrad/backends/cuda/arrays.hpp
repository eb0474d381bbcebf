// Whole-array expressions over thrust::device_vectors of one length. Each is one Thrust call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <new>
#include <type_traits>

#include "fusegrad/backends/cuda/back_end.hpp"
#include "fusegrad/backends/cuda/element.hpp"
#include "fusegrad/language/arrays/calls.hpp"

#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/transform_reduce.h>

namespace fg {
/// What fg::array makes of a thrust::device_vector. T is const unless it may be written.
template <class T>
struct DeviceArray : detail::LeafNode<std::remove_const_t<T>, detail::InDeviceMemory> {
  using Leaf = detail::LeafNode<std::remove_const_t<T>, detail::InDeviceMemory>;

  // It would only change the view; fg::assign(gpu, ...) writes the elements.
  DeviceArray& operator=(const DeviceArray&) = delete;
  DeviceArray(const DeviceArray&) = default;
  explicit DeviceArray(const detail::Layout<std::remove_const_t<T>>& layout) : Leaf{{}, {layout}} {}

  template <detail::DeviceVector Vector>
  auto grad_into(Vector& gradient) const {
    const auto checked = fg::array(std::span<T>(this->values.data, this->size()))
                             .grad_into(detail::span_of(gradient));
    return detail::LeafNode<std::remove_const_t<T>, detail::InDeviceMemory,
                            decltype(checked.gradient)>{{}, this->values, checked.gradient};
  }
};

template <detail::DeviceVector Vector>
auto array(Vector&& data) {
  const auto elements = detail::span_of(std::forward<Vector>(data));
  return DeviceArray<typename decltype(elements)::element_type>(fg::array(elements).values);
}

namespace detail::gpu {

// Computes element i of an ArrayProgram: its leaves are the arrays, a seed and the numbers, and its
// targets the value and the arrays' gradients.
template <class C, int Arrays, int Numbers, bool Differentiates>
struct AtElement {
  using T = typename C::Element;

  const T* arrays[Arrays + 1];
  T numbers[1 + Numbers];
  T* gradients[Arrays + 1];  // null where none is wanted
  T* out;

  __device__ T operator()(std::int64_t i) const {
    constexpr int leaves = 2, value = leaves + Arrays + 1 + Numbers;  // as in Spaces
    T cells[C::cells] = {};
    FG_DEVICE_UNROLL()
    for (int a = 0; a != Arrays; ++a) cells[leaves + a] = arrays[a][i];
    FG_DEVICE_UNROLL()
    for (int n = 0; n <= Numbers; ++n) cells[leaves + Arrays + n] = numbers[n];
    C::run(cells);
    if constexpr (Differentiates) {
      // An array that is used twice has two leaves, which add to one gradient.
      FG_DEVICE_UNROLL()
      for (int a = 0; a < Arrays; ++a) {
        T total = 0;
        FG_DEVICE_UNROLL()
        for (int b = 0; b < Arrays; ++b)
          total += gradients[b] == gradients[a] ? cells[value + 1 + b] : T{0};
        if (gradients[a] != nullptr) gradients[a][i] = total;
      }
    }
    if (out != nullptr) out[i] = cells[value];
    return cells[value];
  }
};

template <class Op>
struct Merged {
  __host__ __device__ double operator()(double a, double b) const { return Op::value(a, b); }
};

// Thrust's own errors become ours.
template <class Work>
auto with_thrust(const Stream& stream, Work work) {
  const OnDevice current(stream.device());
#if THRUST_DEVICE_SYSTEM == THRUST_DEVICE_SYSTEM_CUDA
  const auto policy = thrust::cuda::par_nosync.on(stream.handle());
#else
  const auto policy = thrust::device;
#endif
#if defined(__cpp_exceptions)
  try {
    return work(policy, thrust::counting_iterator<std::int64_t>(0));
  } catch (const std::bad_alloc& failure) {
    fail("the GPU is out of memory: ", failure.what());
  } catch (const std::exception& failure) {
    fail("the GPU failed: ", failure.what());
  }
#else
  return work(policy, thrust::counting_iterator<std::int64_t>(0));
#endif
}

template <class Keep, class T>
void check_operand(const Stream& stream, const Elements<T, Keep>& operand, std::size_t length) {
  static_assert(std::is_same_v<Keep, InDeviceMemory>,
                "fg: this call runs on a GPU, but got an array on the host. Copy it to a "
                "thrust::device_vector, and wrap that in fg::array");
  if (operand.shape.size() != length) {
    fail("on a GPU, the arrays of an expression have one length, but ", length, " met ",
         operand.shape.size());
  }
  if (length > 0) check_device(device_holding(operand.data), stream);
}

template <Seed From, class E>
auto at_element(const Stream& stream, const E& expression, std::size_t length) {
  static_assert(E::reductions == 0,
                "fg: on a GPU, a reduction must be the whole expression, but this one is inside "
                "another; take its fg::value first");
  using T = typename E::value_type;
  AtElement<ElementCodeOf<ArrayProgram<E, true, From>, T>, E::arrays, E::numbers,
            From != Seed::absent>
      f{};
  int array = 0;
  int number = 1;
  expression.visit([&]<class N>(const N& node) {
    if constexpr (N::arrays == 0) {
      f.numbers[number++] = node.value;
    } else if constexpr (!ReductionExpression<N>) {
      check_operand(stream, node.leaf().values, length);
      if constexpr (N::gradients > 0) {
        f.gradients[array] = node.leaf().gradient.data;
        if (length > 0) check_device(device_holding(f.gradients[array]), stream);
      }
      f.arrays[array++] = node.leaf().values.data;
    }
  });
  return f;
}

// In double, as on the processor, so that a long sum loses nothing.
template <bool Differentiates, class E>
typename E::value_type reduce(const Stream& stream, const E& root) {
  static_assert(ReductionExpression<E> && (!Differentiates || SumOrMean<E>),
                "fg: on a GPU, value takes the sum, mean, max or min of an expression, and "
                "value_and_grad its sum or mean, but this is something else");
  if constexpr (ReductionExpression<E>) {
    check_one_element("value", root.extents());
    const std::size_t length = root.from.size();
    auto f = at_element<Differentiates ? Seed::number : Seed::absent>(stream, root.operand, length);
    f.numbers[0] = 1 / root.divisor();
    using Op = std::conditional_t<SumOrMean<E>, ops::Add,
                                  std::conditional_t<E::how == Reduction::max, ops::Max, ops::Min>>;
    const double start =
        SumOrMean<E> ? 0 : (E::how == Reduction::max ? -1 : 1) * simd::Format<double>::infinity;
    const double total = with_thrust(stream, [&](auto policy, auto first) {
      return thrust::transform_reduce(policy, first, first + length, f, start, Merged<Op>{});
    });
    return static_cast<typename E::value_type>(total / root.divisor());
  } else {
    return 0;
  }
}

template <class A>
void clear_if_unused(const Stream& stream, const auto& operand, const A& argument) {
  if constexpr (gradients_in<A> > 0 && requires { argument.gradient; }) {
    bool used = false;
    operand.visit([&]<class N>(const N& node) {
      if constexpr (N::gradients > 0)
        used = used || node.leaf().gradient.data == argument.gradient.data;
    });
    if (!used)
      stream.clear(argument.gradient.data, argument.size() * sizeof *argument.gradient.data);
  }
}

class ThrustArrays {
 public:
  explicit ThrustArrays(const Cuda& gpu) : stream_(stream_of(gpu)) {}

  // It does not wait, as the other two do for their result.
  template <class Out, class E>
  void assign(Out&& out, const E& expression) const {
    static_assert(DeviceVector<Out>,
                  "fg: on a GPU, an expression is assigned to a thrust::device_vector");
    const auto target = fg::array(std::forward<Out>(out));
    using T = typename decltype(target)::value_type;
    const auto& root = as_node<T>(expression);
    static_assert(
        std::is_same_v<typename Bare<decltype(root)>::value_type, T> &&
            !std::is_const_v<std::remove_reference_t<Out>>,
        "fg: an expression is assigned to a non-const array of its own element type, but this is "
        "another");
    const std::size_t length = target.size();
    check_operand(stream_, target.values, length);
    auto f = at_element<Seed::absent>(stream_, root, length);
    f.out = target.values.data;
    with_thrust(stream_,
                [&](auto policy, auto first) { thrust::for_each_n(policy, first, length, f); });
  }

  template <class E>
  auto value(const E& expression) const {
    return reduce<false>(stream_, expression);
  }

  template <class E, class... A>
  auto value_and_grad(const E& expression, const A&... arguments) const {
    check_has_gradients<E::gradients>();
    const auto result = reduce<true>(stream_, expression);
    (clear_if_unused(stream_, expression.operand, arguments), ...);
    return result;
  }

 private:
  const Stream& stream_;
};

}  // namespace detail::gpu
}  // namespace fg
