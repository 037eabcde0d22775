// A compiled program as bytes. The encoding is private to one release of Treadle; stored_format.h wraps it in a format
// that lasts.
#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "runtime/gpu/program.h"

namespace treadle {

using CompiledProgram = std::variant<NativeProgram, gpu::Program>;

// Empty if the executable has no machine code.
std::string encode(const Executable& executable);
// Throws InvalidInput, or Unsupported for the code of another release.
CompiledProgram decode_program(std::string_view bytes);
std::unique_ptr<Executable> load_encoded(std::string_view bytes);

}  // namespace treadle
