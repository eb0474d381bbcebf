// What only the GPU back end has: residence, launches, errors and many models. Values are compared
// with the processor's, which the other groups check against closed forms and PyTorch.
#include "support/check.hpp"
#include "support/files.hpp"

using test::flat;
using test::largest_error;

namespace {

using Net = fg::Mlp<fg::Tanh, 3, 8, 2>;
constexpr auto loss = [](const auto& net, auto x, auto y) { return fg::mse(net(x), y); };

struct Problem {
  fg::Cuda gpu{0};
  fg::Rng rng{7};
  Net net = fg::init<Net>(rng);
  std::vector<float> table = test::random_values(150 * 5, rng);
  fg::Rows<3, float> x{fg::rows<5>(table).columns<0, 3>()};
  fg::Rows<2, float> y{fg::rows<5>(table).columns<3, 2>()};
  fg::Device<fg::Rows<5, float>> both = fg::to_device(gpu, fg::rows<5>(table));
  fg::Device<fg::Rows<3, float>> gx{both.columns<0, 3>()};
  fg::Device<fg::Rows<2, float>> gy{both.columns<3, 2>()};

  fg::Device<fg::Rows<2, float>> poisoned() const {
    return fg::to_device(gpu, fg::rows<2>(std::vector<float>(300, test::nan)));
  }
};

struct SignRule {
  struct Options {
    double lr = 0.01;
  };
  static constexpr int moments = 0;
  static std::array<double, 1> coefficients(const Options& options) { return {options.lr}; }
  __host__ __device__ static void at_step(double* k, std::int64_t step) {
    k[0] /= static_cast<double>(step);
  }
  static constexpr auto update(auto k, auto weight, auto gradient) {
    return std::tuple(weight - k[0] * sign(gradient));
  }
};

struct Hypotenuse {
  __host__ __device__ static double value(double a, double b) { return std::hypot(a, b); }
  static constexpr auto derivative(auto g, auto y, auto a, auto b) {
    return std::tuple(g * a / y, g * b / y);
  }
};

struct Softsign {
  static constexpr auto value(auto x) { return x / (1 + abs(x)); }
  static constexpr auto derivative(auto g, auto y, auto /*x*/) { return g * square(1 - abs(y)); }
};

enum class Phase : signed char { early = -2 };

struct Coder {
  std::array<fg::Linear<3, 3>, 2> encoder;
  fg::Buffer<3> shift;
  fg::Param<1, double> gain;
  float scale = 2;
  short count = -3;
  bool flag = true;
  Phase phase = Phase::early;
};

}  // namespace

TEST_CASE_FIXTURE(Problem,
                  "training follows the processor, through a schedule, freezing and a move") {
  fg::Adam<Net> adam({.lr = 0.05});
  fg::train_step(loss, net, adam, x, y);  // so that there are moments to move
  auto on_gpu = fg::to_device(gpu, net);
  auto gpu_adam = fg::to_device(gpu, adam);
  fg::ExponentialLR schedule(adam, {.gamma = 0.8}), gpu_schedule(gpu_adam, {.gamma = 0.8});
  fg::Batches batches(150, 70, rng);
  std::vector<float> losses;
  std::vector<fg::Device<float>> handles;
  for (int step = 0; step < 5; ++step) {
    if (step == 2) adam.freeze("0"), gpu_adam.freeze("0");
    if (step == 4) adam.unfreeze("0"), gpu_adam.unfreeze("0");
    const auto batch = batches.next();
    losses.push_back(fg::train_step(loss, net, adam, x.select(batch), y.select(batch)));
    handles.push_back(
        fg::train_step(gpu, loss, on_gpu, gpu_adam, gx.select(batch), gy.select(batch)));
    schedule.step(adam), gpu_schedule.step(gpu_adam);
  }
  for (int step = 0; step < 5; ++step)
    CHECK(static_cast<float>(handles[step]) == test::near(losses[step], 1e-5));
  CHECK(gpu_adam.steps() == 6);

  Net fetched = fg::to_host(on_gpu);
  fg::Adam<Net> fetched_adam = fg::to_host(gpu_adam);
  fg::train_step(loss, fetched, fetched_adam, x, y);
  fg::train_step(loss, net, adam, x, y);
  CHECK(largest_error(flat(fetched), flat(net)) < 1e-5);
}

