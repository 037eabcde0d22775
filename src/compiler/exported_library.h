// A compiled program as a shared library that holds its own runtime, and a C header for it.
#pragma once

#include "runtime/executable.h"

namespace treadle {

// For "out/libmodel.so", the functions start with "model_" and the header is "out/model.h".
struct LibraryNames {
  // Throws InvalidInput if the path gives no name for C.
  explicit LibraryNames(const std::string& library_path);

  std::string file, prefix, header_path;
};

// `cpu` is the setting of that name.
std::string link_library(const Executable& executable, std::string_view cpu, const LibraryNames& names);
std::string c_header(const Signature& signature, const LibraryNames& names);

}  // namespace treadle
