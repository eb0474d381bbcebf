// Whole-array expressions over thrust::device_vectors, and views of them.
#include <thrust/device_malloc_allocator.h>
#include <thrust/device_vector.h>
#include <thrust/sequence.h>

#include "support/captured.hpp"
#include "support/check.hpp"

using test::near;

namespace {

template <class T, class Allocator>
std::vector<double> fetched(const thrust::device_vector<T, Allocator>& vector) {
  std::vector<T> copy(vector.size());
  thrust::copy(vector.begin(), vector.end(), copy.begin());
  return {copy.begin(), copy.end()};
}

struct OffByOne : thrust::device_malloc_allocator<float> {
  pointer allocate(size_type count) { return device_malloc_allocator::allocate(count + 1) + 1; }
  void deallocate(pointer data, size_type count) {
    device_malloc_allocator::deallocate(data - 1, count + 1);
  }
};

struct Cube {
  static constexpr auto value(auto x) { return x * x * x; }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return 3 * g * x * x; }
};

}  // namespace

TEST_CASE_TEMPLATE("expressions, reductions and gradients", T, float, double) {
  const fg::Cuda gpu{0};
  const thrust::device_vector<T> a(std::vector<T>{1, 2, -3}), b(std::vector<T>{4, 0, 1});
  thrust::device_vector<T> out(3), by_a(3, 9), by_b(3, 9);
  fg::assign(gpu, out, 2 * fg::array(a) + fg::apply<Cube>(fg::array(b)));
  fg::assign(gpu, out, fg::array(out) - 1);
  CHECK(fetched(out) == std::vector<double>{65, 3, -6});
  CHECK(fg::value(gpu, (fg::max)(fg::array(a) * fg::array(a))) == 9);
  CHECK(fg::value(gpu, (fg::min)(fg::array(b) + 1)) == 1);
  CHECK(fg::value(gpu, dot(fg::array(a), fg::array(b))) == 1);

  const auto x = fg::array(a).grad_into(by_a), y = fg::array(b).grad_into(by_b);
  CHECK(fg::value_and_grad(gpu, mean(3 * x * x + 6 * tanh(y))) ==
        near(14 + 2 * (std::tanh(4) + std::tanh(1))));
  CHECK(test::largest_error(fetched(by_a), {2, 4, -6}) < 1e-6);
  CHECK(fetched(by_b)[1] == near(2));
  CHECK(fg::value_and_grad(gpu, [](auto u, auto /*v*/) { return sum(u * u); }, x, y) == 14);
  CHECK(fetched(by_a) == std::vector<double>{2, 4, -6});
  CHECK(fetched(by_b) == std::vector<double>{0, 0, 0});

  thrust::device_vector<T> shorter(2), empty;
  CHECK_FAILS(fg::assign(gpu, shorter, fg::array(a) + 1), "one length, but 2 met 3");
  CHECK_FAILS(fg::array(a).grad_into(shorter), "grad_into");
  fg::assign(gpu, shorter, 7);
  CHECK(fetched(shorter) == std::vector<double>{7, 7});
  CHECK(fg::value(gpu, sum(fg::array(empty))) == 0);
}

TEST_CASE_TEMPLATE("every length has each element once", T, float, double) {
  const fg::Cuda gpu{0};
  const int many =
      stream_of(gpu).multiprocessors() * 30'000 + 3;  // A thread takes several packets.
  for (const int n : {1, 2, 3, 4, 5, 8, 11, 5'001, many}) {
    thrust::device_vector<T> a(n), out(n), by_a(n);
    thrust::sequence(a.begin(), a.end(), 1);
    std::vector<double> doubled(n);
    for (int i = 0; i < n; ++i) doubled[i] = 2 * (i + 1);
    fg::assign(gpu, out, 2 * fg::array(a));
    CHECK(fetched(out) == doubled);
    CHECK(fg::value(gpu, sum(fg::array(out))) == static_cast<T>(n * (n + 1.0)));
    CHECK(fg::value(gpu, (fg::max)(-fg::array(a))) == -1);
    CHECK(fg::value(gpu, (fg::min)(-fg::array(a))) == -n);
    CHECK(fg::value_and_grad(gpu, sum(square(fg::array(a).grad_into(by_a)))) ==
          near(n * (n + 1.0) * (2 * n + 1) / 6));
    CHECK(fetched(by_a) == doubled);
  }
}

TEST_CASE("an array need not start at a multiple of 16 bytes") {
  const fg::Cuda gpu{0};
  thrust::device_vector<float, OffByOne> a(9), by_a(9);
  thrust::sequence(a.begin(), a.end(), 1);
  CHECK(fg::value_and_grad(gpu, sum(square(fg::array(a).grad_into(by_a)))) == 285);
  CHECK(fetched(by_a) == std::vector<double>{2, 4, 6, 8, 10, 12, 14, 16, 18});
}

TEST_CASE("a capture refuses a reduction, which waits, and takes an assignment") {
  const fg::Cuda gpu{0};
  const thrust::device_vector<float> a(3, 1);
  thrust::device_vector<float> out(3), by_a(3, 9);
  const test::Captured captured(gpu, [&] {
    CHECK_FAILS(fg::value(gpu, sum(fg::array(a))), "cannot wait");
    CHECK_FAILS(fg::value_and_grad(gpu, sum(fg::array(a).grad_into(by_a))), "cannot wait");
    fg::assign(gpu, out, 2 * fg::array(a));
  });
  captured.replay();
  CHECK(fetched(out) == std::vector<double>{2, 2, 2});
  CHECK(fetched(by_a) == std::vector<double>{9, 9, 9});
}

TEST_CASE("a device_vector is viewed as rows") {
  const fg::Cuda gpu{0};
  const thrust::device_vector<float> in(std::vector<float>{1, 2, 3, 4});
  thrust::device_vector<float> out(2);
  fg::map(
      gpu, [](auto x, auto s) { return x[0] * s.at(1); }, fg::rows<1>(out), fg::rows<2>(in),
      fg::series<1>(in, 2));
  gpu.synchronize();
  CHECK(fetched(out) == std::vector<double>{2, 12});
}
