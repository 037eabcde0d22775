// The part of a vendor's library that we use, loaded at run time. CUDA's driver API and HIP have the same functions
// under different names, and differ only in what is virtual here.
#pragma once

#include <sys/types.h>

#include "runtime/gpu/program.h"
#include "support/function_ref.h"

namespace treadle::gpu {

class Driver {
 public:
  using Handle = void*;

  struct Outcome {
    static constexpr int kSuccess = 0, kOutOfMemory = 2;

    const char* function;
    int status;
  };

  template <typename... Args>
  struct Function {
    const char* name = nullptr;
    int (*address)(Args...) = nullptr;

    Outcome operator()(Args... args) const { return {name, address(args...)}; }
  };

  struct Description {
    std::string name, architecture;  // "NVIDIA H100", "sm_90".
  };

  struct Memory {
    int64_t free, total;
  };

  // Makes a GPU this thread's for a while, and then restores the one that the host program was using.
  class Scope {
   public:
    // Throws in a process that was forked after the driver started, where no driver works.
    Scope(const Driver& driver, Handle context);
    Scope(const Scope&) = delete;
    ~Scope() { driver_.leave(outer_); }

   private:
    const Driver& driver_;
    Handle outer_;
  };

  virtual ~Driver() = default;

  // The ordinal of the first GPU that runs the target's code. Throws ResourceExhausted, listing those that there are.
  int choose_gpu(const std::string& target) const;
  virtual Description describe(int ordinal) const = 0;
  // The GPU's context, for as long as the process lasts.
  virtual Handle open(int ordinal) const = 0;

  Memory memory_of(Handle context) const;
  // For destructors: calls `release` in the context, unless the driver has shut down or belongs to a parent process.
  void clean_up(Handle context, FunctionRef<void()> release) const noexcept;

  virtual Handle load_module(const std::string& image) const = 0;
  virtual void allow_dynamic_shared_memory(Handle function, int bytes) const = 0;

  // Throws ResourceExhausted or RunFailed, with the driver's words.
  void check(Outcome outcome, std::string_view detail = {}) const;

  Function<void**, size_t> allocate;
  Function<void*> free;
  Function<void*, const void*, size_t, Handle> copy_from_host, copy_to_host, copy_within;
  Function<Handle*, unsigned> create_stream, create_event;
  Function<Handle> wait_for_stream, wait_for_event, destroy_event, unload_module;
  Function<Handle, Handle> record_event;
  Function<Handle*, Handle, const char*> get_function;
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, void**> launch;

  static constexpr unsigned kStreamIsNonBlocking = 1, kEventHasNoTiming = 2;

 protected:
  enum class Vendor : uint8_t { Nvidia, Amd };

  // `title` is for messages, and `files` are tried in turn. Throws ResourceExhausted.
  Driver(Vendor vendor, std::string_view title, std::span<const char* const> files);
  // The last step of a constructor.
  void start() const;

  void* find(const char* name) const;

  template <typename... Args>
  void bind(Function<Args...>& function, const char* name) const {
    function = {name, reinterpret_cast<int (*)(Args...)>(find(name))};
  }

 private:
  virtual bool can_run(const std::string& architecture, const std::string& target) const = 0;
  // Returns what `leave` needs.
  virtual Handle enter(Handle context) const = 0;
  virtual void leave(Handle outer) const noexcept = 0;
  virtual std::string explain(int status) const = 0;

  void require_same_process() const;

  std::string_view title_;
  void* library_ = nullptr;  // Never closed.
  pid_t process_;
  Function<unsigned> initialize_;
  Function<int*> count_gpus_;
  Function<size_t*, size_t*> get_memory_;
};

// These throw ResourceExhausted if the library is missing, too old or does not start.
std::unique_ptr<Driver> start_cuda();
std::unique_ptr<Driver> start_hip();

}  // namespace treadle::gpu
