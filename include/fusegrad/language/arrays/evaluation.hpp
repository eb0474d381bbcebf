// Turns an array expression into passes: one for each inner reduction, and one for the rest.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "fusegrad/language/arrays/adjoint.hpp"
#include "fusegrad/language/arrays/pass.hpp"

namespace fg::detail {

template <class A>
inline constexpr int gradients_in = 0;
template <ArrayExpression A>
inline constexpr int gradients_in<A> = A::gradients;

// An Executor has temporary<T>(extents, purpose) and run<Program>(pass).
template <class T, class Executor, int Reductions, int Gradients>
class FG_PER_ISA Evaluation {
 public:
  explicit Evaluation(Executor& executor) : executor_(executor) {}

  template <class E>
  void assign(const Layout<T>& out, const E& expression) {
    const Extents shape = expression.extents();
    if (shape != out.shape && !broadcasts_to(shape, out.shape)) {
      fail("cannot assign an expression of shape ", shape.text(), " to an array of shape ",
           out.shape.text());
    }
    if constexpr (ReductionExpression<E>) {
      if (out.shape.of == shape.of) {
        reduce_inner(expression.operand, 0);
        detach_inputs(expression.operand, out, false);
        return reduce(out, expression, 0);
      }
    }
    reduce_inner(expression, 0);
    detach_inputs(expression, out, true);
    run<true, Seed::absent>(expression, out.shape, 0, value_port(out, Merge::replace));
  }

  // Of a sum or a mean of all elements. A function's arguments have gradients even if it uses none.
  template <class E, class... A>
  T value_and_grad(const E& root, const A&... arguments) {
    const auto note = [&]<class L>(const L& leaf) {
      if constexpr (L::gradients > 0) note_gradient(leaf.leaf().gradient);
    };
    for_each_leaf_of(root, note);
    (note_argument(arguments, note), ...);
    reduce_inner(root.operand, 0);
    for_each_leaf_of(root, [&](const auto& leaf) {
      const AddressRange addresses = leaf.leaf().values.addresses();
      for (const Written& gradient : std::span(gradients_.data(), gradient_count_)) {
        if (addresses.overlaps(gradient.addresses)) detach(leaf.leaf().values);
      }
    });
    T value = 0;
    const T seed = 1 / root.divisor();
    differentiate<true, E::how == Reduction::mean ? Seed::number : Seed::one>(
        root.operand, 0, value_port({&value, {}}, Merge::add, root.divisor()), number_port(seed));
    finish_gradients();
    return value;
  }

 private:
  struct Written {
    Layout<T> layout;
    AddressRange addresses{};
    bool fresh = true;
    bool shared = false;  // with another gradient, so that `layout` is a temporary
    Layout<T> destination{};
  };

  struct Detached {
    Layout<T> original;
    Layout<T> copy;
  };

  // Reductions are numbered in the order of a visit, each before those inside it.
  struct Inner {
    Layout<T> result;
    Layout<T> elements;  // of its operand, kept for the gradient of a maximum or a minimum
    Written adjoint;
  };

  // The bit of a node that is an argument of E's function, or else 0.
  template <class E, class N>
  static constexpr std::uint64_t bit_of() {
    if constexpr (requires { N::position; }) {
      if (N::position != none && std::is_same_v<typename N::Function, typename E::Function>)
        return std::uint64_t{1} << (N::position & 63);
    }
    return 0;
  }

  template <class E, class Visit>
  static void for_each_leaf_of(const E& expression, Visit visit) {
    std::uint64_t met = 0;
    expression.visit([&]<class N>(const N& node) FG_INLINE_LAMBDA {
      if constexpr (ReductionExpression<N>) {
        for_each_leaf_of(node.operand, visit);
      } else if constexpr (N::arrays == 1) {
        if ((met & bit_of<E, N>()) == 0) visit(node);
        met |= bit_of<E, N>();
      }
    });
  }

  // Calls visit(reduction, its number) for those that the pass of `expression` reads.
  template <class E, class Visit>
  static void for_each_reduction(const E& expression, int number, Visit visit) {
    expression.visit([&]<class N>(const N& node) {
      if constexpr (ReductionExpression<N>)
        visit(node, std::exchange(number, number + N::reductions));
    });
  }

