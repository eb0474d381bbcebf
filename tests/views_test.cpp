// rows, series, windows and Batches.
#include <numeric>
#include <span>

#include "support/check.hpp"
#include "support/views.hpp"

using test::contents;
using Floats = std::vector<float>;

TEST_CASE("rows views containers, pointers and tables") {
  const Floats six{1, 2, 3, 4, 5, 6};
  const float c_array[2][3] = {{1, 2, 3}, {4, 5, 6}};
  CHECK(contents(fg::rows<2>(six)) == six);
  CHECK(contents(fg::rows<2>(std::span(six))) == six);
  CHECK(contents(fg::rows<2>(six.data(), 2)) == Floats{1, 2, 3, 4});
  CHECK(contents(fg::rows<2>(std::array{1.F, 2.F})) == Floats{1, 2});
  CHECK(contents(fg::rows<3>(c_array)) == six);
  CHECK(contents(fg::rows<2>(std::vector<fg::Vec<2>>{{1, 2}, {3, 4}, {5, 6}})) == six);
  CHECK(contents(fg::rows<2>(fg::Table(3, 2, six))) == six);
  CHECK(contents(fg::rows<2>(std::vector<std::int8_t>{-1, 2})) == Floats{-1, 2});
  CHECK(contents(fg::rows<2>(std::vector<std::uint8_t>{255, 2})) == Floats{255, 2});
}

TEST_CASE("a view does not copy, and keeps a temporary alive") {
  Floats data{1, 2};
  const auto view = fg::rows<2>(data);
  data[1] = 7;
  CHECK(contents(view) == Floats{1, 7});
  const auto of_temporaries = fg::rows<2>(Floats{1, 2, 3, 4}).select(std::vector{1});
  CHECK(contents(of_temporaries) == Floats{3, 4});
}

TEST_CASE("select and columns compose") {
  Floats data(12);
  std::iota(data.begin(), data.end(), 0);
  const auto all = fg::rows<3>(data);
  CHECK(contents(all.columns<1, 2>().select({3, 0, 3})) == Floats{10, 11, 1, 2, 10, 11});
  CHECK(contents(all.select(std::vector<std::size_t>{3, 1}).select({1}).columns<0, 2>()) ==
        Floats{3, 4});
  CHECK(contents(all.select(std::vector<short>{2})) == Floats{6, 7, 8});

  fg::map([](auto x) { return -x; }, all.columns<0, 2>().select({1}),
          all.columns<1, 2>().select({0}));
  CHECK(data == Floats{0, 1, 2, -1, -2, 5, 6, 7, 8, 9, 10, 11});
}

TEST_CASE("series and windows") {
  const Floats data{1, 2, 3, 4, 5, 6};
  const auto digits = [](auto s) {
    return fg::scan(s.length(), 0, [&](auto total, auto t) { return 10 * total + s.at(t); });
  };
  Floats out(2);
  fg::map(digits, fg::rows<1>(out), fg::series<1>(data, 3));
  CHECK(out == Floats{123, 456});
  fg::map(digits, fg::rows<1>(out), fg::windows<1>(data, 5));
  CHECK(out == Floats{12345, 23456});
  fg::map(digits, fg::rows<1>(out), fg::windows<2>(data, 2).columns<1, 1>().select({1, 0}));
  CHECK(out == Floats{46, 24});

  const auto pick = [](auto s, auto row) { return sum(s.at(row)); };
  CHECK(fg::value(pick, fg::windows<2>(data, 2), fg::rows<1>(std::vector{0, 1})) == 7);
  CHECK_FAILS(fg::value(pick, fg::windows<2>(data, 2), fg::rows<1>(std::vector{0, 2})),
              "index 2 is out of range");
}

