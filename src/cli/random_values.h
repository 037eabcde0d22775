#pragma once

#include "support/tensor.h"

namespace treadle::cli {

// Standard normal floats and small integers, the same on every run.
class RandomValues {
 public:
  // The two are independent, so that `treadle-run`, which fills no constants, makes up the same arguments.
  static RandomValues for_arguments() { return RandomValues(0); }
  static RandomValues for_constants() { return RandomValues(uint64_t{1} << 63); }

  Tensor operator()(const TensorType& type);

 private:
  explicit RandomValues(uint64_t first_stream) : next_stream_(first_stream) {}

  uint64_t next_stream_;
};

}  // namespace treadle::cli
