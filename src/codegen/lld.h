// LLVM's ELF linker, in this process.
#pragma once

#include <span>
#include <string>

namespace treadle {

// Links the contents of object files and archives, in order, with ld.lld's `options`, and gives the output's bytes.
// Thread-safe. Throws CompilerBug.
std::string link_elf(std::span<const std::string> inputs, std::span<const std::string> options);

}  // namespace treadle
