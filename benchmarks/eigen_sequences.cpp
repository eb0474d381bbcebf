// `rollout` and `record-neural` on Eigen, with backpropagation through time by hand.
#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <fusegrad/backends/cpu/lanes/float_mode.hpp>
#include <memory>
#include <vector>

#include "contender.hpp"
#include "drive.hpp"
#include "eigen_layer.hpp"
#include "numbers.hpp"

namespace {

using bench::EigenLayer;
using bench::Fixed;

template <class Work>
bench::Form form_of() {
  const auto work = std::make_shared<Work>();
  const auto run = [=](int calls) {
    const fg::detail::KernelFloatMode flush_subnormals;
    while (calls-- > 0) work->run(), bench::touch(work.get());
  };
  return {"eigen", run, false, [=] { return work->digest(); }};
}

struct Consumption {
  EigenLayer<float, 3, 32> in;
  std::array<EigenLayer<float, 32, 32>, 3> hidden;
  EigenLayer<float, 32, 1> out;
};

// The equations of examples/planner.hpp. A tile of rollouts goes forward and back in the cache.
template <int Tile, int Order>
class Rollouts {
 public:
  Rollouts() {
    bench::Numbers numbers;
    for (Consumption& net : nets_) {
      numbers.fill_layer(net.in);
      for (auto& layer : net.hidden) numbers.fill_layer(layer);
      numbers.fill_layer(net.out);
      net.out.bias[0] = 1;
    }
    starts_ = bench::epidemic_starts(batch, numbers);
  }

  void run() {
    gradients_ = {}, loss_ = 0;
    for (std::size_t at = 0; at < starts_.size(); at += 3 * Tile) {
      const Shares shortfalls = forward(Eigen::Map<const Fixed<float, 3, Tile>>(&starts_[at]));
      Shares adjoint = Shares::Zero();
      for (int t = periods; t-- > 0;) backward(tape_[t], shortfalls, adjoint);
    }
  }

  double digest() const {
    double total = 0;
    for (const Consumption& net : gradients_) {
      total += net.in.magnitude() + net.out.magnitude();
      for (const auto& layer : net.hidden) total += layer.magnitude();
    }
    return total;
  }

 private:
  static constexpr int periods = 150, batch = 2048;
  static constexpr float least = 1e-3F;
  using Row = Eigen::Array<float, 1, Tile>;
  using Shares = Eigen::Array<float, 3, Tile, Eigen::RowMajor>;
  using Hidden = Fixed<float, 32, Tile, Order>;

  struct Period {
    Shares shares, wishes, utilities;
    Hidden h[3][4];
    float discount = 0;
  };

  // The squares of the hours that a unit of consumption takes.
  static float effort(int group) { return group == 1 ? 1 / 0.64F : 1; }

  Shares forward(Shares x) {
    Shares shortfalls = Shares::Zero();
    float discount = 1;
    for (Period& now : tape_) {
      now.shares = x, now.discount = discount;
      for (int g = 0; g < 3; ++g) {
        const Consumption& net = nets_[g];
        Hidden* const h = now.h[g];
        for (int l = 0; l < 4; ++l) {
          h[l].colwise() = l == 0 ? net.in.bias : net.hidden[l - 1].bias;
          if (l == 0) h[l] += net.in.weight.lazyProduct(x.matrix());
          if (l > 0) h[l].noalias() += net.hidden[l - 1].weight * h[l - 1];
          h[l] = h[l].array().tanh();
        }
        now.wishes.row(g) = (net.out.weight * h[3]).array() + net.out.bias[0];
        const Row c = now.wishes.row(g).max(least);
        now.utilities.row(g) = c.log() - 0.5F * effort(g) * c.square() + 5;
      }
      const Shares c = now.wishes.max(least);
      const Row infections = (0.225F * c.row(0) * c.row(1) + 0.39F) * x.row(0) * x.row(1);
      loss_ -= discount * ((x * now.utilities).sum() - 5 * Tile);
      shortfalls += (least - now.wishes).max(1e-6F);
      x.row(2) += 0.387F * x.row(1);
      x.row(1) = 0.611F * x.row(1) + infections;
      x.row(0) -= infections;
      discount *= 0.9992F;
    }
    loss_ += shortfalls.square().sum();
    return shortfalls;
  }

  void backward(const Period& now, const Shares& shortfalls, Shares& adjoint) {
    const Shares &x = now.shares, c = now.wishes.max(least);
    const float by_flow = -now.discount / batch;
    const Row by_infections = adjoint.row(1) - adjoint.row(0);
    const Row by_contacts = by_infections * (0.225F * c.row(0) * c.row(1) + 0.39F);
    const Row by_rate = by_infections * 0.225F * x.row(0) * x.row(1);
    adjoint.row(0) += by_contacts * x.row(1);
    adjoint.row(1) = 0.611F * adjoint.row(1) + 0.387F * adjoint.row(2) + by_contacts * x.row(0);
    adjoint += by_flow * now.utilities;
    for (int g = 0; g < 3; ++g) {
      Row by_c = by_flow * x.row(g) * (c.row(g).inverse() - effort(g) * c.row(g));
      if (g < 2) by_c += by_rate * c.row(1 - g);
      const auto z = now.wishes.row(g);
      const Row by_z = (z > least).select(by_c, 0) -
                       (least - z > 1e-6F).select(shortfalls.row(g) * (2.F / batch), 0);
      const Hidden* const h = now.h[g];
      gradients_[g].out.add(h[3], by_z.matrix());
      Hidden d = nets_[g].out.weight.transpose().lazyProduct(by_z.matrix()), inner;
      for (int l = 3; l >= 0; --l) {
        inner = d.array() * (1 - h[l].array().square());
        if (l == 0) break;
        gradients_[g].hidden[l - 1].add(h[l - 1], inner);
        d.noalias() = nets_[g].hidden[l - 1].weight.transpose() * inner;
      }
      gradients_[g].in.add(x.matrix(), inner);
      adjoint.matrix().noalias() += nets_[g].in.weight.transpose() * inner;
    }
  }

