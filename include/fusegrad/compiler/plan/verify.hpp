// Checks a finished plan by walking through its code, and keeping track of which value each byte
// holds. It shares no reasoning with the passes that made the plan.
//
// With FG_VERIFY_PLANS, a program checks all its plans before `main`. The project's builds define
// it.
#pragma once

#include "fusegrad/base/error.hpp"
#include "fusegrad/compiler/plan/view.hpp"

namespace fg::detail {

#if defined(FG_VERIFY_PLANS)

class PlanVerifier {
 public:
  explicit PlanVerifier(const PlanView& plan) : plan_(plan), nodes_(plan.graph.at) {}

  // Tiles and steps run twice, to show what one leaves of the memory that the next needs.
  [[gnu::cold]] void run() {
    int first_of_tile = 0;
    while (first_of_tile < plan_.fusion.count && head(first_of_tile).level == Level::once)
      ++first_of_tile;
    run(0, first_of_tile);
    for (int tile = 0; tile < 2; ++tile) {
      run(first_of_tile, plan_.fusion.count);
      for (int i = held_.size(); i-- > 0;) {
        if (nodes_[held_[i].value].level != Level::once) held_.erase(i);
      }
    }
  }

 private:
  // Some bytes of a value, whose element 0 lies at `origin`.
  struct Span {
    int space = 0;
    int begin = 0;
    int end = 0;
    int value = none;
    int origin = 0;
    bool advanced = false;  // a state that already has its value for the next step

    bool overlaps(const Span& other) const {
      return space == other.space && begin < other.end && other.begin < end;
    }
  };

  const Node& head(int kernel) const { return nodes_[plan_.fusion.groups[kernel].first]; }

  void require(bool holds, int node, const char* error) const {
    if (!holds) fail("a plan is faulty: in kernel ", kernel_, ", node ", node, " ", error);
  }

  [[gnu::cold]] void run(int first, int end) {
    for (int kernel = first; kernel < end; ++kernel) {
      run_kernel(kernel);
      if (head(kernel).kind != Kind::loop) continue;
      const int loop = plan_.fusion.groups[kernel].first;
      const int body = kernel + 1;
      while (head(kernel + 1).kind != Kind::end_loop || head(kernel + 1).in[0] != loop) ++kernel;
      for (int step = 0; step < 2; ++step) {
        forget(loop, true);
        run(body, kernel + 1);
        for (int id = loop; id < plan_.graph.size; ++id) {
          if (nodes_[id].kind == Kind::next && nodes_[id].scope == loop)
            settle(state_of(nodes_, id));
        }
      }
      forget(loop, false);
    }
  }

  // Of a loop's values, only those on a tape outlast it.
  void forget(int loop, bool tapes_too) {
    for (int i = held_.size(); i-- > 0;) {
      if (is_within(nodes_, nodes_[held_[i].value].scope, loop) &&
          (tapes_too || held_[i].space == Spaces::scratch)) {
        held_.erase(i);
      }
    }
  }

  void settle(int state) {
    for (int i = 0; i < held_.size(); ++i) {
      if (held_[i].value == state) held_[i].advanced = false;
    }
  }

  // What an instruction touches, if it covers `width` elements.
  [[gnu::cold]] Span span_of(int position, int width) const {
    int id = plan_.instructions[position].node;
    const Node& own = nodes_[id];
    const int bytes = element_bytes(own, plan_.pitch);
    const bool is_store = plan_.instructions[position].action == Action::store;
    int skipped = is_store && own.kind == Kind::insert ? own.first() : 0;
    if (own.writes_state()) id = state_of(nodes_, id);
    while (nodes_[id].lies_in_operand()) {
      if (nodes_[id].kind == Kind::slice) skipped += nodes_[id].first();
      id = nodes_[id].in[0];
    }
    const auto [space, offset] = plan_.addresses[position];
    return {space,
            offset,
            offset + width * bytes,
            id,
            offset - skipped * bytes,
            own.kind == Kind::next};
  }

