// Sums, averages and clipping of whole models on a GPU. None of them waits.
#pragma once

#include <array>
#include <tuple>
#include <vector>

#include "fusegrad/backends/cuda/device.hpp"
#include "fusegrad/backends/cuda/update.hpp"
#include "fusegrad/language/calls/whole_models.hpp"

namespace fg::detail {
namespace gpu {

template <int Count>
struct ClipCall {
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
FG_DEVICE double all_squares(const ClipCall<Count>& call, double unit) {
  double squares = 0;
  FG_DEVICE_UNROLL(1)
  for (const Total& array : call.of)
    squares += array.is_double ? own_squares<double>(array, unit) : own_squares<float>(array, unit);
  squares = LaneGroup<warp_size, 1, true>::combine<ops::Add>(squares);
  double* const warps = &in_shared<double>(0);
  if (thread() % warp_size == 0) warps[thread() / warp_size] = squares;
  __syncthreads();
  squares = 0;
  for (int warp = 0; warp < clip_threads / warp_size; ++warp) squares += warps[warp];
  return squares;
}

template <class T>
FG_DEVICE void clip_own(const Total& array, const NormClipping& clipping) {
  for (int i = thread(); i < array.count; i += clip_threads)
    clipping.apply(static_cast<T*>(array.to)[i]);
}

// One block, which is enough for a small network.
template <int Count>
__global__ void clip_norm(const __grid_constant__ Calls<ClipCall<Count>> calls) {
  const ClipCall<Count>& call = calls.own();
  double squares = all_squares(call, 1);
  const double unit = unit_for(squares);
  if (unit != 1) {
    __syncthreads();
    squares = all_squares(call, unit);
  }
  const ScaledNorm norm{simd::sqrt(squares), unit};
  if (thread() == 0) *call.norm = norm.value();
  const NormClipping clipping(norm, call.most);
  if (!clipping.is_needed()) return;
  FG_DEVICE_UNROLL(1)
  for (const Total& array : call.of)
    array.is_double ? clip_own<double>(array, clipping) : clip_own<float>(array, clipping);
}

}  // namespace gpu

template <Resident Model>
struct ModelBackEnd<Model> {
  // A temporary may be a part, which shares its memory.
  template <class To, class From>
  static constexpr bool takes() {
    constexpr bool alike = Resident<From> && WritableResident<To, Owned<OnHost<From>>>;
    static_assert(alike,
                  "fg: two models of one type on one GPU were needed, the first of them not const");
    return alike;
  }

  template <class Rule, class... K>
  static void apply(const auto& to, const auto& from, K... numbers) {
    using Launch = gpu::UpdateLaunch<Rule, Owned<OnHost<Model>>, sizeof...(K)>;
    Stream& stream = home_of(to);
    const std::array arrays{trained_arrays_on(stream, from), trained_arrays_on(stream, to)};
    typename Launch::Call call{stream.verdict(), nullptr, nullptr, {numbers...}, {}};
    Launch::describe(call, arrays);
    Launch::run(stream, {&call, 1});
  }

  template <Role Copied>
  static void copy(const auto& to, const auto& from) {
    Stream& stream = home_of(to);
    std::vector<const std::byte*> sources;
    for_each_resident_leaf(stream, from,
                           [&](const auto& /*leaf*/, std::byte* at) { sources.push_back(at); });
    std::size_t next = 0;
    for_each_resident_leaf(stream, to, [&]<class L>(const L& /*leaf*/, std::byte* at) {
      const std::byte* source = sources[next++];
      const bool is_trained = TrainedArray<L> || PlainArray<OnHost<Model>>;
      if (is_trained == (Copied == Role::trained) && at != source)
        stream.copy(at, source, sizeof(L), cudaMemcpyDeviceToDevice);
    });
  }

  static void zero(const auto& model) {
    Stream& stream = home_of(model);
    for (const auto& array : trained_arrays_on(stream, model))
      stream.clear(array.data, array.size * array.element_bytes);
  }

  static Device<double> clip_norm(const auto& model, double max_norm) {
    Stream& stream = home_of(model);
    const auto arrays = trained_arrays_on(stream, model);
    constexpr int count = std::tuple_size_v<decltype(arrays)>;
    const DeviceMemory norm = stream.allocate(sizeof(double));
    gpu::ClipCall<count> call{reinterpret_cast<double*>(norm.get()), max_norm, {}};
    for (int i = 0; i < count; ++i) call.of[i] = gpu::total_for(arrays[i], none);
    stream.launch<gpu::ClipCall<count>>(gpu::clip_norm<count>, {&call, 1}, 1, gpu::clip_threads,
                                        gpu::clip_threads / gpu::warp_size * sizeof(double));
    return Device<double>({norm, &stream});
  }
};

}  // namespace fg::detail
