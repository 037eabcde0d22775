// The pretty form of most ops is a run of operands and `key = value` items, a dictionary and some types. One parser
// reads them all, with a table for the names; the few ops that look different have a function each.
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSwitch.h>
#include <mlir/IR/Builders.h>

#include "import/mlir/dialects.h"
#include "import/source.h"

namespace treadle {
namespace {

using llvm::StringRef;
using mlir::failure;
using mlir::ParseResult;
using mlir::success;
using Delimiter = mlir::AsmParser::Delimiter;
using Argument = mlir::OpAsmParser::Argument;
using Types = llvm::SmallVector<mlir::Type>;

// What a plain list of types stands for, where a function type would say it all.
enum class ShortTypes : uint8_t {
  Same,          // The operands', the last repeated as needed; the result has the last too.
  Operands,      // As Same, with no result.
  Pairwise,      // Each operand's, and the matching result's.
  ComplexParts,  // The result's; the operands are its parts.
  TupleElements  // The result's; the operands are its elements.
};

struct Syntax {
  // The attribute that each item sets: "key=attribute", or "attribute" for the next item without a key. A key that is
  // not listed is the attribute's own name. An item that sets "-" cannot change a result, and is skipped.
  StringRef items;
  ShortTypes types = ShortTypes::Same;
};

const llvm::StringMap<Syntax>& syntax_table() {
  static const llvm::StringMap<Syntax> kTable = {
      {"broadcast", {"sizes=broadcast_sizes"}},
      {"broadcast_in_dim", {"dims=broadcast_dimensions"}},
      {"compare", {"comparison_direction compare_type"}},
      {"complex", {"", ShortTypes::ComplexParts}},
      {"composite", {"name"}},
      {"concatenate", {"dim=dimension"}},
      {"convolution", {"dim_numbers=dimension_numbers"}},
      {"custom_call", {"call_target_name"}},
      {"dot", {"precision=-"}},
      {"dot_general",
       {"batching_dims=batching_dimensions contracting_dims=contracting_dimensions precision=- algorithm=-"}},
      {"dynamic_broadcast_in_dim", {"dims=broadcast_dimensions"}},
      {"dynamic_iota", {"dim=iota_dimension"}},
      {"dynamic_slice", {"sizes=slice_sizes"}},
      {"einsum", {"config=einsum_config"}},
      {"fft", {"type=fft_type length=fft_length"}},
      {"get_dimension_size", {"dim=dimension"}},
      {"get_tuple_element", {"index"}},
      {"iota", {"dim=iota_dimension"}},
      {"optimization_barrier", {"", ShortTypes::Pairwise}},
      {"pad", {"low=edge_padding_low high=edge_padding_high interior=interior_padding"}},
      {"reverse", {"dims=dimensions"}},
      {"rng", {"distribution=rng_distribution"}},
      {"rng_bit_generator", {"algorithm=rng_algorithm"}},
      {"set_dimension_size", {"dim=dimension"}},
      {"slice", {"ranges"}},
      {"transpose", {"dims=permutation"}},
      {"tuple", {"", ShortTypes::TupleElements}},
      {"unary_einsum", {"config=einsum_config"}},
      {"check.expect_almost_eq", {"", ShortTypes::Operands}},
      {"check.expect_close", {"", ShortTypes::Operands}},
      {"check.expect_eq", {"", ShortTypes::Operands}},
      {"sdy.named_computation", {"- in_shardings=- out_shardings=-"}},
      {"sdy.reshard", {"sharding"}},
      {"sdy.sharding_constraint", {"sharding"}},
      {"sdy.sharding_group", {"", ShortTypes::Operands}},
  };
  return kTable;
}

class OpParser {
 public:
  OpParser(mlir::OpAsmParser& parser, mlir::OperationState& state)
      : parser_(parser),
        state_(state),
        builder_(parser.getBuilder()),
        name_(source::op_name(state.name.getStringRef())),
        syntax_(syntax_table().lookup(name_)) {}

