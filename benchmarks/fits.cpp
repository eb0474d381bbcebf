// Races least_squares against Ceres on one thread, from the same start to the same cost, as JSON.
#include "fits.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fusegrad/fusegrad.hpp>

#include "timing.hpp"

namespace {

template <int Columns, class Model>
void race(const char* name, auto residual, const Model& start, const std::vector<double>& rows,
          double enough, auto ceres) {
  const auto flat = fg::parameters_to_vector(start);
  const auto form = [&](const char* contender, auto fit) -> bench::Form {
    return {contender, [=](int calls) {
              while (calls-- > 0) {
                if (fit() > enough) std::abort();
              }
            }};
  };
  bench::Forms forms{form("fusegrad", [&] {
    Model model = start;
    fg::LevenbergMarquardt<Model> solver;
    solver.on_iteration = [&](const fg::SolveReport& report) { return report.cost > enough; };
    return fg::least_squares(residual, model, solver, fg::rows<Columns>(rows)).cost;
  })};
  for (int i = 0; i < bench::ceres_forms; ++i)
    forms.push_back(
        form("ceres", [&, i] { return ceres(rows, {flat.begin(), flat.end()}, enough, i); }));
  const auto times = bench::time_in_turns(forms, 2e5);
  std::printf(
      "{\"workload\": \"fits\", \"name\": \"%s\", \"us\": %.1f, \"peers\": {\"Ceres\": %.2f}}\n",
      name, times[0].median_us, times[1].median_us / times[0].median_us);
}

}  // namespace

// Each fit ends at the cost that the noise alone has.
int main() {
  fg::Rng rng{1};
  std::vector<double> rows;
  double enough = 0;
  const auto noise = [&](double deviation) {
    const double drawn = rng.normal(0, deviation);
    enough += drawn * drawn / 2;
    return drawn;
  };
  for (int i = 0; i < 10000; ++i) {
    const double x = i / 2000.0;
    rows.insert(rows.end(), {x, 2 * std::exp(-0.5 * x) * std::sin(3 * x + 0.4) + 1 + noise(0.05)});
  }
  const auto off_curve = [](auto p, auto row) {
    return p[0] * fg::exp(-p[1] * row[0]) * fg::sin(p[2] * row[0] + p[3]) + p[4] - row[1];
  };
  race<2>("curve", off_curve, fg::Vec<5, double>{1, 1, 2.5, 0, 0}, rows, enough,
          bench::ceres_curve);

  rows.clear(), enough = 0;
  for (int i = 0; i < 2000; ++i) {
    const double x = rng.uniform(-1, 1), y = rng.uniform(-1, 1);
    rows.insert(rows.end(), {x, y, std::sin(3 * x) * std::cos(2 * y) + noise(0.05)});
  }
  using Net = fg::BasicMlp<double, fg::Tanh, 2, 16, 16, 1>;
  const auto off_net = [](const Net& net, auto row) { return net(fg::slice<0, 2>(row)) - row[2]; };
  race<3>("network", off_net, fg::init<Net>(rng), rows, enough, bench::ceres_network);
}
