// Notices a column, such as one of time stamps, whose values float cannot tell apart.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>

#include "fusegrad/base/error.hpp"
#include "fusegrad/toolboxes/io/elements.hpp"

namespace fg::detail {

class FloatResolution {
 public:
  // Most columns have neither order nor large values, and need not be parsed twice.
  bool needs(float rounded) const { return is_ordered() || std::fabs(rounded) > last_integer; }

  // The column's next value, as the file and as the table have it. `place` is for the message.
  void add(double exact, float rounded, std::size_t place) {
    if (!is_finite_bits(exact)) return;
    if (count_++ == 0) {
      first_ = exact;
    } else if (exact != last_) {
      ++(exact > last_ ? rises_ : falls_);
      if (rounded == last_rounded_) note_merged(std::fabs(exact - last_), place);
    }
    last_ = exact;
    last_rounded_ = rounded;
  }

  // A column that rises strictly must still do so. One that falls or repeats values may be a signal
  // that settles, so it may lose steps that are small beside its usual one. Time stamps that jitter
  // or start again have no order, but are large and lose most of their steps.
  bool is_lost() const {
    if (largest_merged_ == 0) return false;
    if (rises_ + 1 == count_) return true;
    const std::size_t steps = rises_ + falls_;
    const double mean_step = std::fabs(last_ - first_) / static_cast<double>(steps);
    return steps >= fewest_steps &&
           ((is_ordered() && largest_merged_ >= mean_step / 2) || 2 * merged_large_ > steps);
  }

  std::size_t first_merged() const { return first_merged_; }

  FG_LAZY static std::string complaint(const char* option) {
    return message_of(
        "float has too few digits to tell this value from the one above it; use "
        "load_table<double>, or leave the column out with ",
        option);
  }

 private:
  static constexpr std::size_t fewest_steps = 4;  // Fewer may be the rounding errors of a constant.
  static constexpr float last_integer = 0x1p24f;  // up to which float has them all
  static constexpr double rounding_error = 0x1p-46;  // of a computed double, relative to it

  bool is_ordered() const { return rises_ == 0 || falls_ == 0; }

  void note_merged(double step, std::size_t place) {
    if (largest_merged_ == 0) first_merged_ = place;
    largest_merged_ = (std::max)(largest_merged_, step);
    if (std::fabs(last_rounded_) > last_integer && step > rounding_error * std::fabs(last_))
      ++merged_large_;
  }

  std::size_t count_ = 0, rises_ = 0, falls_ = 0, merged_large_ = 0, first_merged_ = 0;
  double first_ = 0, last_ = 0, largest_merged_ = 0;
  float last_rounded_ = 0;
};

}  // namespace fg::detail
