#include "triton/faults.h"

#include <cstddef>

#include "triton/vector_access.h"

namespace treadle::triton {

using enum ElementType;

std::string Faults::describe(const Op& op) {
  std::string what = op.kind == Kind::Load ? "reads out of bounds" : "writes out of bounds";
  if (op.kind == Kind::Assert) what = fmt::format("fails the assertion {:?}", op.text);
  std::string text = fmt::format("{} at {}", what, to_string(op.location));
  std::ranges::replace(text, '\n', ' ');
  return text;
}

Value Faults::checked_mask(const Op& access, Value pointers, Value mask, int64_t bytes) {
  if (!kernel_.checks_bounds) return mask;
  kernel::Builder& builder = *mask.builder;
  const Dims& origins = analysis_.origins[access.operands[0]];
  Value is_inside = builder.boolean(false), offsets = pointers;
  for (const int64_t parameter : origins) {
    const int64_t last = kernel_.parameters[parameter].bytes() - bytes;
    offsets = pointers - team_.argument(static_cast<int>(parameter));
    if (last >= 0) is_inside = is_inside | (offsets <= last);
  }
  const Value fails = mask & ~is_inside;
  const auto report = [&] {
    Value first = lane_of(offsets, offsets.lanes() - 1);
    for (int lane = offsets.lanes() - 2; lane >= 0; --lane)
      first = select(lane_of(fails, lane), lane_of(offsets, lane), first);
    record(access, origins.size() == 1 ? origins[0] : -1, bitcast(first, S64));
  };
  builder.if_then(builder.any(fails), report, kernel::Odds::Unlikely);
  return mask & is_inside;
}

void Faults::assert_that(const Op& assertion, Value holds) {
  kernel::Builder& builder = *holds.builder;
  builder.if_then(builder.any(~holds), [&] { record(assertion, -1, builder.integer(S64, 0)); }, kernel::Odds::Unlikely);
}

void Faults::record(const Op& op, int64_t parameter, Value offset) {
  kernel::Builder& builder = *offset.builder;
  const Value zero = builder.integer(S64, 0);
  const auto field = [&](size_t byte, int64_t position = 0) {
    return kernel::Access{team_.argument(static_cast<int>(kernel_.parameters.size())), zero,
                          static_cast<int64_t>(byte / sizeof(int64_t)) + position};
  };
  const int64_t fault = 1 + (std::ranges::find(analysis_.fallible, &op) - analysis_.fallible.begin());
  const Value earlier = builder.atomic(kernel::Atomic::CompareExchange, kernel::Ordering::Relaxed,
                                       field(offsetof(KernelFault, fault)), builder.integer(S64, fault), zero);
  builder.if_then(equal(earlier, 0), [&] {
    for (int axis = 0; axis < 3; ++axis)
      builder.store(field(offsetof(KernelFault, block), axis), convert(program_id_[axis], S64));
    builder.store(field(offsetof(KernelFault, parameter)), builder.integer(S64, 1 + parameter));
    builder.store(field(offsetof(KernelFault, offset)), offset);
  });
}

}  // namespace treadle::triton
