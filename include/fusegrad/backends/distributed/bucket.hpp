// Brings many arrays of a GPU to the host in one copy, and back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "fusegrad/backends/cuda/block.hpp"
#include "fusegrad/backends/cuda/stream.hpp"
#include "fusegrad/base/random.hpp"

namespace fg::detail::gpu {

struct Piece {
  std::byte* own;
  std::size_t bytes;
  std::size_t offset;  // in the bucket
  std::uint64_t salt;  // unless it is 0, only a hash of the bytes is added there
  std::byte* bucket = nullptr;
  bool returns = false;
};

inline constexpr int piece_threads = 128;

// A kernel in a header must be a template.
template <class P>
__global__ void move_pieces(const __grid_constant__ Calls<P> calls) {
  const P& piece = calls.own();
  std::byte* const packed = piece.bucket + piece.offset;
  unsigned long long hash = 0;
  for (std::size_t at = blockIdx.x * piece_threads + thread(); at < piece.bytes;
       at += gridDim.x * piece_threads) {
    if (piece.salt != 0) {
      hash += random_bits(piece.salt << 8 | static_cast<unsigned char>(piece.own[at]), at);
    } else {
      (piece.returns ? piece.own : packed)[at] = (piece.returns ? packed : piece.own)[at];
    }
  }
  if (hash != 0) atomicAdd(reinterpret_cast<unsigned long long*>(packed), hash);
}

// What is added is named by its offset. The arrays that are copied come first, and lie end to end.
class Bucket {
 public:
  explicit Bucket(Stream& stream) : stream_(stream) {}

  std::size_t size() const { return size_; }

  void add_copy(void* array, std::size_t bytes) {
    pieces_.push_back({static_cast<std::byte*>(array), bytes, size_, 0});
    size_ += bytes;
    copies_ = pieces_.size();
  }

  // Starts a hash, to which the next arrays are added.
  std::size_t start_hash() { return (size_ = (size_ + 15) / 8 * 8) - 8; }
  void add_to_hash(void* array, std::size_t bytes) {
    pieces_.push_back({static_cast<std::byte*>(array), bytes, size_ - 8, pieces_.size() + 1});
  }

  void fetch() {
    const DeviceMemory memory = stream_.allocate(size_);
    stream_.clear(memory.get(), size_);
    move(memory, false, pieces_);
    host_.resize(size_);
    stream_.read(host_.data(), memory.get(), size_);
  }

  template <class T>
  T* at(std::size_t offset) {
    return reinterpret_cast<T*>(host_.data() + offset);
  }

  // The copies, as they are now on the host.
  void send_back() { move(stream_.upload(host_.data(), size_), true, {pieces_.data(), copies_}); }

 private:
  void move(const DeviceMemory& memory, bool returns, std::span<Piece> pieces) {
    std::size_t longest = 0;
    for (Piece& piece : pieces) {
      piece.bucket = memory.get(), piece.returns = returns;
      longest = piece.bytes > longest ? piece.bytes : longest;
    }
    const auto blocks = static_cast<int>(longest / (16 * piece_threads) + 1);
    stream_.launch<Piece>(move_pieces<Piece>, pieces, blocks, piece_threads, 0);
  }

  Stream& stream_;
  std::vector<Piece> pieces_;
  std::size_t copies_ = 0;
  std::size_t size_ = 0;
  std::vector<std::byte> host_;
};

}  // namespace fg::detail::gpu
