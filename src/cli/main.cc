#include "cli/main.h"

#include "cli/dispatch.h"
#include "compiler/settings.h"

namespace treadle::cli {
namespace {

constexpr CommandInfo kCommands[] = {
    {"run", "Run a program, and print or save its results", run_command},
    {"compile", "Write a program as an executable or a library, or show a stage of its compilation", compile_command},
    {"test", "Run programs that check their own results", test_command},
    {"bench", "Time a program's compilation, its run and each of its kernels", bench_command},
    {"explain", "Say what was fused, stored and sent between devices, and why", explain_command},
    {"reduce", "Shrink a program for as long as a command accepts it", reduce_command},
    {"targets", "List what Treadle compiles for, and what can run here", targets_command},
};

}  // namespace

int main(int argc, char** argv) {
  warn_of_misspelt_variables();
  return dispatch({"treadle", "Treadle compiles and runs StableHLO and HLO programs."}, kCommands, argc, argv);
}

}  // namespace treadle::cli
