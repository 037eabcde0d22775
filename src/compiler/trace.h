// TREADLE_DUMP: a folder for each compilation, with the program after every stage and the time and memory
// that each took. Also shows the progress of a long compilation.
#pragma once

#include <filesystem>
#include <string>

#include "compiler/progress.h"
#include "support/function_ref.h"
#include "support/stopwatch.h"

namespace treadle {

struct StageTime {
  std::string name;
  double seconds;
};

class Trace {
 public:
  // Writes nothing if `folder` is empty.
  Trace(const std::string& folder, std::string_view program_name);

  void write(std::string_view file_name, FunctionRef<std::string()> text);
  // Ends a stage, which began when the one before it ended.
  void stage(std::string_view name, FunctionRef<std::string()> text);
  const std::vector<StageTime>& stages() const { return stages_; }

 private:
  std::filesystem::path folder_;
  Stopwatch stage_time_;
  std::string times_;
  std::vector<StageTime> stages_;
  Progress progress_;
};

}  // namespace treadle
