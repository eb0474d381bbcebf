// The execution policy that shares a batch among the ranks of an MPI job.
#pragma once

#include <cstdint>
#include <memory>

#include "fusegrad/backends/cpu/runtime/threads.hpp"
#include "fusegrad/backends/distributed/communicator.hpp"
#include "fusegrad/backends/distributed/fingerprint.hpp"

namespace fg {

/// How ranks share a batch.
enum class Split : unsigned char {
  same_bits,   ///< Each has the whole batch, and the result is that of one process, bit for bit.
  all_reduce,  ///< Each has the whole batch. It scales further, and rounds otherwise.
  shards,      ///< Each has samples of its own: any number, or none.
};

class Cuda;
class MpiCuda;

namespace detail {

// What an fg::Mpi holds.
struct Ranks {
  std::shared_ptr<Communicator> all;
  Team team{};
  Split split = Split::same_bits;
  std::uint64_t optimizer = 0;  // its fingerprint, within a train_step
};

}  // namespace detail

/// All ranks make, use and drop theirs in the same order, each from one thread at a time. Copies
/// share one communicator.
class Mpi {
 public:
  /// All ranks of the job. It starts MPI unless the program has, and then ends it at exit.
  Mpi() : Mpi(nullptr, nullptr, MPI_COMM_WORLD) {}
  Mpi(int& argc, char**& argv) : Mpi(&argc, &argv, MPI_COMM_WORLD) {}
  /// The ranks of the host program's communicator, which stays its own.
  explicit Mpi(MPI_Comm communicator) : Mpi(nullptr, nullptr, communicator) {}
  Mpi(const Mpi&) = default;  // and no move, which would leave an empty one
  Mpi& operator=(const Mpi&) = default;

  int rank() const { return ranks_.all->rank(); }
  int size() const { return ranks_.all->size(); }
  /// Among the ranks on this machine, as for choosing a GPU.
  int local_rank() const { return ranks_.all->local_rank(); }

  Mpi with(Split split) const {
    Mpi changed = *this;
    changed.ranks_.split = split;
    return changed;
  }

  /// This rank's share runs on the pool or the GPU, which must outlive the result.
  Mpi with(const Threads& pool) const {
    Mpi changed = *this;
    changed.ranks_.team = team_of(pool);
    return changed;
  }
  template <class OnGpu = MpiCuda>
  OnGpu with(const Cuda& gpu) const {
    return {*this, gpu};
  }
  void with(const Threads&&) const = delete;
  void with(const Cuda&&) const = delete;

  friend const detail::Ranks& ranks_of(const Mpi& mpi) { return mpi.ranks_; }

  template <class Optimizer>
  friend Mpi comparing(Mpi mpi, const Optimizer& optimizer) {
    detail::Fingerprint fingerprint;
    fingerprint.add(optimizer);
    mpi.ranks_.optimizer = fingerprint.value();
    return mpi;
  }

 private:
  Mpi(int* argc, char*** argv, MPI_Comm communicator) {
    detail::Communicator::start(argc, argv);
    ranks_.all = std::make_shared<detail::Communicator>(communicator);
  }

  detail::Ranks ranks_;
};

}  // namespace fg
