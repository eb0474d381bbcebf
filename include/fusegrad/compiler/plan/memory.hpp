// Gives an address to each value that leaves its kernel. Scratch memory is reused as values die;
// what a reversed loop reads goes into a frame on its forward loop's tape.
#pragma once

#include "fusegrad/compiler/plan/fuse.hpp"

namespace fg::detail {

// An address is an offset from one of the base pointers of a run. In order, these are the scratch
// memory, the gradient sums, one for each leaf, one for each target, and one for each loop's frame.
struct Spaces {
  static constexpr int scratch = 0;
  static constexpr int sums = 1;
  int leaves = 0;
  int targets = 0;

  static constexpr int leaf(int index) { return 2 + index; }
  constexpr int target(int index) const { return leaf(leaves) + index; }
  constexpr int frame(int loop) const { return target(targets) + loop; }
};

struct Address {
  int space = Spaces::scratch;
  int offset = 0;  // in bytes

  constexpr bool operator==(const Address&) const = default;
};

struct Placement {
  Address address;
  int element_bytes = 0;
  bool stored = false;
  int loop_number = none;  // for a forward loop, as is the next
  int frame_bytes = 0;
};

template <int Size>
struct Memory {
  Placement of[Size];
  int scratch_bytes;
  int loops;
};

// A row of a rounded value starts at a multiple of 16 bytes.
constexpr int rounded_pitch(int pitch) { return round_up(pitch, 8); }

// `pitch` is the count of numbers that each element of a per-sample value takes.
constexpr int element_bytes(const Node& node, int pitch) {
  if (node.kind == Kind::rounded) return 2 * rounded_pitch(pitch);
  return size_of(node.type) * (node.level == Level::per_sample ? pitch : 1);
}

// A per-sample value is stored as [element][sample of the tile], a shared one as [element]. It
// finds each value's last reader, and then goes through the kernels in order, as a linear-scan
// register allocator does. With 32 floats in a tile, and a and b of width 8:
//
//   kernel            its result lies   and then
//   a = row           at 0
//   b = tanh(W * a)   at 1024           a is free. W * a stayed in registers, and has no address.
//   c = sum(b)        at 2048           a's block stays free, as only one of equal size is reused.
//   d = b * c         at 1024           d overwrites b, which it reads in step and which dies here.
//
// Among kernels that run at once, what one frees is kept from the others.
class Allocator {
 public:
  constexpr Allocator(Nodes graph, FusionView fusion, Spaces spaces, int tile, int line_bytes,
                      Placement* places)
      : graph_(graph),
        fusion_(fusion),
        spaces_(spaces),
        tile_(tile),
        line_bytes_(line_bytes),
        places_(places),
        lives_(graph.size),
        first_dying_(fusion.count + 1) {
    for (int id = 0; id < graph.size; ++id) find_owner(id);
    for (int id = 0; id < graph.size; ++id) note_uses(id);
    for (int id = 0; id < graph.size; ++id) {
      Life& life = lives_.at[id];
      if (!places_[id].stored || life.taped) continue;
      life.next_dying = std::exchange(first_dying_.at[life.last_use], id + 1);
    }
    for (int group = 0; group < fusion.count; ++group) allocate_for(group);
    for (int id = 0; id < graph.size; ++id) resolve(id);
  }

  int scratch_bytes = 0;
  int loops = 0;

 private:
  struct Life {
    int owner = none;  // the node whose memory this one lies in
    int first = 0;     // its first element there
    int last_use = 0;
    int read_whole_in = none;  // the last group that reads it other than element by element
    int latest_reader = none;
    int earlier_reader = none;  // the last group before that one
    int loop_end = none;
    int next_dying = 0;
    bool taped = false;
    bool allocated = false;
  };

  struct Block {
    int offset = 0;
    int bytes = 0;
    int freed_by = 0;
  };

  constexpr int bytes_of(int id) const {
    return round_up(graph_.at[id].width * element_bytes(graph_.at[id], tile_), line_bytes_);
  }

  constexpr void find_owner(int id) {
    const Node& node = graph_.at[id];
    Life& life = lives_.at[id];
    life.owner = node.lies_in_operand() ? lives_.at[node.in[0]].owner
                 : node.writes_state()  ? state_of(graph_.at, id)
                                        : id;
    if (node.kind == Kind::slice) life.first = lives_.at[node.in[0]].first + node.first();
    if (node.kind == Kind::end_loop) lives_.at[node.in[0]].loop_end = fusion_.group_of[id];
    if (node.kind == Kind::loop && !node.is_reversed_loop()) places_[id].loop_number = loops++;
  }

  constexpr void note_uses(int id) {
    const Node& node = graph_.at[id];
    const int group = fusion_.group_of[id];
    if (group == none) return;
    const bool writes_memory = node.is(Form::sink) || node.is(Form::alone);
    if (writes_memory && !node.is_result() && !node.lies(Home::nowhere))
      use(id, node, group, false);
    for (int i = 0; i < most_operands; ++i) {
      const int operand = node.in[i];
      if (!node.reads_operand(i) || fusion_.group_of[operand] == group) continue;
      const bool in_step = node.is_elementwise() && lives_.at[operand].owner == operand &&
                           graph_.at[operand].width == fusion_.groups[group].width;
      use(operand, node, group, in_step);
    }
  }

