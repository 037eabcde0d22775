#include "codegen/cuda/thread_runs.h"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/IR/CFG.h>

#include <bit>
#include <set>

namespace treadle::cuda {
namespace {

using llvm::Value;

// Each loop is a copy of the code. This bounds them all together.
constexpr size_t kMostInstructions = 2000;
// More than these make a pattern, as `threadIdx.x % 2` does, and not a range.
constexpr size_t kMostChanges = 4;
constexpr int kDeepestTest = 6;

// Finds the threads along one axis that go another way than their neighbours, whatever the data.
class Cuts {
 public:
  Cuts(llvm::Argument& index, int64_t extent) : index_(index), extent_(extent), cuts_{extent} {}

  void add(llvm::Instruction& terminator) {
    if (auto* choice = llvm::dyn_cast<llvm::SwitchInst>(&terminator))
      add(choice->getCondition(),
          [&](llvm::ConstantInt* value) { return choice->findCaseValue(value)->getCaseSuccessor(); });
    auto* branch = llvm::dyn_cast<llvm::BranchInst>(&terminator);
    if (!branch || !branch->isConditional()) return;
    llvm::SmallSetVector<Value*, 8> tests;
    tests.insert(branch->getCondition());
    for (size_t i = 0; i < tests.size(); ++i) {
      if (add(tests[i], std::identity())) continue;
      if (llvm::isa<llvm::BinaryOperator, llvm::SelectInst, llvm::FreezeInst>(tests[i]))
        tests.insert_range(llvm::cast<llvm::User>(tests[i])->operand_values());
    }
  }

  std::vector<Run> runs() const {
    std::vector<Run> runs;
    for (int64_t first = 0; const int64_t cut : cuts_) {
      runs.push_back({first, cut - first});
      first = cut;
    }
    return runs;
  }

 private:
  // Null unless it follows from the index alone.
  llvm::Constant* value_at(Value* value, int64_t position, int depth = 0) const {
    if (value == &index_) return llvm::ConstantInt::get(index_.getType(), position);
    auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
    if (!instruction) return llvm::dyn_cast<llvm::Constant>(value);
    if (depth == kDeepestTest || llvm::isa<llvm::PHINode>(instruction) || instruction->mayReadOrWriteMemory())
      return nullptr;
    llvm::SmallVector<llvm::Constant*> operands;
    for (Value* operand : instruction->operands())
      if (!operands.emplace_back(value_at(operand, position, depth + 1))) return nullptr;
    return llvm::ConstantFoldInstOperands(instruction, operands, instruction->getDataLayout());
  }

  // False if the test depends on more than the index.
  bool add(Value* test, llvm::function_ref<const Value*(llvm::ConstantInt*)> outcome_of) {
    std::vector<int64_t> changes;
    const Value* before = nullptr;
    for (int64_t position = 0; position < extent_; ++position) {
      auto* value = llvm::dyn_cast_or_null<llvm::ConstantInt>(value_at(test, position));
      if (!value) return false;
      const Value* outcome = outcome_of(value);
      if (std::exchange(before, outcome) != outcome && position > 0) changes.push_back(position);
    }
    if (changes.size() <= kMostChanges) cuts_.insert(changes.begin(), changes.end());
    return true;
  }

  llvm::Argument& index_;
  int64_t extent_;
  std::set<int64_t> cuts_;
};

// 30 threads become 16, 8, 4 and 2, since LLVM would leave all that follow the last whole trip to scalar code.
std::vector<Run> in_whole_vectors(const std::vector<Run>& runs, int64_t lanes) {
  std::vector<Run> pieces;
  for (auto [first, left] : runs) {
    while (left > 0) {
      const int64_t trip = std::min<int64_t>(std::bit_floor<uint64_t>(left), kMostVectors * lanes);
      const int64_t count = left < kFewestLanes ? left : left - left % trip;
      pieces.push_back({first, count});
      first += count;
      left -= count;
    }
  }
  return pieces;
}

}  // namespace

std::array<std::vector<Run>, 3> cut_into_runs(llvm::BasicBlock& start, const gpu::Extents& threads, int64_t lanes) {
  const auto blocks = llvm::to_vector(llvm::depth_first(&start));
  size_t instructions = 0;
  for (const llvm::BasicBlock* block : blocks) instructions += block->size();

  std::array<std::vector<Run>, 3> runs;
  for (int axis = 0; axis < 3; ++axis) {
    Cuts cuts(*start.getParent()->getArg(2 + axis), threads[axis]);
    for (llvm::BasicBlock* block : blocks) cuts.add(*block->getTerminator());
    runs[axis] = cuts.runs();
    if (axis == 0 && runs[axis].size() > 1) runs[axis] = in_whole_vectors(runs[axis], lanes);
    if (instructions * runs[axis].size() > kMostInstructions) runs[axis] = {{0, threads[axis]}};
    instructions *= runs[axis].size();
  }
  return runs;
}

}  // namespace treadle::cuda
