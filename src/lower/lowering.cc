#include "lower/lowering.h"

#include "lower/user_kernels.h"

namespace treadle {

int Lowering::resolved(int buffer) const {
  while (memory.buffers[buffer].kind == PlannedBuffer::Kind::Alias)
    buffer = static_cast<int>(memory.buffers[buffer].place);
  return buffer;
}

Launch::Address Lowering::address(int buffer) const {
  const auto [kind, bytes, place] = memory.buffers[resolved(buffer)];
  if (kind == PlannedBuffer::Kind::Temporary) return {0, place};
  int64_t first = 1;
  if (kind != PlannedBuffer::Kind::Argument) first += memory.argument_count;
  if (kind == PlannedBuffer::Kind::Constant) first += std::ssize(memory.result_in_argument);
  return {first + place, 0};
}

Kernel Lowering::add_kernel(const Step& step, const Schedule& schedule) {
  Kernel kernel = step.kind == Step::Kind::Call
                      ? lower_user_kernel(*step.node, options, code)
                      : (step.kind == Step::Kind::Tiles ? lower_tiles : lower_nest)(step, schedule, options, code);
  lowered.scratch_bytes = std::max(lowered.scratch_bytes, kernel.scratch_bytes);
  return kernel;
}

Lowering::Call Lowering::add_call(const Node& node) {
  constexpr double kCallCycles = 2000, kCyclesPerByte = 4;
  const op::CustomCall& op = *node.as<op::CustomCall>();
  Call call{std::ssize(lowered.calls), node.operands, kCallCycles};
  for (Value result : node.results()) {
    if (op.result_aliases[result.index] >= 0) call.arguments[op.result_aliases[result.index]] = result;
    call.arguments.push_back(result);
  }
  int64_t bytes = 0;
  for (Value argument : call.arguments) bytes = std::max(bytes, argument.type().bytes());
  call.work += kCyclesPerByte * static_cast<double>(bytes);
  lowered.calls.push_back({op.target, op.attributes, op.declared_operands, op.declared_results, node.location});
  return call;
}

double copy_work(Value value) {
  constexpr double kBytesPerCycle = 8;
  return static_cast<double>(value.type().bytes()) / kBytesPerCycle;
}

}  // namespace treadle
