// The MPI calls. Every exchange starts with the same message from each rank, which says what it
// means to do and whether it has failed. So ranks that disagree get an error, and never wait.
#pragma once

// Only the C interface is used, and Open MPI's C++ one draws warnings.
#if !defined(OMPI_SKIP_MPICXX)
#define OMPI_SKIP_MPICXX 1
#endif
#include <mpi.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/base/error.hpp"

namespace fg::detail {

inline void check_mpi(int status) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(status, text, &length);
  fail("MPI failed: ", std::string(text));
}

inline bool mpi_has_ended() {
  int ended = 0;
  MPI_Finalized(&ended);
  return ended != 0;
}

// A host program that starts MPI itself may have asked for less than `start` does.
inline void check_calling_thread() {
  int level = 0, is_main = 0;
  check_mpi(MPI_Query_thread(&level));
  check_mpi(MPI_Is_thread_main(&is_main));
  if (is_main != 0 || level >= MPI_THREAD_SERIALIZED) return;
  fail("only the thread that started MPI may use this fg::Mpi; to use it from others, start MPI ",
       "with MPI_THREAD_SERIALIZED");
}

struct Intent {
  enum Call : unsigned char { leave, mean, broadcast, save, load, share };

  std::uint64_t call = leave;       // Whole words leave no padding to send.
  std::uint64_t failure_bytes = 0;  // of its message
  std::uint64_t split = 0;
  std::uint64_t parameters = 0;
  std::uint64_t samples = 0;
  std::uint64_t shard_samples = 0;  // which alone may differ
  // Fingerprints.
  std::uint64_t program = 0;
  std::uint64_t models = 0;
  std::uint64_t optimizer = 0;
  std::uint64_t values = 0;
  std::uint64_t data = 0;
};

class Communicator {
 public:
  Arena outgoing, incoming;  // kept, so that a repeated call allocates nothing

  // Starts MPI unless the host program has, and then ends it when the program does.
  static void start(int* argc, char*** argv) {
    if (mpi_has_ended()) fail("fg::Mpi cannot be made after MPI_Finalize");
    int started = 0;
    MPI_Initialized(&started);
    if (started != 0) return;
    int provided = 0;
    check_mpi(MPI_Init_thread(argc, argv, MPI_THREAD_SERIALIZED, &provided));
    struct Ending {
      ~Ending() {
        while (newest != nullptr) newest->leave();  // std::exit destroys no local
        if (!mpi_has_ended()) MPI_Finalize();
      }
    };
    static const Ending ending;
  }

  // On a copy, so that its messages never meet the host program's.
  explicit Communicator(MPI_Comm ranks) {
    if (ranks == MPI_COMM_NULL) fail("fg::Mpi needs a communicator, but got MPI_COMM_NULL");
    check_calling_thread();
    check_mpi(MPI_Comm_dup(ranks, &handle_));
    check_mpi(MPI_Comm_set_errhandler(handle_, MPI_ERRORS_RETURN));  // The default aborts.
    check_mpi(MPI_Comm_rank(handle_, &rank_));
    check_mpi(MPI_Comm_size(handle_, &size_));
    intents_.resize(size_);
    counts_.resize(size_);
    offsets_.resize(size_);
    MPI_Comm machine = MPI_COMM_NULL;
    check_mpi(MPI_Comm_split_type(handle_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &machine));
    MPI_Comm_rank(machine, &local_rank_);
    MPI_Comm_free(&machine);
    // The layout of the sums follows from the instruction set, so all keep to the narrowest.
    int least[] = {static_cast<int>(widest_allowed()), -static_cast<int>(widest_allowed())};
    check_mpi(MPI_Allreduce(MPI_IN_PLACE, least, 2, MPI_INT, MPI_MIN, handle_));
    const auto narrowest = static_cast<InstructionSet>(least[0]);
    // Beside AMD's, Intel's processors would be slower in bfloat16 than in float.
    const bool is_mixed = narrowest == InstructionSet::avx512_bf16 && least[0] != -least[1];
    instruction_set_limit.store(is_mixed ? InstructionSet::avx512 : narrowest);
    older_ = std::exchange(newest, this);
  }
  ~Communicator() { leave(); }
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  int rank() const { return rank_; }
  int size() const { return size_; }
  int local_rank() const { return local_rank_; }

  // Calls work(intent), which may fill that in. Then all ranks throw, or none does. Returns the
  // sum of their shards' samples.
  template <class Work>
  std::size_t together(Intent::Call call, Work work) {
    if (mpi_has_ended()) fail("this fg::Mpi cannot be used after MPI_Finalize");
    check_calling_thread();
    Intent own{call};
    std::string failure;
#if defined(__cpp_exceptions)
    try {
      work(own);
    } catch (const std::exception& error) {
      failure = message_of("rank ", rank_, ": ", error.what());
    }
#else
    work(own);
#endif
    own.failure_bytes = failure.size();
    check_mpi(exchange(own));
    for (int other = 0; other < size_; ++other) {
      if (intents_[other].call != Intent::leave) continue;
      fail("rank ", other,
           " has dropped its fg::Mpi, as after an error of its own, while others go on");
    }
    for (int other = 0; other < size_; ++other) {
      if (intents_[other].failure_bytes == 0) continue;
      broadcast(failure, other);
      fail(failure);
    }
    std::size_t samples = 0;
    for (int other = 0; other < size_; ++other) {
      compare(intents_[0], intents_[other], other);
      samples += intents_[other].shard_samples;
    }
    return samples;
  }

