// AMD's HIP runtime, from ROCm 6 on. The names, numbers and signatures are those of hip_runtime_api.h in HIP 7.1.
#include "runtime/gpu/driver.h"

namespace treadle::gpu {
namespace {

constexpr const char* kFiles[] = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so",
                                  "/opt/rocm/lib/libamdhip64.so"};

// hipDeviceProp_tR0600
struct alignas(8) Properties {
  char name[256];
  char before_architecture[904];
  char architecture[256];  // "gfx942:sramecc+:xnack-"
  char rest[56];
};
static_assert(offsetof(Properties, architecture) == 1160 && sizeof(Properties) == 1472);

// HIP has no contexts to speak of, so a GPU's ordinal stands in for one.
Driver::Handle context_of(int ordinal) { return reinterpret_cast<Driver::Handle>(intptr_t{ordinal}); }
int ordinal_of(Driver::Handle context) { return static_cast<int>(reinterpret_cast<intptr_t>(context)); }

class Hip final : public Driver {
 public:
  Hip() : Driver(Vendor::Amd, "AMD's HIP runtime", kFiles) {
    bind(get_properties_, "hipGetDevicePropertiesR0600");
    bind(get_device_, "hipGetDevice");
    bind(set_device_, "hipSetDevice");
    bind(load_module_, "hipModuleLoadData");
    start();
  }

  Description describe(int ordinal) const override {
    Properties properties{};
    check(get_properties_(&properties, ordinal));
    const std::string architecture = properties.architecture;
    return {properties.name, architecture.substr(0, architecture.find(':'))};
  }

  Handle open(int ordinal) const override { return context_of(ordinal); }

  Handle load_module(const std::string& image) const override {
    Handle module = nullptr;
    check(load_module_(&module, image.data()));
    return module;
  }

  // A launch may ask for all that there is.
  void allow_dynamic_shared_memory(Handle, int) const override {}

 private:
  using ErrorText = const char* (*)(int);

  bool can_run(const std::string& architecture, const std::string& target) const override {
    return architecture == target;
  }

  Handle enter(Handle context) const override {
    int outer = 0;
    check(get_device_(&outer));
    check(set_device_(ordinal_of(context)));
    return context_of(outer);
  }

  void leave(Handle outer) const noexcept override { set_device_(ordinal_of(outer)); }

  std::string explain(int status) const override {
    return fmt::format("{} ({})", error_name_(status), error_text_(status));
  }

  Function<Properties*, int> get_properties_;
  Function<int*> get_device_;
  Function<int> set_device_;
  Function<Handle*, const void*> load_module_;
  ErrorText error_name_ = reinterpret_cast<ErrorText>(find("hipGetErrorName"));
  ErrorText error_text_ = reinterpret_cast<ErrorText>(find("hipGetErrorString"));
};

}  // namespace

std::unique_ptr<Driver> start_hip() { return std::make_unique<Hip>(); }

}  // namespace treadle::gpu
