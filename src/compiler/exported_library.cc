#include "compiler/exported_library.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>

#include <cstring>
#include <filesystem>

#include "codegen/lld.h"
#include "runtime/program_codec.h"
#include "support/files.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

struct Architecture {
  const char* name;
  Elf64_Half machine;
  const char* loader;
  const char* libraries;  // Where its C and C++ runtimes are, unless they are this process's.
};

constexpr Architecture kX86{"x86_64", EM_X86_64, "ld-linux-x86-64.so.2"};
constexpr Architecture kAArch64{"aarch64", EM_AARCH64, "ld-linux-aarch64.so.1", "/usr/aarch64-linux-gnu/lib"};

// The build makes it from src/exported/, and puts it beside libtreadle.so.
std::string runtime_object(const Architecture& architecture) {
  Dl_info own{};
  dladdr(&kX86, &own);
  const fs::path path = fs::path(own.dli_fname).replace_filename(fmt::format("treadle-export-{}.o", architecture.name));
  if (&architecture == &kAArch64 && !fs::exists(path))
    throw Unsupported("this build has no runtime for AArch64; `make aarch64` adds it to the package");
  return read_file(path);
}

// For the host, those that this process has loaded, so that exporting needs no development packages.
std::string path_of_library(const char* name, const Architecture& architecture) {
  if (architecture.libraries) {
    const fs::path path = fs::path(architecture.libraries) / name;
    if (!fs::exists(path)) throw ResourceExhausted("exporting needs {}; install libstdc++6-arm64-cross", path.native());
    return path;
  }
  const link_map* map = nullptr;
  void* library = dlopen(name, RTLD_LAZY);
  if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0)
    throw ResourceExhausted("exporting needs {}: {}", name, dlerror());
  return map->l_name;
}

// An object file with nothing but the section "treadle_program".
std::string data_object(std::string_view bytes, const Architecture& architecture) {
  constexpr char kNames[24] = "\0treadle_program\0.names";
  struct Front {
    Elf64_Ehdr header;
    Elf64_Shdr none, program, names;
    char name_bytes[sizeof kNames];
  } front{};
  front.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                  .e_type = ET_REL,
                  .e_machine = architecture.machine,
                  .e_version = EV_CURRENT,
                  .e_shoff = offsetof(Front, none),
                  .e_ehsize = sizeof(Elf64_Ehdr),
                  .e_shentsize = sizeof(Elf64_Shdr),
                  .e_shnum = 3,
                  .e_shstrndx = 2};
  front.program = {.sh_name = 1,
                   .sh_type = SHT_PROGBITS,
                   .sh_flags = SHF_ALLOC | SHF_GNU_RETAIN,
                   .sh_offset = sizeof front,
                   .sh_size = bytes.size()};
  front.names = {
      .sh_name = 17, .sh_type = SHT_STRTAB, .sh_offset = offsetof(Front, name_bytes), .sh_size = sizeof kNames};
  std::memcpy(front.name_bytes, kNames, sizeof kNames);
  return std::string(reinterpret_cast<const char*>(&front), sizeof front).append(bytes);
}

void check_can_stand_alone(const Executable& executable) {
  const NativeProgram* native = executable.native_program();
  const gpu::Program* for_gpu = executable.gpu_program();
  if (!native && !for_gpu) throw InvalidInput("the interpreter has no code to put in a library; use another target");
  for (const CallSite& site : native ? native->calls : for_gpu->calls) {
    if (!is_built_in_call(site.target))
      throw Unsupported(site.location, "a library cannot hold the custom call '{}', which the runtime lacks",
                        site.target);
  }
}

}  // namespace

LibraryNames::LibraryNames(const std::string& library_path) {
  fs::path path(library_path);
  file = path.filename();
  prefix = file.substr(0, file.find('.'));
  if (prefix.starts_with("lib")) prefix.erase(0, 3);
  if (prefix.empty() || !std::isalpha(static_cast<unsigned char>(prefix[0])) || file.find(".so") == std::string::npos)
    throw InvalidInput("a library's functions are named after its file, so give one such as libmodel.so, not '{}'",
                       library_path);
  header_path = path.replace_filename(prefix + ".h");
  std::ranges::replace_if(prefix, [](unsigned char letter) { return !std::isalnum(letter); }, '_');
}

std::string link_library(const Executable& executable, std::string_view cpu, const LibraryNames& names) {
  // Code reaches its data by 32-bit offsets, and the program lies between the two.
  constexpr size_t kMostBytes = 2'000'000'000;
  check_can_stand_alone(executable);
  const std::string program = encode(executable);
  if (program.size() > kMostBytes)
    throw Unsupported("a library holds at most 2 GB, and this program has {} bytes; pass its constants as arguments",
                      program.size());
  const std::string script = fmt::format(
      "{0}_call = treadle_exported_call; {0}_error = treadle_exported_error;"
      "VERSION {{ {{ global: {0}_call; {0}_error; local: *; }}; }}",
      names.prefix);
  // The runtime's threads outlive any dlclose.
  std::vector<std::string> options{"-shared",
                                   "-soname=" + names.file,
                                   "-z",
                                   "nodelete",
                                   "-z",
                                   "defs",
                                   "--eh-frame-hdr",
                                   "--strip-all",
                                   "--gc-sections",
                                   "-z",
                                   "start-stop-visibility=hidden",
                                   "--wrap=__cxa_atexit",
                                   "--as-needed"};
  const Architecture& architecture = cpu == "aarch64" ? kAArch64 : kX86;
  const std::array inputs{runtime_object(architecture), data_object(program, architecture), script};
  for (const char* library : {"libstdc++.so.6", "libgcc_s.so.1", "libm.so.6", "libc.so.6", architecture.loader})
    options.push_back(path_of_library(library, architecture));
  return link_elf(inputs, options);
}

}  // namespace treadle