  ParseResult parse() {
    const auto form =
        llvm::StringSwitch<ParseResult (OpParser::*)()>(name_)
            .Cases({"constant", "chlo.constant", "sdy.constant"}, &OpParser::constant)
            .Cases({"return", "sdy.return"}, &OpParser::terminator)
            .Cases({"check.expect_eq_const", "check.expect_almost_eq_const"}, &OpParser::constant_check)
            .Cases({"sdy.manual_computation", "sdy.named_computation"}, &OpParser::computation)
            .Cases({"enzymexla.kernel_call", "enzymexla.jit_call", "enzymexla_tt_ext.call"}, &OpParser::kernel_call)
            .Case("sdy.mesh", &OpParser::mesh)
            .Case("while", &OpParser::while_loop)
            .Case("reduce", &OpParser::reduce)
            .Case("chlo.scan", &OpParser::scan)
            .Default(&OpParser::common);
    return failure((this->*form)() ||
                   parser_.resolveOperands(operands_, operand_types_, parser_.getNameLoc(), state_.operands));
  }

 private:
  // The forms of ops.

  ParseResult common() {
    if (dictionary() || items() || dictionary()) return failure();
    return syntax_.types == ShortTypes::Pairwise && operands_.empty() ? success() : types();
  }

  ParseResult constant() { return failure(dictionary() || typed_value(state_.types)); }

  ParseResult terminator() {
    if (dictionary() || parser_.parseOperandList(operands_) || dictionary()) return failure();
    return operands_.empty() ? success() : parser_.parseColonTypeList(operand_types_);
  }

  // %actual, dense<...> : type, tolerance = 0.1
  ParseResult constant_check() {
    if (operand() || parser_.parseComma() || typed_value(operand_types_)) return failure();
    return failure((mlir::succeeded(parser_.parseOptionalComma()) && item()) || dictionary());
  }

  // @name = <axes>
  ParseResult mesh() {
    return failure(value("sym_name") || parser_.parseEqual() || group_as_text("mesh") || dictionary());
  }

  // @kernel clusters in (x, y, z) blocks in (x, y, z) threads in (x, y, z) shmem = %bytes (operands) {...} : type,
  // where each launch size may be missing. The operands come in the order of the generic form.
  ParseResult kernel_call() {
    using Operands = llvm::SmallVector<mlir::OpAsmParser::UnresolvedOperand>;
    const auto sizes = [&](StringRef keyword, Operands& into) -> ParseResult {
      return failure(mlir::succeeded(parser_.parseOptionalKeyword(keyword)) &&
                     (parser_.parseKeyword("in") || parser_.parseOperandList(into, 3, Delimiter::Paren)));
    };
    Operands clusters, blocks, threads, arrays;
    mlir::SymbolRefAttr callee;
    if (parser_.parseAttribute(callee, builder_.getNoneType(), "fn", state_.attributes) ||
        sizes("clusters", clusters) || sizes("blocks", blocks) || sizes("threads", threads) ||
        (mlir::succeeded(parser_.parseOptionalKeyword("shmem")) &&
         (parser_.parseEqual() || parser_.parseOperand(threads.emplace_back()))) ||
        parser_.parseOperandList(arrays, Delimiter::Paren))
      return failure();
    state_.addAttribute("has_clusters", builder_.getBoolAttr(!clusters.empty()));
    for (const Operands& group : {blocks, threads, clusters}) llvm::append_range(operands_, group);
    operand_types_.assign(operands_.size(), mlir::RankedTensorType::get({}, builder_.getI64Type()));
    llvm::append_range(operands_, arrays);
    return failure(dictionary() || types());
  }

  // (operands) shardings (arguments) {body} : type
  ParseResult computation() {
    llvm::SmallVector<Argument> arguments;
    return failure(items() || typed_arguments(arguments) || region(arguments) || dictionary() || types());
  }

  // (inputs) inits(carries) dimension=0 attributes {...} {body} : type
  ParseResult scan() {
    if (parser_.parseOperandList(operands_, Delimiter::Paren) || parser_.parseKeyword("inits")) return failure();

    return failure(parser_.parseOperandList(operands_, Delimiter::Paren) || item() ||
                   parser_.parseOptionalAttrDictWithKeyword(state_.attributes) || region({}) || types());
  }

