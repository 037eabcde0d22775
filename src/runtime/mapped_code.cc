#include "runtime/mapped_code.h"

#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <fstream>
#include <system_error>
#include <unordered_map>

namespace treadle {
namespace {

template <typename Function>
const void* address(Function* function) {
  return reinterpret_cast<const void*>(function);
}

// The calling convention passes a 16-bit float in the low bits of where it would pass a float.
template <ElementType To, typename From>
float narrow(From number) {
  return std::bit_cast<float>(static_cast<uint32_t>(encode_float(To, number)));
}

float widen_half(float half) {
  return static_cast<float>(decode_float(ElementType::F16, std::bit_cast<uint32_t>(half) & 0xffff));
}

const void* find_import(const std::string& name) {
  using Unary = double(double);
  static const std::unordered_map<std::string_view, const void*> imports = {
      {abi::kParallelFor, address(abi::parallel_for)},
      {abi::kContract, address(abi::contract)},
      {abi::kCall, address(abi::call)},
      {abi::kCopy, address(abi::copy)},
      {abi::kSweep, address(abi::sweep)},
      {"memcpy", address(memcpy)},
      {"memmove", address(memmove)},
      {"memset", address(memset)},
      // What LLVM calls where the instruction set has no single instruction.
      {"fma", address<double(double, double, double)>(fma)},
      {"fmaf", address(fmaf)},
      {"fmod", address<double(double, double)>(fmod)},
      {"fmodf", address(fmodf)},
      {"fmax", address<double(double, double)>(fmax)},
      {"fmaxf", address(fmaxf)},
      {"fmin", address<double(double, double)>(fmin)},
      {"fminf", address(fminf)},
      {"floor", address<Unary>(floor)},
      {"floorf", address(floorf)},
      {"ceil", address<Unary>(ceil)},
      {"ceilf", address(ceilf)},
      {"trunc", address<Unary>(trunc)},
      {"truncf", address(truncf)},
      {"round", address<Unary>(round)},
      {"roundf", address(roundf)},
      {"roundeven", address(roundeven)},
      {"roundevenf", address(roundevenf)},
      {"rint", address<Unary>(rint)},
      {"rintf", address(rintf)},
      {"nearbyint", address<Unary>(nearbyint)},
      {"nearbyintf", address(nearbyintf)},
      {"__extendhfsf2", address(widen_half)},
      {"__truncsfhf2", address(narrow<ElementType::F16, float>)},
      {"__truncdfhf2", address(narrow<ElementType::F16, double>)},
      {"__truncsfbf2", address(narrow<ElementType::BF16, float>)},
      {"__truncdfbf2", address(narrow<ElementType::BF16, double>)},
      // What it calls only for users' kernels.
      {"ldexp", address<double(double, int)>(ldexp)},
      {"ldexpf", address(ldexpf)},
      {"frexp", address<double(double, int*)>(frexp)},
      {"frexpf", address(frexpf)},
      {"__divti3", address(+[](__int128_t a, __int128_t b) { return a / b; })},
      {"__modti3", address(+[](__int128_t a, __int128_t b) { return a % b; })},
      {"__udivti3", address(+[](__uint128_t a, __uint128_t b) { return a / b; })},
      {"__umodti3", address(+[](__uint128_t a, __uint128_t b) { return a % b; })},
  };
  const auto found = imports.find(name);
  if (found == imports.end()) throw CompilerBug("generated code imports '{}', which the runtime lacks", name);
  return found->second;
}

void check_inside(const CodeImage& image, int64_t offset, int64_t size) {
  if (offset < 0 || offset > std::ssize(image.bytes) - size) {
    throw InvalidInput("offset {} lies outside a code image of {} bytes", offset, image.bytes.size());
  }
}

void append_to_perf_map(const CodeImage& image, const std::byte* base, const std::string& program_name) {
  const char* setting = std::getenv("TREADLE_PERF_MAP");
  if (!setting || std::string_view(setting) != "1") return;
  std::ofstream map(fmt::format("/tmp/perf-{}.map", getpid()), std::ios::app);
  for (const auto& [name, offset, size] : image.functions) {
    map << fmt::format("{:x} {:x} {}:{}\n", reinterpret_cast<uintptr_t>(base + offset), size, program_name, name);
  }
}

ResourceExhausted mapping_failed(size_t size) {
  return ResourceExhausted("cannot map {} bytes of generated code: {}", size, std::generic_category().message(errno));
}

}  // namespace

MappedCode::MappedCode(const CodeImage& image, const std::string& program_name) {
  for (const CodeImage::Symbol& function : image.functions) check_inside(image, function.offset, 1);
  const size_t size = image.bytes.size();
  if (size == 0) return;
  void* mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (mapping == MAP_FAILED) throw mapping_failed(size);
  auto* base = static_cast<std::byte*>(mapping);
  pages_.reset(base, [size](std::byte* pages) { munmap(pages, size); });

  std::memcpy(base, image.bytes.data(), size);
  for (const auto& [name, offset] : image.imports) {
    const void* routine = find_import(name);
    check_inside(image, offset, sizeof routine);
    std::memcpy(base + offset, static_cast<const void*>(&routine), sizeof routine);
  }
  if (mprotect(base, size, PROT_READ | PROT_EXEC) != 0) throw mapping_failed(size);
  __builtin___clear_cache(reinterpret_cast<char*>(base), reinterpret_cast<char*>(base + size));
  for (const CodeImage::Symbol& function : image.functions)
    functions_.push_back(reinterpret_cast<abi::Function>(base + function.offset));
  append_to_perf_map(image, base, program_name);
}

}  // namespace treadle
