#include "codegen/cuda/prepared_module.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>

#include "codegen/back_end.h"
#include "codegen/gpu/accesses.h"
#include "codegen/gpu/host_thread.h"
#include "codegen/gpu/intrinsics.h"

namespace treadle::cuda {
namespace {

constexpr const char* kEntry = "treadle.kernel";
// A module flag: the grid, the block, and the bytes of dynamic shared memory.
constexpr const char* kLaunch = "treadle.launch";

// AMD's stacks and constants are not in the generic address space.
void move_to_amd_spaces(llvm::Function& entry) {
  llvm::Module& module = *entry.getParent();
  const unsigned stack_space = module.getDataLayout().getAllocaAddrSpace();
  for (llvm::AllocaInst* local : all_of_kind<llvm::AllocaInst>(entry)) {
    llvm::IRBuilder<> ir(local);
    llvm::AllocaInst* moved = ir.CreateAlloca(local->getAllocatedType(), stack_space, local->getArraySize());
    moved->setAlignment(local->getAlign());
    local->replaceAllUsesWith(ir.CreateAddrSpaceCast(moved, local->getType()));
    local->eraseFromParent();
  }
  for (llvm::GlobalVariable& global : llvm::make_early_inc_range(module.globals())) {
    if (global.getAddressSpace() != 0) continue;
    auto* moved = new llvm::GlobalVariable(module, global.getValueType(), true, global.getLinkage(),
                                           global.getInitializer(), "", &global, {}, kGlobalSpace);
    moved->setAlignment(global.getAlign());
    global.replaceAllUsesWith(llvm::ConstantExpr::getAddrSpaceCast(moved, global.getType()));
    global.eraseFromParent();
  }
}

void rename_scopes_for_amd(llvm::Function& entry) {
  llvm::LLVMContext& context = entry.getContext();
  for (llvm::Instruction& instruction : llvm::instructions(entry)) {
    const std::optional<llvm::SyncScope::ID> scope = llvm::getAtomicSyncScopeID(&instruction);
    if (!scope || !instruction.isAtomic()) continue;
    const bool is_block = context.getSyncScopeName(*scope) == "block";
    llvm::setAtomicSyncScopeID(&instruction, context.getOrInsertSyncScopeID(is_block ? "workgroup" : "agent"));
  }
}

}  // namespace

std::string write_prepared(llvm::Function& entry, const UserKernel& kernel) {
  llvm::Module& module = *entry.getParent();
  std::vector<int64_t> launch(kernel.grid.begin(), kernel.grid.end());
  llvm::append_range(launch, kernel.block);
  launch.push_back(kernel.shared_bytes);
  module.addModuleFlag(llvm::Module::Override, kLaunch, llvm::ConstantDataArray::get(module.getContext(), launch));
  module.setSourceFileName(kernel.name);
  if (llvm::GlobalValue* other = module.getNamedValue(kEntry)) other->setName("");
  entry.setName(kEntry);
  verify(module);
  std::string bitcode;
  llvm::raw_string_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(module, stream);
  return bitcode;
}

PreparedModule::PreparedModule(llvm::LLVMContext& context, std::string_view bitcode, const std::string& symbol) {
  auto parsed = llvm::parseBitcodeFile({bitcode, symbol}, context);
  if (!parsed) throw CompilerBug("a prepared kernel cannot be read: {}", llvm::toString(parsed.takeError()));
  llvm::Module& module = *parsed->release();
  entry = module.getFunction(kEntry);
  entry->setName(symbol);
  const auto* launch = llvm::mdconst::extract<llvm::ConstantDataArray>(module.getModuleFlag(kLaunch));
  const auto number = [&](int position) { return static_cast<int64_t>(launch->getElementAsInteger(position)); };
  blocks = {number(0), number(1), number(2)};
  kernel = {symbol,
            {number(3), number(4), number(5)},
            static_cast<int64_t>(entry->arg_size()),
            static_shared_bytes(module),
            number(6)};
  module.eraseNamedMetadata(module.getModuleFlagsMetadata());
}

void PreparedModule::retarget(const kernel::Gpu& gpu) {
  if (gpu.is_amd()) {
    llvm::Module& module = *entry->getParent();
    module.setTargetTriple(llvm::Triple(processor_of(gpu).triple));
    module.setDataLayout(module.getTargetTriple().computeDataLayout());
    move_to_amd_spaces(*entry);
    rename_scopes_for_amd(*entry);
    llvm::IRBuilder<> ir(module.getContext());
    replace_intrinsics(*entry, gpu, kernel.threads, *make_amd_primitives(ir), ir);
  }
  mark_as_kernel(*entry, gpu, kernel.threads);
}

}  // namespace treadle::cuda
