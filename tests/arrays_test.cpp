// Whole-array expressions.
#include "support/strided.hpp"

using test::largest_error;
using test::Shape;
using test::Strided;
using Doubles = std::vector<double>;

namespace {

// Every eighth is long enough for several chunks.
Shape random_shape(fg::Rng& rng, int trial) {
  Shape shape(1 + rng.below(4));
  std::size_t size = 1;
  for (std::size_t& extent : shape) size *= extent = 1 + rng.below(rng.below(2) == 0 ? 3 : 11);
  shape[rng.below(shape.size())] *= trial % 8 == 0   ? 70000 / size + 1
                                    : trial % 2 == 0 ? 1500 / size + 1
                                                     : 1;
  return shape;
}

Shape broadcastable_to(Shape shape, fg::Rng& rng) {
  for (std::size_t& extent : shape) extent = rng.below(3) == 0 ? 1 : extent;
  if (rng.below(3) == 0) shape.erase(shape.begin());
  return shape;
}

}  // namespace

TEST_CASE("random shapes and strides against plain loops, with the same bits on any threads") {
  const fg::Threads pool{3};
  fg::Rng rng{1};
  for (int trial = 0; trial < 2 * TEST_TRAINING_STEPS + 40; ++trial) {
    CAPTURE(trial);
    const bool plain = trial % 3 == 0;
    const Shape shape = random_shape(rng, trial);
    const auto axis = static_cast<int>(rng.below(shape.size()));
    Shape kept = shape;
    kept[axis] = 1;
    Strided a(shape, rng, plain), b(broadcastable_to(shape, rng), rng, plain);
    std::vector<Strided> got;  // the elements, their sums and maxima, and both gradients
    for (const Shape& each : {shape, kept, kept, shape, b.shape()})
      got.emplace_back(each, rng, plain);

    std::vector<Strided> expected = got;
    double total = 0;
    test::for_each_index(
        shape, [&](const Shape& i) { expected[1][i] = expected[4][i] = 0, expected[2][i] = -9; });
    test::for_each_index(shape, [&](const Shape& i) {
      const double y = a[i] * b[i] + a[i] - b[i] * b[i];
      total += expected[0][i] = y;
      expected[1][i] += y;
      expected[2][i] = std::max(expected[2][i], y);
      expected[3][i] = b[i] + 1;
      expected[4][i] += a[i] - 2 * b[i];
    });

    const auto run = [&](const auto& policy) {
      std::vector<Strided> out = got;
      const auto f = [](auto x, auto y) { return x * y + x - y * y; };
      const auto y = f(fg::array(a), fg::array(b));
      fg::assign(policy, out[0], y);
      fg::assign(policy, out[1], sum(y, axis, true));
      fg::assign(policy, out[2], amax(y, axis, true));
      const auto x0 = fg::array(a).grad_into(out[3]);
      const auto x1 = fg::array(b).grad_into(out[4]);
      const auto summed = [&](auto p, auto q) { return sum(f(p, q)); };
      Doubles all{trial % 5 < 2 ? fg::value_and_grad(policy, summed, x0, x1)
                                : fg::value_and_grad(policy, summed(x0, x1))};
      CHECK(all[0] == test::near(total, 1e-9));
      for (std::size_t i = 0; i < out.size(); ++i) {
        CAPTURE(i);
        CHECK(largest_error(out[i].storage(), expected[i].storage()) < 1e-9);
        all.insert(all.end(), out[i].storage().begin(), out[i].storage().end());
      }
      return all;
    };
    CHECK((run(fg::Threads{1}) == run(pool)));
    CHECK((run(fg::Unfused{}) == run(fg::Unfused{pool})));
  }
}

