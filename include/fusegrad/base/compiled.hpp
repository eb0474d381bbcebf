// Functions that are no templates of the user's code. By default the headers define them. With
// FG_COMPILED, which the target fusegrad::compiled defines, one source in src/ does:
//
//   FG_FUNC [[gnu::cold]] std::string join(std::initializer_list<MessagePart> parts);
//
//   #if !defined(FG_COMPILED) || defined(FG_SRC_CORE)  // src/core.cpp defines that macro
//   FG_FUNC std::string join(std::initializer_list<MessagePart> parts) { ... }
//   #endif
//
// Helpers, and the includes that only the bodies need, go inside the #if too. FG_FUNC comes first,
// in place of `inline`. It also marks a member or a constructor, but no destructor. A template for
// a few known types needs no mark: its source instantiates it.
//
// A program may hold both forms of a function, so what they share is an inline variable outside the
// #if, and never a static in the body. No type's layout may depend on FG_COMPILED.
// Every source in src/ is built with FG_COMPILED and FG_SRC; cmake/Components.cmake lists them.
#pragma once

#include "fusegrad/base/config.hpp"

// In place of `inline`, or before a class, whose type is then Name<>. Compilers instantiate all
// that an inline function uses even if nothing calls it, but a template waits for its first use.
#define FG_LAZY template <class...>

// The two forms have different symbols, so the linker never takes one for the other.
#if defined(FG_COMPILED)
#define FG_FUNC
#else
#define FG_FUNC FG_LAZY
#endif

// Follows FG_FUNC where the body leads to lanes, but serves the kernels of any instruction set.
#if defined(FG_COMPILED)
#define FG_FUNC_PER_ISA
#else
#define FG_FUNC_PER_ISA FG_PER_ISA
#endif

// Marks an inline function that the program defines for the library to call.
#if defined(FG_COMPILED)
#define FG_CALLBACK [[gnu::used]]
#else
#define FG_CALLBACK
#endif

// Marks an inline variable that shared libraries have in common, even if they hide their symbols.
#if defined(_WIN32)
#define FG_PER_PROCESS
#else
#define FG_PER_PROCESS [[gnu::visibility("default")]]
#endif
