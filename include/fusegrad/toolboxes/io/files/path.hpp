// The text of whatever names a file.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "fusegrad/base/limits.hpp"

namespace fg::detail {

// On Windows a path's text is UTF-8, as a code page cannot spell every name.
#if defined(_WIN32)
FG_LAZY std::string text_of(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

FG_LAZY std::filesystem::path native_path(const std::string& text) {
  return std::u8string(text.begin(), text.end());
}
#else
FG_LAZY std::string text_of(const std::filesystem::path& path) { return path.string(); }
FG_LAZY std::filesystem::path native_path(const std::string& text) { return text; }
#endif

template <class Path>
std::string path_text(const Path& path) {
  constexpr bool is_narrow = std::is_same_v<std::filesystem::path::value_type, char>;
  if constexpr (is_narrow && std::is_convertible_v<const Path&, std::string_view>) {
    return std::string(std::string_view(path));
  } else if constexpr (std::is_convertible_v<Path, std::wstring_view> &&
                       sizeof(wchar_t) == sizeof(char32_t)) {
    const std::wstring_view wide = path;  // libstdc++ 12.2 converts only its ASCII.
    return path_text(std::u32string(wide.begin(), wide.end()));
  } else {
    return reporting<std::runtime_error>("a path is not valid Unicode",
                                         [&] { return text_of(std::filesystem::path(path)); });
  }
}

}  // namespace fg::detail
