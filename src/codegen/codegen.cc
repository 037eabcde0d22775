#include "codegen/codegen.h"

#include "codegen/back_end.h"
#include "codegen/cuda/sweeps.h"
#include "codegen/host_translator.h"
#include "codegen/linker.h"
#include "codegen/parallel_jobs.h"
#include "kernel/foreign.h"

namespace treadle {
namespace {

// A module costs LLVM about as much as this many instructions, so smaller ones are not worth a thread.
constexpr int64_t kModuleOverhead = 60;
// An interrupt is noticed between batches.
constexpr int64_t kBatchInstructions = 10'000;

struct Program {
  std::span<const kernel::Function> functions;
  std::vector<std::string> symbols;
};

// Functions that are compiled together.
struct Batch {
  Effort effort;
  std::vector<int64_t> members;
  int64_t instructions = 0;
};

Effort effort_for(const kernel::Function& function) { return function.runs_once ? Effort::Quick : Effort::Full; }

// Deals those of the functions in `order` that take this effort, largest first, to the batch that has least.
void deal(std::span<const kernel::Function> functions, Dims order, Effort effort, std::vector<Batch>& batches) {
  const auto size = [&](int64_t position) { return std::ssize(functions[position].instructions); };
  std::erase_if(order, [&](int64_t position) { return effort_for(functions[position]) != effort; });
  std::ranges::stable_sort(order, std::greater(), size);
  int64_t total = 0;
  for (int64_t position : order) total += size(position);

  const int64_t wanted = std::max(int64_t{2} * thread_count(), total / kBatchInstructions);
  const int64_t count = std::min({std::ssize(order), wanted, 1 + total / (4 * kModuleOverhead)});
  const auto first = batches.insert(batches.end(), count, Batch{effort});
  for (int64_t position : order) {
    Batch& least = *std::ranges::min_element(first, batches.end(), {}, &Batch::instructions);
    least.members.push_back(position);
    least.instructions += size(position);
  }
}

llvm::Module& verified_module(llvm::LLVMContext& context, const Program& program, std::span<const int64_t> members,
                              BackEnd& back_end) {
  llvm::Module& module = back_end.new_module(context);
  for (int64_t position : members) {
    const kernel::Function& function = program.functions[position];
    if (const std::string_view bitcode = kernel::foreign_bitcode(function); !bitcode.empty())
      cuda::emit_for_cpu(module, bitcode, program.symbols[position], back_end);
    else
      emit_host_function(module, function, program.symbols, position, back_end.machine());
  }
  verify(module);
  return module;
}

std::string compile(const Program& program, std::span<const int64_t> members, BackEnd& back_end) {
  return back_end.compile(
      [&](llvm::LLVMContext& context) -> auto& { return verified_module(context, program, members, back_end); });
}

// A back end takes as long to start as a small program takes to compile. So in the process's first compilation, threads
// that would be idle start theirs.
int64_t count_rehearsals(int64_t batches) {
  constexpr int kMostThreads = 4;
  static std::atomic_flag is_done;
  if (batches == 0 || is_done.test_and_set()) return 0;
  return std::max<int64_t>(std::min(thread_count(), kMostThreads) - batches, 0);
}

void rehearse(const Cpu& cpu) {
  const kernel::Function nothing{"nothing"};
  compile({{&nothing, 1}, {nothing.name}}, Dims{0}, *BackEnd::borrow(cpu, Effort::Full));
}

Program with_own_names(std::span<const kernel::Function> functions) {
  Program program{functions};
  std::ranges::transform(functions, std::back_inserter(program.symbols), &kernel::Function::name);
  return program;
}

}  // namespace

CodeImage generate_code(std::span<const kernel::Function> functions, const Cpu& cpu) {
  const Program program{functions, symbols_of(functions, cpu)};
  std::vector<Object> objects(functions.size());
  std::ranges::transform(program.symbols, objects.begin(), find_object);
  Dims missing = sequence(std::ssize(functions));
  std::erase_if(missing, [&](int64_t position) { return objects[position] != nullptr; });
  std::vector<Batch> batches;
  deal(functions, missing, Effort::Full, batches);
  deal(functions, missing, Effort::Quick, batches);

  const int64_t count = std::ssize(batches);
  run_jobs(count + count_rehearsals(count), [&](int64_t i) {
    if (i >= count) return rehearse(cpu);
    const Dims& members = batches[i].members;
    const auto object =
        std::make_shared<const std::string>(compile(program, members, *BackEnd::borrow(cpu, batches[i].effort)));
    for (int64_t position : members) {
      objects[position] = object;
      keep_object(program.symbols[position], object, std::ssize(*object) / std::ssize(members));
    }
  });
  CodeImage image = link(program.symbols, objects);
  for (size_t i = 0; i < functions.size(); ++i) image.functions[i].name = functions[i].name;
  image.needs = cpu.needs;
  return image;
}

std::string generate_llvm_text(std::span<const kernel::Function> functions, const Cpu& cpu) {
  llvm::LLVMContext context;
  std::string text;
  llvm::raw_string_ostream(text) << verified_module(context, with_own_names(functions), sequence(std::ssize(functions)),
                                                    *BackEnd::borrow(cpu, Effort::Full));
  return text;
}

std::string generate_assembly(std::span<const kernel::Function> functions, const Cpu& cpu) {
  const Program program = with_own_names(functions);
  std::string text;
  for (int64_t position = 0; position < std::ssize(functions); ++position) {
    const auto back_end = BackEnd::borrow(cpu, effort_for(functions[position]), llvm::CodeGenFileType::AssemblyFile);
    text += compile(program, std::array{position}, *back_end);
  }
  return text;
}

}  // namespace treadle
