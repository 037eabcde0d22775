#include "lower/user_kernels.h"

#include "kernel/foreign.h"
#include "plan/costs.h"
#include "triton/compile.h"

namespace treadle {
namespace {

// A kernel in LLVM IR has been prepared by now, and its units of work are its blocks.
triton::Compiled compile(const Node& node, const PlanOptions& options) {
  const UserKernel kernel = user_kernel_of(node);
  if (kernel.kind == UserKernel::Kind::Triton) return triton::compile(kernel, options.machine, options.strict);
  const int64_t cycles = find_attribute<Tensor>(node.as<op::CustomCall>()->attributes, "thread_cycles")->integer(0);
  const int64_t blocks = product(kernel.grid);
  return {.function = kernel::foreign_function(std::string(kernel.name), kernel.source),
          .units = blocks,
          .work = static_cast<double>(blocks) * product(kernel.block) * cycles};
}

}  // namespace

bool is_user_kernel(const Node& node) {
  return node.is<op::CustomCall>() && UserKernel::kind_of(node.as<op::CustomCall>()->target);
}

UserKernel user_kernel_of(const Node& node) {
  const op::CustomCall& call = *node.as<op::CustomCall>();
  return UserKernel::read(*UserKernel::kind_of(call.target), call.attributes, call.declared_operands,
                          call.declared_results, call.result_aliases, node.location);
}

Values user_kernel_arguments(const Node& node) {
  const UserKernel kernel = user_kernel_of(node);
  const int own_results = static_cast<int>(node.types.size()) - kernel.has_fault_record - kernel.has_workspace;
  Values arguments(node.operands.begin(), node.operands.end() - kernel.has_fault_record);
  for (const Value result : node.results()) {
    const int64_t alias = node.as<op::CustomCall>()->result_aliases[result.index];
    if (alias >= 0 && result.index < own_results)
      arguments[alias] = result;
    else
      arguments.push_back(result);
  }
  return arguments;
}

Kernel lower_user_kernel(const Node& node, const PlanOptions& options, CodeTable& code) {
  triton::Compiled compiled = compile(node, options);
  Kernel kernel{.function = code.add(std::move(compiled.function)),
                .count = compiled.units,
                .work = compiled.work,
                .scratch_bytes = compiled.scratch_bytes};
  for (const Value argument : user_kernel_arguments(node)) kernel.bindings.push_back({argument, 0});
  if (kernel.count > 1 && kernel.work >= costs::kLeastParallelWork) kernel.grain = choose_grain(kernel, 1);
  return kernel;
}

void add_user_kernel(const Node& node, CommandList& list) {
  const UserKernel kernel = user_kernel_of(node);
  triton::Compiled compiled = compile(node, list.program.options);
  gpu::Command launch{
      .kind = gpu::Command::Kind::Kernel,
      .target = list.program.code.add(std::move(compiled.function)),
      .blocks = kernel.kind == UserKernel::Kind::Triton ? gpu::Extents{compiled.units, 1, 1} : kernel.grid};
  for (const Value argument : user_kernel_arguments(node)) launch.operands.push_back({list.slot(argument)});
  list.commands.push_back(std::move(launch));
  list.program.lowered.work += compiled.work;
}

}  // namespace treadle
