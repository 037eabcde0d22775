#include "codegen/lld.h"

#include <lld/Common/Driver.h>
#include <llvm/Plugins/PassPlugin.h>

#include <filesystem>
#include <system_error>

#include "codegen/back_end.h"
#include "support/error.h"
#include "support/files.h"
#include "support/fork.h"

LLD_HAS_DRIVER(elf)

// lld starts every target, for link-time optimisation. These stand in for what we never use, which saves 36 MB.
// clang-format off
#define TREADLE_NO_PARSER(T) extern "C" void LLVMInitialize##T##AsmParser() {}
#define TREADLE_NO_TARGET(T) TREADLE_NO_PARSER(T)       \
  extern "C" void LLVMInitialize##T##TargetInfo() {}    \
  extern "C" void LLVMInitialize##T##Target() {}        \
  extern "C" void LLVMInitialize##T##TargetMC() {}      \
  extern "C" void LLVMInitialize##T##AsmPrinter() {}
TREADLE_NO_PARSER(X86) TREADLE_NO_PARSER(AArch64) TREADLE_NO_PARSER(AMDGPU)
TREADLE_NO_TARGET(ARM) TREADLE_NO_TARGET(AVR) TREADLE_NO_TARGET(BPF)
TREADLE_NO_TARGET(Hexagon) TREADLE_NO_TARGET(Lanai) TREADLE_NO_TARGET(LoongArch) TREADLE_NO_TARGET(M68k)
TREADLE_NO_TARGET(Mips) TREADLE_NO_TARGET(MSP430) TREADLE_NO_TARGET(PowerPC) TREADLE_NO_TARGET(RISCV)
TREADLE_NO_TARGET(Sparc) TREADLE_NO_TARGET(SPIRV) TREADLE_NO_TARGET(SystemZ) TREADLE_NO_TARGET(VE)
TREADLE_NO_TARGET(WebAssembly) TREADLE_NO_TARGET(XCore) TREADLE_NO_TARGET(Xtensa)
// Debian's lld refers to Polly, which is not among its archives.
llvm::PassPluginLibraryInfo getPollyPluginInfo() { return {LLVM_PLUGIN_API_VERSION, "Polly", "", [](auto&) {}}; }
// clang-format on

// In place of cl::ResetAllOptionOccurrences (cmake/Llvm.cmake), by which lld would write LLVM's options while other
// threads read them.
extern "C" void __wrap__ZN4llvm2cl25ResetAllOptionOccurrencesEv() {}
// In place of sys::RemoveFileOnSignal, by which writing the output would install LLVM's signal handlers in this
// process.
extern "C" bool
__wrap__ZN4llvm3sys18RemoveFileOnSignalENS_9StringRefEPNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE() {
  return false;
}

namespace treadle {
namespace {

// lld reads and writes only files.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::error_code ignored;
    path_ = std::filesystem::temp_directory_path(ignored) / "treadle-XXXXXX";
    if (!mkdtemp(path_.data())) {
      throw ResourceExhausted("cannot make the folder {} for the linker: {}; set TMPDIR", path_,
                              std::generic_category().message(errno));
    }
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string file(auto name) const { return fmt::format("{}/{}", path_, name); }

 private:
  std::string path_;
};

}  // namespace

std::string link_elf(std::span<const std::string> inputs, std::span<const std::string> options) {
  // So that lld finds them started, and leaves LLVM's list of targets alone.
  for (const char* triple : {"aarch64", "nvptx64", "amdgcn"}) find_target(llvm::Triple(triple));

  const TemporaryFolder folder;
  std::vector<std::string> words{"ld.lld", "--threads=1", "-o", folder.file("output")};
  words.insert(words.end(), options.begin(), options.end());
  for (const std::string& input : inputs) write_file(words.emplace_back(folder.file(words.size())), input);
  std::vector<const char*> arguments;
  std::ranges::transform(words, std::back_inserter(arguments), &std::string::c_str);

  std::string problems;
  llvm::raw_string_ostream stream(problems);
  static auto& mutex = *new ForkSafeMutex;
  const std::scoped_lock lock(mutex);
  const lld::Result result = lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}});
  if (result.retCode != 0) throw CompilerBug("the linker failed: {}", problems);
  return read_file(folder.file("output"));
}

}  // namespace treadle
