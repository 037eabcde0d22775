// Values cross a call through a frame on the caller's stack, whose address takes the place of the callee's buffers.
#include "kernel/outlining.h"

#include <unordered_map>
#include <unordered_set>

#include "support/tensor_type.h"

namespace treadle::kernel {
namespace {

// In instructions.
constexpr int64_t kLeastUnlikely = 48, kLongestBlock = 6000, kPiece = 2000;
constexpr int kArguments = 5;

bool is_buffers(const Instruction& instruction) {
  return instruction.op == Op::Argument && instruction.immediate == static_cast<int>(Argument::Buffers);
}

// These mean the same in the caller and the callee.
bool is_repeatable(const Instruction& instruction) {
  const Op op = instruction.op;
  return (is_pure(op) && instruction.operands.empty() && !is_buffers(instruction)) || op == Op::Function ||
         op == Op::Routine;
}

bool stays_in_caller(const Instruction& instruction) {
  return is_repeatable(instruction) || is_buffers(instruction) || instruction.op == Op::Stack ||
         instruction.op == Op::Local;
}

class Frame {
 public:
  // In elements.
  int64_t displacement(Id value, Type type) {
    const int64_t width = byte_width(type.element), size = width * type.lanes;
    const auto [entry, is_new] = offsets_.try_emplace(value, round_up(bytes, std::min<int64_t>(size, 64)));
    if (is_new) bytes = round_up(entry->second + size, 8);
    return entry->second / width;
  }

  Id stack = -1;
  int64_t bytes = 0;
  std::unordered_set<Id> results;  // Of earlier callees, so already in place.

 private:
  std::unordered_map<Id, int64_t> offsets_;
};

// Adds instructions to one block.
struct Appender {
  Id operator()(Instruction instruction) {
    function.instructions.push_back(std::move(instruction));
    return block.emplace_back(static_cast<Id>(function.instructions.size()) - 1);
  }
  Id zero() { return (*this)({Op::Constant, {ElementType::S64}}); }
  Id argument(int position) {
    return (*this)({Op::Argument, {element_of(static_cast<Argument>(position))}, {}, position});
  }

  Function& function;
  Block& block;
};

// Moves one run of instructions.
class Extraction {
 public:
  Extraction(Function& caller, const std::vector<int>& uses, Frame& frame, Block& block)
      : caller_(caller), uses_(uses), frame_(frame), outer_{caller, block} {}

  void run(const Block& run, FunctionRef<int(Function)> add) {
    for (Id id : run) count_uses(id);
    for (Id id : run)
      if (stays_in_caller(caller_.instructions[id])) outer_.block.push_back(id);
    outer_zero_ = outer_.zero();
    for (Id id : run) {
      if (stays_in_caller(caller_.instructions[id])) continue;
      const Id moved = move(id);
      callee_.body.push_back(moved);
      if (is_used_outside(id)) hand_back(id, moved, results_);
    }
    for (Id local : shared_locals_)
      hand_back(local, inner_({Op::Get, type_of(local), {copies_.at(local)}}), set_locals_);
    call(add(sweep(std::move(callee_))));
    for (Id id : results_) {
      caller_.instructions[id] = load(id, frame_.stack, outer_zero_);
      outer_.block.push_back(id);
      frame_.results.insert(id);
    }
    for (Id local : set_locals_) outer_({Op::Set, {}, {local, outer_(load(local, frame_.stack, outer_zero_))}});
  }

 private:
  Type type_of(Id id) const { return caller_.instructions[id].type; }
  bool is_used_outside(Id id) { return inner_uses_[id] < uses_[id]; }

  void count_uses(Id id) {
    const Instruction& instruction = caller_.instructions[id];
    may_return_ |= instruction.op == Op::Return;
    if (instruction.op == Op::Set) is_set_.insert(instruction.operands[0]);

    for (Id operand : instruction.operands) ++inner_uses_[operand];
    for (Id inner : instruction.block) count_uses(inner);
  }

  Instruction load(Id value, Id frame, Id zero) {
    return {Op::Load, type_of(value), {frame, zero}, frame_.displacement(value, type_of(value))};
  }
  Instruction store(Id value, Id frame, Id zero, Id from) {
    return {Op::Store, type_of(value), {frame, zero, from}, frame_.displacement(value, type_of(value))};
  }

  void hand_back(Id value, Id from, Block& handed) {
    inner_(store(value, inner_frame_, inner_zero_, from));
    handed.push_back(value);
  }

  // Returns its copy, which is in no block yet.
  Id move(Id id) {
    Instruction instruction = caller_.instructions[id];
    for (Id& operand : instruction.operands) operand = copies_.contains(operand) ? copies_[operand] : bring_in(operand);
    for (Id& inner : instruction.block) inner = move(inner);
    callee_.instructions.push_back(std::move(instruction));
    return copies_[id] = static_cast<Id>(callee_.instructions.size()) - 1;
  }

