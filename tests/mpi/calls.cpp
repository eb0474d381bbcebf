// fg::Mpi, on any number of ranks. Each compares the job's result with what it computes alone.
#include <fusegrad/mpi.hpp>
#include <thread>

#include "../support/allocations.hpp"
#include "../support/check.hpp"

using test::flat;
using test::largest_error;

namespace {

const fg::Mpi& mpi() {
  static const fg::Mpi world;
  return world;
}

bool is_last() { return mpi().rank() == mpi().size() - 1; }

// For a check that needs one rank to differ from another.
bool alone() { return mpi().size() == 1; }

bool same_on_all_ranks(const std::vector<double>& own) {
  std::vector<double> first = own;
  MPI_Bcast(first.data(), static_cast<int>(first.size()), MPI_DOUBLE, 0, MPI_COMM_WORLD);
  return first == own;
}

struct Net {
  fg::Mlp<fg::Tanh, 3, 9, 3> layers;
  fg::Param<1, double> gain;
};

constexpr auto plain_loss = [](const Net& net, auto x) {
  return fg::mse(net.layers(x) * fg::cast<float>(net.gain), x);
};

constexpr auto noisy_rollout = [](const Net& net, auto x, auto steps, auto noise) {
  const auto step = [&](auto s, auto) { return net.layers(s) + 0.1 * fg::normal<3>(noise); };
  const auto end = fg::scan(steps, x, step);
  return std::tuple(sum(square(end)), end);
};

struct Problem {
  fg::Rng rng{7};
  Net net;
  fg::Adam<Net> adam{{.lr = 0.01}};
  std::vector<float> data = test::random_values(3 * 9001, rng);

  Problem() { test::randomise(net, rng); }
  auto first(std::size_t count) const { return fg::rows<3>(data.data(), count); }

  // 0, 700, 1, 1,400, ... rows of the batch.
  auto shard() const {
    const auto size_of = [](int rank) -> std::size_t {
      return alone() ? 50 : rank % 2 == 1 ? 350 * (rank + 1) : rank / 2;
    };
    std::size_t start = 0, total = 0;
    for (int rank = 0; rank < mpi().size(); total += size_of(rank++))
      start += rank < mpi().rank() ? size_of(rank) : 0;
    return std::pair(fg::rows<3>(data.data() + 3 * start, size_of(mpi().rank())), first(total));
  }
};

}  // namespace

TEST_CASE_FIXTURE(Problem, "the whole batch gives the bits of one process") {
  const fg::Threads pool{1 + mpi().rank() % 3};
  for (const std::size_t count : {1, 17, 100, 257, 1001, 2817, 9001}) {
    CAPTURE(count);
    const auto expected = fg::value_and_grad(plain_loss, net, first(count));
    const auto got = fg::value_and_grad(mpi().with(pool), plain_loss, net, first(count));
    CHECK(got.value == expected.value);
    CHECK(flat(got.gradient) == flat(expected.gradient));
    CHECK(fg::value(mpi(), plain_loss, net, first(count)) ==
          fg::value(plain_loss, net, first(count)));

    Problem single = *this;
    const auto [loss, end] =
        fg::train_step(noisy_rollout, single.net, single.adam, first(count), 3, single.rng);
    const auto [our_loss, our_end] =
        fg::train_step(mpi().with(pool), noisy_rollout, net, adam, first(count), 3, rng);
    CHECK((our_loss == loss && flat(our_end) == flat(end) && rng == single.rng));
    CHECK(flat(net) == flat(single.net));
  }
}

TEST_CASE_FIXTURE(Problem,
                  "an all-reduce gives the same mean to all, and weighs every sample equally") {
  const auto check = [&](fg::Split split, const auto& own, const auto& whole) {
    const auto expected = fg::value_and_grad(plain_loss, net, whole);
    const auto got = fg::value_and_grad(mpi().with(split), plain_loss, net, own);
    CHECK(got.value == test::near(expected.value, 1e-5));
    CHECK(largest_error(flat(got.gradient), flat(expected.gradient)) < 1e-5);
    fg::train_step(mpi().with(split), plain_loss, net, adam, own);
    CHECK(same_on_all_ranks(flat(net)));
  };
  for (const std::size_t count : {1, 100, 9001})
    check(fg::Split::all_reduce, first(count), first(count));
  check(fg::Split::shards, shard().first, shard().second);

  const auto shards = mpi().with(fg::Split::shards);
  const std::vector<float> record(is_last() ? 5 : 0, 2);
  CHECK(fg::value(shards, [](auto s) { return s.at(2); }, fg::windows<1>(record, 3)) == 2);
  CHECK_FAILS(fg::value(shards, plain_loss, net, first(0)), "the shards of all ranks are empty");
}

