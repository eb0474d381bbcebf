// Reports whether a model's parameters learn.
#pragma once

#include <cstdio>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/base/names.hpp"
#include "fusegrad/language/calls/norms.hpp"
#include "fusegrad/language/calls/train_step.hpp"
#include "fusegrad/toolboxes/inspect/text_table.hpp"

namespace fg {

struct Health {
  struct Parameter {
    std::string name;
    double norm = 0;
    double gradient_norm = 0;
    double change = 0;    ///< the norm of the last update
    std::string warning;  ///< empty if all is well
  };

  bool ok = true;  ///< whether no parameter has a warning
  std::vector<Parameter> parameters;

  explicit operator bool() const { return ok; }

  FG_FUNC std::string text() const;

  template <class Char, class Traits>
  friend std::basic_ostream<Char, Traits>& operator<<(std::basic_ostream<Char, Traits>& out,
                                                      const Health& health) {
    return out << health.text();
  }
};

#if !defined(FG_COMPILED) || defined(FG_SRC_INSPECT)
FG_FUNC std::string Health::text() const {
  using detail::message_of;
  std::vector<std::vector<std::string>> rows{{"name", "norm", "gradient", "change", ""}};
  for (const Parameter& p : parameters) {
    rows.push_back(
        {p.name, message_of(p.norm), message_of(p.gradient_norm), message_of(p.change), p.warning});
  }
  return detail::as_table(rows);
}
#endif

/// How an update with `gradient` took a model from `before` to `after`.
template <class Model, class Copy>
FG_PER_ISA Health health(const Copy& before, const Model& after, const Copy& gradient) {
  static_assert(std::is_same_v<detail::Owned<Model>, detail::Owned<Copy>>,
                "fg: health needs three objects of the model's type");
  const auto earlier = detail::trained_arrays(before);
  const auto slopes = detail::trained_arrays(gradient);
  Health report;
  fg::for_each_parameter(after, [&]<class Array>(const std::string& name, const Array& array) {
    using T = typename Array::value_type;
    const auto* was = static_cast<const T*>(earlier[report.parameters.size()].data);
    const auto* slope = static_cast<const T*>(slopes[report.parameters.size()].data);
    std::vector<double> moved(Array::width);
    bool has_gradient = false;
    for (int i = 0; i < Array::width; ++i) {
      moved[i] = double{array.values[i]} - was[i];
      has_gradient = has_gradient || slope[i] != 0;
    }
    const bool finite = detail::cpu::all_finite(slope, array.size()) &&
                        detail::cpu::all_finite(array.data(), array.size());
    const double change = detail::norm_of(moved.data(), moved.size());
    report.parameters.push_back({name, detail::norm_of(array.data(), array.size()),
                                 detail::norm_of(slope, array.size()), change,
                                 !finite         ? "not finite"
                                 : !has_gradient ? "no gradient"
                                 : change == 0   ? "unchanged"
                                                 : ""});
    report.ok = report.ok && report.parameters.back().warning.empty();
  });
  return report;
}

/// Does what train_step does, and prints and returns the health of that step. Where the gradient is
/// not finite, it reports that and makes no update.
template <detail::ThreadPolicy Policy, class F, class Model, class Optimizer, class... A>
FG_PER_ISA Health report_step(const Policy& policy, F f, Model&& model, Optimizer&& optimizer,
                              A&&... arguments) {
  using Copy = detail::Owned<Model>;
  const auto before = std::make_unique<Copy>(model);
  const auto gradient = std::make_unique<Copy>();
  fg::value_and_grad_into(policy, *gradient, f, model, detail::unadvanced(arguments)...);
  bool finite = true;
  detail::for_each_trained(*gradient, [&](const auto& array) {
    finite = finite && detail::cpu::all_finite(array.data(), array.size());
  });
  if (finite) fg::train_step(policy, f, model, optimizer, arguments...);
  Health report = fg::health(*before, model, *gradient);
  std::fputs(report.text().c_str(), stdout);
  return report;
}

template <detail::Function F, class Model, class Optimizer, class... A>
FG_PER_ISA Health report_step(F f, Model&& model, Optimizer&& optimizer, A&&... arguments) {
  return fg::report_step(detail::Team{}, f, model, optimizer, arguments...);
}

}  // namespace fg