  // (%argument = %operand, ...) : types attributes {...} cond {...} do {...}
  ParseResult while_loop() {
    llvm::SmallVector<Argument> arguments;
    if (parser_.parseAssignmentList(arguments, operands_) || parser_.parseOptionalColonTypeList(operand_types_))
      return failure();
    if (arguments.size() != operand_types_.size()) return error("expected a type for each operand");
    for (auto [argument, type] : llvm::zip(arguments, operand_types_)) argument.type = type;
    state_.addTypes(operand_types_);
    return failure(parser_.parseOptionalAttrDictWithKeyword(state_.attributes) || parser_.parseKeyword("cond") ||
                   region(arguments) || parser_.parseKeyword("do") || region(arguments));
  }

  // (%array init: %initial), ... [applies OP] across dimensions = [...] : type [reducer (%a: T, %b: T) ... {body}]
  ParseResult reduce() {
    llvm::SmallVector<mlir::OpAsmParser::UnresolvedOperand> initials;
    const auto pair = [&] {
      return failure(parser_.parseLParen() || operand() || parser_.parseKeyword("init") || parser_.parseColon() ||
                     parser_.parseOperand(initials.emplace_back()) || parser_.parseRParen());
    };
    StringRef applied;
    if (parser_.parseCommaSeparatedList(pair) ||
        (mlir::succeeded(parser_.parseOptionalKeyword("applies")) && parser_.parseKeyword(&applied)) ||
        parser_.parseKeyword("across") || item() || dictionary() || types())
      return failure();
    llvm::append_range(operands_, initials);
    return applied.empty() ? reducer() : applied_region(applied);
  }

  ParseResult reducer() {
    if (parser_.parseKeyword("reducer")) return failure();
    llvm::SmallVector<Argument> so_far;
    llvm::SmallVector<Argument> next;
    while (at('(')) {
      llvm::SmallVector<Argument> pair;
      if (typed_arguments(pair)) return failure();
      if (pair.size() != 2) return error("expected the arguments of a reducer in pairs");
      so_far.push_back(pair[0]);
      next.push_back(pair[1]);
    }
    llvm::append_range(so_far, next);
    return region(so_far);
  }

  ParseResult applied_region(StringRef applied) {
    if (operand_types_.size() != 2) return error("expected one array and one initial value");
    const mlir::Type scalar = operand_types_[1];
    mlir::OpBuilder ops(builder_.getContext());
    mlir::Block* body = ops.createBlock(state_.addRegion(), {}, {scalar, scalar}, {state_.location, state_.location});
    mlir::Operation* op = ops.create(state_.location, ops.getStringAttr(applied), body->getArguments(), scalar);
    ops.create(state_.location, ops.getStringAttr("stablehlo.return"), op->getResults());
    return success();
  }

  // Their parts.

  const char* position() { return parser_.getCurrentLocation().getPointer(); }
  bool at(char first) { return *position() == first; }
  ParseResult error(const llvm::Twine& message) { return parser_.emitError(parser_.getCurrentLocation(), message); }
  ParseResult operand() { return parser_.parseOperand(operands_.emplace_back()); }
  ParseResult dictionary() { return parser_.parseOptionalAttrDict(state_.attributes); }
  ParseResult region(llvm::ArrayRef<Argument> arguments) { return parser_.parseRegion(*state_.addRegion(), arguments); }

  ParseResult typed_arguments(llvm::SmallVector<Argument>& arguments) {
    return parser_.parseArgumentList(arguments, Delimiter::Paren, /*allowType=*/true);
  }

  ParseResult typed_value(llvm::SmallVectorImpl<mlir::Type>& types) {
    mlir::TypedAttr value;
    if (parser_.parseAttribute(value, "value", state_.attributes)) return failure();
    types.push_back(value.getType());
    return success();
  }

