// Compiled several times into one program, with UNIT naming each copy.
#include "unit.hpp"

#include <fusegrad/export.hpp>
#include <fusegrad/inspect.hpp>
#include <fusegrad/io.hpp>
#include <string>
#include <vector>

namespace {

using Net = fg::Linear<1, 1>;

bool works(const char* name) {
  Net saved, net;
  saved.weight.data()[0] = 2;
  saved.bias.data()[0] = 1;
  fg::save(name, saved);
  fg::load(name, net);

  const std::vector<float> inputs{1, 2, 6};
  fg::save_table(name, fg::rows<1>(inputs));
  const fg::Table table = fg::load_table(name);
  const auto f = [](const Net& model, auto x) { return model(x); };
  const float mean = fg::value(f, net, fg::rows<1>(table));

#if defined(FG_COMPILED)  // The headers would take long over it.
  fg::export_c(name, "net", net);
#endif
  const std::string plan = fg::plan_of(f, net, fg::rows<1>(table)).text();
  return mean == 7 && plan.starts_with("value_and_grad: 3 samples");
}

}  // namespace

const Unit UNIT{works, [] { return fg::instruction_set(); }, [] { fg::load_table("absent.csv"); }};
