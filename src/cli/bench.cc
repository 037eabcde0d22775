#include <chrono>

#include "cli/program.h"
#include "compiler/explanation.h"
#include "runtime/devices/team.h"
#include "runtime/devices/whole_arrays.h"
#include "runtime/prepared_run.h"
#include "support/files.h"

namespace treadle::cli {
namespace {

double seconds_of(FunctionRef<void()> action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::vector<double> time_runs_on_devices(const Executable& executable, const std::vector<Tensor>& inputs) {
  const Signature& signature = executable.signature();
  if (signature.placement.devices == 1) return PreparedRun(executable, inputs).time();
  const Team team = Team::in_this_process(signature.placement.devices);
  std::vector<Tensor> blocks;
  for (const int64_t device : team.local())
    std::ranges::move(blocks_of(signature, inputs, device), std::back_inserter(blocks));
  return PreparedRun(*on_team(executable, team), blocks).time();
}

// Each step's share of the time stamps, applied to the time of a run without them.
std::string tabulate(const Explanation& explanation, double run_seconds) {
  double all_ticks = 0;
  for (const StepExplanation& step : explanation.steps)
    all_ticks += step.depth == 0 ? static_cast<double>(step.ticks) : 0;
  std::string text = fmt::format("\n{:>10} {:>6} {:>8} {:>8}  step\n", "ms", "share", "GB/s", "GFLOP/s");
  for (const StepExplanation& step : explanation.steps) {
    if (step.ticks == 0) continue;
    const double share = static_cast<double>(step.ticks) / all_ticks, seconds = share * run_seconds;
    const auto rate = [&](double amount) {
      return amount > 0 && step.is_counted ? fmt::format("{:.1f}", amount * step.runs / seconds / 1e9) : "-";
    };
    const std::string stored = step.stores.empty() ? "" : fmt::format(" {} {}", step.stores[0].op, step.stores[0].type);
    text +=
        fmt::format("{:10.4f} {:5.1f}% {:>8} {:>8}  {:{}}{}{} ({})  {}\n", seconds * 1e3, share * 100, rate(step.bytes),
                    rate(step.flops), "", 2 * step.depth, step.kind, stored, step.loops, to_string(step.location));
  }
  return text;
}

class Bench : public Command {
 public:
  void declare(Flags& flags) override { program_.declare(flags); }

  ExitStatus run() override {
    program_.use_random_inputs();
    return program_.load([&](const Module& module) {
      const std::vector<Tensor> arguments = program_.arguments();
      std::unique_ptr<Executable> executable;
      const double compile_seconds = seconds_of([&] { executable = compile(module, program_.settings()); });
      const std::vector<double> times = time_runs_on_devices(*executable, arguments);
      const double median = times[times.size() / 2];
      write_file("-", fmt::format("compile {:.1f} ms\nrun {:.4f} ms (median of {}; best {:.4f})\n",
                                  compile_seconds * 1e3, median * 1e3, times.size(), times[0] * 1e3));
      if (program_.settings().target != "interpreter" && module.placement.devices == 1)
        write_file("-", tabulate(profile(module, program_.settings(),
                                         [&](const Executable& timed) { PreparedRun(timed, arguments).time(); }),
                                 median));
      return ExitStatus::Success;
    });
  }

 private:
  Program program_;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace treadle::cli
