// Drives the PJRT C API from eight threads. Values are checked here, and the sanitizers find the rest.
// TREADLE_TEST_ROUNDS sets how often each thread repeats its part, and TREADLE_TEST_FENCES=1 gives arrays guard pages.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <barrier>
#include <future>
#include <latch>
#include <thread>

#include "compiler/reproducer.h"
#include "concurrency/client.h"
#include "pjrt/plugin.h"
#include "pjrt/table.h"
#include "random.h"
#include "runtime/memory.h"
#include "support/files.h"
#include "support/interrupt.h"

namespace treadle::client {
namespace {

using testing::Each;
using testing::HasSubstr;

constexpr int kThreads = 8;
constexpr int kSize = 1000;
// Enough for a kernel to be shared among the pool's threads.
constexpr int kLargeSize = 300'000;

int64_t rounds() { return number_from_environment("TREADLE_TEST_ROUNDS", 6); }

std::string function_of(int size, bool donates, std::string_view body) {
  return fmt::format("!t = tensor<{}xi32>\nfunc.func @main(%x: !t {}) -> !t {{\n{}\n}}", size,
                     donates ? "{jax.buffer_donor = true}" : "", body);
}

std::string identity(bool donates = false) { return function_of(kSize, donates, "return %x : !t"); }

std::string adding(int amount, bool donates = false, int size = kSize) {
  constexpr std::string_view kBody = R"(
    %c = stablehlo.constant dense<{}> : !t
    %y = stablehlo.add %x, %c : !t
    return %y : !t)";
  return function_of(size, donates, fmt::format(kBody, amount));
}

// Adds `step` until the first element is positive. A loop of unknown length is queued, at least on its first run.
std::string counting(int step = 1, bool donates = false) {
  constexpr std::string_view kBody = R"(
    %y = stablehlo.while(%s = %x) : !t cond {{
      %first = stablehlo.slice %s [0:1] : (!t) -> tensor<1xi32>
      %scalar = stablehlo.reshape %first : (tensor<1xi32>) -> tensor<i32>
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %more = stablehlo.compare LE, %scalar, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    }} do {{
      %step = stablehlo.constant dense<{}> : !t
      %next = stablehlo.add %s, %step : !t
      stablehlo.return %next : !t
    }}
    return %y : !t)";
  return function_of(kSize, donates, fmt::format(kBody, step));
}

std::string calling(std::string_view target) {
  constexpr std::string_view kBody = "%y = stablehlo.custom_call @{}(%x) : (!t) -> !t\nreturn %y : !t";
  return function_of(kSize, false, fmt::format(kBody, target));
}

void serve(const std::string& target, const std::function<Numbers(Numbers)>& function) {
  register_call_handler(target, [function](const CallSite&) -> BoundCall {
    return [function](std::span<void* const> operands, std::span<void* const> results, const CallContext&) {
      const auto* first = static_cast<const int32_t*>(operands[0]);
      std::ranges::copy(function({first, first + kSize}), static_cast<int32_t*>(results[0]));
    };
  });
}

void on_all_threads(const std::function<void(int thread, Random& random)>& part) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      Random random(thread);
      start.arrive_and_wait();
      for (int64_t round = 0; round < rounds(); ++round) EXPECT_NO_THROW(part(thread, random));
    });
  }
}

// What `answer` gives when the event's callback calls it.
template <typename T>
std::future<T> answer_when_done(const Completion& event, std::function<T(bool succeeded)> answer) {
  const auto task = std::make_shared<std::packaged_task<T(bool)>>(std::move(answer));
  std::future<T> future = task->get_future();
  when_done(event, [task](bool succeeded) { (*task)(succeeded); });
  return future;
}

class Threads : public testing::Test {
 protected:
  // ThreadSanitizer cannot see the guards of static variables in code that is not instrumented, such as LLVM's.
  static void SetUpTestSuite() { compile(create_client(), counting()); }
  void SetUp() override { fence_new_blocks(number_from_environment("TREADLE_TEST_FENCES", 0) != 0); }

  Array filled(int value, int size = kSize) const { return upload(client_, Numbers(size, value)); }
  // Ones, from a queued run that has most likely not ended.
  Execution pending(bool donates = false) const {
    return execute(compile(client_, counting(1, donates)), filled(-3000));
  }

  Client client_ = create_client(3);
};

