// The file that holds an executable: the magic bytes, a version and a CRC-32 of the rest, both 32 bits and
// little-endian, and then a protocol buffer. New fields need no new version, since readers skip those that they do not
// know.
#pragma once

#include "runtime/executable.h"
#include "support/function_ref.h"

namespace treadle {

// Every field is a string. A long one comes in pieces, because a protocol buffer's lengths have 32 bits.
enum class StoredField : uint32_t {
  Source = 1,
  FileName,
  Function,
  ArgumentType,  // Repeated; a message of an element type's name (1) and dims (2).
  FillsElided,   // Present or not.
  Target,
  TargetFeatures,
  Strict,  // Present or not.
  HostOptions,
  Producer,
  Code,  // See program_codec.h.
  CpuName,
  CheckKernels,  // Present or not.
};

class StoredWriter {
 public:
  StoredWriter();

  void add(StoredField field, std::string_view text);
  std::string finish();

 private:
  std::string bytes_;
};

bool is_stored_program(std::string_view bytes);
// Throws InvalidInput if the bytes are damaged, or if `visit` finds a field's own message to be.
void for_each_stored_field(std::string_view bytes, FunctionRef<void(StoredField, std::string_view)> visit);
InvalidInput damaged_executable();

// The code as it is, for a process without the compiler. It may come from any build of this release, on any machine.
std::unique_ptr<Executable> load_stored_code(std::string_view bytes);

}  // namespace treadle
