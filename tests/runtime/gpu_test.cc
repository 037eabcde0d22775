// GPU programs, written by hand, on the mock drivers of tests/mock_drivers. Those abort on any misuse.
#include "runtime/gpu/gpu.h"

#include <dlfcn.h>
#include <elf.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <cstring>
#include <sstream>
#include <thread>

#include "mock_drivers/mock_gpus.h"
#include "runtime/launcher.h"
#include "runtime/program_codec.h"

#define MOCK_FUNCTION(name) reinterpret_cast<decltype(&(name))>(dlsym(library_, #name))

namespace treadle::gpu {
namespace {

using Kind = Command::Kind;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

struct Vendor {
  const char *target, *other_target, *library;
  std::string allocate, upload, download, within, launch, wait, load, unload, get_function, create_event;
};

const Vendor kVendors[] = {
    {"sm_90", "sm_100", "libcuda.so.1", "cuMemAlloc_v2", "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2",
     "cuMemcpyDtoDAsync_v2", "cuLaunchKernel", "cuStreamSynchronize", "cuModuleLoadDataEx", "cuModuleUnload",
     "cuModuleGetFunction", "cuEventCreate"},
    {"gfx942", "gfx950", "libamdhip64.so.7", "hipMalloc", "hipMemcpyHtoDAsync", "hipMemcpyDtoHAsync",
     "hipMemcpyDtoDAsync", "hipModuleLaunchKernel", "hipStreamSynchronize", "hipModuleLoadData", "hipModuleUnload",
     "hipModuleGetFunction", "hipEventCreateWithFlags"},
};

const TensorType kInt{ElementType::S32, {}};
enum KernelName : uint8_t { kAdd, kLess, kFault };
enum SlotName : uint8_t { kIn, kOut, kA, kB, kFlag, kThousand };

Operand number(int64_t value) { return {Operand::kNumber, value}; }
Command add(int to, int from, int64_t amount) {
  return {Kind::Kernel, kAdd, {{to}, {from}, number(1), number(amount)}};
}
Command less(int from, int64_t limit) { return {Kind::Kernel, kLess, {{kFlag}, {from}, number(limit)}}; }
Command copy(int to, int from) { return {.kind = Kind::Copy, .operands = {{to}, {from}}, .count = 4}; }
Command repeat(int64_t count, std::vector<Command> body) {
  return {.kind = Kind::Repeat, .count = count, .regions = {std::move(body)}};
}

Command swapping(Command loop, std::vector<std::pair<int, int>> copies_after) {
  loop.rotation = {{kA, kB}, {kB, kA}};
  loop.copies_after = std::move(copies_after);
  return loop;
}

Tensor tensor_of(int32_t value) { return Tensor::scalar_bits(ElementType::S32, value); }
int64_t run_on(const Executable& executable, int32_t value) {
  return run(executable, std::array{tensor_of(value)})[0].integer(0);
}

Buffer buffer_of(int32_t value) { return Buffer::copy_from_host(kInt, &value, {}); }

int32_t value_of(const Buffer& buffer) {
  int32_t value = 0;
  if (const std::exception_ptr failure = buffer.copy_to_host(&value, {}).wait()) std::rethrow_exception(failure);
  return value;
}

Buffer launch(const std::shared_ptr<Launcher>& launcher, Buffer& argument) {
  return std::move(launcher->launch(std::array{&argument}, {.on_this_thread = true}).results[0]);
}

class MockGpu : public testing::TestWithParam<Vendor> {
 protected:
  void SetUp() override {
    run_on(*load(program({add(kOut, kIn, 1)})), 0);
    calls();
    host_gpu_ = MOCK_FUNCTION(mock_current_gpu)();
  }

  void TearDown() override {
    EXPECT_EQ(count("modules"), 0);
    EXPECT_EQ(count("events"), 0);
    EXPECT_EQ(MOCK_FUNCTION(mock_current_gpu)(), host_gpu_);
    // This fits only if the pool can give everything back.
    const auto whole = Gpu::find(vendor.target).allocate(mock::kMemoryBytes);
    EXPECT_EQ(count("blocks"), 1);
  }

  std::string image() const {
    const std::string names = "add less fault";
    if (std::string_view(vendor.target).starts_with("sm_")) return ".target sm_90 " + names;
    Elf64_Ehdr header{.e_machine = EM_AMDGPU, .e_shoff = sizeof header + names.size()};
    std::memcpy(header.e_ident, ELFMAG, SELFMAG);
    return std::string(reinterpret_cast<const char*>(&header), sizeof header) + names;
  }

