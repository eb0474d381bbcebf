// A policy that is a constant.
#pragma once

#include <fusegrad.hpp>

using Policy = fg::Sequential<fg::Linear<3, 16>, fg::Tanh, fg::Linear<16, 2>>;

inline constexpr Policy constant_policy = [] {
  fg::Rng rng{1};
  return fg::init<Policy>(rng);
}();
