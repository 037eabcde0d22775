#include "import/mlir/translate.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectResourceBlobManager.h>

#include "import/limits.h"
#include "import/mlir/struct_attributes.h"

namespace treadle {
namespace {

using mlir::dyn_cast;
using mlir::isa;
using source::Attribute;

std::string spelling(mlir::Type type) {
  std::string text;
  llvm::raw_string_ostream(text) << type;
  return text;
}

std::optional<ElementType> element_type(mlir::Type type) {
  if (type.isIndex()) return ElementType::S64;
  if (type.isSignedInteger()) return parse_element_type(fmt::format("s{}", type.getIntOrFloatBitWidth()));
  if (!isa<mlir::IntegerType, mlir::FloatType, mlir::ComplexType, mlir::OpaqueType>(type)) return std::nullopt;
  const std::string name = spelling(type);
  return name == "!mhlo.token" ? ElementType::Token : parse_element_type(name);
}

// The location that `location` wraps most directly: the callee of a call site, or the first of several.
mlir::LocationAttr inner_location(mlir::LocationAttr location) {
  return llvm::TypeSwitch<mlir::LocationAttr, mlir::LocationAttr>(location)
      .Case([](mlir::NameLoc name) { return name.getChildLoc(); })
      .Case([](mlir::CallSiteLoc call) { return call.getCallee(); })
      .Case([](mlir::FusedLoc fused) -> mlir::LocationAttr {
        if (fused.getLocations().empty()) return {};
        return fused.getLocations().front();
      })
      .Default([](mlir::LocationAttr) { return mlir::LocationAttr(); });
}

// MLIR uniques types, attributes and file names, so each is translated once.
class Translator {
 public:
  source::Program program(mlir::Block& top, KernelSources& kernels) {
    kernels_ = &kernels;
    source::Program program;
    mlir::Block* body = &top;
    while (mlir::Operation* module = only_module(*body)) {
      program.set_module(attributes_of(*module));
      body = &module->getRegion(0).front();
    }
    kernels.collect(*body);
    for (mlir::Operation& op : *body) {
      if (kernels.has_taken(op)) continue;
      if (name_of(op) == "sdy.mesh") program.add_mesh(attributes_of(op));
      if (name_of(op) == "func" && op.getNumRegions() == 1 && !op.getRegion(0).empty()) add_function(program, op);
    }
    return program;
  }

  Attribute attribute(mlir::Attribute attribute) {
    if (!attribute) return {};
    if (const auto known = attributes_.find(attribute); known != attributes_.end()) return known->second;
    const limits::Nested nested(depth_, location_);
    Attribute translated = new_attribute(attribute);
    return attributes_[attribute] = std::move(translated);
  }

  Location location(mlir::LocationAttr location) {
    while (location && !isa<mlir::FileLineColRange>(location)) location = inner_location(location);
    if (!location) return {};
    const auto place = mlir::cast<mlir::FileLineColRange>(location);
    std::shared_ptr<const std::string>& file = files_[place.getFilename()];
    if (!file) file = std::make_shared<std::string>(place.getFilename().str());
    return {file, static_cast<int>(place.getStartLine())};
  }

 private:
  static llvm::StringRef name_of(mlir::Operation& op) { return source::op_name(op.getName().getStringRef()); }

  static mlir::Operation* only_module(mlir::Block& block) {
    if (!llvm::hasSingleElement(block)) return nullptr;
    mlir::Operation& op = block.front();
    return name_of(op) == "builtin.module" && op.getNumRegions() == 1 && !op.getRegion(0).empty() ? &op : nullptr;
  }

  void add_function(source::Program& program, mlir::Operation& op) {
    location_ = location(op.getLoc());
    const Attribute attributes = attributes_of(op);
    function_ = {.location = location_};
    function_.body = block(op.getRegion(0));
    program.add_function(attributes, std::move(function_));
  }

