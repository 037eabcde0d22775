// Walks a program's commands, and feeds them to a stream.
#include <mutex>

#include "runtime/gpu/gpu.h"
#include "runtime/gpu/validation.h"
#include "runtime/memory.h"
#include "support/fork.h"

namespace treadle::gpu {
namespace {

using enum Device::Direction;

// The host stays at most twice this many commands ahead, so that an interrupt does not wait long for the GPU.
constexpr int64_t kCommandsPerEvent = 64;

// What a program keeps on its GPU.
struct Resident {
  explicit Resident(const Program& program) : gpu(Gpu::find(program.code.target)), module(gpu.load(program.code)) {
    const std::unique_ptr<Stream> stream = gpu.open_stream();
    for (const Tensor& constant : program.constants) {
      constants.push_back(gpu.allocate(constant.type().bytes()));
      stream->copy(constants.back().get(), constant.data(), constant.type().bytes(), FromHost);
    }
    stream->wait();
  }

  Gpu& gpu;
  std::unique_ptr<Module> module;
  std::vector<Device::Block> constants;
};

class Walk {
 public:
  Walk(const Program& program, const Resident& resident, std::span<const BoundCall> calls, const CallContext& context)
      : program_(program),
        resident_(resident),
        calls_(calls),
        context_(context),
        work_(context.asked_at),
        arena_(resident.gpu.allocate(program.signature.temp_bytes)),
        stream_(resident.gpu.open_stream()) {}

  void run(std::span<void* const> arguments, std::span<void* const> results) {
    std::vector<void*> buffers{arena_.get()};
    buffers.insert(buffers.end(), arguments.begin(), arguments.end());
    buffers.insert(buffers.end(), results.begin(), results.end());
    for (const Device::Block& constant : resident_.constants) buffers.push_back(constant.get());
    for (const Slot& slot : program_.slots)
      addresses_.push_back(static_cast<std::byte*>(buffers[slot.start.buffer]) + slot.start.offset);
    perform(program_.commands);
    stream_->wait();
  }

 private:
  void perform(std::span<const Command> commands) {
    throw_if_interrupted(&work_);
    for (const Command& command : commands) {
      perform(command);
      if (++commands_ % kCommandsPerEvent == 0) keep_pace();
    }
  }

  void keep_pace() {
    if (const std::unique_ptr<StreamEvent> earlier = std::exchange(last_event_, stream_->record())) earlier->wait();
    throw_if_interrupted(&work_);
  }

  void perform(const Command& command) {
    const std::span operands(command.operands);
    switch (command.kind) {
      case Command::Kind::Kernel: return launch(command);
      case Command::Kind::Copy: return copy(addresses_[operands[0].slot], addresses_[operands[1].slot], command.count);
      case Command::Kind::Call: return call(command);
      case Command::Kind::While:
        return loop(command, [&] {
          perform(command.regions[0]);
          return read<uint8_t>(operands[0]) != 0;
        });
      case Command::Kind::Repeat:
        return loop(command, [&, trips = int64_t{0}]() mutable { return trips++ < command.count; });
      case Command::Kind::Case:
        return perform(command.regions[std::min<size_t>(read<uint32_t>(operands[0]), command.regions.size() - 1)]);
    }
  }

  void launch(const Command& command) {
    if (std::ranges::count(command.blocks, 0) > 0) return;
    parameters_.clear();
    for (const auto& [slot, number] : command.operands) {
      parameters_.push_back(slot == Operand::kNumber
                                ? Parameter{static_cast<uint64_t>(number)}
                                : Parameter{reinterpret_cast<uintptr_t>(addresses_[slot]), program_.slots[slot].bytes});
    }
    stream_->launch(*resident_.module, command.target, command.blocks, parameters_);
  }

  void copy(std::byte* to, const std::byte* from, int64_t bytes) {
    if (to != from) stream_->copy(to, from, bytes, Within);
  }

  template <typename T>
  T read(const Operand& operand) {
    stream_->copy(&word_, addresses_[operand.slot], sizeof(T), ToHost);
    stream_->wait();
    return static_cast<T>(word_);
  }

