#include "compiler/reproducer.h"

#include <unistd.h>

#include <cstdlib>

#include "import/bytecode/container.h"
#include "support/error.h"
#include "support/files.h"

namespace treadle {

bool is_bug(const std::exception& error) {
  if (const auto* ours = dynamic_cast<const Error*>(&error)) return ours->kind() == ErrorKind::Bug;
  return dynamic_cast<const std::bad_alloc*>(&error) == nullptr;
}

std::string reproducer_path(std::string_view program) {
  const char* folder = std::getenv("TMPDIR");
  return fmt::format("{}/treadle-reproducer-{}-{:016x}.{}", folder && *folder ? folder : "/tmp", getuid(),
                     std::hash<std::string_view>()(program), program.starts_with(bytecode::kMagic) ? "mlirbc" : "txt");
}

std::string report_bug(std::string_view cause, std::string_view program) {
  std::string message = fmt::format("internal error: {}\nThis is a bug in Treadle. Please report it", cause);
  if (program.empty()) return message + ".";
  try {
    const std::string path = reproducer_path(program);
    write_file(path, program);
    return fmt::format("{}, with your settings and the reproducer {}\n`treadle reduce` can shrink it.", message, path);
  } catch (const Error& error) {
    return fmt::format("{}. No reproducer could be saved: {}", message, error.what());
  }
}

}  // namespace treadle
