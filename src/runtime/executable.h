#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/contraction.h"
#include "runtime/custom_call.h"
#include "support/sharding.h"

namespace treadle {

// What a caller must know to run a program.
struct Signature {
  std::string name;
  std::vector<TensorType> arguments, results;
  // Per argument: the program may overwrite it, so a caller that still needs it passes a copy.
  std::vector<bool> donated;
  // Per result: the donated argument in whose memory it ends up. The caller passes that memory for both.
  std::vector<std::optional<int>> result_in_argument;
  int64_t temp_bytes = 0;
  int64_t code_bytes = 0;
  // A rough time on one core; infinite if the program has a loop of unknown length.
  double estimated_seconds = 0;
  bool has_custom_calls = false;
  Placement placement;          // Everything above is per device.
  std::string largest_buffers;  // For the message when memory runs out.

  // The two lists above may be left empty if nothing is donated.
  bool is_donated(size_t argument) const { return argument < donated.size() && donated[argument]; }
  std::optional<int> home_of_result(size_t result) const {
    return result < result_in_argument.size() ? result_in_argument[result] : std::nullopt;
  }
};

class Device;
struct NativeProgram;
namespace gpu {
struct Program;
}

// A program that is ready to run, any number of times and from several threads at once.
class Executable {
 public:
  virtual ~Executable() = default;

  virtual const Signature& signature() const = 0;
  // What was loaded, or null if the executable has no machine code of that kind.
  virtual const NativeProgram* native_program() const { return nullptr; }
  virtual const gpu::Program* gpu_program() const { return nullptr; }
  // Where it runs; the CPU unless overridden. Throws ResourceExhausted if this machine has nothing that can run it.
  virtual Device& device() const;
  // Runs to the end, on buffers in the memory of device(). On the CPU they need only the alignment of their elements.
  virtual void run(std::span<void* const> arguments, std::span<void* const> results,
                   const CallContext& context) const = 0;
};

// Runs on host tensors, leaving them unchanged. Throws InvalidInput if their types are not the signature's.
std::vector<Tensor> run(const Executable& executable, std::span<const Tensor> arguments,
                        const CallContext& context = {});
void check_arguments(const Signature& signature, std::span<const Tensor> arguments);

// Position-independent machine code and its read-only data, to be mapped at a page boundary.
struct CodeImage {
  struct Import {
    std::string name;
    int64_t offset;  // Of the 8 bytes that receive the routine's address.
  };
  struct Symbol {
    std::string name;
    int64_t offset, size;
  };

  std::vector<std::byte> bytes;
  std::vector<Import> imports;
  std::vector<Symbol> functions;   // Each is an abi::Function.
  std::vector<std::string> needs;  // The architecture and extensions, as in runtime/processor.h.
};

// One step at the top of a program. These run once each, so they are a table and not code.
struct Launch {
  enum class Kind : uint8_t { Function, Contraction, Call, Copy };
  // The buffers are the arena, the arguments, the results and the constants.
  struct Address {
    int64_t buffer, offset;
  };

  Kind kind;
  int64_t target;  // Its position among those of its kind.
  std::vector<Address> addresses;
  int64_t count = 0;  // A function's units of work, or the bytes that go from the second address to the first.
  int64_t grain = 0;  // As for abi::parallel_for; 0 if one thread does all.
};

// The compiler's output for the CPU, as plain data.
struct NativeProgram {
  Signature signature;  // Its temp_bytes is the size of the arena.
  CodeImage code;
  std::vector<Launch> launches;
  std::vector<Tensor> constants;
  std::vector<Contraction> contractions;
  std::vector<CallSite> calls;
  int64_t scratch_bytes = 0;  // Per thread. Scratch and the arena are aligned to 64 bytes.
  bool flush_subnormals = true;
};

// Maps the code and binds the custom calls.
std::unique_ptr<Executable> load(NativeProgram program);

}  // namespace treadle
