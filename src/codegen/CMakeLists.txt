treadle_layer(codegen USES kernel runtime LINKS treadle_llvm PRECOMPILE <llvm/IR/IRBuilder.h> <llvm/IR/Module.h>
              <llvm/Target/TargetMachine.h>)
target_compile_options(treadle_codegen PRIVATE -Wno-deprecated-declarations)
