// The GPUs that kernels are made for, as far as the choice of instructions and schedules depends on them.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "support/element_type.h"

namespace treadle::kernel {

struct Gpu {
  enum class Vendor : uint8_t { Nvidia, Amd };

  std::string_view name;
  Vendor vendor;
  int warp;                          // The threads that run in step.
  int64_t shared_bytes;              // What one block may declare.
  std::span<const ElementType> fp8;  // The types that it converts and multiplies natively.

  bool is_amd() const { return vendor == Vendor::Amd; }
  bool has_native(ElementType element) const { return std::ranges::count(fp8, element) > 0; }
};

inline constexpr ElementType kOcpFp8[] = {ElementType::F8E4M3FN, ElementType::F8E5M2};
inline constexpr ElementType kFnuzFp8[] = {ElementType::F8E4M3FNUZ, ElementType::F8E5M2FNUZ};

inline constexpr Gpu kGpus[] = {
    {"sm_80", Gpu::Vendor::Nvidia, 32, 48 << 10, {}},
    {"sm_90", Gpu::Vendor::Nvidia, 32, 48 << 10, kOcpFp8},
    {"gfx942", Gpu::Vendor::Amd, 64, 64 << 10, kFnuzFp8},
    {"gfx950", Gpu::Vendor::Amd, 64, 160 << 10, kOcpFp8},
};

// The GPU that a target such as "sm_90" or "sim-sm_90" is for, or null.
inline const Gpu* find_gpu(std::string_view target) {
  const auto* found = std::ranges::find(kGpus, target.substr(target.starts_with("sim-") ? 4 : 0), &Gpu::name);
  return found == std::end(kGpus) ? nullptr : found;
}

}  // namespace treadle::kernel
