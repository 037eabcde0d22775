// Reads programs in every format that Treadle accepts.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "graph/graph.h"

namespace treadle {

struct ImportOptions {
  std::string file_name = "<input>";  // For ops that carry no location.
  std::string function;               // Empty means `main`, or else the only public function.
  // The types of the arguments that the program will get, if known. They fix its dynamic dimensions.
  std::vector<TensorType> argument_types;
  // Makes up the values of a constant that the producer elided. Without it, such a constant is an error.
  std::function<Tensor(const TensorType&)> fill_elided;
};

// `source` is StableHLO text or bytecode, or HLO text, told apart by content.
Module import_module(std::string_view source, const ImportOptions& options = {});

}  // namespace treadle