  void call(const Command& command) {
    const size_t inputs = program_.calls[command.target].operands.size();
    std::vector<void*> pointers;
    for (const Operand& operand : command.operands) {
      const int64_t bytes = program_.slots[operand.slot].bytes;
      Block& copy = host_copies_[operand.slot];
      if (!copy) {
        copy = allocate(bytes);
        if (pointers.size() < inputs) stream_->copy(copy.get(), addresses_[operand.slot], bytes, ToHost);
      }
      pointers.push_back(copy.get());
    }
    stream_->wait();
    calls_[command.target](std::span(pointers).first(inputs), std::span(pointers).subspan(inputs), context_);
    for (size_t i = inputs; i < pointers.size(); ++i) {
      const int64_t slot = command.operands[i].slot;
      stream_->copy(addresses_[slot], pointers[i], program_.slots[slot].bytes, FromHost);
    }
    stream_->wait();
    host_copies_.clear();
  }

  // The body is the last region.
  void loop(const Command& command, auto goes_on) {
    std::vector<std::byte*> before, next;
    for (const auto& [to, from] : command.rotation) before.push_back(addresses_[to]);
    const auto move_to = [&](std::span<std::byte* const> addresses) {
      for (size_t i = 0; i < addresses.size(); ++i) addresses_[command.rotation[i].first] = addresses[i];
    };
    while (goes_on()) {
      perform(command.regions.back());
      next.clear();
      for (const auto& [to, from] : command.rotation) next.push_back(addresses_[from]);
      move_to(next);
    }
    next.clear();
    for (const auto& [from, to] : command.copies_after) next.push_back(addresses_[from]);
    move_to(before);
    fill(command.copies_after, next);
  }

  // As if all at once: a source that another copy would overwrite first is set aside.
  void fill(std::span<const std::pair<int, int>> copies, std::span<std::byte*> sources) {
    const auto bytes_of = [&](size_t i) { return program_.slots[copies[i].second].bytes; };
    for (size_t i = 0; i < copies.size(); ++i) {
      const auto overwrites_source = [&](const auto& other) { return addresses_[other.second] == sources[i]; };
      if (std::ranges::none_of(copies.first(i), overwrites_source)) continue;
      set_aside_.push_back(resident_.gpu.allocate(bytes_of(i)));
      copy(set_aside_.back().get(), std::exchange(sources[i], set_aside_.back().get()), bytes_of(i));
    }
    for (size_t i = 0; i < copies.size(); ++i) copy(addresses_[copies[i].second], sources[i], bytes_of(i));
    if (set_aside_.empty()) return;
    stream_->wait();
    set_aside_.clear();
  }

  const Program& program_;
  const Resident& resident_;
  std::span<const BoundCall> calls_;
  const CallContext& context_;
  Interruptible work_;
  std::vector<std::byte*> addresses_;  // By slot.
  std::vector<Parameter> parameters_;
  int64_t commands_ = 0;
  // Memory that the stream uses comes before it, and so is still there when a failed run waits for the stream.
  Device::Block arena_;
  std::vector<Device::Block> set_aside_;
  std::map<int64_t, Block> host_copies_;  // By slot.
  uint32_t word_ = 0;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<StreamEvent> last_event_;
};

class GpuExecutable final : public Executable {
 public:
  explicit GpuExecutable(Program program) : program_(std::move(program)) {
    validate(program_);
    std::ranges::transform(program_.calls, std::back_inserter(calls_), bind_call);
  }

  const Signature& signature() const override { return program_.signature; }
  const Program* gpu_program() const override { return &program_; }
  Device& device() const override { return resident().gpu; }

  void run(std::span<void* const> arguments, std::span<void* const> results,
           const CallContext& context) const override {
    Walk(program_, resident(), calls_, context).run(arguments, results);
  }

 private:
  // After a failure, the next run tries again.
  const Resident& resident() const {
    if (!is_resident_.load(std::memory_order_acquire)) {
      const DelaysFork loading;
      const std::scoped_lock lock(mutex_);
      if (!resident_) resident_ = std::make_unique<Resident>(program_);
      is_resident_.store(true, std::memory_order_release);
    }
    return *resident_;
  }

  Program program_;
  std::vector<BoundCall> calls_;
  mutable std::mutex mutex_;
  mutable std::atomic<bool> is_resident_{false};
  mutable std::unique_ptr<Resident> resident_;
};

}  // namespace

std::unique_ptr<Executable> load(Program program) { return std::make_unique<GpuExecutable>(std::move(program)); }

}  // namespace treadle::gpu