TEST_CASE_FIXTURE(Problem, "a gradient that is not finite blocks all updates until it is read") {
  auto clean = fg::to_device(gpu, net);
  auto clean_adam = fg::to_device(gpu, fg::Adam<Net>({.lr = 0.1}));
  fg::train_step(gpu, loss, clean, clean_adam, gx, gy);
  auto hit = clean;
  auto hit_adam = clean_adam;
  fg::train_step(gpu, loss, hit, hit_adam, gx, poisoned());
  const auto blocked = fg::train_step(gpu, loss, hit, hit_adam, gx, gy);
  fg::polyak(hit, fg::to_device(gpu, net), 0.5);
  CHECK_FAILS(static_cast<float>(blocked), "not finite");
  CHECK(flat(fg::to_host(hit)) == flat(fg::to_host(clean)));
  CHECK(hit_adam.steps() == 1);

  hit_adam.options.skip_non_finite = true;
  CHECK(std::isnan(static_cast<float>(fg::train_step(gpu, loss, hit, hit_adam, gx, poisoned()))));
  hit_adam.step(hit, fg::value_and_grad(gpu, loss, hit, gx, poisoned()).gradient);
  hit_adam.step(hit, fg::value_and_grad(gpu, loss, hit, gx, gy).gradient);
  fg::train_step(gpu, loss, clean, clean_adam, gx, gy);
  CHECK(flat(fg::to_host(hit)) == flat(fg::to_host(clean)));
  CHECK(fg::to_host(hit_adam).steps() == 2);
}

TEST_CASE_FIXTURE(Problem,
                  "many models have the bits of separate steps, with their own data and rates") {
  std::vector<fg::Device<Net>> nets;
  std::vector<fg::Device<fg::Adam<Net>>> adams;
  std::vector<decltype(gx)> xs;
  std::vector<decltype(gy)> ys;
  for (int i = 0; i < 3; ++i) {
    nets.push_back(fg::to_device(gpu, fg::init<Net>(rng)));
    adams.push_back(fg::to_device(gpu, fg::Adam<Net>({.lr = 0.1 / (1 + i)})));
    const std::vector<int> chosen(1 + 70 * i, i);
    xs.push_back(gx.select(std::vector(chosen)));
    ys.push_back(gy.select(std::vector(chosen)));
  }
  auto twins = nets;
  auto twin_adams = adams;
  const auto losses = fg::train_each(gpu, loss, nets, adams, fg::each(xs), fg::each(ys));
  for (int i = 0; i < 3; ++i) {
    CHECK(fg::to_host(losses[i]) ==
          fg::to_host(fg::train_step(gpu, loss, twins[i], twin_adams[i], xs[i], ys[i])));
    CHECK(flat(fg::to_host(nets[i])) == flat(fg::to_host(twins[i])));
  }
}

TEST_CASE_FIXTURE(Problem, "tied models step together or not at all, with a user's optimizer") {
  using Offset = fg::Param<2>;
  const auto shifted = [](const auto& models, auto in, auto out) {
    return fg::mse(std::get<0>(models)(in) + std::get<1>(models), out);
  };
  Offset offset{0.5, -0.5};
  fg::SGD<Net> sgd({.lr = 0.1, .skip_non_finite = true});
  fg::Optimizer<SignRule, Offset> own;
  auto a = fg::to_device(gpu, net);
  auto b = fg::to_device(gpu, offset);
  auto gpu_sgd = fg::to_device(gpu, sgd);
  auto gpu_own = fg::to_device(gpu, own);
  gpu_own.freeze("");
  fg::train_step(gpu, shifted, std::tie(a, b), std::tie(gpu_sgd, gpu_own), gx, poisoned());
  gpu_own.unfreeze("");
  for (int step = 0; step < 2; ++step) {
    fg::train_step(gpu, shifted, std::tie(a, b), std::tie(gpu_sgd, gpu_own), gx, gy);
    fg::train_step(shifted, std::tie(net, offset), std::tie(sgd, own), x, y);
  }
  CHECK(gpu_own.steps() == 2);
  CHECK(largest_error(flat(fg::to_host(a)), flat(net)) < 1e-6);
  CHECK(largest_error(flat(fg::to_host(b)), flat(offset)) < 1e-6);
}

