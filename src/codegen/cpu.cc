#include "codegen/cpu.h"

#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/TargetParser/Host.h>

#include "codegen/back_end.h"
#include "runtime/processor.h"
#include "support/error.h"
#include "support/spelling.h"

namespace treadle {
namespace {

std::unique_ptr<llvm::MCSubtargetInfo> describe(const Cpu& cpu) {
  const llvm::Triple triple(cpu.triple);
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      find_target(triple).createMCSubtargetInfo(triple, cpu.name, cpu.features));
}

Cpu with_machine(Cpu cpu) {
  const auto description = describe(cpu);
  const auto has = [&](const char* feature) { return description->checkFeatures(feature); };
  cpu.machine.has_mask_registers = has("+avx512f,+avx512vl,+avx512bw,+avx512dq");
  if (has("+avx2")) cpu.machine.vector_bytes = cpu.machine.has_mask_registers ? 64 : 32;
  cpu.machine.has_fma = has("+fma");
  cpu.machine.has_half_conversion = has("+f16c");
  cpu.needs = {llvm::Triple(cpu.triple).getArchName().str()};
  for (const auto& feature : description->getEnabledProcessorFeatures())
    if (is_known_extension(feature.Key)) cpu.needs.emplace_back(feature.Key);
  return cpu;
}

Cpu detect() {
  std::vector<std::string> features;
  for (const auto& feature : llvm::sys::getHostCPUFeatures())
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  std::ranges::sort(features);
  return with_machine(
      {llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str(), fmt::format("{}", fmt::join(features, ","))});
}

void check_change(llvm::StringRef change, const llvm::MCSubtargetInfo& base, bool is_host) {
  const llvm::StringRef name = change.ltrim("+-");
  const auto features = base.getAllProcessorFeatures();
  const auto& nearest =
      *std::ranges::min_element(features, {}, [&](const auto& known) { return name.edit_distance(known.Key); });
  if (name.empty()) throw InvalidInput("the target features have an empty entry");
  if (name != nearest.Key)
    throw InvalidInput("unknown target feature '{}'; the nearest is '{}'", name.str(), nearest.Key);
  if (change.size() != name.size() + 1)
    throw InvalidInput("the target feature '{}' must be written '+{}' or '-{}'", change.str(), name.str(), name.str());
  if (is_host && change.front() == '+' && !base.checkFeatures(change))
    throw InvalidInput("this processor lacks the target feature '{}'", name.str());
}

Cpu changed(const Cpu& base, std::string_view changes, bool is_host) {
  if (changes.empty()) return base;
  Cpu cpu = base;
  llvm::SmallVector<llvm::StringRef> entries;
  llvm::StringRef(changes).split(entries, ',');
  for (llvm::StringRef entry : entries) {
    check_change(entry.trim(), *describe(base), is_host);
    cpu.features += "," + entry.trim().str();
  }
  if (!describe(cpu)->checkFeatures("+64bit,+sse2"))
    throw InvalidInput("the target features '{}' remove part of x86-64 itself", changes);
  return with_machine(cpu);
}

}  // namespace

Cpu host_cpu(std::string_view changes) {
  static const Cpu host = detect();
  return changed(host, changes, /*is_host=*/true);
}

Cpu named_cpu(std::string_view name, std::string_view changes) {
  if (name == "native") return host_cpu(changes);
  if (name == "aarch64") {
    if (!changes.empty()) throw Unsupported("target features are for x86-64; leave them out for aarch64");
    return {
        "aarch64-unknown-linux-gnu", "generic", "+neon", {.has_fma = true, .has_half_conversion = true}, {"aarch64"}};
  }
  if (std::ranges::count(kCpuNames, name) == 0) {
    throw InvalidInput("unknown CPU '{}'; the nearest is '{}', and the names are {}", name, nearest(name, kCpuNames),
                       fmt::join(kCpuNames, ", "));
  }
  return changed(with_machine({"x86_64-pc-linux-gnu", std::string(name), "+64bit"}), changes, /*is_host=*/false);
}

}  // namespace treadle
