// fg::Gpus, on 2 and 4 pretend devices or on all real ones. Values are compared with the
// processor's.
#if defined(FG_CUDA_SHIM)
#include "support/nccl_shim.hpp"
#endif

#include <fusegrad/nccl.hpp>

#include "support/check.hpp"
#include "support/files.hpp"

using test::flat;
using test::largest_error;

namespace {

std::vector<std::vector<int>> device_lists() {
#if defined(FG_CUDA_SHIM)
  shim::machine.devices = 6;
  return {{1, 0}, {5, 2, 0, 3}};
#else
  std::vector<int> all;
  for (int device = 0; fg::Cuda::available(device); ++device) all.insert(all.begin(), device);
  return {all};
#endif
}

struct Gated {
  fg::Linear<3, 3> layer;
  fg::Param<3> gate;
  fg::Buffer<3> shift;

  constexpr auto operator()(auto x) const { return tanh(layer(x)) * gate + shift; }
};

struct Net {
  std::array<std::array<Gated, 1>, 2> encoder;
  fg::Param<1, double> gain;
};

constexpr auto loss = [](const Net& net, auto x, auto noise) {
  const auto step = [&](auto s, auto) { return net.encoder[0][0](s) + 0.1 * fg::normal<3>(noise); };
  return fg::mse(net.encoder[1][0](fg::scan(2, x, step)) * fg::cast<float>(net.gain), x);
};

struct Problem {
  fg::Rng rng{7};
  Net net;
  std::vector<float> data = test::random_values(70 * 3, rng);

  Problem() {
    test::randomise(net, rng);
    net.encoder[1][0].shift = {1, 2, 3};
  }
};

template <class Model>
bool all_equal(const fg::Replicated<Model>& model) {
  for (std::size_t i = 1; i < model.replicas(); ++i) {
    if (flat(fg::to_host(model[i])) != flat(fg::to_host(model[0]))) return false;
  }
  return true;
}

}  // namespace

TEST_CASE_FIXTURE(Problem, "the GPUs' shares give the processor's mean, with its noise") {
  for (const auto& devices : device_lists()) {
    const fg::Gpus gpus(devices);
    CHECK(gpus[0].device() == devices[0]);
    const auto model = fg::to_device(gpus, net);
    const auto x = fg::to_device(gpus, fg::rows<3>(data));
    // With one sample, all GPUs but one have none.
    for (const std::vector<int>& chosen :
         {std::vector{4}, std::vector<int>(67, 5), std::vector{69, 0, 3, 3, 8}}) {
      fg::Rng on_host = rng;
      const auto expected =
          fg::value_and_grad(loss, net, fg::rows<3>(data).select(chosen), on_host);
      const auto [value, gradient] = fg::value_and_grad(gpus, loss, model, x.select(chosen), rng);
      CHECK(float(value) == test::near(expected.value, 1e-5));
      CHECK(largest_error(flat(fg::to_host(gradient)), flat(expected.gradient)) < 1e-5);
      CHECK(all_equal(gradient));
      CHECK(rng == on_host);
    }
  }
}

TEST_CASE_FIXTURE(Problem, "training leaves equal copies, and an ordinary model") {
  for (const auto& devices : device_lists()) {
    const fg::Gpus gpus(devices);
    fg::SGD<Net> sgd({.lr = 0.1, .momentum = 0.9});
    auto model = fg::to_device(gpus, net);
    auto steps = fg::to_device(gpus, sgd);
    const auto x = fg::to_device(gpus, fg::rows<3>(data));
    fg::ExponentialLR decay(sgd, {0.5}), same_decay(steps, {0.5});
    sgd.freeze("encoder.1.0.gate"), steps.freeze("encoder.1.0.gate");
    fg::Rng on_host = rng;
    for (int step = 0; step < 3; ++step) {
      fg::train_step(loss, net, sgd, fg::rows<3>(data), on_host), decay.step(sgd);
      fg::train_step(gpus, loss, model, steps, x, rng), same_decay.step(steps);
    }
    auto expected = fg::value_and_grad(loss, net, fg::rows<3>(data), on_host);
    auto got = fg::value_and_grad(gpus, loss, model, x, rng);
    CHECK(double(fg::clip_grad_norm(got.gradient, 0.1)) ==
          test::near(fg::clip_grad_norm(expected.gradient, 0.1), 1e-5));
    sgd.step(net, expected.gradient), steps.step(model, got.gradient);
    CHECK(all_equal(model));
    const fg::Vec<3> point{1, 2, 3};
    CHECK(largest_error(flat(fg::to_host(model).encoder[1][0](point)),
                        flat(net.encoder[1][0](point))) < 1e-5);

    const test::Folder folder;
    fg::save(folder / "run", std::tie(model, steps));
    auto other = fg::to_device(gpus, Net{});
    auto other_steps = fg::to_device(gpus, fg::SGD<Net>{});
    fg::load(folder / "run", std::tie(other, other_steps));
    CHECK(other_steps.lr() == sgd.lr());
    fg::train_step(gpus, loss, model, steps, x, on_host);
    fg::train_step(gpus, loss, other, other_steps, x, rng);
    CHECK(flat(fg::to_host(other[gpus.size() - 1])) == flat(fg::to_host(model)));
    fg::save(folder / "gain", fg::Param<1, double>{5});
    fg::load(folder / "gain", other.part(&Net::gain));
    CHECK(fg::to_host(other[gpus.size() - 1]).gain[0] == 5);
    fg::load(folder / "run", net, {.prefix = "0"});
    CHECK(net.encoder[1][0].shift[2] == 3);
  }
}

