#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <csignal>
#include <set>

#include "codegen/gpu_kernels.h"
#include "kernel/math/elementwise.h"

namespace treadle {
namespace {

using enum ElementType;
using kernel::Value;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

class OnGpu : public testing::TestWithParam<const char*> {
 protected:
  SimulatedKernel simulated(int threads, int parameters) { return {b.finish(threads, parameters), gpu}; }
  std::string assembly(int threads, int parameters) {
    return generate_gpu_assembly(std::array{b.finish(threads, parameters)}, gpu);
  }
  const char* by_vendor(const char* nvidia, const char* amd) const { return is_nvidia ? nvidia : amd; }

  // Each thread stores its number in shared memory, and then reads that of the thread opposite.
  void reverse_through_shared(int threads, bool has_barrier) {
    const Value tile = b.shared(4 * threads);
    b.store({tile, b.thread}, b.thread);
    if (has_barrier) b.barrier();
    b.store({b.parameter(0), b.thread}, b.load(S32, {tile, threads - 1 - b.thread}));
  }

  const kernel::Gpu& gpu = *kernel::find_gpu(GetParam());
  const bool is_nvidia = gpu.vendor == kernel::Gpu::Vendor::Nvidia;
  KernelBuilder b{gpu};
};

INSTANTIATE_TEST_SUITE_P(All, OnGpu, testing::Values("sm_90", "gfx942"), [](const auto& info) { return info.param; });

auto fails_with(const char* words) { return ThrowsMessage<RunFailed>(HasSubstr(words)); }

TEST_P(OnGpu, ComputesWithMasksTablesStacksAndSubnormals) {
  const Value at = b.block * 64 + b.thread, is_inside = at < 100, own = b.stack(8);
  b.store({own, at & 1}, b.load(F32, {b.parameter(0), at, 0, is_inside}));
  const Value factor = b.read(U64, {b.table(std::array<uint64_t, 2>{2, 3}), at & 1});
  b.store({b.parameter(1), at, 0, is_inside}, b.load(F32, {own, at & 1}) * convert(factor, F32));
  std::vector<float> x(100, 0x1p-140F), y(100);
  simulated(64, 2).launch(2, x, y);
  for (int i = 0; i < 100; ++i) EXPECT_EQ(y[i], (2 + i % 2) * 0x1p-140F);
}

TEST_P(OnGpu, ReducesByExchangesSharedMemoryAndAtomics) {
  const Value partials = b.shared(8 * 256 / gpu.warp), lane = b.thread % gpu.warp;
  const kernel::Local total = b.local(b.real(F64, 0));
  b.for_range(b.zero, b.zero + 3, 1, [&](Value round) {
    Value sum = b.read(F64, {b.parameter(0), (b.block * 3 + round) * 256 + b.thread});
    for (int step = 1; step < gpu.warp; step *= 2) sum = sum + b.exchange(sum, lane ^ step);
    b.if_then(equal(lane, 0), [&] { b.store({partials, b.thread / gpu.warp}, sum); });
    b.barrier();
    for (int warp = 0; warp < 256 / gpu.warp; ++warp) total.set(total.get() + b.load(F64, {partials, b.zero, warp}));
    b.barrier();
  });
  b.if_then(equal(b.thread, 77), [&] {
    b.atomic(kernel::Atomic::Add, kernel::Ordering::AcquireRelease, {b.parameter(1), b.zero}, total.get());
  });
  std::vector<double> x(40 * 3 * 256), sum(1);
  std::iota(x.begin(), x.end(), 1);
  const kernel::Function function = b.finish(256, 2);
  SimulatedKernel(function, gpu).launch(40, x, sum);
  EXPECT_EQ(sum[0], x.size() * (x.size() + 1) / 2);
  EXPECT_THAT(generate_gpu_assembly({&function, 1}, gpu), HasSubstr(by_vendor("add.f64", "global_atomic_add_f64")));
}

TEST_P(OnGpu, ExactlyOneThreadWinsACompareExchange) {
  const Value old = b.atomic(kernel::Atomic::CompareExchange, kernel::Ordering::Relaxed, {b.parameter(0), b.zero},
                             convert(b.block * 128 + b.thread + 1, F32), b.real(F32, 0));
  b.atomic(kernel::Atomic::Add, kernel::Ordering::Relaxed, {b.parameter(1), b.zero}, convert(equal(old, 0), S32));
  const SimulatedKernel race = simulated(128, 2);
  std::set<float> winners;
  for (int run = 0; run < 8; ++run) {
    std::vector<float> winner(1);
    std::vector<int32_t> wins(1);
    race.launch(5, winner, wins);
    EXPECT_EQ(wins[0], 1);
    winners.insert(winner[0]);
  }
  EXPECT_GT(winners.size(), 4) << "the order of threads and blocks should vary";
}

TEST_P(OnGpu, ABarrierOrdersSharedMemory) {
  reverse_through_shared(128, true);
  std::vector<int32_t> y(128);
  simulated(128, 1).launch(1, y);
  for (int i = 0; i < 128; ++i) EXPECT_EQ(y[i], 127 - i);
}

TEST_P(OnGpu, AMissingBarrierReadsRubbish) {
  reverse_through_shared(128, false);
  std::vector<int32_t> y(128);
  simulated(128, 1).launch(1, y);
  EXPECT_EQ(std::ranges::count(y, 0x7fff7fff), 64);
}

TEST_P(OnGpu, CatchesAGlobalAccessOutOfBounds) {
  b.store({b.parameter(0), b.block * 32 + b.thread}, b.thread);
  std::vector<int32_t> y(95);
  EXPECT_THAT([&] { simulated(32, 1).launch(3, y); },
              fails_with("'k0_a_test', block 2, thread 31: a store of 4 bytes is out of bounds, at byte 380 of "
                         "parameter 0, which has 380 bytes"));
}

TEST_P(OnGpu, CatchesAnAddressThatLeadsNowhere) {
  b.store({b.parameter(0), b.zero}, b.load(U64, {b.load(U64, {b.parameter(0), b.zero}), b.zero}));
  std::vector<uint64_t> y{64};
  EXPECT_THAT([&] { simulated(1, 1).launch(1, y); }, fails_with("out of bounds of every array"));
}

TEST_P(OnGpu, CatchesAnAccessToTheNextSharedArray) {
  const Value first = b.shared(128), second = b.shared(128);
  b.store({first, b.thread}, b.thread);
  b.store({b.parameter(0), b.thread}, b.load(S32, {second, b.thread - 1}));
  std::vector<int32_t> y(32);
  EXPECT_THAT([&] { simulated(32, 1).launch(1, y); }, fails_with("at byte -4 of a shared array"));
}

TEST_P(OnGpu, CatchesAMisalignedVector) {
  b.store({b.parameter(0), b.zero}, b.load(S32, {b.shared(64), b.thread}, 4));
  std::vector<int32_t> y(4);
  EXPECT_THAT([&] { simulated(2, 1).launch(1, y); }, fails_with("thread 1: a load of 16 bytes is not aligned to 16"));
}

TEST_P(OnGpu, CatchesABarrierThatSomeThreadsSkip) {
  b.if_then(b.thread < 64, [&] { b.barrier(); });
  std::vector<int32_t> y(1);
  EXPECT_THAT([&] { simulated(128, 1).launch(1, y); }, fails_with("waits at a barrier, but thread 64 has finished"));
}

TEST_P(OnGpu, CatchesThreadsAtDifferentBarriers) {
  b.if_then(b.thread < 64, [&] { b.barrier(); });
  b.if_then(b.thread >= 64, [&] { b.barrier(); });
  std::vector<int32_t> y(1);
  EXPECT_THAT([&] { simulated(128, 1).launch(1, y); }, fails_with("thread 64 waits at another barrier"));
}

TEST_P(OnGpu, CatchesAnExchangeThatSomeLanesSkip) {
  b.if_then(b.thread < 5, [&] { b.store({b.parameter(0), b.thread}, b.exchange(b.thread, b.zero)); });
  std::vector<int32_t> y(5);
  EXPECT_THAT([&] { simulated(64, 1).launch(1, y); }, fails_with("lane 5 of its warp has finished"));
}

TEST_P(OnGpu, NeighbouringScalarsBecomeWideAccesses) {
  const kernel::Local first = b.local((b.block * 128 + b.thread) * 4);
  b.loop([&] {
    const Value at = first.get();
    for (int i = 0; i < 4; ++i) {
      const Value x = b.read(F32, {b.parameter(0), at + i});
      b.store({b.parameter(1), at, i}, x * x + b.load(F32, {b.parameter(1), at, i}));
    }
    first.set(at + 4096);
    b.break_if(convert(at, S64) > b.parameter(2, S64));
  });
  const std::string text = assembly(128, 3);
  EXPECT_THAT(text, HasSubstr(by_vendor("ld.global.nc.v4", "global_load_dwordx4")));
  EXPECT_THAT(text, HasSubstr(by_vendor("st.global.v4", "global_store_dwordx4")));
  EXPECT_THAT(text, Not(HasSubstr(by_vendor("ld.global.b32", "global_load_dword "))));
  EXPECT_THAT(text, Not(HasSubstr(by_vendor("fma.", "v_fma"))));
  EXPECT_THAT(text, HasSubstr(by_vendor(".reqntid 128", ".max_flat_workgroup_size: 128")));
}

TEST_P(OnGpu, KernelsWithOneNameShareAnImage) {
  reverse_through_shared(64, true);
  const gpu::Code code = generate_gpu_code(std::vector(3, b.finish(64, 1)), gpu.name);
  EXPECT_THAT(code.image, testing::StartsWith(by_vendor("//", "\177ELF")));
  EXPECT_EQ(code.image.find(".version "), code.image.rfind(".version "));
  for (const gpu::Kernel& kernel : code.kernels) {
    EXPECT_THAT(code.image, HasSubstr(kernel.name + by_vendor("(", ".kd")));
    EXPECT_EQ(kernel.shared_bytes, 256);
  }
  EXPECT_NE(code.kernels[0].name, code.kernels[1].name);
}

TEST_P(OnGpu, CompilingLeavesSignalHandlersAlone) {
  generate_gpu_code(std::array{b.finish(1, 0)}, gpu.name);
  struct sigaction action{};
  sigaction(SIGTERM, nullptr, &action);
  EXPECT_EQ(action.sa_handler, SIG_DFL);
}

// Where a lane's element goes in a matrix, as a sum of strides over the digits of the lane and the element. The figures
// are in the manner of CuTe's MMA_Traits, with matrices in column-major order, and so unlike the simulator's.
struct Digit {
  int size, stride;
};
struct Fragment {
  std::vector<Digit> of_lane, of_element;

