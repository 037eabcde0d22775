// The thread pool, memory, events, the launcher and the loader.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <latch>
#include <thread>

#include "runtime/abi.h"
#include "runtime/float_mode.h"
#include "runtime/launcher.h"
#include "runtime/machine.h"
#include "runtime/memory.h"
#include "runtime/strided_copy.h"
#include "runtime/thread_pool.h"

namespace treadle {
namespace {

using enum ElementType;
using testing::Each;
using testing::ElementsAre;

bool covers_once(int64_t count, int64_t grain) {
  std::vector<int> visits(count);
  std::atomic<bool> on_grain = true;
  parallel_for(count, grain, [&](int64_t begin, int64_t end) {
    if (begin % grain != 0 || (end % grain != 0 && end != count)) on_grain = false;
    for (int64_t i = begin; i < end; ++i) ++visits[i];
  });
  return on_grain && std::ranges::count(visits, 1) == count;
}

// Runs `body` once on each of the pool's threads.
void on_every_thread(const std::function<void()>& body) {
  std::latch arrived(thread_count());
  parallel_for(thread_count(), 1, [&](int64_t, int64_t) {
    arrived.arrive_and_wait();
    body();
  });
}

bool flushes_subnormals() {
  volatile float tiny = 1e-38F;
  return tiny / 16 == 0;
}

TEST(ThreadPool, CoversTheRangeOnceForConcurrentAndNestedCallers) {
  set_thread_count(4);
  std::atomic<int> failures = 0;
  {
    std::array<std::jthread, 3> callers;
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int count = 0; count < 400; ++count) failures += !covers_once(count, 1 + count % 7);
        parallel_for(8, 1, [&](int64_t, int64_t) { failures += !covers_once(100, 3); });
      });
    }
  }
  EXPECT_EQ(failures, 0);
}

TEST(ThreadPool, PassesOnExceptionsAndTheFloatMode) {
  set_thread_count(3);
  EXPECT_THROW(on_every_thread([] { throw RunFailed("no"); }), RunFailed);
  for (const bool flush : {true, false}) {
    const FloatModeScope mode(FloatMode::standard(flush));
    on_every_thread([&] { EXPECT_EQ(flushes_subnormals(), flush); });
  }
}