TEST_CASE("reductions over an axis, with and without it") {
  const Doubles values{1, 5, 3, 4, 2, 6};
  const auto m = fg::array(values, {2, 3});
  CHECK(sum(m, 0).shape() == Shape{3});
  CHECK(sum(m, -1, true).shape() == Shape{2, 1});
  CHECK(fg::eval(sum(m, 0)) == Doubles{5, 7, 9});
  CHECK(fg::eval(mean(m, 1)) == Doubles{3, 4});
  CHECK(fg::eval(amin(m, 1)) == Doubles{1, 2});
  CHECK(fg::eval(sum(fg::array(values, {1, 2, 3, 1}), 1)) == Doubles{5, 7, 9});
  CHECK(fg::eval(m - mean(m, 1, true)) == Doubles{-2, 2, 0, 0, -2, 2});
  CHECK(fg::value(max(m) - min(m)) == 5);
  CHECK(fg::value(dot(m, m)) == 91);
  CHECK(fg::value(mse(m, 2 * m)) == test::near(91. / 6));
  CHECK_FAILS(sum(m, 2), "axis 2 is out of range for an array of shape (2, 3)");
  CHECK_FAILS(dot(m, fg::array(values)), "(2, 3) and (6,)");
}

TEST_CASE("logsumexp does not overflow, and its gradient is the softmax") {
  const Doubles values{1000, 1000 + std::log(3), -test::infinity, -test::infinity};
  Doubles slopes(4);
  CHECK(fg::value_and_grad(logsumexp(fg::array(values).grad_into(slopes))) ==
        test::near(1000 + std::log(4), 1e-15));
  CHECK(test::largest_error(slopes, {0.25, 0.75, 0, 0}) < 1e-12);
  CHECK(fg::plan_of(logsumexp(fg::array(values).grad_into(slopes))).temporaries.size() <= 4);
  const Doubles by_row = fg::eval(logsumexp(fg::array(values, {2, 2}), 1));
  CHECK(by_row[0] == test::near(1000 + std::log(4), 1e-15));
  CHECK(by_row[1] == -test::infinity);
  CHECK(logsumexp(fg::array(values, {2, 2}), 0, true).shape() == Shape{1, 2});
}

TEST_CASE("gradients through inner reductions against finite differences") {
  const auto f = [](auto x, auto w) {
    const auto shifted = x - amax(x, 1, true);
    const auto softmax = exp(shifted) / sum(exp(shifted), 1, true);
    return mean(softmax * w) * norm(x - mean(x, 0)) + min(x * w);
  };
  fg::Rng rng{2};
  Doubles x = test::random_values<double>(12, rng), w = test::random_values<double>(4, rng);
  Doubles by_x(12), by_w(4);
  const auto loss = f(fg::array(x, {3, 4}).grad_into(by_x), fg::array(w).grad_into(by_w));
  CHECK(fg::value_and_grad(loss) == test::near(fg::value(loss), 1e-14));
  for (const auto& [inputs, gradient] : {std::pair(&x, &by_x), std::pair(&w, &by_w)}) {
    for (std::size_t i = 0; i < inputs->size(); ++i) {
      (*inputs)[i] += 1e-6;
      const double above = fg::value(loss);
      (*inputs)[i] -= 2e-6;
      CHECK((*gradient)[i] == test::near((above - fg::value(loss)) / 2e-6, 1e-7));
      (*inputs)[i] += 1e-6;
    }
  }
}

TEST_CASE("ties share a gradient, and rejected or stopped branches get none") {
  Doubles x{4, -1, 4, 0}, gradient(4, 9);
  const auto a = fg::array(x).grad_into(gradient);
  CHECK(fg::value_and_grad(max(a)) == 4);
  CHECK(gradient == Doubles{0.5, 0, 0.5, 0});
  fg::value_and_grad(sum(where(a > 0, sqrt(a), a)));
  CHECK(gradient == Doubles{0.25, 1, 0.25, 1});
  fg::value_and_grad(sum(where(a > 9, sum(sqrt(a)), stop_gradient(a))));
  CHECK(gradient == Doubles(4, 0));
  x[1] = test::nan;
  CHECK(std::isnan(fg::value(max(a))));
}

TEST_CASE("a result may alias an operand") {
  Doubles x{1, 2, 3, 4};
  auto a = fg::array(x);
  a = a - 2 * a;
  CHECK(x == Doubles{-1, -2, -3, -4});
  a /= mean(a) * 0.4;
  CHECK(x == Doubles{1, 2, 3, 4});
  fg::assign(std::span(x).first(2), sum(fg::array(x, {2, 2}), 1));
  CHECK(x == Doubles{3, 7, 3, 4});
  CHECK(fg::value_and_grad(sum(square(a.grad_into(x)))) == 83);
  CHECK(x == Doubles{6, 14, 6, 8});

  Doubles line(5000);
  std::iota(line.begin(), line.end(), 0);
  fg::array(std::span(line).last(4999)) = fg::array(std::span(line).first(4999));
  CHECK(line[4999] == 4998);
}

