#include "kernel/foreign.h"

#include <cstring>

namespace treadle::kernel {

Function foreign_function(std::string name, std::string_view bitcode) {
  Instruction table{Op::Table, {kAddress}, {}, std::ssize(bitcode)};
  table.list.resize(bitcode.size() / sizeof(int64_t) + 1);
  std::memcpy(table.list.data(), bitcode.data(), bitcode.size());
  return {std::move(name), {std::move(table)}, {0}};
}

std::string_view foreign_bitcode(const Function& function) {
  if (function.instructions.size() != 1 || function.instructions[0].op != Op::Table) return {};
  const Instruction& table = function.instructions[0];
  return {reinterpret_cast<const char*>(table.list.data()), static_cast<size_t>(table.immediate)};
}

}  // namespace treadle::kernel
