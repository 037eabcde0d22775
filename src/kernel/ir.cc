#include "kernel/ir.h"

#include <fmt/ranges.h>

#include "kernel/foreign.h"
#include "support/hash.h"

namespace treadle::kernel {
namespace {

// clang-format off
constexpr std::string_view kNames[] = {
    "constant", "lane", "argument", "parameter", "table", "splat", "add", "subtract", "multiply", "negate", "abs", "divide",
    "remainder", "multiply_add", "min", "max", "sqrt", "floor", "ceil", "truncate", "round_to_even", "copy_sign", "and",
    "or", "xor", "shift_left", "shift_right", "popcount", "count_leading_zeros", "equal", "not_equal", "less",
    "less_equal", "select", "convert", "bitcast", "shuffle", "any", "read", "load", "store", "pin", "atomic", "stack", "local",
    "get", "set", "if", "loop", "break", "stopped", "clock", "return", "shared", "barrier", "exchange", "matrix",
    "function", "call", "routine",
};
// clang-format on
static_assert(std::size(kNames) == static_cast<size_t>(Op::Routine) + 1);

bool has_effect(Op op) {
  return op == Op::Store || op == Op::Atomic || op == Op::Barrier || op == Op::Call || op == Op::Break ||
         op == Op::Return;
}
bool has_result(Op op) {
  return (!has_effect(op) || op == Op::Atomic) && op != Op::Set && op != Op::If && op != Op::Loop;
}

void print(const Function& function, const Block& block, int depth, std::string& text) {
  const auto out = std::back_inserter(text);
  for (Id id : block) {
    const auto& [op, type, operands, immediate, list, inner] = function.instructions[id];
    text.append(2 * static_cast<size_t>(depth), ' ');
    if (has_result(op)) {
      fmt::format_to(out, "%{}: {}{} = ", id, type.element, type.lanes > 1 ? fmt::format("x{}", type.lanes) : "");
    }
    text += name_of(op);
    for (Id operand : operands) fmt::format_to(out, " %{}", operand);
    if (op == Op::Constant && is(type.element, kFloat))
      fmt::format_to(out, " {}", decode_float(type.element, immediate));
    else if (immediate != 0 || operands.size() + inner.size() == 0)
      fmt::format_to(out, " {}", immediate);
    if (!list.empty()) fmt::format_to(out, " {}", list);
    text += '\n';
    print(function, inner, depth + 1, text);
  }
}

// An instruction needs its operands and the branch or loop around it; a local needs whatever sets it.
std::vector<bool> find_needed(const Function& function) {
  const auto& instructions = function.instructions;
  std::vector<Id> parents(instructions.size(), -1), work;
  std::vector<std::vector<Id>> setters(instructions.size());
  for (Id id = 0; id < std::ssize(instructions); ++id) {
    const Instruction& instruction = instructions[id];
    for (Id inner : instruction.block) parents[inner] = id;
    if (instruction.op == Op::Set) setters[instruction.operands[0]].push_back(id);
    if (has_effect(instruction.op)) work.push_back(id);
  }
  std::vector<bool> needed(instructions.size());
  while (!work.empty()) {
    const Id id = work.back();
    work.pop_back();
    if (id < 0 || needed[id]) continue;
    needed[id] = true;
    work.push_back(parents[id]);
    work.insert(work.end(), instructions[id].operands.begin(), instructions[id].operands.end());
    work.insert(work.end(), setters[id].begin(), setters[id].end());
  }
  return needed;
}

Block move_needed(const Block& block, const std::vector<bool>& needed, std::vector<Instruction>& from,
                  std::vector<Instruction>& to, std::vector<Id>& new_ids) {
  Block kept;
  for (Id id : block) {
    if (!needed[id]) continue;
    Instruction instruction = std::move(from[id]);
    for (Id& operand : instruction.operands) operand = new_ids[operand];
    instruction.block = move_needed(instruction.block, needed, from, to, new_ids);
    new_ids[id] = static_cast<Id>(to.size());
    kept.push_back(new_ids[id]);
    to.push_back(std::move(instruction));
  }
  return kept;
}

}  // namespace

std::string_view name_of(Op op) { return kNames[static_cast<int>(op)]; }

uint64_t hash_of(const Instruction& instruction) {
  const auto& [op, type, operands, immediate, list, block] = instruction;
  uint64_t hash = static_cast<int>(op) | static_cast<int>(type.element) << 8 | type.lanes << 16;
  hash = hash_combine(hash_combine(0, hash), immediate);
  for (Id operand : operands) hash = hash_combine(hash, operand);
  for (int64_t entry : list) hash = hash_combine(hash, entry);
  return hash;
}

std::string to_string(std::span<const Function> functions) {
  std::string text;
  for (const Function& function : functions) {
    text += fmt::format("{}function {}\n", text.empty() ? "" : "\n", function.name);
    if (const std::string_view bitcode = foreign_bitcode(function); !bitcode.empty())
      text += fmt::format("  {} bytes of LLVM bitcode\n", bitcode.size());
    else
      print(function, function.body, 1, text);
  }
  return text;
}

Function sweep(Function function) {
  const std::vector<bool> needed = find_needed(function);
  std::vector<Instruction> kept;
  std::vector<Id> new_ids(needed.size());
  function.body = move_needed(function.body, needed, function.instructions, kept, new_ids);
  function.instructions = std::move(kept);
  return function;
}

}  // namespace treadle::kernel
