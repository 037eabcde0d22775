#include "support/error.h"

namespace treadle {

std::string to_string(const Location& location) {
  return location ? fmt::format("{}:{}", *location.file, location.line) : std::string();
}

Error::Error(ErrorKind kind, const Location& location, const std::string& message)
    : std::runtime_error(location ? to_string(location) + ": " + message : message), kind_(kind) {}

}  // namespace treadle
