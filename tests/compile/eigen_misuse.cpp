// As misuse.cpp, for code that is written on Eigen. It is compiled against the GPU's shim.
#include <fusegrad/eigen.hpp>

struct Square {
  template <class T>
  T operator()(const Eigen::Vector<T, 1>& z) const {
    return z[0] * z[0];
  }
};

struct Opaque {
  double operator()(const Eigen::Vector<double, 1>& z) const { return z[0]; }
};

void misuse([[maybe_unused]] const fg::Cuda& gpu, [[maybe_unused]] fg::Vec<1> x) {
  [[maybe_unused]] const auto f = [](auto z) { return fg::external<1, Square>(z); };

// expect EXTERNAL_HESSIAN: fg::external has first derivatives only
#if defined(EXTERNAL_HESSIAN)
  fg::hessian(f, x);
// expect EXTERNAL_ON_GPU: cannot run on a GPU
#elif defined(EXTERNAL_ON_GPU)
  fg::value(gpu, f, x);
// expect EXTERNAL_IN_C: export_c cannot write fg::external
#elif defined(EXTERNAL_IN_C)
  fg::export_c<1>("square.h", "squared", f);
// expect EXTERNAL_WITHOUT_SLOPES: has a member jacobian(x)
#elif defined(EXTERNAL_WITHOUT_SLOPES)
  fg::grad([](auto z) { return fg::external<1, Opaque>(z); }, x);
#endif
}
