// A native program as bytes. The encoding is private to one build of Treadle; compiler/stored_program.h wraps it in a
// format that lasts.
#pragma once

#include <string>
#include <string_view>

#include "runtime/executable.h"

namespace treadle {

std::string encode(const NativeProgram& program);
// Throws InvalidInput.
NativeProgram decode_native_program(std::string_view bytes);

}  // namespace treadle
