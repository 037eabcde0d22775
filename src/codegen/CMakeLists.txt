treadle_layer(codegen USES kernel runtime LINKS treadle_lld PRECOMPILE <llvm/IR/IRBuilder.h> <llvm/IR/Module.h>
              <llvm/Target/TargetMachine.h>)
# libstdc++ 12 calls a deprecated function of its own in std::stable_sort.
target_compile_options(treadle_codegen PRIVATE -Wno-deprecated-declarations)
