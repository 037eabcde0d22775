#include "cli/values.h"

#include <algorithm>
#include <cstring>

#include "cli/npy.h"
#include "cli/random_values.h"
#include "graph/printer.h"
#include "import/number_text.h"
#include "runtime/memory_check.h"
#include "support/files.h"

namespace treadle::cli {
namespace {

// "2x3xf32"
TensorType parse_type(std::string_view text) {
  TensorType type;
  while (const std::optional<int64_t> dim = to_number<int64_t>(text.substr(0, text.find('x')))) {
    if (*dim < 0 || text.find('x') == std::string_view::npos) break;
    type.dims.push_back(*dim);
    text.remove_prefix(text.find('x') + 1);
  }
  const std::optional<ElementType> element = parse_element_type(text);
  if (!element)
    throw InvalidInput("'{}' is not an element type; write an input as in 2x3xf32=1,2,3,4,5,6 or @a.npy", text);
  type.element = *element;
  return type;
}

Tensor read_raw(const TensorType& type, const std::string& path) {
  const std::string bytes = read_file(path);
  if (std::ssize(bytes) != type.bytes())
    throw InvalidInput("{} takes {} bytes, but {} has {}", type, type.bytes(), path, bytes.size());
  Tensor tensor(type);
  std::memcpy(tensor.data(), bytes.data(), bytes.size());
  return tensor;
}

class InputParser {
 public:
  explicit InputParser(std::span<const TensorType> declared) : declared_(declared) {}

  void parse(const std::string& text) {
    const bool is_number = to_number<double>(text) || text == "true" || text == "false";
    if (is_number) return add(parse_elements({declared_element().value_or(ElementType::F32), {}}, text, {}));
    if (text.find_first_of("@+*") == 0) return add_arrays(text[0], text.substr(1));
    const size_t equals = text.find('=');
    const TensorType type = parse_type(std::string_view(text).substr(0, equals));
    if (equals == std::string::npos) return inputs_.push_back({type, std::nullopt});
    require_memory("its elements", static_cast<double>(type.bytes()));
    const std::string values = text.substr(equals + 1);
    add(values.starts_with('@') ? read_raw(type, values.substr(1)) : parse_elements(type, values, {}));
  }

  const std::vector<Input>& inputs() const { return inputs_; }

 private:
  struct File {
    std::vector<SavedArray> arrays;
    size_t next = 0;
  };

  std::optional<ElementType> declared_element() const {
    return inputs_.size() < declared_.size() ? std::optional(declared_[inputs_.size()].element) : std::nullopt;
  }

  // Types narrower than a byte keep only their own bits.
  void add(Tensor tensor) {
    if (bit_width(tensor.type().element) < 8)
      for (int64_t i = 0; i < tensor.type().size(); ++i) tensor.set_bits(i, tensor.bits(i));
    inputs_.push_back({tensor.type(), tensor});
  }

  // '@' takes the first array, or all those of an .npz archive; '+' takes the next, and '*' the rest.
  void add_arrays(char mode, const std::string& path) {
    File& file = files_[path];
    if (file.arrays.empty()) file.arrays = read_numpy_file(path);
    if (mode == '@') file.next = 0;
    if (file.next == file.arrays.size()) throw InvalidInput("{} has only {} arrays", path, file.arrays.size());
    const size_t end = mode == '*' || (mode == '@' && path.ends_with(".npz")) ? file.arrays.size() : file.next + 1;
    for (; file.next < end; ++file.next) {
      const auto& [tensor, is_raw] = file.arrays[file.next];
      const TensorType wanted = tensor.type().with(declared_element().value_or(tensor.type().element));
      add(is_raw && wanted.bytes() == tensor.type().bytes() ? tensor.viewed_as(wanted) : tensor);
    }
  }

  std::span<const TensorType> declared_;
  std::vector<Input> inputs_;
  std::map<std::string, File> files_;
};

}  // namespace

std::vector<Input> parse_inputs(const std::vector<std::string>& texts, std::span<const TensorType> declared,
                                std::string_view flag) {
  constexpr size_t kCharactersShown = 60;
  InputParser parser(declared);
  for (const std::string& text : texts) {
    try {
      parser.parse(text);
    } catch (const Error& error) {
      throw InvalidInput("{} {}: {}", flag, text.substr(0, kCharactersShown), error.what());
    }
  }
  return parser.inputs();
}

std::string format_value(const Tensor& tensor, int64_t limit) {
  const TensorType& type = tensor.type();
  std::string text =
      fmt::format("{}{}{}=", fmt::join(type.dims, "x"), type.rank() > 0 ? "x" : "", info(type.element).mlir_name);
  const Dims strides = row_major_strides(type.dims);
  // How many of the nested lists start at a position.
  const auto lists_at = [&](int64_t i) {
    return std::ranges::count_if(sequence(type.rank()),
                                 [&](int64_t d) { return i % (strides[d] * type.dims[d]) == 0; });
  };
  for (int64_t i = 0; i < type.size(); ++i) {
    if (i > 0) text += ", ";
    if (i == limit) return text + "...";
    text.append(lists_at(i), '[').append(format_element(tensor, i)).append(lists_at(i + 1), ']');
  }
  return type.size() == 0 ? text + "[]" : text;
}

std::vector<Tensor> complete_arguments(std::vector<Input> inputs, std::span<const TensorType> declared,
                                       bool fills_at_random) {
  if (inputs.size() < declared.size() && !fills_at_random)
    throw InvalidInput(
        "the program takes {} arguments, but got {}; give the next, of type {}, with --input, or use --random-inputs",
        declared.size(), inputs.size(), declared[inputs.size()]);
  while (inputs.size() < declared.size()) inputs.push_back({declared[inputs.size()], std::nullopt});
  double missing_bytes = 0;
  for (const auto& [type, values] : inputs) missing_bytes += values ? 0 : static_cast<double>(type.bytes());
  require_memory("the arguments", missing_bytes);

  RandomValues random = RandomValues::for_arguments();
  std::vector<Tensor> arguments;
  arguments.reserve(inputs.size());
  for (const auto& [type, values] : inputs)
    arguments.push_back(values ? *values : fills_at_random ? random(type) : Tensor(type));
  return arguments;
}

}  // namespace treadle::cli
