// Running a program.
#include "pjrt/program.h"
#include "pjrt/python_callbacks.h"
#include "pjrt/table.h"

namespace treadle::pjrt {
namespace {

LaunchOptions launch_options(const ExecuteOptions& given, const Device& device) {
  static std::atomic<int64_t> runs{0};
  LaunchOptions options{.keep_arguments = given.not_donatable.span()};
  if (given.context) options.context = *given.context;
  options.context.run_id = ++runs;
  options.context.device = device.id;
  options.on_this_thread = has_python_callbacks(options.context);
  return options;
}

void execute(ExecuteArgs& args) {
  if (args.device_count != 1) throw InvalidInput("a program for one device got arguments for {}", args.device_count);
  const Compiled& compiled = *args.program->compiled;
  const Device& device = *(args.device ? args.device : compiled.device);
  std::vector<Buffer*> arguments;
  if (args.argument_count > 0) arguments.assign(args.arguments[0], args.arguments[0] + args.argument_count);

  Launched launched = compiled.launcher->launch(arguments, launch_options(*args.options, device));
  for (size_t i = 0; i < launched.results.size(); ++i) {
    args.results[0][i] = new DeviceBuffer{std::move(launched.results[i]), device.memories[0]};
  }
  if (args.done) args.done[0] = new Event(std::move(launched.done));
}

}  // namespace

void define_execution(Tables& tables) {
  tables.api.define(Slot::LoadedExecute, [](ExecuteArgs& args) { execute(args); });
  tables.api.define(Slot::ContextCreate, [](Command<CallContext>& args) { args.object = new CallContext; });
  tables.api.define(Slot::ContextDestroy, [](Command<CallContext>& args) { delete args.object; });
  tables.ffi.add_user_data =
      entry([](Query<CallContext, UserData>& args) { args.object->user_data[args.answer.type_id] = args.answer.data; });
}

}  // namespace treadle::pjrt
