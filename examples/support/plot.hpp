// Line plots as SVG files under the build folder.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#if !defined(DEMO_OUTPUT_DIR)  // CMake sets it.
#define DEMO_OUTPUT_DIR "build/output"
#endif

namespace demo {

// The texts of a plot must need no XML escapes.
struct Curve {
  std::string name;  // An empty one is left out of the legend.
  std::vector<double> y{};
  std::vector<double> x{};  // by default 0, 1, 2, ...
  int colour = -1;          // by default, by its position
  std::string dashes = "none";

  void add(double at, double value) {
    x.push_back(at);
    y.push_back(value);
  }

  double x_at(std::size_t i) const { return x.empty() ? static_cast<double>(i) : x[i]; }
};

// With `equal`, a unit is as long on one axis as on the other.
enum class Scale : unsigned char { linear, logarithmic, equal };

class Axis {
 public:
  Axis(Scale scale, double first_pixel, double last_pixel)
      : logarithmic_(scale == Scale::logarithmic), first_(first_pixel), last_(last_pixel) {}

  void cover(double value) {
    if (!std::isfinite(place(value))) return;
    low_ = std::min(low_, place(value));
    high_ = std::max(high_, place(value));
  }

  double pixel(double value) const {
    return first_ + (last_ - first_) * (place(value) - low()) / span();
  }

  double units_per_pixel() const { return span() / std::fabs(last_ - first_); }

  void widen_to(double units_per_pixel) {
    const double more = (units_per_pixel * std::fabs(last_ - first_) - span()) / 2;
    low_ -= more, high_ += more;
  }

  // A handful of multiples of 1, 2 or 5 times a power of ten.
  std::vector<double> ticks() const {
    std::vector<double> values;
    if (logarithmic_) {
      for (int power = static_cast<int>(std::floor(low())); power <= low() + span(); ++power) {
        for (const int digit : {1, 2, 5}) values.push_back(digit * std::pow(10, power));
      }
    } else {
      const double rough = span() / 7;
      const double power = std::pow(10, std::floor(std::log10(rough)));
      const double step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : 2);
      for (int i = 0; i < 12; ++i) values.push_back((std::ceil(low() / step) + i) * step);
    }
    std::erase_if(values, [&](double value) {
      return place(value) < low() || place(value) > low() + span();
    });
    return values;
  }

 private:
  double place(double value) const { return logarithmic_ ? std::log10(value) : value; }
  double low() const { return low_ > high_ ? 0 : low_; }
  double span() const { return high_ > low_ ? high_ - low_ : 1; }

  bool logarithmic_;
  double first_, last_;
  double low_ = std::numeric_limits<double>::max();
  double high_ = -low_;
};

inline std::string output_path(const std::string& file) {
  std::filesystem::create_directories(DEMO_OUTPUT_DIR);
  return DEMO_OUTPUT_DIR "/" + file;
}

// Returns the file's path.
inline std::string write_plot(const std::string& file, const std::string& title,
                              const std::string& x_label, const std::vector<Curve>& curves,
                              Scale scale = Scale::linear) {
  constexpr int left = 70, right = 600, top = 40, bottom = 360;
  constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#555555"};
  Axis x(scale, left, right);
  Axis y(scale, bottom, top);
  for (const Curve& curve : curves) {
    for (std::size_t at = 0; at < curve.y.size(); ++at) {
      x.cover(curve.x_at(at));
      y.cover(curve.y[at]);
    }
  }
  if (scale == Scale::equal) {
    const double both = std::max(x.units_per_pixel(), y.units_per_pixel());
    x.widen_to(both), y.widen_to(both);
  }

  std::string path = output_path(file);
  std::ofstream svg(path);
  const auto text = [&](double at_x, double at_y, const char* anchor, const char* colour,
                        const auto& words) {
    svg << "<text x='" << at_x << "' y='" << at_y << "' text-anchor='" << anchor << "' fill='"
        << colour << "'>" << words << "</text>\n";
  };
  svg << "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 760 410' font-family='sans-serif' "
         "font-size='13'>\n<rect width='760' height='410' fill='white'/>\n";
  text(left, top - 16, "start", "black", title);
  text((left + right) / 2.0, bottom + 40, "middle", "black", x_label);
  for (const double tick : x.ticks()) text(x.pixel(tick), bottom + 20, "middle", "#555", tick);
  for (const double tick : y.ticks()) {
    text(left - 8, y.pixel(tick) + 4, "end", "#555", tick);
    svg << "<path stroke='#ddd' d='M" << left << ' ' << y.pixel(tick) << 'H' << right << "'/>\n";
  }
  for (std::size_t i = 0; i < curves.size(); ++i) {
    const Curve& curve = curves[i];
    const char* colour = colours[(curve.colour < 0 ? i : curve.colour) % colours.size()];
    const double legend = top + 10 + 20 * static_cast<double>(i);
    text(right + 40, legend, "start", colour, curve.name);
    svg << "<path fill='none' stroke-width='1.5' stroke='" << colour << "' stroke-dasharray='"
        << curve.dashes << "' d='";
    if (!curve.name.empty()) svg << 'M' << right + 12 << ' ' << legend - 4 << "h22";
    char command = 'M';
    for (std::size_t at = 0; at < curve.y.size(); ++at) {
      const double height = y.pixel(curve.y[at]);
      if (std::isfinite(height))
        svg << std::exchange(command, 'L') << x.pixel(curve.x_at(at)) << ' ' << height;
    }
    svg << "'/>\n";
  }
  svg << "</svg>\n" << std::flush;
  if (!svg) throw std::runtime_error("cannot write " + path);
  return path;
}

inline void plot(const std::string& file, const std::string& title, const std::string& x_label,
                 const std::vector<Curve>& curves, Scale scale = Scale::linear) {
  std::printf("wrote %s\n", write_plot(file, title, x_label, curves, scale).c_str());
}

}  // namespace demo
