#pragma once

#include <span>
#include <string>

#include "runtime/executable.h"

namespace treadle {

// Joins the x86-64 ELF objects that BackEnd makes. A symbol that none defines becomes an import.
CodeImage link(std::span<const std::string> objects, const std::string& entry);

}  // namespace treadle