  // From an int32 to an int32.
  Program program(std::vector<Command> commands) const {
    return {.signature = {.name = "test", .arguments = {kInt}, .results = {kInt}, .temp_bytes = 48},
            .code = {vendor.target,
                     {{.name = "add", .parameters = 4}, {.name = "less", .parameters = 3}, {.name = "fault"}},
                     image()},
            .slots = {{{1, 0}, 4}, {{2, 0}, 4}, {{0, 0}, 4}, {{0, 16}, 4}, {{0, 32}, 1}, {{3, 0}, 4}},
            .commands = std::move(commands),
            .constants = {tensor_of(1000)}};
  }

  std::shared_ptr<Launcher> incrementer(bool donates) const {
    Program increment = program({add(kOut, kIn, 1)});
    if (donates) {
      increment.signature.donated = {true};
      increment.signature.result_in_argument = {0};
    }
    const auto launcher = std::make_shared<Launcher>(load(std::move(increment)));
    launcher->executable().device();
    return launcher;
  }

  // Since it was last asked, without those that only choose the GPU or allocate.
  std::vector<std::string> calls(bool with_allocations = false) const {
    std::istringstream log(MOCK_FUNCTION(mock_take_log)());
    std::vector<std::string> names;
    for (std::string name; log >> name;) {
      const bool is_noise = name.starts_with("cuCtx") || name.ends_with("etDevice") || name.starts_with("cuMemFree") ||
                            name == "hipFree" || (name == vendor.allocate && !with_allocations);
      if (!is_noise) names.push_back(name);
    }
    return names;
  }

  int count(const char* kind) const { return MOCK_FUNCTION(mock_count)(kind); }
  void fail(const std::string& function, int spared, int status) const {
    MOCK_FUNCTION(mock_fail)(function.c_str(), spared, status);
  }

