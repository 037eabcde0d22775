#include "runtime/gpu/simulator.h"

#include <bit>
#include <csetjmp>
#include <random>

#include "runtime/float_mode.h"
#include "runtime/gpu/host_block.h"
#include "runtime/mapped_code.h"
#include "runtime/thread_pool.h"
#include "support/hash.h"
#include "support/interrupt.h"

namespace treadle::gpu {
namespace {

// Fewer threads than this are not worth another of the host's.
constexpr int64_t kThreadsPerTask = 4096;

// An order of [0, count): some start, and some stride that has no factor in common with the count.
class Order {
 public:
  Order(int64_t count, std::minstd_rand& random) : count_(count), start_(random() % count), stride_(random() % count) {
    while (std::gcd(stride_, count_) != 1) ++stride_;
  }

  int64_t operator[](int64_t turn) const { return (start_ + turn % count_ * stride_) % count_; }

 private:
  int64_t count_, start_, stride_;
};

bool lies_in(const std::byte* address, int64_t bytes, const std::byte* array, int64_t array_bytes) {
  const uint64_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(array);
  return bytes >= 0 && bytes <= array_bytes && offset <= array_bytes - bytes;
}

bool lies_in(const std::byte* address, int64_t bytes, std::span<const std::byte> array) {
  return lies_in(address, bytes, array.data(), std::ssize(array));
}

const std::byte* address_of(const Parameter& parameter) { return reinterpret_cast<const std::byte*>(parameter.word); }

class SimulatedBlock : public HostBlock {
 public:
  SimulatedBlock(const Kernel& kernel, int warp, Step step, std::span<const Parameter> parameters)
      : HostBlock(kernel, warp, parameters, step(nullptr, kFrameBytes, 0, 0, 0)),
        kernel_(kernel),
        warp_(warp),
        step_(step),
        parameters_(parameters) {
    check = check_access;
  }

  void run(std::minstd_rand& random) {
    // NaN in most float types, and far out of bounds as an index.
    for (size_t i = 0; std::byte& byte : shared_memory()) byte = std::byte(i++ % 2 == 0 ? 0xff : 0x7f);
    std::ranges::fill(stops(), Stop{});
    if (setjmp(escape_) != 0) throw RunFailed("{}: {}", describe(thread_), problem_);
    // Each warp gets as far ahead of the others as it can.
    do {
      const Order warps(warp_count(), random);
      for (int turn = 0; turn < warp_count(); ++turn) {
        do run_lanes(warps[turn], random());
        while (pass_warp_instruction(warps[turn]));
      }
    } while (pass_barrier());
  }

 private:
  void run_lanes(int warp, uint32_t seed) {
    const std::span<Stop> all = stops();
    for (uint32_t turn = 0; turn < warp_; ++turn) {
      thread_ = warp * warp_ + (((seed >> 8) + turn * (seed | 1)) & (warp_ - 1));
      if (thread_ >= std::ssize(all) || all[thread_].wait != Wait::Nothing) continue;
      const auto [x, y, z] = coordinates(thread_, kernel_.threads);
      all[thread_] = std::bit_cast<Stop>(step_(this, all[thread_].point, x, y, z));
    }
  }

  // Generated code has nothing to unwind, and cannot be unwound.
  static void check_access(Block* block, const std::byte* address, int64_t bytes, Access access, const std::byte* array,
                           int64_t array_bytes) {
    auto& self = *static_cast<SimulatedBlock*>(block);
    const bool is_inside =
        array ? lies_in(address, bytes, array, array_bytes) : self.is_somewhere(address, bytes, access.space);
    if (is_inside && (reinterpret_cast<uintptr_t>(address) & (access.alignment - 1)) == 0) return;
    self.problem_ = fmt::format(
        "a {} of {} bytes {}", access.writes ? "store" : "load", bytes,
        is_inside ? fmt::format("is not aligned to {}", access.alignment) : self.miss(address, array, array_bytes));
    std::longjmp(self.escape_, 1);
  }

  bool is_somewhere(const std::byte* address, int64_t bytes, Access::Space space) const {
    using enum Access::Space;
    if (space != Global && lies_in(address, bytes, shared_memory())) return true;
    if (space == Any && lies_in(address, bytes, private_memory())) return true;
    return space != Shared && std::ranges::any_of(parameters_, [&](const Parameter& parameter) {
             return lies_in(address, bytes, address_of(parameter), parameter.bytes);
           });
  }

  std::string miss(const std::byte* address, const std::byte* array, int64_t array_bytes) const {
    if (!array) return "is out of bounds of every array";
    std::string name = lies_in(array, 0, shared_memory()) ? "a shared array" : "an array of its own";
    if (const auto found = std::ranges::find(parameters_, array, address_of); found != parameters_.end())
      name = fmt::format("parameter {}", found - parameters_.begin());
    const auto offset = static_cast<int64_t>(reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(array));
    return fmt::format("is out of bounds, at byte {} of {}, which has {} bytes", offset, name, array_bytes);
  }

  const Kernel& kernel_;
  int warp_;
  Step step_;
  std::span<const Parameter> parameters_;
  int thread_ = 0;
  std::string problem_;
  std::jmp_buf escape_;
};

class HostSimulator : public Simulator {
 public:
  explicit HostSimulator(const Code& code)
      : code_(code), mapped_(code.simulated, code.target), warp_(code.target.starts_with("sim-gfx") ? 64 : 32) {
    if (code.simulated.functions.size() != code.kernels.size())
      throw InvalidInput("the executable's code is damaged; compile the program again");
  }

  void launch(int64_t position, const Extents& blocks, std::span<const Parameter> parameters) const override {
    const Kernel& kernel = code_.kernels[position];
    const auto step = reinterpret_cast<Step>(reinterpret_cast<void*>(mapped_.function(position)));
    const int64_t count = blocks[0] * blocks[1] * blocks[2];
    if (count == 0) return;
    const uint64_t seed = hash_combine(position, launches_++);
    std::minstd_rand random(seed);
    const Order order(count, random);
    const FloatModeScope ieee(FloatMode::standard(false));
    const Interruptible* work = Interruptible::current();
    const int64_t grain = kThreadsPerTask / (kernel.threads[0] * kernel.threads[1] * kernel.threads[2]);
    parallel_for(count, std::max<int64_t>(grain, 1), [&](int64_t begin, int64_t end) {
      SimulatedBlock block(kernel, warp_, step, parameters);
      for (int64_t turn = begin; turn < end; ++turn) {
        throw_if_interrupted(work);
        std::minstd_rand own_random(hash_combine(seed, turn));
        block.move_to(order[turn], blocks);
        block.run(own_random);
      }
    });
  }

 private:
  const Code& code_;
  MappedCode mapped_;
  int warp_;
  mutable std::atomic<uint64_t> launches_ = 0;
};

}  // namespace

std::unique_ptr<Simulator> make_simulator(const Code& code) { return std::make_unique<HostSimulator>(code); }

}  // namespace treadle::gpu
