// What a kernel sees of CUDA, on the host. A block is real threads, and blocks run one after
// another. Only a barrier orders a block's accesses, so that TSan reports a missing one.
#pragma once

#if defined(__linux__)
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <atomic>
#include <climits>
#include <concepts>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming,performance-enum-size): CUDA's names

#if defined(THRUST_DEVICE_SYSTEM)
// Even for its host system, Thrust includes the toolkit's types and its runtime. Ours replaces
// that.
#include <vector_types.h>
#define __CUDA_RUNTIME_API_H__
#define CUDART_VERSION 13000
#define CCCL_DISABLE_FP16_SUPPORT
#undef __host__
#undef __device__
#undef __global__
#undef __forceinline__
#undef __grid_constant__
#undef __launch_bounds__
#else
struct dim3 {
  unsigned x, y;
  dim3(unsigned columns = 1, unsigned rows = 1) : x(columns), y(rows) {}
};
#endif

#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)

inline thread_local dim3 threadIdx, blockIdx, gridDim;

namespace shim {

// All ones, which read as NaN: memory on a GPU starts with anything.
inline std::byte* garbage(std::size_t bytes) {
  return static_cast<std::byte*>(
      std::memset(::operator new(bytes, std::align_val_t{256}), 0xFF, bytes));
}
inline void release(void* memory) { ::operator delete(memory, std::align_val_t{256}); }

// The standard's barriers spin, and share state through which TSan would see more order than there
// is. Unless it Orders, it stands between atomic accesses only, and TSan sees nothing of it.
template <bool Orders = true>
class Barrier {
 public:
  explicit Barrier(unsigned threads) : threads_(threads) {}

  unsigned phase() const { return phase_.load(std::memory_order_relaxed); }

  void arrive_and_wait() {
    const auto order = [](std::memory_order full) {
      return Orders ? full : std::memory_order_relaxed;
    };
    const unsigned phase = this->phase();
    if (!Orders) __sync_synchronize();
    const bool last = arrived_.fetch_add(1, order(std::memory_order_acq_rel)) + 1 == threads_;
    if (last) {
      arrived_.store(0, std::memory_order_relaxed);
      if (!Orders) __sync_synchronize();
      phase_.store(phase + 1, order(std::memory_order_release));
    }
#if defined(__linux__)
    if (last) syscall(SYS_futex, &phase_, FUTEX_WAKE_PRIVATE, INT_MAX);
    while (phase_.load(order(std::memory_order_acquire)) == phase)
      syscall(SYS_futex, &phase_, FUTEX_WAIT_PRIVATE, phase, nullptr);
#else
    while (phase_.load(order(std::memory_order_acquire)) == phase) std::this_thread::yield();
#endif
    if (!Orders) __sync_synchronize();
  }

 private:
  unsigned threads_;
  std::atomic<unsigned> arrived_ = 0;
  std::atomic<unsigned> phase_ = 0;
};

// Where a warp's threads show each other their registers, by [turn][operand][thread].
struct Warp {
  Barrier<false> barrier{32};
  std::atomic<std::uint32_t> registers[2][2][32][4];
};

struct Block {
  Block(unsigned threads, std::size_t shared_bytes)
      : barrier(threads),
        warps(threads / 32),
        shared(garbage(shared_bytes), release),
        mail(threads * 32) {}

