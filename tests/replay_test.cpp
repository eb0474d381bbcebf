// Steps that are captured in a CUDA graph, against the processor's, and the state that they
// advance.
#include <optional>

#include "support/captured.hpp"
#include "support/check.hpp"
#include "support/files.hpp"

using test::Captured;
using test::flat;
using test::largest_error;

namespace {

using Net = fg::Mlp<fg::Tanh, 3, 8, 3>;

constexpr auto denoising = [](const Net& net, auto x, auto noise) {
  return fg::mse(net(x + 0.3 * fg::normal<3>(noise)), x);
};

struct Problem {
  fg::Cuda gpu{0};
  fg::Rng rng{7};
  Net net = fg::init<Net>(rng);
  std::vector<float> data = test::random_values(72 * 3, rng);
  fg::Batches batches{72, 24, rng};

  fg::Device<Net> model = fg::to_device(gpu, net);
  fg::Device<fg::Rows<3, float>> x = fg::to_device(gpu, fg::rows<3>(data));
  fg::Device<fg::Batches> sampler = fg::to_device(gpu, batches);
  fg::Device<fg::Rng> noise = fg::to_device(gpu, rng);
};

using Point = fg::Vec<1, double>;
constexpr auto slope = [](auto w, auto by) { return w * by; };

// Steps of lr / 1, lr / 2, ...
struct Harmonic {
  struct Options {
    double lr = 1;
    bool skip_non_finite = true;
  };
  static constexpr int moments = 0;
  static std::array<double, 1> coefficients(const Options& options) { return {options.lr}; }
  __host__ __device__ static void at_step(double* k, std::int64_t step) {
    k[0] /= static_cast<double>(step);
  }
  static constexpr auto update(auto k, auto weight, auto gradient) {
    return std::tuple(weight - k[0] * gradient);
  }
};

}  // namespace

TEST_CASE_FIXTURE(Problem, "replays go on with the counts, the rate, the noise and the shuffling") {
  fg::Adam<Net> adam({.lr = 0.05});
  auto steps = fg::to_device(gpu, adam);
  fg::ExponentialLR schedule(adam, {.gamma = 0.8}), gpu_schedule(steps, {.gamma = 0.8});
  fg::Device<float> loss;
  const Captured step(gpu, [&] {
    loss = fg::train_step(gpu, denoising, model, steps, x.select(sampler.next()), noise);
  });
  CHECK(steps.steps() == 0);
  for (int i = 0; i < 7; ++i) {
    if (i == 2) adam.freeze("0"), steps.freeze("0");
    if (i == 4) adam.unfreeze("0"), steps.unfreeze("0");
    if (i == 5) steps.options.eps = adam.options.eps = 0.1, steps.send_options();
    if (i == 6)
      fg::value_and_grad(gpu, denoising, model, x, rng), --rng.counter;  // It needs more memory.
    step.replay();
    CHECK(float(loss) == test::near(fg::train_step(denoising, net, adam,
                                                   fg::rows<3>(data).select(batches.next()), rng),
                                    1e-5));
    schedule.step(adam), gpu_schedule.step(steps);
  }
  CHECK(largest_error(flat(fg::to_host(model)), flat(net)) < 1e-5);
  CHECK(steps.steps() == 7);
  CHECK(sampler.epoch() == 2);
  CHECK(fg::to_host(noise) == rng);
}

TEST_CASE("a replay that is skipped does not count, for one model or many") {
  const fg::Cuda gpu{0};
  std::vector points(2, fg::to_device(gpu, Point{0}));
  std::vector steps(2, fg::to_device(gpu, fg::Optimizer<Harmonic, Point>{}));
  auto by = fg::to_device(gpu, Point{6});
  const Captured step(gpu, [&] { fg::train_each(gpu, slope, points, steps, by); });
  for (const double gradient : {6.0, test::nan, 6.0, 6.0}) {
    const auto next = fg::to_device(gpu, Point{gradient});
    by = next;  // A copy keeps its memory.
    step.replay();
  }
  CHECK(fg::to_host(points[1])[0] == -6 - 3 - 2);
  CHECK(steps[0].steps() == 3);

  Point on_host;
  fg::Optimizer<Harmonic, Point> same;
  for (int i = 0; i < 3; ++i) fg::train_step(slope, on_host, same, Point{6});
  CHECK(on_host[0] == -11);
}

TEST_CASE_FIXTURE(Problem, "what a replay would repeat or miss cannot be captured") {
  const auto refusal = [&](auto call, const char* part) {
    const std::string said = Captured(gpu, call).refusal;
    CHECK_MESSAGE(test::mentions(said, part), said);
  };
  refusal([&] { fg::value(gpu, denoising, model, x, rng); }, "the same noise");
  refusal([&] { fg::value(gpu, denoising, model, x.select(batches.next()), noise); },
          "the same selected samples");
  refusal([&] { fg::to_host(model); }, "cannot wait");
  refusal([&] { fg::to_device(gpu, net); }, "cannot wait");
  refusal([&] { fg::to_host(gpu, x); }, "cannot wait");
  refusal([&] { gpu.synchronize(); }, "cannot wait");
  refusal([&] { sampler.epoch(); }, "cannot wait");

  auto point = fg::to_device(gpu, Point{0});
  auto changed = fg::to_device(gpu, fg::Optimizer<Harmonic, Point>{});
  refusal([&] { changed.steps(); }, "cannot wait");
  changed.options.lr = 2;
  refusal([&] { changed.step(point, point); }, "send_options()");
}