  static Port<T> input_port(const Layout<T>& in) {
    return {PortRole::input, {}, false, none, in.data, in.strides};
  }
  static Port<T> number_port(const T& number) {
    return {PortRole::number, {}, false, none, const_cast<T*>(&number)};
  }
  static Port<T> value_port(const Layout<T>& out, Merge merge, T divisor = 1) {
    if (out.shape.size() == 0) return {};
    return {PortRole::value, merge, true, none, out.data, out.strides, divisor};
  }
  static Port<T> gradient_port(Written& out) {
    if (out.layout.shape.size() == 0) return {};
    return {PortRole::gradient, Merge::add,        std::exchange(out.fresh, false), none,
            out.layout.data,    out.layout.strides};
  }

  // For the expressions that this class makes itself, which hold no reduction.
  template <class E>
  void write(const Layout<T>& out, const E& expression, Merge merge = Merge::replace) {
    run<true, Seed::absent>(expression, expression.extents(), 0, value_port(out, merge));
  }

  template <bool WritesValue, Seed From, class E>
  void run(const E& expression, const Extents& shape, int reduction, Port<T> value,
           Port<T> seed = {}) {
    using Program = ArrayProgram<E, WritesValue, From>;
    constexpr Spaces spaces = Program::spaces;
    std::array<Port<T>, spaces.frame(0)> ports;
    ports[Spaces::leaf(E::arrays)] = seed;
    ports[spaces.target(value_target)] = value;
    int array = 0;
    int number = E::arrays + 1;
    std::uint64_t met = 0;
    expression.visit([&]<class N>(const N& node) FG_INLINE_LAMBDA {
      const bool is_repeat = (met & bit_of<E, N>()) != 0;
      met |= bit_of<E, N>();
      if (is_repeat) {
        ++array;
      } else if constexpr (N::arrays == 0) {
        ports[Spaces::leaf(number++)] = number_port(node.value);
      } else {
        Written* gradient = nullptr;
        if constexpr (ReductionExpression<N>) {
          Inner& inner = inner_[std::exchange(reduction, reduction + N::reductions)];
          ports[Spaces::leaf(array)] = input_port(inner.result);
          if constexpr (N::has_adjoint) gradient = &inner.adjoint;
        } else {
          static_assert(!std::is_same_v<decltype(node.leaf().values.keeper), InDeviceMemory>,
                        "fg: this call runs on the host, but got an array on a GPU. Pass an "
                        "fg::Cuda as the first argument");
          ports[Spaces::leaf(array)] = operand_port(node.leaf().values);
          if constexpr (N::gradients > 0) gradient = find_gradient(node.leaf().gradient);
        }
        ++array;
        if constexpr (N::gradients > 0 && From != Seed::absent) {
          if (gradient != nullptr) ports[spaces.target(array)] = gradient_port(*gradient);
        }
      }
    });
    executor_.template run<Program>(Pass<T>(shape, ports));
  }

  // `first_inner` numbers the first reduction inside it.
  template <class N>
  void reduce(const Layout<T>& out, const N& node, int first_inner, Layout<T>* kept = nullptr) {
    constexpr Merge merge = N::how == Reduction::max   ? Merge::larger
                            : N::how == Reduction::min ? Merge::smaller
                                                       : Merge::add;
    const Extents& shape = node.from;
    if (is_extreme(N::how) && N::has_adjoint && kept != nullptr) {
      *kept = executor_.template temporary<T>(shape, "the elements of a maximum or a minimum");
      run<true, Seed::absent>(node.operand, shape, first_inner, value_port(*kept, Merge::replace));
      return write(node.over_operand(out), leaf_for(*kept), merge);
    }
    run<true, Seed::absent>(node.operand, shape, first_inner,
                            value_port(node.over_operand(out), merge, node.divisor()));
  }

  template <class E>
  void reduce_inner(const E& expression, int first) {
    for_each_reduction(expression, first, [&]<class N>(const N& node, int number) {
      reduce_inner(node.operand, number + 1);
      Inner& inner = inner_[number];
      inner.result = executor_.template temporary<T>(node.extents(), "an inner reduction");
      reduce(inner.result, node, number + 1, gradient_count_ > 0 ? &inner.elements : nullptr);
    });
  }

  template <bool WritesValue, Seed From, class E>
  void differentiate(const E& expression, int first, Port<T> value, Port<T> seed) {
    for_each_reduction(expression, first, [&]<class N>(const N& node, int number) {
      if (!N::has_adjoint) return;
      inner_[number].adjoint.layout =
          executor_.template temporary<T>(node.extents(), "an inner reduction's adjoint");
    });
    run<WritesValue, From>(expression, expression.extents(), first, value, seed);
    for_each_reduction(expression, first, [&]<class N>(const N& node, int number) {
      if constexpr (N::has_adjoint) {
        differentiate<false, Seed::array>(node.operand, number + 1, {},
                                          input_port(seed_of(node, inner_[number])));
      }
    });
  }

