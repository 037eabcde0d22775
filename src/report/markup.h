#pragma once

#include <fmt/format.h>

#include <string>

namespace treadle::report {

// HTML or SVG. Only a literal template and other markup get in as they are, so a program's names always stay text.
class Markup {
 public:
  Markup() = default;
  template <size_t N, typename... Arguments>
  explicit Markup(const char (&form)[N], const Arguments&... arguments)
      : text_(fmt::format(fmt::runtime(form), safe(arguments)...)) {}

  Markup& operator+=(const Markup& more) {
    text_ += more.text_;
    return *this;
  }
  const std::string& text() const { return text_; }

 private:
  template <typename T>
  static auto safe(const T& argument) {
    if constexpr (std::is_arithmetic_v<T>)
      return argument;
    else if constexpr (std::is_same_v<T, Markup>)
      return argument.text_;
    else
      return escaped(fmt::format("{}", argument));
  }

  static std::string escaped(std::string_view text) {
    std::string result;
    for (const char letter : text) {
      const bool is_special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
      result += is_special ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
    }
    return result;
  }

  std::string text_;
};

}  // namespace treadle::report
