// A batch of any size gives what its samples give one by one, errors included.
#include "support/check.hpp"

namespace {

#if defined(FG_CUDA_SHIM)
constexpr std::size_t size_step = 13;  // Its threads are slow.
#else
constexpr std::size_t size_step = 1;
#endif
constexpr std::size_t most = 130;

using Floats = std::vector<float>;

// Its table has no row 4, and its loop does not stop below 0.
constexpr auto countdown = [](auto x) {
  const fg::Vec<4> drops{0.25F, 0.5F, 0.5F, 1};
  const auto unfinished = [](const auto& now) { return now.first > 0.25 || now.first < -8; };
  const auto drop = [&](const auto& now, auto /*t*/) {
    const auto step = fg::lift(x, drops)[fg::where(now.first < -8, 0, now.first)];
    return std::pair(now.first - step, now.second + 12 / fg::cast<int>(8 * now.first));
  };
  const auto [rest, total] =
      fg::while_loop(12, std::pair(x, fg::cast<int>(0 * x)), unfinished, drop);
  return rest + total;
};

constexpr auto coast = [](auto start) {
  const auto drag = [](auto v) {
    return -fg::interp(v, fg::Vec<4>{0, 1, 2, 4}, fg::Vec<4>{0, 0.2F, 1, 6});
  };
  return fg::odeint(drag, start, 1);
};

template <class... A>
Floats mapped(auto f, std::size_t size, A&&... arguments) {
  Floats out(size);
  run::map(f, fg::rows<1>(out), arguments...);
  return out;
}

// Each prefix of the inputs, against plain calls. `spoiled` then takes the place of its last one.
void check_every_size(auto f, const Floats& inputs, double tolerance, float spoiled = 0) {
  std::vector<double> expected;
  for (const float x : inputs) expected.push_back(f(fg::Vec<1>{x})[0]);
  const std::string error = test::error_of([&] { f(fg::Vec<1>{spoiled}); });
  CHECK((error == "no error") == (spoiled == 0));
  for (std::size_t size = 1; size <= inputs.size(); size += size_step) {
    INFO(size);
    Floats some(inputs.data(), inputs.data() + size);
    const Floats got = mapped(f, size, fg::rows<1>(some));
    CHECK(test::largest_error({got.begin(), got.end()},
                              {expected.data(), expected.data() + size}) <= tolerance);
    some.back() = spoiled;
    CHECK(test::error_of([&] { mapped(f, size, fg::rows<1>(some)); }) == error);
  }
}

}  // namespace

TEST_CASE("a sample that has stopped raises no error for its last state") {
  fg::Rng rng{1};
  const Floats starts = test::random_values(most, rng, -3, 3.9);
  check_every_size(countdown, starts, 0, 4.5F);
  check_every_size(countdown, starts, 0, -9);
}

TEST_CASE("a solver that looks values up") {
  fg::Rng rng{2};
  check_every_size(coast, test::random_values(most, rng, 0, 4), 1e-3);
}

TEST_CASE("only the noise of a real sample can raise an error") {
  const auto drawn = [](auto noise) { return fg::uniform<1>(noise); };
  const auto checked = [](auto noise) {
    const auto u = fg::uniform<1>(noise);
    const auto short_of = [&](auto count) { return count < 100 * u; };
    return fg::while_loop(98, 0 * u, short_of, [](auto count, auto /*t*/) { return count + 1; });
  };
  for (const unsigned seed : {1, 2, 3}) {
    const Floats draws = mapped(drawn, most, fg::Rng{seed}, fg::samples(most));
    for (std::size_t size = 1; size <= most; size += size_step) {
      INFO(seed, " ", size);
      Floats expected;
      for (std::size_t i = 0; i < size; ++i) expected.push_back(std::ceil(100 * draws[i]));
      if (*std::max_element(expected.begin(), expected.end()) > 98) {
        CHECK_FAILS(mapped(checked, size, fg::Rng{seed}, fg::samples(size)), "has not stopped");
      } else {
        CHECK(mapped(checked, size, fg::Rng{seed}, fg::samples(size)) == expected);
      }
    }
  }
}

TEST_CASE("only a mean needs a sample") {
  const Floats inputs{1, 2};
  Floats outputs{7, 7};
  const std::vector<std::size_t> nobody;
  const auto twice = [](auto x) { return 2 * x; };
  fg::map(twice, fg::rows<1>(outputs).select(nobody), fg::rows<1>(inputs).select(nobody));
  CHECK(outputs == Floats{7, 7});
  CHECK_FAILS(fg::value(twice, fg::rows<1>(inputs).select(nobody)), "at least one sample");
  CHECK_FAILS(fg::map(twice, fg::rows<1>(outputs), fg::rows<1>(inputs).select(nobody)), "disagree");
}
