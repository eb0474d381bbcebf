// Keeps the time and the return of each copy's episode, and names a copy that fails.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <exception>
#include <string>
#include <vector>

#include "fusegrad/language/calls/solver_kit.hpp"

namespace fg {

/// Sums over episodes that have ended.
struct Episodes {
  double count = 0;
  double returns = 0;
  double lengths = 0;
};

namespace toolbox::rl {

// A file holds a vector of these plain structs as one tensor, and not with keys for each.
template <class Word, class Item>
void add_packed(auto file, const char* name, std::vector<Item>& items) {
  static_assert(sizeof(Item) % sizeof(Word) == 0);
  constexpr std::size_t width = sizeof(Item) / sizeof(Word);
  std::vector<Word> words(file.loads ? 0 : items.size() * width);
  if (!words.empty()) std::memcpy(words.data(), items.data(), words.size() * sizeof(Word));
  file.add_copy(
      items, std::move(words), [name](auto own, auto& copy) { own.add(name, copy); },
      [](auto own, const std::vector<Word>& copy) {
        if (copy.size() % width != 0) own.refuse("is of a task with other widths");
        std::vector<Item> loaded(copy.size() / width);
        if (!copy.empty())
          std::memcpy(static_cast<void*>(loaded.data()), copy.data(), copy.size() * sizeof(Word));
        return loaded;
      });
}

// The message of what `work` throws, or nothing.
std::string failure_of(const auto& work) {
#if defined(__cpp_exceptions)
  try {
    work();
  } catch (const std::exception& error) {
    return *error.what() != 0 ? error.what() : "an exception without a message";
  } catch (...) {
    return "an exception that is no std::exception";
  }
#else
  work();
#endif
  return {};
}

// A batch fails as a whole. Given that attempt(count) does, this finds the last sample of a
// shortest start that fails.
std::size_t first_failing(std::size_t count, const auto& attempt) {
  std::size_t sound = 0;
  while (count - sound > 1) {
    const std::size_t middle = sound + (count - sound) / 2;
    (failure_of([&] { attempt(middle); }).empty() ? sound : count) = middle;
  }
  return sound;
}

FG_PER_ISA void check_finite(const auto* values, std::size_t count, const char* what) {
  if (!kit::all_finite(values, count)) kit::fail("its ", what, " is NaN or infinite");
}

// It holds only floats, so one pass finds whether there is anything to name.
template <class Transition>
FG_PER_ISA void check_finite(const Transition& step) {
  const auto numbers = std::bit_cast<std::array<float, sizeof step / sizeof(float)>>(step);
  if (kit::all_finite(numbers.data(), numbers.size())) return;
  check_finite(step.observation.data(), step.observation.size(), "observation");
  check_finite(step.action.data(), step.action.size(), "action");
  check_finite(step.next_observation.data(), step.observation.size(), "observation");
  check_finite(&step.reward, 1, "reward");
}

// Of one copy. Doubles count exactly, and make it one type of number for a file.
struct Clock {
  double steps = 0;       // in all
  double length = 0;      // of this episode
  double head_start = 0;  // by which its time limit is shorter
  double total = 0;       // of its rewards
  Episodes ended{};

  double steps_left(double time_limit) const { return time_limit - head_start - length; }

  // Numbers the step, and returns whether the time limit ends the episode. One that was cut short
  // is not counted.
  bool advance(auto& step, double time_limit) {
    const bool terminated = step.terminated != 0;
    ++steps, total += step.reward;
    step.number = static_cast<float>(++length);
    const bool truncated = !terminated && steps_left(time_limit) <= 0;
    if (terminated || (truncated && head_start == 0))
      ++ended.count, ended.returns += total, ended.lengths += length;
    if (terminated || truncated) length = head_start = total = 0;
    return truncated;
  }

  // `ahead` counts the steps from now to the one that failed, and is 0 for a reset.
  [[noreturn]] void fail(std::size_t copy, double ahead, const std::string& why) const {
    kit::fail("copy ", copy, " of the task failed at step ", static_cast<Index>(length + ahead),
              " of its episode, which is its step ", static_cast<Index>(steps + ahead),
              " in all: ", why);
  }
};

// What the two kinds of copies share.
template <class Task>
class BasicCopies {
 public:
  Task task;

  std::size_t size() const { return clocks_.size(); }

  /// Those that have ended since the last call.
  Episodes take_episodes() {
    Episodes all;
    for (Clock& clock : clocks_) {
      const Episodes own = std::exchange(clock.ended, {});
      all.count += own.count, all.returns += own.returns, all.lengths += own.lengths;
    }
    return all;
  }

  /// Ends each copy's present episode at a random step, so that they do not keep in step. Those
  /// that are cut are not counted.
  void stagger() {
    for (Clock& clock : clocks_)
      clock.head_start = static_cast<double>(rng_.below(static_cast<std::uint64_t>(time_limit())));
  }

 protected:
  BasicCopies(Task given, std::size_t count, Rng& rng) : task(std::move(given)), rng_{rng()} {
    if (count < 1 || count > most_copies)
      kit::fail("a task takes 1 to ", most_copies, " copies, but got ", static_cast<Index>(count));
    clocks_.resize(count);
  }

  double time_limit() const {
    const auto limit = static_cast<double>(task.time_limit);
    if (!(limit >= 1)) kit::fail("a task's time_limit must be at least 1, but is ", limit);
    return limit;
  }

  void make_room(auto& transitions, std::size_t steps) const {
    if (steps < 1 || size() == 0 || steps > most_transitions / size()) {
      kit::fail("a rollout takes 1 to ", most_transitions, " steps, but got ", size(),
                " copies of ", static_cast<Index>(steps));
    }
    kit::within_memory("a rollout", [&] { transitions.resize(size() * steps); });
  }

  void list_saved(auto file) {
    file.add("rng", rng_);
    add_packed<double>(file, "clocks", clocks_);
  }

  static constexpr std::size_t most_copies = 1 << 20, most_transitions = 1 << 28;

  Rng rng_;
  std::vector<Clock> clocks_;
};

}  // namespace toolbox::rl
}  // namespace fg
