// fg::kit, as the author of a layer, an optimizer or a solver uses it. Expected values are worked
// out by hand.
#include <new>

#include "support/check.hpp"
#include "support/files.hpp"

namespace {

namespace kit = fg::kit;
using Numbers = std::vector<double>;

struct Mixed {
  fg::ParamMat<2, 3, float, fg::Order::column_major> weight;
  fg::Buffer<1> seen;
  fg::Param<1, double> bias;
  int version = 0;
};

Mixed mixed(float first) {
  Mixed model{.weight = {}, .seen = {first}, .bias = {first + 6}, .version = 7};
  for (int i = 0; i < 6; ++i) model.weight(i / 3, i % 3) = first + static_cast<float>(i);
  return model;
}

struct Line {
  fg::Param<1, double> slope{2}, offset{1};
};

// Of the default Line, the residuals are 1, 2 and -4.
constexpr auto miss = [](const Line& line, auto x, auto y) {
  return line.slope * x + line.offset - y;
};
const Numbers xs{0, 1, 2}, ys{0, 1, 9};

struct Blend {
  static constexpr auto update(auto k, auto own, auto other) { return k[0] * own + k[1] * other; }
};

// Plain descent that shows what its optional members do. A step is lr times its number.
struct Marked {
  struct Options {
    double lr = 1;
    bool counts = true, promises = false;
  };
  static constexpr int moments = 1;
  static std::array<double, 2> coefficients(const Options& options) {
    return {options.lr, options.promises ? 1.0 : 0.0};
  }
  static void at_step(double* k, std::int64_t step) { k[0] *= static_cast<double>(step); }
  static bool starts_counting(const Options& options) { return options.counts; }
  static bool cannot_overflow(const std::array<double, 2>& k) { return k[1] == 1; }
  template <class T>
  static bool underflows(const T* /*k*/, T /*gradient*/, const T* moments) {
    return moments[0] == 13;
  }
  static constexpr auto update(auto k, auto weight, auto gradient, auto /*last*/) {
    return std::tuple(weight - k[0] * gradient, gradient + k[1] * 0);
  }
};

// Heun's method on the gradient flow, which evaluates twice.
struct Heun {
  using reevaluates = void;

  static void step(fg::Vec<1, double>& x, auto closure) {
    fg::Vec<1, double> first, second;
    closure(first);
    x[0] -= first[0] / 2;
    closure(second);
    x[0] += first[0] / 2 - (first[0] + second[0]) / 4;
  }
};

class Even {
 public:
  explicit Even(int value) : value_(value) {}
  int value() const { return value_; }

  void list_saved(auto file) {
    const auto members = [](auto own, std::pair<int, int>& copy) {
      own.add("value", copy.first);
      own.add_optional("factor", copy.second);
    };
    file.add_copy(*this, std::pair(value_, file.loads ? 3 : 1), members, [](auto own, auto& copy) {
      if (copy.first % 2 != 0) own.refuse("is odd");
      return Even(copy.first * copy.second);
    });
  }

 private:
  int value_;
};

}  // namespace

TEST_CASE("a solver's vector has the order of storage") {
  static_assert(kit::parameter_count<Mixed> == 7);
  static_assert(kit::parameter_epsilon<Mixed> == 0x1p-23 &&
                kit::parameter_epsilon<Line> == 0x1p-52);
  static_assert(std::is_same_v<kit::Owned<std::tuple<Line&, Mixed&>>, std::tuple<Line, Mixed>>);
  Mixed model = mixed(1);
  Numbers flat{-1};
  kit::read_parameters(model, flat);
  CHECK(flat == Numbers{1, 4, 2, 5, 3, 6, 7});
  CHECK(kit::storage_order<Mixed>() == std::vector<std::size_t>{0, 2, 4, 1, 3, 5, 6});
  flat[1] = flat[6] = 0.1;
  kit::write_parameters(flat, model);
  CHECK(model.weight(1, 0) == 0.1F);
  CHECK(model.bias[0] == 0.1);
  CHECK_FAILS(kit::write_parameters({1, 2}, model), "7 parameters, but the vector has 2");

  Numbers visits;
  kit::for_each_array_of<Mixed>("bias", [&](double number, double first, const auto& array) {
    visits.insert(visits.end(), {number, first, static_cast<double>(array.size())});
  });
  CHECK(visits == Numbers{1, 6, 1});
  CHECK_FAILS(kit::for_each_array_of<Mixed>("seen", [](auto&&...) {}), "are weight, bias");
}

