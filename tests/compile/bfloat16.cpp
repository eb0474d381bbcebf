// A product in bfloat16, for compilers that build none of the groups. It needs a processor with
// those instructions, or an emulator.
#include <cstdio>
#include <fusegrad/fusegrad.hpp>
#include <vector>

int main() {
  fg::Linear<32, 32> layer;
  for (float& weight : layer.weight.values) weight = 1;
  // bfloat16 has 8 bits of precision, so this rounds to 1, and the 32 x 32 products add up to 1024.
  const std::vector<float> xs(64 * 32, 1 + 0x1p-10F);
  const auto total = [](const auto& net, auto x) { return sum(net(x)); };
  const float value = fg::value(fg::Bfloat16{}, total, layer, fg::rows<32>(xs));
  std::printf("%g, where 1024 is expected\n", value);
  return value == 1024 ? 0 : 1;
}
