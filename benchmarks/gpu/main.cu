// Times the workloads on a GPU beside the cuBLAS baseline, after checking that all give one loss.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <fusegrad/cuda.hpp>
#include <memory>
#include <string>
#include <vector>

#include "../../examples/planner.hpp"
#include "../../examples/support/command_line.hpp"
#include "../models.hpp"
#include "../timing.hpp"
#include "baseline.hpp"

namespace {

using bench::GpuProblem;
using bench::GpuRun;

std::vector<float> random_values(std::size_t count, fg::Rng& rng) {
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

// A step as it is, and as the replay of a CUDA graph.
using Runs = std::array<GpuRun, 2>;

Runs repeated(const fg::Cuda& gpu, auto step) {
  const auto own = std::make_shared<decltype(step)>(step);  // A graph needs its memory to stay.
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  cudaStreamBeginCapture(gpu.stream(), cudaStreamCaptureModeGlobal);
  const auto loss = std::make_shared<fg::Device<float>>((*own)());
  cudaStreamEndCapture(gpu.stream(), &graph);
  if (cudaGraphInstantiate(&instance, graph) != cudaSuccess)
    throw std::runtime_error("a step could not be captured");
  cudaGraphDestroy(graph);
  const std::shared_ptr<CUgraphExec_st> replay(instance, cudaGraphExecDestroy);
  return {[step](int steps) mutable -> float {
            while (--steps > 0) step();
            return step();
          },
          [&gpu, own, loss, replay](int steps) -> float {
            while (steps-- > 0) cudaGraphLaunch(replay.get(), gpu.stream());
            return *loss;
          }};
}

// Those in float, and those in bfloat16. make(policy) gives a step.
using Contenders = std::array<Runs, 2>;

Contenders in_both_precisions(const fg::Cuda& gpu, auto make) {
  const auto rounded = std::make_shared<const fg::Bfloat16<fg::Cuda>>(gpu);
  return {repeated(gpu, make(&gpu)), repeated(gpu, make(rounded))};
}

// These fill in the problem, for the baseline. Out is 0 for a model that reconstructs its input.
template <class Model, int In, int Out>
Contenders training(const fg::Cuda& gpu, GpuProblem& problem, fg::Rng& rng) {
  problem.inputs = random_values(problem.batch * In, rng);
  problem.targets = random_values(problem.batch * Out, rng);
  const auto start = random_model<Model>(gpu, problem, rng);
  const auto on = [&](auto loss, auto... data) {
    return in_both_precisions(gpu, [&](auto policy) {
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

Contenders rollout(const fg::Cuda& gpu, GpuProblem& problem, fg::Rng& rng) {
  std::vector<fg::Vec<3>> starts(problem.batch);
  draw_starts(starts, rng);
  for (const auto& start : starts)
    problem.inputs.insert(problem.inputs.end(), start.begin(), start.end());
  const auto planner = random_model<Planner>(gpu, problem, rng);
  const auto x = fg::to_device(gpu, fg::rows<3>(starts));
  return in_both_precisions(gpu, [&](auto policy) {
    return [policy, planner, gradient = planner, x]() mutable {
      return fg::value_and_grad_into(*policy, gradient, planner_loss, planner, x, periods);
    };
  });
}

struct Workload {
  const char* name;
  Contenders (*make)(const fg::Cuda&, GpuProblem&, fg::Rng&);
};

constexpr Workload workloads[] = {{"tiny", training<Tiny, 4, 4>},
                                  {"control", training<Control, 4, 1>},
                                  {"autoencoder", training<Autoencoder, 54, 0>},
                                  {"wide", training<Wide, 32, 8>},
                                  {"rollout", rollout}};

void measure(const Workload& workload, std::size_t batch) {
  const fg::Cuda gpu{0};
  fg::Rng rng{1};
  GpuProblem problem{workload.name, batch, {}, {}, {}};
  const Contenders ours = workload.make(gpu, problem, rng);
  const GpuRun baseline = bench::cublas_baseline(problem);
  const float expected = baseline(2);
  bench::Forms forms;
  const auto add = [&](const char* name, const GpuRun& run) {
    forms.push_back({name, [&run](int steps) {
                       if (steps > 0) run(steps);
                     }});
  };
  for (const bool rounds : {false, true}) {
    for (const GpuRun& run : ours[rounds ? 1 : 0]) {
      const float loss = run(2);
      if (!(std::fabs(loss - expected) <= (rounds ? 2e-2 : 1e-3) * std::fabs(expected))) {
        throw std::runtime_error(problem.workload + ": the second loss is " + std::to_string(loss) +
                                 ", but the baseline's is " + std::to_string(expected));
      }
      add(rounds ? "bfloat16" : "float", run);
    }
  }
  add("cublas", baseline);
  const auto timings = bench::time_in_turns(forms, 5e5);
  std::printf("%-12s %8zu %12.1f %12.1f %12.1f\n", workload.name, batch, timings[0].median_us,
              timings[1].median_us, timings[2].median_us);
}

void measure_all(demo::CommandLine& line) {
  std::vector<const Workload*> chosen;
  for (const Workload& workload : workloads) {
    if (line.flag(workload.name)) chosen.push_back(&workload);
  }
  line.finish();
  fg::Cuda{0}.synchronize();  // Without a GPU, it fails before the heading.
  std::printf("%-12s %8s %12s %12s %12s\n", "workload", "batch", "float_us", "bfloat16_us",
              "cublas_us");
  for (const Workload& workload : workloads) {
    if (!chosen.empty() && std::count(chosen.begin(), chosen.end(), &workload) == 0) continue;
    for (const std::size_t batch : {256, 1 << 16}) measure(workload, batch);
  }
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(argc, argv, "usage: bench_gpu [tiny] [control] [autoencoder] [wide] [rollout]",
                   measure_all);
}