  source::Block block(mlir::Region& region) {
    const limits::Nested nested(depth_, location_);
    if (!region.hasOneBlock() || region.front().empty() || !name_of(region.front().back()).ends_with("return"))
      throw InvalidInput(location_, "a region must be one block that ends in a return");
    mlir::Block& ops = region.front();
    source::Block block{.arguments = define(ops.getArguments())};
    block.ops.reserve(ops.getOperations().size() - 1);
    for (mlir::Operation& op : llvm::drop_end(ops)) block.ops.push_back(operation(op));
    location_ = location(ops.back().getLoc());
    block.results = use(ops.back().getOperands());

    for (const mlir::Value argument : ops.getArguments()) visible_.erase(argument);
    for (mlir::Operation& op : ops)
      for (const mlir::Value result : op.getResults()) visible_.erase(result);
    return block;
  }

  source::Op operation(mlir::Operation& op) {
    source::Op translated{.name = name_of(op).str(), .location = location(op.getLoc())};
    location_ = translated.location;
    translated.operands = use(op.getOperands());
    translated.attributes = attributes_of(op);
    if (Attribute::Dictionary code = kernels_->code_of(op, location_); !code.empty()) {
      llvm::append_range(code, *translated.attributes.as<Attribute::Dictionary>());
      translated.attributes = Attribute(std::move(code));
    }
    for (mlir::Region& region : op.getRegions()) translated.regions.push_back(block(region));
    location_ = translated.location;
    translated.results = define(op.getResults());
    return translated;
  }

  std::vector<source::ValueId> define(mlir::ValueRange values) {
    std::vector<source::ValueId> ids;
    for (const mlir::Value value : values) ids.push_back(visible_[value] = function_.add_value(type(value.getType())));
    return ids;
  }

  std::vector<source::ValueId> use(mlir::ValueRange values) {
    std::vector<source::ValueId> ids;
    ids.reserve(values.size());
    for (const mlir::Value value : values) {
      const auto found = visible_.find(value);
      if (found == visible_.end()) throw InvalidInput(location_, "operand {} is used before it is defined", ids.size());
      ids.push_back(found->second);
    }
    return ids;
  }

  source::TypeRef type(mlir::Type type) {
    if (const auto known = types_.find(type); known != types_.end()) return known->second;
    const limits::Nested nested(depth_, location_);
    source::TypeRef translated;
    if (const auto tuple = dyn_cast<mlir::TupleType>(type)) {
      std::vector<source::TypeRef> elements;
      for (const mlir::Type element : tuple) elements.push_back(this->type(element));
      translated = source::tuple_type(location_, std::move(elements));
    } else {
      translated = source::array_type(location_, array(type));
    }
    return types_[type] = translated;
  }

  // A type that is not a tensor, such as a token or a number's, counts as rank 0.
  TensorType array(mlir::Type type) const {
    const auto tensor = dyn_cast<mlir::RankedTensorType>(type);
    const std::optional<ElementType> element = element_type(tensor ? tensor.getElementType() : type);
    if (!element) throw Unsupported(location_, "the type {} is not supported", spelling(type));
    TensorType array{*element, {}};
    if (tensor)
      for (const int64_t dim : tensor.getShape())
        array.dims.push_back(mlir::ShapedType::isDynamic(dim) ? source::kDynamic : dim);
    return array;
  }

  // Properties and other attributes in one dictionary, with the fields of dimension numbers spliced in.
  Attribute attributes_of(mlir::Operation& op) {
    Attribute plain = attribute(op.getRawDictionaryAttrs());
    const Attribute properties = op.getPropertiesStorageSize() ? attribute(op.getPropertiesAsAttribute()) : Attribute();
    const auto is_nested = [](const auto& entry) { return entry.first.ends_with("dimension_numbers"); };
    if (!properties && std::ranges::none_of(*plain.as<Attribute::Dictionary>(), is_nested)) return plain;

    Attribute::Dictionary entries;
    const auto append = [&](const Attribute& more) {
      if (const auto* dictionary = more.as<Attribute::Dictionary>()) llvm::append_range(entries, *dictionary);
    };
    append(properties);
    append(plain);
    if (const auto nested = std::ranges::find_if(entries, is_nested); nested != entries.end())
      append(Attribute(nested->second));
    return Attribute(std::move(entries));
  }