TEST_CASE("another Cuda waits, and drops its data, beside a capture") {
  const fg::Cuda gpu{0}, other{0};
  const std::vector<float> values{1, 2, 3};
  auto data = std::optional(fg::to_device(other, fg::rows<3>(values)));
  auto point = fg::to_device(gpu, Point{0});
  auto sgd = fg::to_device(gpu, fg::Optimizer<Harmonic, Point>{});
  float fetched = 0;
  const Captured step(gpu, [&] {
    fg::train_step(gpu, slope, point, sgd, Point{6});
    fetched = fg::to_host(other, *data)(0, 2);
    data.reset();
  });
  step.replay();
  CHECK(fetched == 3);
  CHECK(fg::to_host(point)[0] == -6);
}

TEST_CASE_FIXTURE(Problem, "a GPU draws the host's batches, and resumes from its file") {
  std::vector<int> numbers(211);
  for (int i = 0; i < 211; ++i) numbers[i] = i;
  const auto all = fg::to_device(gpu, fg::rows<1>(numbers));
  fg::Batches host(211, 50, rng);
  host.next();
  sampler = fg::to_device(gpu, host);
  CHECK(sampler.per_epoch() == 5);
  const test::Folder folder;
  for (int i = 0; i < 9; ++i) {
    const std::span<const fg::Index> expected = host.next();
    const auto got = fg::to_host(gpu, all.select(sampler.next()));
    CHECK(std::equal(expected.begin(), expected.end(), got.data(), got.data() + got.size()));
    CHECK(sampler.epoch() == host.epoch());
    if (i != 2) continue;  // The short batch is next.
    fg::save(folder / "run", std::tie(sampler, noise));
    sampler = fg::to_device(gpu, batches);
    fg::load(folder / "run", std::tie(sampler, noise));
  }
  CHECK_FAILS(x.select(sampler.next()), "of 211 samples, but the view has 72");
  CHECK_FAILS(all.select(sampler.next()).select({0}), "another selection");
}

TEST_CASE_FIXTURE(Problem, "replays run on through an epoch's end, and lose no sample") {
  for (const std::size_t count : {23, 20, 11, 7}) {
    CAPTURE(count);
    std::vector<int> numbers(count);
    for (std::size_t i = 0; i < count; ++i) numbers[i] = static_cast<int>(i);
    const auto all = fg::to_device(gpu, fg::rows<1>(numbers));
    fg::Batches host(count, 10, rng);
    sampler = fg::to_device(gpu, host);

    auto chosen = all;
    const Captured step(gpu, [&] { chosen = all.select(sampler.next()); });
    std::vector<fg::Index> dealt;
    const auto deal = [&](const auto& batch) {
      const auto got = fg::to_host(gpu, batch);
      dealt.insert(dealt.end(), got.data(), got.data() + got.size());
      return got.size();
    };
    const std::size_t full = std::min<std::size_t>(count, 10);
    for (int i = 0; i < 9; ++i) {
      if (i == 4 || i == 7) {  // Outside the graph, a batch ends with its epoch.
        const std::size_t left = count - dealt.size() % count;
        CHECK(deal(all.select(sampler.next())) == std::min(full, left));
      }
      step.replay();
      CHECK(deal(chosen) == full);
      CHECK(sampler.epoch() == dealt.size() / count);
    }
    fg::Batches resumed = fg::to_host(sampler);
    for (const fg::Index index : resumed.next()) dealt.push_back(index);

    std::vector<fg::Index> expected;
    while (expected.size() < dealt.size()) {
      for (const fg::Index index : host.next()) expected.push_back(index);
    }
    expected.resize(dealt.size());
    CHECK(dealt == expected);
  }
}

#if defined(FG_CUDA_SHIM)

TEST_CASE("a batch of 256 takes 16 multiprocessors, and rows arrive by wide copies") {
  using Wide = fg::Mlp<fg::ReLU, 6, 32, 32, 4>;
  const auto loss = [](const Wide& net, auto in, auto out) { return fg::mse(net(in), out); };
  shim::machine = {.multiprocessors = 132};
  const fg::Cuda gpu{0};
  fg::Rng rng{1};
  const Wide net = fg::init<Wide>(rng);
  const auto x = fg::rows<6>(test::random_values(256 * 6, rng));
  const auto y = fg::rows<4>(test::random_values(256 * 4, rng));
  const auto model = fg::to_device(gpu, net);
  const auto gx = fg::to_device(gpu, x);
  const auto gy = fg::to_device(gpu, y);
  shim::narrow_copies = shim::tensor_products = 0;
  CHECK(fg::to_host(fg::value(gpu, loss, model, gx, gy)) == test::near(fg::value(loss, net, x, y)));
  CHECK(shim::machine.blocks == 16);
  CHECK(shim::narrow_copies == 16 * 4);  // the last bias, which is not aligned

  const auto rounded = fg::value_and_grad(fg::Bfloat16{gpu}, loss, model, gx, gy);
  CHECK(largest_error(flat(fg::to_host(rounded.gradient)),
                      flat(fg::value_and_grad(loss, net, x, y).gradient)) < 2e-3);
  CHECK(shim::tensor_products == 16 * 3 * 4);
  shim::machine = {};
}

#endif
