#include "support/user_kernel.h"

#include <algorithm>

namespace treadle {
namespace {

// CUDA's limits, which hold on every target so that a program that runs on one runs on all.
constexpr std::array<int64_t, 3> kLargestGrid{INT32_MAX, 65535, 65535}, kLargestBlock{1024, 1024, 64};
constexpr int64_t kMostThreads = 1024;

// Those that the attribute leaves out stay as they are.
void read_integers(const UserKernel& kernel, const CallAttributes& attributes, std::string_view name,
                   std::span<int64_t> integers) {
  if (std::ranges::count(attributes, name, &CallAttribute::name) == 0) return;
  const auto* given = find_attribute<Tensor>(attributes, name);
  if (!given || !is(given->type().element, kInteger) || given->type().size() > std::ssize(integers))
    kernel.fail(ErrorKind::InvalidInput, fmt::format("its {} must be at most {} integers", name, integers.size()));
  for (int64_t i = 0; i < given->type().size(); ++i) integers[i] = given->integer(i);
}

void check_launch(const UserKernel& kernel) {
  const auto check = [&](std::string_view name, std::span<const int64_t> sizes, int64_t least,
                         std::span<const int64_t> most) {
    for (size_t i = 0; i < sizes.size(); ++i)
      if (sizes[i] < least || sizes[i] > most[i])
        kernel.fail(ErrorKind::InvalidInput, fmt::format("its {} is ({}), but the size along {} must be from {} to {}",
                                                         name, fmt::join(sizes, ", "), "xyz"[i], least, most[i]));
  };
  check("grid", kernel.grid, 0, kLargestGrid);
  check("block", kernel.block, 1, kLargestBlock);
  if (product(kernel.block) > kMostThreads)
    kernel.fail(ErrorKind::InvalidInput,
                fmt::format("its block has {} threads; the limit is {}", product(kernel.block), kMostThreads));
  if (kernel.shared_bytes < 0)
    kernel.fail(ErrorKind::InvalidInput, fmt::format("it asks for {} bytes of shared memory", kernel.shared_bytes));
}

}  // namespace

std::optional<UserKernel::Kind> UserKernel::kind_of(std::string_view target) {
  const auto* found = std::ranges::find(kTargets, target);
  if (found == kTargets.end()) return std::nullopt;
  return static_cast<Kind>(found - kTargets.begin());
}

UserKernel UserKernel::read(Kind kind, const CallAttributes& attributes, std::vector<TensorType> operands,
                            std::span<const TensorType> results, std::span<const int64_t> result_aliases,
                            Location location) {
  const auto *source = find_attribute<std::string>(attributes, "source"),
             *name = find_attribute<std::string>(attributes, "name");
  if (!source || !name)
    throw InvalidInput(location, "a call of {} needs the strings 'source' and 'name'",
                       kTargets[static_cast<int>(kind)]);
  UserKernel kernel{.kind = kind, .source = *source, .name = *name, .location = std::move(location)};
  read_integers(kernel, attributes, "grid", kernel.grid);
  read_integers(kernel, attributes, "block", kernel.block);
  read_integers(kernel, attributes, "shared_bytes", {&kernel.shared_bytes, 1});
  check_launch(kernel);
  if (const auto* scalars = find_attribute<CallAttributes>(attributes, "scalars")) kernel.scalars = *scalars;

  kernel.checks_bounds = find_attribute<Tensor>(attributes, "checks_bounds") != nullptr;
  kernel.has_fault_record = find_attribute<Tensor>(attributes, "has_fault_record") != nullptr;
  kernel.has_workspace = find_attribute<Tensor>(attributes, "has_workspace") != nullptr;
  kernel.parameters = std::move(operands);
  if (kernel.has_fault_record) kernel.parameters.pop_back();
  for (size_t i = 0; i < results.size(); ++i)
    if (result_aliases[i] < 0) kernel.parameters.push_back(results[i]);
  if (kernel.has_workspace) kernel.parameters.pop_back();
  return kernel;
}

void UserKernel::fail(ErrorKind error, std::string_view cause) const {
  throw Error(error, location, fmt::format("kernel @{}: {}", name, cause));
}

}  // namespace treadle