TEST_CASE_FIXTURE(Problem, "every member moves, and a part works alone") {
  auto coder = fg::init<Coder>(rng);
  coder.shift = {1, 2, 3};
  coder.gain[0] = 0.5;
  auto whole = fg::to_device(gpu, coder);
  const auto members = [](const Coder& c, auto in) {
    const auto one = in[0] * 0 + 1;
    return sum(one * c.shift) * c.scale + one * c.count + one * c.flag +
           fg::cast<float>(fg::lift(in, c.gain));
  };
  CHECK(fg::to_host(fg::value(gpu, members, whole, gx)) == 10.5);

  auto second = whole.part(&Coder::encoder).part([](auto& layers) -> auto& { return layers[1]; });
  auto sgd = fg::to_device(gpu, fg::SGD<fg::Linear<3, 3>>({.lr = 0.5}));
  const auto shrink = [](const auto& layer, auto in) { return sum(square(layer(in))); };
  fg::train_step(gpu, shrink, second, sgd, gx);
  fg::train_step(shrink, coder.encoder[1], fg::SGD<fg::Linear<3, 3>>({.lr = 0.5}), x);
  CHECK(largest_error(flat(fg::to_host(whole)), flat(coder)) < 1e-6);
  fg::Device<fg::Linear<3, 3>> snapshot;
  snapshot = whole.part([](auto& c) -> auto& { return c.encoder[1]; });
  second = fg::to_device(gpu, fg::Linear<3, 3>{});
  CHECK(fg::to_host(whole).encoder[1].bias[2] == 0);
  swap(second, snapshot);
  CHECK(largest_error(flat(fg::to_host(whole)), flat(coder)) < 1e-6);
  CHECK(fg::to_host(snapshot).bias[2] == 0);
  CHECK(fg::to_host(whole).phase == Phase::early);
}

// nvcc tells these apart in its own way, and compile/kernels_exist.sh shows whether it agrees.
TEST_CASE("members are read at run time, and variables while tracing") {
  struct Settings {
    double scale = 5;
    fg::Vec<20> many;
    fg::Vec<2, fg::Index> counts;
  };
  const auto f = [](const auto& p, const Settings& s, auto x) {
    double k = 2;
    fg::Vec<2> c{1, 2};
    const auto lazy = exp(p) * k;
    k = 7;
    return sum(lazy * x * c) + pow(x, k - 5) + x * k + x * s.many[17] + x * s.counts[1] +
           x * sum(exp(p) * s.scale);
  };
  Settings settings{3, {}, {0, 4}};
  settings.many[17] = 10;
  CHECK(run::value(f, fg::Param<2>{}, settings, fg::Vec<1>{2}) == 12 + 4 + 14 + 20 + 8 + 12);
}

TEST_CASE("every thread sees an inner scan's count") {
  const auto f = [](auto w, auto x) {
    return sum(fg::scan(4, x, [&](auto s, auto t) {
      return fg::scan(t + 1, s, [&](auto inner, auto u) { return inner + w * u; });
    }));
  };
  const auto [value, gradient] =
      run::value_and_grad(f, fg::Vec<2>{1, 2}, fg::rows<2>(std::vector<float>(140, 1)));
  CHECK(value == 32);
  CHECK(gradient == fg::Vec<2>{10, 10});
}

TEST_CASE("users' operations, generic and on plain numbers") {
  const auto f = [](auto w, auto v) {
    return fg::apply<Hypotenuse>(w[0], v) + fg::apply<Softsign>(w[1] * v);
  };
  const auto [value, gradient] =
      run::value_and_grad(f, fg::Vec<2>{3, 1}, fg::rows<1>(std::vector{4.F}));
  CHECK(value == test::near(5.8));
  CHECK(largest_error(flat(gradient), {0.6, 0.16}) < 1e-6);
}

TEST_CASE_FIXTURE(Problem, "clipping, accumulation and averaging") {
  Coder a = fg::init<Coder>(rng), b = fg::init<Coder>(rng);
  b.gain[0] = 3, b.shift[1] = 4, b.count = 5;
  auto ga = fg::to_device(gpu, a), gb = fg::to_device(gpu, b);
  const auto apply = [](auto& to, auto& from) {
    fg::accumulate(to, from, 0.5);
    const double norm = fg::clip_grad_norm(to, 1);
    fg::clip_grad_value(to, 0.2);
    fg::polyak(to, from, 0.25);
    fg::zero_grad(from);
    return norm;
  };
  CHECK(apply(ga, gb) == test::near(apply(a, b)));
  CHECK(largest_error(flat(fg::to_host(ga)), flat(a)) < 1e-6);
  CHECK(flat(fg::to_host(gb)) == flat(b));
  CHECK(fg::to_host(ga).shift[1] == 4);
  CHECK(fg::to_host(ga).count == 5);
}