TEST_F(Threads, ReturnTheArgument) {
  const Program program = compile(client_, identity());
  on_all_threads([&](int thread, Random&) {
    const auto [result, done] = execute(program, filled(thread));
    EXPECT_TRUE(answer_when_done<bool>(done, [](bool succeeded) { return succeeded; }).get());
    EXPECT_THAT(download(result), Each(thread));
  });
}

TEST_F(Threads, CompileSerializeAndDrop) {
  on_all_threads([&](int thread, Random& random) {
    const int amount = static_cast<int>(random.between(1, 1000));
    Program program = compile(client_, adding(amount));
    if (random.chance(0.5)) program = serialize_and_load(client_, program);
    const Array result = execute(program, filled(thread)).result;
    program = nullptr;
    EXPECT_THAT(download(result), Each(thread + amount));
    EXPECT_THROW(compile(client_, function_of(kSize, false, "return %nothing : !t")), Refusal);
  });
}

TEST_F(Threads, ShareThePoolAndAnArgument) {
  const Program program = compile(client_, adding(1, false, kLargeSize));
  const Array shared = filled(1, kLargeSize);
  const Numbers twos(kLargeSize, 2);
  on_all_threads([&](int, Random&) { EXPECT_TRUE(download(execute(program, shared).result) == twos); });
}

TEST_F(Threads, DonateAlongAChainThatIsBeingRead) {
  const std::array programs{compile(client_, adding(1, true)), compile(client_, identity(true))};
  on_all_threads([&](int, Random& random) {
    Array array = pending(true).result;
    std::array<Numbers, 6> seen;
    std::vector<Completion> downloads;
    for (Numbers& numbers : seen) {
      downloads.push_back(start_download(array, numbers));
      if (random.chance(0.5)) array = execute(programs[1], array).result;
      const Array donated = std::exchange(array, execute(programs[0], array).result);
      EXPECT_TRUE(is_erased(donated));
    }
    for (const int64_t i : random.permutation(seen.size())) {
      await(downloads[i]);
      EXPECT_THAT(seen[i], Each(1 + i));
    }
  });
}

// Each use either sees the array whole or is told that it has gone.
TEST_F(Threads, DeleteAndDonateWhatOthersUse) {
  const Program reading = compile(client_, adding(1)), donating = compile(client_, adding(1, true));
  Array contested;
  std::barrier renewed(kThreads, [&]() noexcept { contested = pending().result; });
  on_all_threads([&](int, Random& random) {
    renewed.arrive_and_wait();
    try {
      switch (random.between(0, 5)) {
        case 0: erase(contested); break;
        case 1: EXPECT_THAT(download(execute(donating, contested).result), Each(2)); break;
        case 2: EXPECT_THAT(download(execute(reading, contested).result), Each(2)); break;
        case 3: EXPECT_THAT(download(copy_to(contested, device_of(client_, 1))), Each(1)); break;
        case 4: EXPECT_THAT(peek(contested), Each(1)); break;
        default: EXPECT_THAT(download(contested), Each(1));
      }
    } catch (const Refusal& refusal) {
      EXPECT_THAT(refusal.what(), HasSubstr("deleted or donated"));
    }
  });
}

TEST_F(Threads, LendHostMemoryAndTakeItBack) {
  on_all_threads([&](int, Random& random) {
    alignas(Tensor::kAlignment) std::array<int32_t, kSize> host;
    host.fill(-100);
    Completion released;
    const Program program = compile(client_, counting(1, random.chance(0.5)));
    const Array result = execute(program, lend(client_, host, released)).result;
    await(released);
    host.fill(7);
    EXPECT_THAT(download(result), Each(1));
  });
}

// Each of the 24 orders, on a run that may end at any point among them.
TEST_F(Threads, UseEventsInEveryOrder) {
  const Program program = compile(client_, adding(1));
  std::atomic<int> turns = 0;
  on_all_threads([&](int, Random&) {
    Execution execution = execute(program, pending().result);
    const Completion ready = readiness(execution.result);
    std::future<bool> called;
    Numbers numbers;
    Completion downloaded;
    const std::function<void()> steps[] = {
        [&] { called = answer_when_done<bool>(ready, [ready](bool passed) { return passed && is_ready(ready); }); },
        [&] { await(ready); }, [&] { execution.done = nullptr; },
        [&] { downloaded = start_download(std::exchange(execution.result, nullptr), numbers); }};
    Dims order = sequence(std::size(steps));
    for (int turn = turns++ % 24; turn > 0; --turn) std::ranges::next_permutation(order);
    for (const int64_t step : order) steps[step]();
    EXPECT_TRUE(called.get());
    await(downloaded);
    EXPECT_THAT(numbers, Each(2));
  });
}

