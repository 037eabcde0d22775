#include "lower/gpu/kernel.h"

namespace treadle {

int CommandList::workspace(int64_t bytes) {
  LoweredProgram& lowered = program.lowered;
  const int64_t arena = program.memory.arena_bytes, start = round_up(arena + workspace_in_use, Tensor::kAlignment);
  workspace_in_use = start + bytes - arena;
  lowered.workspace_bytes = std::max(lowered.workspace_bytes, workspace_in_use);
  lowered.slots.push_back({{0, start}, bytes});
  return static_cast<int>(lowered.slots.size()) - 1;
}

GpuKernel::GpuKernel(CommandList& list, int threads)
    : builder(list.program.options.machine),
      evaluator(builder, list.schedule, list.program.options.strict, Evaluator::Site::Kernel,
                [this](Value value, int64_t) { return Place{address(list_.slot(value))}; }),
      list_(list),
      threads_(threads) {}

// Values that share a buffer share a parameter, so that parameters never overlap.
kernel::Value GpuKernel::address(int slot) {
  const int64_t position = std::ranges::find(operands_, slot, &gpu::Operand::slot) - operands_.begin();
  if (position == std::ssize(operands_)) operands_.push_back({slot});
  return builder.parameter(static_cast<int>(position));
}

kernel::Value GpuKernel::passed(int64_t number) {
  operands_.push_back({gpu::Operand::kNumber, number});
  return builder.parameter(static_cast<int>(operands_.size()) - 1, ElementType::S64);
}

kernel::Value GpuKernel::scratch(size_t number) {
  while (scratch_.size() <= number) scratch_.push_back(builder.shared(threads_ * int64_t{8}));
  return scratch_[number];
}

void GpuKernel::bind(int variable, kernel::Value value) {
  evaluator.indices().bind(variable, value);
  evaluator.forget();
}

void GpuKernel::bind(std::span<const int> variables, const Dims& extents, kernel::Value position) {
  for (size_t i = variables.size(); i-- > 1;) {
    const auto [rest, digit] = quotient_and_remainder(position, extents[i]);
    bind(variables[i], digit);
    position = rest;
  }
  if (!variables.empty()) bind(variables[0], position);
}

void GpuKernel::launch(std::string_view name, int64_t blocks) {
  // AMD counts a grid's threads in 32 bits, and NVIDIA its blocks in 31.
  const int64_t most = gpu().is_amd() ? UINT32_MAX / threads_ : INT32_MAX;
  if (blocks > most)
    throw ResourceExhausted("a {} needs {} blocks of {} threads, and {} can launch {}", name, blocks, threads_,
                            gpu().name, most);
  kernel::Function function = builder.finish(std::string(name));
  function.threads = threads_;
  function.parameters = static_cast<int>(operands_.size());
  constexpr double kLaunchCycles = 1e4, kThreadsAtOnce = 1e4;
  list_.program.lowered.work += kLaunchCycles + static_cast<double>(blocks * threads_) *
                                                    static_cast<double>(function.instructions.size()) / kThreadsAtOnce;
  list_.commands.push_back(
      {gpu::Command::Kind::Kernel, list_.program.code.add(std::move(function)), operands_, {blocks, 1, 1}});
}

std::pair<kernel::Value, kernel::Value> quotient_and_remainder(kernel::Value dividend, int64_t divisor) {
  const ElementType element = dividend.element();
  const kernel::Value bits = bitcast(dividend, integer_type(bit_width(element), false));
  return {bitcast(bits / divisor, element), divisor == 1 ? like(dividend, 0) : bitcast(bits % divisor, element)};
}

}  // namespace treadle
