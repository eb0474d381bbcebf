// Values of which parts have been overwritten. Each becomes one concatenation when it is used as a
// whole, so that writing N elements adds N nodes and not N squared.
#pragma once

#include "fusegrad/compiler/graph/builder.hpp"

namespace fg::detail {

// A version is a node, or a number below `none` that stands for a patched one.
class Patches {
 public:
  static constexpr bool is_patched(int version) { return version < none; }

  // The version that has the node `part` from element `first` on.
  constexpr int add(const Builder& builder, int version, int first, int part) {
    return none - 1 - patches_.push({version, first, first + builder[part].width, part});
  }

  constexpr int slice(Builder& builder, int version, int first, int width) {
    const bool by_graph = builder.node_order() == NodeOrder::by_graph;
    while (version < none) {
      const Patch& own = patches_.at[none - 1 - version];
      if ((own.joined != none && !by_graph) || (first < own.end && own.first < first + width)) {
        if (!is_open(builder, version) || first < own.first || first + width > own.end) break;
        return cut(builder, own.part, first - own.first, width);
      }
      version = own.earlier;
    }
    return cut(builder, whole(builder, version), first, width);
  }

  constexpr int whole(Builder& builder, int version) {
    if (!is_patched(version)) return version;
    if (patch(version).joined == none) patch(version).joined = join(builder, version);
    return patch(version).joined;
  }

 private:
  struct Patch {
    int earlier = none;
    int first = 0;
    int end = 0;
    int part = none;
    int joined = none;
  };

  constexpr Patch& patch(int version) { return patches_[none - 1 - version]; }
  // Whether it is read through its patches. That it has been joined already may be owed to the
  // order of two operands, so in the graph's order it makes no difference.
  constexpr bool is_open(const Builder& builder, int version) const {
    return version < none && (patches_.at[none - 1 - version].joined == none ||
                              builder.node_order() == NodeOrder::by_graph);
  }

  // Zeros that are partly overwritten need no memory of their own.
  static constexpr int cut(Builder& builder, int id, int first, int width) {
    const int number = builder[id].in[0];
    if (!builder[id].applies<ops::Copy>() || builder[number].kind != Kind::literal)
      return builder.slice(id, first, width);
    return width == 1 ? number : builder.widen(number, width);
  }

  constexpr int join(Builder& builder, int latest) {
    int base = latest;
    while (is_open(builder, base)) base = patch(base).earlier;
    const int node = whole(builder, base);
    const int width = builder[node].width;
    List<int> writers(width);  // the version that wrote each element last, or 0
    for (int version = latest; version != base; version = patch(version).earlier) {
      const Patch own = patch(version);
      for (int i = own.first; i < own.end; ++i) {
        if (writers[i] == 0) writers[i] = version;
      }
    }
    List<int> runs;
    for (int first = 0, end = 1; first < width; first = end++) {
      while (end < width && writers[end] == writers[first]) ++end;
      const Patch own = writers[first] == 0 ? Patch{none, 0, width, node} : patch(writers[first]);
      runs.push(cut(builder, own.part, first - own.first, end - first));
    }
    return builder.concat(runs.begin(), runs.size());
  }

  List<Patch> patches_{0, 1};
};

}  // namespace fg::detail
