// Runs a mean on one GPU for each rank. The sums meet on the host.
#pragma once

#include <concepts>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "fusegrad/cuda/back_end.hpp"
#include "fusegrad/distributed/draws.hpp"
#include "fusegrad/distributed/intents.hpp"

namespace fg {

/// What `mpi.with(gpu)` gives. Its calls take what lives on that GPU, and wait for it.
class MpiCuda {
 public:
  MpiCuda(const Mpi& mpi, const Cuda& gpu) : mpi_(mpi), gpu_(&gpu) {}

  MpiCuda with(Split split) const { return {mpi_.with(split), *gpu_}; }
  const Mpi& mpi() const { return mpi_; }
  const Cuda& gpu() const { return *gpu_; }

 private:
  Mpi mpi_;
  const Cuda* gpu_;
};

namespace detail::inline FG_ISA::gpu {

// The targets of one type, end to end on the host.
template <class T>
class HostSums {
 public:
  HostSums(const Stream& stream, std::span<const Total> targets) : stream_(stream) {
    for (const Total& target : targets) {
      if (target.is_double != (sizeof(T) == 8)) continue;
      targets_.emplace_back(static_cast<T*>(target.to), target.count);
      values_.resize(values_.size() + target.count);
    }
    copy(cudaMemcpyDeviceToHost);
  }

  void average(Communicator& all, std::size_t samples) {
    all.all_reduce(std::span(values_));
    for (T& value : values_) value /= static_cast<T>(samples);
    copy(cudaMemcpyHostToDevice);
  }

 private:
  void copy(cudaMemcpyKind kind) {
    T* host = values_.data();
    const bool down = kind == cudaMemcpyDeviceToHost;
    for (const std::span<T> target : targets_) {
      stream_.copy(down ? host : target.data(), down ? target.data() : host, target.size_bytes(),
                   kind);
      host += target.size();
    }
    stream_.wait();
  }

  const Stream& stream_;
  std::vector<std::span<T>> targets_;
  std::vector<T> values_;
};

}  // namespace detail::inline FG_ISA::gpu

namespace detail::inline FG_ISA {

template <std::derived_from<MpiCuda> Policy>
struct BackEnd<Policy> : gpu::OnGpus<BackEnd<Policy>> {
  const MpiCuda& where;

  explicit BackEnd(const MpiCuda& policy) : where(policy) {}

  void make_room(auto& gradient) const { BackEnd<Cuda>(where.gpu()).make_room(gradient); }

  template <template <class...> class Job, class Program, class... A>
  auto run(A&... arguments) const {
    using namespace gpu;
    const Ranks& ranks = ranks_of(where.mpi());
    Communicator& all = *ranks.all;
    Stream& stream = stream_of(where.gpu());
    const bool shards = ranks.split == Split::shards && Program::mode == Mode::batch;
    WithOwnNoise<A...> own(arguments...);
    if (shards) own.separate(all.rank());

    std::optional<Job<Program, A...>> job;
    std::optional<HostSums<float>> floats;
    std::optional<HostSums<double>> doubles;
    std::size_t samples = 0;
    const std::size_t shard_samples = all.together(Intent::mean, [&](Intent& intent) {
      samples = shards ? batch_size<true>(as_on_host(arguments)...) : whole_batch(arguments...).end;
      const BatchShare share =
          shards ? BatchShare{0, samples, 1} : share_of(samples, all.rank(), all.size(), 1);
      own.apply([&](auto&... each) { job.emplace(stream, share, each...); });
      job->means().run_share();
      stream.finish();
      floats.emplace(stream, job->means().targets());
      doubles.emplace(stream, job->means().targets());
      IntentWriter<Program> writer(ranks, intent, samples);
      Job<Program, A...>::visit_parts(
          [&](const auto& optimizer) { intent.optimizer = settings_of(optimizer); },
          [&](const auto& argument) { declare(writer, stream, argument); }, arguments...);
    });
    if (shards) check_any_samples(ranks, samples = shard_samples);

    // NOLINTBEGIN(*-optional-access): it has thrown otherwise
    floats->average(all, samples);
    doubles->average(all, samples);
    own.advance(arguments...);
    job->finish();
    stream.finish();  // Every rank has the same gradient, and so all throw or none.
    return std::move(job->result);
    // NOLINTEND(*-optional-access)
  }

 private:
  // Of data on the GPU, only the size is compared.
  template <class A>
  static void declare(auto& writer, const Stream& stream, const A& argument) {
    if constexpr (Resident<A> && !gpu::DeviceView<A>) {
      Fingerprint fingerprint;
      std::vector<std::byte> bytes;
      for_each_resident_leaf(stream, argument,
                             [&]<class L>(const L& leaf, const std::byte* address) {
                               if constexpr (ArrayLeaf<L>) {
                                 bytes.resize(sizeof leaf.values);
                               } else {
                                 bytes.resize(sizeof leaf);
                               }
                               stream.read(bytes.data(), address, bytes.size());
                               fingerprint.add_bytes(bytes.data(), bytes.size());
                             });
      writer.add(fingerprint.value(), holds_parameters<Owned<detail::OnHost<A>>>());
    } else if constexpr (!gpu::DeviceView<A>) {
      writer.add(argument);
    }
  }

  template <class O>
  static std::uint64_t settings_of(const O& optimizer) {
    Fingerprint fingerprint;
    if constexpr (is_tuple<O>) {
      for_each_member(optimizer, [&](const auto& one) { fingerprint.add_word(settings_of(one)); });
    } else {
      fingerprint.add(OptimizerAccess::settings(optimizer));
    }
    return fingerprint.value();
  }
};

}  // namespace detail::inline FG_ISA
}  // namespace fg