  Barrier<> barrier;
  std::vector<Warp> warps;
  std::unique_ptr<std::byte, void (*)(void*)> shared;
  std::vector<std::atomic<std::uint64_t>> mail;  // by receiver and distance; 0 while empty
};
inline thread_local Block* block = nullptr;

inline std::byte* shared_memory() { return block->shared.get(); }

// Relaxed, as a shuffle orders no other access.
inline std::uint32_t exchange(std::uint32_t word, int apart) {
  constexpr auto relaxed = std::memory_order_relaxed;
  auto& out = block->mail[(threadIdx.x ^ apart) * 32 + apart];
  auto& in = block->mail[threadIdx.x * 32 + apart];
  while (out.load(relaxed) != 0) std::this_thread::yield();
  out.store(std::uint64_t{1} << 32 | word, relaxed);
  while (in.load(relaxed) == 0) std::this_thread::yield();
  return static_cast<std::uint32_t>(in.exchange(0, relaxed));
}

struct Copy {
  void* to;
  const void* from;
  std::size_t bytes;
};
inline thread_local std::vector<Copy> copies;  // that the thread has asked for, and not awaited
inline thread_local std::size_t committed_copies = 0;
inline std::atomic<long> wide_copies = 0, narrow_copies = 0;

// Threads that outlive a launch, as starting hundreds takes longer than most kernels.
class Crew {
 public:
  explicit Crew(unsigned threads) : gate_(threads + 1) {
    for (unsigned thread = 0; thread < threads; ++thread) {
      threads_.emplace_back([this, thread] {
        for (threadIdx = thread; gate_.arrive_and_wait(), work_; gate_.arrive_and_wait()) work_();
      });
    }
  }
  ~Crew() {
    gate_.arrive_and_wait();
    for (std::thread& thread : threads_) thread.join();
  }
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  void run(std::function<void()> work) {
    work_ = std::move(work);
    gate_.arrive_and_wait();
    gate_.arrive_and_wait();
    work_ = nullptr;
  }

 private:
  Barrier<> gate_;
  std::function<void()> work_;
  std::vector<std::thread> threads_;
};

inline void run_grid(dim3 grid, unsigned threads, std::size_t shared_bytes,
                     const std::function<void()>& kernel) {
  static auto& crews = *new std::map<unsigned, Crew>;  // A stream may run while the program ends.
  Crew& crew = crews.try_emplace(threads, threads).first->second;
  // Last to first, as nothing may rely on their order.
  for (unsigned index = grid.x * grid.y; index-- > 0;) {
    Block own(threads, shared_bytes);
    crew.run([&] {
      block = &own;
      gridDim = grid;
      blockIdx = {index % grid.x, index / grid.x};
      kernel();
      if (!copies.empty()) std::abort();  // They would arrive in another block's memory.
    });
  }
}

}  // namespace shim

inline void __syncthreads() { shim::block->barrier.arrive_and_wait(); }

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int apart) {
  const unsigned lane = threadIdx.x % 32;
  if (apart >= 32 || (mask >> lane & mask >> (lane ^ apart) & 1) == 0) std::abort();
  // As on a GPU, it hangs if a thread of the whole warp's mask does not come.
  if (mask == ~0U) shim::block->warps[threadIdx.x / 32].barrier.arrive_and_wait();
  std::uint32_t words[sizeof(T) / 4];
  std::memcpy(words, &value, sizeof value);
  for (std::uint32_t& word : words) word = shim::exchange(word, apart);
  std::memcpy(&value, words, sizeof value);
  return value;
}

inline unsigned atomicCAS(unsigned* address, unsigned expected, unsigned desired) {
  __atomic_compare_exchange_n(address, &expected, desired, false, __ATOMIC_RELAXED,
                              __ATOMIC_RELAXED);
  return expected;
}

inline unsigned long long atomicExch(unsigned long long* address, unsigned long long value) {
  return __atomic_exchange_n(address, value, __ATOMIC_RELAXED);
}

inline unsigned long long atomicAdd(unsigned long long* address, unsigned long long value) {
  return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}

// The kernels give each such sum to one thread at a time, which TSan checks if this is not atomic.
template <std::floating_point T>
T atomicAdd(T* address, T value) {
  return std::exchange(*address, *address + value);
}

// Its target holds anything until the wait.
inline void __pipeline_memcpy_async(void* to, const void* from, std::size_t bytes) {
  const auto both = reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from);
  if ((bytes != 4 && bytes != 8 && bytes != 16) || both % bytes != 0) std::abort();
  (bytes == 16 ? shim::wide_copies : shim::narrow_copies).fetch_add(1, std::memory_order_relaxed);
  shim::copies.push_back({std::memset(to, 0xFF, bytes), from, bytes});
}

inline void __pipeline_commit() { shim::committed_copies = shim::copies.size(); }

inline void __pipeline_wait_prior(std::size_t left) {
  if (left != 0 || std::exchange(shim::committed_copies, 0) != shim::copies.size()) std::abort();
  for (const auto& [to, from, bytes] : shim::copies) std::memcpy(to, from, bytes);
  shim::copies.clear();
}

// NOLINTEND(readability-identifier-naming,performance-enum-size)
