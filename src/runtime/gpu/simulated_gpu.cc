// The simulator as a device. Its streams do their work at once.
#include <cstring>

#include "runtime/gpu/gpu.h"
#include "runtime/memory.h"
#include "runtime/processor.h"

namespace treadle::gpu {
namespace {

struct SimulatedModule final : Module {
  explicit SimulatedModule(const Code& code) : simulator(make_simulator(code)) {}

  std::unique_ptr<Simulator> simulator;
};

class PastEvent final : public StreamEvent {
 public:
  void wait() override {}
};

class SimulatedStream final : public Stream {
 public:
  void copy(void* to, const void* from, int64_t bytes, Device::Direction direction) override {
    Device::cpu().copy(to, from, bytes, direction);
  }

  void launch(const Module& module, int64_t kernel, const Extents& blocks,
              std::span<const Parameter> parameters) override {
    static_cast<const SimulatedModule&>(module).simulator->launch(kernel, blocks, parameters);
  }

  std::unique_ptr<StreamEvent> record() override { return std::make_unique<PastEvent>(); }
  void wait() override {}
};

class SimulatedGpu final : public Gpu {
 public:
  std::string name() const override { return "the simulated GPU"; }
  int64_t obtainable_bytes() override { return cpu().obtainable_bytes(); }
  std::unique_ptr<Module> load(const Code& code) override {
    require_processor(code.simulated.needs);
    return std::make_unique<SimulatedModule>(code);
  }

  std::unique_ptr<Stream> open_stream() override { return std::make_unique<SimulatedStream>(); }

 private:
  std::byte* obtain(int64_t bytes) override {
    constexpr int kRubbish = 0x7f;  // Huge or NaN in every type.
    std::byte* data = treadle::allocate(bytes).release();
    std::memset(data, kRubbish, bytes);
    return data;
  }

  void free(std::byte* data) noexcept override { BlockDeleter()(data); }
};

}  // namespace

Gpu& simulated_gpu() {
  static constinit SimulatedGpu gpu;
  return gpu;
}

}  // namespace treadle::gpu