TEST_CASE("what one GPU refuses stops the update on all, of tied models too") {
  const auto lookup = [](const auto& both, auto row) {
    const auto& [table, gain] = both;
    return table(row[0]) * sqrt(row[1]) + gain;
  };
  for (const auto& devices : device_lists()) {
    const fg::Gpus gpus(devices);
    auto table = fg::to_device(gpus, fg::Embedding<2, 1>{});
    auto gain = fg::to_device(gpus, fg::Param<1>{});
    auto table_steps = fg::to_device(gpus, fg::SGD<fg::Embedding<2, 1>>({.lr = 1}));
    auto gain_steps = fg::to_device(gpus, fg::SGD<fg::Param<1>>({.lr = 1}));
    const auto step = [&](float last_index, float last_value) -> float {
      const std::vector<float> rows{0, 4, 0, 4, 0, 4, last_index, last_value};
      return fg::train_step(gpus, lookup, std::tie(table, gain), std::tie(table_steps, gain_steps),
                            fg::to_device(gpus, fg::rows<2>(rows)));
    };
    CHECK_FAILS(step(7, 4), "index 7 is out of range");
    CHECK_FAILS(step(1, -1), "not finite");
    table_steps.options.skip_non_finite = true;
    CHECK(std::isnan(step(1, -1)));
    step(1, 16);
    CHECK(flat(fg::to_host(std::tie(table, gain))) == std::vector<double>{-1.5, -1, -1});
    CHECK((all_equal(table) && all_equal(gain)));
    CHECK(gain_steps.steps() == 1);

    auto slow = fg::to_device(gpus, fg::Param<1>{});
    fg::polyak(slow, gain, 0.25);
    fg::accumulate(slow, gain, 2);
    fg::clip_grad_value(slow, 2);
    CHECK(float(fg::value(
              gpus, [](const auto& p, auto x) { return p * x; }, slow, fg::Vec<1>{3})) == -6);
    fg::zero_grad(slow);
    CHECK(fg::to_host(slow[gpus.size() - 1])[0] == 0);
  }
}

TEST_CASE("several GPUs multiply on their tensor cores") {
  const fg::Gpus gpus(device_lists()[0]);
  fg::Linear<32, 32> layer;
  layer.weight(0, 0) = 1;
  const auto x = fg::to_device(gpus, fg::rows<32>(std::vector(32 * 8, 1 + 0x1p-10F)));
  const auto total = [](const auto& model, auto in) { return sum(model(in)); };
  CHECK(fg::to_host(fg::value(fg::Bfloat16{gpus}, total, fg::to_device(gpus, layer), x)) ==
        (fg::detail::has_tensor_cores() ? 1 : 1 + 0x1p-10F));
}

TEST_CASE("a bad list of devices is refused") {
  CHECK_FAILS(fg::Gpus({0, 0}), "device 0 twice");
  CHECK_FAILS(fg::Gpus({0, 99}), "no GPU number 99");
  CHECK_FAILS(fg::Gpus(std::vector<int>{}), "at least one");
}

#if defined(FG_CUDA_SHIM)
TEST_CASE_FIXTURE(Problem, "a step never waits, and a failure of NCCL changes nothing") {
  const fg::Gpus gpus(device_lists()[1]), pair{0, 1};
  auto model = fg::to_device(gpus, net);
  auto steps = fg::to_device(gpus, fg::SGD<Net>{});
  const auto x = fg::to_device(gpus, fg::rows<3>(data));
  CHECK_FAILS(fg::train_step(pair, loss, model, steps, x, rng),
              "runs on 2 GPUs, but an argument has copies on 4");

  const shim::Machine before = shim::machine;
  const long groups = shim::nccl.groups;
  fg::train_step(gpus, loss, model, steps, x, rng);
  CHECK(shim::machine.waits == before.waits);
  CHECK(shim::machine.launches == before.launches + 4 * 4L);
  CHECK(shim::nccl.groups == groups + 1);

  const auto trained = flat(fg::to_host(model));
  shim::nccl = {.next_call = ncclSystemError};
  CHECK_FAILS(fg::train_step(gpus, loss, model, steps, x, rng), "NCCL failed");
  CHECK(shim::nccl.aborts == 4);
  CHECK(flat(fg::to_host(model)) == trained);
}

TEST_CASE_FIXTURE(Problem, "a collective that fails later is aborted, and no wait hangs") {
  const fg::Gpus gpus{0, 1};
  const auto model = fg::to_device(gpus, net);
  const auto x = fg::to_device(gpus, fg::rows<3>(data));
  shim::nccl = {.next_group = ncclSystemError};
  const auto result = fg::value_and_grad(gpus, loss, model, x, rng);
  CHECK_FAILS(fg::to_host(result.value), "NCCL failed");
  CHECK(shim::nccl.aborts == 2);
  CHECK_FAILS(fg::value_and_grad(gpus, loss, model, x, rng), "Make a new fg::Gpus");
}
#endif
