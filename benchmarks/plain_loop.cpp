// The loss of the record workload without its gradient, as a plain loop.
#include <memory>

#include "contender.hpp"
#include "drive.hpp"

namespace {

double loss(const std::array<double, 6>& parameters, const std::vector<double>& rows) {
  const std::array<double, 6> p = parameters;  // A copy lets exp(p[0]) leave the loop.
  double q = rows[1];
  double v = 0.01 * p[5];
  double total = 0;
  for (std::size_t at = 0; at < rows.size(); at += 2) {
    const double error = 1000 * (q - rows[at + 1]);
    total += error * error;
    std::tie(q, v) = bench::drive::step(p, q, v, rows[at]);
  }
  return total / (static_cast<double>(rows.size()) / 2);
}

}  // namespace

void bench::add_plain_loop(const std::string& workload, Forms& forms) {
  if (workload != "record") return;
  const auto result = std::make_shared<double>();
  const auto run = [result, rows = drive::record(drive::steps), p = drive::guess](int calls) {
    while (calls-- > 0) {
      touch(&p);
      *result = loss(p, rows);
      touch(result.get());
    }
  };
  forms.push_back({"plain-loop", run, false, [=] { return *result; }});
}
