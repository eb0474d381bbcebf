// The back end against a runtime that fails, or is as late as its documents allow. Only the shim
// can be made to.
#include "support/check.hpp"

namespace {

using Point = fg::Vec<1>;
constexpr auto scaled = [](auto w, auto x) { return w * x; };

struct Machine {
  Machine() = default;
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine() { shim::machine = {}, shim::current_device = 0; }
};

}  // namespace

TEST_CASE_FIXTURE(Machine, "a busy GPU, one without pools and a crashed kernel are errors") {
  shim::machine.busy_device = 1;
  CHECK_FAILS(fg::Cuda{1}, "opening device 1");
  CHECK(shim::streams.empty());
  shim::machine.has_pools = false;
  CHECK_FALSE(fg::Cuda::available());
  CHECK_FAILS(fg::Cuda{0}, "has no memory pools");
  shim::machine = {.next_wait = cudaErrorLaunchFailure};
  CHECK_FAILS(fg::Cuda{0}.synchronize(), "running a kernel");
}

TEST_CASE_FIXTURE(Machine, "a GPU that the program has not used stays closed") {
  shim::open_devices.clear();
  CHECK(fg::to_host(fg::to_device(fg::Cuda{1}, Point{2}))[0] == 2);
  CHECK(shim::open_devices == std::set{1});
  cudaSetDevice(0);
  fg::Cuda{1}.synchronize();
  CHECK(shim::current_device == 0);
}

TEST_CASE_FIXTURE(Machine, "an empty view belongs to every GPU") {
  const fg::Cuda gpu{1};
  const fg::Device<fg::Rows<1, float>> empty;  // as of an empty device_vector
  std::byte call[sizeof(fg::detail::Source)];
  const int slots[] = {0};
  std::vector<fg::detail::DeviceMemory> uploads;
  CHECK(empty.device() == 0);
  CHECK_NOTHROW(fg::detail::gpu::Binder(stream_of(gpu), call, slots, uploads).bind(empty));
}

TEST_CASE_FIXTURE(Machine, "the pool keeps what is in use, and a little more") {
  const fg::Cuda gpu{0};
  constexpr std::size_t mebibyte = 1 << 20;
  auto large = stream_of(gpu).allocate(130 * mebibyte);
  CHECK(shim::machine.release_threshold >= (130 + 64) * mebibyte);
  large.reset();
  CHECK(shim::machine.release_threshold <= 128 * mebibyte);
}

TEST_CASE_FIXTURE(Machine,
                  "a call's indices may change at once, and 16 KB travel with its launch") {
  const fg::Cuda gpu{0};
  const auto w = fg::to_device(gpu, Point{2});
  const auto x = fg::to_device(gpu, fg::rows<1>(std::vector<float>{1, 10}));
  std::vector<int> chosen{0};
  const auto first = fg::value(gpu, scaled, w, x.select(chosen));
  chosen[0] = 1;
  const auto second = fg::value(gpu, scaled, w, x.select(chosen));
  CHECK(float(first) == 2);
  CHECK(float(second) == 20);

  fg::Vec<4000> many;
  many[3999] = 3;
  shim::machine.uploads = 0;
  CHECK(float(fg::value(gpu, [](auto a, auto b) { return a * b[3999]; }, w, many)) == 6);
  CHECK(shim::machine.uploads == 0);
}

TEST_CASE_FIXTURE(Machine, "many models take turns by the free memory, and by the rows of a grid") {
  const fg::Cuda gpu{0};
  const auto power = [](auto a) { return fg::scan(200, a, [&](auto s, auto) { return a * s; }); };
  const auto point = fg::to_device(gpu, Point{1});
  const auto sgd = fg::to_device(gpu, fg::SGD<Point>({.lr = 1}));
  std::vector points(7, point);
  std::vector sgds(7, sgd);
  shim::machine.free_bytes = 60'000;
  fg::train_each(gpu, power, points, sgds);
  for (const auto& each : points) CHECK(fg::to_host(each)[0] == 1 - 201);

  using Call = fg::detail::gpu::KeyDraw;
  shim::machine = {.runs_kernels = false};
  stream_of(gpu).launch<Call>(fg::detail::gpu::draw_key<Call>, std::vector<Call>(65'536), 1, 1, 0);
  CHECK(shim::machine.launches == 2);
}