TEST_CASE("noise never repeats between shards") {
  const auto own_draw = [](auto slot, auto noise) {
    return std::tuple(slot[0], slot * fg::uniform<1>(noise));
  };
  fg::Vec<8> slot;
  slot[mpi().rank() % 8] = 1;
  fg::Rng rng{1};
  auto [unused, draws] = fg::value(mpi().with(fg::Split::shards), own_draw, fg::rows<8>(slot), rng);
  std::vector<float> drawn(draws.begin(), draws.begin() + std::min(mpi().size(), 8));
  std::sort(drawn.begin(), drawn.end());
  CHECK(drawn[0] > 0);
  CHECK(std::adjacent_find(drawn.begin(), drawn.end()) == drawn.end());
  CHECK(rng.counter == 1);
}

TEST_CASE_FIXTURE(Problem, "work that a batch shares, and that shards do differently") {
  const auto scaled = [](auto p, auto x, auto scale) { return sum(exp(scale * p)) * x[0]; };
  const fg::Vec<8> p{0.5F};
  CHECK(flat(fg::value_and_grad(mpi(), scaled, p, first(2817), 2.0F).gradient) ==
        flat(fg::value_and_grad(scaled, p, first(2817), 2.0F).gradient));

  // Rank r has a scale of r + 1, and as many samples of 1, except that rank 1 has none.
  const auto count = [](int rank) { return rank == 1 ? 0 : rank + 1; };
  double total = 0, samples = 0;
  for (int rank = 0; rank < mpi().size(); samples += count(rank++))
    total += count(rank) * (rank + 1) * std::exp(0.5 * (rank + 1));
  const std::vector<float> ones(count(mpi().rank()), 1);
  const auto [value, gradient] =
      fg::value_and_grad(mpi().with(fg::Split::shards), scaled, p, fg::rows<1>(ones),
                         static_cast<float>(mpi().rank() + 1));
  CHECK(gradient[0] == test::near(total / samples));
}

TEST_CASE_FIXTURE(Problem, "L-BFGS, and a function of no batch") {
  Net single = net;
  fg::LBFGS<Net> lbfgs({.max_iter = 5}), single_lbfgs({.max_iter = 5});
  fg::train_step(plain_loss, single, single_lbfgs, first(2000));
  fg::train_step(mpi(), plain_loss, net, lbfgs, first(2000));
  CHECK(flat(net) == flat(single));
  CHECK(fg::value_and_grad(mpi(), [](auto x) { return x * x; }, fg::Vec<1>{3}).gradient[0] == 6);
}

TEST_CASE_FIXTURE(Problem, "broadcast makes models and optimizers equal") {
  const Problem start = *this;
  for (int step = 0; step <= mpi().rank(); ++step)
    fg::train_step(plain_loss, net, adam, first(9)), rng();
  adam.options.lr += mpi().rank();
  if (!alone())
    CHECK_FAILS(fg::train_step(mpi(), plain_loss, net, adam, first(600)), "fg::broadcast");
  fg::broadcast(mpi(), net, adam, rng);
  fg::train_step(mpi(), plain_loss, net, adam, first(600));

  Problem single = start;
  for (const int count : {9, 600})
    fg::train_step(plain_loss, single.net, single.adam, first(count));
  CHECK(flat(net) == flat(single.net));
  CHECK(rng.counter == start.rng.counter + 1);
}

TEST_CASE_FIXTURE(Problem, "ranks that disagree get an error, and can go on") {
  if (alone()) return;
  const Problem start = *this;
  const auto step = [&](const fg::Mpi& where, auto rows, int steps = 1) {
    fg::train_step(where, noisy_rollout, net, adam, rows, steps, rng);
  };
  CHECK_FAILS(step(mpi(), first(is_last() ? 99 : 100)), "the batch size: 100 and 99");
  CHECK_FAILS(step(mpi(), first(100), is_last() ? 2 : 1), "a number");
  CHECK_FAILS(step(mpi(), fg::rows<3>(std::as_const(data).data() + (is_last() ? 3 : 0), 100)),
              "the batch's data");
  CHECK_FAILS(step(is_last() ? mpi().with(fg::Split::shards) : mpi(), first(100)), "fg::Split");
  CHECK_FAILS(is_last() ? fg::broadcast(mpi(), net) : step(mpi(), first(100)),
              "the call: a training call and broadcast");
  CHECK_FAILS(is_last() ? void(fg::train_step(mpi(), plain_loss, net, adam, first(100)))
                        : step(mpi(), first(100)),
              "the function");
  adam.options.lr = is_last() ? 0.5 : 0.01;
  CHECK_FAILS(step(mpi(), first(100)), "the optimizer's options");

  const auto total = [](const auto& p, auto x) { return sum(p) * x[0]; };
  fg::Param<2> two{1, 1};
  fg::Param<3> three{2, 2, 2};
  CHECK_FAILS(is_last() ? fg::value_and_grad(mpi(), total, three, first(9)).value
                        : fg::value_and_grad(mpi(), total, two, first(9)).value,
              "the model's shape: 2 and 3 parameters");
  int number = mpi().rank();
  CHECK_FAILS(is_last() ? fg::broadcast(mpi(), number, three) : fg::broadcast(mpi(), number, two),
              "is [2] in the file, but [3] here");
  CHECK(number == mpi().rank());
  CHECK((flat(net) == flat(start.net) && adam.steps() == 0 && rng == start.rng));
}

