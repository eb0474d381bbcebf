// Views of data that lives on a GPU.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "fusegrad/backends/cuda/random.hpp"
#include "fusegrad/base/table.hpp"
#include "fusegrad/base/views.hpp"

namespace fg {

/// Rows or a Series on a GPU. Copies view the same data, which every Cuda of that GPU may read.
template <detail::View View>
class Device<View> {
 public:
  using host_type = View;

  Device() = default;
  Device(View addresses, int device, const detail::Stream* drawn_on = nullptr)
      : view_(std::move(addresses)), device_(device), drawn_on_(drawn_on) {}

  std::size_t size() const { return view_.size(); }
  std::size_t length() const { return view_.length(); }
  int device() const { return device_; }

  /// The indices are on the host. Each call copies them.
  template <detail::Contiguous Indices>
  Device select(Indices&& indices) const {
    if (drawn_on_ != nullptr) refuse_second_selection();
    return {view_.select(std::forward<Indices>(indices)), device_};
  }
  Device select(std::initializer_list<Index> indices) const {
    return select(std::vector<Index>(indices));
  }

  /// What a Device<Batches> has drawn stays on its GPU.
  Device select(const detail::DrawnIndices& drawn) const {
    detail::Source chosen = source_of(view_);
    if (chosen.index_bytes != 0) refuse_second_selection();
    if (drawn.count > size())
      detail::fail("select: these batches are of ", drawn.count, " samples, but the view has ",
                   size());
    chosen.indices = drawn.indices.memory.get();
    chosen.index_count = drawn.size;
    chosen.index_bytes = sizeof(Index);
    detail::Keeper data, indices;
    data.make<View>(view_);
    indices.make<detail::DeviceMemory>(drawn.indices.memory);
    return {View(chosen, std::move(data), std::move(indices)), device_, &drawn.indices.stream()};
  }

  template <int From, int Count>
  auto columns() const {
    auto part = view_.template columns<From, Count>();
    return Device<decltype(part)>(std::move(part), device_, drawn_on_);
  }

  // Its addresses are the GPU's.
  friend const View& addresses_of(const Device& data) { return data.view_; }

  // Whether its indices are on the GPU, for a call on `stream`.
  friend bool is_drawn(const Device& data, const detail::Stream& stream) {
    if (data.drawn_on_ != nullptr && data.drawn_on_ != &stream)
      detail::fail("these samples were drawn by another fg::Cuda; move the Batches to this one");
    return data.drawn_on_ != nullptr;
  }

 private:
  static void refuse_second_selection() {
    detail::fail(
        "select: batches that are drawn on a GPU cannot be joined with another selection; ",
        "copy the selected samples there with fg::to_device");
  }

