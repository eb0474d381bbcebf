// The same bits on any number of threads.
#include <chrono>
#include <memory>
#include <thread>

#include "support/check.hpp"

namespace {

constexpr auto regression = [](const auto& net, auto x, auto y) { return mse(net(x), y); };

constexpr auto rollout = [](const fg::Linear<2, 2>& net, auto x, auto noise) {
  return sum(
      fg::scan(9, x, [&](auto s, auto /*t*/) { return tanh(net(s)) + fg::normal<2>(noise); }));
};

}  // namespace

TEST_CASE("training gives the same bits on 1, 2, 3 and 6 threads") {
  using Layer = fg::Linear<56, 444>;
  fg::Rng rng{1};
  const auto x = fg::rows<56>(test::random_values(1001 * 56, rng));
  const auto y = fg::rows<444>(test::random_values(1001 * 444, rng));
  const auto trained = [&](int threads) {
    const fg::Threads pool{threads};
    auto layer = fg::init<Layer>(fg::Rng{2});
    fg::Adam<Layer> adam;
    std::vector<double> record;
    for (int step = 0; step < TEST_TRAINING_STEPS; ++step)
      record.push_back(fg::train_step(pool, regression, layer, adam, x, y));
    CHECK(record.back() < record.front());
    return std::pair(record, test::flat(layer));
  };
  const auto alone = trained(1);
  for (const int threads : {2, 3, 6}) CHECK(trained(threads) == alone);
}

TEST_CASE("a noisy scan gives the same bits for every batch and thread count") {
  fg::Rng rng{3};
  const auto net = fg::init<fg::Linear<2, 2>>(rng);
  const auto data = test::random_values(2 * 40'000, rng);
  for (const int threads : {2, 3, 5, 7, 16}) {
    const fg::Threads pool{threads};
    for (const int batch : {1, 17, 50, 97, 130, 200, 333, 1000, 40'000}) {
      const auto x = fg::rows<2>(data.data(), batch);
      const auto alone = fg::value_and_grad(rollout, net, x, fg::Rng{4});
      const auto shared = fg::value_and_grad(pool, rollout, net, x, fg::Rng{4});
      CHECK(shared.value == alone.value);
      CHECK(test::flat(shared.gradient) == test::flat(alone.gradient));
    }
  }
}

TEST_CASE("the mean of a large batch stays accurate") {
  const std::vector<float> x(3'000'001, 0.1F);
  CHECK(fg::value(fg::Threads{3}, [](auto v) { return v; }, fg::rows<1>(x)) == test::near(0.1));
}

TEST_CASE("an error on a helper thread reaches the caller, and the pool lives on") {
  const fg::Threads pool{3};
  const auto pick = [](auto table, auto index) { return table[index]; };
  std::vector<int> indices(3000, 1);
  indices[1500] = 5;
  indices[2999] = 9;
  CHECK_FAILS(fg::value(pool, pick, fg::Vec<2>{1, 2}, fg::rows<1>(indices)), "index 5");
  indices[1500] = indices[2999] = 1;
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // The helpers fall asleep.
  CHECK(fg::value(pool, pick, fg::Vec<2>{1, 2}, fg::rows<1>(indices)) == 2);
  CHECK_FAILS(fg::Threads{0}, "positive count, but got 0");
}

TEST_CASE("a user's threads may train at once, and share a pool") {
  const fg::Threads pool{2};
  fg::Rng rng{5};
  const auto x = fg::rows<2>(test::random_values(2 * 300, rng));
  const auto train = [&](std::vector<double>& result) {
    auto net = fg::init<fg::Linear<2, 2>>(fg::Rng{6});
    fg::Adam<fg::Linear<2, 2>> adam;
    fg::Rng noise{7};
    for (int step = 0; step < 50; ++step) fg::train_step(pool, rollout, net, adam, x, noise);
    result = test::flat(net);
  };
  std::vector<double> expected, first, second;
  train(expected);
  std::thread other([&] { train(first); });
  train(second);
  other.join();
  CHECK(first == expected);
  CHECK(second == expected);
}

TEST_CASE("a layer's batch of 256 is shared by two threads, with the same bits") {
  using Net = fg::Linear<64, 128>;
  fg::Rng rng{5};
  const auto net = fg::init<Net>(rng);
  const auto x = fg::rows<64>(test::random_values(256 * 64, rng));
  const auto y = fg::rows<128>(test::random_values(256 * 128, rng));
  std::size_t shares = 0;
  const fg::detail::Team backwards{2, &shares,
                                   [](const void* seen, fg::detail::Job job, std::size_t count) {
                                     *static_cast<std::size_t*>(const_cast<void*>(seen)) = count;
                                     while (count-- > 0) job.run(job.context, count);
                                   }};
  const auto shared = fg::value_and_grad(backwards, regression, net, x, y);
  CHECK(shares == 2);
  CHECK(test::flat(shared.gradient) ==
        test::flat(fg::value_and_grad(regression, net, x, y).gradient));
}