  int size() const {
    return std::accumulate(of_element.begin(), of_element.end(), 1, [](int all, Digit d) { return all * d.size; });
  }
  int position(int lane, int element) const {
    int sum = 0;
    for (const auto [size, stride] : of_lane) sum += lane % size * stride, lane /= size;
    for (const auto [size, stride] : of_element) sum += element % size * stride, element /= size;
    return sum;
  }
};

// Those of a (16 by depth), b (columns by depth) and c (16 by columns).
std::array<Fragment, 3> fragments(bool is_nvidia, int per_word) {
  if (!is_nvidia) {
    const Fragment operand{{{16, 1}, {4, 32 * per_word}}, {{2 * per_word, 16}}};
    return {operand, operand, {{{16, 16}, {4, 4}}, {{4, 1}}}};
  }
  return {Fragment{{{4, 16 * per_word}, {8, 1}}, {{per_word, 16}, {2, 8}, {2, 64 * per_word}}},
          Fragment{{{4, 8 * per_word}, {8, 1}}, {{per_word, 8}, {2, 32 * per_word}}},
          Fragment{{{4, 32}, {8, 1}}, {{2, 16}, {2, 8}}}};
}

void check_matrix_instruction(const kernel::Gpu& gpu, ElementType a_type, ElementType b_type, const char* mnemonic) {
  SCOPED_TRACE(mnemonic);
  const bool is_nvidia = gpu.vendor == kernel::Gpu::Vendor::Nvidia;
  const int per_word = 32 / bit_width(a_type), columns = is_nvidia ? 8 : 16;
  const auto [of_a, of_b, of_c] = fragments(is_nvidia, per_word);
  const auto number = [](int position, int salt) { return (position * position + salt * position) % 13 - 6; };
  const auto registers = [&](const Fragment& fragment, ElementType type, int salt) {
    std::vector<uint32_t> words(gpu.warp * fragment.size() * bit_width(type) / 32);
    for (int i = 0; i < gpu.warp * fragment.size(); ++i) {
      const int position = fragment.position(i / fragment.size(), i % fragment.size());
      words[i * bit_width(type) / 32] |= encode_float(type, number(position, salt)) << i * bit_width(type) % 32;
    }
    return words;
  };

  KernelBuilder b(gpu);
  const auto load = [&](ElementType type, int parameter, int words) {
    return b.load(type, {b.parameter(parameter), b.thread * words}, words);
  };
  b.store({b.parameter(2), b.thread * 4},
          b.matrix(a_type, b_type, load(U32, 0, is_nvidia ? 4 : 2), load(U32, 1, 2), load(F32, 2, 4)));
  const kernel::Function function = b.finish(gpu.warp, 3);
  auto x = registers(of_a, a_type, 1), y = registers(of_b, b_type, 2), z = registers(of_c, F32, 3);
  SimulatedKernel(function, gpu).launch(1, x, y, z);
  for (int i = 0; i < std::ssize(z); ++i) {
    const int position = of_c.position(i / 4, i % 4);
    int sum = number(position, 3);
    for (int k = 0; k < 8 * per_word; ++k)
      sum += number(position % 16 + 16 * k, 1) * number(position / 16 + columns * k, 2);
    ASSERT_EQ(std::bit_cast<float>(z[i]), sum) << "register " << i;
  }
  EXPECT_THAT(generate_gpu_assembly({&function, 1}, gpu), HasSubstr(mnemonic));
}

TEST_P(OnGpu, MultipliesMatrices) {
  check_matrix_instruction(gpu, F16, F16, by_vendor("m16n8k16.row.col.f32.f16.f16.f32", "v_mfma_f32_16x16x16_f16"));
  check_matrix_instruction(gpu, BF16, BF16, by_vendor("k16.row.col.f32.bf16.bf16.f32", "v_mfma_f32_16x16x16_bf16"));
  check_matrix_instruction(gpu, gpu.fp8[0], gpu.fp8[0], by_vendor("k32.row.col.f32.e4m3.e4m3", "16x16x32_fp8_fp8"));
  check_matrix_instruction(gpu, gpu.fp8[0], gpu.fp8[1], by_vendor("k32.row.col.f32.e4m3.e5m2", "16x16x32_fp8_bf8"));
  check_matrix_instruction(gpu, gpu.fp8[1], gpu.fp8[0], by_vendor("k32.row.col.f32.e5m2.e4m3", "16x16x32_bf8_fp8"));
}

// Converts each of `inputs` on the simulator, and gives the assembly.
std::string check_conversion(const kernel::Gpu& gpu, ElementType from, ElementType to, std::vector<uint32_t> inputs) {
  KernelBuilder b(gpu);
  const auto word = [](ElementType type) { return integer_type(bit_width(type), false); };
  const Value at = b.block * 256 + b.thread;
  const Value x = bitcast(convert(b.read(U32, {b.parameter(0), at}), word(from)), kernel::register_type(from));
  const Value y = kernel::emit_elementwise(ScalarOp::Convert, from, to, {x}, false);
  b.store({b.parameter(1), at}, convert(bitcast(y, word(to)), U32));
  const kernel::Function function = b.finish(256, 2);
  std::vector<uint32_t> outputs(inputs.size());
  SimulatedKernel(function, gpu).launch(std::ssize(inputs) / 256, inputs, outputs);
  int wrong = 0;
  for (size_t i = 0; i < inputs.size() && wrong < 5; ++i) {
    const uint64_t expected = encode_float(to, decode_float(from, inputs[i]));
    if (outputs[i] == expected || (std::isnan(decode_float(to, expected)) && std::isnan(decode_float(to, outputs[i]))))
      continue;
    ++wrong;
    ADD_FAILURE() << fmt::format("{} {:#x} becomes {} {:#x}, not {:#x}", from, inputs[i], to, outputs[i], expected);
  }
  return generate_gpu_assembly({&function, 1}, gpu);
}

// The upper half of an F32 holds every bit that these types keep. The lower ones make each kind of tie and near miss.
std::vector<uint32_t> every_upper_half() {
  std::vector<uint32_t> all;
  for (uint32_t upper = 0; upper <= 0xffff; ++upper)
    for (const uint32_t lower : {0, 1, 0x7fff, 0x8000, 0x8001, 0xffff}) all.push_back(upper << 16 | lower);
  return all;
}

TEST(NativeConversions, KeepTheMeaningOfStableHlo) {
  std::vector<uint32_t> bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  const std::vector<uint32_t> floats = every_upper_half();
  for (const kernel::Gpu& gpu : kernel::kGpus) {
    SCOPED_TRACE(gpu.name);
    const bool is_nvidia = gpu.vendor == kernel::Gpu::Vendor::Nvidia;
    for (const ElementType type : gpu.fp8) {
      EXPECT_THAT(check_conversion(gpu, type, F32, bytes), testing::ContainsRegex("cvt.rn.f16x2.e|v_cvt_f32_(fp|bf)8"));
      EXPECT_THAT(check_conversion(gpu, F32, type, floats), HasSubstr(is_nvidia ? "cvt.rn.satfinite" : "v_cvt_pk_"));
    }
    const std::string text = check_conversion(gpu, F32, BF16, floats);
    if (gpu.name != "gfx942") EXPECT_THAT(text, HasSubstr(is_nvidia ? "cvt.rn.bf16" : "v_cvt_pk_bf16_f32"));
  }
}

}  // namespace
}  // namespace treadle