  const Vendor& vendor = GetParam();
  void* library_ = dlopen(vendor.library, RTLD_NOW);
  int host_gpu_ = 0;
};

INSTANTIATE_TEST_SUITE_P(, MockGpu, testing::ValuesIn(kVendors), [](const auto& info) { return info.param.target; });

TEST_P(MockGpu, LoadsOnceAndThenOnlyCopiesAndLaunches) {
  const Vendor& v = vendor;
  auto executable = load(program({add(kA, kThousand, 5), add(kB, kA, 1), copy(kOut, kB)}));
  EXPECT_THAT(calls(), IsEmpty());
  executable->device();
  EXPECT_THAT(calls(), ElementsAre(v.load, v.get_function, v.get_function, v.get_function, v.upload, v.wait));
  run_on(*executable, 0);
  calls();
  EXPECT_EQ(run_on(*executable, 0), 1006);
  EXPECT_THAT(calls(/*with_allocations=*/true),
              ElementsAre(v.upload, v.wait, v.launch, v.launch, v.within, v.wait, v.download, v.wait));
  executable.reset();
  EXPECT_THAT(calls(), ElementsAre(v.unload));
}

TEST_P(MockGpu, LoopsSwapAddressesAndCopyBack) {
  for (const int trips : {0, 1, 2, 5, 301}) {
    const Command counted = swapping(repeat(trips, {add(kB, kA, 2)}), {{kA, kA}});
    EXPECT_EQ(run_on(*load(program({copy(kA, kIn), repeat(3, {counted}), copy(kOut, kA)})), 7), 7 + 6 * trips);
    const Command open{.kind = Kind::While, .operands = {{kFlag}}, .regions = {{less(kA, trips)}, {add(kB, kA, 1)}}};
    EXPECT_EQ(run_on(*load(program({copy(kA, kIn), swapping(open, {{kA, kOut}})})), 0), trips);
  }
}

TEST_P(MockGpu, CopiesAfterALoopActAtOnce) {
  const Command exchange = swapping(repeat(3, {}), {{kA, kA}, {kB, kB}});
  EXPECT_EQ(run_on(*load(program({copy(kA, kIn), copy(kB, kThousand), exchange, copy(kOut, kA)})), 7), 1000);
  EXPECT_EQ(run_on(*load(program({copy(kA, kIn), copy(kB, kThousand), exchange, copy(kOut, kB)})), 7), 7);
}

TEST_P(MockGpu, CaseTakesTheLastRegionForAnyOtherIndex) {
  const auto executable = load(program(
      {{.kind = Kind::Case, .operands = {{kIn}}, .regions = {{add(kOut, kThousand, 0)}, {add(kOut, kThousand, 1)}}}}));
  EXPECT_EQ(run_on(*executable, 0), 1000);
  for (const int index : {1, 2, -1}) EXPECT_EQ(run_on(*executable, index), 1001);
}

TEST_P(MockGpu, CallsRunOnTheHostWithAliasesInPlace) {
  register_call_handler("test.scale", [](const CallSite&) {
    return [](std::span<void* const> operands, std::span<void* const> results, const CallContext&) {
      if (*static_cast<int32_t*>(operands[1]) < 0) throw RunFailed("negative");
      *static_cast<int32_t*>(results[0]) *= *static_cast<int32_t*>(operands[1]);
    };
  });
  Program scaling = program({add(kA, kThousand, 1), {Kind::Call, 0, {{kA}, {kIn}, {kA}}}, add(kOut, kA, 1)});
  scaling.calls = {{.target = "test.scale", .operands = {kInt, kInt}, .results = {kInt}}};
  const auto executable = load_encoded(encode(*load(scaling)));
  EXPECT_THAT([&] { run_on(*executable, -1); }, ThrowsMessage<RunFailed>("negative"));
  EXPECT_EQ(run_on(*executable, 3), 3004);
}

TEST_P(MockGpu, ArraysCrossOnlyWhenRead) {
  const Vendor& v = vendor;
  const auto keeping = incrementer(false), donating = incrementer(true);
  calls();
  Buffer start = buffer_of(10);
  Buffer first = launch(keeping, start), second = launch(keeping, start);
  EXPECT_THAT(calls(), ElementsAre(v.upload, v.wait, v.launch, v.wait, v.launch, v.wait));
  const Buffer third = launch(donating, first), twin = duplicate(second);
  EXPECT_TRUE(first.is_erased());
  EXPECT_THAT(calls(), ElementsAre(v.launch, v.wait, v.within, v.wait));
  EXPECT_EQ(value_of(third), 12);
  EXPECT_THAT(calls(), ElementsAre(v.download, v.wait));
  EXPECT_EQ(value_of(twin), 11);
  EXPECT_EQ(value_of(launch(donating, start)), 11);
}

TEST_P(MockGpu, DonationSparesAViewAndDropsAStaleMirror) {
  const auto donating = incrementer(true);
  Buffer start = buffer_of(0), one = launch(donating, start);
  one.add_view();
  const auto* viewed = reinterpret_cast<const int32_t*>(one.data());
  EXPECT_EQ(value_of(launch(donating, one)), 2);
  EXPECT_EQ(*viewed, 1);
  one.drop_view();
  EXPECT_EQ(*reinterpret_cast<const int32_t*>(launch(donating, one).data()), 2);
}

TEST_P(MockGpu, ServesManyThreads) {
  constexpr int kThreads = 4, kSteps = 50;
  const auto keeping = std::make_shared<Launcher>(load(program({add(kOut, kIn, 1)}))), donating = incrementer(true);
  Buffer shared = buffer_of(0);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&] {
      std::optional<Buffer> own(launch(keeping, shared));
      for (int step = 1; step < kSteps; ++step) own.emplace(launch(step % 2 ? keeping : donating, *own));
      EXPECT_EQ(value_of(*own), kSteps);
    });
  }
  threads.clear();
  EXPECT_LE(count("streams"), kThreads);
  EXPECT_EQ(count("modules"), 2);
}

TEST_P(MockGpu, ReportsEachFailingCallAndRecovers) {
  const Vendor& v = vendor;
  const Program source = program({copy(kA, kIn), repeat(200, {add(kA, kA, 1)}), copy(kOut, kA)});
  run_on(*load(source), 0);
  const std::vector<std::string> all = calls();
  for (const std::string& function :
       {v.load, v.get_function, v.upload, v.download, v.within, v.launch, v.wait, v.create_event}) {
    const auto times = static_cast<int>(std::ranges::count(all, function));
    for (const int spared : {0, times / 2, times - 1}) {
      const auto executable = load(source);
      fail(function, spared, mock::kInvalidValue);
      EXPECT_THAT([&] { run_on(*executable, 0); }, ThrowsMessage<Error>(HasSubstr("failed in " + function)));
      EXPECT_EQ(run_on(*executable, 1), 201);
    }
  }
}

