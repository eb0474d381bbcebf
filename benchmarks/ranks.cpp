// Times workloads on one rank and on two, in turns, and the messages that the two exchange. It runs
// as a job of two ranks: ranks [--json].
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <fusegrad/mpi.hpp>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "../examples/planner.hpp"
#include "models.hpp"

namespace {

std::size_t last_message_bytes = 0;

}  // namespace

// Through MPI's profiling interface. The second of two ranks sends one set of sums this way.
// NOLINTNEXTLINE(readability-*): MPI's name
extern "C" int MPI_Allgatherv(const void* from, int count, MPI_Datatype type, void* to,
                              const int* counts, const int* offsets, MPI_Datatype same,
                              MPI_Comm ranks) {
  if (type == MPI_UINT64_T) last_message_bytes = 8 * static_cast<std::size_t>(counts[1]);
  return PMPI_Allgatherv(from, count, type, to, counts, offsets, same, ranks);
}

namespace {

using Work = std::function<void()>;
constexpr int rounds = 15;

// A rank that spun here would slow the one at work, wherever the two share a core.
void sleep_until_all_arrive() {
  MPI_Request arrival = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &arrival);
  for (int done = 0; MPI_Test(&arrival, &done, MPI_STATUS_IGNORE), done == 0;)
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
}

// Median microseconds of each. Every turn has an untimed lead-in of its own length.
std::vector<double> time_in_turns(const std::vector<Work>& forms, int calls) {
  std::vector<std::vector<double>> samples(forms.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < forms.size(); ++i) {
      for (int call = 0; call < calls; ++call) forms[i]();
      const double start = MPI_Wtime();
      for (int call = 0; call < calls; ++call) forms[i]();
      samples[i].push_back(1e6 * (MPI_Wtime() - start) / calls);
      sleep_until_all_arrive();
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& times : samples) {
    std::sort(times.begin(), times.end());
    medians.push_back(times[rounds / 2]);
  }
  return medians;
}

struct Bench {
  fg::Mpi mpi;
  bool json = false;

  // run(policy) is timed without MPI, and with each Split of the whole batch.
  void compare(const char* workload, int calls, auto run) const {
    const fg::Threads one{1};
    const auto alone = [&] {
      if (mpi.rank() == 0) run(one);
    };
    const std::vector<double> us = time_in_turns(
        {alone, [&] { run(mpi); }, [&] { run(mpi.with(fg::Split::all_reduce)); }}, calls);
    const char* names[] = {"fusegrad-1-rank", "fusegrad-2-ranks", "2-ranks-all-reduce"};
    const std::size_t bytes = last_message_bytes;
    for (std::size_t i = 0; i < us.size() && mpi.rank() == 0; ++i) {
      std::printf(
          json
              ? R"({"workload": "%s", "contender": "%s", "us": %.6g, "speedup": %.3g, "message_bytes": %zu})"
                "\n"
              : "%-12s %-19s %12.3f %8.2f %14zu\n",
          workload, names[i], us[i], us[0] / us[i], i == 0 ? 0 : bytes);
    }
  }

  template <class Model, int... Widths>
  void compare_gradients(const char* workload, auto loss, std::size_t batch, int calls) const {
    fg::Rng rng{1};
    const auto model = std::make_unique<Model>(), gradient = std::make_unique<Model>();
    fg::init(*model, rng);
    const std::tuple data{random_rows<Widths>(batch, rng)...};
    compare(workload, calls, [&](const auto& where) {
      std::apply(
          [&](const auto&... rows) {
            fg::value_and_grad_into(where, *gradient, loss, *model, rows...);
          },
          data);
    });
  }

  void time_messages() const {
    for (const int bytes : {88, 1 << 14, 1 << 20}) {
      std::vector<char> own(bytes), all(2 * own.size());
      const auto exchange = [&] {
        MPI_Allgather(own.data(), bytes, MPI_BYTE, all.data(), bytes, MPI_BYTE, MPI_COMM_WORLD);
      };
      const double us = time_in_turns({exchange}, 100)[0];
      if (mpi.rank() != 0) continue;
      std::printf(json ? R"({"workload": "%s", "us": %.6g, "message_bytes": %d})"
                         "\n"
                       : "%-32s %12.3f %23d\n",
                  "exchange", us, bytes);
    }
  }
};

}  // namespace

int main(int argc, char** argv) {
  const Bench bench{{argc, argv}, argc > 1 && std::string(argv[1]) == "--json"};
  if (bench.mpi.size() != 2) return std::fputs("this benchmark needs two ranks\n", stderr), 2;
  if (bench.mpi.rank() == 0 && !bench.json)
    std::printf("%-12s %-19s %12s %8s %14s\n", "gradient of", "contender", "median us", "speedup",
                "message bytes");

  fg::Rng rng{1};
  const auto planner = fg::init<Planner>(rng);
  std::vector<fg::Vec<3>> starts(2048);
  draw_starts(starts, rng);
  bench.compare("rollout", 1, [&](const auto& where) {
    fg::value_and_grad(where, planner_loss, planner, fg::rows<3>(starts), periods);
  });
  bench.compare_gradients<Tiny, 4, 4>("tiny", regression, 4096, 200);
  bench.compare_gradients<Control, 4, 1>("control", regression, 256, 600);
  bench.compare_gradients<Wide, 32, 8>("wide", regression, 256, 40);
  bench.time_messages();
}
