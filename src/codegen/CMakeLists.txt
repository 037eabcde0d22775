treadle_layer(codegen USES kernel runtime LINKS treadle_lld PRECOMPILE <llvm/IR/IRBuilder.h> <llvm/IR/Module.h>
              <llvm/Target/TargetMachine.h>)