  Attribute new_attribute(mlir::Attribute attribute) {
    return llvm::TypeSwitch<mlir::Attribute, Attribute>(attribute)
        .Case([&](mlir::DictionaryAttr dictionary) {
          Attribute::Dictionary entries;
          for (const mlir::NamedAttribute entry : dictionary)
            entries.emplace_back(entry.getName().str(), this->attribute(entry.getValue()));
          return Attribute(std::move(entries));
        })
        .Case([&](mlir::ArrayAttr array) {
          Attribute::List items;
          for (const mlir::Attribute item : array) items.push_back(this->attribute(item));
          return Attribute(std::move(items));
        })
        .Case([](mlir::StringAttr text) { return Attribute(text.str()); })
        .Case([](mlir::SymbolRefAttr symbol) { return Attribute(symbol.getLeafReference().str()); })
        .Case([](mlir::UnitAttr) { return Attribute::of(1); })
        .Case([&](mlir::IntegerAttr number) { return scalar(number.getType(), number.getValue()); })
        .Case([&](mlir::FloatAttr number) { return scalar(number.getType(), number.getValue().bitcastToAPInt()); })
        .Case([&](mlir::DenseArrayAttr list) {
          return literal({array(list.getElementType()).element, {list.size()}}, list.getRawData());
        })
        .Case([&](mlir::DenseIntOrFPElementsAttr dense) { return literal(array(dense.getType()), dense.getRawData()); })
        .Case([&](mlir::DenseResourceElementsAttr resource) {
          const mlir::AsmResourceBlob* blob = resource.getRawHandle().getBlob();
          const TensorType type = array(resource.getType());
          return blob ? literal(type, blob->getData()) : Attribute(source::Literal{type, {}});
        })
        .Case([&](mlir::OpaqueAttr opaque) {
          if (opaque.getDialectNamespace() == "sdy") return Attribute(opaque.getAttrData().str());
          const bool ours = llvm::is_contained({"stablehlo", "mhlo", "chlo"}, opaque.getDialectNamespace().strref());
          return ours ? parse_struct_attribute(opaque.getAttrData(), location_) : Attribute();
        })
        .Default([](mlir::Attribute) { return Attribute(); });
  }

  Attribute scalar(mlir::Type type, const llvm::APInt& bits) const {
    const std::optional<ElementType> element = element_type(type);
    if (!element) return {};
    return Attribute(source::Literal{{*element, {}}, Tensor::scalar_bits(*element, bits.getZExtValue())});
  }

  Attribute literal(const TensorType& type, llvm::ArrayRef<char> bytes) const {
    return Attribute(source::make_literal(location_, type, {bytes.data(), bytes.size()}));
  }

  llvm::DenseMap<mlir::Type, source::TypeRef> types_;
  llvm::DenseMap<mlir::Attribute, Attribute> attributes_;
  llvm::DenseMap<mlir::StringAttr, std::shared_ptr<const std::string>> files_;
  llvm::DenseMap<mlir::Value, source::ValueId> visible_;
  KernelSources* kernels_ = nullptr;
  source::Function function_;
  Location location_;  // Of the op at hand.
  int depth_ = 0;
};

}  // namespace

source::Program translate_program(mlir::Block& top, KernelSources& kernels) {
  return Translator().program(top, kernels);
}

Attribute translate_attribute(mlir::Attribute attribute) { return Translator().attribute(attribute); }

Location innermost_location(mlir::Location location) { return Translator().location(location); }

}  // namespace treadle