  std::array<Consumption, 3> nets_, gradients_;
  std::vector<float> starts_;
  std::vector<Period> tape_ = std::vector<Period>(periods);
  float loss_ = 0;
};

// The weight gradients wait for a block of steps, and are then matrix products.
class NeuralRecord {
 public:
  NeuralRecord() {
    bench::Numbers numbers;
    numbers.fill(linear_, 1 / std::sqrt(5.0)), numbers.fill(output_, 1 / std::sqrt(5.0));
    numbers.fill_layer(a_), numbers.fill_layer(b_), numbers.fill_layer(c_);
    rows_ = numbers.take<double>(2 * steps);
  }

  void run() {
    forward();
    by_linear_.setZero(), by_output_.setZero(), by_a_ = {}, by_b_ = {}, by_c_ = {};
    const Fixed<double, 4, 16> back_a = a_.weight.leftCols<4>().transpose();
    const Fixed<double, 16, 16> back_b = b_.weight.transpose();
    const Fixed<double, 16, 4> back_c = 0.1 * c_.weight.transpose();
    Fixed<double, 4, 1> adjoint = Fixed<double, 4, 1>::Zero();
    for (int end = steps; end > 0; end -= block) {
      const int first = std::max(end - block, 0), count = end - first;
      for (int i = count; i-- > 0;) {
        by_x_.col(i) = adjoint;
        by_h2_.col(i) =
            back_c.lazyProduct(adjoint).array() * (1 - h2_.col(first + i).array().square());
        by_h1_.col(i) =
            back_b.lazyProduct(by_h2_.col(i)).array() * (1 - h1_.col(first + i).array().square());
        adjoint = linear_.leftCols<4>().transpose().lazyProduct(by_x_.col(i)) +
                  back_a.lazyProduct(by_h1_.col(i)) +
                  errors_[first + i] * output_.head<4>().transpose();
      }
      const auto z = z_.middleCols(first, count);
      by_linear_.noalias() += by_x_.leftCols(count) * z.transpose();
      by_output_.noalias() += errors_.segment(first, count) * z.transpose();
      by_a_.add(z, by_h1_.leftCols(count));
      by_b_.add(h1_.middleCols(first, count), by_h2_.leftCols(count));
      by_c_.add(h2_.middleCols(first, count), 0.1 * by_x_.leftCols(count));
    }
  }

  double digest() const {
    return bench::magnitude(by_linear_, by_output_) + by_a_.magnitude() + by_b_.magnitude() +
           by_c_.magnitude();
  }

 private:
  static constexpr int steps = bench::drive::neural_steps, block = 64;

  void forward() {
    Fixed<double, 5, 1> z = Fixed<double, 5, 1>::Zero();
    loss_ = 0;
    for (int t = 0; t < steps; ++t) {
      z[4] = rows_[2 * t];
      z_.col(t) = z;
      const double error = output_.dot(z) - rows_[2 * t + 1];
      loss_ += error * error, errors_[t] = 2 * error / steps;
      h1_.col(t) = a_(z).array().tanh();
      h2_.col(t) = b_(h1_.col(t)).array().tanh();
      z.head<4>() = (linear_.lazyProduct(z) + 0.1 * c_(h2_.col(t))).eval();
    }
  }

  Fixed<double, 4, 5> linear_, by_linear_;
  Fixed<double, 1, 5> output_, by_output_;
  EigenLayer<double, 5, 16> a_, by_a_;
  EigenLayer<double, 16, 16> b_, by_b_;
  EigenLayer<double, 16, 4> c_, by_c_;
  std::vector<double> rows_;
  Fixed<double, 5, Eigen::Dynamic> z_{5, steps};
  Fixed<double, 16, Eigen::Dynamic> h1_{16, steps}, h2_{16, steps};
  Eigen::RowVectorXd errors_{steps};
  Fixed<double, 4, block> by_x_;
  Fixed<double, 16, block> by_h1_, by_h2_;
  double loss_ = 0;
};

}  // namespace

void bench::add_eigen_sequences(const std::string& workload, Forms& forms) {
  using Eigen::ColMajor, Eigen::RowMajor;
  if (workload == "rollout") {
    forms.insert(forms.end(), {form_of<Rollouts<32, RowMajor>>(), form_of<Rollouts<64, RowMajor>>(),
                               form_of<Rollouts<64, ColMajor>>()});
  }
  if (workload == "record-neural") forms.push_back(form_of<NeuralRecord>());
}
