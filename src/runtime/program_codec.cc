#include "runtime/program_codec.h"

#include <cstring>
#include <tuple>

#include "runtime/memory.h"

namespace treadle {
namespace {

// The last number counts changes within a release to these structs, to abi.h or to the routines' attributes.
constexpr std::string_view kRelease = TREADLE_VERSION "+1";

template <typename T, typename... Kinds>
concept OneOf = (std::is_same_v<std::remove_const_t<T>, Kinds> || ...);

template <typename T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <typename T>
concept List = requires(T list, T::value_type item) { list.push_back(item); };

// Structured bindings, so that a member which is added to one of these structs cannot be forgotten here.
template <typename T>
auto members(T& object) {
  if constexpr (OneOf<T, TensorType, CallAttribute, CodeImage::Import, Launch::Address, DeviceAxis, ShardedType,
                      gpu::Slot, gpu::Operand, std::pair<int, int>>) {
    auto& [a, b] = object;
    return std::tie(a, b);
  } else if constexpr (OneOf<T, CodeImage::Symbol, Sharding, gpu::Extents>) {
    auto& [a, b, c] = object;
    return std::tie(a, b, c);
  } else if constexpr (OneOf<T, CodeImage, ContractionLoop, Placement, gpu::Code>) {
    auto& [a, b, c, d] = object;
    return std::tie(a, b, c, d);
  } else if constexpr (OneOf<T, CallSite, Launch, gpu::Kernel>) {
    auto& [a, b, c, d, e] = object;
    return std::tie(a, b, c, d, e);
  } else if constexpr (OneOf<T, gpu::Program>) {
    auto& [a, b, c, d, e, f] = object;
    return std::tie(a, b, c, d, e, f);
  } else if constexpr (OneOf<T, NativeProgram, gpu::Command>) {
    auto& [a, b, c, d, e, f, g, h] = object;
    return std::tie(a, b, c, d, e, f, g, h);
  } else if constexpr (OneOf<T, Contraction>) {
    auto& [a, b, c, d, e, f, g, h, i] = object;
    return std::tie(a, b, c, d, e, f, g, h, i);
  } else {
    static_assert(OneOf<T, Signature>);
    auto& [a, b, c, d, e, f, g, h, i, j, k] = object;
    return std::tie(a, b, c, d, e, f, g, h, i, j, k);
  }
}

using AttributeValue = decltype(CallAttribute::value);

class Writer {
 public:
  std::string bytes;

  template <typename T>
  void put(const T& object) {
    if constexpr (Plain<T>) {
      append(&object, sizeof object);
    } else if constexpr (OneOf<T, std::string, std::vector<std::byte>>) {
      put(object.size());
      append(object.data(), object.size());
    } else if constexpr (List<T>) {
      put(object.size());
      for (const auto& item : object) put(item);
    } else {
      std::apply([&](const auto&... member) { (put(member), ...); }, members(object));
    }
  }

  void put(const std::optional<int>& number) { put(number.value_or(-1)); }

  void put(const Tensor& tensor) {
    put(tensor.type());
    append(tensor.data(), tensor.type().bytes());
  }

  void put(const Location& location) {
    put(location ? *location.file : std::string());
    put(location.line);
  }

  void put(const AttributeValue& value) {
    put(value.index());
    std::visit([&](const auto& alternative) { put(alternative); }, value);
  }

 private:
  void append(const void* data, size_t size) { bytes.append(static_cast<const char*>(data), size); }
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <typename T>
  T next() {
    T object{};
    get(object);
    return object;
  }

 private:
  template <typename T>
  void get(T& object) {
    if constexpr (OneOf<T, bool>) {
      object = next<uint8_t>() != 0;
    } else if constexpr (Plain<T>) {
      std::memcpy(&object, take(sizeof object), sizeof object);
      if constexpr (OneOf<T, ElementType>) require(object <= ElementType::Token);
    } else if constexpr (OneOf<T, std::string, std::vector<std::byte>>) {
      const auto size = next<size_t>();
      const auto* first = reinterpret_cast<const T::value_type*>(take(size));
      object.assign(first, first + size);
    } else if constexpr (List<T>) {
      require(++depth_ <= kDeepestList);
      for (auto count = next<size_t>(); count > 0; --count) object.push_back(next<typename T::value_type>());
      --depth_;
    } else {
      std::apply([&](auto&... member) { (get(member), ...); }, members(object));
    }
  }

  void get(std::optional<int>& number) {
    if (const int value = next<int>(); value >= 0) number = value;
  }

  void get(Tensor& tensor) {
    const auto type = next<TensorType>();
    require(std::ranges::all_of(type.dims, [](int64_t dim) { return dim >= 0; }));
    const char* data = take(type.bytes());
    tensor = allocate_tensor(type);
    std::memcpy(tensor.data(), data, type.bytes());
  }

  void get(Location& location) {
    if (auto file = next<std::string>(); !file.empty()) location.file = std::make_shared<std::string>(std::move(file));
    get(location.line);
  }

  void get(AttributeValue& value) {
    static_assert(std::variant_size_v<AttributeValue> == 3);
    const auto index = next<size_t>();
    index == 0 ? get(value.emplace<0>()) : index == 1 ? get(value.emplace<1>()) : get(value.emplace<2>());
  }

  static void require(bool holds) {
    if (!holds) throw InvalidInput("the executable's code is damaged; compile the program again");
  }

  const char* take(size_t size) {
    require(size <= rest_.size());
    rest_.remove_prefix(size);
    return rest_.begin() - size;
  }

  static constexpr int kDeepestList = 1000;

  std::string_view rest_;
  int depth_ = 0;
};

template <typename Program>
std::string encoded(const Program& program) {
  Writer writer;
  writer.put(std::string(kRelease));
  writer.put(std::is_same_v<Program, gpu::Program>);
  writer.put(program);
  return std::move(writer.bytes);
}

}  // namespace

std::string encode(const Executable& executable) {
  if (const NativeProgram* program = executable.native_program()) return encoded(*program);
  if (const gpu::Program* program = executable.gpu_program()) return encoded(*program);
  return {};
}

CompiledProgram decode_program(std::string_view bytes) {
  Reader reader(bytes);
  if (const auto release = reader.next<std::string>(); release != kRelease)
    throw Unsupported("this code is from Treadle {}, and not {}; compile the program again", release, kRelease);
  if (reader.next<bool>()) return reader.next<gpu::Program>();
  return reader.next<NativeProgram>();
}

std::unique_ptr<Executable> load_encoded(std::string_view bytes) {
  return std::visit([](auto program) { return load(std::move(program)); }, decode_program(bytes));
}

}  // namespace treadle
