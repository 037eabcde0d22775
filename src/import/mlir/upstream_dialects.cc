// Through MLIR's C interface and its lists of translations, because a dialect's own header takes many seconds to
// compile.
#include <mlir-c/Dialect/Affine.h>
#include <mlir-c/Dialect/Arith.h>
#include <mlir-c/Dialect/ControlFlow.h>
#include <mlir-c/Dialect/Func.h>
#include <mlir-c/Dialect/Math.h>
#include <mlir-c/Dialect/MemRef.h>
#include <mlir-c/Dialect/SCF.h>
#include <mlir-c/Dialect/UB.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>

#include "import/mlir/dialects.h"

namespace treadle {

// All but func are for users' kernels.
void add_upstream_dialects(mlir::DialectRegistry& registry) {
  for (const MlirDialectHandle dialect :
       {mlirGetDialectHandle__func__(), mlirGetDialectHandle__affine__(), mlirGetDialectHandle__arith__(),
        mlirGetDialectHandle__cf__(), mlirGetDialectHandle__math__(), mlirGetDialectHandle__memref__(),
        mlirGetDialectHandle__scf__(), mlirGetDialectHandle__ub__()})
    mlirDialectHandleInsertDialect(dialect, {&registry});
  mlir::registerBuiltinDialectTranslation(registry);
  mlir::registerLLVMDialectTranslation(registry);
  mlir::registerNVVMDialectTranslation(registry);
}

}  // namespace treadle
