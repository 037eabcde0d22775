#pragma once

#include <memory>
#include <string>

#include "compiler/stored_program.h"
#include "pjrt/assignment.h"
#include "runtime/launcher.h"

namespace treadle::pjrt {

// A compiled program, and the answers about it that must outlive a call.
struct Compiled {
  // The same facts for the arguments and for the results.
  struct Arrays {
    Arrays(std::span<const TensorType> types, std::span<const ShardedType> wholes, int64_t partitions);

    Dims dims;  // Of all the arrays, one after another.
    std::vector<size_t> ranks;
    std::vector<int32_t> elements;
    std::vector<const char*> memory_kinds;
    std::vector<size_t> memory_kind_sizes;
    std::vector<Layout> layouts;
    std::vector<Layout*> layout_handles;
    std::vector<std::string> shardings;  // None if the program has one partition.
    std::vector<const char*> sharding_starts;
    std::vector<size_t> sharding_sizes;
  };

  PortableProgram portable;
  Settings settings;
  std::string options;
  std::string fingerprint;
  Assignment assignment;
  std::shared_ptr<const Executable> executable;  // For one device.
  std::shared_ptr<const Launcher> launcher;      // For all the local ones.
  Arrays arguments, results;
};

// Serves as both of PJRT's kinds of executable, loaded and not. Each handle is destroyed separately.
struct Program {
  std::shared_ptr<const Compiled> compiled;
  std::vector<std::string> reports;  // The last answer about its costs.
  std::vector<NamedValue> report_values;

  const Signature& signature() const { return compiled->executable->signature(); }
};

}  // namespace treadle::pjrt
