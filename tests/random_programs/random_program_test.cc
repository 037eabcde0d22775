// Compiles random programs and compares their results with the interpreter's. A failure prints a shrunk program.
//
//   TREADLE_TEST_SEED=1000 TREADLE_TEST_PROGRAMS=5000 build/tests/random_programs/random_programs_test
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <cstring>

#include "compiler/compiler.h"
#include "diagnose/stablehlo_writer.h"
#include "instruction_sets.h"
#include "interp/interpreter.h"
#include "random_programs/generator.h"
#include "random_programs/shardings.h"
#include "runtime/devices/whole_arrays.h"
#include "runtime/memory.h"
#include "runtime/thread_pool.h"

namespace treadle::fuzz {
namespace {

using Tensors = std::vector<Tensor>;

constexpr int kMostFailuresShown = 5;

BoundCall bind_increment(const CallSite& site) {
  return [&site](std::span<void* const> operands, std::span<void* const> results, const CallContext&) {
    const auto* first = static_cast<const uint32_t*>(operands[0]);
    std::transform(first, first + site.operands[0].size(), static_cast<uint32_t*>(results[0]),
                   [](uint32_t x) { return x + 1; });
  };
}

// Memory that ends or starts at an inaccessible page. It is never freed: the process is about to end.
Tensor fenced(const TensorType& type, bool at_end) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t usable = round_up(type.bytes(), page);
  auto* start =
      static_cast<std::byte*>(mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) + page;
  mprotect(start, usable, PROT_READ | PROT_WRITE);
  std::memset(start, 0x5a, usable);
  return {type, {at_end ? start + usable - type.bytes() : start, [](std::byte*) {}}};
}

Tensors run_fenced(const Executable& executable, const Tensors& arguments, bool at_end) {
  const Signature& signature = executable.signature();
  Tensors copies, results;
  std::vector<void*> argument_memory, result_memory;
  for (const Tensor& argument : arguments) {
    argument_memory.push_back(copies.emplace_back(fenced(argument.type(), at_end)).data());
    std::memcpy(argument_memory.back(), argument.data(), argument.type().bytes());
  }
  for (size_t i = 0; i < signature.results.size(); ++i) {
    const std::optional<int> home = signature.result_in_argument[i];
    results.push_back(home ? copies[*home].viewed_as(signature.results[i]) : fenced(signature.results[i], at_end));
    result_memory.push_back(results.back().data());
  }
  executable.run(argument_memory, result_memory, {});
  for (size_t i = 0; i < arguments.size(); ++i)
    if (!signature.donated[i] && copies[i] != arguments[i]) throw RunFailed("argument {} was overwritten", i);
  return results;
}

// Any NaN is as good as another.
void require_same(const Tensors& expected, const Tensors& actual, bool zeros_have_signs) {
  for (size_t i = 0; i < expected.size(); ++i) {
    for (int64_t at = 0, count = part_count(expected[i].type()); at < count; ++at) {
      if (expected[i].bits(at) == actual[i].bits(at)) continue;
      const double want = expected[i].number(at);
      const double got = actual[i].number(at);
      if ((std::isnan(want) && std::isnan(got)) || (want == 0 && got == 0 && !zeros_have_signs)) continue;
      throw RunFailed("result {} has {} ({:#x}) at position {}, not {} ({:#x})", i, got, actual[i].bits(at), at, want,
                      expected[i].bits(at));
    }
  }
}

void check(const Example& program, Flavor flavor, const Settings& settings, int threads = 3) {
  fence_new_blocks(true);
  const std::unique_ptr<Executable> executable = compile(program.module, settings);
  set_thread_count(1);
  const Tensors alone = run_fenced(*executable, program.arguments, true);
  if (flavor != Flavor::Inexact)
    require_same(interpret(*program.module.main, program.arguments), alone, settings.strict);
  set_thread_count(threads);
  require_same(alone, run_fenced(*executable, program.arguments, false), true);
}

// What `body` throws, if anything. It runs in a process of its own, so that crashes and hangs can be shrunk too.
std::string failure_of(const std::function<void()>& body) {
  constexpr size_t kMessageBytes = 4096;
  constexpr int kPatienceSeconds = 60;
  static auto* const message =
      static_cast<char*>(mmap(nullptr, kMessageBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  message[0] = '\0';
  const pid_t child = fork();
  if (child == 0) {
    alarm(kPatienceSeconds);
    try {
      body();
    } catch (const std::exception& error) {
      std::strncpy(message, error.what(), kMessageBytes - 1);
    }
    _exit(message[0] == '\0' ? 0 : 1);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) return "could not start a process";
  if (WIFSIGNALED(status)) return strsignal(WTERMSIG(status));
  return status != 0 && message[0] == '\0' ? "exited early" : message;
}

// A simulator checks each access by itself, and runs the threads in another order each time.
void check_simulated(const Example& program, Flavor flavor, const Settings& settings) {
  const std::unique_ptr<Executable> executable = compile(program.module, settings);
  const Tensors expected = flavor == Flavor::Inexact ? run(*executable, program.arguments)
                                                     : interpret(*program.module.main, program.arguments);
  require_same(expected, run(*executable, program.arguments), settings.strict);
}

// With simulators, the programs take turns on them.
void check_programs(Flavor flavor, int64_t share, std::span<const char* const> simulators = {}) {
  register_call_handler(std::string(kIncrementTarget), bind_increment);
  const int64_t first = number_from_environment("TREADLE_TEST_SEED", 0);
  const int64_t count = ceil_div(number_from_environment("TREADLE_TEST_PROGRAMS", 200), share);
  int failures = 0;
  for (int64_t seed = first; seed < first + count && failures < kMostFailuresShown; ++seed) {
    Settings settings = Settings::from_environment();
    settings.strict = flavor == Flavor::Ieee;
    if (!simulators.empty()) settings.target = simulators[seed % simulators.size()];
    const bool is_for_cpu = settings.target == "cpu";
    // Each instruction set gets half as many turns as the one before it; the older ones are slow to compile for.
    if (is_for_cpu)
      settings.target_features = kInstructionSets[std::countr_one<uint64_t>(seed) % std::size(kInstructionSets)];
    const int threads = Random(seed).among({2, 3, 4, 7, 16});
    const auto failure = [&](const Example& program) {
      return failure_of(
          [&] { is_for_cpu ? check(program, flavor, settings, threads) : check_simulated(program, flavor, settings); });
    };
    const Example program = random_program(seed * 3 + static_cast<int>(flavor), flavor);
    if (failure(program).empty()) continue;
    const Example small =
        shrink(program, Cuts::KeepingValues, [&](const Example& candidate) { return !failure(candidate).empty(); });
    ADD_FAILURE() << fmt::format("seed {}, {}, features '{}', {} threads: {}\n{}", seed, settings.target,
                                 settings.target_features, threads, failure(small), to_stablehlo(small.module));
    ++failures;
  }
}

// Most programs are only partitioned, and then interpreted on each device, which is much quicker than compiling them.
TEST(RandomPrograms, MatchTheInterpreterUnderRandomShardings) {
  constexpr int kProgramsPerCompiled = 8;
  register_call_handler(std::string(kIncrementTarget), bind_increment);
  const int64_t first = number_from_environment("TREADLE_TEST_SEED", 0);
  const int64_t count = number_from_environment("TREADLE_TEST_PROGRAMS", 200);
  for (int64_t seed = first, failures = 0; seed < first + count && failures < kMostFailuresShown; ++seed) {
    const Settings settings{.target = seed % kProgramsPerCompiled == 0 ? "cpu" : "interpreter"};
    const auto failure = [&](const Example& program) {
      return failure_of([&] {
        const std::unique_ptr<Executable> executable = compile(with_shardings(program.module, seed), settings);
        require_same(interpret(*program.module.main, program.arguments), run_on_devices(*executable, program.arguments),
                     false);
      });
    };
    const Example program = random_program(seed, Flavor::Whole);
    if (failure(program).empty()) continue;
    const Example small =
        shrink(program, Cuts::KeepingValues, [&](const Example& candidate) { return !failure(candidate).empty(); });
    ADD_FAILURE() << fmt::format("seed {}: {}\n{}", seed, failure(small), describe(with_shardings(small.module, seed)));
    ++failures;
  }
}

// LLVM 22 widens such a store when just one lane of the last vector is in use.
TEST(FencedPrograms, NarrowingStoresEndWithTheirArray) {
  for (const ElementType narrow : {ElementType::S8, ElementType::S16, ElementType::S32, ElementType::BF16}) {
    for (const int64_t length : {9, 17, 33, 289}) {
      const Tensor argument = tensor_of({ElementType::S64, {length}}, [](int64_t i) { return i; });
      // In a loop, the extent of a kernel is a constant, and so is the mask of its last vector.
      const std::array types{TensorType{ElementType::S32, {}}, argument.type().with(narrow), argument.type()};
      const Region condition = make_region({}, types, [](Builder& builder, const Values& state) {
        return Values{builder.apply(ScalarOp::Less, {state[0], builder.integer(ElementType::S32, 2)})};
      });
      const Region body = make_region({}, types, [&](Builder& builder, const Values& state) {
        const Value sum = builder.apply(ScalarOp::Add, {state[2], builder.convert(state[1], ElementType::S64)});
        const Value narrowed = builder.convert(
            builder.apply(ScalarOp::ShiftRightArithmetic, {sum, builder.integer(ElementType::S64, 1)}), narrow);
        return Values{builder.apply(ScalarOp::Add, {state[0], builder.integer(ElementType::S32, 1)}), narrowed};
      });
      const Region main = make_region({}, types, [&](Builder& builder, const Values& state) {
        return builder.add(op::While{}, state, {condition, body});
      });
      const Example program{{"narrowing", main, {false, true, false}}, {Tensor(types[0]), Tensor(types[1]), argument}};
      EXPECT_EQ(failure_of([&] { check(program, Flavor::Ieee, {.strict = true}); }), "") << to_string(types[1]);
    }
  }
}

TEST(FencedPrograms, GatherFromPiecesWithBroadcastIndices) {
  const Tensor piece = tensor_of({ElementType::F32, {2, 31}}, [](int64_t i) { return i; });
  const Tensor index = Tensor::scalar(ElementType::S32, 1);
  const Region main = make_region({}, std::array{piece.type(), index.type()}, [](Builder& builder, const Values& x) {
    const Value whole = builder.concatenate({x[0], builder.apply(ScalarOp::Negate, {x[0]}), x[0]}, 0);
    const op::Gather columns{{{1}, {}, {1}, {0}, {0}, 1}, {3, 1}};
    return Values{builder.add(columns, {whole, builder.broadcast(x[1], {31, 1})})};
  });
  const Example program{{"pieces", main, {false, false}}, {piece, index}};
  EXPECT_EQ(failure_of([&] { check(program, Flavor::Whole, {}); }), "");
}

TEST(RandomPrograms, MatchTheInterpreterOnWholeNumbers) { check_programs(Flavor::Whole, 1); }
TEST(RandomPrograms, MatchTheInterpreterBitForBitWhenStrict) { check_programs(Flavor::Ieee, 1); }
TEST(RandomPrograms, RoundAlikeAtEveryThreadCount) { check_programs(Flavor::Inexact, 10); }

constexpr const char* kSimulators[] = {"sim-sm_90", "sim-gfx942"};
TEST(RandomGpuPrograms, MatchTheInterpreterOnWholeNumbers) { check_programs(Flavor::Whole, 1, kSimulators); }
TEST(RandomGpuPrograms, MatchTheInterpreterBitForBitWhenStrict) { check_programs(Flavor::Ieee, 2, kSimulators); }
TEST(RandomGpuPrograms, RoundAlikeInEveryRun) { check_programs(Flavor::Inexact, 10, kSimulators); }

TEST(RandomPrograms, KeepTheirValuesWhenWrittenAsStableHlo) {
  register_call_handler(std::string(kIncrementTarget), bind_increment);
  for (int64_t seed = 0; seed < number_from_environment("TREADLE_TEST_PROGRAMS", 200) / 2; ++seed) {
    const Example program = random_program(seed, Flavor::Ieee);
    const Module read = import_module(to_stablehlo(program.module));
    EXPECT_EQ(read.donated, program.module.donated);
    EXPECT_NO_THROW(require_same(interpret(*program.module.main, program.arguments),
                                 interpret(*read.main, program.arguments), true))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace treadle::fuzz
