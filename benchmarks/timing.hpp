// Times contenders in alternating rounds, so that a drifting machine slows all alike.
#pragma once

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "contender.hpp"

namespace bench {

struct Timing {
  std::string contender;
  double median_us = 0;
  double p10_us = 0;
};

inline double microseconds(const Form& form, int calls) {
  const auto start = std::chrono::steady_clock::now();
  form.run(calls);
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

inline std::vector<Timing> time_in_turns(const Forms& forms, double us_per_form = 1e6) {
  const double turn_us = us_per_form * 0.016;
  std::vector<int> calls;
  for (const Form& form : forms) {
    int count = 1;
    form.run(1);
    while (microseconds(form, count) < turn_us) count *= 2;
    calls.push_back(count);
  }
  std::vector<std::vector<double>> samples(forms.size());
  for (double spent = 0; samples[0].size() < (us_per_form < 1e6 ? 5 : 11) ||
                         spent < us_per_form * static_cast<double>(forms.size());) {
    for (std::size_t i = 0; i < forms.size(); ++i) {
      // An untimed lead-in refills the caches. A core that has idled through the others' turns
      // takes longer to regain its speed, which it never loses in a training loop.
      forms[i].run(forms[i].threaded && calls[i] > 1 ? 8 * calls[i] : calls[i] / 4);
      const double us = microseconds(forms[i], calls[i]);
      samples[i].push_back(us / calls[i] / forms[i].repeats);
      spent += us;
    }
  }
  std::vector<Timing> timings;
  for (std::size_t i = 0; i < forms.size(); ++i) {
    std::sort(samples[i].begin(), samples[i].end());
    const Timing timing{forms[i].contender, samples[i][samples[i].size() / 2],
                        samples[i][samples[i].size() / 10]};
    const auto known = std::find_if(timings.begin(), timings.end(), [&](const Timing& other) {
      return other.contender == timing.contender;
    });
    if (known == timings.end()) {
      timings.push_back(timing);
    } else if (timing.median_us < known->median_us) {
      *known = timing;
    }
  }
  return timings;
}

}  // namespace bench
