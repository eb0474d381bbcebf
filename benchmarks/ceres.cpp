// The fits in Ceres, with its automatic derivatives. Its forms are the two dense solvers, each with
// a residual block for every point or for every 50.
#include <ceres/ceres.h>

#include "fits.hpp"

namespace {

struct Curve {
  static constexpr int parameters = 5, columns = 2;

  template <class T>
  static T residual(const T* p, const double* row) {
    return p[0] * exp(-p[1] * row[0]) * sin(p[2] * row[0] + p[3]) + p[4] - row[1];
  }
};

struct Network {
  static constexpr int parameters = 337, columns = 3;

  template <class T>
  static T residual(const T* p, const double* row) {
    T first[16];
    for (int i = 0; i < 16; ++i)
      first[i] = tanh(p[2 * i] * row[0] + p[2 * i + 1] * row[1] + p[32 + i]);
    T out = p[336] - row[2];
    for (int i = 0; i < 16; ++i) {
      T sum = p[304 + i];
      for (int j = 0; j < 16; ++j) sum += p[48 + 16 * i + j] * first[j];
      out += p[320 + i] * tanh(sum);
    }
    return out;
  }
};

template <class Model, int Points>
struct Block {
  const double* rows;

  template <class T>
  bool operator()(const T* p, T* residuals) const {
    for (int i = 0; i < Points; ++i) residuals[i] = Model::residual(p, rows + i * Model::columns);
    return true;
  }
};

struct StopAt : ceres::IterationCallback {
  double enough = 0;

  ceres::CallbackReturnType operator()(const ceres::IterationSummary& summary) override {
    return summary.cost <= enough ? ceres::SOLVER_TERMINATE_SUCCESSFULLY : ceres::SOLVER_CONTINUE;
  }
};

template <class Model, int Points>
double fit(const std::vector<double>& rows, double* p, double enough, bool by_qr) {
  ceres::Problem problem;
  for (std::size_t at = 0; at < rows.size(); at += Points * Model::columns) {
    using Own = Block<Model, Points>;
    problem.AddResidualBlock(
        new ceres::AutoDiffCostFunction<Own, Points, Model::parameters>(new Own{&rows[at]}),
        nullptr, p);
  }
  StopAt stop;
  stop.enough = enough;
  ceres::Solver::Options options;
  options.linear_solver_type = by_qr ? ceres::DENSE_QR : ceres::DENSE_NORMAL_CHOLESKY;
  options.max_num_iterations = 1000, options.function_tolerance = 0;
  options.logging_type = ceres::SILENT;
  options.callbacks = {&stop};
  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);
  return summary.final_cost;
}

template <class Model>
double fit(const std::vector<double>& rows, double* p, double enough, int form) {
  return (form < 2 ? fit<Model, 1> : fit<Model, 50>)(rows, p, enough, form % 2 == 1);
}

}  // namespace

double bench::ceres_curve(const std::vector<double>& rows, std::vector<double> start, double enough,
                          int form) {
  return fit<Curve>(rows, start.data(), enough, form);
}

double bench::ceres_network(const std::vector<double>& rows, std::vector<double> start,
                            double enough, int form) {
  return fit<Network>(rows, start.data(), enough, form);
}
