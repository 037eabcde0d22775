#include "compiler/trace.h"

#include <fstream>
#include <utility>

#include "support/error.h"
#include "support/files.h"

namespace treadle {
namespace {

double process_megabytes(std::string_view field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != field;) {
  }
  double kilobytes = 0;
  status >> kilobytes;
  return kilobytes / 1024;
}

}  // namespace

Trace::Trace(const std::string& folder, std::string_view program_name) {
  if (folder.empty()) return;
  std::string name(program_name.substr(0, 80));
  std::ranges::replace_if(name, [](unsigned char letter) { return !std::isalnum(letter); }, '_');
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  for (int number = 0; !error; ++number) {
    folder_ = std::filesystem::path(folder) / fmt::format("{}.{}", name.empty() ? "program" : name, number);
    if (std::filesystem::create_directory(folder_, error)) return;
  }
  throw InvalidInput("cannot dump into '{}': {}", folder, error.message());
}

void Trace::write(std::string_view file_name, FunctionRef<std::string()> text) {
  if (folder_.empty()) return;
  write_file(folder_ / file_name, text());
  stage_time_ = {};
}

void Trace::stage(std::string_view name, FunctionRef<std::string()> text) {
  progress_.finish_stage(name);
  const double seconds = std::exchange(stage_time_, {}).seconds();
  stages_.push_back({std::string(name), seconds});
  if (folder_.empty()) return;
  times_ += fmt::format("{:10}{:10.2f} ms{:10.1f} MB resident{:10.1f} MB peak\n", name, seconds * 1e3,
                        process_megabytes("VmRSS:"), process_megabytes("VmHWM:"));
  write(fmt::format("{}-{}.txt", stages_.size(), name), text);
  write("times.txt", [&] { return times_; });
}

}  // namespace treadle
