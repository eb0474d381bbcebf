// Runs a mean on the processors of all ranks.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "fusegrad/backends/distributed/draws.hpp"
#include "fusegrad/backends/distributed/intents.hpp"
#include "fusegrad/backends/distributed/mpi_files.hpp"
#include "fusegrad/language/calls/processor.hpp"

namespace fg {
namespace detail {

// One rank's part in a batch: `sum_own` alone, and when all ranks have succeeded, `finish`
// together.
class FG_PER_ISA RankRun {
 public:
  RankRun(const Ranks& ranks, const Executable& program, std::byte* const* leaves)
      : ranks_(ranks),
        all_(*ranks.all),
        program_(program),
        leaves_(leaves),
        sum_bytes_(static_cast<std::size_t>(program.sum_bytes)) {}

  void sum_own(std::size_t samples) {
    const KernelFloatMode mode;
    const bool shards = ranks_.split == Split::shards;
    const cpu::BatchRun batch(program_, leaves_, samples_ = samples,
                              ranks_.split == Split::all_reduce ? all_.size() : 1);
    chunk_ = batch.chunk(), chunks_ = batch.chunks();
    const std::size_t first = shards ? 0 : first_chunk(batch, all_.rank());
    const std::size_t end = shards ? batch.chunks() : first_chunk(batch, all_.rank() + 1);
    std::memset(all_.outgoing.reserve(sum_bytes_), 0, sum_bytes_);
    if (first == end) return;
    const Subtrees& own = batch.sum(ranks_.team, first, end);
    const std::size_t count = ranks_.split == Split::same_bits ? own.height : 1;
    if (ranks_.split != Split::same_bits) batch.total_of(own);
    std::byte* const out = all_.outgoing.reserve(count * sum_bytes_);
    for (std::size_t i = 0; i < count; ++i)
      std::memcpy(out + i * sum_bytes_, own.stack[i].sums, sum_bytes_);
  }

  void finish(std::size_t shard_samples, const Target* targets) {
    const cpu::BatchRun batch(program_, leaves_,
                              ranks_.split == Split::shards ? shard_samples : samples_);
    const std::byte* sums = ranks_.split == Split::same_bits ? join_subtrees(batch) : reduce();
    const KernelFloatMode mode;
    batch.collect_into(targets, sums);
  }

  // Each rank has written its own samples of the view, and gets the others'.
  template <class View>
  void gather(const View& view) {
    using T = typename View::value_type;
    const Source& source = source_of(view);
    const auto first_sample = [&](int rank) {
      return std::min(samples_, chunks_ * rank / all_.size() * chunk_);
    };
    const auto for_each_element = [&](std::size_t sample, std::byte* block, auto move) {
      for (std::size_t i = 0; i < source.length * View::width; ++i) {
        const auto row = static_cast<std::ptrdiff_t>(i / View::width);
        const auto column = static_cast<std::ptrdiff_t>(i % View::width);
        move(source.sample<T>(sample)[row * source.row_stride + column * source.column_stride],
             reinterpret_cast<T*>(block)[i]);
      }
    };
    all_.gather_blocks(
        source.length * View::width * sizeof(T), first_sample,
        [&](std::size_t sample, std::byte* block) {
          for_each_element(sample, block, [](T own, T& sent) { sent = own; });
        },
        [&](std::size_t sample, std::byte* block) {
          for_each_element(sample, block, [](T& own, T sent) { own = sent; });
        });
  }

 private:
  std::size_t first_chunk(const cpu::BatchRun& batch, int rank) const {
    return batch.chunks() * rank / all_.size();
  }

  // Calls visit(first, count) for the subtrees that BatchRun::sum gives on a rank.
  void for_each_subtree(const cpu::BatchRun& batch, int rank, auto visit) const {
    const std::size_t end = first_chunk(batch, rank + 1);
    for (std::size_t first = first_chunk(batch, rank); first < end;) {
      const std::size_t count = std::size_t{1}
                                << std::countr_zero(first | std::bit_floor(end - first));
      visit(std::exchange(first, first + count), count);
    }
  }

