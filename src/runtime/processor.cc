#include "runtime/processor.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "support/error.h"

namespace treadle {
namespace {

// Each extension that matters, and whether it can be used here.
using Extensions = std::unordered_map<std::string_view, bool>;

#ifdef __x86_64__
constexpr std::string_view kArchitecture = "x86_64";

Extensions detect() {
  struct Leaf {
    Leaf(unsigned leaf, unsigned subleaf) { __get_cpuid_count(leaf, subleaf, &a, &b, &c, &d); }
    unsigned a = 0, b = 0, c = 0, d = 0;
  };
  const Leaf basic(1, 0), later(7, 0), latest(7, 1), amd(0x80000001, 0);
  Extensions extensions;
  const auto add = [&](unsigned bits, std::initializer_list<std::pair<const char*, unsigned>> names) {
    for (const auto& [name, bit] : names) extensions[name] = (bits & bit) != 0;
  };
  add(basic.c, {{"sse3", bit_SSE3},
                {"ssse3", bit_SSSE3},
                {"sse4.1", bit_SSE41},
                {"sse4.2", bit_SSE42},
                {"popcnt", bit_POPCNT},
                {"movbe", bit_MOVBE},
                {"fma", bit_FMA},
                {"f16c", bit_F16C}});
  add(later.b, {{"bmi", bit_BMI},
                {"bmi2", bit_BMI2},
                {"avx2", bit_AVX2},
                {"avx512dq", bit_AVX512DQ},
                {"avx512cd", bit_AVX512CD},
                {"avx512bw", bit_AVX512BW},
                {"avx512vl", bit_AVX512VL},
                {"avx512ifma", bit_AVX512IFMA}});
  add(later.c, {{"gfni", bit_GFNI},
                {"avx512vbmi", bit_AVX512VBMI},
                {"avx512vbmi2", bit_AVX512VBMI2},
                {"avx512vnni", bit_AVX512VNNI},
                {"avx512bitalg", bit_AVX512BITALG},
                {"avx512vpopcntdq", bit_AVX512VPOPCNTDQ}});
  add(later.d, {{"avx512fp16", bit_AVX512FP16}});
  add(latest.a, {{"avxvnni", bit_AVXVNNI}, {"avx512bf16", bit_AVX512BF16}, {"avxifma", bit_AVXIFMA}});
  add(latest.d, {{"avxvnniint8", bit_AVXVNNIINT8},
                 {"avxvnniint16", bit_AVXVNNIINT16},
                 {"avxneconvert", bit_AVXNECONVERT},
                 {"avx10.1", bit_AVX10},
                 {"egpr", bit_APXF}});
  add(amd.c, {{"lzcnt", bit_LZCNT}, {"sse4a", bit_SSE4a}, {"xop", bit_XOP}, {"fma4", bit_FMA4}, {"tbm", bit_TBM}});
  // These also ask whether the system saves the registers.
  extensions["avx"] = __builtin_cpu_supports("avx");
  extensions["avx512f"] = __builtin_cpu_supports("avx512f");
  return extensions;
}
#else
constexpr std::string_view kArchitecture = "aarch64";

Extensions detect() { return {}; }
#endif

const Extensions& extensions() {
  static const auto* const known = new Extensions(detect());
  return *known;
}

}  // namespace

bool is_known_extension(std::string_view name) { return extensions().contains(name); }

std::vector<std::string> processor_lacks(std::span<const std::string> needs) {
  if (needs.empty()) return {};
  if (needs[0] != kArchitecture) return {needs[0]};
  std::vector<std::string> lacking;
  for (const std::string& name : needs.subspan(1))
    if (!is_known_extension(name) || !extensions().at(name)) lacking.push_back(name);
  return lacking;
}

void require_processor(std::span<const std::string> needs) {
  if (const std::vector<std::string> lacking = processor_lacks(needs); !lacking.empty()) {
    throw ResourceExhausted(
        "this code needs a processor with {}; compile it here, or with --cpu and a name that `treadle targets` lists "
        "as running here",
        fmt::join(lacking, ", "));
  }
}

}  // namespace treadle
