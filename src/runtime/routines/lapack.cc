// Matrices are column-major, with any batch dims in front. Fortran takes every argument by address, so one body serves
// all four element types.
#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "runtime/memory.h"
#include "runtime/routines/routines.h"

namespace treadle {
namespace {

using enum ElementType;
using Int = int32_t;

void* find_routine(const std::string& name, const CallSite& site) {
  static void* const library = []() -> void* {
    for (const char* file : {"liblapack.so.3", "libopenblas.so.0", "liblapack.so"}) {
      if (void* handle = dlopen(file, RTLD_NOW | RTLD_LOCAL)) return handle;
    }
    return nullptr;
  }();
  if (void* routine = library ? dlsym(library, (name + "_").c_str()) : nullptr) return routine;
  throw Unsupported(site.location,
                    "custom call '{}' needs LAPACK's {}, and no liblapack.so.3 with it was found. Install one, for "
                    "instance with `apt-get install libopenblas0` or `dnf install openblas lapack`",
                    site.target, name);
}

// Arrays of a call, without their batch dims.
struct Types {
  std::vector<TensorType> operands, results;
};

// What is known of a site: its routine, and the size of its first operand's matrices.
struct Problem {
  const CallSite& site;
  void* routine;
  ElementType element;
  Int m, n;

  Int least() const { return std::min(m, n); }
  bool is_complex() const { return is(element, kComplex); }
  TensorType array(Dims dims) const { return {element, std::move(dims)}; }
  TensorType reals(int64_t count) const { return {real_type(element), {count}}; }
  // The size of a trailing dim of the second operand.
  Int second_dim(int from_end) const {
    const Dims& dims = site.operands.back().dims;
    return dims.size() < from_end ? 0 : std::min<int64_t>(dims[dims.size() - from_end], INT32_MAX);
  }

  // LAPACK ends the process on a letter that it does not know.
  char letter(std::string_view attribute, std::string_view allowed) const {
    const auto letter = static_cast<char>(site.integer(attribute));
    if (allowed.find(letter) != std::string_view::npos) return letter;
    throw InvalidInput(site.location, "custom call '{}': '{}' must be one of the letters {}", site.target, attribute,
                       allowed);
  }

  // Numbers and letters are passed by address, and followed by the hidden lengths of up to four strings.
  void call(const auto&... arguments) const {
    const auto address = []<typename T>(const T& argument) -> const void* {
      if constexpr (std::is_pointer_v<T>) {
        return argument;
      } else {
        return &argument;
      }
    };
    using Routine = void (*)(decltype(address(arguments))..., size_t, size_t, size_t, size_t);
    reinterpret_cast<Routine>(routine)(address(arguments)..., 1, 1, 1, 1);
  }

  // Calls run(work, size) twice: to ask how much workspace it wants, and with that much.
  void with_workspace(const auto& run) const {
    const Tensor answer(array({1}));
    run(answer.data(), Int{-1});
    const auto size = static_cast<Int>(std::min<double>(answer.number(0) * 1.001 + 1, INT32_MAX));  // It is rounded.
    const Scratch work(size * byte_width(element));
    run(work.data(), size);
  }