  [[gnu::cold]] void run_kernel(int kernel) {
    kernel_ = kernel;
    const KernelCode& code = plan_.kernels[kernel];
    const int end = code.first + code.count;
    const bool writes_itself = !is_fused(code.head) && head(kernel).lies(Home::own);
    List<Span> written, reads;
    if (writes_itself) written.push(span_of(code.first, head(kernel).width));
    for (int at = code.first; at < end; ++at) {
      const Instruction& step = plan_.instructions[at];
      check_registers(code, at);
      if (step.action == Action::store) written.push(span_of(at, code.width));
      for (int other = code.first; other < at && step.action == Action::accumulate; ++other) {
        require(plan_.instructions[other].action != Action::accumulate ||
                    plan_.addresses[other] != plan_.addresses[at],
                step.node, "adds to the same sum as another");
      }
    }
    for (int at = code.first + (code.head == Kind::map ? 0 : 1); at < end; ++at) {
      const Instruction& step = plan_.instructions[at];
      if (step.node == none || (step.action != Action::load && step.action != Action::point))
        continue;
      const Span read = span_of(at, nodes_[step.node].width);
      check_held(read, step.node);
      reads.push(read);
      // A kernel loads an element before it stores that same element, and promises no more.
      for (const Span& write : written) {
        const bool in_step = step.action == Action::load && step.width == code.width &&
                             read.begin == write.begin && read.end == write.end;
        require(in_step || !read.overlaps(write), step.node, "is overwritten while it is read");
      }
    }
    for (int i = 0; i < written.size(); ++i) {
      for (int j = 0; j < i; ++j)
        require(!written[i].overlaps(written[j]), written[i].value, "collides with another write");
      if (!nodes_[written[i].value].is_result()) hold(written[i]);
    }
    for (int id = plan_.fusion.groups[kernel].first; id != none; id = plan_.fusion.following[id]) {
      const int target = nodes_[id].lies(Home::sum) ? nodes_[id].target() : none;
      if (target != none) written.push({Spaces::sums, target, target + 1, id});
    }
    check_phase(reads, written);
  }

  // Kernels that run at once have nothing in common but what they all only read.
  [[gnu::cold]] void check_phase(const List<Span>& reads, const List<Span>& writes) {
    const auto keep_apart = [&](const List<Span>& own, const List<Span>& others) {
      for (const Span& span : own) {
        for (const Span& other : others)
          require(!span.overlaps(other), span.value, "races with a kernel of the same phase");
      }
    };
    keep_apart(reads, phase_writes_);
    keep_apart(writes, phase_writes_);
    keep_apart(writes, phase_reads_);
    for (const Span& read : reads) phase_reads_.push(read);
    for (const Span& write : writes) phase_writes_.push(write);
    if (plan_.fusion.groups[kernel_].beside_next) return;
    phase_reads_.clear();
    phase_writes_.clear();
  }

  // Each register that an instruction reads holds what the graph says.
  [[gnu::cold]] void check_registers(const KernelCode& code, int at) const {
    const Instruction& step = plan_.instructions[at];
    for (int i = 0; i < most_operands && step.in[i] != none; ++i) {
      require(code.first + step.in[i] < at, step.node, "reads a register that is not yet written");
      if (step.node == none) continue;
      const Node& node = nodes_[step.node];
      const int wanted = step.action == Action::compute ? node.in[i]
                         : node.is(Form::sink)          ? node.written()
                                                        : step.node;
      const int found = plan_.instructions[code.first + step.in[i]].node;
      const bool is_total = step.action == Action::accumulate && found == none;
      const bool is_carried = nodes_[wanted].kind == Kind::carry && nodes_[wanted].in[0] == found;
      require(found == wanted || is_total || is_carried, step.node, "reads the wrong register");
    }
  }

  [[gnu::cold]] void check_held(const Span& read, int node) const {
    const Node& value = nodes_[read.value];
    if (value.kind == Kind::argument) {
      return require(read.space == Spaces::leaf(value.leaf()) && read.origin == 0, node,
                     "is read from the wrong argument");
    }
    int bytes = 0;
    for (const Span& span : held_) {
      if (!span.overlaps(read)) continue;
      require(span.value == read.value && span.origin == read.origin, node,
              "is read after its memory is reused");
      require(!span.advanced, node, "is read after its next value is written");
      bytes += (span.end < read.end ? span.end : read.end) -
               (span.begin > read.begin ? span.begin : read.begin);
    }
    require(bytes == read.end - read.begin, node, "is read before it is written");
  }

  [[gnu::cold]] void hold(const Span& write) {
    int room = plan_.scratch_bytes;
    if (write.space != Spaces::scratch) {
      const int loop = nodes_[write.value].scope;
      require(loop != none && nodes_[loop].kind == Kind::loop &&
                  write.space == plan_.spaces.frame(plan_.places[loop].loop_number),
              write.value, "is written to another's memory");
      room = plan_.places[loop].frame_bytes;
    }
    require(write.begin >= 0 && write.end <= room, write.value, "is written out of bounds");
    for (int i = held_.size(); i-- > 0;) {
      if (held_[i].overlaps(write)) held_.erase(i);
    }
    held_.push(write);
  }

  const PlanView& plan_;
  const Node* nodes_;
  List<Span> held_;
  List<Span> phase_reads_, phase_writes_;
  int kernel_ = 0;
};

[[gnu::cold, gnu::noinline]] inline bool verify(const PlanView& plan) {
  PlanVerifier(plan).run();
  return true;
}

template <class P>
inline const bool is_verified = verify(view_of<P>());

#endif

// Whatever runs the plan P calls this.
template <class P>
constexpr void have_verified() {
#if defined(FG_VERIFY_PLANS) && !defined(__CUDA_ARCH__)
  [[maybe_unused]] const bool* const instantiated = &is_verified<P>;
#endif
}

}  // namespace fg::detail
