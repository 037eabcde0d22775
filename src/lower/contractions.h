// Calls of the runtime's packed contraction.
#pragma once

#include "lower/kernels.h"

namespace treadle {

// In cycles.
double contraction_work(const Step& step);

// Computes the whole result, or one chunk of its rows. `start` is where that begins in the step's domain, and
// `extents` is how far it goes.
void emit_contraction(const Step& step, const Point& start, const Dims& extents, Indices& indices, Caller& caller,
                      const Caller::AddressOf& address_of, CodeTable& code);

// A member of a tiled step, which computes the rows in its range.
Kernel lower_contraction_rows(const Step& step, const PlanOptions& options, CodeTable& code);

}  // namespace treadle
