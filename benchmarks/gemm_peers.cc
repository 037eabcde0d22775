// Prints the best GFLOP/s of f32 products in the runtime and in whichever of OpenBLAS, BLIS and oneDNN are installed.
// All run on one core, take turns, and are timed by the thread's own clock, so that a busy machine matters little.
#include <dlfcn.h>
#include <sched.h>

#include <algorithm>
#include <ctime>

#include "runtime/gemm/gemm.h"
#include "runtime/memory.h"

namespace treadle {
namespace {

struct Shape {
  int m, n, k;
};
constexpr Shape kShapes[] = {{64, 64, 64},    {256, 256, 256},  {1024, 1024, 1024}, {512, 2048, 512},
                             {128, 512, 784}, {24, 2048, 2048}, {1, 2048, 2048},    {4096, 32, 32}};

// All three matrices are row-major.
using Product = gemm::Prepared;
using Fortran = void(const char*, const char*, const int*, const int*, const int*, const float*, const void*,
                     const int*, const void*, const int*, const float*, void*, const int*);
using OneDnn = int(char, char, int64_t, int64_t, int64_t, float, const void*, int64_t, const void*, int64_t, float,
                   void*, int64_t);

template <typename Function>
Function* find(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  return handle ? reinterpret_cast<Function*>(dlsym(handle, name)) : nullptr;
}

Product ours(Shape s) {
  using enum ElementType;
  return gemm::prepare({F32, F32, F32, {}, {{s.m, s.k, 0, s.n}}, {{s.n, 0, 1, 1}}, {{s.k, 1, s.n, 0}}});
}

Product blas(const char* library, Shape s) {
  auto* sgemm = find<Fortran>(library, "sgemm_");
  if (!sgemm) return nullptr;
  return [=, one = 1.0F, zero = 0.0F](const void* a, const void* b, void* c) {
    sgemm("N", "N", &s.n, &s.m, &s.k, &one, b, &s.n, a, &s.k, &zero, c, &s.n);
  };
}

Product one_dnn(Shape s) {
  auto* sgemm = find<OneDnn>("libdnnl.so.2", "dnnl_sgemm");
  if (!sgemm) return nullptr;
  return [=](const void* a, const void* b, void* c) { sgemm('N', 'N', s.m, s.n, s.k, 1, a, s.k, b, s.n, 0, c, s.n); };
}

Block ones(int64_t rows, int64_t columns) {
  Block block = allocate(rows * columns * sizeof(float));
  std::fill_n(reinterpret_cast<float*>(block.get()), rows * columns, 1.0F);
  return block;
}

double nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return 1e9 * now.tv_sec + now.tv_nsec;
}

// Each library sizes its pool by the affinity mask.
void keep_to_one_core() {
  cpu_set_t mask = {};
  CPU_SET(sched_getcpu(), &mask);
  sched_setaffinity(0, sizeof mask, &mask);
}

void print_row(Shape s) {
  constexpr int kRounds = 6;
  constexpr double kTurnNanoseconds = 30e6;
  const Product sides[] = {ours(s), blas("libopenblas.so.0", s), blas("libblis.so.4", s), one_dnn(s)};
  const Block a = ones(s.m, s.k), b = ones(s.k, s.n), c = ones(s.m, s.n);
  double best[std::size(sides)] = {};
  for (int turn = 0; turn < kRounds * std::size(sides); ++turn) {
    const size_t side = turn % std::size(sides);
    for (const double end = nanoseconds() + kTurnNanoseconds; sides[side] && nanoseconds() < end;) {
      const double start = nanoseconds();
      sides[side](a.get(), b.get(), c.get());
      best[side] = std::max(best[side], 2.0 * s.m * s.n * s.k / (nanoseconds() - start));
    }
  }
  fmt::print("{:20}", fmt::format("{} x {} x {}", s.m, s.n, s.k));
  for (const double gflops : best) fmt::print("{:>10}", gflops > 0 ? fmt::format("{:.0f}", gflops) : "-");
  fmt::print("\n");
}

}  // namespace
}  // namespace treadle

int main() {
  treadle::keep_to_one_core();
  fmt::print("{:20}{:>10}{:>10}{:>10}{:>10}\n", "m x n x k", "Treadle", "OpenBLAS", "BLIS", "oneDNN");
  for (const treadle::Shape shape : treadle::kShapes) treadle::print_row(shape);
}