  View view_;
  int device_ = 0;
  const detail::Stream* drawn_on_ = nullptr;
};

namespace detail {

inline int device_holding(const void* address) {
  cudaPointerAttributes attributes{};
  if (address != nullptr) {
    check_cuda(cudaPointerGetAttributes(&attributes, address), "finding a vector's device");
  }
  return attributes.device;
}

inline void check_device(int holder, const Stream& user) {
  if (holder == user.device()) return;
  fail("this data lives on GPU ", holder, ", but the call runs on GPU ", user.device(),
       "; copy it there with fg::to_device");
}

template <DeviceVector Vector>
auto span_of(Vector&& vector) {
  static_assert(std::is_lvalue_reference_v<Vector>,
                "fg: a view does not keep a device_vector alive, but this one is a temporary");
  return std::span(vector.data().get(), vector.size());
}

template <View V>
Device<V> on_its_device(V view) {
  const int device = device_holding(source_of(view).data);
  return {std::move(view), device};
}

// The samples' rows, one after another. Windows that are not selected share theirs.
template <class T>
std::vector<T> packed_rows(const Source& source, int width, bool share_rows) {
  std::vector<T> packed;
  for (std::size_t sample = 0; sample < source.size(); ++sample) {
    const T* first = source.sample<T>(sample);
    for (std::size_t row = share_rows && sample > 0 ? source.length - 1 : 0; row < source.length;
         ++row) {
      const T* values = first + static_cast<std::ptrdiff_t>(row) * source.row_stride;
      for (int i = 0; i < width; ++i) packed.push_back(values[i * source.column_stride]);
    }
  }
  return packed;
}

}  // namespace detail

/// Copies what a view shows to the GPU. The copy may be written.
template <template <int, class> class View, int N, class T>
  requires detail::View<View<N, T>>
auto to_device(const Cuda& gpu, const View<N, T>& view) {
  using Element = std::remove_const_t<T>;
  using Byte = std::conditional_t<std::is_same_v<Element, bool>, unsigned char, Element>;
  const detail::Source& source = source_of(view);
  const bool windows = source.index_bytes == 0 && source.sample_stride == source.row_stride;
  const std::vector<Byte> packed = detail::packed_rows<Byte>(source, N, windows);

  detail::Stream& stream = stream_of(gpu);
  const detail::DeviceMemory memory =
      stream.upload_and_wait(packed.data(), packed.size() * sizeof(T));
  // Other streams may still be reading it when the last view goes.
  std::shared_ptr<const void> guard(memory.get(), [memory, owner = &stream](const void* /*data*/) {
    const detail::OnDevice current(owner->device(), std::nothrow);
    if (owner->is_capturing() || detail::is_any_capturing()) return owner->keep(memory);
    const detail::BesideCaptures allowed;
    owner->watch_until_idle();
    cudaDeviceSynchronize();
  });
  detail::Keeper keeper;
  keeper.make<decltype(guard)>(std::move(guard));
  const detail::Source copy = detail::sequences(detail::flat_rows(memory.get(), packed.size(), N),
                                                source.length, windows ? 1 : source.length);
  return Device<View<N, Element>>(View<N, Element>(copy, std::move(keeper)), stream.device());
}

/// Waits for the calls of `gpu`, and returns the rows of the view's samples, one after another.
template <detail::View View>
auto to_host(const Cuda& gpu, const Device<View>& data) {
  using T = typename View::value_type;
  detail::Stream& stream = stream_of(gpu);
  stream.finish();
  detail::Source source = source_of(addresses_of(data));
  BasicTable<T> table(source.size() * source.length, View::width);
  if (source.size() == 0) return table;
  detail::check_device(data.device(), stream);
  std::vector<T> reached((source.count - 1) * source.sample_stride +
                         (source.length - 1) * source.row_stride + View::width);
  stream.read(reached.data(), source.data, reached.size() * sizeof(T));
  source.data = reached.data();
  std::vector<Index> indices(is_drawn(data, stream) ? source.size() : 0);
  if (!indices.empty()) {
    stream.read(indices.data(), source.indices, indices.size() * sizeof(Index));
    source.indices = indices.data();
  }
  const std::vector<T> packed = detail::packed_rows<T>(source, View::width, false);
  std::copy(packed.begin(), packed.end(), table.data());
  return table;
}

// Views of a thrust::device_vector.

template <int N, class Container>
  requires detail::DeviceVector<Container>
auto rows(Container&& data) {
  return detail::on_its_device(fg::rows<N>(detail::span_of(std::forward<Container>(data))));
}

template <int N, class Container>
  requires detail::DeviceVector<Container>
auto series(Container&& data, std::integral auto length) {
  return detail::on_its_device(
      fg::series<N>(detail::span_of(std::forward<Container>(data)), length));
}

template <int N, class Container>
  requires detail::DeviceVector<Container>
auto windows(Container&& data, std::integral auto length) {
  return detail::on_its_device(
      fg::windows<N>(detail::span_of(std::forward<Container>(data)), length));
}

}  // namespace fg
