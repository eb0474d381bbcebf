// Sizes past the stated limits, memory that runs out, and calls from unusual places.
#include <sys/resource.h>

#include <fusegrad/control.hpp>
#include <thread>

#include "support/check.hpp"
#include "support/files.hpp"

extern "C" [[gnu::weak]] void __sanitizer_print_stack_trace();  // NOLINT(readability-*)

namespace {

const bool is_sanitized = __sanitizer_print_stack_trace != nullptr;

constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();

constexpr auto decay = [](auto rate, auto steps) {
  return fg::scan(steps, rate, [&](auto x, auto /*t*/) { return x * rate; });
};
constexpr auto squared = [](auto x) { return x * x; };

const std::vector<double> twos(2048, 2);

double four(const auto&... pool) { return fg::value(pool..., squared, fg::rows<1>(twos)); }

// A hang ends the child, and not the tests.
bool holds_in_child(auto work) {
  return test::status_of(test::start_process([&] { return alarm(60), work(); })) == 0;
}

const fg::Threads* shared_pool = nullptr;

// Each call of it is inside one of the same kind.
struct TimesFour {
  static double value(double x) {
    const double of_arrays = fg::value(mean(fg::array(twos) * mean(fg::array(twos))));
    const double of_scan = fg::grad(decay, 2.0, 1);
    return x * four(*shared_pool) * four(fg::Unfused{}) / of_arrays * of_scan / 4;
  }
  static constexpr auto derivative(auto g, auto /*y*/, auto /*x*/) { return 4 * g; }
};

}  // namespace