TEST(ThreadPool, WorksInAForkedChild) {
#if __has_feature(thread_sanitizer)
  GTEST_SKIP() << "ThreadSanitizer allows no threads after a fork";
#endif
  set_thread_count(3);
  on_every_thread([] {});
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    on_every_thread([] {});
    _exit(covers_once(1000, 1) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Machine, ReadsTheTightestCgroupLimits) {
  const std::filesystem::path root = testing::TempDir() + fmt::format("cgroup-{}", getpid());
  const auto write = [&](const std::string& file, const std::string& text) {
    create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  };
  write("v2", "0::/a/b\n");
  write("a/b/cpu.max", "max 100000\n");
  write("a/cpu.max", "250000 100000\n");
  write("a/b/memory.max", "4096\n");
  write("v1", "3:cpu,cpuacct:/job\n2:pids:/\n");
  write("cpu,cpuacct/job/cpu.cfs_quota_us", "200000\n");
  write("cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  write("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_THAT(read_cgroup_limits(root / "v2", root), testing::FieldsAre(3, 4096));
  EXPECT_THAT(read_cgroup_limits(root / "v1", root), testing::FieldsAre(2, INT64_MAX));
  remove_all(root);
}

TEST(Memory, ReusesFreedBlocksWithinABound) {
  for (const int64_t bytes : {0, 100, 70'000, 5'000'000}) {
    Block block = allocate(bytes);
    std::fill_n(block.get(), bytes, std::byte{1});
    EXPECT_EQ(reinterpret_cast<uintptr_t>(block.get()) % Tensor::kAlignment, 0);
    const std::byte* first = block.get();
    block.reset();
    EXPECT_EQ(allocate(bytes).get(), first);
  }
  for (int64_t megabytes = 1; megabytes < 64; ++megabytes) allocate(megabytes << 20);
  const MemoryStatistics now = memory_statistics();
  EXPECT_LE(now.bytes_in_use + now.bytes_cached, now.peak_bytes_in_use + (32 << 20));
  release_cached_memory();
  EXPECT_EQ(memory_statistics().bytes_cached, 0);
  EXPECT_THROW(allocate(INT64_MAX), ResourceExhausted);
}

TEST(StridedCopy, FollowsNegativeAndZeroStrides) {
  const int16_t from[] = {0, 1, 2, 3, 4, 5};
  std::array<int16_t, 12> to;
  strided_copy(to.data(), from + 2, Dims{3, 2, 2}, Dims{-2, 0, 6}, 2);
  EXPECT_THAT(to, ElementsAre(2, 5, 2, 5, 1, 4, 1, 4, 0, 3, 0, 3));
}

TEST(Event, CallsBackOnceWhoeverWinsTheRace) {
  std::atomic<int> calls = 0;
  for (int round = 0; round < 200; ++round) {
    auto* handle = new Event(Event::pending());
    const std::jthread finisher([event = *handle] { event.finish(); });
    Event(*handle).on_ready([&calls, handle](const std::exception_ptr&) {
      delete handle;
      ++calls;
    });
  }
  EXPECT_EQ(calls, 200);
}

// Adds one to an s32, after `gate`.
struct Increment : Executable {
  Increment(bool donates, double seconds, Event gate) : gate(std::move(gate)) {
    types = {"increment", {{S32, {}}}, {{S32, {}}}, {donates}, {donates ? std::optional(0) : std::nullopt}};
    types.estimated_seconds = seconds;
  }

  const Signature& signature() const override { return types; }
  void run(std::span<void* const> arguments, std::span<void* const> results, const CallContext&) const override {
    if (const std::exception_ptr failure = gate.wait()) std::rethrow_exception(failure);
    *static_cast<int32_t*>(results[0]) = *static_cast<int32_t*>(arguments[0]) + 1;
  }

  Signature types;
  Event gate;
};

constexpr double kShort = 0, kLong = 10;

Buffer increment(Buffer& argument, bool donates, double seconds, const Event& gate = {}) {
  const auto launcher = std::make_shared<Launcher>(std::make_unique<Increment>(donates, seconds, gate));
  return std::move(launcher->launch(std::array{&argument}, {}).results[0]);
}

Buffer buffer_of(int32_t value) { return Buffer::copy_from_host({S32, {}}, &value, {}); }

int32_t value_of(const Buffer& buffer) {
  int32_t value = 0;
  if (const std::exception_ptr failure = buffer.copy_to_host(&value, {}).wait()) std::rethrow_exception(failure);
  return value;
}

TEST(Launcher, DonatesInPlaceAfterQueuedReaders) {
  Buffer x = buffer_of(1);
  const std::byte* memory = x.data();
  const Event gate = Event::pending();
  Buffer reader = increment(x, false, kLong, gate);
  Buffer writer = increment(x, true, kShort);
  EXPECT_TRUE(x.is_erased());
  EXPECT_FALSE(writer.ready().is_ready());
  gate.finish();
  EXPECT_EQ(value_of(reader), 2);
  EXPECT_EQ(value_of(writer), 2);
  EXPECT_EQ(writer.data(), memory);
  EXPECT_TRUE(increment(writer, false, kShort).ready().is_ready());
  EXPECT_THROW(increment(x, false, kShort), InvalidInput);
}

TEST(Launcher, NeverOverwritesViewedOrBorrowedMemory) {
  Buffer viewed = buffer_of(1);
  viewed.add_view();
  EXPECT_EQ(value_of(increment(viewed, true, kShort)), 2);
  EXPECT_EQ(value_of(viewed), 1);

  int32_t host = 5;
  bool released = false;
  Buffer borrowed = Buffer::share_with_host({S32, {}}, &host, {}, alignof(int32_t), [&] { released = true; });
  EXPECT_FALSE(released);
  EXPECT_EQ(value_of(increment(borrowed, true, kShort)), 6);
  EXPECT_EQ(host, 5);
  EXPECT_TRUE(released);
}

TEST(Launcher, PassesFailuresDownstream) {
  Buffer x = buffer_of(1);
  const Event gate = Event::pending();
  Buffer failed = increment(x, false, kLong, gate);
  const Buffer later = increment(failed, false, kShort);
  gate.finish(std::make_exception_ptr(RunFailed("no")));
  EXPECT_THROW(value_of(later), RunFailed);
}

TEST(Launcher, ServesManyThreads) {
  Buffer shared = buffer_of(0);
  std::array<int32_t, 4> totals = {};
  {
    std::vector<std::jthread> threads;
    threads.reserve(totals.size());
    for (int32_t& total : totals) {
      threads.emplace_back([&] {
        std::optional<Buffer> x = increment(shared, false, kLong);
        for (int i = 1; i < 200; ++i) x.emplace(increment(*x, i % 2 == 0, i % 3 == 0 ? kLong : kShort));
        total = value_of(*x);
      });
    }
  }
  EXPECT_THAT(totals, Each(200));
}

TEST(Load, RejectsBrokenImages) {
  EXPECT_THROW(load({.code = {.functions = {{"outside", 0, 1}}}}), InvalidInput);
  EXPECT_THROW(load({.launches = {{Launch::Kind::Function, 0}}}), InvalidInput);
  EXPECT_THROW(load({.launches = {{Launch::Kind::Copy, 0, {{0, 0}, {1, 0}}}}}), InvalidInput);
  EXPECT_THROW(load({.code = {.bytes = std::vector<std::byte>(16), .imports = {{abi::kCall, 12}}}}), InvalidInput);
  EXPECT_THROW(load({.code = {.bytes = std::vector<std::byte>(16), .imports = {{"system", 0}}}}), CompilerBug);
}

}  // namespace
}  // namespace treadle