  // LAPACK may loop for ever, or end the process, on a matrix that is not finite.
  bool is_finite(void* matrix) const {
    const Tensor values(array({m, n}), std::shared_ptr<std::byte[]>(static_cast<std::byte*>(matrix), [](auto) {}));
    for (int64_t i = 0; i < int64_t{m} * n * (is_complex() ? 2 : 1); ++i) {
      if (!std::isfinite(values.number(i))) return false;
    }
    return true;
  }
};

// Solves one problem of a batch. The first result starts as a copy of the operand `overwritten`.
struct Solver {
  Types types;
  std::function<void(void* const* operands, void* const* results)> solve;
  size_t overwritten = 0;
};

const TensorType kStatus{S32, {}};

Int leading(Int rows) { return std::max(rows, 1); }

Solver cholesky(const Problem& p) {
  const TensorType a = p.array({p.n, p.n});
  return {{{a}, {a, kStatus}}, [p, uplo = p.letter("uplo", "LU")](void* const*, void* const* out) {
            p.call(uplo, p.n, out[0], leading(p.n), out[1]);
          }};
}

Solver lu(const Problem& p) {
  const TensorType a = p.array({p.m, p.n});
  return {{{a}, {a, {S32, {p.least()}}, kStatus}},
          [p](void* const*, void* const* out) { p.call(p.m, p.n, out[0], leading(p.m), out[1], out[2]); }};
}

Solver qr(const Problem& p) {
  const TensorType a = p.array({p.m, p.n});
  return {{{a}, {a, p.array({p.least()})}}, [p](void* const*, void* const* out) {
            Int status = 0;
            p.with_workspace(
                [&](void* work, Int size) { p.call(p.m, p.n, out[0], leading(p.m), out[1], work, size, &status); });
          }};
}

Solver householder_product(const Problem& p) {
  const TensorType a = p.array({p.m, p.least()});
  const Int reflectors = std::min(p.second_dim(1), p.n);
  return {{{a, p.array({reflectors})}, {a}}, [p, reflectors](void* const* in, void* const* out) {
            Int status = 0;
            p.with_workspace([&](void* work, Int size) {
              p.call(p.m, p.n, reflectors, out[0], leading(p.m), in[1], work, size, &status);
            });
          }};
}

Solver triangular_solve(const Problem& p) {
  const char side = p.letter("side", "LR");
  const Int rows = side == 'L' ? p.n : p.second_dim(2);
  const Int columns = side == 'L' ? p.second_dim(1) : p.n;
  const TensorType b = p.array({rows, columns});
  Tensor one(p.array({}));
  one.set_number(0, 1);
  return {{{p.array({p.n, p.n}), b}, {b}},
          [=, uplo = p.letter("uplo", "LU"), transpose = p.letter("trans_x", "NTC"), diagonal = p.letter("diag", "NU")](
              void* const* in, void* const* out) {
            p.call(side, uplo, transpose, diagonal, rows, columns, one.data(), in[0], leading(p.n), out[0],
                   leading(rows));
          },
          1};
}

Solver symmetric_eigen(const Problem& p) {
  const TensorType a = p.array({p.n, p.n});
  return {{{a}, {a, p.reals(p.n), kStatus}},
          [p, mode = p.letter("mode", "NV"), uplo = p.letter("uplo", "LU")](void* const*, void* const* out) {
            const int64_t n = p.n;
            const auto real_count =
                static_cast<Int>(std::min<int64_t>(p.is_complex() ? 1 + 5 * n + 2 * n * n : 0, INT32_MAX));
            const Int integer_count = 3 + 5 * p.n;
            const Scratch reals(real_count * sizeof(double));
            const Scratch integers(integer_count * sizeof(Int));
            p.with_workspace([&](void* work, Int size) {
              p.is_complex() ? p.call(mode, uplo, p.n, out[0], leading(p.n), out[1], work, size, reals.data(),
                                      real_count, integers.data(), integer_count, out[2])
                             : p.call(mode, uplo, p.n, out[0], leading(p.n), out[1], work, size, integers.data(),
                                      integer_count, out[2]);
            });
          }};
}

template <bool kDivideAndConquer>
Solver svd(const Problem& p) {
  const char mode = p.letter("mode", "ASN");
  const Int k = p.least();
  const TensorType a = p.array({p.m, p.n});
  // Without vectors, the results that would hold them may have either shape.
  const bool thin = mode == 'S' || (mode == 'N' && p.site.results.size() == 5 &&
                                    p.site.results[2].size() + p.site.results[3].size() <
                                        p.site.results[4].size() * (int64_t{p.m} * p.m + int64_t{p.n} * p.n));
  const Int vt_rows = thin ? k : p.n;
  return {{{a}, {a, p.reals(k), p.array({p.m, thin ? k : p.m}), p.array({vt_rows, p.n}), kStatus}},
          [=](void* const*, void* const* out) {
            *static_cast<Int*>(out[4]) = -4;
            if (!p.is_finite(out[0])) return;
            const Scratch reals(p.is_complex() ? (5 * int64_t{std::max(p.m, p.n)} + 7) * k * sizeof(double) : 0);
            const Scratch integers(8 * sizeof(Int) * k);
            p.with_workspace([&](void* work, Int size) {
              const auto call = [&](const auto&... modes) {
                return [&](const auto&... more_work) {
                  p.call(modes..., p.m, p.n, out[0], leading(p.m), out[1], out[2], leading(p.m), out[3],
                         leading(vt_rows), work, size, more_work..., out[4]);
                };
              };
              if (kDivideAndConquer) {
                p.is_complex() ? call(mode)(reals.data(), integers.data()) : call(mode)(integers.data());
              } else {
                p.is_complex() ? call(mode, mode)(reals.data()) : call(mode, mode)();
              }
            });
          }};
}

// The bytes of one problem in each array, if the arrays are batches of the expected ones.
Dims strides(const CallSite& site, const Dims& batch, const std::vector<TensorType>& given,
             std::vector<TensorType> expected) {
  Dims bytes;
  for (TensorType& type : expected) {
    bytes.push_back(type.bytes());
    type.dims = joined(batch, type.dims);
  }
  if (given != expected)
    throw InvalidInput(site.location, "custom call '{}' expects {}, not {}", site.target, expected, given);
  return bytes;
}

std::vector<void*> nth(std::span<void* const> arrays, const Dims& strides, int64_t n) {
  std::vector<void*> items(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) items[i] = static_cast<std::byte*>(arrays[i]) + n * strides[i];
  return items;
}

BoundCall bind_routine(const CallSite& site, const std::string& routine, ElementType element,
                       Solver (*make_solver)(const Problem&)) {
  if (site.operands.empty() || site.operands[0].rank() < 2) {
    throw InvalidInput(site.location, "custom call '{}' needs a matrix, but got {}", site.target, site.operands);
  }
  const Dims& dims = site.operands[0].dims;
  const Dims batch(dims.begin(), dims.end() - 2);
  if (std::max(dims[batch.size()], dims.back()) > INT32_MAX / 8) {
    throw Unsupported(site.location, "{} is too large for LAPACK's 32-bit sizes", site.operands[0]);
  }
  const Solver solver = make_solver({site, find_routine(routine, site), element, static_cast<Int>(dims[batch.size()]),
                                     static_cast<Int>(dims.back())});
  return [solver, count = product(batch), operand_bytes = strides(site, batch, site.operands, solver.types.operands),
          result_bytes = strides(site, batch, site.results, solver.types.results)](
             std::span<void* const> operands, std::span<void* const> results, const CallContext&) {
    if (results[0] != operands[solver.overwritten])
      std::memcpy(results[0], operands[solver.overwritten], count * result_bytes[0]);
    for (int64_t i = 0; i < count; ++i) {
      solver.solve(nth(operands, operand_bytes, i).data(), nth(results, result_bytes, i).data());
    }
  };
}

}  // namespace

std::vector<std::pair<std::string, CallHandler>> lapack_handlers() {
  struct Family {
    const char *real_name, *complex_name;
    Solver (*make_solver)(const Problem&);
  };
  static constexpr Family kFamilies[] = {
      {"potrf", "potrf", cholesky},
      {"getrf", "getrf", lu},
      {"geqrf", "geqrf", qr},
      {"orgqr", "ungqr", householder_product},
      {"trsm", "trsm", triangular_solve},
      {"syevd", "heevd", symmetric_eigen},
      {"gesdd", "gesdd", svd<true>},
      {"gesvd", "gesvd", svd<false>},
  };
  std::vector<std::pair<std::string, CallHandler>> handlers;
  for (const Family& family : kFamilies) {
    for (const auto& [prefix, element] : {std::pair{'s', F32}, {'d', F64}, {'c', C64}, {'z', C128}}) {
      const std::string routine = prefix + std::string(is(element, kComplex) ? family.complex_name : family.real_name);
      handlers.emplace_back(fmt::format("lapack_{}_ffi", routine), [=](const CallSite& site) {
        return bind_routine(site, routine, element, family.make_solver);
      });
    }
  }
  return handlers;
}

}  // namespace treadle
