// One pass of a fused kernel over broadcast arrays: what it reads and writes, the order of its
// axes, and how it is cut into chunks.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/language/arrays/layout.hpp"

namespace fg::detail {

enum class PortRole : unsigned char {
  unused,
  number,  // one value, which the kernel keeps in a register
  input,
  value,
  gradient,  // those with the same elements are summed
};

// What one of a kernel's pointers walks through. An output with a stride of 0 is a reduction.
template <class T>
struct Port {
  PortRole role = PortRole::unused;
  Merge merge = Merge::replace;
  bool fresh = true;   // an output whose old contents do not count
  int same_as = none;  // an earlier port with the same elements
  T* data = nullptr;
  Strides strides{};
  T divisor = 1;  // of an output, at the end

  bool is_summand() const { return role == PortRole::gradient && same_as != none; }
  bool is_output() const { return role >= PortRole::value; }
  bool walks() const { return role >= PortRole::input && same_as == none; }
  bool needs_buffer() const { return walks() || is_summand(); }
};

// Port i gives the base pointer of space i.
template <class T>
class FG_PER_ISA Pass {
 public:
  Pass(const Extents& shape, std::span<Port<T>> ports) : box_(shape.of), ports_(ports) {
    find_repeats();
    if (box_[3] != size()) {
      order_axes();
      merge_axes();
    }
    choose_chunks();
  }

  const Box& box() const { return box_; }
  std::span<Port<T>> ports() const { return ports_; }
  std::size_t size() const { return box_[0] * box_[1] * box_[2] * box_[3]; }
  std::size_t chunks() const { return chunks_; }
  int split_axis() const { return split_; }

  // The extents of a port's own elements.
  Box box_of(const Port<T>& port) const {
    Box own = box_;
    for (int axis = 0; axis < most_axes; ++axis)
      own[axis] = port.strides[axis] == 0 ? 1 : own[axis];
    return own;
  }

  std::size_t size_of(const Port<T>& port) const { return Extents{most_axes, box_of(port)}.size(); }

  // Chunks that reach the same elements of an output each get a partial result.
  std::size_t partial_size(const Port<T>& port, int axis) const {
    return port.is_output() && port.walks() && port.strides[axis] == 0 ? size_of(port) : 0;
  }

  std::size_t partial_size(int axis) const {
    std::size_t total = 0;
    for (const Port<T>& port : ports_) total += partial_size(port, axis);
    return total;
  }

  void keep_whole() { chunks_ = 1; }

 private:
  void find_repeats() {
    for (std::size_t i = 0; i < ports_.size(); ++i) {
      Port<T>& port = ports_[i];
      for (std::size_t j = 0; j < i && port.walks(); ++j) {
        const Port<T>& other = ports_[j];
        if (other.data == port.data && other.role == port.role && other.strides == port.strides) {
          port.same_as = static_cast<int>(j);
        }
      }
    }
  }

  void swap_axes(int a, int b) {
    std::swap(box_[a], box_[b]);
    for (Port<T>& port : ports_) std::swap(port.strides[a], port.strides[b]);
  }

  // Whether axis a belongs inside axis b: most arrays that have both are denser along it.
  bool is_denser(int a, int b) const {
    if (box_[a] == 1 || box_[b] == 1) return box_[a] != 1;
    int votes = 0;
    for (const Port<T>& port : ports_) {
      const std::ptrdiff_t along_a = simd::abs(port.strides[a]);
      const std::ptrdiff_t along_b = simd::abs(port.strides[b]);
      if (port.walks() && along_a != 0 && along_b != 0) votes += along_a < along_b ? 1 : -1;
    }
    return votes > 0;
  }

  void order_axes() {
    for (int sorted = 1; sorted < most_axes; ++sorted) {
      for (int axis = sorted; axis > 0 && is_denser(axis - 1, axis); --axis)
        swap_axes(axis - 1, axis);
    }
  }

  // Two axes that are evenly spaced in every array are one.
  void merge_axes() {
    for (int inner = most_axes - 1; inner > 0 && box_[inner - 1] != 1;) {
      const auto continues = [&](const Port<T>& port) {
        return port.strides[inner - 1] ==
               port.strides[inner] * static_cast<std::ptrdiff_t>(box_[inner]);
      };
      if (!std::all_of(ports_.begin(), ports_.end(), continues)) {
        --inner;
        continue;
      }
      box_[inner] *= std::exchange(box_[inner - 1], 1);
      for (Port<T>& port : ports_) port.strides[inner - 1] = 0;
      for (int axis = inner - 1; axis > 0; --axis) swap_axes(axis, axis - 1);
    }
  }

  // By the shapes alone, so that sums have the same bits on any number of threads. An outer axis
  // keeps rows long, so an inner one must give several times the chunks.
  void choose_chunks() {
    constexpr std::size_t least_chunk = 16384;
    constexpr std::size_t most_chunks = 64;
    constexpr std::size_t most_partial_elements = 65536;
    const std::size_t wanted = (std::min)(size() / least_chunk, most_chunks);
    for (int axis = 0; axis < most_axes && wanted > 1; ++axis) {
      const std::size_t extent = axis == most_axes - 1 ? box_[axis] / 256 : box_[axis];
      const std::size_t count =
          (std::min)({wanted, extent, most_partial_elements / (partial_size(axis) + 1)});
      if (count <= (chunks_ == 1 ? 1 : 4 * chunks_)) continue;
      chunks_ = count;
      split_ = axis;
    }
  }

  Box box_;
  std::span<Port<T>> ports_;
  std::size_t chunks_ = 1;
  int split_ = 0;
};

}  // namespace fg::detail
