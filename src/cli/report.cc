#include "cli/report.h"

#include <filesystem>
#include <iostream>

#include "cli/checks.h"
#include "support/files.h"

namespace treadle::cli {
namespace {

ExitStatus report(ExitStatus status, std::string_view message) {
  std::cerr << "treadle: " << message << '\n';
  return status;
}

std::string save_reproducer(std::string_view program) {
  try {
    const auto name = fmt::format("treadle-reproducer-{:016x}", std::hash<std::string_view>()(program));
    const std::string path = std::filesystem::temp_directory_path() / name;
    write_file(path, program);
    return "Please report it, with this command line and " + path;
  } catch (const std::exception& error) {
    return fmt::format("Please report it. No reproducer could be saved: {}", error.what());
  }
}

ExitStatus report_bug(const std::exception& error, std::string_view program) {
  const std::string request = program.empty() ? "Please report it." : save_reproducer(program);
  return report(ExitStatus::Bug,
                fmt::format("internal error: {}\nThis is a bug in Treadle. {}", error.what(), request));
}

}  // namespace

ExitStatus reporting_errors(FunctionRef<ExitStatus()> work, std::string_view program) {
  try {
    return work();
  } catch (const CheckFailed& error) {
    return report(ExitStatus::CheckFailed, error.what());
  } catch (const Error& error) {
    return error.kind() == ErrorKind::Bug ? report_bug(error, program) : report(ExitStatus::BadInput, error.what());
  } catch (const std::bad_alloc&) {
    return report(ExitStatus::BadInput, "out of memory");
  } catch (const std::exception& error) {
    return report_bug(error, program);
  }
}

}  // namespace treadle::cli