TEST_CASE_FIXTURE(Problem,
                  "windows keep their rows once, and selections reach both ends of a map") {
  const std::vector<int> steps{1, 2, 3, 4, 5};
  const auto windows = fg::to_device(gpu, fg::windows<1>(steps, 3));
  const auto out = fg::to_device(gpu, fg::rows<2>(std::vector<float>(6, -1)));
  const auto ends = [](auto s) { return fg::cast<float>(10 * s.at(0) + s.at(s.length() - 1)); };
  fg::map(gpu, ends, out.columns<1, 1>().select({2, 0}), windows.select({1, 2}));
  const fg::Table got = fg::to_host(gpu, out);
  CHECK(std::vector(got.data(), got.data() + 6) == std::vector<float>{-1, 35, -1, -1, -1, 24});

  std::vector<int> refilled{0};
  const auto chosen = gx.select(refilled);
  refilled[0] = 150;
  CHECK_FAILS(fg::value(gpu, loss, fg::to_device(gpu, net), chosen, gy.select({0})),
              "index 150 is out of range");
}

TEST_CASE_FIXTURE(Problem,
                  "a model that fits in no shared memory, and one whose activations do not") {
  const auto check = [&]<int Width>(std::integral_constant<int, Width>) {
    using Wide = fg::Mlp<fg::ReLU, 3, Width, 2>;
    const auto wide = fg::init<Wide>(rng);
    const auto got = fg::value_and_grad(gpu, loss, fg::to_device(gpu, wide), gx, gy);
    CHECK(largest_error(flat(fg::to_host(got.gradient)),
                        flat(fg::value_and_grad(loss, wide, x, y).gradient)) < 1e-4);
  };
  check(std::integral_constant<int, 700>{});
  check(std::integral_constant<int, 3001>{});
}

TEST_CASE_FIXTURE(Problem, "streams share data but not models, and repeat their bits") {
  const fg::Cuda other{0};
  CHECK(other.stream() != gpu.stream());
  const auto here = fg::to_device(gpu, net);
  const auto first = fg::value_and_grad(gpu, loss, here, gx, gy);
  const auto second = fg::value_and_grad(other, loss, fg::to_device(other, net), gx, gy);
  CHECK(flat(fg::to_host(first.gradient)) == flat(fg::to_host(second.gradient)));
  CHECK_FAILS(fg::value(other, loss, here, gx, gy), "lives on another fg::Cuda");
  auto moved = fg::to_device(other, Net{});
  moved = here;
  CHECK(fg::to_host(fg::value(gpu, loss, moved, gx, gy)) == fg::to_host(first.value));
  CHECK_FAILS(fg::value(gpu, loss, fg::Device<Net>{}, gx, gy), "is empty");
  CHECK_FAILS(fg::value(gpu, loss, here, gx, gy.select({1})), "150 samples, another 1");
  CHECK_FAILS(fg::Cuda{99}, "no GPU number 99");
  CHECK_FALSE(fg::Cuda::available(-1));
}

TEST_CASE_FIXTURE(Problem, "running out of memory is an error, after which the GPU works") {
  const auto power = [](auto a, auto steps) {
    return fg::scan(steps, a, [&](auto s, auto) { return a * s; });
  };
  const auto a = fg::to_device(gpu, fg::Vec<1>{2});
  CHECK_FAILS(fg::value_and_grad(gpu, power, a, fg::Index{1} << 40), "the limit is 10^8");
  const auto wide = [](auto x, auto steps) {
    return sum(fg::scan(steps, x + fg::Vec<4096>{}, [](auto s, auto) { return s * s; }));
  };
  CHECK_FAILS(fg::value_and_grad(gpu, wide, a, 100'000'000), "allocating");
  CHECK(fg::to_host(fg::value_and_grad(gpu, power, a, 2).gradient)[0] == 12);
}

