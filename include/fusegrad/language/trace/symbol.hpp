// What every traced value is, whatever its width and type.
#pragma once

#include "fusegrad/compiler/ops/logic.hpp"
#include "fusegrad/language/trace/intern.hpp"

namespace fg::detail {

// A node, or a number that has not met a graph yet, as in `fg::Var<1> total = 0`.
class Symbol {
 public:
  constexpr Symbol() = default;
  constexpr Symbol(Tracer& tracer, int node) : tracer_(&tracer), version_(node) {}
  template <Number T>
  constexpr explicit Symbol(T number) : number_(static_cast<double>(number)) {
    if constexpr (std::is_integral_v<T>) integer_ = static_cast<Index>(number), is_integer_ = true;
  }

  constexpr bool has_graph() const { return version_ != none; }
  constexpr Tracer& tracer() const { return *tracer_; }
  // Of a value without a graph.
  template <class T>
  constexpr T number() const {
    return is_integer_ ? static_cast<T>(integer_) : static_cast<T>(number_);
  }
  constexpr int constant(Tracer& tracer, Type type) const {
    return is_integer_ ? intern_constant(tracer, integer_, type) : tracer.literal(number_, type);
  }

  // Of a value with a graph.
  constexpr int node() const {
    return version_ >= 0 ? version_ : tracer_->patches().whole(*tracer_, version_);
  }
  constexpr int element(int position) const {
    return version_ >= 0 ? tracer_->slice(version_, position, 1)
                         : tracer_->patches().slice(*tracer_, version_, position, 1);
  }

  // The value has `width` elements. Under a mask, so has `part`, or one.
  constexpr void overwrite(Tracer& tracer, int width, Subscript subscript, int part) {
    const Type type = tracer[part].type;
    if (!has_graph()) *this = {tracer, tracer.widen(constant(tracer, type), width)};
    if (subscript.mask != none) {
      version_ = add_map<ops::Where>(tracer, {tracer.convert(subscript.mask, type), part, node()});
    } else if (subscript.first >= 0 && subscript.first < width) {
      version_ = tracer.patches().add(tracer, version_, subscript.first, part);
    } else {
      tracer.report(TraceError::index_out_of_range);
    }
  }

 private:
  Tracer* tracer_ = nullptr;
  int version_ = none;
  double number_ = 0;
  Index integer_ = 0;  // the same number, which may have more digits than a double
  bool is_integer_ = false;
};

// Where an element was read from, so that `x[i] = ...` can write there.
struct ElementRef {
  Symbol* whole = nullptr;
  int width = 0;
  Subscript subscript;
};

}  // namespace fg::detail
