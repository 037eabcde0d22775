#include "triton/compile.h"

#include "triton/emitter.h"
#include "triton/reader.h"

namespace treadle::triton {
namespace {

Program read_or_blame(const UserKernel& kernel) {
  try {
    return read(kernel);
  } catch (const Error& error) {
    kernel.fail(error.kind(), error.what());
  }
}

Values program_id(Value program, std::span<const int64_t> grid) {
  Values id;
  for (const int64_t size : grid) {
    id.push_back(size > 1 ? convert(program % size, ElementType::S32) : program.builder->integer(ElementType::S32, 0));
    if (size > 1) program = program / size;
  }
  return id;
}

}  // namespace

Compiled compile(const UserKernel& kernel, const kernel::Machine& machine, bool strict) {
  const Program program = read_or_blame(kernel);
  const Analysis analysis =
      analyse(program, std::ssize(kernel.parameters), kernel.checks_bounds, machine.gpu != nullptr);
  const int64_t programs = product(kernel.grid);
  const int arguments = static_cast<int>(kernel.parameters.size()) + (analysis.fallible.empty() ? 0 : 1);
  int64_t largest = 1;
  for (const TensorType& type : program.types) largest = std::max(largest, type.size());

  kernel::Builder builder(machine);
  const std::unique_ptr<Team> team =
      machine.gpu ? make_gpu_team(builder, programs, largest, arguments) : make_cpu_team(builder, programs);
  team->for_each_program([&](Value number) {
    const Values id = program_id(number, kernel.grid);
    Faults faults(kernel, analysis, *team, id);
    Evaluator evaluator(builder, program, *team, faults, id, strict);
    emit_program(builder, program, analysis, *team, evaluator, faults);
  });

  const Footprint footprint = team->footprint();
  std::string name(kernel.name);
  std::ranges::replace_if(name, [](unsigned char c) { return !std::isalnum(c); }, '_');
  const double lanes = static_cast<double>(machine.vector_bytes) / sizeof(float);
  Compiled compiled{.function = builder.finish("triton_" + name),
                    .needs = {.writes = analysis.writes, .workspace_bytes = footprint.workspace_bytes},
                    .units = footprint.units,
                    .scratch_bytes = footprint.scratch_bytes,
                    .work = static_cast<double>(programs) * (1 + analysis.work / lanes)};
  std::ranges::transform(analysis.fallible, std::back_inserter(compiled.needs.faults),
                         [](const Op* op) { return Faults::describe(*op); });
  if (machine.gpu) {
    compiled.function.threads = footprint.threads;
    compiled.function.parameters = arguments + (footprint.workspace_bytes > 0 ? 1 : 0);
  }
  return compiled;
}

}  // namespace treadle::triton
