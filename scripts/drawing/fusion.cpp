// Writes the plans of the example in the manual's page on fusion.
#include <vector>

#include "fusegrad.hpp"

int main() {
  const fg::Linear<2, 1> layer;
  const std::vector<float> inputs(2000), targets(1000);
  const auto x = fg::rows<2>(inputs);
  const auto y = fg::rows<1>(targets);
  const auto loss = [](const auto& net, auto in, auto out) { return fg::mse(tanh(net(in)), out); };
  fg::plan_of(fg::Unfused{}, loss, layer, x, y).write_graphviz("unfused.dot");
  fg::plan_of(loss, layer, x, y).write_graphviz("fused.dot");
}
