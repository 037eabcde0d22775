// The top of a program, as a table of launches. A step that needs more than fixed addresses becomes a function.
#include "lower/lower.h"

#include "lower/contractions.h"
#include "lower/control_flow.h"
#include "lower/gpu/commands.h"
#include "lower/user_kernels.h"

namespace treadle {
namespace {

class Lister {
 public:
  Lister(const Schedule& schedule, Lowering& program) : schedule_(schedule), program_(program) {}

  void run() {
    for (const Step& step : schedule_.steps) add_step(step);
    add_copies(schedule_.copies_after);
  }

 private:
  void add_step(const Step& step) {
    const bool is_code = !step.regions.empty() || (step.kind == Step::Kind::Contraction && !has_fixed_addresses(step));
    if (is_code || program_.profile) return add_outlined(step);
    add_copies(step.copies_before);
    if (step.kind == Step::Kind::Contraction) {
      add({Launch::Kind::Contraction, add_contraction(step, program_.options, program_.code),
           addresses(fixed_addresses(step))},
          contraction_work(step));
    } else if (step.kind == Step::Kind::Call && !is_user_kernel(*step.node)) {
      const auto [position, arguments, work] = program_.add_call(*step.node);
      Launch launch{Launch::Kind::Call, position};
      for (Value argument : arguments) launch.addresses.push_back(address(argument));
      add(std::move(launch), work);
    } else {
      const Kernel kernel = program_.add_kernel(step, schedule_);
      add({Launch::Kind::Function, kernel.function, addresses(kernel.bindings), kernel.count, kernel.grain},
          kernel.work);
    }
  }

  void add_outlined(const Step& step) {
    const auto [function, buffers, work] = outline(step, schedule_, program_);
    Launch launch{Launch::Kind::Function, function};
    for (int buffer : buffers) launch.addresses.push_back(address(buffer));
    add(std::move(launch), work);
  }

  void add_copies(const std::vector<Copy>& copies) {
    for (const auto& [from, to] : copies)
      if (from.type().bytes() > 0)
        add({Launch::Kind::Copy, 0, {address(to), address(from)}, from.type().bytes()}, copy_work(from));
  }

  void add(Launch launch, double work) {
    program_.lowered.launches.push_back(std::move(launch));
    program_.lowered.work += work;
  }

  Launch::Address address(int buffer) const { return program_.address(buffer); }

  Launch::Address address(Value value) const { return address(schedule_.buffers[without_reshapes(value).id()]); }

  std::vector<Launch::Address> addresses(const std::vector<Binding>& bindings) const {
    std::vector<Launch::Address> all;
    for (const auto& [value, origin] : bindings)
      all.emplace_back(address(value)).offset += origin * byte_width(value.element());
    return all;
  }

  const Schedule& schedule_;
  Lowering& program_;
};

}  // namespace

LoweredProgram lower(const Schedule& schedule, const Memory& memory, const PlanOptions& options, Profile* profile) {
  Lowering program{memory, options, profile};
  if (options.machine.gpu)
    list_gpu_commands(schedule, program);
  else
    Lister(schedule, program).run();
  program.lowered.contractions = std::move(program.code.contractions);
  program.lowered.functions = program.code.take();
  return std::move(program.lowered);
}

}  // namespace treadle
