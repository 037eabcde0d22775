// tests/python/test_cuda.py checks what kernels compute.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <llvm/AsmParser/Parser.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/Bitcode/LLVMBitCodes.h>
#include <llvm/Bitstream/BitstreamWriter.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/SourceMgr.h>

#include <thread>

#include "codegen/codegen.h"
#include "codegen/cuda/prepare.h"
#include "codegen/gpu/gpu_code.h"
#include "kernel/foreign.h"
#include "random.h"
#include "runtime/gpu/simulator.h"

namespace treadle {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string to_bitcode(const char* text) {
  llvm::LLVMContext context;
  llvm::SMDiagnostic error;
  std::string bitcode;
  llvm::raw_string_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(*llvm::parseAssemblyString(text, error, context), stream);
  return bitcode;
}

UserKernel kernel_from(std::string_view source) {
  return {.kind = UserKernel::Kind::Cuda, .source = source, .name = "k", .parameters = {{ElementType::S32, {1}}}};
}

// Compiles a kernel that calls the library with `number`, and gives what it stores. Where it cannot run, gives nothing.
std::optional<int32_t> look_up(std::string_view library, std::string_view target, int number) {
  const std::string source = fmt::format(R"(
    declare i32 @look_up(i32)
    define ptx_kernel void @k(ptr %out) {{
      %value = call i32 @look_up(i32 {})
      store i32 %value, ptr %out
      ret void
    }})",
                                         number);
  const kernel::Gpu* gpu = kernel::find_gpu(target);
  const kernel::Machine machine = gpu ? kernel::Machine{.gpu = gpu} : host_cpu().machine;
  const std::array functions{
      kernel::foreign_function("k", cuda::prepare(kernel_from(source), {&library, 1}, machine).bitcode)};
  int32_t value = 0;
  if (!gpu) {
    NativeProgram program{.signature = {.results = {{ElementType::S32, {1}}}},
                          .code = generate_code(functions, host_cpu()),
                          .launches = {{Launch::Kind::Function, 0, {{1, 0}}, 1}}};
    return run(*load(std::move(program)), {})[0].integer(0);
  }
  const gpu::Code code = generate_gpu_code(functions, target);
  if (target == gpu->name) {
    EXPECT_THAT(code.image, HasSubstr(code.kernels[0].name));
    return std::nullopt;
  }
  gpu::make_simulator(code)->launch(0, {1, 1, 1}, std::array{gpu::Parameter{reinterpret_cast<uint64_t>(&value), 4}});
  return value;
}

// `make sanitize` sets 50 rounds, which makes 1,000 kernels.
TEST(DeviceLibraries, OneServesManyKernelsAndThreads) {
  constexpr int kThreads = 8, kKernelsPerRound = 20;
  constexpr std::string_view kTargets[] = {"cpu", "sim-sm_90", "sim-gfx942", "sm_90", "gfx942"};
  const std::string library = to_bitcode(R"(
    @table = internal constant [2 x i32] [i32 10000, i32 20000]
    declare void @missing()
    define void @unused() { call void @missing() ret void }
    define i32 @look_up(i32 %number) noinline {
      %parity = and i32 %number, 1
      %at = getelementptr i32, ptr @table, i32 %parity
      %entry = load i32, ptr %at
      %sum = add i32 %entry, %number
      ret i32 %sum
    })");
  const int64_t count = kKernelsPerRound * number_from_environment("TREADLE_TEST_ROUNDS", 2);
  std::array<std::jthread, kThreads> threads;
  for (int first = 0; first < kThreads; ++first) {
    threads[first] = std::jthread([&, first] {
      for (int number = first; number < count; number += kThreads) {
        const int expected = 10000 * (1 + number % 2) + number;
        EXPECT_EQ(look_up(library, kTargets[number % std::size(kTargets)], number).value_or(expected), expected);
      }
    });
  }
}

TEST(CudaKernels, BitcodeFromANewerLlvmIsNamedAsSuch) {
  llvm::SmallVector<char> bytes{'B', 'C', '\xc0', '\xde'};
  {
    llvm::BitstreamWriter writer(bytes);
    writer.EnterSubblock(llvm::bitc::IDENTIFICATION_BLOCK_ID, 5);
    writer.EmitRecord(llvm::bitc::IDENTIFICATION_CODE_STRING,
                      llvm::SmallVector<uint64_t>(llvm::StringRef("LLVM31.1.0").bytes()));
    writer.ExitBlock();
  }
  EXPECT_THAT([&] { cuda::prepare(kernel_from({bytes.data(), bytes.size()}), {}, {}); },
              ThrowsMessage<Error>(HasSubstr("kernel @k: its source is bitcode from LLVM 31")));
}

}  // namespace
}  // namespace treadle
