// Products on a GPU that never reach memory. Each reader computes them again, a tile at a time, on the matrix cores.
#pragma once

#include "plan/schedule.h"

namespace treadle {

// The variables of a contraction, by what they run over.
struct MatrixAxes {
  explicit MatrixAxes(const Step& contraction);

  int64_t count(const Dims& axes) const { return product(pick(domain, axes)); }

  Dims domain, batch, rows, columns, depth;
};

// The members of a sweep. Its products are matrices of one shape, laid end to end and cut into groups of rows.
struct Sweep {
  // A lone contraction is a sweep without readers.
  Sweep(const Step& step, const Schedule& schedule);

  std::vector<const Step*> products, nests;
  const Step* contraction = nullptr;  // Its lhs is computed from the products.
  bool sums_rows = false;             // Whether that one sums over a group's rows, and not over the columns.
  int64_t groups = 0, rows = 0, columns = 0;
};

void form_sweeps(Schedule& schedule, const PlanOptions& options);

}  // namespace treadle