TEST_CASE("the normal equations of a line") {
  const auto x = fg::rows<1>(xs), y = fg::rows<1>(ys);
  const fg::Threads pool{2};
  kit::NormalEquations equations;
  kit::normal_equations_into(fg::Bfloat16{pool}, equations, {}, miss, Line{}, x, y);
  CHECK(equations.size == 2);
  CHECK(equations.sums == Numbers{10.5, 3, 5, 3, 3, -6, -1, 21});
  CHECK(equations.hessian(0, 1) == 3);
  CHECK(equations.gradient(0) == -6);

  // Beyond the scale, Huber's loss is 2 |r| - 2, and the row counts by 2 / |r|.
  const kit::Weighting huber{fg::RobustLoss::huber, 2};
  kit::normal_equations_into(pool, equations, huber, miss, Line{}, x, y);
  CHECK(equations.cost() == 8.5);
  CHECK(equations.residuals() == 3);
  CHECK(equations.hessian(0, 0) == test::near(3));
  CHECK(equations.gradient(1) == test::near(1));
  CHECK(equations.weighted_squares() == test::near(13));
  CHECK(kit::least_squares_cost(kit::CallingThread{}, huber, miss, Line{}, x, y) == 8.5);
}

TEST_CASE("a solver's policy, arguments and arithmetic") {
  static_assert(kit::ExecutionPolicy<fg::Threads> && !kit::Function<fg::Threads>);
  static_assert(kit::check_solver<kit::CallingThread, Line&, Line>());
  static_assert(
      std::is_same_v<decltype(kit::policy_for(fg::Bfloat16{}, Heun{})), const kit::CallingThread&>);
  fg::Rng rng{5}, reference{5};
  const auto first = reference();
  kit::SameNoise same(rng);
  for (int i = 0; i < 3; ++i) CHECK(same.apply([](auto&& noise) { return noise(); }) == first);
  CHECK(rng == reference);

  CHECK(kit::loss_of(std::tuple(1.5F, fg::Vec<2>{3, 4})) == 1.5);
  Numbers counting(37);
  for (int i = 0; i < 37; ++i) counting[i] = i + 1;
  CHECK(kit::inner_product(counting.data(), counting.data(), 37) == 37.0 * 38 * 75 / 6);
  CHECK(kit::message_of("step ", 3, " of ", 0.5) == "step 3 of 0.5");
  CHECK_FAILS(kit::within_memory("a fit", [] { throw std::bad_alloc(); }), "memory for a fit");
}

TEST_CASE("a rule runs over two models, and their members are copied by role") {
  Mixed model = mixed(1);
  Line line;
  const auto source = std::tuple(mixed(10), Line{{5}, {7}});
  const auto tied = std::tie(model, line);
  kit::apply_rule<Blend>(tied, source, 2, -1.0);
  CHECK(test::flat(model) == Numbers{-8, -5, -7, -4, -6, -3, -2});
  CHECK(test::flat(line) == Numbers{-1, -5});
  CHECK(model.seen[0] == 1);

  model.version = 0;
  kit::copy_parameters(model, mixed(20));
  CHECK(Numbers{model.weight(1, 2), model.seen[0], 1.0 * model.version} == Numbers{25, 1, 0});
  kit::copy_buffers(model, mixed(30));
  CHECK(Numbers{model.weight(1, 2), model.seen[0], 1.0 * model.version} == Numbers{25, 30, 7});
}

TEST_CASE("the optional members of an optimizer's rule") {
  using Point = fg::Vec<1, double>;
  Point x;
  fg::Optimizer<Marked, Point> optimizer({.counts = false});
  for (const bool counts : {false, false, true, true}) {
    optimizer.options.counts = counts;
    optimizer.step(x, Point{1});
  }
  CHECK(x[0] == -1 - 1 - 1 - 2);
  CHECK_FAILS(optimizer.step(x, Point{13}), "too small to be squared");
  CHECK(x[0] == -5);

  // The promise is believed, so no trial meets that moment.
  fg::Optimizer<Marked, Point> trusted({.promises = true});
  trusted.step(x, Point{13});
  CHECK(x[0] == -18);
}

TEST_CASE("an optimizer that evaluates for itself") {
  fg::Vec<1, double> x{8};
  CHECK(fg::train_step([](auto at) { return at * at / 2; }, x, Heun{}) == 32);
  CHECK(x[0] == 8 * (1 - 0.5 + 0.125));
}

TEST_CASE("a class checks what is loaded into it") {
  struct Older {
    int value;
  };
  const test::Folder folder;
  Even even(2);
  fg::save(folder / "even", Even(4));
  fg::load(folder / "even", even);
  CHECK(even.value() == 4);
  fg::save(folder / "even", Older{6});
  fg::load(folder / "even", even);
  CHECK(even.value() == 18);
  fg::save(folder / "even", Older{5});
  CHECK_FAILS(fg::load(folder / "even", even), "is odd");
  CHECK(even.value() == 18);
}

TEST_CASE("the helpers of layers") {
  static_assert(kit::inverse_root(16) == 0.25);
  for (const float size : {1e-30F, 1.0F, 1e30F}) {
    const float scaled = size * kit::rescaling<float>(size * size);
    CHECK(std::isnormal(scaled * scaled));
  }
  fg::Rng rng{1};
  CHECK(kit::draw_index(fg::Vec<3>{0, 2, 0}, rng) == 1);
  const Numbers spoilt{1, test::nan};
  CHECK(kit::all_finite(spoilt.data(), 1));
  CHECK(!kit::all_finite(spoilt.data(), 2));
  CHECK(!kit::succeeds([]() -> bool { kit::fail("no"); }));
}
