// Running a program.
#include <future>

#include "pjrt/program.h"
#include "pjrt/python_callbacks.h"
#include "pjrt/table.h"

namespace treadle::pjrt {
namespace {

LaunchOptions launch_options(const ExecuteOptions& given) {
  static std::atomic<int64_t> runs{0};
  LaunchOptions options{.keep_arguments = given.not_donatable.span()};
  if (given.context) options.context = *given.context;
  options.context.run_id = ++runs;
  options.on_this_thread = has_python_callbacks(options.context);
  return options;
}

// Runs may start in different orders in different processes, so they are connected in the order of their launches.
Launched launch_on_team(const std::shared_ptr<const Compiled>& compiled, std::span<Buffer* const> arguments,
                        LaunchOptions options) {
  const Team& team = compiled->assignment.team;
  const Signature& signature = compiled->executable->signature();
  Dims kept;
  for (int64_t slot = 0; slot < std::ssize(team.local()); ++slot)
    for (const int64_t position : options.keep_arguments)
      kept.push_back(slot * std::ssize(signature.arguments) + position);
  options.keep_arguments = kept;

  const std::shared_ptr<Transport> transport = team.connect(signature);
  options.context.transport = transport.get();
  // A run can fail before its devices start. This also keeps the program and the transport for as long as it lasts.
  const auto finish = [compiled, transport](const std::exception_ptr& failure) {
    for (const int64_t device : compiled->assignment.team.local()) transport->finish(device, failure);
  };
  try {
    // Or the first device's callbacks would be alone in seeing the caller's thread-local state, such as its mesh.
    const auto launch = [&] { return compiled->launcher->launch(arguments, options); };
    Launched launched = options.on_this_thread ? std::async(std::launch::async, launch).get() : launch();
    launched.done.on_ready(finish);
    return launched;
  } catch (...) {
    finish(std::current_exception());
    throw;
  }
}

void execute(ExecuteArgs& args) {
  const std::shared_ptr<const Compiled>& compiled = args.program->compiled;
  const bool is_single = compiled->assignment.is_single();
  if (args.device && !is_single) throw Unsupported("a program for several devices runs on all of them in one call");
  const std::span devices =
      args.device ? std::span<Device* const>(&args.device, 1) : std::span(compiled->assignment.local_devices);
  if (args.device_count != devices.size())
    throw InvalidInput("the program has {} devices in this process, but got arguments for {}", devices.size(),
                       args.device_count);
  if (devices.empty()) return;
  std::vector<Buffer*> arguments;
  for (size_t slot = 0; slot < devices.size() && args.argument_count > 0; ++slot)
    arguments.insert(arguments.end(), args.arguments[slot], args.arguments[slot] + args.argument_count);

  LaunchOptions options = launch_options(*args.options);
  options.context.device = devices[0]->address.index;
  Launched launched = is_single ? compiled->launcher->launch(arguments, options)
                                : launch_on_team(compiled, arguments, std::move(options));
  const size_t count = launched.results.size() / devices.size();
  for (size_t slot = 0; slot < devices.size(); ++slot) {
    for (size_t i = 0; i < count; ++i)
      args.results[slot][i] =
          new DeviceBuffer{std::move(launched.results[slot * count + i]), devices[slot]->default_memory()};
    if (args.done) args.done[slot] = new Event(launched.done);
  }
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
