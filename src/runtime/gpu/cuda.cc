// NVIDIA's driver API. The names, numbers and signatures are those of cuda.h in CUDA 13.0.
#include <charconv>

#include "runtime/gpu/driver.h"

namespace treadle::gpu {
namespace {

constexpr const char* kFiles[] = {"libcuda.so.1"};
constexpr int kComputeCapabilityMajor = 75, kComputeCapabilityMinor = 76;
constexpr int kMaxDynamicSharedSizeBytes = 8;
constexpr int kJitErrorLogBuffer = 5, kJitErrorLogBufferSizeBytes = 6;

int capability_of(std::string_view architecture) {
  architecture.remove_prefix(std::string_view("sm_").size());
  int capability = 0;
  std::from_chars(architecture.begin(), architecture.end(), capability);
  return capability;
}

class Cuda final : public Driver {
 public:
  Cuda() : Driver(Vendor::Nvidia, "NVIDIA's driver", kFiles) {
    bind(get_device_, "cuDeviceGet");
    bind(get_name_, "cuDeviceGetName");
    bind(get_attribute_, "cuDeviceGetAttribute");
    bind(retain_context_, "cuDevicePrimaryCtxRetain");
    bind(push_context_, "cuCtxPushCurrent_v2");
    bind(pop_context_, "cuCtxPopCurrent_v2");
    bind(load_module_, "cuModuleLoadDataEx");
    bind(set_attribute_, "cuFuncSetAttribute");
    bind(get_error_name_, "cuGetErrorName");
    bind(get_error_text_, "cuGetErrorString");
    start();
  }

  Description describe(int ordinal) const override {
    const int device = device_at(ordinal);
    std::array<char, 256> name{};
    int major = 0, minor = 0;
    check(get_name_(name.data(), name.size() - 1, device));
    check(get_attribute_(&major, kComputeCapabilityMajor, device));
    check(get_attribute_(&minor, kComputeCapabilityMinor, device));
    return {name.data(), fmt::format("sm_{}{}", major, minor)};
  }

  // The primary context, which the process's other users of CUDA share.
  Handle open(int ordinal) const override {
    Handle context = nullptr;
    check(retain_context_(&context, device_at(ordinal)));
    return context;
  }

  Handle load_module(const std::string& image) const override {
    std::array<char, 4096> log{};
    std::array options{kJitErrorLogBuffer, kJitErrorLogBufferSizeBytes};
    std::array<void*, 2> values{log.data(), reinterpret_cast<void*>(log.size() - 1)};
    Handle module = nullptr;
    const Outcome outcome = load_module_(&module, image.c_str(), options.size(), options.data(), values.data());
    check(outcome, log.data());
    return module;
  }

  void allow_dynamic_shared_memory(Handle function, int bytes) const override {
    check(set_attribute_(function, kMaxDynamicSharedSizeBytes, bytes),
          fmt::format("a kernel wants {} bytes of dynamic shared memory", bytes));
  }

 private:
  int device_at(int ordinal) const {
    int device = 0;
    check(get_device_(&device, ordinal));
    return device;
  }

  // The driver compiles PTX for any later GPU.
  bool can_run(const std::string& architecture, const std::string& target) const override {
    return capability_of(architecture) >= capability_of(target);
  }

  Handle enter(Handle context) const override {
    check(push_context_(context));
    return nullptr;
  }

  void leave(Handle outer) const noexcept override { pop_context_(&outer); }

  std::string explain(int status) const override {
    const char *name = nullptr, *text = nullptr;
    get_error_name_(status, &name);
    get_error_text_(status, &text);
    return name && text ? fmt::format("{} ({})", name, text) : fmt::format("error {}", status);
  }

  Function<int*, int> get_device_;
  Function<char*, int, int> get_name_;
  Function<int*, int, int> get_attribute_;
  Function<Handle*, int> retain_context_;
  Function<Handle> push_context_;
  Function<Handle*> pop_context_;
  Function<Handle*, const void*, unsigned, int*, void**> load_module_;
  Function<Handle, int, int> set_attribute_;
  Function<int, const char**> get_error_name_, get_error_text_;
};

}  // namespace

std::unique_ptr<Driver> start_cuda() { return std::make_unique<Cuda>(); }

}  // namespace treadle::gpu
