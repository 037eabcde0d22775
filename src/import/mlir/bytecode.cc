#include <llvm/ADT/StringExtras.h>
#include <mlir/AsmParser/AsmParser.h>
#include <mlir/Bytecode/BytecodeImplementation.h>
#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Builders.h>

#include <atomic>

#include "import/mlir/bytecode_tables.h"
#include "import/mlir/dialects.h"

namespace treadle {
namespace {

using namespace bytecode;
using llvm::StringRef;
using mlir::Attribute;
using mlir::Type;

template <typename Layouts>
auto find_code(const Layouts& layouts, uint64_t code) {
  const auto found = llvm::find_if(layouts, [&](const auto& layout) { return layout.code == code; });
  return found == std::end(layouts) ? nullptr : &*found;
}

// Decodes one attribute or type. After a read has failed, the others do nothing and give harmless values.
class Decoder {
 public:
  explicit Decoder(mlir::DialectBytecodeReader& reader) : reader_(reader), builder_(reader.getContext()) {}

  template <typename Result>
  Result checked(Result result) const {
    return ok_ ? result : Result();
  }

  Attribute vhlo_attribute() {
    const uint64_t code = number();
    if (const EnumLayout* layout = find_code(kVhloEnums, code)) return enumerator(layout->names);
    if (const StructLayout* layout = find_code(kVhloStructs, code)) return structure(layout->fields);
    switch (static_cast<AttributeCode>(std::min<uint64_t>(code, UINT8_MAX))) {
      case AttributeCode::Array: return builder_.getArrayAttr(list(&Decoder::attribute));
      case AttributeCode::Boolean: return builder_.getBoolAttr(number() != 0);
      case AttributeCode::Dictionary: return dictionary();
      case AttributeCode::Float:
      case AttributeCode::Integer: return scalar();
      case AttributeCode::String: return string();
      case AttributeCode::Tensor: return tensor();
      case AttributeCode::Type: return mlir::TypeAttr::get(type());
    }
    return fail("unknown VHLO attribute code " + llvm::Twine(code));
  }

  Attribute sdy_attribute() {
    const uint64_t code = number();
    const StructLayout* layout = find_code(kSdyStructs, code);
    return layout ? structure(layout->fields) : fail("unknown sdy attribute code " + llvm::Twine(code));
  }

  Type vhlo_type() {
    const uint64_t code = number();
    if (const PlainType* plain = find_code(kVhloTypes, code))
      return mlir::parseType(plain->spelling, builder_.getContext(), nullptr, /*isKnownNullTerminated=*/true);
    switch (static_cast<TypeCode>(std::min<uint64_t>(code, UINT8_MAX))) {
      case TypeCode::Complex: return mlir::ComplexType::get(type());
      case TypeCode::Function: {
        const auto inputs = list(&Decoder::type);
        return builder_.getFunctionType(inputs, list(&Decoder::type));
      }
      case TypeCode::EncodedTensor: attribute(); [[fallthrough]];
      case TypeCode::Tensor:
      case TypeCode::Buffer: {
        const auto shape = list(&Decoder::integer);
        return mlir::RankedTensorType::get(shape, type());
      }
      case TypeCode::UnrankedTensor: return mlir::UnrankedTensorType::get(type());
      case TypeCode::Tuple:
      case TypeCode::Future: return builder_.getTupleType(list(&Decoder::type));
      case TypeCode::Quantized:
      case TypeCode::QuantizedPerAxis: return fail("quantized types are not supported");
    }
    return fail("unknown VHLO type code " + llvm::Twine(code));
  }

 private:
  template <typename Value>
  Value read(llvm::LogicalResult (mlir::DialectBytecodeReader::*method)(Value&), Value fallback = {}) {
    Value value{};
    ok_ = ok_ && mlir::succeeded((reader_.*method)(value));
    return ok_ ? value : fallback;
  }

  uint64_t number() { return read(&mlir::DialectBytecodeReader::readVarInt); }
  int64_t integer() { return read(&mlir::DialectBytecodeReader::readSignedVarInt); }
  Attribute string() { return builder_.getStringAttr(read(&mlir::DialectBytecodeReader::readString)); }
  Type type() { return read<Type>(&mlir::DialectBytecodeReader::readType, builder_.getNoneType()); }
  Attribute attribute() { return read<Attribute>(&mlir::DialectBytecodeReader::readAttribute, builder_.getUnitAttr()); }

  // Unlike MLIR's readList, this does not trust the length with an allocation.
  template <typename Item>
  llvm::SmallVector<Item> list(Item (Decoder::*item)()) {
    llvm::SmallVector<Item> items;
    for (uint64_t left = number(); left > 0 && ok_; --left) items.push_back((this->*item)());
    return items;
  }

  std::nullptr_t fail(const llvm::Twine& message) {
    if (std::exchange(ok_, false)) reader_.emitError(message);
    return nullptr;
  }

  Attribute enumerator(StringRef names) {
    uint64_t left = number();
    for (const StringRef name : llvm::split(names, ' '))
      if (left-- == 0) return builder_.getStringAttr(name);
    return fail("a number stands for none of " + names);
  }

