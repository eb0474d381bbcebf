// A real number as a template argument, which clang 14 takes only inside a struct.
#pragma once

namespace fg {

/// A layer's fixed option, as in Dropout<0.1>. It is a part of the type, and so is never saved.
struct Setting {
  double value;

  constexpr Setting(double number) : value(number) {}
};

}  // namespace fg