#if defined(FG_CUDA_SHIM)

struct LargerOnGpu {
  static double value(double x) { return shim::block != nullptr ? x + 1 : x; }
};

TEST_CASE_FIXTURE(Problem, "a step is three launches and no wait, for one model or many") {
  std::array nets{fg::to_device(gpu, net), fg::to_device(gpu, net)};
  std::array adams{fg::to_device(gpu, fg::Adam<Net>()), fg::to_device(gpu, fg::Adam<Net>())};
  shim::machine.launches = shim::machine.waits = 0;
  fg::train_step(gpu, loss, nets[0], adams[0], gx.select({1, 2}), gy.select({1, 2}));
  fg::train_each(gpu, loss, nets, adams, gx, gy);
  CHECK(shim::machine.launches == 6);
  CHECK(shim::machine.waits == 0);
}

TEST_CASE("models whose tapes do not fit together take turns") {
  shim::machine.memory_bytes = 8192;
  const fg::Cuda gpu{0};
  const auto power = [](auto a) { return fg::scan(20, a, [&](auto s, auto) { return a * s; }); };
  std::vector nets(7, fg::to_device(gpu, fg::Vec<1>{1}));
  std::vector sgds(7, fg::to_device(gpu, fg::SGD<fg::Vec<1>>({.lr = 1})));
  fg::train_each(gpu, power, nets, sgds);
  for (const auto& net : nets) CHECK(fg::to_host(net)[0] == 1 - 21);
  shim::machine = {};
}

TEST_CASE("a step count that the GPU computes otherwise than the host overruns no tape") {
  const fg::Cuda gpu{0};
  const auto f = [](auto a, auto steps) {
    return fg::scan(fg::cast<int>(fg::apply<LargerOnGpu>(steps)), a,
                    [&](auto s, auto) { return a * s; });
  };
  CHECK_FAILS(fg::to_host(fg::value_and_grad(gpu, f, fg::to_device(gpu, fg::Vec<1>{2}), 3.0).value),
              "4 steps on the GPU, but 3");
}

TEST_CASE_FIXTURE(Problem, "the sums of many blocks") {
  shim::machine.multiprocessors = 17;
  const fg::Cuda large{0};
  shim::machine = {};
  const auto deep = fg::init<fg::Mlp<fg::Tanh, 3, 64, 64, 2>>(rng);
  const auto in = fg::rows<3>(test::random_values(3 * 1100, rng));
  const auto out = fg::rows<2>(test::random_values(2 * 1100, rng));
  const auto got = fg::value_and_grad(large, loss, fg::to_device(large, deep),
                                      fg::to_device(large, in), fg::to_device(large, out));
  CHECK(largest_error(flat(fg::to_host(got.gradient)),
                      flat(fg::value_and_grad(loss, deep, in, out).gradient)) < 1e-5);
}

TEST_CASE_FIXTURE(Problem, "no driver, a failed launch, a small GPU and another GPU") {
  shim::machine.driver = cudaErrorInsufficientDriver;
  CHECK_FALSE(fg::Cuda::available());
  CHECK_FAILS(fg::Cuda{0}, "no NVIDIA driver");
  auto on_gpu = fg::to_device(gpu, net);
  auto adam = fg::to_device(gpu, fg::Adam<Net>());
  shim::machine = {.next_launch = cudaErrorLaunchOutOfResources, .shared_bytes = 100};
  CHECK_FAILS(fg::train_step(gpu, loss, on_gpu, adam, gx, gy),
              "the GPU failed: launching a kernel");
  CHECK(adam.steps() == 0);
  const fg::Cuda small{0};
  CHECK_FAILS(fg::value(small, loss, fg::to_device(small, net), gx, gy), "but this GPU has 100");
  shim::machine = {};

  const fg::Cuda second{1};
  const auto there = fg::to_device(second, net);
  CHECK_FAILS(fg::value(second, loss, there, gx, gy), "lives on GPU 0, but the call runs on GPU 1");
  CHECK(fg::to_host(fg::value(second, loss, there, fg::to_device(second, x),
                              fg::to_device(second, y))) == test::near(fg::value(loss, net, x, y)));
  CHECK(shim::current_device == 0);
}