  // The adjoint of a reduction's operand, or what broadcasts to it.
  template <class N>
  Layout<T> seed_of(const N& node, const Inner& inner) {
    const Layout<T> adjoint = node.over_operand(inner.adjoint.layout);
    const auto through = [&](const auto&... known) {
      return adjoint_through<N::how, T>(leaf_for(adjoint), node.divisor(), known...);
    };
    if constexpr (is_extreme(N::how)) {
      const auto x = leaf_for(inner.elements);
      const auto result = leaf_for(node.over_operand(inner.result));
      const Layout<T> ties = node.over_operand(
          executor_.template temporary<T>(node.extents(), "the ties of a maximum or a minimum"));
      write(ties, through(x, result), Merge::add);
      write(inner.elements, through(x, result, leaf_for(ties)));
      return inner.elements;
    } else if constexpr (N::how == Reduction::mean) {
      write(adjoint, through(0, 0));  // It reads neither the elements nor their sum.
    }
    return adjoint;
  }

  Written* find_gradient(const Layout<T>& layout) {
    for (Written& known : std::span(gradients_.data(), gradient_count_)) {
      if (known.destination.same_elements(layout)) return &known;
    }
    return nullptr;
  }

  template <class A>
  static void note_argument(const A& argument, auto note) {
    if constexpr (gradients_in<A> > 0) for_each_leaf_of(argument, note);
  }

  // Gradients that overlap, as those of a stencil's shifted views do, are added up at the end.
  void note_gradient(const Layout<T>& layout) {
    if (find_gradient(layout) != nullptr) return;
    Written& own = gradients_[gradient_count_] = {layout, layout.addresses(), true, false, layout};
    for (Written& known : std::span(gradients_.data(), gradient_count_++)) {
      if (!known.addresses.overlaps(own.addresses)) continue;
      for (Written* each : {&known, &own}) {
        if (std::exchange(each->shared, true)) continue;
        each->layout =
            executor_.template temporary<T>(each->layout.shape, "a gradient that overlaps another");
      }
    }
  }

  void finish_gradients() {
    const std::span all(gradients_.data(), gradient_count_);
    for (const Written& gradient : all) {
      if (!gradient.shared && !gradient.fresh) continue;
      const Layout<T>& out = gradient.destination;
      run<true, Seed::absent>(NumberNode<T>{}, out.shape, 0, value_port(out, Merge::replace));
    }
    for (const Written& gradient : all) {
      if (!gradient.shared || gradient.fresh) continue;
      detached_.clear();  // The destination may be an operand that was copied.
      write(gradient.destination, leaf_for(gradient.destination) + leaf_for(gradient.layout));
    }
  }

  const Layout<T>* copy_of(const Layout<T>& input) const {
    for (const Detached& known : detached_) {
      if (known.original.same_elements(input)) return &known.copy;
    }
    return nullptr;
  }

  Port<T> operand_port(const Layout<T>& input) const {
    const Layout<T>* copy = copy_of(input);
    return input_port(copy != nullptr ? *copy : input);
  }

  // An input that would be overwritten before it is read is read from a copy.
  [[gnu::noinline]] void detach(const Layout<T>& input) {
    if (copy_of(input) != nullptr) return;
    const Layout<T> copy =
        executor_.template temporary<T>(input.shape, "a copy of an operand that a result overlaps");
    write(copy, leaf_for(input));
    detached_.push_back({input, copy});
  }

  // Element-wise work may overwrite the very element that it has read.
  template <class E>
  void detach_inputs(const E& expression, const Layout<T>& out, bool elementwise) {
    const AddressRange addresses = out.addresses();
    expression.visit([&]<class N>(const N& node) {
      if constexpr (N::arrays == 1 && !ReductionExpression<N>) {
        const Layout<T>& input = node.leaf().values;
        const bool in_place = elementwise && input.same_elements(out);
        if (!in_place && input.addresses().overlaps(addresses)) detach(input);
      }
    });
  }

  Executor& executor_;
  std::array<Inner, Reductions> inner_;
  std::array<Written, Gradients> gradients_;
  std::size_t gradient_count_ = 0;
  std::vector<Detached> detached_;
};

}  // namespace fg::detail
