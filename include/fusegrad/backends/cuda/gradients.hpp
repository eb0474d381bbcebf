// Sums, averages and clipping of whole models on a GPU. None of them waits.
#pragma once

#include <array>
#include <cmath>
#include <tuple>
#include <vector>

#include "fusegrad/backends/cuda/device.hpp"
#include "fusegrad/backends/cuda/update.hpp"
#include "fusegrad/toolboxes/optim/clip.hpp"

namespace fg {
namespace detail::gpu {

struct AddRule {
  static constexpr int moments = 0;
  static constexpr auto update(auto k, auto total, auto term) { return total + k[0] * term; }
};

struct AverageRule {
  static constexpr int moments = 0;
  static constexpr auto update(auto k, auto slow, auto fast) { return slow + k[0] * (fast - slow); }
};

struct ClampRule {
  static constexpr int moments = 0;
  static constexpr auto update(auto k, auto x, auto /*same*/) { return clamp(x, k[0], k[1]); }
};

template <class To, class From>
constexpr bool check_alike() {
  constexpr bool alike = Resident<From> && WritableResident<To, Owned<OnHost<From>>>;
  static_assert(alike,
                "fg: two models of one type on one GPU were needed, the first of them not const");
  return alike;
}

template <class Rule, class To, class From, class... K>
void apply_rule(To& to, const From& from, K... coefficients) {
  if constexpr (check_alike<To, From>()) {
    using Launch = UpdateLaunch<Rule, Owned<OnHost<To>>, sizeof...(K)>;
    Stream& stream = home_of(to);
    const std::array arrays{trained_arrays_on(stream, from), trained_arrays_on(stream, to)};
    typename Launch::Call call{stream.verdict(), nullptr, nullptr, {coefficients...}, {}};
    Launch::describe(call, arrays);
    Launch::run(stream, {&call, 1});
  }
}

template <int Count>
struct Clipping {
  double* norm;
  double most;
  Total of[Count];
};

inline constexpr int clip_threads = 256;

template <class T>
FG_DEVICE double own_squares(const Total& array, double unit) {
  double sum = 0;
  for (int i = thread(); i < array.count; i += clip_threads) {
    const double element = static_cast<const T*>(array.to)[i] * unit;
    sum += element * element;
  }
  return sum;
}

// Every thread gets the same sum.
template <int Count>
FG_DEVICE double all_squares(const Clipping<Count>& call, double unit) {
  double squares = 0;
  FG_DEVICE_UNROLL(1)
  for (const Total& array : call.of)
    squares += array.is_double ? own_squares<double>(array, unit) : own_squares<float>(array, unit);
  squares = across_lanes<warp_size, ops::Add>(squares);
  double* const warps = &in_shared<double>(0);
  if (thread() % warp_size == 0) warps[thread() / warp_size] = squares;
  __syncthreads();
  squares = 0;
  for (int warp = 0; warp < clip_threads / warp_size; ++warp) squares += warps[warp];
  return squares;
}

template <class T>
FG_DEVICE void shrink_own(const Total& array, const Shrinking& shrinking) {
  for (int i = thread(); i < array.count; i += clip_threads)
    shrinking.apply(static_cast<T*>(array.to)[i]);
}

// One block, which is enough for a small network.
template <int Count>
__global__ void clip_norm(const __grid_constant__ Calls<Clipping<Count>> calls) {
  const Clipping<Count>& call = calls.own();
  double squares = all_squares(call, 1);
  const double unit = unit_for(squares);
  if (unit != 1) {
    __syncthreads();
    squares = all_squares(call, unit);
  }
  const ScaledNorm norm{simd::sqrt(squares), unit};
  if (thread() == 0) *call.norm = norm.value();
  const Shrinking shrinking(norm, call.most);
  if (!shrinking.is_needed()) return;
  FG_DEVICE_UNROLL(1)
  for (const Total& array : call.of)
    array.is_double ? shrink_own<double>(array, shrinking) : shrink_own<float>(array, shrinking);
}

}  // namespace detail::gpu

template <class Total, detail::MayBeGradient Gradient>
  requires detail::Resident<Total>
void accumulate(Total&& total, const Gradient& gradient, double weight = 1) {
  detail::gpu::apply_rule<detail::gpu::AddRule>(total, gradient, weight);
}

template <class Gradient>
  requires detail::Resident<Gradient>
void zero_grad(Gradient&& gradient) {
  detail::Stream& stream = detail::home_of(gradient);
  for (const auto& array : detail::trained_arrays_on(stream, gradient))
    stream.clear(array.data, array.size * array.element_bytes);
}

template <class Target, class Source>
  requires detail::Resident<Target>
void polyak(Target&& target, const Source& source, double tau) {
  detail::check_tau(tau);
  if constexpr (detail::gpu::check_alike<std::remove_reference_t<Target>, Source>()) {
    detail::Stream& stream = detail::home_of(target);
    std::vector<const std::byte*> sources;
    detail::for_each_resident_leaf(
        stream, source, [&](const auto& /*leaf*/, std::byte* from) { sources.push_back(from); });
    if (tau < 1) detail::gpu::apply_rule<detail::gpu::AverageRule>(target, source, tau);
    std::size_t next = 0;
    detail::for_each_resident_leaf(stream, target, [&]<class L>(const L& /*leaf*/, std::byte* to) {
      const std::byte* from = sources[next++];
      const bool averaged =
          tau < 1 && (detail::TrainedArray<L> || detail::PlainArray<detail::OnHost<Source>>);
      if (!averaged && to != from) stream.copy(to, from, sizeof(L), cudaMemcpyDeviceToDevice);
    });
  }
}

template <class Gradient>
  requires detail::Resident<Gradient>
void clip_grad_value(Gradient&& gradient, double clip_value) {
  detail::check_limit("clip_value", clip_value);
  detail::gpu::apply_rule<detail::gpu::ClampRule>(gradient, gradient, -clip_value, clip_value);
}

template <class Gradient>
  requires detail::Resident<Gradient>
Device<double> clip_grad_norm(Gradient&& gradient, double max_norm) {
  using namespace detail::gpu;
  detail::check_limit("max_norm", max_norm);
  detail::Stream& stream = detail::home_of(gradient);
  const auto arrays = detail::trained_arrays_on(stream, gradient);
  constexpr int count = std::tuple_size_v<decltype(arrays)>;
  const detail::DeviceMemory norm = stream.allocate(sizeof(double));
  Clipping<count> call{reinterpret_cast<double*>(norm.get()), max_norm, {}};
  for (int i = 0; i < count; ++i) call.of[i] = total_for(arrays[i], detail::none);
  stream.launch<Clipping<count>>(clip_norm<count>, {&call, 1}, 1, clip_threads,
                                 clip_threads / warp_size * sizeof(double));
  return Device<double>({norm, &stream});
}

}  // namespace fg
