// Whole-array expressions over thrust::device_vectors of one length. Each is one pass of Thrust's.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <new>
#include <type_traits>
#include <utility>
#include <vector>

#include "fusegrad/backends/cuda/back_end.hpp"
#include "fusegrad/backends/cuda/block.hpp"
#include "fusegrad/backends/cuda/element.hpp"
#include "fusegrad/language/arrays/calls.hpp"

#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>
// Thrust's reductions bring all its algorithms, which cost every translation unit 3 s and 200 MB.
// One that has a device_vector has them already, so `reduce` is found by its arguments.
#if THRUST_DEVICE_SYSTEM == THRUST_DEVICE_SYSTEM_CUDA && \
    __has_include(<thrust/system/cuda/detail/par.h>)
#include <thrust/system/cuda/detail/par.h>
#else
#include <thrust/execution_policy.h>
#endif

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

// Computes packet i of an ArrayProgram, and merges its values by Op. The program's leaves are the
// arrays, a seed and the numbers, and its targets the value and the arrays' gradients.
template <class C, class Op, int Arrays, int Numbers, bool Differentiates>
struct AtPacket {
  using T = typename C::Element;
  // With less than 16 bytes of each array, too few loads would be in flight to use the memory's
  // bandwidth, as none may pass the stores before it.
  static constexpr int width = 16 / sizeof(T);
  using Values = Packet<T, width>;

  const T* arrays[Arrays + 1];
  T numbers[1 + Numbers];
  T* gradients[Arrays + 1];  // null where none is wanted
  T* out;
  std::int64_t length;
  bool is_aligned;  // An allocator of the user's may give less than cudaMalloc does.

  std::int64_t packets() const { return (length + width - 1) / width; }

  template <class Pointer>
  Pointer noting_alignment(Pointer data) {
    is_aligned = is_aligned && reinterpret_cast<std::uintptr_t>(data) % alignof(Values) == 0;
    return data;
  }

  __device__ double operator()(std::int64_t packet) const {
    const std::int64_t first = packet * width;
    Values in[Arrays + 1], by[Arrays + 1], values;
    FG_DEVICE_UNROLL()
    for (int a = 0; a != Arrays; ++a) in[a] = load(arrays[a], first);
    double merged = 0;
    FG_DEVICE_UNROLL()
    for (int k = 0; k < width; ++k) {
      const double value = values.at[k] = compute(k, in, by);
      if (k == 0 || first + k < length) merged = k == 0 ? value : Op::value(merged, value);
    }
    if constexpr (Differentiates) {
      FG_DEVICE_UNROLL()
      for (int a = 0; a < Arrays; ++a) store(gradients[a], first, by[a]);
    }
    store(out, first, values);
    return merged;
  }

 private:
  FG_DEVICE T compute(int k, const Values* in, Values* by) const {
    constexpr int leaves = 2, value = leaves + Arrays + 1 + Numbers;  // as in Spaces
    T cells[C::cells] = {};
    FG_DEVICE_UNROLL()
    for (int a = 0; a != Arrays; ++a) cells[leaves + a] = in[a].at[k];
    FG_DEVICE_UNROLL()
    for (int n = 0; n <= Numbers; ++n) cells[leaves + Arrays + n] = numbers[n];
    C::run(cells);
    if constexpr (Differentiates) {
      // An array that is used twice has two leaves, which add to one gradient.
      FG_DEVICE_UNROLL()
      for (int a = 0; a < Arrays; ++a) {
        by[a].at[k] = 0;
        FG_DEVICE_UNROLL()
        for (int b = 0; b < Arrays; ++b) {
          if (gradients[b] == gradients[a]) by[a].at[k] += cells[value + 1 + b];
        }
      }
    }
    return cells[value];
  }

  // Beyond the end are copies of the last element.
  FG_DEVICE Values load(const T* array, std::int64_t first) const {
    if (is_aligned && first + width <= length)
      return *reinterpret_cast<const Values*>(array + first);
    Values values;
    FG_DEVICE_UNROLL()
    for (int k = 0; k < width; ++k)
      values.at[k] = array[first + k < length ? first + k : length - 1];
    return values;
  }

  FG_DEVICE void store(T* array, std::int64_t first, const Values& values) const {
    if (array == nullptr) return;
    if (is_aligned && first + width <= length) {
      *reinterpret_cast<Values*>(array + first) = values;
      return;
    }
    FG_DEVICE_UNROLL()
    for (int k = 0; k < width; ++k) {
      if (first + k < length) array[first + k] = values.at[k];
    }
  }
};

template <class Op>
struct Merged {
  __host__ __device__ double operator()(double a, double b) const { return Op::value(a, b); }
};

// Merges every `parts`-th packet. Thrust's transform_reduce would hold 19 copies of the expression
// in each of four kernels, which take twice the registers and most of the time to compile.
template <class Packets, class Op>
struct AtPart {
  Packets at_packet;
  std::int64_t packets, parts;
  double start;
  double* results;

  __device__ void operator()(std::int64_t part) const {
    double merged = start;
    FG_DEVICE_UNROLL(1)
    for (std::int64_t packet = part; packet < packets; packet += parts)
      merged = Op::value(merged, at_packet(packet));
    results[part] = merged;
  }
};

// An allocator on the workspace. Thrust's own costs a cudaMalloc, and a cudaFree that waits for the
// whole GPU.
class Temporaries {
 public:
  using value_type = char;

