#include "runtime/devices/whole_arrays.h"

#include <cstring>

#include "runtime/device.h"
#include "runtime/devices/team.h"
#include "runtime/memory.h"
#include "runtime/memory_check.h"
#include "runtime/prepared_run.h"

namespace treadle {
namespace {

// Calls visit(offset in the whole, offset in the block, length) for each row of a device's block, in elements and
// without the padding.
void for_each_row(const ShardedType& type, int64_t device, FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  const Dims& whole = type.whole.dims;
  if (whole.empty()) return visit(0, 0, 1);
  const Dims start = type.sharding.block_start(whole, device);
  Dims size = type.sharding.block_dims(whole);
  const Dims whole_strides = row_major_strides(whole), block_strides = row_major_strides(size);
  for (size_t d = 0; d < size.size(); ++d) size[d] = std::clamp<int64_t>(whole[d] - start[d], 0, size[d]);
  if (product(size) == 0) return;
  for (int64_t row = 0, rows = product(size) / size.back(); row < rows; ++row) {
    int64_t in_whole = start.back(), in_block = 0, rest = row;
    for (size_t d = size.size() - 1; d-- > 0; rest /= size[d]) {
      in_whole += (start[d] + rest % size[d]) * whole_strides[d];
      in_block += rest % size[d] * block_strides[d];
    }
    visit(in_whole, in_block, size.back());
  }
}

int64_t place_of(const Sharding& sharding, int64_t device) {
  const Dims& order = sharding.device_order;
  return order.empty() ? device : std::ranges::find(order, device) - order.begin();
}

// Of an unreduced array, the first device gets all and the others zeros.
Tensor block_of(const Tensor& whole, const ShardedType& type, int64_t device) {
  if (type.sharding.is_replicated()) return whole;
  const Tensor block({whole.type().element, type.sharding.block_dims(whole.type().dims)});
  if (position_along(type.sharding.unreduced, place_of(type.sharding, device)) != 0) return block;
  const int64_t width = byte_width(whole.type().element);
  for_each_row(type, device, [&](int64_t in_whole, int64_t in_block, int64_t length) {
    std::memcpy(block.data() + in_block * width, whole.data() + in_whole * width, length * width);
  });
  return block;
}

// What a device gets of each argument. If the program's arguments are not parts of a whole, it gets them all.
std::vector<Tensor> blocks_of(const Signature& program, std::span<const Tensor> arguments, int64_t device) {
  const std::vector<ShardedType>& types = program.placement.arguments;
  check_arguments(on_whole_arrays(program), arguments);
  std::vector<Tensor> blocks(arguments.begin(), arguments.end());
  for (size_t k = 0; k < types.size(); ++k) blocks[k] = block_of(arguments[k], types[k], device);
  return blocks;
}

// The local devices run at the same time, so it is not enough that each has room.
void require_memory_for_all(const Executable& program, const Team& team) {
  const Signature& one = program.signature();
  Signature all = on_team(program, team)->signature();
  const bool shares_memory_with_blocks = program.device().is_cpu();
  for (size_t k = 0; shares_memory_with_blocks && k < one.placement.arguments.size(); ++k)
    if (!one.placement.arguments[k].sharding.is_replicated())
      all.temp_bytes += one.arguments[k].bytes() * std::ssize(team.local());
  require_memory(all, program.device());
}

// Of the devices that hold the same block, only one.
bool contributes(const Sharding& sharding, int64_t device) {
  int64_t place = moved_along(sharding.unreduced, place_of(sharding, device), 0);
  for (const DeviceAxes& axes : sharding.dims) place = moved_along(axes, place, 0);
  return place == 0;
}

// `whole` starts as zeros.
void include(Tensor& whole, const Tensor& block, const ShardedType& type, int64_t device) {
  const ElementType element = type.whole.element;
  const int64_t width = byte_width(element), parts = is(element, kComplex) ? 2 : 1;
  const bool adds = size_of(type.sharding.unreduced) > 1;
  for_each_row(type, device, [&](int64_t in_whole, int64_t in_block, int64_t length) {
    if (!adds) std::memcpy(whole.data() + in_whole * width, block.data() + in_block * width, length * width);
    for (int64_t i = 0; adds && i < length * parts; ++i) {
      const int64_t to = in_whole * parts + i, from = in_block * parts + i;
      if (is(element, kInexact)) {
        whole.set_number(to, whole.number(to) + block.number(from));
      } else {
        whole.set_bits(
            to, element == ElementType::Bool ? whole.bits(to) | block.bits(from) : whole.bits(to) + block.bits(from));
      }
    }
  });
}

// `blocks` are the results of the local devices. Those of other processes come one at a time.
std::vector<Tensor> collect(const Signature& program, const Team& team, std::span<const std::vector<Tensor>> blocks) {
  const std::unique_ptr<Transport> transport = team.connect(program);
  const bool is_root = !team.local().empty() && team.local()[0] == 0;
  std::vector<Tensor> results;
  for (size_t k = 0; k < program.results.size(); ++k) {
    const ShardedType type =
        program.placement.results.empty() ? ShardedType{program.results[k]} : program.placement.results[k];
    if (is_root) results.emplace_back(type.whole);
    for (int64_t device = 0, slot = 0; device < team.size(); ++device) {
      const bool is_local = slot < std::ssize(team.local()) && team.local()[slot] == device;
      Tensor block = is_local ? blocks[slot++][k] : Tensor();
      if (!contributes(type.sharding, device) || !(is_local || is_root)) continue;
      if (!is_local) block = allocate_tensor(program.results[k]);
      const std::array message{Message{is_root ? device : 0, block.data(), block.type().bytes()}};
      if (!is_root) transport->exchange(device, message, {});
      if (!is_local) transport->exchange(0, {}, message);
      if (is_root) include(results.back(), block, type, device);
    }
  }
  return results;
}

}  // namespace

Signature on_whole_arrays(const Signature& program) {
  Signature whole{.name = program.name, .arguments = program.arguments, .results = program.results};
  std::ranges::transform(program.placement.arguments, whole.arguments.begin(), &ShardedType::whole);
  std::ranges::transform(program.placement.results, whole.results.begin(), &ShardedType::whole);
  return whole;
}

std::vector<Tensor> run_on_devices(const Executable& program, std::span<const Tensor> arguments) {
  const Signature& signature = program.signature();
  if (signature.placement.devices == 1) return run(program, arguments);
  const Team team = Team::in_launched_processes(signature.placement.devices);
  require_memory_for_all(program, team);
  std::vector<std::vector<Tensor>> results(team.local().size());
  team.run(*team.connect(signature), {}, [&](size_t i, const CallContext& context) {
    results[i] = run(program, blocks_of(signature, arguments, context.device_number), context);
  });
  return collect(signature, team, results);
}

std::vector<double> time_on_devices(const Executable& program, std::span<const Tensor> arguments) {
  const Signature& signature = program.signature();
  if (signature.placement.devices == 1) return PreparedRun(program, arguments).time();
  const Team team = Team::in_this_process(signature.placement.devices);
  require_memory_for_all(program, team);
  std::vector<Tensor> blocks;
  for (const int64_t device : team.local())
    std::ranges::move(blocks_of(signature, arguments, device), std::back_inserter(blocks));
  return PreparedRun(*on_team(program, team), blocks).time();
}

}  // namespace treadle