TEST_CASE("all memory is given back") {
  cudaDeviceSynchronize();
  const std::size_t before = shim::allocations.size();
  {
    Problem p;
    fg::train_step(p.gpu, loss, fg::to_device(p.gpu, p.net), fg::to_device(p.gpu, fg::Adam<Net>()),
                   p.gx.select({1}), p.gy.select({1}));
  }
  CHECK(shim::allocations.size() == before);
}

#endif

TEST_CASE_FIXTURE(Problem, "a run on a GPU resumes exactly, and its file is the host's") {
  const test::Folder folder;
  auto model = fg::to_device(gpu, net), other = fg::to_device(gpu, Net{});
  auto adam = fg::to_device(gpu, fg::Adam<Net>({.lr = 0.05, .skip_non_finite = true}));
  auto other_adam = fg::to_device(gpu, fg::Adam<Net>{});
  fg::train_step(gpu, loss, model, adam, gx, gy);
  fg::train_step(gpu, loss, model, adam, gx, poisoned());
  fg::save(folder / "run", std::tie(model, adam));
  fg::load(folder / "run", std::tie(other, other_adam));
  CHECK(other_adam.steps() == 1);

  fg::Adam<Net> on_host;
  fg::load(folder / "run", std::tie(net, on_host));
  fg::save(folder / "host", std::tie(net, on_host));
  CHECK(test::bytes_of(folder / "host") == test::bytes_of(folder / "run"));

  fg::train_step(gpu, loss, model, adam, gx, gy);
  fg::train_step(gpu, loss, other, other_adam, gx, gy);
  CHECK(flat(fg::to_host(other)) == flat(fg::to_host(model)));

  const auto first = [](auto& whole) -> auto& { return std::get<0>(whole.layers); };
  fg::load(folder / "run", other.part(first), {.prefix = "0.0"});
  CHECK(flat(fg::to_host(other.part(first))) == flat(first(net)));
}

TEST_CASE("check_gradient checks the GPU's gradient") {
  const auto x = fg::rows<1>(std::vector<double>(70, 3));
  const auto right = [](auto w, auto row) { return w * w * row; };
  const auto wrong = [](auto w, auto row) { return w * stop_gradient(w) * row; };
  CHECK(fg::check_gradient(run::gpu(), right, fg::Vec<1, double>{2}, x).derivative == 12);
  CHECK(fg::check_gradient(run::gpu(), right, fg::Vec<1, double>{2}, x));
  CHECK_FALSE(fg::check_gradient(run::gpu(), wrong, fg::Vec<1, double>{2}, x));
}

TEST_CASE("on a GPU too, huge gradients are clipped, and tied updates are refused together") {
  struct One {
    fg::Param<2, double> w;
  };
  const fg::Cuda& gpu = run::gpu();
  auto a = fg::to_device(gpu, One{{3e160, 4e160}}), b = fg::to_device(gpu, One{});
  CHECK(fg::to_host(fg::clip_grad_norm(a, 1)) / 1e160 == test::near(5));

  auto slow = fg::to_device(gpu, fg::SGD<One>({.lr = 1}));
  auto fast = fg::to_device(gpu, fg::SGD<One>({.lr = 1e300}));
  const auto loss = [](const auto& both) {
    return sum(std::get<0>(both).w + 1e20 * std::get<1>(both).w);
  };
  CHECK_FAILS(fg::to_host(fg::train_step(gpu, loss, std::tie(a, b), std::tie(slow, fast))),
              "array 2 of 2 or of its moments");
  CHECK(test::largest_error(test::flat(fg::to_host(a)), {0.6, 0.8}) < 1e-12);
}

TEST_CASE_FIXTURE(Problem, "decompositions and a loop that stops follow the processor") {
  const auto f = [](const fg::ParamMat<3, 3>& w, auto row) {
    auto a = w + outer(row, row) + fg::eye<3>();
    a(0, 1) += row[2] / 4;
    const auto halved = fg::while_loop(
        9, logdet(a), [](auto size) { return size > 0.25; },
        [](auto size, auto /*t*/) { return size / 2; });
    return halved + sum(solve_triangular(cholesky(a), row));
  };
  const fg::ParamMat<3, 3> w;
  CHECK(largest_error(flat(run::value_and_grad(f, w, x).gradient),
                      flat(fg::value_and_grad(f, w, x).gradient)) < 1e-5);
}
