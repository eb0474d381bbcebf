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

using P = cpu::Passes<MeanProgram<Trace<decltype(loss), Net, fg::Rows<4, float>>, Net>>;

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

// Whether a constant expression may read `columns` from this node.
template <auto Make>
concept HasColumns = requires { typename std::integral_constant<int, Make().columns()>; };

constexpr Node a_product() { return Node::product(Type::f32, 6, 0, 1, output_major, 3); }
constexpr Node a_slice() { return Node::slice(Type::f32, 2, 0, 5); }
static_assert(HasColumns<a_product> && !HasColumns<a_slice>);

TEST_CASE("a node gives the fields of its own kind, and no others") {
  CHECK(a_product().columns() == 3);
  CHECK(a_product().left_major() == output_major);
  CHECK(a_slice().first() == 5);
  CHECK_FAILS(a_slice().rows(), "\"slice\" has no such field");
  CHECK_FAILS(a_product().set_first(1), "\"product\" has no such field");
}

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

TEST_CASE("the verifier finds kernels that cannot run at once") {
  auto fusion = P::fusion;
  for (Group& group : fusion.groups) {  // The first layer reads the row.
    if (group.head == Kind::row) group.beside_next = true;
  }
  PlanView plan = view_of<P>();
  plan.fusion = fusion;
  CHECK_FAILS(verify(plan), "races with a kernel of the same phase");
}
