// Loops: their values against plain C++, and their gradients against closed forms and differences.
#include "support/check.hpp"

using test::near;

namespace {

struct Cell {
  fg::Linear<2, 5, double> in;
  fg::Linear<5, 2, double> out;
  fg::Param<2, double> start;
  constexpr auto operator()(auto x) const { return out(tanh(in(x))); }
};

template <class A, class B>
struct Pair {
  A position;
  B cost;
};
template <class A, class B>
Pair(A, B) -> Pair<A, B>;

// f must also run on plain values, where a scan is an ordinary loop.
template <class F>
void check_scan(F f, int steps) {
  fg::Rng rng{9};
  Cell cell;
  test::randomise(cell, rng);
  std::vector<fg::Vec<2, double>> starts(21);
  for (auto& start : starts) start = fg::uniform<2, double>(rng);
  const auto plain_mean = [&](const Cell& at) {
    double total = 0;
    for (const auto& start : starts) total += f(at, start, steps);
    return total / static_cast<double>(starts.size());
  };
  const auto [value, gradient] = run::value_and_grad(f, cell, fg::rows<2>(starts), steps);
  CHECK(value == near(plain_mean(cell), 1e-12));
  CHECK(test::largest_error(test::flat(gradient), test::finite_differences(cell, plain_mean)) <
        1e-7);

  starts.resize(1);
  CHECK(test::largest_error(test::flat(run::value_and_grad(f, cell, starts[0], steps).gradient),
                            test::finite_differences(cell, plain_mean)) < 1e-7);
}

}  // namespace

