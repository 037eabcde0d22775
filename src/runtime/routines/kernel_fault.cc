#include <cstring>

#include "runtime/routines/routines.h"
#include "support/user_kernel.h"

namespace treadle {
namespace {

std::string_view line_of(std::string_view text, int64_t number) {
  for (; number > 1 && text.find('\n') != std::string_view::npos; --number) text.remove_prefix(text.find('\n') + 1);
  return text.substr(0, text.find('\n'));
}

}  // namespace

BoundCall bind_kernel_fault(const CallSite& site) {
  const auto *name = site.attribute<std::string>("name"), *faults = site.attribute<std::string>("faults");
  const auto* sizes = site.attribute<Tensor>("sizes");
  if (!name || !faults || !sizes || site.operands.size() != 1 || site.operands[0].bytes() != sizeof(KernelFault))
    throw InvalidInput(site.location, "custom call '{}' is for the compiler's own use", site.target);
  return [&site, name, faults, sizes, has_threads = site.integer("has_threads") != 0](
             std::span<void* const> operands, std::span<void* const> /*results*/, const CallContext& /*context*/) {
    KernelFault record;
    std::memcpy(&record, operands[0], sizeof record);
    if (record.fault == 0) return;
    std::string culprit = fmt::format("{} ({})", has_threads ? "block" : "program", fmt::join(record.block, ", "));
    if (has_threads) culprit = fmt::format("thread ({}) of {}", fmt::join(record.thread, ", "), culprit);
    std::string access;
    if (record.parameter > 0 && record.parameter <= sizes->type().size())
      access = fmt::format(": byte {} of argument {}, which has {} bytes", record.offset, record.parameter - 1,
                           sizes->integer(record.parameter - 1));
    throw RunFailed(site.location, "kernel @{}: {} {}{}", *name, culprit, line_of(*faults, record.fault), access);
  };
}

}  // namespace treadle