  // Commas separate nothing that is ambiguous, and the first operands may be in parentheses.
  ParseResult items() {
    bool in_parentheses = false;
    bool had_parentheses = false;
    while (!at('{') && !at(':') && !at('}') && !at('\0')) {
      if (at('(') && (had_parentheses || !operands_.empty())) break;
      if (mlir::succeeded(parser_.parseOptionalLParen())) {
        in_parentheses = had_parentheses = true;
      } else if (in_parentheses && mlir::succeeded(parser_.parseOptionalRParen())) {
        in_parentheses = false;
        if (syntax_.types == ShortTypes::Pairwise) break;
      } else if (mlir::failed(parser_.parseOptionalComma()) && (at('%') ? operand() : item())) {
        return failure();
      }
    }
    return in_parentheses ? parser_.parseRParen() : success();
  }

  ParseResult item() {
    StringRef word;
    if (mlir::succeeded(parser_.parseOptionalKeyword(&word)) && mlir::succeeded(parser_.parseOptionalEqual()))
      return value(attribute_for(word));
    const StringRef attribute = next_keyless_attribute();
    if (attribute.empty()) return error("unexpected text in " + state_.name.getStringRef());
    return word.empty() ? value(attribute) : set(attribute, builder_.getStringAttr(word));
  }

  StringRef attribute_for(StringRef key) const {
    for (StringRef entry : llvm::split(syntax_.items, ' '))
      if (entry.consume_front(key) && entry.consume_front("=")) return entry;
    return key;
  }

  StringRef next_keyless_attribute() {
    const auto [first, rest] = syntax_.items.split(' ');
    if (first.contains('=')) return {};
    syntax_.items = rest;
    return first;
  }

  ParseResult set(const llvm::Twine& attribute, mlir::Attribute value) {
    state_.attributes.set(builder_.getStringAttr(attribute), value);
    return success();
  }

  ParseResult value(StringRef attribute) {
    if (attribute == "-") return skip_group();
    if (name_.starts_with("sdy.") && (at('<') || at('[') || at('{'))) return group_as_text(attribute);
    if (attribute == "ranges") return slice_ranges();
    if (attribute == "dimension_numbers") return convolution_labels();
    if (attribute == "window") return window();
    if (attribute == "format") return float_format();
    if (StringRef word; mlir::succeeded(parser_.parseOptionalKeyword(&word))) {
      if (word == "true" || word == "false") return set(attribute, builder_.getBoolAttr(word == "true"));
      return set(attribute, builder_.getStringAttr(word));
    }
    // Given a type, MLIR leaves a colon that follows the value for the types of the op.
    const mlir::Type type = attribute == "tolerance" ? mlir::Type(builder_.getF64Type()) : builder_.getI64Type();
    mlir::Attribute first;
    mlir::Attribute second;
    if (parser_.parseAttribute(first, type)) return failure();
    if (mlir::failed(parser_.parseOptionalKeyword("x"))) return set(attribute, first);
    return failure(parser_.parseAttribute(second) || set("lhs_" + attribute, first) || set("rhs_" + attribute, second));
  }

  // [start:limit:stride, ...]
  ParseResult slice_ranges() {
    llvm::SmallVector<int64_t> start, limit, stride;
    const auto range = [&] {
      stride.push_back(1);
      return failure(parser_.parseInteger(start.emplace_back()) || parser_.parseColon() ||
                     parser_.parseInteger(limit.emplace_back()) ||
                     (mlir::succeeded(parser_.parseOptionalColon()) && parser_.parseInteger(stride.back())));
    };
    return failure(parser_.parseCommaSeparatedList(Delimiter::Square, range) ||
                   set("start_indices", builder_.getDenseI64ArrayAttr(start)) ||
                   set("limit_indices", builder_.getDenseI64ArrayAttr(limit)) ||
                   set("strides", builder_.getDenseI64ArrayAttr(stride)));
  }

  // [b, 0, f]x[0, i, o]->[b, 0, f], which is also the text of the attribute in the generic form.
  ParseResult convolution_labels() {
    const char* start = position();
    if (skip_group() || parser_.parseKeyword("x") || skip_group() || parser_.parseArrow() || skip_group())
      return failure();
    const std::string text = "conv<" + std::string(start, position()) + ">";
    return set("dimension_numbers",
               mlir::OpaqueAttr::get(builder_.getStringAttr("stablehlo"), text, builder_.getNoneType()));
  }

