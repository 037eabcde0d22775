// StableHLO's C++ library is not packaged, so its dialects are ours. Their ops stay unregistered, with tables for their
// syntax and their encoding; translate.cc and the graph's shape rules do the verifying. Nothing here may throw.
#pragma once

#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpImplementation.h>

namespace treadle {

// pretty_ops.cc: parses what follows the name of an op.
mlir::ParseResult parse_pretty_op(mlir::OpAsmParser& parser, mlir::OperationState& state);

// bytecode.cc: lets MLIR's reader decode the "vhlo" and "sdy" dialects, to builtin types and attributes.
void add_vhlo_bytecode(mlir::Dialect& dialect);
void add_sdy_bytecode(mlir::Dialect& dialect);

// upstream_dialects.cc: those that ship with MLIR. Each loads when a program first uses it.
void add_upstream_dialects(mlir::DialectRegistry& registry);

// The name that source::Op gives to an MLIR op: "add" for both "stablehlo.add" and "vhlo.add_v1".
llvm::StringRef source_name(llvm::StringRef name);

}  // namespace treadle
