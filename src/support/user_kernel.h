// A user's own kernel is a custom call with one of the targets here, and its code and launch sizes in the attributes.
// No handler serves such a call: the compiler turns it into a launch of generated code.
#pragma once

#include <array>
#include <optional>

#include "support/call_attributes.h"
#include "support/error.h"

namespace treadle {

// Refers to the attributes that it was read from. Each member has an attribute of its name, unless it says otherwise.
struct UserKernel {
  enum class Kind : uint8_t {
    Triton,  // Triton IR, run once for each point of the grid.
    Cuda,    // LLVM IR or bitcode, run once for each thread of each block.
    Host,    // Likewise, but run once.
  };
  static constexpr std::array<std::string_view, 3> kTargets{"treadle.triton", "treadle.cuda", "treadle.host_function"};

  Kind kind;  // From the target.
  std::string_view source, name;
  std::array<int64_t, 3> grid{1, 1, 1}, block{1, 1, 1};
  int64_t shared_bytes = 0;  // Those that a CUDA kernel gets at launch.
  // The arrays that the code gets the addresses of: the operands, and then the results that alias none of them.
  std::vector<TensorType> parameters;
  // Numbers for the parameters of a Triton kernel that take no array, by their positions or names.
  std::span<const CallAttribute> scalars;
  Location location;

  // The compiler sets these, from the settings and KernelNeeds. After the parameters come the address of a KernelFault
  // and that of a workspace, for a kernel that has them. They are the call's last results, and the first its last
  // operand.
  bool checks_bounds = false, has_fault_record = false, has_workspace = false;

  static std::optional<Kind> kind_of(std::string_view target);
  // Throws InvalidInput for missing attributes and bad launch sizes.
  static UserKernel read(Kind kind, const CallAttributes& attributes, std::vector<TensorType> operands,
                         std::span<const TensorType> results, std::span<const int64_t> result_aliases,
                         Location location);

  // Throws an error of this kind that names the kernel and the place of its call.
  [[noreturn]] void fail(ErrorKind error, std::string_view cause) const;
};

// What a kernel's code asks of the program around it.
struct KernelNeeds {
  std::vector<bool> writes;  // For each parameter, whether it may. An operand that no result aliases is then copied.
  // What the kernel does at each place where it can fail: "reads out of bounds at k.py:3". If any, it gets a record.
  std::vector<std::string> faults;
  int64_t workspace_bytes = 0;
};

// Starts as zeros. A thread that is about to fail skips the access, and fills this in if it is the one to change
// `fault` from zero. A call of kKernelFaultTarget follows the kernel, and ends the run with a message if one did.
struct KernelFault {
  int64_t fault;  // 1 + a position in KernelNeeds::faults.
  std::array<int64_t, 3> block, thread;
  int64_t parameter;  // 1 + the position of the one that an access has missed, or 0.
  int64_t offset;     // Of that access from the parameter's start, in bytes.
};

// Attributes: the kernel's "name"; its "faults", one on each line; the "sizes" of its parameters in bytes; and whether
// it "has_threads".
inline constexpr const char* kKernelFaultTarget = "treadle.kernel_fault";

}  // namespace treadle
