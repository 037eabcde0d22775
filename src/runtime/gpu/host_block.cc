#include "runtime/gpu/host_block.h"

#include <bit>

#include "runtime/gpu/warp_instructions.h"

namespace treadle::gpu {
namespace {

uint32_t convert_bits(uint32_t bits, ElementType from, ElementType to) {
  return encode_float(to, decode_float(from, bits));
}

std::string spell(const Extents& point) {
  if (point[2] != 0) return fmt::format("({})", fmt::join(point, ", "));
  return point[1] != 0 ? fmt::format("({}, {})", point[0], point[1]) : std::to_string(point[0]);
}

bool is_for_warp(Stop stop) { return stop.wait > Wait::Barrier; }

uint64_t lanes_where(std::span<const Stop> lanes, auto holds) {
  uint64_t mask = 0;
  for (size_t lane = 0; lane < lanes.size(); ++lane) mask |= uint64_t{holds(lanes[lane])} << lane;
  return mask;
}

std::string_view whereabouts(Stop stop) {
  if (stop.wait == Wait::Finished) return "has finished";
  return stop.wait == Wait::Barrier ? "waits at another barrier" : "waits at another warp instruction";
}

}  // namespace

HostBlock::HostBlock(const Kernel& kernel, int warp, std::span<const Parameter> parameters, int64_t frame_bytes)
    : Block{.parameters = parameters.data(), .convert = convert_bits},
      kernel_(kernel),
      warp_(warp),
      thread_count_(kernel.threads[0] * kernel.threads[1] * kernel.threads[2]),
      shared_bytes_(kernel.shared_bytes + kernel.dynamic_shared_bytes),
      frame_bytes_(frame_bytes),
      memory_(new Line[(shared_bytes_ + frame_bytes) / sizeof(Line) + 2]) {
  shared = memory_[0].bytes;
  frames = memory_[shared_bytes_ / sizeof(Line) + 1].bytes;
}

void HostBlock::move_to(int64_t index, const Extents& blocks) {
  std::ranges::copy(coordinates(index, blocks), position);
}

// Of the instructions that have all the lanes that they name, the earliest in the kernel goes first, so that lanes
// which have gone different ways meet again.
bool HostBlock::pass_warp_instruction(int warp) {
  const int first = warp * warp_;
  const std::span<Stop> lanes = stops().subspan(first, std::min(warp_, thread_count_ - first));
  uint64_t waiting = lanes_where(lanes, is_for_warp);
  if (waiting == 0) return false;

  const WarpRows rows{reinterpret_cast<uint32_t*>(frames) + first, thread_count_};
  const uint64_t living = lanes_where(lanes, [](Stop stop) { return stop.wait != Wait::Finished; });
  Stop chosen{};
  uint64_t chosen_lanes = 0;
  int stuck = 0, missed = 0;
  while (waiting != 0) {
    const int leader = std::countr_zero(waiting);
    const Stop stop = lanes[leader];
    const uint64_t present = lanes_where(lanes, [&](Stop other) { return other == stop; });
    waiting &= ~present;
    uint64_t needed = stop.needs_all ? ~uint64_t{0} >> (64 - lanes.size()) : 0;
    for (int lane = leader; !stop.needs_all && lane < std::ssize(lanes); ++lane)
      if (lanes[lane] == stop) needed |= rows.at(kMembers, lane) & living;
    if (stop.wait >= Wait::Mma) needed = ~uint64_t{0} >> (64 - warp_);
    if ((needed & ~present) != 0)
      stuck = leader, missed = std::countr_zero(needed & ~present);
    else if (chosen_lanes == 0 || stop.point < chosen.point)
      chosen = stop, chosen_lanes = present;
  }
  if (chosen_lanes == 0) {
    throw RunFailed("{} waits at a warp instruction, but lane {} of its warp {}", describe(first + stuck), missed,
                    missed < std::ssize(lanes) ? whereabouts(lanes[missed]) : "does not exist");
  }
  execute(chosen.wait, rows, chosen_lanes);
  for (Stop& stop : lanes)
    if (stop == chosen) stop.wait = Wait::Nothing;
  return true;
}

bool HostBlock::pass_barrier() {
  const std::span<Stop> all = stops();
  const int64_t first = std::ranges::find(all, Wait::Barrier, [](Stop stop) { return stop.wait; }) - all.begin();
  if (first == thread_count_) return false;

  const Stop barrier = all[first];
  for (int thread = 0; thread < thread_count_; ++thread) {
    if (all[thread] == barrier) {
      all[thread].wait = Wait::Nothing;
    } else if (barrier.needs_all || all[thread].wait != Wait::Finished) {
      throw RunFailed("{} waits at a barrier, but thread {} {}", describe(first),
                      spell(coordinates(thread, kernel_.threads)), whereabouts(all[thread]));
    }
  }
  return true;
}

std::string HostBlock::describe(int thread) const {
  return fmt::format("kernel '{}', block {}, thread {}", kernel_.name, spell({position[0], position[1], position[2]}),
                     spell(coordinates(thread, kernel_.threads)));
}

}  // namespace treadle::gpu
