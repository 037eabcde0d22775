// Reads programs in every format that Treadle accepts.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "graph/graph.h"
#include "import/source.h"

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

// The same in two steps, for callers that look at a program's functions first.
source::Program read_program(std::string_view source, const std::string& file_name);
Module import_module(const source::Program& program, const ImportOptions& options);
// The name of the function that ImportOptions::function selects.
std::string entry_function(const source::Program& program, const std::string& requested);

}  // namespace treadle