  const std::byte* join_subtrees(const cpu::BatchRun& batch) {
    std::byte* next = all_.gather(sum_bytes_, [&](int rank) {
      std::size_t count = 0;
      for_each_subtree(batch, rank, [&](std::size_t, std::size_t) { ++count; });
      return count;
    });
    const KernelFloatMode mode;
    Subtrees subtrees;
    for (int rank = 0; rank < all_.size(); ++rank) {
      for_each_subtree(batch, rank, [&](std::size_t first, std::size_t count) {
        batch.push(subtrees, {first, count, std::exchange(next, next + sum_bytes_)});
      });
    }
    return batch.total_of(subtrees);
  }

  const std::byte* reduce() {
    std::byte* const sums = all_.outgoing.data();
    const auto double_bytes = static_cast<std::size_t>(program_.double_sum_bytes);
    all_.all_reduce(std::span(reinterpret_cast<double*>(sums), double_bytes / sizeof(double)));
    all_.all_reduce(std::span(reinterpret_cast<float*>(sums + double_bytes),
                              (sum_bytes_ - double_bytes) / sizeof(float)));
    return sums;
  }

  const Ranks& ranks_;
  Communicator& all_;
  const Executable& program_;
  std::byte* const* leaves_;
  std::size_t sum_bytes_;
  std::size_t samples_ = 0;
  std::size_t chunk_ = 0, chunks_ = 0;
};

template <class Program, class... A>
FG_PER_ISA std::size_t declare_mean(const Ranks& ranks, Intent& intent, const A&... arguments) {
  const std::size_t samples =
      ranks.split == Split::shards ? batch_size<true>(arguments...) : batch_size(arguments...);
  [[maybe_unused]] IntentWriter<Program> writer(ranks, intent, samples);
  (writer.add(arguments), ...);
  return samples;
}

template <std::derived_from<Mpi> Policy>
struct BackEnd<Policy> : OnProcessor<BackEnd<Policy>, Mpi> {
  explicit BackEnd(const Mpi& given) : OnProcessor<BackEnd, Mpi>(given) {}

  static constexpr bool is_collective = true;

  // Ranks compare their optimizers too.
  template <class Program, class... A>
  auto step(auto& model, auto& optimizer, A&... arguments) const {
    const Mpi mpi = comparing(this->policy, optimizer);
    return step_on_host<Program>(BackEnd(mpi), model, optimizer, arguments...);
  }

  template <class Program, class... A>
  void run(const Target* targets, A&... arguments) const {
    const Ranks& ranks = ranks_of(this->policy);
    WithOwnNoise<A...> own(arguments...);
    if constexpr (Program::mode == Mode::one_sample) {  // Each rank computes it.
      ranks.all->together(Intent::mean, [&](Intent& intent) {
        declare_mean<Program>(ranks, intent, arguments...);
        own.apply([&](auto&... each) { BackEnd<Team>(Team{}).run<Program>(targets, each...); });
      });
    } else {
      if (ranks.split == Split::shards) own.separate(ranks.all->rank());
      Bindings<Program::spaces.leaves> bindings;
      own.apply([&](auto&... each) { (Argument<Canonical<A>>::bind(bindings.binder, each), ...); });
      if constexpr (!HasSharedBackward<Program>) {
        sum_over_ranks<Program>(bindings.leaves, targets, arguments...);
      } else if (const PartialMeans<Program> partial(bindings.leaves);
                 ranks.split == Split::shards) {
        go_back_on_each_rank(partial, bindings.leaves, targets, arguments...);
      } else {
        sum_over_ranks<Program>(bindings.leaves, partial.targets(), arguments...);
        partial.go_back(targets);
      }
    }
    own.advance(arguments...);
  }

  // For rank_kit.hpp.

  int rank() const { return this->policy.rank(); }
  Team own_team() const { return ranks_of(this->policy).team; }

