// One sample's rows of a Series, inside a function.
#pragma once

#include "fusegrad/base/source.hpp"
#include "fusegrad/language/trace/var.hpp"

namespace fg {

/// What a function sees of a Series: one sample's sequence of rows.
template <int N, class Element = float>
class Sequence {
  using T = detail::ScalarOfElement<Element>;

 public:
  constexpr Sequence(detail::Tracer& tracer, int leaf) : tracer_(&tracer), leaf_(leaf) {}
  constexpr detail::Tracer& tracer() const { return *tracer_; }

  template <detail::Operand I>
  constexpr Var<N, T> at(const I& row) const {
    using namespace detail;
    check_width<1, width_of<I>>();
    const int number = tracer_->stored(tracer_->while_running(intern<Index>(*tracer_, row), 0));
    return {*tracer_,
            tracer_->add(Node::series_row(type_of<T>, N, leaf_, storage_code<Element>, number))};
  }

  /// The number of rows, which can be a scan's step count.
  constexpr Var<1, Index> length() const { return {*tracer_, tracer_->argument(leaf_ + 1)}; }

 private:
  detail::Tracer* tracer_;
  int leaf_;
};

}  // namespace fg
