// Executables as bytes. Each carries the portable program beside its machine code, so that another build of Treadle, or
// another processor, compiles it again instead of refusing it.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "compiler/settings.h"
#include "runtime/executable.h"

namespace treadle {

// With the settings, all that decides what a compilation makes. See ImportOptions.
struct PortableProgram {
  std::string source;
  std::string file_name = "<input>", function;
  std::vector<TensorType> argument_types;
  bool fills_elided = false;  // With the command line's seeded random values.

  bool operator==(const PortableProgram&) const = default;
};

struct StoredProgram {
  PortableProgram portable;
  Settings settings;         // Only those that affect the code.
  std::string host_options;  // Kept for the framework that stored the program.
  std::string producer, code;

  // Throws InvalidInput if the bytes are damaged.
  static StoredProgram parse(std::string_view bytes);

  // Null unless this build made the code, on this kind of processor and with these settings.
  std::unique_ptr<Executable> load_code(const Settings& wanted) const;
  // The stored settings, except for those that the user has given in `current`.
  Settings settings_under(const Settings& current) const;
};

std::string store(const PortableProgram& portable, const Settings& settings, const Executable& executable,
                  std::string_view host_options = {});

// Differs between any two builds, processors or settings whose code is not interchangeable.
uint64_t code_fingerprint(const Settings& settings);

}  // namespace treadle