  constexpr void use(int id, const Node& user, int group, bool in_step) {
    const int owner = lives_.at[id].owner;
    const Node& value = graph_.at[owner];
    if (value.is(Form::view)) return;
    Life& life = lives_.at[owner];
    places_[owner].stored = true;
    if (!in_step && group > life.read_whole_in) life.read_whole_in = group;
    if (group != life.latest_reader) {
      const int other =
          group > life.latest_reader ? std::exchange(life.latest_reader, group) : group;
      if (other > life.earlier_reader) life.earlier_reader = other;
    }
    if (!is_within(graph_.at, user.scope, value.scope)) {
      life.taped = true;
      return;
    }
    // What a loop reads from outside must last for all its steps, and a value computed once must
    // last for all tiles.
    for (int scope = user.scope; scope != value.scope; scope = graph_.at[scope].scope) {
      group = lives_.at[scope].loop_end;
    }
    if (value.level == Level::once && user.level != Level::once) group = fusion_.count;
    if (group > life.last_use) life.last_use = group;
  }

  // A kernel stores after it loads, so a result may overwrite an operand that is read in step
  // with it and dies there.
  constexpr void allocate_for(int group) {
    const auto release = [&](bool early) {
      for (int link = first_dying_.at[group]; link != 0; link = lives_.at[link - 1].next_dying) {
        const int id = link - 1;
        const bool overwritable =
            lives_.at[id].read_whole_in != group && lives_.at[id].earlier_reader < phase_start_ &&
            graph_.at[id].level == Level::per_sample &&
            bytes_of(id) == graph_.at[id].width * element_bytes(graph_.at[id], tile_);
        if (overwritable == early) free_.push({places_[id].address.offset, bytes_of(id), group});
      }
    };
    release(true);
    for (int id = fusion_.groups[group].first; id != none; id = fusion_.following[id]) {
      const int owner = lives_.at[id].owner;
      if (places_[owner].stored && !std::exchange(lives_.at[owner].allocated, true))
        allocate(owner, group);
    }
    release(false);
    if (!fusion_.groups[group].beside_next) phase_start_ = group + 1;
  }

  constexpr void allocate(int id, int group) {
    if (lives_.at[id].taped) return add_to_frame(id);
    const int bytes = bytes_of(id);
    // The block freed last is the likeliest to be in the cache.
    for (int i = free_.size(); i-- > 0;) {
      const Block& block = free_.at[i];
      if (block.bytes != bytes || (block.freed_by >= phase_start_ && block.freed_by != group))
        continue;
      places_[id].address.offset = block.offset;
      return free_.erase(i);
    }
    places_[id].address.offset = scratch_bytes;
    scratch_bytes += bytes;
  }

  // One sample's frames are packed, as a long record's tape comes from beyond the cache.
  constexpr int frame_alignment(int bytes) const {
    return tile_ == 0 && bytes < 2 * line_bytes_ ? size_of(Type::f64) : line_bytes_;
  }

  constexpr void add_to_frame(int id) {
    const int bytes = graph_.at[id].width * element_bytes(graph_.at[id], tile_);
    Placement& loop = places_[graph_.at[id].scope];
    const int offset = round_up(loop.frame_bytes, frame_alignment(bytes));
    places_[id].address = {spaces_.frame(loop.loop_number), offset};
    loop.frame_bytes = offset + bytes;
  }

  constexpr void resolve(int id) {
    if (int& frame = places_[id].frame_bytes; frame > 0)
      frame = round_up(frame, frame_alignment(frame));
    const Node& node = graph_.at[id];
    places_[id].element_bytes = element_bytes(node, tile_);
    if (node.kind == Kind::argument) places_[id].address = {Spaces::leaf(node.leaf()), 0};
    if (lives_.at[id].owner == id) return;
    places_[id].address = places_[lives_.at[id].owner].address;
    places_[id].address.offset += lives_.at[id].first * element_bytes(node, tile_);
  }

  Nodes graph_;
  FusionView fusion_;
  Spaces spaces_;
  int tile_;
  int line_bytes_;
  Placement* places_;
  List<Life> lives_;
  List<int> first_dying_;  // by group; links count from 1
  List<Block> free_;
  int phase_start_ = 0;  // the first of the groups that run beside the current one
};

template <int Size>
constexpr Memory<Size> allocate(Nodes graph, FusionView fusion, Spaces spaces, int tile,
                                Tuning tuning) {
  Memory<Size> memory{};
  const Allocator allocator(graph, fusion, spaces, tile, tuning.line_bytes, memory.of);
  memory.scratch_bytes = allocator.scratch_bytes;
  memory.loops = allocator.loops;
  return memory;
}

}  // namespace fg::detail
