// The protocol buffers that PJRT exchanges about a compilation.
#pragma once

#include <string>
#include <string_view>

#include "compiler/settings.h"

namespace treadle::pjrt {

struct CompileOptions {
  // The environment's, and then any compiler option whose key begins with "treadle_". XLA's own are ignored.
  Settings settings;
  int64_t replicas = 1, partitions = 1;
  int64_t device = 0;  // Of the first replica and partition.
};

// Reads a CompileOptionsProto. Throws InvalidInput.
CompileOptions parse_compile_options(std::string_view serialized);

// A DeviceAssignmentProto for a program on one device.
std::string device_assignment(int64_t device);

}  // namespace treadle::pjrt
