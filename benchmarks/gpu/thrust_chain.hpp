// The chain as a Thrust user writes it, with its derivatives by hand: in one functor, or with one
// call for each operation. No form allocates, or waits before its sum.
#pragma once

#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/functional.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/reduce.h>
#include <thrust/transform.h>
#include <thrust/transform_reduce.h>

#include <cmath>
#include <cstddef>
#include <cuda/functional>
#include <fusegrad/cuda.hpp>

#include "../chain.hpp"

namespace bench {

using Vector = thrust::device_vector<float>;

struct DeviceChain {
  Vector a, b, c, by_a, by_b, by_c;
  Vector t, e, r, x, y;  // between the passes of an unfused form

  explicit DeviceChain(const Chain& chain) : a(chain.a), b(chain.b), c(chain.c) {
    for (Vector* other : {&by_a, &by_b, &by_c, &t, &e, &r, &x, &y}) other->resize(a.size());
  }
};

// `Passes` makes one pass over the arrays for each operation.
template <class Passes>
float unfused_chain(const Passes& pass, DeviceChain& chain) {
  auto& [a, b, c, by_a, by_b, by_c, t, e, r, x, y] = chain;
  pass.multiply(t, a, b), pass.add(t, t, c), pass.tanh(t, t);
  pass.multiply(e, a, a), pass.affine(e, -1, e, 0), pass.exp(e, e);
  pass.multiply(r, b, b), pass.affine(r, 1, r, 1);
  pass.multiply(x, t, t), pass.affine(x, -1, x, 1), pass.multiply(by_c, x, e);
  pass.divide(x, b, r), pass.affine(x, 2, x, 0), pass.multiply(y, by_c, a), pass.add(by_b, x, y);
  pass.multiply(t, t, e);
  pass.multiply(x, t, a), pass.affine(x, -2, x, 0), pass.multiply(y, by_c, b), pass.add(by_a, x, y);
  pass.log(r, r), pass.add(r, r, t);
  return pass.sum(r);
}

namespace by_hand {

template <int Width>
struct alignas(Width * sizeof(float)) Floats {  // float or float4
  float at[Width];
};

template <int Width>
struct Fused {
  const Floats<Width>*a, *b, *c;
  Floats<Width>*by_a, *by_b, *by_c;

  __device__ float operator()(int i) const {
    const Floats<Width> as = a[i], bs = b[i], cs = c[i];
    Floats<Width> da, db, dc;
    float sum = 0;
    for (int k = 0; k < Width; ++k) {
      const float x = as.at[k], y = bs.at[k];
      const float t = tanhf(x * y + cs.at[k]), e = expf(-x * x), r = 1 + y * y;
      dc.at[k] = (1 - t * t) * e;
      da.at[k] = dc.at[k] * y - 2 * x * t * e;
      db.at[k] = dc.at[k] * x + 2 * y / r;
      sum += t * e + logf(r);
    }
    by_a[i] = da, by_b[i] = db, by_c[i] = dc;
    return sum;
  }
};

struct Tanh {
  __device__ float operator()(float x) const { return tanhf(x); }
};
struct Exp {
  __device__ float operator()(float x) const { return expf(x); }
};
struct Log {
  __device__ float operator()(float x) const { return logf(x); }
};
struct Affine {
  float slope, offset;
  __device__ float operator()(float x) const { return slope * x + offset; }
};

// Keeps the temporary memory of a reduction for the next.
struct CachingAllocator {
  using value_type = char;
  thrust::device_vector<char> memory;

  char* allocate(std::size_t bytes) {
    if (memory.size() < bytes) memory.resize(bytes);
    return thrust::raw_pointer_cast(memory.data());
  }
  void deallocate(char* /*data*/, std::size_t /*bytes*/) {}
};

class Thrust {
  auto policy() const {
#if THRUST_DEVICE_SYSTEM == THRUST_DEVICE_SYSTEM_CUDA
    return thrust::cuda::par_nosync(allocator_).on(stream_);
#else
    return thrust::device(allocator_);
#endif
  }

 public:
  explicit Thrust(cudaStream_t stream) : stream_(stream) {}

  // The length is a multiple of Width.
  template <int Width>
  float fused(DeviceChain& chain) const {
    const auto raw = [](Vector& vector) {
      return reinterpret_cast<Floats<Width>*>(thrust::raw_pointer_cast(vector.data()));
    };
    const Fused<Width> functor{raw(chain.a),    raw(chain.b),    raw(chain.c),
                               raw(chain.by_a), raw(chain.by_b), raw(chain.by_c)};
    const thrust::counting_iterator<int> first(0);
    return thrust::transform_reduce(policy(), first, first + chain.a.size() / Width, functor, 0.F,
                                    thrust::plus<float>{});
  }

  void add(Vector& out, Vector& x, Vector& y) const { map(out, x, y, thrust::plus<float>{}); }
  void multiply(Vector& out, Vector& x, Vector& y) const {
    map(out, x, y, thrust::multiplies<float>{});
  }
  void divide(Vector& out, Vector& x, Vector& y) const { map(out, x, y, thrust::divides<float>{}); }
  void affine(Vector& out, float slope, Vector& x, float offset) const {
    map(out, x, Affine{slope, offset});
  }
  void tanh(Vector& out, Vector& x) const { map(out, x, Tanh{}); }
  void exp(Vector& out, Vector& x) const { map(out, x, Exp{}); }
  void log(Vector& out, Vector& x) const { map(out, x, Log{}); }
  float sum(Vector& x) const { return thrust::reduce(policy(), x.begin(), x.end()); }

 private:
  // That a functor ignores its operands' addresses lets Thrust load them in bulk.
  template <class F>
  void map(Vector& out, Vector& x, F f) const {
    thrust::transform(policy(), x.begin(), x.end(), out.begin(),
                      cuda::proclaim_copyable_arguments(f));
  }
  template <class F>
  void map(Vector& out, Vector& x, Vector& y, F f) const {
    thrust::transform(policy(), x.begin(), x.end(), y.begin(), out.begin(),
                      cuda::proclaim_copyable_arguments(f));
  }

  [[maybe_unused]] cudaStream_t stream_;
  mutable CachingAllocator allocator_;
};

}  // namespace by_hand
}  // namespace bench
