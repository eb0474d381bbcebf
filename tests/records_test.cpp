// Views of structs, several outputs of a call, whole states, and errors that name a key or a
// sample.
#include "support/check.hpp"

using test::flat;
using test::near;

namespace {

struct Plain {
  std::uint8_t flag;
  fg::Vec<3> x;
  double weight;
  float y, unused;
  int column;
  fg::Mat<2, 2> turn;
};

template <class X, class Y>
struct ByTypes {
  X x;
  Y y;
};

template <template <int, class = float> class V = fg::Vec>
struct ByTemplate {
  V<3> x;
  V<1> y;
};

std::vector<Plain> plain_records(int count) {
  std::vector<Plain> all;
  for (int i = 0; i < count; ++i) {
    const auto f = static_cast<float>(i);
    all.push_back({static_cast<std::uint8_t>(i % 2),
                   {f, 2 * f, -f},
                   0.5 * i,
                   f + 1,
                   NAN,
                   i % 3,
                   {1, f, 3, 4}});
  }
  return all;
}

}  // namespace

TEST_CASE("a function sees the members of a plain struct, each in its type") {
  for (const int count : {1, 7, 130}) {
    const std::vector<Plain> all = plain_records(count);
    std::vector<double> bound(count), named(count);
    fg::map(
        [](const auto& record) {
          const auto& [flag, x, weight, y, unused, column, turn] = record;
          return fg::cast<double>(x[column] + y * flag + turn(0, 1)) + weight;
        },
        fg::rows<1>(bound), fg::rows(all));
    fg::map([](auto record) { return record[&Plain::y] - record[&Plain::x][1]; },
            fg::rows<1>(named), fg::rows(all));
    for (int i = 0; i < count; ++i) {
      CHECK(bound[i] == all[i].x[i % 3] + (i + 1) * (i % 2) + i + 0.5 * i);
      CHECK(named[i] == 1 - i);
    }
  }
}

TEST_CASE_TEMPLATE("a struct that is a template keeps its members' names", Record,
                   ByTypes<fg::Vec<3>, float>, ByTemplate<>) {
  std::vector<Record> all{{{1, 2, 3}, {1}}, {{0, 0, 0}, {9}}, {{4, 5, 6}, {2}}};
  const auto loss = [](auto w, const auto& record) { return record.y * dot(w, record.x); };
  const auto [value, gradient] =
      fg::value_and_grad(loss, fg::Vec<3>{1, 0, 0}, fg::rows(all).select({2, 0}));
  CHECK(value == 4.5);
  CHECK(gradient == fg::Vec<3>{4.5, 6, 7.5});
  CHECK(fg::rows(all).select({2})[&Record::x].at(0) == fg::Vec<3>{4, 5, 6});

  fg::map([](auto record) { return record.x = record.x * record.y, record.y = -record.y, record; },
          fg::rows(all), fg::rows(all));
  CHECK(all[2].x == fg::Vec<3>{8, 10, 12});
  CHECK(all[1].y == -9);
  CHECK_FAILS(fg::rows(all).select({3}), "index 3 is out of range");
  CHECK_FAILS(fg::value([](auto record, auto) { return record.y; }, fg::rows(all),
                        fg::rows<1>(std::vector<float>(2))),
              "disagree");
  CHECK_FAILS(fg::map([](auto record) { return record; }, fg::rows(std::span(all).last(2)),
                      fg::rows(std::span(all).first(2))),
              "overwrite");
}

TEST_CASE("map writes several outputs, of several types") {
  for (const std::size_t count : {1, 70}) {
    fg::Rng rng{1};
    const auto x = test::random_values(2 * count, rng);
    std::vector<float> doubled(2 * count), path(3 * count);
    std::vector<double> sums(count);
    const auto three = [](auto v, auto steps) {
      return std::tuple(2 * v, fg::trajectory(steps, v[0], [](auto s, auto t) { return s + t; }),
                        sum(v));
    };
    fg::map(three, std::tuple(fg::rows<2>(doubled), fg::series<1>(path, 3), fg::rows<1>(sums)),
            fg::rows<2>(x), 3);
    for (std::size_t i = 0; i < count; ++i) {
      CHECK(doubled[2 * i + 1] == 2 * x[2 * i + 1]);
      CHECK(path[3 * i + 2] == near(x[2 * i] + 3));
      CHECK(sums[i] == x[2 * i] + x[2 * i + 1]);
    }
  }
}