TEST_CASE("a size past a limit is refused by name") {
  const char* limit = "the limit is 10^12";
  CHECK_FAILS(fg::Table(1LL << 32, 1LL << 32), limit);
  CHECK_FAILS(fg::Table(-1, -1), limit);
  CHECK_FAILS(fg::Table(1LL << 32, 1LL << 32, {}), limit);
  CHECK_FAILS(fg::rows<4>(twos.data(), 1LL << 62), limit);
  CHECK_FAILS(fg::samples(most), limit);
  CHECK_FAILS(fg::array(twos, {1LL << 32, 1LL << 32, 2048}), limit);
  fg::Rng rng;
  CHECK_FAILS(fg::Batches(-1, 8, rng), limit);
  CHECK_FAILS(fg::Threads(most), "the limit is 4096");

  const auto checkpointed = [](auto x, auto steps) {
    return fg::checkpointed_scan(steps, x, [](auto s, auto /*t*/) { return s * s; });
  };
  const auto same = [](auto x, auto /*t*/) { return x; };
  const fg::Vec<1> one{1};
  CHECK_FAILS(decay(one, most), limit);
  CHECK_FAILS(fg::trajectory(most, one, same), limit);
  CHECK_FAILS(fg::value(decay, one, most), limit);
  CHECK_FAILS(fg::value_and_grad(checkpointed, one, most), limit);
  CHECK_FAILS(fg::value_and_grad(checkpointed, one, -most - 1), "must not be negative");
  CHECK_FAILS(fg::value_and_grad(decay, one, 1'000'000'000), "the limit is 10^8");
  const auto nested = [](auto x, auto steps) {
    return fg::scan(steps, x, [&](auto s, auto /*t*/) { return decay(s, steps); });
  };
  CHECK_FAILS(fg::value_and_grad(nested, one, 100'000), "a scan of 10000000000 steps");
}

// A sanitizer's allocator ends the program instead.
TEST_CASE("memory that runs out is an Error, and loses nothing" * doctest::skip(is_sanitized)) {
  CHECK(holds_in_child([] {
    const rlimit half_gigabyte{1 << 29, 1 << 29};
    setrlimit(RLIMIT_AS, &half_gigabyte);
    fg::Rng rng;
    fg::Vec<1> rate{1};
    fg::SGD<fg::Vec<1>> sgd({.lr = 0.25});
    const std::vector<float> line(100'000);
    const test::Folder folder;
    std::filesystem::resize_file(folder.write("large.npy", "\x93NUMPY"), 1LL << 31);
    const std::string messages[] = {
        test::error_of([] { return fg::Table(1 << 20, 1 << 15); }),
        test::error_of([] { return fg::Mppi<1, 2, 50>({.samples = 9'000'000}); }),
        test::error_of([&] { fg::Batches(1LL << 35, 8, rng).next(); }),
        test::error_of([&] { fg::train_step(decay, rate, sgd, 90'000'000); }),
        test::error_of([&] { fg::eval(fg::array(line, {100'000, 1}) + fg::array(line)); }),
        test::error_of([&] { fg::load_table(folder / "large.npy"); })};
    fg::train_step(decay, rate, sgd, 1);
    return rate[0] == 0.5F && test::mentions(test::error_of([] { fg::Threads{4096}; }), "thread") &&
           std::all_of(std::begin(messages), std::end(messages), [](const std::string& message) {
             return test::mentions(message, "out of memory");
           });
  }));
}

TEST_CASE("an operation may make calls of its own") {
  CHECK(holds_in_child([] {
    const fg::Threads pool{2};
    shared_pool = &pool;
    const auto f = [](auto w, auto x) {
      return fg::scan(1, w * x, [&](auto s, auto /*t*/) { return fg::apply<TimesFour>(s) * s; });
    };
    const fg::Vec<1, double> one{1};
    const auto x = fg::rows<1>(twos.data(), 100);
    const auto right = [](auto result) { return result.value == 16 && result.gradient[0] == 32; };
    const auto part = fg::array(std::span(twos).first(100));
    return right(fg::value_and_grad(pool, f, one, x)) && right(fg::value_and_grad(f, one, 2.0)) &&
           right(fg::value_and_grad(fg::Unfused{}, f, one, x)) &&
           fg::value(mean(fg::apply<TimesFour>(part) * mean(part))) == 16;
  }));
}

TEST_CASE("a pool that is met again, through another pool or a thread, does not wait for itself") {
  CHECK(holds_in_child([] {
    const fg::Threads outer{2}, inner{2};
    std::atomic<int> right = 0;
    fg::parallel_for(outer, 2, [&](int /*task*/) {
      fg::parallel_for(inner, 2, [&](int /*task*/) { right += four(outer) == 4; });
      std::thread([&] { right += four(outer) == 4; }).join();
    });
    return right == 6;
  }));
}

TEST_CASE("a forked child may use and drop its parent's pool") {
  auto pool = std::make_unique<fg::Threads>(2);
  CHECK(four(*pool) == 4);
  CHECK(holds_in_child([&] {
    const bool right = four(*pool) == 4;
    pool.reset();
    return right;
  }));
}

TEST_CASE("a call from a destructor, after the thread's own memory has gone") {
  struct Logger {
    double* last;
    ~Logger() { *last = four(); }
  };
  double last = 0;
  std::thread([&] {
    thread_local const Logger logger{&last};
    four();
  }).join();
  CHECK(last == 4);
}

TEST_CASE("one sample's gradient may not be one of its arguments") {
  fg::Vec<1> factor{3};
  const auto product = [](auto x, auto y) { return x * y; };
  CHECK_FAILS(fg::value_and_grad_into(factor, product, fg::Vec<1>{2}, factor), "an argument");
  CHECK(factor[0] == 3);
}

namespace {

template <int Terms>
auto geometric_series(const auto& x) {
  if constexpr (Terms == 2) {
    return x + 1;
  } else {
    return geometric_series<Terms - 1>(x) * x + 1;
  }
}

}  // namespace

TEST_CASE("a pass over arrays may have more steps than clang has terms in a fold") {
  const std::vector<double> ratio{0.5};
  std::vector<double> slope(1);
  const auto series = [](auto x) { return sum(geometric_series<60>(x)); };
  CHECK(fg::value_and_grad(series, fg::array(ratio).grad_into(slope)) == test::near(2));
  CHECK(slope[0] == test::near(4));
  CHECK(fg::value_and_grad(fg::Unfused{}, series, fg::array(ratio).grad_into(slope)) ==
        test::near(2));
}
