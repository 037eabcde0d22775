// Compiling, and what can be asked about the result.
#include <algorithm>

#include "compiler/compiler.h"
#include "pjrt/compile_options.h"
#include "pjrt/program.h"
#include "pjrt/table.h"

namespace treadle::pjrt {

Compiled::Arrays::Arrays(std::span<const TensorType> types)
    : memory_kinds(types.size(), kMemoryKinds[0].data()), memory_kind_sizes(types.size(), kMemoryKinds[0].size()) {
  layouts.reserve(types.size());
  for (const TensorType& type : types) {
    dims.insert(dims.end(), type.dims.begin(), type.dims.end());
    ranks.push_back(type.dims.size());
    elements.push_back(element_code(type.element));
    layout_handles.push_back(&layouts.emplace_back(Layout{type.rank()}));
  }
}

namespace {

constexpr std::string_view kSourceFormat = "mlir";

CompileOptions options_for_one_device(std::string_view serialized) {
  CompileOptions options = parse_compile_options(serialized);
  if (options.replicas * options.partitions > 1) {
    throw Unsupported("this program is spread over {} devices, but Treadle runs each program on one",
                      options.replicas * options.partitions);
  }
  return options;
}

Program* make_program(std::unique_ptr<Executable> executable, PortableProgram portable, Settings settings,
                      std::string_view options, Device* device) {
  const auto launcher = std::make_shared<Launcher>(std::move(executable));
  const std::hash<std::string_view> hash;
  std::string fingerprint = fmt::format("{:016x}{:016x}", hash(portable.source), hash(options));
  return new Program{std::make_shared<Compiled>(
      Compiled{std::move(portable), std::move(settings), std::string(options), std::move(fingerprint), device, launcher,
               Compiled::Arrays(launcher->signature().arguments), Compiled::Arrays(launcher->signature().results)})};
}

Program* compile_program(const Client& client, std::string_view source, std::string_view serialized_options) {
  const CompileOptions options = options_for_one_device(serialized_options);
  Device* device = client.device(options.device);
  PortableProgram portable{std::string(source)};
  std::unique_ptr<Executable> executable = compile(portable, options.settings);
  return make_program(std::move(executable), std::move(portable), options.settings, serialized_options, device);
}

std::string serialize(const Compiled& compiled) {
  return store(compiled.portable, compiled.settings, compiled.launcher->executable(), compiled.options);
}

// With `other_options`, as from JAX's cache, the result must be what compiling would give now.
Program* deserialize(const Client& client, std::string_view serialized, std::string_view other_options) {
  StoredProgram stored = StoredProgram::parse(serialized);
  const std::string_view serialized_options = other_options.empty() ? stored.host_options : other_options;
  const CompileOptions options = options_for_one_device(serialized_options);
  const Settings settings = other_options.empty() ? stored.settings_under(options.settings) : options.settings;
  Device* device = client.device(options.device);
  std::unique_ptr<Executable> executable = compile(stored, settings);
  return make_program(std::move(executable), std::move(stored.portable), settings, serialized_options, device);
}

ProgramMemoryStats program_memory_stats(const Signature& signature) {
  ProgramMemoryStats::Sizes sizes{.code = signature.code_bytes, .temporaries = signature.temp_bytes};
  for (const TensorType& type : signature.arguments) sizes.arguments += type.bytes();
  for (size_t i = 0; i < signature.results.size(); ++i) {
    sizes.results += signature.results[i].bytes();
    if (signature.home_of_result(i)) sizes.aliased += signature.results[i].bytes();
  }
  const int64_t total = sizes.arguments + sizes.results - sizes.aliased + sizes.temporaries;
  return {.device = sizes, .peak = total, .total = total};
}

Ragged<const char*> memory_kinds(const Compiled::Arrays& arrays) {
  return {arrays.memory_kinds.size(), arrays.memory_kinds.data(), arrays.memory_kind_sizes.data()};
}

Counted<Layout*> layouts(const Compiled::Arrays& arrays) {
  return {arrays.layout_handles.size(), arrays.layout_handles.data()};
}

template <typename Answer>
using Ask = Query<Program, Answer>;

void define_compilation(Api& api) {
  using enum Slot;
  api.define(ClientCompile, [](CompileArgs& args) {
    if (view(args.source->format) != kSourceFormat) {
      throw Unsupported("the program's format is '{}', but must be '{}'", view(args.source->format), kSourceFormat);
    }
    args.program = compile_program(*args.client, {args.source->code, args.source->size}, view(args.options));
  });
  api.define(ExecutableSerialize,
             [](Ask<Owned<char>>& args) { args.answer = owned(serialize(*args.object->compiled)); });
  api.define(ExecutableDeserializeAndLoad, [](DeserializeArgs& args) {
    args.program = deserialize(*args.client, view(args.serialized), view(args.options));
  });
  api.define(LoadedGetExecutable, [](Ask<Program*>& args) { args.answer = new Program(*args.object); });
  api.define({ExecutableDestroy, LoadedDestroy}, [](Command<Program>& args) { delete args.object; });
}

void define_placement(Tables& tables) {
  using enum Slot;
  Api& api = tables.api;
  api.define({ExecutableNumReplicas, ExecutableNumPartitions}, [](Ask<size_t>& args) { args.answer = 1; });
  api.define(LoadedAddressableDevices,
             [](Ask<List<Device*>>& args) { args.answer = {&args.object->compiled->device, 1}; });
  api.define(LoadedLogicalIds, [](Ask<List<LogicalId>>& args) {
    static constexpr LogicalId kFirst{};
    args.answer = {&kFirst, 1};
  });
  api.define(LoadedDeviceAssignment,
             [](Ask<Owned<char>>& args) { args.answer = owned(device_assignment(args.object->compiled->device->id)); });
  api.define(ExecutableParameterMemoryKinds,
             [](Ask<Ragged<const char*>>& args) { args.answer = memory_kinds(args.object->compiled->arguments); });
  api.define(ExecutableOutputMemoryKinds,
             [](Ask<Ragged<const char*>>& args) { args.answer = memory_kinds(args.object->compiled->results); });
  tables.layouts.of_arguments =
      entry([](Ask<Counted<Layout*>>& args) { args.answer = layouts(args.object->compiled->arguments); });
  tables.layouts.of_results =
      entry([](Ask<Counted<Layout*>>& args) { args.answer = layouts(args.object->compiled->results); });
  // No list means that nothing is sharded.
  tables.shardings.of_arguments = entry([](Ask<Ragged<const char*>>& args) { args.answer = {}; });
  tables.shardings.of_results = tables.shardings.of_arguments;
}

void define_description(Api& api) {
  using enum Slot;
  api.define(ExecutableName, [](Ask<Text>& args) { args.answer = args.object->signature().name; });
  api.define(ExecutableFingerprint, [](Ask<Text>& args) { args.answer = args.object->compiled->fingerprint; });
  api.define(ExecutableNumOutputs, [](Ask<size_t>& args) { args.answer = args.object->signature().results.size(); });
  api.define(ExecutableOutputElementTypes,
             [](Ask<List<int32_t>>& args) { args.answer = args.object->compiled->results.elements; });
  api.define(ExecutableOutputDimensions, [](Ask<Ragged<int64_t>>& args) {
    const Compiled::Arrays& results = args.object->compiled->results;
    args.answer = {results.ranks.size(), results.dims.data(), results.ranks.data()};
  });
  api.define(ExecutableCodeSize, [](Ask<int64_t>& args) { args.answer = args.object->signature().code_bytes; });
  api.define(ExecutableMemoryStats,
             [](Ask<ProgramMemoryStats>& args) { args.answer = program_memory_stats(args.object->signature()); });
  // The caller can print only StableHLO and HLO, so it gets the program as it came.
  api.define(ExecutableOptimizedProgram, [](Ask<Source*>& args) {
    const std::string& source = args.object->compiled->portable.source;
    Source& wanted = *args.answer;
    if (wanted.code && wanted.size < source.size()) throw InvalidInput("the program needs {} bytes", source.size());
    if (wanted.code) std::ranges::copy(source, wanted.code);
    wanted.size = source.size();
    wanted.format = kSourceFormat;
  });
}

}  // namespace

void define_programs(Tables& tables) {
  define_compilation(tables.api);
  define_placement(tables);
  define_description(tables.api);
}

}  // namespace treadle::pjrt
