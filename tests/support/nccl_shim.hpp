// As much of NCCL as fg::Gpus uses, on the CUDA shim's pretend devices. It refuses what NCCL's
// documentation forbids, where the real one might hang.
#pragma once

#include <algorithm>
#include <vector>

#include "cuda_shim.hpp"

// NOLINTBEGIN(readability-identifier-naming,performance-enum-size): NCCL's names

enum ncclResult_t { ncclSuccess, ncclSystemError, ncclInvalidUsage };
enum ncclDataType_t { ncclUint32, ncclFloat32, ncclFloat64 };
enum ncclRedOp_t { ncclSum, ncclMax };

struct ncclComm {
  int rank, size, device;
  ncclResult_t status = ncclSuccess;
  cudaStream_t stream = nullptr;  // of its last call
};
using ncclComm_t = ncclComm*;

namespace shim {

struct Reduction {
  const void* from;
  void* to;
  std::size_t count;
  ncclDataType_t type;
  ncclRedOp_t op;
  int device;
  ncclComm_t communicator;
};
using Group = std::vector<std::vector<Reduction>>;  // by rank

struct Nccl {
  ncclResult_t next_call = ncclSuccess;
  ncclResult_t next_group = ncclSuccess;  // fails later, on the last rank, and leaves all waiting
  long aborts = 0;
  bool in_group = false;
  long groups = 0;
  Group posted{};
};
inline Nccl nccl;

template <class T>
void reduce(const Group& group, std::size_t position) {
  std::vector<T> result(group[0][position].count);
  for (const auto& rank : group) {
    const Reduction& own = rank[position];
    const Reachable reachable(own.device);
    for (std::size_t i = 0; i < own.count; ++i) {
      const T value = static_cast<const T*>(own.from)[i];
      result[i] = own.op == ncclSum ? result[i] + value : std::max(result[i], value);
    }
  }
  for (const auto& rank : group) {
    const Reachable reachable(rank[position].device);
    std::copy(result.begin(), result.end(), static_cast<T*>(rank[position].to));
  }
}

// The first stream that comes to the group brings the others there, and does the work of all.
inline void add_to_streams(const Group& group) {
  std::vector<std::pair<Stream*, std::size_t>> places;
  for (const auto& rank : group)
    places.emplace_back(rank[0].communicator->stream, rank[0].communicator->stream->end());
  const auto work = [=, is_done = std::make_shared<bool>()] {
    if (std::exchange(*is_done, true)) return;
    for (const auto& [stream, position] : places) stream->run_until(position);
    for (std::size_t i = 0; i < group[0].size(); ++i) {
      const ncclDataType_t type = group[0][i].type;
      type == ncclUint32    ? reduce<unsigned>(group, i)
      : type == ncclFloat32 ? reduce<float>(group, i)
                            : reduce<double>(group, i);
    }
  };
  for (const auto& place : places) place.first->add(work);
}

inline ncclResult_t run_group() {
  std::size_t calls = 0;
  for (const auto& rank : nccl.posted) {
    const auto matches = [](const Reduction& a, const Reduction& b) {
      return a.count == b.count && a.type == b.type && a.op == b.op &&
             (a.device == b.device || peer_access.contains({a.device, b.device}));
    };
    for (const auto& other : nccl.posted) {
      if (!std::ranges::equal(rank, other, matches)) return ncclInvalidUsage;
    }
    calls += rank.size();
  }
  if (calls > 2048) return ncclInvalidUsage;
  if (calls > 0 && nccl.next_group == ncclSuccess) add_to_streams(nccl.posted);
  if (calls > 0 && nccl.next_group != ncclSuccess) {
    for (const auto& rank : nccl.posted) rank[0].communicator->stream->is_stuck = true;
    nccl.posted.back()[0].communicator->status = std::exchange(nccl.next_group, ncclSuccess);
  }
  return ncclSuccess;
}

}  // namespace shim

inline const char* ncclGetErrorString(ncclResult_t /*status*/) { return "simulated"; }

inline ncclResult_t ncclCommInitAll(ncclComm_t* communicators, int count, const int* devices) {
  for (int rank = 0; rank < count; ++rank)
    communicators[rank] = new ncclComm{rank, count, devices[rank]};
  return ncclSuccess;
}
inline ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  return delete communicator, ncclSuccess;
}

inline ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  ++shim::nccl.aborts;
  if (communicator->stream != nullptr) communicator->stream->is_stuck = false;
  return ncclCommDestroy(communicator);
}
inline ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* status) {
  return *status = communicator->status, ncclSuccess;
}

inline ncclResult_t ncclGroupStart() {
  ++shim::nccl.groups;
  return std::exchange(shim::nccl.in_group, true) ? ncclInvalidUsage : ncclSuccess;
}

inline ncclResult_t ncclGroupEnd() {
  const ncclResult_t status =
      std::exchange(shim::nccl.in_group, false) ? shim::run_group() : ncclInvalidUsage;
  shim::nccl.posted.clear();
  return status;
}

inline ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count,
                                  ncclDataType_t type, ncclRedOp_t op, ncclComm_t communicator,
                                  cudaStream_t stream) {
  const auto is_own = [&](const void* buffer) {
    const shim::Allocation* found =
        shim::allocation_of(buffer, count * (type == ncclFloat64 ? 8 : 4));
    return found != nullptr && found->device == communicator->device;
  };
  if (!shim::nccl.in_group || stream->device != communicator->device || !is_own(from) ||
      !is_own(to))
    return ncclInvalidUsage;
  if (shim::nccl.next_call != ncclSuccess) return std::exchange(shim::nccl.next_call, ncclSuccess);
  shim::nccl.posted.resize(communicator->size);
  shim::nccl.posted[communicator->rank].push_back(
      {from, to, count, type, op, communicator->device, communicator});
  communicator->stream = stream;
  return ncclSuccess;
}

// NOLINTEND(readability-identifier-naming,performance-enum-size)
