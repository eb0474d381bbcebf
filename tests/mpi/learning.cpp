// Reinforcement learning on several ranks has the bits of one process.
#include <fusegrad/mpi.hpp>

#include "../support/tasks.hpp"

using tasks::numbers_of;

namespace {

const fg::Mpi& mpi() {
  static const fg::Mpi world;
  return world;
}

template <class Run>
void check_like_one_process(const Run& start, int steps) {
  Run alone = start, shared = start, resumed = start;
  alone.learn(2 * steps);
  shared.learn(mpi(), steps);
  resumed = shared;
  fg::broadcast(mpi(), resumed);  // as a file of rank 0's would
  resumed.learn(steps);
  shared.learn(mpi(), steps);
  CHECK(numbers_of(shared) == numbers_of(alone));
  CHECK(numbers_of(resumed) == numbers_of(alone));
}

}  // namespace

TEST_CASE("learners") {
  check_like_one_process(
      fg::Ppo(tasks::Point{}, {.copies = 100, .steps = 9, .epochs = 2, .batch = 450}), 1800);
  check_like_one_process(fg::Ppo(tasks::BoxedPoint{}, {.copies = 5, .steps = 13, .epochs = 2}),
                         200);
  check_like_one_process(fg::Shac(tasks::Point{}, {.copies = 200, .horizon = 7}), 3000);
}

TEST_CASE("a failure reaches all ranks") {
  fg::Ppo run(tasks::BoxedPoint{.fails_at = 3}, {.copies = 1});
  CHECK_FAILS(run.learn(mpi(), 100), "copy 0 of the task failed at step ");
  CHECK_FAILS(run.learn(mpi().with(fg::Split::shards), 100), "takes no fg::Split::shards");
}

TEST_CASE("every rank gets every sample's outputs") {
  for (const fg::Split split : {fg::Split::same_bits, fg::Split::all_reduce, fg::Split::shards}) {
    std::vector<float> x(1001), squares(x.size());
    std::iota(x.begin(), x.end(), 0.0F);
    fg::value(
        mpi().with(split), [](auto own) { return std::pair(own, own * own); }, fg::rows<1>(x),
        fg::into(fg::rows<1>(squares)));
    for (const float own : x) CHECK(squares[static_cast<std::size_t>(own)] == own * own);
  }
}
