#include "lower/kernels.h"

#include "kernel/outlining.h"
#include "plan/costs.h"
#include "support/hash.h"

namespace treadle {

int CodeTable::add(kernel::Function function) {
  if (function.threads > 0) return share(std::move(function));
  return share(outline_parts(std::move(function), [&](kernel::Function part) { return share(std::move(part)); }));
}

int CodeTable::share(kernel::Function function) {
  uint64_t hash = 0;
  for (const kernel::Instruction& instruction : function.instructions) hash = hash_combine(hash, hash_of(instruction));
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    kernel::Function& known = functions_[entry->second];
    if (known.instructions != function.instructions || known.body != function.body ||
        known.threads != function.threads || known.parameters != function.parameters)
      continue;
    known.runs_once = false;
    return entry->second;
  }
  const int position = static_cast<int>(functions_.size());
  function.name += fmt::format("_{}", position);
  functions_.push_back(std::move(function));
  by_hash_.emplace(hash, position);
  return position;
}

kernel::Value parameter(kernel::Builder& builder, int64_t position) {
  return builder.read(kernel::kAddress,
                      {builder.argument(kernel::Argument::Buffers), builder.integer(ElementType::S64, 0), position});
}

Place bind_parameter(kernel::Builder& builder, std::vector<Binding>& bindings, Value value, int64_t near) {
  const int64_t position = std::ranges::find(bindings, value, &Binding::value) - bindings.begin();
  if (position == std::ssize(bindings)) bindings.push_back({value, near});
  return {parameter(builder, position), bindings[position].origin};
}

int64_t choose_grain(const Kernel& kernel, int64_t multiple) {
  const double units = std::ceil(static_cast<double>(kernel.count) * costs::kLeastParallelWork / 4 / kernel.work);
  return round_up(std::max<int64_t>(static_cast<int64_t>(units), 1), multiple);
}

kernel::Value Caller::pack(const kernel::Values& addresses) {
  if (!array_ || addresses.size() > capacity_) {
    capacity_ = std::max<size_t>(2 * addresses.size(), 16);
    array_ = builder_.stack(static_cast<int64_t>(capacity_ * sizeof(void*)));
  }
  for (int64_t i = 0; i < std::ssize(addresses); ++i)
    builder_.store({array_, builder_.integer(ElementType::S64, 0), i}, addresses[i]);
  return array_;
}

kernel::Value Caller::pack(const Kernel& kernel, const AddressOf& address_of) {
  kernel::Values addresses;
  for (const auto& [value, origin] : kernel.bindings)
    addresses.push_back(address_of(value) + origin * byte_width(value.element()));
  return pack(addresses);
}

void Caller::call(int function, kernel::Value buffers, kernel::Value begin, kernel::Value end) {
  builder_.call(function, {builder_.argument(kernel::Argument::Run), buffers, begin, end,
                           builder_.argument(kernel::Argument::Scratch)});
}

void Caller::call(kernel::Routine routine, int64_t index, const kernel::Values& addresses) {
  builder_.call(routine,
                {builder_.argument(kernel::Argument::Run), builder_.integer(ElementType::S64, index), pack(addresses)});
}

void Caller::launch(const Kernel& kernel, const AddressOf& address_of) {
  const auto number = [&](int64_t value) { return builder_.integer(ElementType::S64, value); };
  const kernel::Value buffers = pack(kernel, address_of);
  if (kernel.grain == 0) return call(kernel.function, buffers, number(0), number(kernel.count));
  builder_.call(kernel::Routine::ParallelFor,
                {builder_.argument(kernel::Argument::Run), builder_.function_address(kernel.function), buffers,
                 number(kernel.count), number(kernel.grain)});
}

}  // namespace treadle
