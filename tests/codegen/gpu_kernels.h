// Small GPU kernels, built by hand and run on a simulator.
#pragma once

#include "codegen/gpu/gpu_code.h"
#include "kernel/builder.h"
#include "runtime/gpu/simulator.h"

namespace treadle {

struct KernelBuilder : kernel::Builder {
  explicit KernelBuilder(const kernel::Gpu& gpu)
      : Builder({.has_fma = true, .has_half_conversion = true, .gpu = &gpu}), gpu(gpu) {}

  kernel::Function finish(int threads, int parameters) {
    kernel::Function function = Builder::finish("a test");
    function.threads = threads;
    function.parameters = parameters;
    return function;
  }

  const kernel::Gpu& gpu;
  kernel::Value thread = argument(kernel::Argument::Thread), block = argument(kernel::Argument::Block);
  kernel::Value zero = integer(ElementType::S32, 0);
};

class SimulatedKernel {
 public:
  SimulatedKernel(const kernel::Function& function, const kernel::Gpu& gpu)
      : code_(generate_gpu_code({&function, 1}, fmt::format("sim-{}", gpu.name))),
        simulator_(gpu::make_simulator(code_)) {}

  template <typename... Elements>
  void launch(int64_t blocks, std::vector<Elements>&... arrays) const {
    const gpu::Parameter parameters[] = {
        {reinterpret_cast<uint64_t>(arrays.data()), static_cast<int64_t>(arrays.size() * sizeof(Elements))}...};
    simulator_->launch(0, {blocks, 1, 1}, parameters);
  }

 private:
  gpu::Code code_;
  std::unique_ptr<gpu::Simulator> simulator_;
};

}  // namespace treadle
