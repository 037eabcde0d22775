#include "runtime/program_codec.h"

#include <cstring>
#include <tuple>

#include "runtime/memory.h"

namespace treadle {
namespace {

template <typename T, typename... Kinds>
concept OneOf = (std::is_same_v<std::remove_const_t<T>, Kinds> || ...);

template <typename T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T>;

// Structured bindings, so that a member which is added to one of these structs cannot be forgotten here.
template <typename T>
auto members(T& object) {
  if constexpr (OneOf<T, TensorType, CallAttribute, CodeImage::Import, Launch::Address, DeviceAxis, ShardedType>) {
    auto& [a, b] = object;
    return std::tie(a, b);
  } else if constexpr (OneOf<T, CodeImage::Symbol, Sharding>) {
    auto& [a, b, c] = object;
    return std::tie(a, b, c);
  } else if constexpr (OneOf<T, CodeImage, ContractionLoop, Placement>) {
    auto& [a, b, c, d] = object;
    return std::tie(a, b, c, d);
  } else if constexpr (OneOf<T, CallSite, Launch>) {
    auto& [a, b, c, d, e] = object;
    return std::tie(a, b, c, d, e);
  } else if constexpr (OneOf<T, NativeProgram>) {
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
    } else if constexpr (requires { object.size(), object.begin(); }) {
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
    } else if constexpr (requires { object.size(), object.begin(); }) {
      for (auto count = next<size_t>(); count > 0; --count) object.push_back(next<typename T::value_type>());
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
    require(++depth_ <= kDeepestAttribute);
    index == 0 ? get(value.emplace<0>()) : index == 1 ? get(value.emplace<1>()) : get(value.emplace<2>());
    --depth_;
  }

  static void require(bool holds) {
    if (!holds) throw InvalidInput("the executable's code is damaged; compile the program again");
  }

  const char* take(size_t size) {
    require(size <= rest_.size());
    rest_.remove_prefix(size);
    return rest_.begin() - size;
  }

  static constexpr int kDeepestAttribute = 1000;

  std::string_view rest_;
  int depth_ = 0;
};

}  // namespace

std::string encode(const NativeProgram& program) {
  Writer writer;
  writer.put(program);
  return std::move(writer.bytes);
}

NativeProgram decode_native_program(std::string_view bytes) { return Reader(bytes).next<NativeProgram>(); }

}  // namespace treadle