TEST_CASE("a gradient call writes what each sample reached") {
  // The rate is shared work, so this has a second program too.
  const auto decay = [](auto m, auto x, auto steps) {
    const auto rate = exp(m) / 8;
    const auto [last, path] = fg::scan_with_trajectory(
        steps, x, [&](auto s, auto) { return rate * s * 0.5; }, [](auto s, auto) { return s[0]; });
    return std::tuple(last[0], x[0], last, path);
  };
  for (const std::size_t count : {2, 300}) {
    std::vector<fg::Vec<8>> states(count);
    for (std::size_t i = 0; i < count; ++i) states[i] = fg::Vec<8>{} + static_cast<float>(i);
    std::vector<float> paths(2 * count);
    const auto [means, gradient] =
        fg::value_and_grad(fg::Threads{2}, decay, fg::Mat<8, 8>{}, fg::rows(states), 2,
                           fg::into(fg::rows(states), fg::series<1>(paths, 2)));
    const double middle = static_cast<double>(count - 1) / 2;
    CHECK(std::get<0>(means) == near(middle / 4));
    CHECK(std::get<1>(means) == near(middle));
    CHECK(gradient(1, 5) == near(middle / 4 / 64));
    for (std::size_t i = 0; i < count; ++i) {
      CHECK(states[i][7] == near(static_cast<double>(i) / 4));
      CHECK(paths[2 * i] == near(static_cast<double>(i) / 2));
    }
  }

  fg::Vec<1> w{1};
  fg::SGD<fg::Vec<1>> sgd({.lr = 1});
  std::vector<float> errors(2);
  const auto fit = [](auto own, auto y) { return std::pair(square(own - y), own - y); };
  const std::vector<float> targets{2, 4};
  CHECK(fg::train_step(fit, w, sgd, fg::rows<1>(targets), fg::into(fg::rows<1>(errors))) == 5);
  CHECK(errors == std::vector<float>{-1, -3});
  CHECK(w[0] == 5);
  errors.pop_back();
  CHECK_FAILS(fg::value(fit, w, fg::rows<1>(targets), fg::into(fg::rows<1>(errors))), "disagree");
}

TEST_CASE("where chooses between whole states") {
  struct State {
    fg::Var<2> position;
    fg::Var<1, fg::Index> age;
  };
  const auto restart = [](auto x) {
    const State now = where(x[0] < 0, State{0, 0}, State{sqrt(x), 7});
    return sum(now.position) * now.age;
  };
  const auto [value, gradient] = fg::value_and_grad(restart, fg::Vec<2>{4, 16});
  CHECK(value == 42);
  CHECK(gradient == fg::Vec<2>{7.0 / 4, 7.0 / 8});
  CHECK(fg::value_and_grad(restart, fg::Vec<2>{-4, 16}).gradient == fg::Vec<2>{});

  const auto nested = [](auto x) {
    const auto [pair, list] = fg::where(x[0] > 0, std::tuple(std::pair(0, 1), std::array{x, x}),
                                        std::tuple(std::pair(x, x[1]), std::array{-x, 2 * x}));
    return concat(pair.first, pair.second, list[1]);
  };
  CHECK(fg::eval(nested, fg::Vec<2>{1, 2}) == fg::Vec<5>{0, 0, 1, 1, 2});
  CHECK(fg::eval(nested, fg::Vec<2>{-1, 2}) == fg::Vec<5>{-1, 2, 2, -2, 4});
  CHECK(nested(fg::Vec<2>{1, 2}) == fg::Vec<5>{0, 0, 1, 1, 2});
  CHECK(nested(fg::Vec<2>{-1, 2}) == fg::Vec<5>{-1, 2, 2, -2, 4});
}

TEST_CASE("a refused update names the parameter and the sample") {
  struct Model {
    fg::Buffer<1> fixed;
    std::array<fg::Mlp<fg::Tanh, 1, 1, 1>, 12> blocks;
  } model{};
  fg::Adam<Model> adam;
  Model gradient{};
  std::get<2>(gradient.blocks[11].layers).bias[0] = NAN;
  CHECK_FAILS(adam.step(model, gradient), "in blocks.11.2.bias)");

  // Only a slope is infinite, and only with this call's noise.
  const auto root = [](const fg::Linear<1, 1>& line, auto x, auto noise) {
    return sqrt(line(abs(x - fg::uniform<1>(noise))));
  };
  for (const std::size_t count : {3, 500}) {
    std::vector<float> x(count);
    fg::Rng rng{4}, same = rng;
    fg::map([](auto noise) { return fg::uniform<1>(noise); }, fg::rows<1>(x), same);
    for (std::size_t i = 0; i + 2 < count; ++i) x[i] = 2;
    fg::Linear<1, 1> line{{1}, {0}};
    fg::SGD<fg::Linear<1, 1>> sgd;
    CHECK_FAILS(fg::train_step(root, line, sgd, fg::rows<1>(x), rng),
                "at sample " + std::to_string(count - 2) +
                    " of the batch, the gradient is not finite (NaN or infinity in weight)");
    CHECK(rng == same);
    CHECK(flat(line) == std::vector<double>{1, 0});
  }
  fg::RunningNorm<1> norm;
  CHECK_FAILS(norm.update(fg::rows<1>(std::vector<float>{1, 2, NAN})), "in sample 2");
}