TEST_P(MockGpu, ReportsAKernelsFaultAndBadCode) {
  EXPECT_THAT([&] { run_on(*load(program({{Kind::Kernel, kFault}})), 0); },
              ThrowsMessage<Error>(testing::ContainsRegex("ILLEGAL_ADDRESS|IllegalAddress")));
  Program bad = program({});
  bad.code.kernels[1].name = "absent";
  EXPECT_THAT([&] { run_on(*load(bad), 0); }, ThrowsMessage<Error>(HasSubstr("absent")));
  bad.code.image = "rubbish";
  EXPECT_THAT([&] { run_on(*load(bad), 0); },
              ThrowsMessage<Error>(testing::ContainsRegex("no suitable .target|hipErrorInvalidImage")));
}

TEST_P(MockGpu, GivesDynamicSharedMemoryUpToTheGpusLimit) {
  Program sharing = program({add(kOut, kIn, 1)});
  sharing.code.kernels[kAdd].dynamic_shared_bytes = 60 << 10;
  EXPECT_EQ(run_on(*load(sharing), 1), 2);
  sharing.code.kernels[kAdd].dynamic_shared_bytes = 300 << 10;
  EXPECT_THROW(run_on(*load(sharing), 1), Error);
}

TEST_P(MockGpu, SaysWhenTheGpuIsWrongOrTooSmall) {
  Program unsuited = program({add(kOut, kIn, 1)});
  unsuited.signature.temp_bytes = 1 << 30;
  EXPECT_THAT([&] { run_on(*load(unsuited), 0); },
              ThrowsMessage<ResourceExhausted>(AllOf(HasSubstr("needs 1.0 GiB"), HasSubstr("on GPU 1 (Mock 1)"))));
  unsuited.signature.temp_bytes = 40 << 20;
  {
    const auto hog = Gpu::find(vendor.target).allocate(30 << 20);
    EXPECT_THAT([&] { run_on(*load(unsuited), 0); }, ThrowsMessage<ResourceExhausted>(HasSubstr("on GPU 1 (Mock 1)")));
  }
  EXPECT_EQ(run_on(*load(unsuited), 0), 1);
  unsuited.code.target = vendor.other_target;
  EXPECT_THAT([&] { run_on(*load(unsuited), 0); },
              ThrowsMessage<ResourceExhausted>(
                  AllOf(HasSubstr(vendor.other_target), HasSubstr(fmt::format("Mock 1 ({})", vendor.target)))));
}

TEST_P(MockGpu, AForkedChildGetsAMessageAndLeavesTheDriverAlone) {
  auto launcher = incrementer(false);
  Buffer start = buffer_of(0), result = launch(launcher, start);
  const pid_t child = fork();
  if (child == 0) {
    EXPECT_THAT([&] { launch(launcher, result); }, ThrowsMessage<ResourceExhausted>(HasSubstr("forked")));
    EXPECT_THAT([&] { value_of(result); }, ThrowsMessage<ResourceExhausted>(HasSubstr("forked")));
    result.erase();
    launcher.reset();
    _exit(HasFailure());
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(value_of(launch(launcher, result)), 2);
}

TEST_P(MockGpu, AnInterruptStopsALoop) {
  const auto endless = load(program({repeat(INT64_MAX, {add(kOut, kIn, 1)})}));
  const CallContext before;
  interrupt();
  EXPECT_THROW(run(*endless, std::array{tensor_of(0)}, before), Cancelled);
}

TEST_P(MockGpu, RefusesADamagedProgram) {
  const std::function<void(Program&)> damages[] = {
      [](Program& p) { p.slots[kA].start.offset = 46; },
      [](Program& p) { p.slots[kA].start.buffer = 4; },
      [](Program& p) { p.code.kernels[kAdd].threads = {64, 32, 1}; },
      [](Program& p) { p.commands[0].target = 3; },
      [](Program& p) { p.commands[0].blocks = {1, 1 << 16, 1}; },
      [](Program& p) { p.commands[0].operands.pop_back(); },
      [](Program& p) { p.commands[0].operands[0].slot = 6; },
      [](Program& p) { p.commands[0].kind = Kind::Call; },
      [](Program& p) { p.commands = {repeat(1, {copy(kFlag, kA)})}; },
      [](Program& p) { p.commands = {swapping(repeat(1, {}), {{kFlag, kA}})}; },
      [](Program& p) { p.commands = {{.kind = Kind::Case, .operands = {{kIn}}}}; },
  };
  for (const auto& damage : damages) {
    Program damaged = program({add(kOut, kIn, 1)});
    damage(damaged);
    EXPECT_THAT([&] { load(damaged); }, ThrowsMessage<InvalidInput>(HasSubstr("is damaged")));
  }
}

}  // namespace
}  // namespace treadle::gpu