TEST_CASE("the gradients of a stencil's shifted views add up") {
  Doubles u{0, 1, 4, 9}, gradient(4, 7);
  const auto part = [&](std::size_t first) {
    return fg::array(std::span(u).subspan(first, 3))
        .grad_into(std::span(gradient).subspan(first, 3));
  };
  CHECK(fg::value_and_grad(sum(square(part(1) - part(0)))) == 35);
  CHECK(gradient == Doubles{-2, -4, -4, 10});
}

TEST_CASE("functions of arrays nest, and an unused argument's gradient is 0") {
  const Doubles a{1, 2}, b{10, 20}, k{100, 200};
  const auto outer = [&](auto x, auto y) {
    CHECK(fg::value([](auto p, auto q) { return sum(p * q); }, y, fg::array(k)) == 5000);
    CHECK(fg::eval([&](auto p) { return p - x; }, fg::array(k)) == Doubles{99, 198});
    return sum(x * x);
  };
  Doubles by_a(2, 7), by_b(2, 7);
  fg::value_and_grad(outer, fg::array(a).grad_into(by_a), fg::array(b).grad_into(by_b));
  CHECK(by_b == Doubles{0, 0});
  CHECK(by_a == Doubles{2, 4});
}

TEST_CASE("an expression keeps its temporaries, and views what has a name") {
  std::vector<float> named{1, 2};
  const auto make = [&] {
    return square(fg::array(std::vector<float>{3, 4})) * fg::array(named) + 0.5;
  };
  const auto expression = make();
  named[0] = 10;
  CHECK(fg::eval(expression) == std::vector<float>{90.5, 32.5});
  fg::array(named) = 7;
  CHECK(named == std::vector<float>{7, 7});
}

TEST_CASE("a long sum of floats stays accurate") {
  const std::vector<float> tenths(3'000'000, 0.1F);
  CHECK(fg::value(mean(fg::array(tenths))) == test::near(0.1F, 1e-7));
  CHECK(fg::eval(mean(fg::array(tenths, {tenths.size() / 3, 3}), 0))[2] == test::near(0.1F, 1e-6));
}

TEST_CASE("empty arrays, and shapes that do not fit") {
  Doubles nothing, three{1, 2, 3}, gradient(3, 9);
  const auto empty = fg::array(nothing, {0, 3});
  CHECK(fg::eval(sum(empty, 0)) == Doubles{0, 0, 0});
  CHECK(fg::eval(sum(empty, 1)).empty());
  CHECK(std::isnan(fg::value(mean(empty))));
  CHECK(fg::value_and_grad(sum(empty * fg::array(three).grad_into(gradient))) == 0);
  CHECK(gradient == Doubles{0, 0, 0});
  CHECK_FAILS(max(empty), "no largest");

  const Doubles six(6);
  CHECK_FAILS(fg::assign(three, fg::array(six, {3, 2}) + fg::array(three)), "(3, 2) and (3,)");
  CHECK_FAILS(fg::assign(three, fg::array(six, {2, 3})), "shape (2, 3) to an array of shape (3,)");
  CHECK_FAILS(fg::array(six, {2, 2}), "(6,) cannot stand for shape (2, 2)");
  CHECK_FAILS(fg::array(six).grad_into(three), "(3,) cannot stand for shape (6,)");
  CHECK_FAILS(fg::value(fg::array(six)), "has shape (6,)");
  CHECK(three == Doubles{1, 2, 3});
}

TEST_CASE("a function of arrays is copied, and a tie shares an inner maximum's gradient") {
  const std::vector<float> x{2, 2, 2, 1};
  const auto counting = [calls = 0](auto v) mutable { return sum(v * ++calls); };
  CHECK(fg::value(counting, fg::array(x)) == 7);
  CHECK(fg::value(counting, fg::array(x)) == 7);

  std::vector<float> slopes(4);
  fg::value_and_grad(sum(6 * amax(fg::array(x, {1, 4}).grad_into(slopes), 1)));
  CHECK(slopes == std::vector<float>{2, 2, 2, 0});
}
