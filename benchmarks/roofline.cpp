// Fusion against the roofline: chains y = y * a + b of growing length, over arrays of growing size.
#include <cstdio>
#include <fusegrad/fusegrad.hpp>
#include <string>
#include <vector>

#include "../examples/support/plot.hpp"
#include "timing.hpp"

namespace {

constexpr double bytes_per_element = 3 * sizeof(float);  // two inputs and the result

struct Arrays {
  std::vector<float> a, b, y;

  explicit Arrays(std::size_t size) : a(size), b(size), y(size) {
    fg::Rng rng{1};
    for (std::size_t i = 0; i < size; ++i) {
      a[i] = static_cast<float>(rng.uniform(-1, 1));
      b[i] = static_cast<float>(rng.uniform(-1, 1));
    }
  }
};

template <int Links>
auto chain(const auto& a, const auto& b) {
  if constexpr (Links == 0) {
    return a;
  } else {
    return chain<Links - 1>(a, b) * a + b;
  }
}

template <int Links>
bench::Forms forms_for(Arrays& arrays) {
  const auto under = [&arrays](auto... policy) {
    return [=, &arrays](int calls) {
      while (calls-- > 0)
        fg::assign(
            policy..., arrays.y, [](auto a, auto b) { return chain<Links>(a, b); },
            fg::array(arrays.a), fg::array(arrays.b));
    };
  };
  return {{"fusegrad", under()}, {"unfused", under(fg::Unfused{})}};
}

// A plain loop that does next to nothing with the same three arrays.
bench::Form streaming(Arrays& arrays) {
  return {"stream", [&arrays](int calls) {
            namespace simd = fg::detail::cpu::simd;
            const float *a = arrays.a.data(), *b = arrays.b.data();
            for (float* y = arrays.y.data(); calls-- > 0; bench::touch(y)) {
              for (std::size_t i = 0, end = arrays.y.size(); i < end;
                   i += simd::lane_count<float>) {
                simd::store(y + i, simd::load(a + i) + simd::load(b + i));
              }
            }
          }};
}

}  // namespace

void bench::sweep_chains(double peak_gflops, bool json) {
  constexpr double us_per_form = 1e5;
  std::vector<demo::Curve> curves;
  if (!json)
    std::printf("%-12s %9s %6s %14s %14s %9s\n", "workload", "elements", "links", "fused GFLOP/s",
                "unfused", "roofline");
  int colour = 0;
  for (const int power : {11, 15, 19, 24}) {
    Arrays arrays(std::size_t{1} << power);
    const auto size = static_cast<double>(arrays.y.size());
    const double gbytes = size * bytes_per_element /
                          time_in_turns({streaming(arrays)}, us_per_form)[0].median_us / 1e3;
    const std::string name = "2^" + std::to_string(power);
    demo::Curve roof{name + " roofline"}, fused{name + " fused"}, unfused{name + " unfused"};
    const auto measure = [&](int links, const Forms& forms) {
      const std::vector<Timing> timings = time_in_turns(forms, us_per_form);
      const double intensity = 2 * links / bytes_per_element;
      const auto gflops = [&](const Timing& timing) {
        return 2 * links * size / timing.median_us / 1e3;
      };
      roof.add(intensity, std::min(peak_gflops, intensity * gbytes));
      fused.add(intensity, gflops(timings[0]));
      unfused.add(intensity, gflops(timings[1]));
      for (const Timing& timing : json ? timings : std::vector<Timing>{}) {
        std::printf(
            R"({"workload": "chain-sweep", "contender": "%s", "us": %.6g, "elements": %.0f, "links": %d, "gflops": %.4g})"
            "\n",
            timing.contender.c_str(), timing.median_us, size, links, gflops(timing));
      }
      if (json) return;
      std::printf("%-12s %9.0f %6d %14.1f %14.1f %9.1f\n", "chain-sweep", size, links,
                  fused.y.back(), unfused.y.back(), roof.y.back());
    };
    [&]<int... Links>(std::integer_sequence<int, Links...>) {
      (measure(Links, forms_for<Links>(arrays)), ...);
    }(std::integer_sequence<int, 1, 2, 4, 8, 16, 32>{});
    roof.colour = fused.colour = unfused.colour = colour++;
    roof.dashes = "1 3";
    unfused.dashes = "6 3";
    curves.insert(curves.end(), {roof, fused, unfused});
  }
  const std::string path =
      demo::write_plot("roofline.svg", "GFLOP/s of chains y = y * a + b, by the number of elements",
                       "flops per byte (1 to 32 links)", curves, demo::Scale::logarithmic);
  std::fprintf(stderr, "wrote %s\n", path.c_str());
}
