// A GPU behind its vendor's driver.
#include <utility>

#include "runtime/gpu/gpu.h"
#include "runtime/gpu/memory_pool.h"

namespace treadle::gpu {
namespace {

using Handle = Driver::Handle;

// One GPU of a driver.
struct Context {
  const Driver& driver;
  Handle handle;

  template <typename Function>
  void call(const Function& function, auto... arguments) const {
    const Driver::Scope scope(driver, handle);
    driver.check(function(arguments...));
  }

  // The pointer gives the object back to the driver.
  auto own(Handle object, const Driver::Function<Handle>& destroy) const {
    return std::shared_ptr<void>(object,
                                 [this, &destroy](Handle old) { driver.clean_up(handle, [&] { destroy(old); }); });
  }
};

struct LoadedModule final : Module {
  LoadedModule(const Context& context, const Code& code) : kernels(code.kernels) {
    if (kernels.empty()) return;
    const Driver& driver = context.driver;
    const Driver::Scope scope(driver, context.handle);
    handle = context.own(driver.load_module(code.image), driver.unload_module);
    for (const Kernel& kernel : kernels) {
      Handle& function = functions.emplace_back();
      driver.check(driver.get_function(&function, handle.get(), kernel.name.c_str()), kernel.name);
      if (kernel.dynamic_shared_bytes > 0)
        driver.allow_dynamic_shared_memory(function, static_cast<int>(kernel.dynamic_shared_bytes));
    }
  }

  std::span<const Kernel> kernels;
  std::shared_ptr<void> handle;
  std::vector<Handle> functions;
};

class RecordedEvent final : public StreamEvent {
 public:
  RecordedEvent(const Context& context, Handle stream) : context_(context) {
    Handle event = nullptr;
    context.call(context.driver.create_event, &event, Driver::kEventHasNoTiming);
    event_ = context.own(event, context.driver.destroy_event);
    context.call(context.driver.record_event, event, stream);
  }

  void wait() override { context_.call(context_.driver.wait_for_event, event_.get()); }

 private:
  const Context& context_;
  std::shared_ptr<void> event_;
};

// There are as many streams as have ever been in use at once.
class StreamPool {
 public:
  Handle take(const Context& context) {
    Handle stream = nullptr;
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
      stream = idle_.back();
      idle_.pop_back();
    }
    if (!stream) context.call(context.driver.create_stream, &stream, Driver::kStreamIsNonBlocking);
    return stream;
  }

  void put_back(Handle stream) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(stream);
  }

 private:
  ForkSafeMutex mutex_;
  std::vector<Handle> idle_;
};

class DriverStream final : public Stream {
 public:
  DriverStream(const Context& context, StreamPool& pool)
      : context_(context), pool_(pool), stream_(pool.take(context)) {}

  ~DriverStream() override {
    if (is_busy_) driver_.clean_up(context_.handle, [&] { driver_.wait_for_stream(stream_); });
    pool_.put_back(stream_);
  }

  void copy(void* to, const void* from, int64_t bytes, Device::Direction direction) override {
    using enum Device::Direction;
    if (bytes == 0) return;
    is_busy_ = true;
    context_.call(direction == FromHost ? driver_.copy_from_host
                  : direction == ToHost ? driver_.copy_to_host
                                        : driver_.copy_within,
                  to, from, bytes, stream_);
  }

  void launch(const Module& module, int64_t position, const Extents& blocks,
              std::span<const Parameter> parameters) override {
    const auto& loaded = static_cast<const LoadedModule&>(module);
    const Kernel& kernel = loaded.kernels[position];
    words_.clear();
    for (const Parameter& parameter : parameters) words_.push_back(const_cast<uint64_t*>(&parameter.word));
    is_busy_ = true;
    const Driver::Scope scope(driver_, context_.handle);
    driver_.check(driver_.launch(loaded.functions[position], blocks[0], blocks[1], blocks[2], kernel.threads[0],
                                 kernel.threads[1], kernel.threads[2], kernel.dynamic_shared_bytes, stream_,
                                 words_.data(), nullptr),
                  kernel.name);
  }

  std::unique_ptr<StreamEvent> record() override { return std::make_unique<RecordedEvent>(context_, stream_); }

  void wait() override {
    if (!is_busy_) return;
    context_.call(driver_.wait_for_stream, stream_);
    is_busy_ = false;
  }

 private:
  const Context& context_;
  const Driver& driver_ = context_.driver;
  StreamPool& pool_;
  Handle stream_;
  bool is_busy_ = false;
  std::vector<void*> words_;
};

class RealGpu final : public Gpu {
 public:
  RealGpu(Context context, std::string name, int64_t bytes)
      : context_(context), name_(std::move(name)), memory_(context.driver, context.handle, bytes) {}

  std::string name() const override { return name_; }
  int64_t obtainable_bytes() override { return memory_.obtainable_bytes(); }
  std::unique_ptr<Module> load(const Code& code) override { return std::make_unique<LoadedModule>(context_, code); }
  std::unique_ptr<Stream> open_stream() override { return std::make_unique<DriverStream>(context_, streams_); }

 private:
  std::byte* obtain(int64_t bytes) override {
    if (std::byte* block = memory_.allocate(bytes)) return block;
    throw ResourceExhausted("Out of memory allocating {} bytes on {}, which has {} free", bytes, name_,
                            obtainable_bytes());
  }

  void free(std::byte* block) noexcept override { memory_.free(block); }

  Context context_;
  std::string name_;
  MemoryPool memory_;
  StreamPool streams_;
};

}  // namespace

Gpu& open_gpu(const Driver& driver, int ordinal) {
  // All that can fail comes first, since the GPU's locks must never be destroyed.
  const Context context{driver, driver.open(ordinal)};
  std::string name = fmt::format("GPU {} ({})", ordinal, driver.describe(ordinal).name);
  const int64_t bytes = driver.memory_of(context.handle).total;
  return *new RealGpu(context, std::move(name), bytes);
}

}  // namespace treadle::gpu
