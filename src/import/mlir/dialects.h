// StableHLO's C++ library is not packaged, so its dialects are ours. Their ops stay unregistered, with a table for
// their syntax; translate.cc and the graph's shape rules do the verifying. Nothing here may throw.
#pragma once

#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpImplementation.h>

namespace treadle {

// pretty_ops.cc: parses what follows the name of an op.
mlir::ParseResult parse_pretty_op(mlir::OpAsmParser& parser, mlir::OperationState& state);

// upstream_dialects.cc: those that ship with MLIR. Each loads when a program first uses it.
void add_upstream_dialects(mlir::DialectRegistry& registry);

}  // namespace treadle
