// What each unit of the program offers.
#pragma once

#include <fusegrad/core.hpp>

struct Unit {
  bool (*works)(const char* name);  // It writes files with this name.
  fg::InstructionSet (*instruction_set)();
  void (*fail)();
};

[[gnu::visibility("default")]] extern const Unit headers, linked, shared, hidden;
