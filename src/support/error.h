// Errors are thrown, and caught once at the PJRT or command-line boundary. They never unwind through LLVM, MLIR or
// generated code.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

namespace treadle {

// A place in the user's source, or in the input file if the program names none.
struct Location {
  std::shared_ptr<const std::string> file;
  int line = 0;

  explicit operator bool() const { return file != nullptr; }
};

// "model.py:41", or nothing for an unknown location.
std::string to_string(const Location& location);

enum class ErrorKind : uint8_t { InvalidInput, Unsupported, ResourceExhausted, Cancelled, RunFailed, Bug };

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const Location& location, const std::string& message);

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

template <ErrorKind Kind>
struct ErrorOf : Error {
  template <typename... Args>
  explicit ErrorOf(const Location& location, fmt::format_string<Args...> format, Args&&... args)
      : Error(Kind, location, fmt::format(format, std::forward<Args>(args)...)) {}

  template <typename... Args>
  explicit ErrorOf(fmt::format_string<Args...> format, Args&&... args)
      : Error(Kind, {}, fmt::format(format, std::forward<Args>(args)...)) {}
};

using InvalidInput = ErrorOf<ErrorKind::InvalidInput>;  // A malformed program, argument or setting.
using Unsupported = ErrorOf<ErrorKind::Unsupported>;    // Valid, but not implemented.
using ResourceExhausted = ErrorOf<ErrorKind::ResourceExhausted>;
using Cancelled = ErrorOf<ErrorKind::Cancelled>;
using RunFailed = ErrorOf<ErrorKind::RunFailed>;  // A custom call or callback reported a failure.
using CompilerBug = ErrorOf<ErrorKind::Bug>;

}  // namespace treadle
