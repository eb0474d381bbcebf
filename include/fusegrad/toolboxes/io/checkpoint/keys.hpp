// Finds the tensor of a file that belongs to each key of an object.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusegrad/base/names.hpp"
#include "fusegrad/toolboxes/io/checkpoint/options.hpp"
#include "fusegrad/toolboxes/io/checkpoint/tensors.hpp"
#include "fusegrad/toolboxes/io/unicode.hpp"

namespace fg::detail {

// Drops the names that DataParallel and torch.compile put before whatever they wrap.
FG_LAZY std::string unwrapped(std::string_view key) {
  std::string plain;
  for (std::size_t dot = 0; (dot = key.find('.')) != key.npos; key.remove_prefix(dot + 1)) {
    const std::string_view name = key.substr(0, dot + 1);
    if (name != "module." && name != "_orig_mod.") plain += name;
  }
  return plain.append(key);
}

inline std::string_view without_last_dot(std::string_view part) {
  return part.substr(0, part.size() - (part.ends_with('.') ? 1 : 0));
}

// What follows the part, if the key lies within it.
FG_LAZY std::optional<std::string> rest_within(const std::string& key, std::string_view part) {
  part = without_last_dot(part);
  if (part.empty()) return key;
  for (const std::string& spelling : {key, unwrapped(key)}) {
    if (is_within_part(spelling, part))
      return spelling.substr((std::min)(part.size() + 1, spelling.size()));
  }
  return {};
}

FG_LAZY class KeyMatcher {
 public:
  std::vector<const StoredTensor*> sources;  // for each entry, or null
  LoadReport report;

  KeyMatcher(const std::string& path, const std::vector<StoredTensor>& tensors,
             const std::vector<Entry>& entries, const LoadOptions& options)
      : sources(entries.size()) {
    const std::vector<Key> offered = file_keys(path, tensors, options);
    std::vector<Key> wanted;
    for (const Entry& entry : entries) wanted.push_back(key_for(entry.key, wanted.size()));
    std::sort(wanted.begin(), wanted.end());

    std::vector<bool> used(tensors.size());
    for (auto key = wanted.begin(); key != wanted.end(); ++key) {
      const auto [first, last] = alike(wanted, *key);
      const auto [first_offer, last_offer] = alike(offered, *key);
      // Keys are alike only where a member has a wrapper's name. Wrapping keeps their order.
      const auto offer = last - first == last_offer - first_offer
                             ? first_offer + (key - first)
                             : std::find_if(first_offer, last_offer, [&](const Key& other) {
                                 return other.text == key->text;
                               });
      if (offer == last_offer) continue;
      sources[key->position] = &tensors[offer->position];
      used[offer->position] = true;
    }
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if (sources[i] == nullptr && !entries[i].optional)
        report.missing_keys.push_back(entries[i].key);
    }
    for (const Key& key : offered) {
      if (!used[key.position]) report.unexpected_keys.push_back(tensors[key.position].key);
    }
  }

 private:
  struct Key {
    std::string plain, text;
    std::size_t position = 0;

    bool operator<(const Key& other) const {
      if (plain != other.plain) return plain < other.plain;
      return text.size() != other.text.size() ? text.size() < other.text.size() : text < other.text;
    }
  };

  static Key key_for(const std::string& text, std::size_t position) {
    return {unwrapped(text), text, position};
  }

  using Iterator = typename std::vector<Key>::const_iterator;

  static std::pair<Iterator, Iterator> alike(const std::vector<Key>& keys, const Key& key) {
    return std::equal_range(keys.begin(), keys.end(), key,
                            [](const Key& a, const Key& b) { return a.plain < b.plain; });
  }

  static std::vector<Key> file_keys(const std::string& path,
                                    const std::vector<StoredTensor>& tensors,
                                    const LoadOptions& options) {
    const auto refuse_part = [&](const char* option, const std::string& part) {
      fail(path, ": no key lies within ", excerpt(part), ", as .", option, " asks; the keys are ",
           listed(tensors, [](const StoredTensor& tensor) { return excerpt(tensor.key, 200); }));
    };
    std::vector<Key> keys;
    std::vector<bool> renamed(options.rename.size());
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      std::optional<std::string> text = rest_within(tensors[i].key, options.prefix);
      if (!text) continue;
      for (std::size_t rule = 0; rule < renamed.size(); ++rule) {
        const auto rest = rest_within(*text, options.rename[rule].first);
        if (!rest) continue;
        text = joined(std::string(without_last_dot(options.rename[rule].second)), *rest);
        renamed[rule] = true;
        break;
      }
      keys.push_back(key_for(text->empty() ? "value" : *text, i));
    }
    if (keys.empty() && !options.prefix.empty()) refuse_part("prefix", options.prefix);
    for (std::size_t rule = 0; rule < renamed.size(); ++rule) {
      if (!renamed[rule]) refuse_part("rename", options.rename[rule].first);
    }
    std::sort(keys.begin(), keys.end());
    for (std::size_t i = 1; i < keys.size(); ++i) {
      if (keys[i].text != keys[i - 1].text) continue;
      fail(path, ": both ", excerpt(tensors[keys[i - 1].position].key), " and ",
           excerpt(tensors[keys[i].position].key), " would be read as ", excerpt(keys[i].text));
    }
    return keys;
  }
};

}  // namespace fg::detail