  // Just before the callee first needs it.
  Id bring_in(Id id) {
    const Instruction instruction = caller_.instructions[id];
    if (is_repeatable(instruction)) return copies_[id] = inner_(instruction);
    if (instruction.op != Op::Local) {
      if (!frame_.results.contains(id)) outer_(store(id, frame_.stack, outer_zero_, id));
      return copies_[id] = inner_(load(id, inner_frame_, inner_zero_));
    }
    const Id local = copies_[id] = inner_(instruction);
    if (is_used_outside(id)) {
      outer_(store(id, frame_.stack, outer_zero_, outer_({Op::Get, instruction.type, {id}})));
      inner_({Op::Set, {}, {local, inner_(load(id, inner_frame_, inner_zero_))}});
      if (is_set_.contains(id)) shared_locals_.push_back(id);
    }
    return local;
  }

  void call(int function) {
    Instruction call{Op::Call, {}, {outer_({Op::Function, {kAddress}, {}, function})}};
    for (int position = 0; position < kArguments; ++position)
      call.operands.push_back(position == static_cast<int>(Argument::Buffers) ? frame_.stack
                                                                              : outer_.argument(position));
    outer_(std::move(call));
    if (!may_return_) return;
    Block stop;
    Appender{caller_, stop}({Op::Return});
    outer_({Op::If, {}, {outer_({Op::Stopped, {ElementType::Bool}})}, static_cast<int>(Odds::Unlikely), {}, stop});
  }

  Function& caller_;
  const std::vector<int>& uses_;
  Frame& frame_;
  Function callee_{"part"};
  Appender outer_, inner_{callee_, callee_.body};
  Id outer_zero_ = -1, inner_zero_ = inner_.zero(), inner_frame_ = inner_.argument(static_cast<int>(Argument::Buffers));
  std::unordered_map<Id, int> inner_uses_;
  std::unordered_map<Id, Id> copies_;
  std::unordered_set<Id> is_set_;
  Block results_, shared_locals_, set_locals_;
  bool may_return_ = false;
};

class Outliner {
 public:
  Outliner(Function& function, FunctionRef<int(Function)> add)
      : function_(function), add_(add), uses_(function.instructions.size()) {
    for (const Instruction& instruction : function.instructions)
      for (Id operand : instruction.operands) ++uses_[operand];
  }

  // Returns whether anything has moved.
  bool run() {
    const Block body = visit(function_.body, false);
    function_.body = stacks_;
    function_.body.insert(function_.body.end(), body.begin(), body.end());
    return !stacks_.empty();
  }

 private:
  struct Extent {
    int64_t size = 0;
    bool breaks_out = false;
  };

  Extent extent_of(std::span<const Id> block) const {
    Extent extent;
    for (Id id : block) {
      const Instruction& instruction = function_.instructions[id];
      const Extent inner = extent_of(instruction.block);
      extent.size += inner.size + (stays_in_caller(instruction) ? 0 : 1);
      extent.breaks_out |= instruction.op == Op::Break || (inner.breaks_out && instruction.op != Op::Loop);
    }
    return extent;
  }

  Block visit(Block block, bool is_unlikely) {
    if (const Extent extent = extent_of(block);
        is_unlikely && !extent.breaks_out && extent.size >= kLeastUnlikely && extent.size <= kLongestBlock) {
      Frame frame;
      Block call;
      extract(block, frame, call);
      return call;
    }
    for (Id id : block) {
      const Instruction& instruction = function_.instructions[id];
      if (instruction.block.empty()) continue;
      Block inner = visit(instruction.block,
                          instruction.op == Op::If && instruction.immediate == static_cast<int>(Odds::Unlikely));
      function_.instructions[id].block = std::move(inner);
    }
    return extent_of(block).size > kLongestBlock ? in_pieces(block) : block;
  }

  Block in_pieces(const Block& block) {
    Frame frame;
    Block calls, run;
    int64_t size = 0;
    const auto end_run = [&] {
      if (size >= kPiece / 8)
        extract(run, frame, calls);
      else
        calls.insert(calls.end(), run.begin(), run.end());
      run.clear();
      size = 0;
    };
    for (const Id& id : block) {
      const Extent extent = extent_of({&id, 1});
      if (extent.breaks_out || size + extent.size > kPiece) end_run();
      (extent.breaks_out ? calls : run).push_back(id);
      size += extent.breaks_out ? 0 : extent.size;
    }
    end_run();
    return calls;
  }

  void extract(const Block& run, Frame& frame, Block& into) {
    if (frame.stack < 0) frame.stack = Appender{function_, stacks_}({Op::Stack, {kAddress}});
    const size_t known = function_.instructions.size();
    Extraction(function_, uses_, frame, into).run(run, add_);
    function_.instructions[frame.stack].immediate = std::max<int64_t>(frame.bytes, 1);
    // Uses are never taken off, which at worst hands back a value that nobody reads.
    uses_.resize(function_.instructions.size());
    for (const Instruction& instruction : std::span(function_.instructions).subspan(known))
      for (Id operand : instruction.operands) ++uses_[operand];
  }

  Function& function_;
  FunctionRef<int(Function)> add_;
  std::vector<int> uses_;  // By id.
  Block stacks_;
};

}  // namespace

Function outline_parts(Function function, FunctionRef<int(Function)> add) {
  if (function.runs_once || !Outliner(function, add).run()) return function;
  return sweep(std::move(function));
}

}  // namespace treadle::kernel
