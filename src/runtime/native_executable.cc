// Runs generated code, and serves the routines that it imports.
#include <algorithm>
#include <exception>

#include "runtime/abi.h"
#include "runtime/device.h"
#include "runtime/executable.h"
#include "runtime/float_mode.h"
#include "runtime/gemm/gemm.h"
#include "runtime/gpu/block.h"
#include "runtime/mapped_code.h"
#include "runtime/memory.h"
#include "runtime/processor.h"
#include "runtime/thread_pool.h"

namespace treadle {
namespace {

struct NativeRun : abi::Run {
  const NativeProgram& program;
  std::span<const gemm::Prepared> contractions;
  std::span<const BoundCall> calls;
  const CallContext& context;
  FloatMode host_mode;
  std::exception_ptr failure;
};

// Runs one routine of the ABI. Exceptions cannot pass through generated code, so the run keeps the first.
template <typename Routine>
void guarded(abi::Run* base, const Routine& routine) noexcept {
  auto& run = static_cast<NativeRun&>(*base);
  if (run.stop.load(std::memory_order_relaxed) != 0) return;
  try {
    routine(run);
  } catch (...) {
    if (run.stop.exchange(1) == 0) run.failure = std::current_exception();
  }
}

class NativeExecutable final : public Executable {
 public:
  explicit NativeExecutable(NativeProgram program)
      : program_(std::move(program)), code_(program_.code, program_.signature.name) {
    std::ranges::transform(program_.contractions, std::back_inserter(contractions_), gemm::prepare);
    std::ranges::transform(program_.calls, std::back_inserter(calls_), bind_call);
    for (const Launch& launch : program_.launches) {
      if (!is_valid(launch)) throw InvalidInput("the executable's code is damaged; compile the program again");
      most_addresses_ = std::max(most_addresses_, launch.addresses.size());
    }
  }

  const Signature& signature() const override { return program_.signature; }
  const NativeProgram* native_program() const override { return &program_; }

  Device& device() const override {
    if (!suits_processor_) require_processor(program_.code.needs);
    return Device::cpu();
  }

  void run(std::span<void* const> arguments, std::span<void* const> results,
           const CallContext& context) const override {
    const Scratch arena(program_.signature.temp_bytes);
    const Scratch scratch(program_.scratch_bytes);
    const Scratch table((buffer_count() + most_addresses_) * sizeof(void*));
    void** next = table.data<void*>();
    *next++ = arena.data();
    next = std::ranges::copy(arguments, next).out;
    next = std::ranges::copy(results, next).out;
    void** addresses = std::ranges::transform(program_.constants, next, &Tensor::data).out;

    const FloatModeScope mode(FloatMode::standard(program_.flush_subnormals));
    NativeRun run{{}, program_, contractions_, calls_, context, mode.outer()};
    const Interruptible work(run.stop, context.asked_at);
    for (const Launch& launch : program_.launches) {
      if (run.stop.load(std::memory_order_relaxed) != 0) break;
      std::ranges::transform(launch.addresses, addresses, [buffers = table.data<void*>()](Launch::Address address) {
        return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(buffers[address.buffer]) + address.offset);
      });
      perform(launch, run, addresses, scratch.data());
    }
    if (run.failure) std::rethrow_exception(run.failure);
    throw_if_interrupted(&work);
  }

 private:
  int64_t buffer_count() const {
    return 1 + std::ssize(program_.signature.arguments) + std::ssize(program_.signature.results) +
           std::ssize(program_.constants);
  }

  bool is_valid(const Launch& launch) const {
    const auto is_below = [](int64_t position, int64_t count) { return 0 <= position && position < count; };
    const std::array targets{std::ssize(program_.code.functions), std::ssize(contractions_), std::ssize(calls_),
                             int64_t{1}};
    return launch.kind <= Launch::Kind::Copy && is_below(launch.target, targets[static_cast<int>(launch.kind)]) &&
           std::ranges::all_of(launch.addresses,
                               [&](Launch::Address address) { return is_below(address.buffer, buffer_count()); });
  }

  void perform(const Launch& launch, abi::Run& run, void* const* addresses, void* scratch) const {
    switch (launch.kind) {
      case Launch::Kind::Function:
        if (launch.grain == 0) return code_.function(launch.target)(&run, addresses, 0, launch.count, scratch);
        return abi::parallel_for(&run, code_.function(launch.target), addresses, launch.count, launch.grain);
      case Launch::Kind::Contraction: return abi::contract(&run, launch.target, addresses);
      case Launch::Kind::Call: return abi::call(&run, launch.target, addresses);
      case Launch::Kind::Copy: return abi::copy(&run, addresses[0], addresses[1], launch.count);
    }
  }

  NativeProgram program_;
  MappedCode code_;
  bool suits_processor_ = processor_lacks(program_.code.needs).empty();
  std::vector<gemm::Prepared> contractions_;
  std::vector<BoundCall> calls_;
  size_t most_addresses_ = sizeof(ContractionBuffers) / sizeof(void*);
};

}  // namespace

std::unique_ptr<Executable> load(NativeProgram program) {
  return std::make_unique<NativeExecutable>(std::move(program));
}

void abi::parallel_for(Run* run, Function function, void* const* buffers, int64_t count, int64_t grain) {
  guarded(run, [&](const NativeRun& native) {
    treadle::parallel_for(count, grain,
                          [run, function, buffers, bytes = native.program.scratch_bytes](int64_t begin, int64_t end) {
                            const Scratch scratch(bytes);
                            function(run, buffers, begin, end, scratch.data());
                          });
  });
}

void abi::contract(Run* run, int64_t index, void* const* buffers) {
  guarded(run, [&](const NativeRun& native) {
    native.contractions[index](*reinterpret_cast<const ContractionBuffers*>(buffers));
  });
}

void abi::call(Run* run, int64_t index, void* const* buffers) {
  guarded(run, [&](const NativeRun& native) {
    const CallSite& site = native.program.calls[index];
    const FloatModeScope mode(native.host_mode);
    native.calls[index]({buffers, site.operands.size()}, {buffers + site.operands.size(), site.results.size()},
                        native.context);
  });
}

void abi::sweep(Run* run, const gpu::SweptKernel* kernel, void* const* buffers, int64_t begin, int64_t end) {
  guarded(run, [&](const NativeRun&) { gpu::sweep_blocks(*kernel, buffers, begin, end, run->stop); });
}

void abi::copy(Run* run, void* to, const void* from, int64_t bytes) {
  guarded(run, [&](const NativeRun&) { parallel_copy(to, from, bytes); });
}

}  // namespace treadle
