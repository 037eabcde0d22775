// A GPU as a program's commands use it. A vendor's driver or the simulator stands behind it.
#pragma once

#include "runtime/device.h"
#include "runtime/gpu/simulator.h"

namespace treadle::gpu {

// Code that is loaded on a GPU.
class Module {
 public:
  virtual ~Module() = default;
};

// A point in a stream's work.
class StreamEvent {
 public:
  virtual ~StreamEvent() = default;

  virtual void wait() = 0;
};

// Work that takes effect in order, while the host carries on. A failure may be reported by any later call, as
// RunFailed. Memory that the work uses, the host's too, must last until it is done. For one thread at a time.
class Stream {
 public:
  // Waits too, but reports nothing.
  virtual ~Stream() = default;

  virtual void copy(void* to, const void* from, int64_t bytes, Device::Direction direction) = 0;
  virtual void launch(const Module& module, int64_t kernel, const Extents& blocks,
                      std::span<const Parameter> parameters) = 0;
  virtual std::unique_ptr<StreamEvent> record() = 0;
  virtual void wait() = 0;
};

class Gpu : public Device {
 public:
  // One that can run code for the target. Throws ResourceExhausted, with the reason, if this machine has none.
  static Gpu& find(const std::string& target);

  // `code` must outlive it.
  virtual std::unique_ptr<Module> load(const Code& code) = 0;
  virtual std::unique_ptr<Stream> open_stream() = 0;

  void copy(void* to, const void* from, int64_t bytes, Direction direction) final;

 protected:
  ~Gpu() = default;
};

// Its memory is the host's, and starts out as rubbish.
Gpu& simulated_gpu();

class Driver;
Gpu& open_gpu(const Driver& driver, int ordinal);

}  // namespace treadle::gpu
