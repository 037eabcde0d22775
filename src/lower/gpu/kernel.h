// A GPU's kernel as it is built, and the list of commands that will launch it.
#pragma once

#include "lower/evaluator.h"
#include "lower/lowering.h"

namespace treadle {

// The commands for one graph.
struct CommandList {
  int slot(Value value) const { return program.resolved(schedule.buffers[without_reshapes(value).id()]); }
  // A new slot that lasts for the current step.
  int workspace(int64_t bytes);

  Lowering& program;
  const Schedule& schedule;
  std::vector<gpu::Command> commands;
  int64_t workspace_in_use = 0;
};

class GpuKernel {
 public:
  GpuKernel(CommandList& list, int threads);

  const kernel::Gpu& gpu() const { return *builder.machine().gpu; }
  int threads() const { return threads_; }

  kernel::Value number(int64_t value) { return builder.integer(ElementType::S32, value); }
  kernel::Value thread() { return builder.argument(kernel::Argument::Thread); }
  // In a type that can count to `count`.
  kernel::Value block(int64_t count = 0) {
    return convert(builder.argument(kernel::Argument::Block), counter_type(count));
  }
  kernel::Value thread_in_grid(int64_t count) {
    return block(count) * threads_ + convert(thread(), counter_type(count));
  }
  static ElementType counter_type(int64_t count) { return count < (1 << 30) ? ElementType::S32 : ElementType::S64; }

  kernel::Value address(int slot);
  // A number that comes with the launch, so that launches which differ only in it share their code.
  kernel::Value passed(int64_t number);

  // Shared memory with a word of 8 bytes for each thread. Those who use the same number put a barrier after them.
  kernel::Value scratch(size_t number);

  // Gives an index variable a value.
  void bind(int variable, kernel::Value value);
  // Gives each variable its digit of a row-major position.
  void bind(std::span<const int> variables, const Dims& extents, kernel::Value position);

  void launch(std::string_view name, int64_t blocks);

  kernel::Builder builder;
  Evaluator evaluator;

 private:
  CommandList& list_;
  int threads_;
  std::vector<gpu::Operand> operands_;
  kernel::Values scratch_;
};

// Of a number that is not negative.
std::pair<kernel::Value, kernel::Value> quotient_and_remainder(kernel::Value dividend, int64_t divisor);
// The condition `value < limit`, where the value is known to be below `limit` rounded up to a multiple of `step`.
inline kernel::Value is_below(kernel::Value value, int64_t limit, int64_t step) {
  return limit % step == 0 ? value.builder->boolean(true) : value < limit;
}

}  // namespace treadle
