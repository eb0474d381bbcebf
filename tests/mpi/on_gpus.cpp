// mpi.with(gpu), on any number of ranks. Values are compared with one processor's.
#include <fusegrad/mpi.hpp>

#include "../support/check.hpp"

using test::flat;
using test::largest_error;

namespace {

using Net = fg::Mlp<fg::Tanh, 3, 5, 3>;

constexpr auto loss = [](const Net& net, auto x, auto deviation, auto noise) {
  return fg::mse(net(x + deviation * fg::normal<3>(noise)), x) + 0 * x[where(x[0] > 5, 3, 0)];
};

}  // namespace

TEST_CASE("ranks train on a GPU each") {
  const fg::Mpi mpi;
  const fg::Cuda gpu{fg::Cuda::available(mpi.local_rank()) ? mpi.local_rank() : 0};
  const bool is_last = mpi.rank() == mpi.size() - 1;
  fg::Rng rng{1}, own_seed{1 + mpi.rank()};
  Net net = fg::init<Net>(rng);
  fg::SGD<Net> sgd({.lr = 0.1, .momentum = 0.5});
  std::vector<float> data = test::random_values(3 * 70, rng);
  auto model = fg::to_device(gpu, fg::init<Net>(own_seed));
  auto steps = fg::to_device(gpu, sgd);
  const auto x = fg::to_device(gpu, fg::rows<3>(data));
  if (mpi.size() > 1)
    CHECK_FAILS(fg::train_step(mpi.with(gpu), loss, model, steps, x, 0.1, rng), "fg::broadcast");
  fg::broadcast(mpi, model, steps);

  fg::Rng on_host = rng;
  const float expected = fg::train_step(loss, net, sgd, fg::rows<3>(data), 0.1, on_host);
#if defined(FG_CUDA_SHIM)
  shim::machine.waits = 0;
#endif
  CHECK(float(fg::train_step(mpi.with(gpu), loss, model, steps, x, 0.1, rng)) ==
        test::near(expected, 1e-5));
#if defined(FG_CUDA_SHIM)
  CHECK(shim::machine.waits == 3 + 2);  // however many arrays there are; the conversion has two
#endif
  CHECK(rng == on_host);

  // The first rank has one sample, the last has the rest, and any others have none.
  const auto shards = mpi.with(gpu).with(fg::Split::shards);
  const auto shard = [&] {
    const std::size_t first = mpi.rank() == 0 ? 0 : 1, end = is_last ? 70 : 1;
    return fg::to_device(gpu, fg::rows<3>(data.data() + 3 * first, end - first));
  };
  const auto gradient =
      fg::to_host(fg::value_and_grad(shards, loss, model, shard(), 0.0, rng).gradient);
  CHECK(largest_error(flat(gradient),
                      flat(fg::value_and_grad(loss, net, fg::rows<3>(data), 0.0, rng).gradient)) <
        1e-5);

  data.back() = NAN;
  CHECK_FAILS(fg::train_step(shards, loss, model, steps, shard(), 0.0, rng), "not finite");
  data[3 * 69] = 9;
  CHECK_FAILS(fg::train_step(shards, loss, model, steps, shard(), 0.0, rng),
              "index 3 is out of range");
  CHECK(steps.steps() == 1);
  CHECK(largest_error(flat(fg::to_host(model)), flat(net)) < 1e-5);
}