  ParseResult window() {
    syntax_.items =
        "stride=window_strides pad=padding lhs_dilate=lhs_dilation rhs_dilate=rhs_dilation reverse=window_reversal";
    return parser_.parseCommaSeparatedList(Delimiter::Braces, [&] { return item(); });
  }

  // e5m10
  ParseResult float_format() {
    StringRef word;
    int32_t exponent = 0;
    int32_t mantissa = 0;
    if (parser_.parseKeyword(&word)) return failure();
    if (!word.consume_front("e") || word.consumeInteger(10, exponent) || !word.consume_front("m") ||
        word.getAsInteger(10, mantissa))
      return error("expected a format such as e5m10");
    return failure(set("exponent_bits", builder_.getI32IntegerAttr(exponent)) ||
                   set("mantissa_bits", builder_.getI32IntegerAttr(mantissa)));
  }

  ParseResult group_as_text(StringRef attribute) {
    const char* start = position();
    return failure(skip_group() || set(attribute, builder_.getStringAttr(StringRef(start, position() - start))));
  }

  ParseResult skip_group() {
    int depth = 0;
    do {
      if (StringRef("([{<").contains(*position())) ++depth;
      if (StringRef(")]}>").contains(*position())) --depth;
      if (skip_token()) return error("expected a closing bracket");
    } while (depth > 0);
    return success();
  }

  ParseResult skip_token() {
    using Parser = mlir::OpAsmParser;
    constexpr std::array kPunctuation{
        &Parser::parseOptionalComma,   &Parser::parseOptionalLSquare, &Parser::parseOptionalRSquare,
        &Parser::parseOptionalLBrace,  &Parser::parseOptionalRBrace,  &Parser::parseOptionalLess,
        &Parser::parseOptionalGreater, &Parser::parseOptionalLParen,  &Parser::parseOptionalRParen,
        &Parser::parseOptionalEqual,   &Parser::parseOptionalColon,   &Parser::parseOptionalQuestion};
    if (llvm::any_of(kPunctuation, [&](auto token) { return mlir::succeeded((parser_.*token)()); })) return success();
    std::string text;
    mlir::StringAttr symbol;
    int64_t integer = 0;
    return success(mlir::succeeded(parser_.parseOptionalKeywordOrString(&text)) ||
                   mlir::succeeded(parser_.parseOptionalSymbolName(symbol)) ||
                   parser_.parseOptionalInteger(integer).has_value());
  }

  ParseResult types() {
    Types listed;
    if (parser_.parseColon() || dictionary() || parser_.parseTypeList(listed)) return failure();
    if (const auto function = mlir::dyn_cast<mlir::FunctionType>(listed[0])) {
      llvm::append_range(operand_types_, function.getInputs());
      state_.addTypes(function.getResults());
      return success();
    }
    if (!at('-')) return expand(listed);
    operand_types_ = listed;
    return parser_.parseArrowTypeList(state_.types);
  }

  ParseResult expand(const Types& listed) {
    const mlir::Type last = listed.back();
    operand_types_ = listed;
    if (syntax_.types == ShortTypes::Pairwise) return parser_.addTypesToList(listed, state_.types);
    if (syntax_.types != ShortTypes::Operands) state_.addTypes(last);
    operand_types_.resize(operands_.size(), last);
    if (const auto tuple = mlir::dyn_cast<mlir::TupleType>(last); tuple && syntax_.types == ShortTypes::TupleElements)
      operand_types_.assign(tuple.begin(), tuple.end());
    if (const auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(last);
        tensor && syntax_.types == ShortTypes::ComplexParts)
      if (const auto complex = mlir::dyn_cast<mlir::ComplexType>(tensor.getElementType()))
        operand_types_.assign(2, tensor.clone(tensor.getShape(), complex.getElementType()));
    return success();
  }

  mlir::OpAsmParser& parser_;
  mlir::OperationState& state_;
  mlir::Builder& builder_;
  StringRef name_;
  Syntax syntax_;
  llvm::SmallVector<mlir::OpAsmParser::UnresolvedOperand> operands_;
  Types operand_types_;
};

}  // namespace

ParseResult parse_pretty_op(mlir::OpAsmParser& parser, mlir::OperationState& state) {
  return OpParser(parser, state).parse();
}

}  // namespace treadle
