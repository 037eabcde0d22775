#include "import/mlir/llvm_export.h"

#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <mlir/Conversion/AffineToStandard/AffineToStandard.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Conversion/MathToLibm/MathToLibm.h>
#include <mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h>
#include <mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Conversion/UBToLLVM/UBToLLVM.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Target/LLVMIR/Export.h>

#include "import/mlir/translate.h"

namespace treadle {
namespace {

mlir::LogicalResult lower_to_llvm_dialect(mlir::ModuleOp module) {
  mlir::PassManager passes(module.getContext());
  passes.addPass(mlir::createLowerAffinePass());
  passes.addPass(mlir::createSCFToControlFlowPass());
  passes.addPass(mlir::createConvertMathToLLVMPass());
  passes.addPass(mlir::createConvertMathToLibmPass());
  passes.addPass(mlir::createFinalizeMemRefToLLVMConversionPass());
  passes.addPass(mlir::createConvertFuncToLLVMPass({.useBarePtrCallConv = true}));
  passes.addPass(mlir::createArithToLLVMConversionPass());
  passes.addPass(mlir::createConvertControlFlowToLLVMPass());
  passes.addPass(mlir::createUBToLLVMConversionPass());
  passes.addPass(mlir::createReconcileUnrealizedCastsPass());
  return passes.run(module);
}

}  // namespace

std::string export_to_llvm(llvm::ArrayRef<mlir::Operation*> symbols, std::string_view kernel, const Location& call) {
  const mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(symbols.front()->getLoc());
  for (mlir::Operation* symbol : symbols) module.get().push_back(symbol->clone());

  Location place;
  std::string problem;
  const mlir::ScopedDiagnosticHandler handler(module.get().getContext(), [&](mlir::Diagnostic& diagnostic) {
    if (!problem.empty() || diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error) return;
    place = innermost_location(diagnostic.getLocation());
    problem = diagnostic.str();
  });
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> translated;
  if (mlir::succeeded(mlir::verify(*module)) && mlir::succeeded(lower_to_llvm_dialect(*module)))
    translated = mlir::translateModuleToLLVMIR(*module, context, kernel, /*disableVerification=*/true);
  llvm::raw_string_ostream problems(problem);
  if (!translated || llvm::verifyModule(*translated, &problems))
    throw InvalidInput(place ? place : call, "kernel @{}: {}", kernel, problem);

  std::string bitcode;
  llvm::raw_string_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(*translated, stream);
  return bitcode;
}

}  // namespace treadle