  Attribute field(char kind) {
    switch (kind) {
      case 'i': return builder_.getI64IntegerAttr(integer());
      case 'I': return builder_.getDenseI64ArrayAttr(list(&Decoder::integer));
      case 'u': return builder_.getI64IntegerAttr(static_cast<int64_t>(number()));
      case 'b': return builder_.getBoolAttr(read(&mlir::DialectBytecodeReader::readBool));
      case 's': return string();
      case 'A': return builder_.getArrayAttr(list(&Decoder::attribute));
      case '?': return read<Attribute>(&mlir::DialectBytecodeReader::readOptionalAttribute);
      case '!': return number() ? attribute() : Attribute();
      default: return attribute();
    }
  }

  Attribute structure(StringRef fields) {
    mlir::NamedAttrList entries;
    for (const StringRef name_and_kind : llvm::split(fields, ' '))
      if (const Attribute value = field(name_and_kind.back())) entries.append(name_and_kind.drop_back(2), value);
    return entries.getDictionary(builder_.getContext());
  }

  Attribute dictionary() {
    mlir::NamedAttrList entries;
    for (uint64_t left = number(); left > 0; --left) {
      const auto name = mlir::dyn_cast<mlir::StringAttr>(attribute());
      if (!name) return fail("the key of a dictionary is not a string");
      entries.append(name, attribute());
    }
    return entries.getDictionary(builder_.getContext());
  }

  Attribute scalar() {
    const Type element = type();
    if (!element.isIntOrIndexOrFloat()) return fail("a number has a type that is not a number's");
    const auto bits = reader_.readAPIntWithKnownWidth(element.isIndex() ? 64 : element.getIntOrFloatBitWidth());
    if (mlir::failed(bits)) return fail("a number is cut short");
    auto real = mlir::dyn_cast<mlir::FloatType>(element);
    if (real) return mlir::FloatAttr::get(real, llvm::APFloat(real.getFloatSemantics(), *bits));
    return mlir::IntegerAttr::get(element, *bits);
  }

  // The elements stay in the input, so that the context neither copies nor hashes a large constant.
  Attribute tensor() {
    static std::atomic<uint64_t> count;
    const auto shaped = mlir::dyn_cast<mlir::RankedTensorType>(type());
    const llvm::ArrayRef<char> bytes = read(&mlir::DialectBytecodeReader::readBlob);
    if (!shaped) return fail("a constant has a type that is not a tensor's");
    return mlir::DenseResourceElementsAttr::get(shaped, std::to_string(++count),
                                                mlir::UnmanagedAsmResourceBlob::allocateWithAlign(bytes, 1));
  }

  mlir::DialectBytecodeReader& reader_;
  mlir::Builder builder_;
  bool ok_ = true;
};

struct VhloEncoding : mlir::BytecodeDialectInterface {
  explicit VhloEncoding(mlir::Dialect* dialect) : BytecodeDialectInterface(dialect) {}

  Attribute readAttribute(mlir::DialectBytecodeReader& reader) const override {
    Decoder decoder(reader);
    return decoder.checked(decoder.vhlo_attribute());
  }

  Type readType(mlir::DialectBytecodeReader& reader) const override {
    Decoder decoder(reader);
    return decoder.checked(decoder.vhlo_type());
  }
};

struct SdyEncoding : mlir::BytecodeDialectInterface {
  explicit SdyEncoding(mlir::Dialect* dialect) : BytecodeDialectInterface(dialect) {}

  Attribute readAttribute(mlir::DialectBytecodeReader& reader) const override {
    Decoder decoder(reader);
    return decoder.checked(decoder.sdy_attribute());
  }
};

// The attributes of each op that has some, by the op's full name.
const llvm::StringMap<StringRef>& op_layouts() {
  static const llvm::StringMap<StringRef> kLayouts = [] {
    llvm::StringMap<StringRef> layouts;
    const auto add = [&](StringRef prefix, llvm::ArrayRef<OpLayout> table) {
      for (const OpLayout& layout : table)
        for (const StringRef op : llvm::split(layout.ops, ' ')) layouts[(prefix + op).str()] = layout.attributes;
    };
    add("vhlo.", kVhloOps);
    add("sdy.", kSdyOps);
    return layouts;
  }();
  return kLayouts;
}

// Reads the properties of an op as plain attributes. MLIR fixes the names of the methods.
struct PropertyReader : mlir::BytecodeOpInterface::FallbackModel<PropertyReader> {
  // NOLINTNEXTLINE(readability-identifier-naming)
  static llvm::LogicalResult readProperties(mlir::DialectBytecodeReader& reader, mlir::OperationState& state) {
    for (StringRef name : llvm::split(op_layouts().lookup(state.name.getStringRef()), ' ')) {
      Attribute value;
      if (mlir::failed(name.consume_back("?") ? reader.readOptionalAttribute(value) : reader.readAttribute(value)))
        return mlir::failure();
      if (value) state.addAttribute(name, value);
    }
    return mlir::success();
  }

  // NOLINTNEXTLINE(readability-identifier-naming)
  void writeProperties(mlir::Operation* /*op*/, mlir::DialectBytecodeWriter& /*writer*/) const {}
};

void attach_property_readers(mlir::Dialect& dialect) {
  for (const StringRef name : op_layouts().keys())
    if (name.starts_with(dialect.getNamespace()))
      mlir::OperationName(name, dialect.getContext()).attachInterface<PropertyReader>();
}

}  // namespace

void add_vhlo_bytecode(mlir::Dialect& dialect) {
  dialect.addInterface<VhloEncoding>();
  attach_property_readers(dialect);
}

void add_sdy_bytecode(mlir::Dialect& dialect) {
  dialect.addInterface<SdyEncoding>();
  attach_property_readers(dialect);
}

}  // namespace treadle
