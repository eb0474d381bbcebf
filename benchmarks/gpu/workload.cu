// Times BENCH_WORKLOAD on a GPU beside the cuBLAS baseline, after checking that all give one loss.
#include <cmath>
#include <functional>
#include <fusegrad/cuda.hpp>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "../../examples/planner.hpp"
#include "../models.hpp"
#include "baseline.hpp"
#include "rows.hpp"

namespace {

using bench::GpuProblem;
using bench::GpuRun;

[[maybe_unused]] std::vector<float> random_values(std::size_t count, fg::Rng& rng) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(rng.uniform(-1, 1));
  return values;
}

template <class Model>
auto random_model(const fg::Cuda& gpu, GpuProblem& problem, fg::Rng& rng) {
  const auto model = std::make_unique<Model>();
  fg::init(*model, rng);
  fg::for_each_parameter(*model, [&](const std::string& /*key*/, const auto& array) {
    problem.parameters.insert(problem.parameters.end(), array.data(), array.data() + array.size());
  });
  return fg::to_device(gpu, *model);
}

GpuRun launched(auto step) {
  return [step](int steps) mutable -> float {
    while (--steps > 0) step();
    return step();
  };
}

// A CUDA graph of so many steps.
class Graph {
 public:
  Graph(const fg::Cuda& gpu, auto& step, int steps) : stream_(gpu.stream()) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t instance = nullptr;
    cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal);
    try {
      while (steps-- > 0) loss_ = std::make_shared<fg::Device<float>>(step());
    } catch (const fg::Error&) {
      cudaStreamEndCapture(stream_, &graph);  // The other forms need the stream.
      throw;
    }
    if (cudaStreamEndCapture(stream_, &graph) != cudaSuccess ||
        cudaGraphInstantiate(&instance, graph) != cudaSuccess)
      throw std::runtime_error("a step could not be captured");
    cudaGraphDestroy(graph);
    instance_.reset(instance, cudaGraphExecDestroy);
  }

  void replay(int times) const {
    while (times-- > 0) {
      if (cudaGraphLaunch(instance_.get(), stream_) != cudaSuccess)
        throw std::runtime_error("a step could not be replayed");
    }
  }

  float loss() const { return *loss_; }

 private:
  cudaStream_t stream_;
  std::shared_ptr<fg::Device<float>> loss_;
  std::shared_ptr<std::remove_pointer_t<cudaGraphExec_t>> instance_;
};

[[maybe_unused]] constexpr int steps_per_graph = 20;  // as race.py gives JAX

// Steps that do not fill a graph are replayed one by one.
GpuRun replayed(const fg::Cuda& gpu, auto step, int per_graph) {
  const auto own = std::make_shared<decltype(step)>(step);  // A graph needs its memory to stay.
  return
      [own, per_graph, one = Graph(gpu, *own, 1), many = Graph(gpu, *own, per_graph)](int steps) {
        many.replay(steps / per_graph);
        one.replay(steps % per_graph);
        return (steps % per_graph == 0 ? many : one).loss();
      };
}

struct Contender {
  std::string name;
  double tolerance;  // of its loss
  std::function<GpuRun()> start;
  int steps = 1;  // that are timed together
};
using Contenders = std::vector<Contender>;

// make(policy) gives a step, which has its own model.
Contenders in_both_precisions(const fg::Cuda& gpu, int most_steps, auto make) {
  const auto rounded = std::make_shared<const fg::Bfloat16<fg::Cuda>>(gpu);
  Contenders all;
  const auto add = [&](const std::string& precision, double tolerance, auto policy) {
    const auto in_graphs = [&gpu, make, policy](int steps) {
      return [&gpu, make, policy, steps] { return replayed(gpu, make(policy), steps); };
    };
    all.push_back({precision + " launched", tolerance, [=] { return launched(make(policy)); }});
    all.push_back({precision + " replayed", tolerance, in_graphs(1)});
    if (most_steps > 1)
      all.push_back({precision + " replayed-many", tolerance, in_graphs(most_steps), most_steps});
  };
  add("float", 1e-3, &gpu);
  add("bfloat16", 2e-2, rounded);
  return all;
}