TEST_CASE("bad views are refused with the cause") {
  const Floats ten(10);
  const auto f = [](auto x, auto y) { return x * y; };
  CHECK_FAILS(fg::rows<4>(ten), "10 values as rows of width 4");
  CHECK_FAILS(fg::rows<2>(fg::Table(2, 4)), "4 columns as rows of width 2");
  CHECK_FAILS(fg::rows<1>(ten.data(), -1), "must not be negative");
  CHECK_FAILS(fg::rows<1>(static_cast<const float*>(nullptr), 3), "null pointer");
  CHECK_FAILS(fg::series<1>(ten, 3), "10 rows into sequences of length 3");
  CHECK_FAILS(fg::windows<1>(ten, 11), "10 rows into sequences of length 11");
  CHECK_FAILS(fg::windows<1>(ten, 0), "positive length");
  CHECK_FAILS(fg::rows<1>(ten).select({10}), "index 10 is out of range: the view has 10");
  CHECK_FAILS(fg::rows<1>(ten).select(std::vector{-1}), "index -1");
  CHECK_FAILS(fg::value(f, fg::rows<1>(ten), fg::rows<1>(ten.data(), 7)),
              "one has 10 samples, another 7");
  CHECK_FAILS(fg::value(f, fg::rows<1>(Floats{}), fg::rows<1>(Floats{})), "no rows");
  CHECK_FAILS(fg::value(f, fg::rows<1>(ten).select(std::vector<int>{}), fg::rows<1>(ten)),
              "no rows");

  std::vector indices{0};
  const auto refilled = fg::rows<1>(ten).select(indices);
  indices[0] = 99;
  CHECK_FAILS(fg::value(f, refilled, refilled), "index 99");
}

TEST_CASE("Batches gives each index once an epoch, in a new order") {
  fg::Rng rng{1};
  fg::Batches batches(50, 16, rng);
  CHECK(batches.per_epoch() == 4);
  std::vector<std::vector<fg::Index>> epochs(2);
  for (auto& order : epochs) {
    for (const std::size_t size : {16, 16, 16, 2}) {
      fg::Batches copy = batches;
      const auto batch = batches.next();
      CHECK(batch.size() == size);
      CHECK(std::ranges::equal(batch, copy.next()));
      order.insert(order.end(), batch.begin(), batch.end());
    }
  }
  CHECK(batches.epoch() == 2);
  CHECK(epochs[0] != epochs[1]);
  std::vector<fg::Index> sorted(50);
  std::iota(sorted.begin(), sorted.end(), 0);
  CHECK(epochs[0] != sorted);
  for (const auto& order : epochs) CHECK(std::ranges::is_permutation(order, sorted));
  CHECK_FAILS(fg::Batches(5, 0, rng), "positive count and batch size");
}

TEST_CASE("map may work in place, but not overwrite another sample's input") {
  Floats data(600, 1);
  const auto negate = [](auto x) { return -x; };
  CHECK_FAILS(fg::map(negate, fg::rows<1>(data.data() + 1, 599), fg::rows<1>(data.data(), 599)),
              "would overwrite");
  CHECK_FAILS(fg::map([](auto s) { return s.at(1); }, fg::rows<1>(data.data(), 599),
                      fg::windows<1>(data, 2)),
              "would overwrite");
  fg::map(negate, fg::rows<1>(data), fg::rows<1>(data));
  fg::map(negate, fg::rows<1>(data.data() + 300, 300), fg::rows<1>(data.data(), 300));
  fg::map(negate, fg::rows<2>(data).columns<0, 1>(), fg::rows<2>(data).columns<1, 1>());
  CHECK(Floats{data[0], data[1], data[598], data[599]} == Floats{1, -1, -1, 1});
}

TEST_CASE("at copies a sample's row, through selections and columns") {
  const std::vector<int> data{1, 2, 3, 4, 5, 6};
  const auto view = fg::rows<3>(data).select({1, 0}).columns<1, 2>();
  CHECK(view.at(0)[0] == 5);
  CHECK(view.at(1)[1] == 3);
  CHECK_FAILS(view.at(2), "out of range");
}