TEST_CASE("one binary runs any number of steps") {
  const auto power = [](auto a, auto x, auto steps) {
    return fg::scan(steps, x, [&](auto s, auto /*t*/) { return a * s; });
  };
  const auto check = [&](const auto& one) {
    const auto result = run::value_and_grad(power, fg::Vec<1>{0.99F}, one, 150);
    CHECK(result.value == near(0.2214518, 1e-5));
    CHECK(result.gradient[0] == near(33.5533, 1e-5));
    CHECK(run_long::value_and_grad(power, fg::Vec<1>{1}, one, 100'000).gradient[0] == 100'000);
    CHECK(run::value_and_grad(power, fg::Vec<1>{0.99F}, one, 0).value == 1);
    CHECK(run::value_and_grad(power, fg::Vec<1>{0.99F}, one, 0).gradient[0] == 0);
    CHECK_FAILS(run::value_and_grad(power, fg::Vec<1>{1}, one, -1),
                "must not be negative, but is -1");
    CHECK_FAILS(run::value_and_grad(power, fg::Vec<1>{1}, one, fg::Index{1} << 62), "too long");
  };
  check(fg::Vec<1>{1});
  check(fg::rows<1>(std::vector{1.F, 1.F}));
}

TEST_CASE("the step number is exact beyond float's integers") {
  const auto last = [](auto steps) {
    return fg::scan(steps, steps, [](auto /*s*/, auto t) { return t * 16'777'217 + t / 2; });
  };
  CHECK(run::eval(last, 4)[0] == 3 * 16'777'217 + 1);
}

TEST_CASE("a scan with code before and after it, and captured values") {
  const auto f = [](const Cell& cell, auto x, auto steps) {
    const auto goal = sin(x) * exp(cell.start);
    const auto end = fg::scan(steps, concat(x, 0), [&](auto s, auto t) {
      const auto position = fg::slice<0, 2>(s);
      return concat(position + 0.1 * cell(position) * fg::cos(0.3 * t),
                    s[2] + mse(position, goal * 2));
    });
    return end[2] * end[0] + sum(goal);
  };
  check_scan(f, 7);
  check_scan(f, 0);
}

TEST_CASE("a state of named parts, which may swap") {
  check_scan(
      [](const Cell& cell, auto x, auto steps) {
        const auto end =
            fg::scan(steps, Pair{std::tuple(x, cell.start * 1), 0}, [&](auto s, auto /*t*/) {
              const auto [now, before] = s.position;
              return Pair{std::tuple(cell(before), now), s.cost + dot(now, before)};
            });
        return end.cost;
      },
      6);
}

TEST_CASE("scans follow each other and nest, with counts that depend on the step") {
  check_scan(
      [](const Cell& cell, auto x, auto steps) {
        const auto first = fg::scan(steps, x, [&](auto outer, auto t) {
          const auto push = cos(outer);
          return outer * fg::scan(t, outer, [&](auto inner, auto u) {
                   return cell(inner) * push + x / (1 + u + t);
                 });
        });
        const auto second =
            fg::scan(3, fg::lift(x, cell.start), [&](auto s, auto /*t*/) { return sin(s * s); });
        return dot(first, second);
      },
      4);
}

TEST_CASE("plan.at(t) reads one row for each step") {
  const auto f = [](const fg::ParamMat<3, 2>& plan, auto x, auto steps) {
    return sum(fg::scan(steps, x, [&](auto s, auto t) { return 2 * s + plan.at(t); }));
  };
  const auto x = fg::rows<2>(std::vector<float>(10));
  CHECK(test::flat(run::value_and_grad(f, fg::ParamMat<3, 2>{}, x, 3).gradient) ==
        std::vector<double>{4, 4, 2, 2, 1, 1});
  CHECK_FAILS(run::value_and_grad(f, fg::ParamMat<3, 2>{}, x, 4), "index 3 is out of range");
}

TEST_CASE("a short body that reads parameters and a sample's own table by the step number") {
  constexpr auto horner = [](const Cell& cell, auto x, auto steps) {
    const auto table = cell.in(x);
    const auto step = [&](auto y, auto t) { return y * x[0] + cell.in.bias[t] * table[t]; };
    return square(fg::scan(steps, x[1], step));
  };
  check_scan(horner, 5);
  check_scan(horner, 3);
  check_scan(horner, 0);
  check_scan(
      [](const Cell& cell, auto x, auto steps) {
        const auto turn = fg::block<0, 0, 2, 2>(fg::lift(x, cell.in.weight));
        const auto step = [&](auto s, auto t) {
          return tanh(turn * s + cell.start * max(s) + cell.in.weight.at(t)) / (t + 1.0);
        };
        return sum(fg::scan(steps, x, step));
      },
      5);

  // Only the reversed loop is left to find that a row does not exist.
  const auto slopes = [](auto x, auto steps) {
    return fg::grad(
        [&](auto v) { return fg::scan(steps, v[0], [&](auto y, auto t) { return y + v[t]; }); }, x);
  };
  CHECK(run::eval(slopes, fg::Vec<3>{}, 2) == fg::Vec<3>{2, 1, 0});
  CHECK_FAILS(run::eval(slopes, fg::Vec<3>{}, 4), "index 3");
}

TEST_CASE("a branch that is rejected at a later step, or after the scan, adds no NaN") {
  const auto reset = [](auto w, auto x) {  // The first step's root is discarded by the second.
    return fg::scan(2, x, [&](auto s, auto t) { return sqrt(w * where(t == 1, 4, s)); });
  };
  const auto x = fg::rows<1>(std::vector{-1.F});
  CHECK(run::value_and_grad(reset, fg::Vec<1>{1}, x).gradient[0] == 1);

  const auto discarded = [](auto w, auto v) {
    const auto outside = log(w * v);
    return where(v > 0, fg::scan(3, v, [&](auto s, auto /*t*/) { return sqrt(w * s) + outside; }),
                 w);
  };
  CHECK(run::value_and_grad(discarded, fg::Vec<1>{1}, x).gradient[0] == 1);
}

TEST_CASE("a part of the state that the result ignores adds no NaN") {
  const auto f = [](auto w) {
    const auto end = fg::scan(3, std::tuple(w, w), [&](auto s, auto /*t*/) {
      return std::tuple(std::get<0>(s) * w, sqrt(-std::get<0>(s)));
    });
    return std::get<0>(end);
  };
  CHECK(run::value_and_grad(f, fg::Vec<1>{2}).gradient[0] == 32);
}

TEST_CASE("a branch before an inner scan rejects what that scan gave at the step before") {
  const auto f = [](auto w, auto x) {
    return fg::scan(2, x * w, [&](auto s, auto /*t*/) {
      return fg::scan(1, -where(s > 0, s, 1), [&](auto u, auto /*t*/) { return u * w; });
    });
  };
  CHECK(run::value_and_grad(f, fg::Vec<1>{2}, fg::Vec<1>{-1}).gradient[0] == -1);
}

TEST_CASE("lifted states, and integer counters") {
  const auto f = [](auto x) {
    const auto total = fg::scan(3, fg::lift(x, 0), [&](auto s, auto /*t*/) { return s + x; });
    const auto start = fg::lift(x, std::tuple(0.5, 0));
    const auto [doubled, count] = fg::scan(5, start, [&](auto& s, auto t) {
      auto& [value, k] = s;
      value += total;
      k = where((value > 2) && (t % 2 == 0), k + 1, k);
      return s;
    });
    return std::tuple(doubled, count);
  };
  const auto [value, count] = run::eval(f, fg::Vec<1>{0.25});
  CHECK(value[0] == 4.25);
  CHECK(count[0] == 2);
}
