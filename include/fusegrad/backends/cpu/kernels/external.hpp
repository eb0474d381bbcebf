// Calls code that is not traced, for one sample at a time.
#if defined(FG_KERNELS_EXTERNAL_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_EXTERNAL_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_EXTERNAL_HPP
#endif

#include "fusegrad/backends/cpu/kernels/kernel.hpp"

namespace fg::FG_SET {

// The node's key names a type with `run(const void* object, const Vec& input)`.
template <>
struct KernelFor<Kind::external> {
  template <class S, class Input, class... Object>
  static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    using Output = Values<T, S::samples, S::width>;
    T* const to = tile.at<T>(addresses[0]);
    const T* const from = tile.at<T>(addresses[1]);
    const void* object = nullptr;
    if constexpr (sizeof...(Object) > 0) object = tile.at<std::byte>(addresses[2]);

    const int live = S::samples == 0 ? 1 : tile.live;
    Vec<Input::width, T> input;
    Vec<S::width, T> output;
    for (int s = 0; s < (S::samples == 0 ? 1 : tile.span); ++s) {
      if (s < live) {
        for (int i = 0; i < Input::width; ++i) input.values[i] = from[Input::size.offset(i, s)];
        output = OperationOf<S::operation>::run(object, input);
      }
      for (int i = 0; i < S::width; ++i) to[Output::size.offset(i, s)] = output.values[i];
    }
  }
};

}  // namespace fg::FG_SET

#endif
