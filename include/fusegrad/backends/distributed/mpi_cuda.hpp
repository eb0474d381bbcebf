// Runs a mean on one GPU for each rank. The sums meet on the host.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "fusegrad/backends/cuda/back_end.hpp"
#include "fusegrad/backends/distributed/bucket.hpp"
#include "fusegrad/backends/distributed/draws.hpp"
#include "fusegrad/backends/distributed/intents.hpp"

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

namespace detail::gpu {

// All that ranks exchange or compare: a call's sums, and a hash of each argument and optimizer that
// lives on the GPU.
class RankBucket {
 public:
  RankBucket(Stream& stream, std::span<const Total> targets) : stream_(stream), bucket_(stream) {
    for (const bool doubles : {true, false}) {
      first_float_ = bucket_.size();
      for (const Total& target : targets) {
        if (target.is_double == doubles)
          bucket_.add_copy(target.to, target.count * (doubles ? sizeof(double) : sizeof(float)));
      }
    }
    end_of_sums_ = bucket_.size();
  }

  template <class A>
  void add_argument(const A& argument) {
    if constexpr (Resident<A> && !DeviceView<A>) {
      hashes_.push_back(bucket_.start_hash());
      for_each_resident_leaf(stream_, argument, [&]<class L>(const L& leaf, std::byte* address) {
        if constexpr (ArrayLeaf<L>) {
          bucket_.add_to_hash(address, sizeof leaf.values);
        } else {
          bucket_.add_to_hash(address, sizeof leaf);
        }
      });
    }
  }

  template <class O>
  void add_optimizer(const O& optimizer) {
    if constexpr (is_tuple<O>) {
      for_each_member(optimizer, [&](const auto& one) { add_optimizer(one); });
    } else {
      auto* const ledger = OptimizerAccess::ledger(stream_, optimizer);
      hashes_.push_back(bucket_.start_hash());
      bucket_.add_to_hash(ledger->steps, sizeof ledger->steps);
    }
  }

  void fetch() { bucket_.fetch(); }

  // In the order in which they were added.
  std::uint64_t next_hash() { return *bucket_.at<std::uint64_t>(hashes_[taken_++]); }

  void average(Communicator& all, std::size_t samples) {
    average<double>(all, samples, 0, first_float_);
    average<float>(all, samples, first_float_, end_of_sums_);
    bucket_.send_back();
  }

 private:
  template <class T>
  void average(Communicator& all, std::size_t samples, std::size_t first, std::size_t end) {
    const std::span sums(bucket_.at<T>(first), (end - first) / sizeof(T));
    all.all_reduce(sums);
    for (T& sum : sums) sum /= static_cast<T>(samples);
  }

  Stream& stream_;
  Bucket bucket_;
  std::size_t first_float_ = 0;
  std::size_t end_of_sums_ = 0;
  std::vector<std::size_t> hashes_;
  std::size_t taken_ = 0;
};

}  // namespace detail::gpu

namespace detail {

template <std::derived_from<MpiCuda> Policy>
struct BackEnd<Policy> : gpu::OnGpus<BackEnd<Policy>> {
  const MpiCuda& where;

  explicit BackEnd(const MpiCuda& policy) : where(policy) {}

  void make_room(auto& gradient) const { BackEnd<Cuda>(where.gpu()).make_room(gradient); }

  template <template <class...> class Job, class Program, class... A>
  auto run(A&... arguments) const {
    using namespace gpu;
    static_assert(!(std::is_same_v<Bare<A>, Device<Rng>> || ...),
                  "fg: ranks take their noise from an Rng on the host; leave it there");
    const Ranks& ranks = ranks_of(where.mpi());
    Communicator& all = *ranks.all;
    Stream& stream = stream_of(where.gpu());
    const bool shards = ranks.split == Split::shards && Program::mode == Mode::batch;
    WithOwnNoise<A...> own(arguments...);
    if (shards) own.separate(all.rank());

    std::optional<Job<Program, A...>> job;
    std::optional<RankBucket> bucket;
    std::size_t samples = 0;
    const std::size_t shard_samples = all.together(Intent::mean, [&](Intent& intent) {
      samples = shards ? batch_size<true>(as_on_host(arguments)...) : whole_batch(arguments...).end;
      const BatchShare share =
          shards ? BatchShare{0, samples, 1} : share_of(samples, all.rank(), all.size(), 1);
      own.apply([&](auto&... each) { job.emplace(stream, share, each...); });
      job->means().run_share();
      stream.finish();
      bucket.emplace(stream, job->means().targets());
      Job<Program, A...>::visit_parts(
          [&](const auto& optimizer) { bucket->add_optimizer(optimizer); },
          [&](const auto& argument) { bucket->add_argument(argument); }, arguments...);
      bucket->fetch();
      IntentWriter<Program> writer(ranks, intent, samples);
      Job<Program, A...>::visit_parts(
          [&](const auto& optimizer) { intent.optimizer = settings_of(optimizer, *bucket); },
          [&](const auto& argument) { declare(writer, *bucket, argument); }, arguments...);
    });
    if (shards) check_any_samples(ranks, samples = shard_samples);

    // NOLINTBEGIN(*-optional-access): it has thrown otherwise
    bucket->average(all, samples);
    own.advance(arguments...);
    job->finish();
    stream.finish();  // Every rank has the same gradient, and so all throw or none.
    return std::move(job->result);
    // NOLINTEND(*-optional-access)
  }

 private:
  // Of data on the GPU, only the size is compared.
  template <class A>
  static void declare(auto& writer, auto& bucket, const A& argument) {
    if constexpr (Resident<A> && !gpu::DeviceView<A>) {
      writer.add(bucket.next_hash(), holds_parameters<Owned<detail::OnHost<A>>>());
    } else if constexpr (!gpu::DeviceView<A>) {
      writer.add(argument);
    }
  }

  template <class O>
  static std::uint64_t settings_of(const O& optimizer, auto& bucket) {
    Fingerprint fingerprint;
    if constexpr (is_tuple<O>) {
      for_each_member(optimizer,
                      [&](const auto& one) { fingerprint.add_word(settings_of(one, bucket)); });
    } else {
      fingerprint.add(OptimizerAccess::settings(optimizer));
      fingerprint.add_word(bucket.next_hash());
    }
    return fingerprint.value();
  }
};

}  // namespace detail
}  // namespace fg
