// Ranks whose processors differ, as a limit on one of them pretends.
#include <fusegrad/mpi.hpp>

#include "../support/check.hpp"

TEST_CASE("ranks round as one process does") {
  const fg::Mpi mpi;
  const auto x = fg::rows<32>(std::vector(32 * 600, 1 + 0x1p-10F));
  const auto total = [](const auto& layer, auto in) { return sum(layer(in)); };
  fg::Linear<32, 32> layer;
  layer.weight(0, 0) = 1;
  CHECK(fg::value(fg::Bfloat16{mpi}, total, layer, x) ==
        fg::value(fg::Bfloat16{}, total, layer, x));
}

TEST_CASE("ranks keep to the narrowest of their instruction sets, and say if one leaves it") {
  const fg::InstructionSet widest = fg::instruction_set();
  const fg::Mpi first;
  CHECK(fg::instruction_set() == widest);
  if (widest < fg::InstructionSet::avx2) return;

  fg::Rng rng{1};
  const auto layer = fg::init<fg::Linear<3, 2>>(rng);
  const auto xs = fg::rows<3>(test::random_values(3 * 700, rng));
  const auto loss = [](const auto& net, auto x) { return sum(tanh(net(x))); };
  if (first.rank() == 1) fg::limit_instruction_set(fg::InstructionSet::sse2);
  CHECK_FAILS(fg::value_and_grad(first, loss, layer, xs), "instruction set");

  const fg::Mpi mixed;
  CHECK(fg::instruction_set() == fg::InstructionSet::sse2);
  CHECK(test::flat(fg::value_and_grad(mixed, loss, layer, xs).gradient) ==
        test::flat(fg::value_and_grad(loss, layer, xs).gradient));
}
