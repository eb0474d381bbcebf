// What is saved of each of the library's classes, and under which keys. This is the file format:
// keys may be added only with a new version.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "fusegrad/core/batches.hpp"
#include "fusegrad/nn/conv.hpp"
#include "fusegrad/optim/lbfgs.hpp"
#include "fusegrad/optim/schedules.hpp"

namespace fg::detail {

// Each `list` adds an object to a Contents. Those with invariants go through a copy.
struct SavedState {
  static void list(auto& contents, const std::string& key, Rng& rng) {
    contents.add(joined(key, "seed"), rng.seed);
    contents.add(joined(key, "counter"), rng.counter);
  }

  static void list(auto& contents, const std::string& key, Batches& batches) {
    const auto members = [&](Batches& copy) {
      contents.add(joined(key, "count"), copy.count_);
      contents.add(joined(key, "batch_size"), copy.batch_size_);
      contents.add(joined(key, "key"), copy.key_);
      contents.add(joined(key, "epoch"), copy.epoch_);
      contents.add(joined(key, "position"), copy.position_);
    };
    contents.add_copy(batches, batches, members, [&contents, key](Batches& copy) {
      if (copy.count_ > 0 && (copy.batch_size_ == 0 || copy.position_ >= copy.count_))
        contents.refuse(key, "has a batch size of 0, or a position beyond its count");
      check_size("samples", copy.count_);
      copy.order_.clear();
      return std::move(copy);
    });
  }

  template <int In, int Out, int KernelSize, class T, Conv1dOptions Options>
  static void list(auto& contents, const std::string& key,
                   Conv1d<In, Out, KernelSize, T, Options>& layer) {
    contents.add(joined(key, "weight"), layer.weight);
    contents.entries.back().shape = {Out, In, KernelSize};
    contents.add(joined(key, "bias"), layer.bias);
  }

  template <class Curve>
  static void list(auto& contents, const std::string& key, Schedule<Curve>& schedule) {
    contents.add(joined(key, "options"), schedule.options);
    contents.add(joined(key, "position"), schedule.position);
  }

  // A lambda or a function is code, and only a struct has state that can be found.
  template <class F>
  static void list(auto& contents, const std::string& key, CalledCurve<F>& curve) {
    if constexpr (std::is_aggregate_v<F>) contents.add(key, curve.factor);
  }

  template <class First, class Second>
  static void list(auto& contents, const std::string& key, JoinedCurve<First, Second>& curve) {
    contents.add(joined(key, "first"), curve.first);
    contents.add(joined(key, "second"), curve.second);
    contents.add(joined(key, "milestone"), curve.milestone);
  }

  template <class Rule, class Model>
  static void list(auto& contents, const std::string& key, Optimizer<Rule, Model>& optimizer) {
    using Self = Optimizer<Rule, Model>;
    const auto members = [&](Self& copy) {
      list_settings(contents, key, copy);
      auto slot = copy.slots_.begin();
      fg::for_each_parameter(probe<typename Self::State>, [&](const std::string& name, auto&) {
        contents.add(joined(joined(key, "parameters"), name), *slot++);
      });
      if (copy.moments_.size() != Rule::moments) copy.start_moments();
      for (int i = 0; i < Rule::moments; ++i)
        contents.add_trained(joined(key, moment_name<Rule>(i)), copy.moments_[i]);
    };
    contents.add_copy(optimizer, optimizer, members, [&contents, key](Self& copy) {
      copy.has_ordinary_moments_ = false;
      check_steps(contents, key, copy.steps_);
      for (const auto& slot : copy.slots_) check_steps(contents, key, slot.steps);
      return std::move(copy);
    });
  }

  // Its pairs are laid end to end.
  template <class Model>
  static void list(auto& contents, const std::string& key, LBFGS<Model>& optimizer) {
    using List = std::vector<double>;
    struct Flattened {
      LBFGS<Model> self;
      List moves{}, changes{}, products{};
    };
    Flattened flat{optimizer};
    for (const auto& pair : std::exchange(flat.self.history_.pairs, {})) {
      flat.moves.insert(flat.moves.end(), pair.step.begin(), pair.step.end());
      flat.changes.insert(flat.changes.end(), pair.change.begin(), pair.change.end());
      flat.products.push_back(pair.product);
    }
    const auto members = [&](Flattened& copy) {
      list_settings(contents, key, copy.self);
      contents.add(joined(key, "moves"), copy.moves);
      contents.add(joined(key, "changes"), copy.changes);
      contents.add(joined(key, "products"), copy.products);
      contents.add(joined(key, "last_move"), static_cast<List&>(copy.self.history_.last_step));
      contents.add(joined(key, "last_gradient"),
                   static_cast<List&>(copy.self.history_.last_gradient));
    };
    contents.add_copy(optimizer, std::move(flat), members, [&contents, key](Flattened& copy) {
      auto& history = copy.self.history_;
      std::size_t size = 0;
      for (const auto& array : trained_arrays(probe<Owned<Model>>)) size += array.size;
      if (history.last_step.empty()) size = 0;
      if (history.last_step.size() != size || history.last_gradient.size() != size ||
          copy.moves.size() != size * copy.products.size() ||
          copy.changes.size() != copy.moves.size() || (size == 0 && !copy.products.empty())) {
        contents.refuse(key, "has the history of a model of another size");
      }
      check_steps(contents, key, copy.self.steps_);
      for (std::size_t i = 0; i < copy.products.size(); ++i) {
        auto& pair = history.pairs.emplace_back();
        pair.step.assign(&copy.moves[i * size], &copy.moves[i * size] + size);
        pair.change.assign(&copy.changes[i * size], &copy.changes[i * size] + size);
        pair.product = copy.products[i];
      }
      return std::move(copy.self);
    });
  }

  // It is saved as it would be from the host, so a file can move between the two.
  template <LivesOnDevice Resident>
  static void list(auto& contents, const std::string& key, Resident& resident) {
    auto host = std::make_unique<typename Resident::host_type>();
    to_host_into(*host, resident);
    contents.add_copy(
        resident, std::move(host), [&](auto& copy) { contents.add(key, *copy); },
        [&resident](auto& copy) { return placed_beside(resident, *copy); });
  }

 private:
  static void list_settings(auto& contents, const std::string& key, auto& optimizer) {
    contents.add(joined(key, "options"), optimizer.options);
    contents.add(joined(key, "lr_change"), optimizer.lr_change);
    contents.add(joined(key, "steps"), optimizer.steps_);
  }

  static void check_steps(const auto& contents, const std::string& key, std::int64_t steps) {
    if (steps < 0 || steps >> 62 != 0) contents.refuse(key, "has an impossible count of steps");
  }

  template <class Rule>
  static std::string moment_name(int i) {
    if constexpr (requires { Rule::moment_names; }) {
      return Rule::moment_names[i];
    } else {
      return message_of("moment", i);
    }
  }
};

}  // namespace fg::detail