  Temporaries(Stream& stream, std::size_t own_bytes)
      : stream_(stream), left_(own_bytes + for_thrust), next_(stream.workspace(left_)) {}

  char* allocate(std::size_t bytes) {
    bytes = (bytes + alignment - 1) / alignment * alignment;
    if (bytes > left_)
      return reinterpret_cast<char*>(further_.emplace_back(stream_.allocate(bytes)).get());
    left_ -= bytes;
    return reinterpret_cast<char*>(std::exchange(next_, next_ + bytes));
  }
  void deallocate(char* /*memory*/, std::size_t /*bytes*/) {}

 private:
  static constexpr std::size_t alignment = 256;
  static constexpr std::size_t for_thrust = 1 << 16;  // a number for each block of a reduction

  Stream& stream_;
  std::size_t left_;
  std::byte* next_;
  std::vector<DeviceMemory> further_;
};

auto thrust_policy([[maybe_unused]] const Stream& stream, auto&... allocator) {
#if THRUST_DEVICE_SYSTEM == THRUST_DEVICE_SYSTEM_CUDA
  if constexpr (sizeof...(allocator) == 0) {
    return thrust::cuda::par_nosync.on(stream.handle());
  } else {
    return thrust::cuda::par_nosync(allocator...).on(stream.handle());
  }
#else
  return (void(allocator), ..., thrust::device);
#endif
}

// Thrust's own errors become ours.
template <class Work>
auto with_thrust(const Stream& stream, Work work) {
  const OnDevice current(stream.device());
#if defined(__cpp_exceptions)
  try {
    return work(thrust::counting_iterator<std::int64_t>(0));
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc& failure) {
    fail("the GPU is out of memory: ", failure.what());
  } catch (const std::exception& failure) {
    fail("the GPU failed: ", failure.what());
  }
#else
  return work(thrust::counting_iterator<std::int64_t>(0));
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

template <Seed From, class Op = ops::Add, class E>
auto at_packet(const Stream& stream, const E& expression, std::size_t length) {
  static_assert(E::reductions == 0,
                "fg: on a GPU, a reduction must be the whole expression, but this one is inside "
                "another; take its fg::value first");
  using T = typename E::value_type;
  AtPacket<ElementCodeOf<ArrayProgram<E, true, From>, T>, Op, E::arrays, E::numbers,
           From != Seed::absent>
      f{};
  f.length = static_cast<std::int64_t>(length);
  f.is_aligned = true;
  int array = 0;
  int number = 1;
  expression.visit([&]<class N>(const N& node) {
    if constexpr (N::arrays == 0) {
      f.numbers[number++] = node.value;
    } else if constexpr (!ReductionExpression<N>) {
      check_operand(stream, node.leaf().values, length);
      if constexpr (N::gradients > 0) {
        f.gradients[array] = f.noting_alignment(node.leaf().gradient.data);
        if (length > 0) check_device(device_holding(f.gradients[array]), stream);
      }
      f.arrays[array++] = f.noting_alignment(node.leaf().values.data);
    }
  });
  return f;
}

template <class Op, class Packets>
double merge_packets(Stream& stream, const Packets& at_packet, double start) {
  // Thrust gives a block 512 parts, and 12 blocks are whole waves for most numbers of registers.
  constexpr std::int64_t per_multiprocessor = std::int64_t{12} * 512;
  const std::int64_t packets = at_packet.packets();
  const std::int64_t parts = (std::min)(packets, stream.multiprocessors() * per_multiprocessor);
  const BesideCaptures allowed;
  return with_thrust(stream, [&](auto first) {
    stream.prepare_to_wait();
    Temporaries memory(stream, parts * sizeof(double));
    auto* const results = reinterpret_cast<double*>(memory.allocate(parts * sizeof(double)));
    const auto policy = thrust_policy(stream, memory);
    thrust::for_each_n(policy, first, parts,
                       AtPart<Packets, Op>{at_packet, packets, parts, start, results});
    return reduce(policy, results, results + parts, start, Merged<Op>{});
  });
}

// In double, as on the processor, so that a long sum loses nothing.
template <bool Differentiates, class E>
typename E::value_type reduce(Stream& stream, const E& root) {
  static_assert(ReductionExpression<E> && (!Differentiates || SumOrMean<E>),
                "fg: on a GPU, value takes the sum, mean, max or min of an expression, and "
                "value_and_grad its sum or mean, but this is something else");
  if constexpr (ReductionExpression<E>) {
    check_one_element("value", root.extents());
    const std::size_t length = root.from.size();
    using Op = std::conditional_t<SumOrMean<E>, ops::Add,
                                  std::conditional_t<E::how == Reduction::max, ops::Max, ops::Min>>;
    auto f =
        at_packet<Differentiates ? Seed::number : Seed::absent, Op>(stream, root.operand, length);
    f.numbers[0] = 1 / root.divisor();
    const double start =
        SumOrMean<E> ? 0 : (E::how == Reduction::max ? -1 : 1) * simd::Format<double>::infinity;
    const double total = merge_packets<Op>(stream, f, start);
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
    auto f = at_packet<Seed::absent>(stream_, root, length);
    f.out = f.noting_alignment(target.values.data);
    with_thrust(stream_, [&](auto first) {
      thrust::for_each_n(thrust_policy(stream_), first, f.packets(), f);
    });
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
  Stream& stream_;
};

}  // namespace detail::gpu
}  // namespace fg