  void broadcast(std::string& bytes, int root = 0) const {
    std::uint64_t size = bytes.size();
    check_mpi(MPI_Bcast(&size, 1, MPI_UINT64_T, root, handle_));
    bytes.resize(size);
    for (std::size_t at = 0; at < size; at += INT_MAX) {
      const auto count = static_cast<int>(std::min<std::size_t>(size - at, INT_MAX));
      check_mpi(MPI_Bcast(&bytes[at], count, MPI_BYTE, root, handle_));
    }
  }

  // Each rank gives blocks_of(rank) blocks from `outgoing`. Returns them all, in the ranks' order.
  template <class Count>
  std::byte* gather(std::size_t block_bytes, Count blocks_of) {
    std::size_t words = 0;
    for (int other = 0; other < size_; ++other) {
      offsets_[other] = static_cast<int>(words);
      counts_[other] = static_cast<int>(blocks_of(other) * block_bytes / 8);
      words += blocks_of(other) * block_bytes / 8;
    }
    if (words > INT_MAX) fail("the ranks' sums exceed 16 GiB together; use fg::Split::all_reduce");
    std::byte* all = incoming.reserve(8 * words);
    check_mpi(MPI_Allgatherv(outgoing.data(), counts_[rank_], MPI_UINT64_T, all, counts_.data(),
                             offsets_.data(), MPI_UINT64_T, handle_));
    return all;
  }

  // Each rank packs its own blocks, which start at first_of(rank), and unpacks all.
  void gather_blocks(std::size_t bytes, auto first_of, auto pack, auto unpack) {
    const std::size_t pitch = (bytes + 7) / 8 * 8, first = first_of(rank_),
                      end = first_of(rank_ + 1);
    std::byte* const own = outgoing.reserve((end - first + 1) * pitch);
    for (std::size_t i = first; i < end; ++i) pack(i, own + (i - first) * pitch);
    std::byte* const all =
        gather(pitch, [&](int rank) { return first_of(rank + 1) - first_of(rank); });
    for (std::size_t i = 0; i < first_of(size_); ++i) unpack(i, all + i * pitch);
  }

  // MPI_Allreduce need not give all ranks the same bits. Here one rank makes each sum.
  template <class T>
  void all_reduce(std::span<T> values) {
    if (values.empty()) return;
    MPI_Datatype type = sizeof(T) == 4 ? MPI_FLOAT : MPI_DOUBLE;
    for (int other = 0; other < size_; ++other) {
      offsets_[other] = static_cast<int>(values.size() * other / size_);
      counts_[other] = static_cast<int>(values.size() * (other + 1) / size_) - offsets_[other];
    }
    std::byte* own = incoming.reserve((counts_[rank_] + 1) * sizeof(T));
    check_mpi(MPI_Reduce_scatter(values.data(), own, counts_.data(), type, MPI_SUM, handle_));
    check_mpi(MPI_Allgatherv(own, counts_[rank_], type, values.data(), counts_.data(),
                             offsets_.data(), type, handle_));
  }

 private:
  int exchange(const Intent& own) {
    return MPI_Allgather(&own, sizeof own, MPI_BYTE, intents_.data(), sizeof own, MPI_BYTE,
                         handle_);
  }

  // It answers the others' calls, which then throw, until they have all left too.
  void leave() {
    if (handle_ == MPI_COMM_NULL) return;
    const auto has_left = [](const Intent& intent) { return intent.call == Intent::leave; };
    if (!mpi_has_ended()) {
      while (exchange({}) == MPI_SUCCESS &&
             !std::all_of(intents_.begin(), intents_.end(), has_left)) {
      }
      MPI_Comm_free(&handle_);
    }
    handle_ = MPI_COMM_NULL;
    Communicator** link = &newest;
    while (*link != this) link = &(*link)->older_;
    *link = older_;
  }

  static void compare(const Intent& first, const Intent& other, int rank) {
    const auto differ = [&](const auto&... what) {
      fail("ranks 0 and ", rank, " disagree on ", what..., "; nothing was changed");
    };
    constexpr const char* calls[] = {"",     "a training call", "broadcast", "save",
                                     "load", "shared work"};
    if (first.call != other.call)
      differ("the call: ", calls[first.call], " and ", calls[other.call]);
    if (first.parameters != other.parameters)
      differ("the model's shape: ", first.parameters, " and ", other.parameters, " parameters");
    if (first.program != other.program)
      differ("the function, the model's shape or the instruction set");
    if (first.split != other.split) differ("the fg::Split");
    if (first.samples != other.samples) {
      differ("the batch size: ", first.samples, " and ", other.samples,
             ". If each has its own samples, use fg::Split::shards");
    }
    if (first.models != other.models) differ("a model's numbers. fg::broadcast makes them equal");
    if (first.optimizer != other.optimizer)
      differ("the optimizer's options or state. fg::broadcast makes them equal");
    if (first.values != other.values) differ("an argument that is a number, a Vec or an Rng");
    if (first.data != other.data)
      differ("the batch's data. If each has its own samples, use fg::Split::shards");
  }

  inline static Communicator* newest = nullptr;
  Communicator* older_ = nullptr;
  MPI_Comm handle_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
  std::vector<Intent> intents_;
  std::vector<int> counts_, offsets_;
};

}  // namespace fg::detail
