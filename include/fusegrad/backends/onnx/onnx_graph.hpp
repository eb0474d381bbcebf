// An ONNX graph, and its file. Equal nodes are shared, and only what the outputs need is written.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fusegrad/base/error.hpp"
#include "fusegrad/compiler/graph/node.hpp"
#include "fusegrad/toolboxes/io/protobuf.hpp"
#include "fusegrad/toolboxes/io/unicode.hpp"
#include "fusegrad/version.hpp"

namespace fg::detail {

using OnnxShape = std::vector<Index>;

// The numbers of the fields and of the enumerators are those of onnx.proto.
constexpr Index onnx_type(Type type) { return type == Type::f32 ? 1 : type == Type::f64 ? 11 : 7; }

// Each call adds one to a node.
FG_LAZY class OnnxAttributes {
 public:
  ProtoMessage fields;

  OnnxAttributes& integer(std::string_view name, Index value) {
    return add(named(name, 2).add(3, value));
  }
  OnnxAttributes& real(std::string_view name, double value) {
    return add(named(name, 1).add(2, static_cast<float>(value)));
  }
  OnnxAttributes& list(std::string_view name, const OnnxShape& values) {
    ProtoMessage attribute = named(name, 7);
    for (const Index value : values) attribute.add(8, value);
    return add(attribute);
  }

 private:
  static ProtoMessage named(std::string_view name, Index type) {
    return ProtoMessage().add(1, name).add(20, type);
  }
  OnnxAttributes& add(const ProtoMessage& attribute) { return fields.add(5, attribute), *this; }
};

// A tensor is known by a number until the file is written.
template <class... Lazy>
class OnnxGraph {
 public:
  static constexpr Index opset = 17, ir_version = 8;

  int size() const { return static_cast<int>(items_.size()); }

  int input(const std::string& name, Type type, Index width) {
    graph_.add(11, described(name, type, width));
    return add({Role::input, name});
  }

  // `bytes` are its elements by rows, each with its low byte first.
  int constant(const std::string& name, Type type, const OnnxShape& shape, std::string_view bytes) {
    ProtoMessage tensor;
    for (const Index extent : shape) tensor.add(1, extent);
    return add({Role::constant, name, {}, tensor.add(2, onnx_type(type)).add(9, bytes)});
  }

  int node(std::string_view operation, std::vector<int> inputs,
           OnnxAttributes<Lazy...> attributes = {}) {
    return add({Role::node, std::string(operation), std::move(inputs),
                attributes.fields.add(4, operation)});
  }

  // Stands for what cannot be written. It is an error only if an output needs it.
  int refusal(const std::string& what) { return add({Role::refusal, what}); }

  void output(const std::string& name, int tensor, Type type, Index width) {
    if (items_[tensor].role != Role::node || !items_[tensor].name.empty()) {
      items_.push_back({Role::node, "Identity", {tensor}, ProtoMessage().add(4, "Identity")});
      tensor = size() - 1;
    }
    graph_.add(12, described(name, type, width));
    items_[tensor].name = name, items_[tensor].needed = true;
  }

  std::string file() {
    for (Item& item : items_) {
      if (item.role == Role::input) item.name = item.label;
      if (!item.name.empty() && !names_.emplace(item.name, 0).second)
        fail("export_onnx: the name ", excerpt(item.name), " is given twice");
    }
    for (int id = size(); id-- > 0;) {
      if (!items_[id].needed) continue;
      if (items_[id].role == Role::refusal)
        fail("export_onnx cannot write ", items_[id].label, "; nothing was written");
      for (const int input : items_[id].inputs) items_[input].needed = true;
    }
    for (Item& item : items_) {
      if (!item.needed || item.role == Role::input) continue;
      if (item.name.empty()) item.name = free_name(item.label, item.role == Role::node);
      if (item.role == Role::constant) {
        graph_.add(5, item.fields.add(8, item.name));
        continue;
      }
      for (const int input : item.inputs) item.fields.add(1, items_[input].name);
      graph_.add(1, item.fields.add(2, item.name).add(3, item.name));
    }
    if (graph_.bytes().size() >> 31 != 0)
      fail("export_onnx: an ONNX file holds less than 2 GiB, but this model is larger");
    const std::string version =
        message_of(FG_VERSION_MAJOR, ".", FG_VERSION_MINOR, ".", FG_VERSION_PATCH);
    return ProtoMessage()
        .add(1, ir_version)
        .add(2, "fusegrad")
        .add(3, version)
        .add(7, graph_.add(2, "model"))
        .add(8, ProtoMessage().add(1, "").add(2, opset))
        .bytes();
  }

 private:
  enum class Role : unsigned char { input, constant, node, refusal };

  struct Item {
    Role role;
    std::string label;  // the name that it would like, its operator, or what is refused
    std::vector<int> inputs{};
    ProtoMessage fields{};
    std::string name{};
    bool needed = false;
  };

  int add(Item item) {
    std::string key = message_of(item.role == Role::input ? size() : none, " ", item.label);
    for (const int input : item.inputs) key += message_of(" ", input);
    const auto [known, is_new] = known_.emplace(key + item.fields.bytes(), size());
    if (is_new) items_.push_back(std::move(item));
    return known->second;
  }

  std::string free_name(const std::string& wish, bool numbered) {
    if (!numbered && names_.emplace(wish, 0).second) return wish;
    int& number = counts_[wish];
    while (!names_.emplace(message_of(wish, "_", ++number), 0).second) {
    }
    return message_of(wish, "_", number);
  }

  static ProtoMessage described(const std::string& name, Type type, Index width) {
    const ProtoMessage shape =
        ProtoMessage().add(1, ProtoMessage().add(2, "batch")).add(1, ProtoMessage().add(1, width));
    return ProtoMessage().add(1, name).add(
        2, ProtoMessage().add(1, ProtoMessage().add(1, onnx_type(type)).add(2, shape)));
  }

  std::vector<Item> items_;
  // The conditional only puts off the map's instantiation.
  std::unordered_map<std::string, std::conditional_t<true, int, Item>> known_, names_, counts_;
  ProtoMessage graph_;
};

}  // namespace fg::detail
