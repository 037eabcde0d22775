#include "cli/timing.h"

#include "compiler/observed.h"
#include "runtime/devices/whole_arrays.h"
#include "runtime/prepared_run.h"

namespace treadle::cli {

Explanation time_program(const Program& program, const Module& module) {
  const Settings& settings = program.settings();
  Trace trace(settings.dump, module.name), untraced("", module.name);
  const std::unique_ptr<Executable> executable = compile(module, settings, trace);
  if (settings.target == "interpreter") trace.stage("load", [] { return ""; });
  const std::vector<Tensor> arguments = program.arguments();
  std::vector<double> times = time_on_devices(*executable, arguments);
  Explanation explanation{module.name, settings.target};
  if (settings.target == "cpu" && module.placement.devices == 1) {
    const std::unique_ptr<Observed> observed = observe(module, settings, untraced);
    PreparedRun(*observed, arguments).time();
    explanation = observed->explanation();
  } else if (settings.target != "interpreter") {
    explanation = explain(module, settings);
  }
  explanation.stages = trace.stages();
  explanation.stages.insert(explanation.stages.begin(), {"import", program.import_seconds()});
  explanation.run_seconds = std::move(times);
  return explanation;
}

}  // namespace treadle::cli
