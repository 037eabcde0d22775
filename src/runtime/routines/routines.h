// The custom calls that the runtime serves by itself.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "runtime/custom_call.h"

namespace treadle {

// One operand and one result, as in StableHLO's fft. Attributes: "rank", the number of trailing dims to transform, and
// "inverse". The transform is real if one of the two arrays is.
inline constexpr const char* kFftTarget = "treadle.fft";
BoundCall bind_fft(const CallSite& site);

// Operands: as many unsigned keys as the attribute "keys" says, the most significant first, and then payloads. Reorders
// these along the last dim so that the keys ascend, stably. Results beyond the payloads' take the old positions. The
// results may be short, and then hold the order from position "first" on.
inline constexpr const char* kSortTarget = "treadle.sort";
void check_sort(const CallSite& site);
BoundCall bind_sort(const CallSite& site);

// LAPACK's potrf, getrf and trsm for batches of real matrices, which go through the lanes of vectors. They take the
// operands and attributes of JAX's calls.
inline constexpr const char* kCholeskyTarget = "treadle.potrf";
inline constexpr const char* kLuTarget = "treadle.getrf";
inline constexpr const char* kTriangularSolveTarget = "treadle.trsm";
BoundCall bind_matrix_batch(const CallSite& site);

// No operands, and a u64[2] result: a Philox key that the process has not used before, and a counter of zero.
inline constexpr const char* kRandomStateTarget = "treadle.random_state";
BoundCall bind_random_state(const CallSite& site);

// Reports the fault of a user's kernel (support/user_kernel.h).
BoundCall bind_kernel_fault(const CallSite& site);

// JAX's calls for Cholesky, LU, QR, triangular solves, symmetric eigenvalues and the SVD, through the system's LAPACK,
// which is loaded when first needed. Under JAX, jaxlib's own handlers replace these.
std::vector<std::pair<std::string, CallHandler>> lapack_handlers();

}  // namespace treadle