  void share_out(std::size_t count, auto work) const {
    const Ranks& ranks = ranks_of(this->policy);
    if (ranks.split == Split::shards)
      fail("this call shares out its own work, so it takes no fg::Split::shards");
    ranks.all->together(Intent::share, [&](Intent& intent) {
      intent.samples = count;
      work(first_of(rank(), count), first_of(rank() + 1, count));
    });
  }

  template <bool AsSaved, class Item>
  void gather(std::size_t count, std::span<Item> items) const {
    Communicator& all = *ranks_of(this->policy).all;
    const auto first_item = [&](int rank) {
      return first_of(rank, count) * (items.size() / count);
    };
    if constexpr (AsSaved) {
      gather_saved(all, items, first_item);
    } else {
      all.gather_blocks(
          sizeof(Item), first_item,
          [&](std::size_t i, std::byte* block) { std::memcpy(block, &items[i], sizeof(Item)); },
          [&](std::size_t i, std::byte* block) {
            std::memcpy(static_cast<void*>(&items[i]), block, sizeof(Item));
          });
    }
  }

 private:
  std::size_t first_of(int rank, std::size_t count) const {
    return count * rank / this->policy.size();
  }

  template <class Program>
  void sum_over_ranks(std::byte* const* leaves, const Target* targets,
                      const auto&... arguments) const {
    const Ranks& ranks = ranks_of(this->policy);
    std::optional<RankRun> batch;
    const std::size_t shard_samples = ranks.all->together(Intent::mean, [&](Intent& intent) {
      const std::size_t samples = declare_mean<Program>(ranks, intent, arguments...);
      // Shards differ in size, and their sums must have one layout.
      const Executable& program =
          cpu::executable_for<Program>(ranks.split == Split::shards ? SIZE_MAX : samples);
      batch.emplace(ranks, program, leaves).sum_own(samples);
    });
    check_any_samples(ranks, shard_samples);
    RankRun& run = *batch;  // NOLINT(*-optional-access): it has thrown otherwise
    run.finish(shard_samples, targets);
    [[maybe_unused]] const auto gather_outputs = [&]<class A>(const A& argument) {
      if constexpr (is_into<A>) for_each_view(argument, [&](const auto& out) { run.gather(out); });
    };
    if (ranks.split != Split::shards) (gather_outputs(arguments), ...);
  }

  // Beside shards, the arguments may differ between ranks, and so may the work that a batch shares.
  template <class Program>
  void go_back_on_each_rank(const PartialMeans<Program>& partial, std::byte* const* leaves,
                            const Target* targets, const auto&... arguments) const {
    const Ranks& ranks = ranks_of(this->policy);
    std::size_t samples = 0;
    const std::size_t shard_samples = ranks.all->together(Intent::mean, [&](Intent& intent) {
      samples = declare_mean<Program>(ranks, intent, arguments...);
      std::memset(partial.memory(), 0, partial.layout.bytes);
      if (samples == 0) return;
      run_in_tiles(cpu::executable_for<Program>(samples), leaves, samples, ranks.team,
                   partial.targets());
      partial.go_back(partial.targets());
    });
    check_any_samples(ranks, shard_samples);
    const auto add_up = [&]<class T>(T /*type*/, int first, int end) {
      const std::span means(reinterpret_cast<T*>(partial.memory() + first),
                            (end - first) / sizeof(T));
      for (T& mean : means) mean *= static_cast<T>(samples) / static_cast<T>(shard_samples);
      ranks.all->all_reduce(means);
    };
    add_up(double{}, 0, partial.layout.double_bytes);
    add_up(float{}, partial.layout.double_bytes, partial.layout.bytes);
    for (int i = 0; i < Program::parts + Program::gradients; ++i) {
      const Target& mean = partial.targets()[i];
      targets[i].clear();
      if (mean.bytes != 0) std::memcpy(targets[i].data, mean.data, mean.bytes);
    }
  }
};

}  // namespace detail
}  // namespace fg