TEST_F(Threads, ReenterFromAnEventsCallback) {
  const Program donating = compile(client_, adding(4, true));
  on_all_threads([&](int, Random&) {
    Execution first = pending();
    const Array later = pending().result;
    std::future<Array> last = answer_when_done<Array>(first.done, [&](bool) {
      await(first.done);
      EXPECT_THAT(download(first.result), Each(1));
      erase(first.result);
      // These wait for queued runs, maybe on the very thread that serves the queue.
      EXPECT_THAT(download(later), Each(1));
      EXPECT_THAT(download(pending().result), Each(1));
      return execute(donating, later).result;
    });
    EXPECT_THAT(download(last.get()), Each(5));
  });
}

TEST_F(Threads, ReenterFromARunningProgram) {
  const Program inner = compile(client_, adding(10));
  serve("reenter", [&](const Numbers& numbers) {
    EXPECT_THAT(download(pending().result), Each(1));
    return download(execute(inner, upload(client_, numbers)).result);
  });
  const Program outer = compile(client_, calling("reenter"));
  on_all_threads([&](int, Random& random) {
    const Array ones = random.chance(0.5) ? pending().result : filled(1);
    EXPECT_THAT(download(execute(outer, ones).result), Each(11));
  });
}

TEST_F(Threads, PassAFailureOnAndCarryOn) {
  serve("fail", [](const Numbers&) -> Numbers { throw RunFailed("on purpose"); });
  const Program failing = compile(client_, calling("fail")), donating = compile(client_, adding(1, true));
  on_all_threads([&](int thread, Random&) {
    EXPECT_THAT([&] { download(execute(donating, execute(failing, pending().result).result).result); },
                testing::ThrowsMessage<Refusal>(HasSubstr("on purpose")));
    EXPECT_THAT(download(execute(donating, filled(thread)).result), Each(thread + 1));
  });
}

TEST_F(Threads, RefuseAnOlderHostsShorterArguments) {
  pjrt::CreateClientArgs args{.header = {offsetof(pjrt::CreateClientArgs, client)}};
  const std::unique_ptr<pjrt::Failure> failure(pjrt::api()->entries[static_cast<int>(pjrt::Slot::ClientCreate)](&args));
  ASSERT_NE(failure, nullptr);
  EXPECT_EQ(failure->code, pjrt::StatusCode::Unimplemented);
  EXPECT_EQ(args.client, nullptr);
}

TEST_F(Threads, ABugLeavesAReproducer) {
  register_call_handler("buggy", [](const CallSite&) -> BoundCall { throw std::logic_error("on purpose"); });
  const std::string text = calling("buggy"), path = reproducer_path(text);
  on_all_threads([&](int, Random&) {
    EXPECT_THAT([&] { compile(client_, text); },
                testing::ThrowsMessage<Refusal>(testing::AllOf(HasSubstr("on purpose"), HasSubstr(path))));
    EXPECT_EQ(read_file(path), text);
  });
  std::remove(path.c_str());
}

TEST_F(Threads, DestroyAClientWithWorkInFlight) {
  on_all_threads([&](int, Random&) {
    Numbers numbers;
    Completion downloaded;
    {
      const Client client = create_client();
      const Array ones = execute(compile(client, counting()), upload(client, Numbers(kSize, -3000))).result;
      downloaded = start_download(execute(compile(client, adding(1, true)), ones).result, numbers);
    }
    await(downloaded);
    EXPECT_THAT(numbers, Each(2));
  });
}

TEST_F(Threads, InterruptStopsEndlessRunsAndSparesShortOnes) {
  const Program endless = compile(client_, counting(INT32_MIN));
  const Execution brief = pending();
  std::vector<Execution> executions(kThreads);
  for (Execution& execution : executions) execution = execute(endless, filled(0));
  interrupt();
  on_all_threads([&](int thread, Random&) {
    EXPECT_THAT([&] { await(executions[thread].done); },
                testing::Throws<Refusal>(testing::Field(&Refusal::code, pjrt::StatusCode::Cancelled)));
  });
  EXPECT_THAT(download(brief.result), Each(1));
  EXPECT_THAT(download(pending().result), Each(1));
}

}  // namespace
}  // namespace treadle::client
