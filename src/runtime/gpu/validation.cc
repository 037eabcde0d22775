#include "runtime/gpu/validation.h"

namespace treadle::gpu {
namespace {

constexpr int64_t kMostThreads = 1024;
constexpr Extents kMostBlocks{INT32_MAX, UINT16_MAX, UINT16_MAX};

bool is_position_in(int64_t position, const auto& list) { return 0 <= position && position < std::ssize(list); }

class Validator {
 public:
  explicit Validator(const Program& program) : program_(program) {}

  void run() const {
    for (const Kernel& kernel : program_.code.kernels) check(kernel);
    check_slots();
    check(program_.commands);
  }

 private:
  template <typename... Args>
  void require(bool holds, fmt::format_string<Args...> fault, Args&&... args) const {
    if (holds) return;
    throw InvalidInput("the GPU program {} is damaged: {}; compile it again", program_.signature.name,
                       fmt::format(fault, std::forward<Args>(args)...));
  }

  void check(const Kernel& kernel) const {
    const auto is_in_range = [](int64_t threads) { return 1 <= threads && threads <= kMostThreads; };
    require(std::ranges::all_of(kernel.threads, is_in_range) && is_in_range(product(kernel.threads)),
            "{} has blocks of {} threads", kernel.name, kernel.threads);
    require(0 <= kernel.dynamic_shared_bytes && kernel.dynamic_shared_bytes <= INT32_MAX,
            "{} has {} bytes of dynamic shared memory", kernel.name, kernel.dynamic_shared_bytes);
  }

  void check_slots() const {
    const Signature& signature = program_.signature;
    std::vector<int64_t> sizes{signature.temp_bytes};
    for (const auto* types : {&signature.arguments, &signature.results})
      for (const TensorType& type : *types) sizes.push_back(type.bytes());
    for (const Tensor& constant : program_.constants) sizes.push_back(constant.type().bytes());
    for (const auto& [start, bytes] : program_.slots) {
      require(is_position_in(start.buffer, sizes), "there is no buffer {}", start.buffer);
      const int64_t size = sizes[start.buffer];
      require(0 <= start.offset && start.offset <= size && 0 <= bytes && bytes <= size - start.offset,
              "a slot has {} bytes from {} in buffer {}, which has {}", bytes, start.offset, start.buffer, size);
    }
  }

  int64_t bytes_of(int64_t slot) const {
    require(is_position_in(slot, program_.slots), "there is no slot {}", slot);
    return program_.slots[slot].bytes;
  }

  void require_room(int64_t slot, int64_t bytes) const {
    require(0 <= bytes && bytes <= bytes_of(slot), "slot {} cannot hold {} bytes", slot, bytes);
  }

  void require_form(const Command& command, size_t operands, size_t regions) const {
    require(command.operands.size() == operands && command.regions.size() == regions,
            "a command has {} operands and {} regions, and not {} and {}", command.operands.size(),
            command.regions.size(), operands, regions);
  }

  void check(std::span<const Command> commands) const {
    for (const Command& command : commands) {
      check_operands(command);
      for (const auto& [to, from] : command.rotation) require_room(from, bytes_of(to));
      for (const auto& [from, to] : command.copies_after) require_room(from, bytes_of(to));
      for (const std::vector<Command>& region : command.regions) check(region);
    }
  }

  void check_operands(const Command& command) const {
    switch (command.kind) {
      case Command::Kind::Kernel: return check_launch(command);
      case Command::Kind::Copy:
        require_form(command, 2, 0);
        for (const Operand& operand : command.operands) require_room(operand.slot, command.count);
        return;
      case Command::Kind::Call: return check_call(command);
      case Command::Kind::While:
        require_form(command, 1, 2);
        return require_room(command.operands[0].slot, sizeof(bool));
      case Command::Kind::Repeat: return require_form(command, 0, 1);
      case Command::Kind::Case:
        require_form(command, 1, std::max<size_t>(command.regions.size(), 1));
        return require_room(command.operands[0].slot, sizeof(int32_t));
    }
    require(false, "a command is of no known kind");
  }

  void check_launch(const Command& command) const {
    require(is_position_in(command.target, program_.code.kernels), "there is no kernel {}", command.target);
    const Kernel& kernel = program_.code.kernels[command.target];
    require_form(command, kernel.parameters, 0);
    for (const Operand& operand : command.operands)
      if (operand.slot != Operand::kNumber) bytes_of(operand.slot);
    for (size_t axis = 0; axis < kMostBlocks.size(); ++axis) {
      require(0 <= command.blocks[axis] && command.blocks[axis] <= kMostBlocks[axis], "{} is launched with {} blocks",
              kernel.name, command.blocks);
    }
  }

  void check_call(const Command& command) const {
    require(is_position_in(command.target, program_.calls), "there is no call {}", command.target);
    const CallSite& site = program_.calls[command.target];
    require_form(command, site.operands.size() + site.results.size(), 0);
    const Operand* operand = command.operands.data();
    for (const auto* types : {&site.operands, &site.results})
      for (const TensorType& type : *types) require_room(operand++->slot, type.bytes());
  }

  const Program& program_;
};

}  // namespace

void validate(const Program& program) { Validator(program).run(); }

}  // namespace treadle::gpu