TEST_CASE_FIXTURE(Problem, "bad input on one rank throws on all, and changes nothing") {
  const Problem start = *this;
  const auto shards = mpi().with(fg::Split::shards);
  const std::string culprit = "rank " + std::to_string(mpi().size() - 1) + ": ";
  CHECK_FAILS(fg::train_step(shards, noisy_rollout, net, adam, first(9), is_last() ? -1 : 1, rng),
              culprit + "a scan's step count must not be negative");
  CHECK_FAILS(
      fg::train_step(shards, plain_loss, net, adam, first(9), fg::samples(is_last() ? 8 : 9)),
      culprit + "the arguments disagree");
  if (is_last()) data[4] = NAN;
  CHECK_FAILS(fg::train_step(shards, plain_loss, net, adam, first(9)), "not finite");
  adam.options.skip_non_finite = true;
  CHECK(std::isnan(fg::train_step(shards, plain_loss, net, adam, first(9))));
  CHECK_FAILS(fg::save(mpi(), "/no/such/folder/run", net), "rank 0: cannot create");
  CHECK_FAILS(fg::load(mpi(), "/no/such/folder/run", net), "rank 0: cannot open");
  CHECK((flat(net) == flat(start.net) && adam.steps() == 0 && rng == start.rng));
}

TEST_CASE_FIXTURE(Problem, "a rank that leaves early is an error for the others") {
  const fg::Mpi own(MPI_COMM_WORLD);
  for (int i = 0; i < 2 && !is_last(); ++i)
    CHECK_FAILS(fg::value(own, plain_loss, net, first(9)), "has dropped its fg::Mpi");
}

TEST_CASE("it adopts the host program's communicator") {
  MPI_Comm half = MPI_COMM_NULL;
  const int parity = mpi().rank() % 2;
  MPI_Comm_split(MPI_COMM_WORLD, parity, 0, &half);
  const fg::Mpi part(half);
  MPI_Comm_free(&half);
  CHECK(part.rank() == mpi().rank() / 2);
  const fg::Vec<1> own{static_cast<float>(mpi().rank())};
  CHECK(fg::value(
            part.with(fg::Split::shards), [](auto x) { return x; }, fg::rows<1>(own)) ==
        parity + part.size() - 1);
  CHECK(mpi().local_rank() == mpi().rank());
  CHECK_FAILS(fg::Mpi(MPI_COMM_NULL), "MPI_COMM_NULL");
}

TEST_CASE_FIXTURE(Problem, "a repeated step allocates nothing") {
  for (const fg::Split split : {fg::Split::same_bits, fg::Split::shards}) {
    const auto step = [&] {
      fg::train_step(mpi().with(split), plain_loss, net, adam, first(2817));
    };
    step();
    CHECK(test::allocations_in(step).calls == 0);
  }
}

TEST_CASE_FIXTURE(Problem, "any one thread may call") {
  const auto expected = fg::value(plain_loss, net, first(9));
  int level = mpi().rank();  // That starts MPI.
  MPI_Query_thread(&level);
  CHECK(level >= MPI_THREAD_SERIALIZED);
  std::thread([&] { CHECK(fg::value(mpi(), plain_loss, net, first(9)) == expected); }).join();
}

TEST_CASE("a failure of MPI is an Error") {
  std::string bytes = "x";
  CHECK_FAILS(ranks_of(mpi()).all->broadcast(bytes, mpi().size()), "MPI failed");
}

TEST_CASE_FIXTURE(Problem, "least squares has the bits of one process, and adds up shards") {
  using Line = fg::Vec<2, double>;
  const auto off = [](auto line, auto x) {
    const auto row = fg::cast<double>(x);
    return fg::exp(line[0] * row[0]) + line[1] - row[1];
  };
  fg::LevenbergMarquardt<Line> solver;
  Line expected, together, sharded;
  const double cost = fg::least_squares(off, expected, solver, first(2817)).cost;
  CHECK(fg::least_squares(mpi(), off, together, solver, first(2817)).cost == cost);
  CHECK(flat(together) == flat(expected));
  const fg::Mpi shards = mpi().with(fg::Split::shards);
  CHECK(fg::least_squares(shards, off, sharded, solver, first(2817)).cost ==
        test::near(cost * mpi().size(), 1e-12));
  if (alone()) return;
  if (is_last()) solver.bound("", -1, 1);
  CHECK_FAILS(fg::least_squares(mpi(), off, together, solver, first(2817)), "disagree");
}
