#include "fuzz/readers.h"

#include <zlib.h>

#include <cstring>

#include "cli/npy.h"
#include "codegen/cpu.h"
#include "compiler/compiler.h"
#include "import/bytecode/reader.h"
#include "import/saved_text.h"
#include "pjrt/compile_options.h"
#include "runtime/gpu/validation.h"
#include "runtime/program_codec.h"

namespace treadle::fuzz {
namespace {

// What a reader accepts must not upset the later stages either. LLVM is left out: it is slow, and not instrumented.
void read_program(std::string_view bytes) {
  constexpr size_t kMostNodesCompiled = 200;
  const Module module = import_module(bytes);
  if (module.main->nodes().size() <= kMostNodesCompiled) compile_to_text(module, {}, Stage::Kernels);
}

bool is_hlo(std::string_view bytes) { return is_hlo_text(decode_text(bytes)); }

// The checksum is put right first, or no change would get past it. Stored machine code is decoded, but never loaded.
void read_executable(std::string_view bytes) {
  constexpr size_t kChecksumAt = 12, kHeaderBytes = 16;
  std::string mended(bytes);
  if (bytes.size() >= kHeaderBytes) {
    const std::string_view body = bytes.substr(kHeaderBytes);
    const uint32_t checksum = crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
    std::memcpy(&mended[kChecksumAt], &checksum, sizeof checksum);
  }
  const StoredProgram stored = StoredProgram::parse(mended);
  if (!stored.code.empty()) {
    const CompiledProgram program = decode_program(stored.code);
    if (const auto* for_gpu = std::get_if<gpu::Program>(&program)) gpu::validate(*for_gpu);
  }
  const PortableProgram& portable = stored.portable;
  import_module(portable.source, {portable.file_name, portable.function, portable.argument_types});
}

constexpr Reader kReaders[] = {
    {"stablehlo",
     [](std::string_view bytes) {
       if (!bytecode::has_magic(bytes) && !is_hlo(bytes)) read_program(bytes);
     }},
    {"bytecode",
     [](std::string_view bytes) {
       if (bytecode::has_magic(bytes)) read_program(bytes);
     }},
    {"hlo",
     [](std::string_view bytes) {
       if (is_hlo(bytes)) read_program(bytes);
     }},
    {"npy", [](std::string_view bytes) { cli::parse_numpy(bytes); }},
    {"executable", read_executable},
    {"options", [](std::string_view bytes) { host_cpu(pjrt::parse_compile_options(bytes).settings.target_features); }},
};

}  // namespace

void Reader::attempt(std::string_view bytes) const {
  try {
    read(bytes);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Bug) throw;
  }
}

std::span<const Reader> readers() { return kReaders; }

}  // namespace treadle::fuzz
