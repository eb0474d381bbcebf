// What every kernel receives, and how a kernel's code is spelled as a type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "fusegrad/graph/code.hpp"
#include "fusegrad/simd/lanes.hpp"

namespace fg::detail::inline FG_ISA {

// The lanes that a short tile computes: whole registers, which it fills up with its last sample.
// What lies beyond them is arbitrary, and may be moved or masked but never checked.
constexpr int span_of(int live) { return round_up(live, simd::lane_count<float>); }

// The samples that are being computed.
struct Tile {
  std::byte* const* bases = nullptr;  // by space
  std::size_t first = 0;
  int live = 1;

  template <class T>
  FG_INLINE T* at(Address address) const {
    return reinterpret_cast<T*>(bases[address.space] + address.offset);
  }
};

using Kernel = void (*)(const Tile&, const Address*);

// A kernel type is made of integers and operations alone, so equal kernels of different programs
// are one function. Samples is the tile size, or 0 for a value that all samples share, whose
// elements then lie across the lanes.
template <Kind Head, class T, int Samples, int Width, int Attribute, int Columns>
struct Shape {
  using Element = T;
  static constexpr Kind head = Head;
  static constexpr int samples = Samples;
  static constexpr int width = Width;
  static constexpr int attribute = Attribute;
  static constexpr int columns = Columns;
};

template <class S>
inline constexpr int samples_or_one = S::samples == 0 ? 1 : S::samples;

template <Action Does, class T, int Samples, int Width>
struct Access {
  using Element = T;
  static constexpr Action action = Does;
  static constexpr int samples = Samples;
  static constexpr int width = Width;

  // For kernels that go element by element.
  static constexpr std::ptrdiff_t offset(std::ptrdiff_t element, int sample) {
    return Samples == 0 ? element : element * Samples + sample;
  }
};

template <std::uint64_t Bits>
struct Literal {
  static constexpr Action action = Action::literal;
  static constexpr double value = std::bit_cast<double>(Bits);
};

template <class Op, int A, int B, int C>
struct Compute {
  using Operation = Op;
  static constexpr Action action = Action::compute;
  static constexpr int a = A;
  static constexpr int b = B;
  static constexpr int c = C;
};

template <Action Does, int From>
struct Write {
  static constexpr Action action = Does;
  static constexpr int from = From;
};

template <class Positions, class... Steps>
struct Body {};

// Zeroes the unused lanes of a short tile. They may hold NaN, so they are masked bit by bit.
template <class T, int Samples>
class LiveLanes {
 public:
  FG_INLINE explicit LiveLanes(int live) : mask_(window.bits + (Samples - live)) {}

  FG_INLINE simd::Lanes<T> keep(simd::Lanes<T> value, int sample) const {
    constexpr int lanes = simd::lane_count<T>;
    return simd::from_bits<simd::Lanes<T>>(simd::to_bits(value) &
                                           simd::load_raw<lanes, lanes>(mask_ + sample));
  }

 private:
  struct alignas(cache_line) Window {
    simd::Unsigned<T> bits[2 * Samples];
  };
  static constexpr Window window = [] {
    Window ones_then_zeros{};
    for (int i = 0; i < Samples; ++i) ones_then_zeros.bits[i] = ~simd::Unsigned<T>{0};
    return ones_then_zeros;
  }();

  const simd::Unsigned<T>* mask_;
};

}  // namespace fg::detail::inline FG_ISA
