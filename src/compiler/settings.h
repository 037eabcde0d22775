#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace treadle {

// What users can set. Each has a variable (TREADLE_STRICT), a flag (--strict) and a key in JAX's compiler_options
// (treadle_strict).
struct Settings {
  std::string target = "cpu";
  std::string cpu = "native";   // The processor that code for the CPU is for.
  std::string target_features;  // "+avx2,-avx512f": changes to its instruction set.
  bool strict = false;
  bool check_kernels = false;  // Users' kernels report accesses out of bounds.
  std::string dump;            // A folder.
  std::string cache;           // A folder; empty or "0" is off.
  int64_t cache_megabytes = 1024;
  bool observes = false;  // Makes an Observed executable. Not for users to set.
  uint32_t given = 0;     // A bit for each setting that `set` has seen.

  static Settings from_environment();
  // `name` is that of a member. Throws InvalidInput for an unknown name or a bad value.
  void set(std::string_view name, std::string_view value);
  bool is_given(std::string_view name) const;
};

// Once in a process.
void warn_of_misspelt_variables();

std::span<const std::string_view> target_names();

}  // namespace treadle
