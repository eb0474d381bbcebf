// The verifier of plans must notice each kind of fault. Sound plans pass it in every other test.
#include "support/check.hpp"

namespace {

using namespace fg::detail;

struct Net {
  fg::Linear<4, 4> first, second;
};

constexpr auto loss = [](const Net& net, auto x) {
  const auto h = tanh(net.first(x));
  return sum(fg::scan(3, h, [&](auto s, auto /*t*/) { return sin(net.second(s)) * h; }) * x);
};

using P = Passes<MeanProgram<Trace<decltype(loss), Net, fg::Rows<4, float>>, Net>>;

// What the verifier says of each way to damage one instruction, all joined.
std::string complaints(auto damage) {
  std::string all;
  for (int at = 0; at < P::code.size; ++at) {
    auto code = P::code;
    damage(code.instructions, code.addresses, at);
    PlanView plan = view_of<P>();
    plan.instructions = code.instructions;
    plan.addresses = code.addresses;
    all += test::error_of([&] { verify(plan); }) + "\n";
  }
  return all;
}

}  // namespace

TEST_CASE("the verifier finds reads too early and too late, and writes that collide") {
  CHECK_FALSE(test::mentions(complaints([](auto...) {}), "faulty"));

  const std::string moved = complaints([](const Instruction* code, Address* addresses, int at) {
    if (code[at].action == Action::store) addresses[at].offset = 0;
  });
  CHECK(test::mentions(moved, "is read before it is written"));
  CHECK(test::mentions(moved, "is read after its memory is reused"));
  CHECK(test::mentions(moved, "is overwritten while it is read"));

  const std::string doubled = complaints([](Instruction* code, Address* addresses, int at) {
    if (at == 0 || code[at].action < Action::store || code[at - 1].action < Action::store) return;
    code[at - 1] = code[at];
    addresses[at - 1] = addresses[at];
  });
  CHECK(test::mentions(doubled, "collides with another write"));
  CHECK(test::mentions(doubled, "adds to the same sum"));
}
