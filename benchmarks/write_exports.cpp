// Exports the networks that exports.py races, into the present folder.
#include "exported_models.hpp"

int main() {
  fg::export_c("policy.h", "policy", the<PolicyNet>());
  fg::export_c("latency.h", "latency", the<LatencyNet>());
  fg::export_casadi("dynamics.c", "dynamics", the<DynamicsNet>());
  fg::save("dynamics.safetensors", the<DynamicsNet>());
}
