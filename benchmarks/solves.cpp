// Solves by LU and by Cholesky beside Eigen's. Prints one JSON object for each size and method.
#include "solves.hpp"

#include <cstdio>
#include <fusegrad/fusegrad.hpp>
#include <vector>

#include "timing.hpp"

namespace {

using bench::Method;

template <int N, Method How>
struct Solver {
  constexpr auto operator()(const auto& system) const {
    const auto a = fg::reshape<N, N>(fg::slice<0, N * N>(system));
    const auto b = fg::slice<N * N, N>(system);
    if constexpr (How == Method::lu) {
      return solve(a, b);
    } else {
      const auto l = cholesky(a);
      return solve_triangular_transposed(l, solve_triangular(l, b));
    }
  }
};

template <int N, class T, Method How>
void race() {
  fg::Rng rng{N};
  std::vector<fg::Vec<N * N + N, T>> systems;
  for (int i = 0; i < bench::system_count; ++i) {
    auto a = fg::reshape<N, N>(fg::normal<N * N, T>(rng));
    if (How == Method::cholesky) a = a * transpose(a) + fg::eye<N, T>();
    systems.push_back(concat(a, fg::normal<N, T>(rng)));
  }
  const Solver<N, How> solver;
  std::vector<fg::Vec<N, T>> theirs(systems.size()), alone(systems.size()), batch(systems.size());
  bench::Forms forms;
  const auto add = [&](const char* name, auto solve_all) {
    forms.push_back({name, [=](int calls) {
                       while (calls-- > 0) solve_all();
                     }});
  };
  add("eigen", [&] { bench::solve_with_eigen<N>(How, systems[0].data(), theirs[0].data()); });
  if (How == Method::lu) {
    add("eigen", [&] {
      bench::solve_with_eigen<N>(Method::lu_by_rows, systems[0].data(), theirs[0].data());
    });
  }
  add("alone", [&] { std::transform(systems.begin(), systems.end(), alone.begin(), solver); });
  add("batch", [&] { fg::map(solver, fg::rows<N>(batch), fg::rows<N * N + N>(systems)); });
  const std::vector<bench::Timing> timings = bench::time_in_turns(forms);

  for (std::size_t i = 0; i < systems.size(); ++i) {
    const double apart = norm(alone[i] - theirs[i]) + norm(batch[i] - theirs[i]);
    if (!(apart < 0.01 * norm(theirs[i]))) fg::kit::fail("the solutions of system ", i, " differ");
  }
  const double eigen_us = timings[0].median_us;
  std::printf(R"({"workload": "solves", "method": "%s", "size": "%d, %s", "eigen_us": %.4g, )"
              R"("alone": %.3f, "batch": %.3f})"
              "\n",
              How == Method::lu ? "LU" : "Cholesky", N, sizeof(T) == 4 ? "float" : "double",
              eigen_us / bench::system_count, eigen_us / timings[1].median_us,
              eigen_us / timings[2].median_us);
}

template <int N, class T>
void race_both() {
  race<N, T, Method::lu>();
  race<N, T, Method::cholesky>();
}

}  // namespace

int main() {
  race_both<3, double>();
  race_both<6, float>();
  race_both<12, float>();
  race_both<64, double>();
}
