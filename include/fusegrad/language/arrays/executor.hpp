// Runs whole-array expressions on the processor.
#pragma once

#include <utility>

#include "fusegrad/language/arrays/array.hpp"
#include "fusegrad/language/arrays/walk.hpp"

namespace fg::detail {

// Hands out a list's arenas, one after another.
class Temporaries {
 public:
  explicit Temporaries(Reused<Arena>& arenas) : arenas_(arenas) {}

  template <class T>
  Layout<T> next(const Extents& shape) {
    Arena& arena = arenas_.provide(used_ + 1)[used_];
    ++used_;
    return Layout<T>::row_major(reinterpret_cast<T*>(arena.reserve(shape.size() * sizeof(T))),
                                shape);
  }

 private:
  Reused<Arena>& arenas_;
  std::size_t used_ = 0;
};

// A back end's Arrays has the first three members. Evaluation calls the other two.
template <class Policy>
class ArrayExecutor {
 public:
  explicit ArrayExecutor(const Policy& policy) : team_(team_of(policy)) {}

  template <class Out, class E>
  FG_PER_ISA void assign(Out&& out, const E& expression) {
    const auto wrapped = fg::array(std::forward<Out>(out));
    assign_with(*this, writable(wrapped), expression);
  }

  template <class E>
  FG_PER_ISA auto value(const E& expression) {
    using T = typename E::value_type;
    check_one_element("value", expression.extents());
    T number = 0;
    assign_with(*this, Layout<T>{&number, expression.extents()}, expression);
    return number;
  }

  template <class E, class... A>
  FG_PER_ISA auto value_and_grad(const E& expression, const A&... arguments) {
    return differentiate_with(*this, expression, arguments...);
  }

  template <class T>
  Layout<T> temporary(const Extents& shape, const char* /*purpose*/) {
    return temporaries_.next<T>(shape);
  }

  template <class Program, class T>
  FG_PER_ISA void run(Pass<T> pass) const {
    using Chosen = ProgramUnder<Policy, Program>;
    constexpr bool fused = BackEnd<Policy>::fuses;
    if (!fused) pass.keep_whole();
    const ArrayKernel<T> kernel = cpu::with_lowering<cpu::interprets_all>([]<class Set>(Set) {
      using P = typename Set::template Form<Chosen>::P;
      return ArrayKernel<T>{Set::template stream<Chosen, T>, P::memory.scratch_bytes / cache_line,
                            fused, Set::template shared<BlocksKernel<T>>()};
    });
    Walk<T>(pass, kernel, team_).run();
  }

 private:
  Team team_;
  Lease<Reused<Arena>> arenas_;
  Temporaries temporaries_{*arenas_};
};

}  // namespace fg::detail

template <class T, bool Owning>
template <fg::detail::Elemental E>
FG_PER_ISA fg::Array<T, Owning>& fg::Array<T, Owning>::operator=(const E& expression) {
  detail::ArrayExecutor(detail::Team{}).assign(*this, expression);
  return *this;
}