// These fill in the problem, for the baseline. Out is 0 for a model that reconstructs its input.
template <class Model, int In, int Out>
Contenders training(const fg::Cuda& gpu, GpuProblem& problem, fg::Rng& rng) {
  problem.inputs = random_values(problem.batch * In, rng);
  problem.targets = random_values(problem.batch * Out, rng);
  const auto start = random_model<Model>(gpu, problem, rng);
  const auto on = [&](auto loss, auto... data) {
    return in_both_precisions(gpu, steps_per_graph, [&gpu, start, loss, data...](auto policy) {
      return [policy, loss, data..., model = start,
              adam = fg::to_device(gpu, fg::Adam<Model>({.lr = 1e-3}))]() mutable {
        return fg::train_step(*policy, loss, model, adam, data...);
      };
    });
  };
  const auto x = fg::to_device(gpu, fg::rows<In>(problem.inputs));
  if constexpr (Out == 0) {
    return on(reconstruction, x);
  } else {
    return on(regression, x, fg::to_device(gpu, fg::rows<Out>(problem.targets)));
  }
}

template <class Model>
Contenders planning(const fg::Cuda& gpu, GpuProblem& problem, fg::Rng& rng) {
  std::vector<fg::Vec<3>> starts(problem.batch);
  draw_starts(starts, rng);
  for (const auto& start : starts)
    problem.inputs.insert(problem.inputs.end(), start.begin(), start.end());
  const auto planner = random_model<Model>(gpu, problem, rng);
  const auto x = fg::to_device(gpu, fg::rows<3>(starts));
  return in_both_precisions(gpu, 1, [planner, x](auto policy) {
    return [policy, planner, gradient = planner, x]() mutable {
      return fg::value_and_grad_into(*policy, gradient, planner_loss, planner, x, periods);
    };
  });
}

}  // namespace

// Templates, so that only the chosen one is compiled.
namespace workloads {
Contenders tiny(auto&... all) { return training<Tiny, 4, 4>(all...); }
Contenders control(auto&... all) { return training<Control, 4, 1>(all...); }
Contenders autoencoder(auto&... all) { return training<Autoencoder, 54, 0>(all...); }
Contenders wide(auto&... all) { return training<Wide, 32, 8>(all...); }
Contenders rollout(auto&... all) { return planning<Planner>(all...); }
}  // namespace workloads

namespace {

void measure(bench::GpuRows& rows, std::size_t batch) {
  const fg::Cuda gpu{0};
  fg::Rng rng{1};
  GpuProblem problem{BENCH_NAME, batch, {}, {}, {}};
  Contenders contenders = workloads::BENCH_WORKLOAD(gpu, problem, rng);
#if defined(BENCH_CUBLAS)
  contenders.insert(contenders.begin(),
                    {"float cublas", 0, [&] { return bench::cublas_baseline(problem); }});
#endif
  std::optional<float> expected;  // the first contender's
  bench::Forms forms;
  for (const Contender& contender : contenders) {
    rows.attempt(contender.name + " at " + std::to_string(batch), [&] {
      const GpuRun run = contender.start();
      const float loss = run(2);
      if (!expected) expected = loss;
      if (!(std::fabs(loss - *expected) <= contender.tolerance * std::fabs(*expected))) {
        throw std::runtime_error("the second loss, " + std::to_string(loss) + ", differs from " +
                                 std::to_string(*expected));
      }
      bench::Form form{contender.name, [run, steps = contender.steps](int calls) {
                         if (calls > 0) run(calls * steps);
                       }};
      form.repeats = contender.steps;
      forms.push_back(form);
    });
  }
  rows.time(batch, forms);
}

void measure_all(demo::CommandLine& line) {
  bench::GpuRows rows(BENCH_NAME, line);
  std::vector<int> batches = line.integers("--batches");
  line.finish();
  if (batches.empty()) batches = {256, 1 << 16};
  fg::Cuda{0}.synchronize();  // Opening the GPU keeps no one waiting.
  for (const int batch : batches)
    rows.attempt_alone("the batch of " + std::to_string(batch), [&] { measure(rows, batch); });
  rows.finish();
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(argc, argv, "usage: bench_gpu_" BENCH_NAME " [--batches 256,65536] [--wait]",
                   measure_all);
}
