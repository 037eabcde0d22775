// Compiling, and what can be asked about the result.
#include <algorithm>

#include "compiler/compiler.h"
#include "compiler/observed.h"
#include "pjrt/compile_options.h"
#include "pjrt/op_sharding.h"
#include "pjrt/printable_program.h"
#include "pjrt/program.h"
#include "pjrt/table.h"
#include "report/report.h"

namespace treadle::pjrt {

Compiled::Arrays::Arrays(std::span<const TensorType> types, std::span<const ShardedType> wholes, int64_t partitions)
    : memory_kinds(types.size(), kMemoryKinds[0].data()), memory_kind_sizes(types.size(), kMemoryKinds[0].size()) {
  layouts.reserve(types.size());
  for (const TensorType& type : types) {
    dims.insert(dims.end(), type.dims.begin(), type.dims.end());
    ranks.push_back(type.dims.size());
    elements.push_back(element_code(type.element));
    layout_handles.push_back(&layouts.emplace_back(Layout{type.rank()}));
  }
  shardings.resize(partitions > 1 ? types.size() : 0);
  for (size_t i = 0; i < shardings.size(); ++i) {
    if (!wholes.empty()) shardings[i] = op_sharding(wholes[i], partitions);
    sharding_starts.push_back(shardings[i].data());
    sharding_sizes.push_back(shardings[i].size());
  }
}

namespace {

constexpr std::string_view kSourceFormat = "mlir";

Program* make_program(const Client& client, std::unique_ptr<Executable> executable, PortableProgram portable,
                      const CompileOptions& options, std::string_view serialized_options) {
  const Signature& signature = executable->signature();
  const Placement& placement = signature.placement;
  const std::hash<std::string_view> hash;
  std::string fingerprint = fmt::format("{:016x}{:016x}", hash(portable.source), hash(serialized_options));
  const auto compiled = std::make_shared<Compiled>(
      Compiled{.portable = std::move(portable),
               .settings = options.settings,
               .options = std::string(serialized_options),
               .fingerprint = std::move(fingerprint),
               .assignment = {client, options, placement},
               .executable = std::move(executable),
               .arguments = {signature.arguments, placement.arguments, placement.partitions()},
               .results = {signature.results, placement.results, placement.partitions()}});
  const Assignment& assignment = compiled->assignment;
  compiled->launcher = std::make_shared<Launcher>(
      assignment.is_single() ? compiled->executable : on_team(*compiled->executable, assignment.team));
  return new Program{compiled};
}

Program* compile_program(const Client& client, std::string_view source, std::string_view serialized_options) {
  const CompileOptions options = parse_compile_options(serialized_options);
  PortableProgram portable{std::string(source)};
  std::unique_ptr<Executable> executable = compile(portable, options.settings);
  return make_program(client, std::move(executable), std::move(portable), options, serialized_options);
}

std::string serialize(const Compiled& compiled) {
  return store(compiled.portable, compiled.settings, *compiled.executable, compiled.options);
}

// With `other_options`, as from JAX's cache, the result must be what compiling would give now.
Program* deserialize(const Client& client, std::string_view serialized, std::string_view other_options) {
  StoredProgram stored = StoredProgram::parse(serialized);
  const std::string_view serialized_options = other_options.empty() ? stored.host_options : other_options;
  CompileOptions options = parse_compile_options(serialized_options);
  if (other_options.empty()) options.settings = stored.settings_under(options.settings);
  std::unique_ptr<Executable> executable = compile(stored, options.settings);
  return make_program(client, std::move(executable), std::move(stored.portable), options, serialized_options);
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

// No list means that nothing is sharded.
Ragged<const char*> shardings(const Compiled::Arrays& arrays) {
  return {arrays.shardings.size(), arrays.sharding_starts.data(), arrays.sharding_sizes.data()};
}

Counted<Layout*> layouts(const Compiled::Arrays& arrays) {
  return {arrays.layout_handles.size(), arrays.layout_handles.data()};
}

// An observed program gives its reports as its costs.
Counted<NamedValue> reports_of(Program& program) {
  static constexpr std::pair<std::string_view, std::string (*)(const Explanation&)> kForms[] = {
      {"plan", report::plan_text},
      {"times", report::times_text},
      {"json", report::json},
      {"html", report::html},
      {"trace", report::trace_events}};
  const auto* observed = dynamic_cast<const Observed*>(program.compiled->executable.get());
  if (!observed) throw Unsupported("cost analysis is not available; use treadle.explain");
  const Explanation explanation = observed->explanation();
  program.reports.assign(std::size(kForms), {});
  program.report_values.clear();
  for (const auto& [name, write] : kForms) {
    const std::string& text = program.reports[program.report_values.size()] = write(explanation);
    program.report_values.push_back({.header = {sizeof(NamedValue)},
                                     .name = name,
                                     .kind = NamedValue::Kind::String,
                                     .string = text.data(),
                                     .size = text.size()});
  }
  return {program.report_values.size(), program.report_values.data()};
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
  api.define(LoadedGetExecutable, [](Ask<Program*>& args) { args.answer = new Program{args.object->compiled}; });
  api.define({ExecutableDestroy, LoadedDestroy}, [](Command<Program>& args) { delete args.object; });
}

void define_placement(Tables& tables) {
  using enum Slot;
  Api& api = tables.api;
  api.define(ExecutableNumReplicas,
             [](Ask<size_t>& args) { args.answer = args.object->signature().placement.replicas; });
  api.define(ExecutableNumPartitions,
             [](Ask<size_t>& args) { args.answer = args.object->signature().placement.partitions(); });
  api.define(LoadedAddressableDevices,
             [](Ask<List<Device*>>& args) { args.answer = args.object->compiled->assignment.local_devices; });
  api.define(LoadedLogicalIds,
             [](Ask<List<LogicalId>>& args) { args.answer = args.object->compiled->assignment.logical_ids; });
  api.define(LoadedDeviceAssignment, [](Ask<Owned<char>>& args) {
    args.answer =
        owned(device_assignment(args.object->compiled->assignment.ids, args.object->signature().placement.replicas));
  });
  api.define(ExecutableParameterMemoryKinds,
             [](Ask<Ragged<const char*>>& args) { args.answer = memory_kinds(args.object->compiled->arguments); });
  api.define(ExecutableOutputMemoryKinds,
             [](Ask<Ragged<const char*>>& args) { args.answer = memory_kinds(args.object->compiled->results); });
  tables.layouts.of_arguments =
      entry([](Ask<Counted<Layout*>>& args) { args.answer = layouts(args.object->compiled->arguments); });
  tables.layouts.of_results =
      entry([](Ask<Counted<Layout*>>& args) { args.answer = layouts(args.object->compiled->results); });
  tables.shardings.of_arguments =
      entry([](Ask<Ragged<const char*>>& args) { args.answer = shardings(args.object->compiled->arguments); });
  tables.shardings.of_results =
      entry([](Ask<Ragged<const char*>>& args) { args.answer = shardings(args.object->compiled->results); });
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
  api.define(ExecutableCostAnalysis, [](Ask<Counted<NamedValue>>& args) { args.answer = reports_of(*args.object); });
  api.define(ExecutableMemoryStats,
             [](Ask<ProgramMemoryStats>& args) { args.answer = program_memory_stats(args.object->signature()); });
  api.define(ExecutableOptimizedProgram, [](Ask<Source*>& args) {
    const Compiled& compiled = *args.object->compiled;
    const std::string source =
        printable_program(compiled.portable, compiled.settings, args.object->signature().placement);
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
