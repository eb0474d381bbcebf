// How failures are reported, with and without exceptions.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "fusegrad/base/compiled.hpp"

namespace fg {

/// Every run-time failure. Its message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using ErrorHandler = void (*)(const char* message);

namespace detail {

inline void print_error(const char* message) { std::fprintf(stderr, "fusegrad: %s\n", message); }
FG_PER_PROCESS inline ErrorHandler error_handler = print_error;

// A piece of a message. It is formatted only in `join`, so a check costs its caller little code.
struct MessagePart {
  enum class Kind : unsigned char { c_string, text, signed_integer, unsigned_integer, real };

  template <class Part>
  explicit MessagePart(const Part& part) {
    if constexpr (std::is_floating_point_v<Part>) {
      kind = Kind::real;
      real = static_cast<double>(part);
    } else if constexpr (std::is_integral_v<Part>) {
      kind = std::is_signed_v<Part> ? Kind::signed_integer : Kind::unsigned_integer;
      integer = static_cast<unsigned long long>(part);
    } else {
      const std::string_view view = part;
      kind = Kind::text;
      text = view.data();
      integer = view.size();
    }
  }
  explicit MessagePart(const char* part) : kind(Kind::c_string), text(part) {}

  // Only those that the kind needs are set.
  Kind kind;
  const char* text;
  union {
    unsigned long long integer;  // or the text's length
    double real;
  };
};

FG_FUNC [[gnu::cold]] std::string join(std::initializer_list<MessagePart> parts);
FG_FUNC [[noreturn, gnu::cold]] void report(std::initializer_list<MessagePart> parts);

template <class... Parts>
std::string message_of(const Parts&... parts) {
  return join({MessagePart(parts)...});
}

// The compiled library takes this from the program, whose flags decide how a failure ends.
#if defined(FG_SRC)
[[noreturn]] void throw_or_abort(const char* message);
#else
FG_CALLBACK [[noreturn, gnu::cold]] inline void throw_or_abort(const char* message) {
#if defined(__cpp_exceptions)
  throw Error(message);
#else
  error_handler(message);
  std::abort();
#endif
}
#endif

#if !defined(FG_COMPILED) || defined(FG_SRC_CORE)
FG_FUNC std::string join(std::initializer_list<MessagePart> parts) {
  std::string message;
  for (const MessagePart& part : parts) {
    using Kind = MessagePart::Kind;
    char digits[32] = {};
    if (part.kind == Kind::real) std::snprintf(digits, sizeof digits, "%g", part.real);
    if (part.kind == Kind::unsigned_integer)
      std::snprintf(digits, sizeof digits, "%llu", part.integer);
    if (part.kind == Kind::signed_integer)
      std::snprintf(digits, sizeof digits, "%lld", static_cast<long long>(part.integer));
    const char* const text = part.kind <= Kind::text ? part.text : digits;
    message.append(text, part.kind == Kind::text ? part.integer : std::strlen(text));
  }
  return message;
}

FG_FUNC void report(std::initializer_list<MessagePart> parts) {
  throw_or_abort(join(parts).c_str());
}
#endif

// Joins text and numbers into a message and reports it.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(
    Parts... parts) {  // NOLINT(performance-*): by value, literals decay
  report({MessagePart(parts)...});
}

template <class Index>
constexpr void check_index(Index index, std::size_t count) {
  if (static_cast<std::size_t>(index) >= count) {
    fail("index ", index, " is out of range: there are ", count, " entries");
  }
}

// For a search's trial points, where a singular matrix or its kin only means "too far".
template <class Trial>
bool succeeds(Trial trial) {
#if defined(__cpp_exceptions)
  try {
    return trial();
  } catch (const Error&) {
    return false;
  }
#else
  return trial();
#endif
}

// Delays a static_assert until its template is used.
template <class...>
inline constexpr bool never = false;

}  // namespace detail

/// Under -fno-exceptions a failure calls the handler and then aborts. Returns the previous one.
inline ErrorHandler set_error_handler(ErrorHandler handler) {
  return std::exchange(detail::error_handler, handler != nullptr ? handler : detail::print_error);
}

}  // namespace fg
