#include "cli/values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <random>

#include "cli/npy.h"
#include "graph/printer.h"
#include "import/number_text.h"
#include "runtime/memory.h"
#include "runtime/thread_pool.h"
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

// The quantiles of the standard normal distribution, at evenly spaced probabilities.
constexpr int kQuantileBits = 12;
const auto& normal_quantiles() {
  static const auto kQuantiles = [] {
    std::array<double, (1 << kQuantileBits) + 1> quantiles{};
    double x = -4;
    for (size_t i = 0; i < quantiles.size(); quantiles[i++] = x) {
      const double probability = (static_cast<double>(i) + 0.5) / quantiles.size();
      for (int step = 0; step < 8; ++step)  // Newton's method, from the quantile before.
        x -= (std::erfc(-x / std::numbers::sqrt2) / 2 - probability) * std::sqrt(2 * std::numbers::pi) *
             std::exp(x * x / 2);
    }
    return quantiles;
  }();
  return kQuantiles;
}

// Inputs may take gigabytes, and the standard library's normal distribution is much slower than interpolating
// between quantiles. The price is that the tails end at 3.7 deviations.
void fill_at_random(Tensor& tensor, int64_t begin, int64_t end, uint64_t seed) {
  std::mt19937_64 engine(seed);
  const auto normal = [&, &quantiles = normal_quantiles()] {
    const uint64_t bits = engine();
    const size_t below = bits >> (64 - kQuantileBits);
    return quantiles[below] + (quantiles[below + 1] - quantiles[below]) * static_cast<uint32_t>(bits) * 0x1p-32;
  };
  const auto fill = [&](auto* numbers) { std::generate(numbers + begin, numbers + end, normal); };
  const ElementType part = real_type(tensor.type().element);
  if (part == ElementType::F32) return fill(reinterpret_cast<float*>(tensor.data()));
  if (part == ElementType::F64) return fill(reinterpret_cast<double*>(tensor.data()));
  for (int64_t i = begin; i < end; ++i) {
    if (is(part, kFloat))
      tensor.set_number(i, part == ElementType::F8E8M0FNU ? std::abs(normal()) : normal());
    else
      tensor.set_bits(i, engine() % 4);
  }
}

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

// Each chunk has a stream of its own, so the values do not depend on the number of threads.
Tensor RandomValues::operator()(const TensorType& type) {
  constexpr int64_t kChunk = 1 << 16;
  Tensor tensor = allocate_tensor(type);
  const int64_t count = type.bytes() / byte_width(real_type(type.element));
  const int64_t chunks = ceil_div(count, kChunk);
  parallel_for(chunks, 1, [&](int64_t begin, int64_t end) {
    for (int64_t chunk = begin; chunk < end; ++chunk)
      fill_at_random(tensor, chunk * kChunk, std::min(count, (chunk + 1) * kChunk), streams_used_ + chunk);
  });
  streams_used_ += chunks;
  return tensor;
}

std::vector<Tensor> complete_arguments(std::vector<Input> inputs, std::span<const TensorType> declared,
                                       RandomValues* random) {
  if (inputs.size() < declared.size() && !random)
    throw InvalidInput(
        "the program takes {} arguments, but got {}; give the next, of type {}, with --input, or use --random-inputs",
        declared.size(), inputs.size(), declared[inputs.size()]);
  while (inputs.size() < declared.size()) inputs.push_back({declared[inputs.size()], std::nullopt});
  std::vector<Tensor> arguments;
  arguments.reserve(inputs.size());
  for (const auto& [type, values] : inputs)
    arguments.push_back(values ? *values : random ? (*random)(type) : Tensor(type));
  return arguments;
}

}  // namespace treadle::cli
