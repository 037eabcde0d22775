#pragma once

#include "graph/formula.h"

namespace treadle::formula {

struct Parts {
  Array re, im;
};

// An arithmetic function, or a comparison, of one or two complex arrays (`b` repeats `a` for one). Gives the two parts
// of the result, or the result itself if it is not complex.
Values complex_function(ScalarOp function, const Parts& a, const Parts& b);

}  // namespace treadle::formula
