#include "import/hlo/reader.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <unordered_map>

#include "import/hlo/opcodes.h"
#include "import/limits.h"
#include "import/number_text.h"
#include "support/scanner.h"

namespace treadle::hlo {
namespace {

using source::Attribute;
using source::ValueId;
// key=value, with the value as written.
using Fields = std::map<std::string_view, std::string_view>;

struct Shape {
  source::TypeRef type;
  Attribute::List layouts;  // Per leaf, minor to major.
};

// What follows the dims without a space: "{1,0}" or "{1,0:T(8,128)}".
Dims parse_layout(Scanner& scanner, int rank) {
  Dims order;
  if (!scanner.consume("{")) {
    for (int d = rank - 1; d >= 0; --d) order.push_back(d);
    return order;
  }
  for (; !scanner.at("}") && !scanner.at(":"); scanner.consume(",")) order.push_back(scanner.integer());
  if (scanner.consume(":")) scanner.balanced();
  scanner.expect("}");
  return order;
}

int64_t parse_size(Scanner& scanner) {
  if (scanner.consume("?")) return source::kDynamic;
  const bool is_bound = scanner.consume("<=");
  const int64_t size = scanner.integer();
  return is_bound ? source::kDynamic : size;
}

source::TypeRef parse_type(Scanner& scanner, Attribute::List& layouts, int depth = 0) {
  const Location location = scanner.location();
  limits::check_depth(depth, location);
  if (scanner.at("(")) {
    std::vector<source::TypeRef> elements;
    scanner.list("(", ")", [&] { elements.push_back(parse_type(scanner, layouts, depth + 1)); });
    return source::tuple_type(location, std::move(elements));
  }
  const std::string_view name = scanner.word();
  const std::optional<ElementType> element = parse_element_type(name);
  if (!element) throw InvalidInput(location, "'{}' is not an element type that we have", name);
  TensorType type{*element, {}};
  scanner.list("[", "]", [&] { type.dims.push_back(parse_size(scanner)); });
  layouts.push_back(Attribute::of(parse_layout(scanner, type.rank())));
  return source::array_type(location, std::move(type));
}

// {key=value key=value}
Fields parse_braced_fields(Scanner scanner) {
  Fields fields;
  for (scanner.expect("{"); !scanner.consume("}");) {
    const std::string_view key = scanner.word();
    scanner.expect("=");
    fields[key] = scanner.balanced();
  }
  return fields;
}

int64_t integer_field(const Fields& fields, std::string_view key, int64_t fallback = 0) {
  return fields.contains(key) ? to_number<int64_t>(fields.at(key)).value_or(fallback) : fallback;
}

Attribute::Dictionary sharding_in(const Fields& fields) {
  if (!fields.contains("sharding")) return {};
  return {{"mhlo.sharding", Attribute(std::string(fields.at("sharding")))}};
}

// The numbered tables at the top of a module, through which metadata names the user's line.
class SourcePlaces {
 public:
  // Takes the heading or the row of a table, and ignores any other line.
  void add_line(llvm::StringRef line, const Location& location) {
    const auto [first, rest] = line.split(' ');
    const std::optional<int64_t> id = to_number<int64_t>(first);
    if (!id) {
      table_ = line;
      return;
    }
    if (table_ == "FileNames" && rest.starts_with("\"")) files_[*id] = file_named(rest, location);
    if (!rest.starts_with("{")) return;
    const Fields row = parse_braced_fields({rest, location});
    if (table_ == "FileLocations")
      places_[*id] = {files_[integer_field(row, "file_name_id")], static_cast<int>(integer_field(row, "line"))};
    if (table_ == "StackFrames") frames_[*id] = places_[integer_field(row, "file_location_id")];
  }

  Location find(std::string_view metadata, const Location& fallback) {
    const Fields fields = parse_braced_fields({metadata, fallback});
    if (fields.contains("source_file"))
      return {file_named(fields.at("source_file"), fallback), static_cast<int>(integer_field(fields, "source_line"))};
    const Location& frame = frames_[integer_field(fields, "stack_frame_id")];
    return frame ? frame : fallback;
  }

 private:
  using File = std::shared_ptr<const std::string>;

  File file_named(std::string_view quoted, const Location& location) {
    File& file = by_name_[quoted];
    if (!file) file = std::make_shared<std::string>(Scanner(quoted, location).quoted());
    return file;
  }

  std::string_view table_;
  std::unordered_map<std::string_view, File> by_name_;
  std::unordered_map<int64_t, File> files_;
  std::unordered_map<int64_t, Location> places_, frames_;
};

class Reader {
 public:
  Reader(std::string_view text, const std::string& file_name)
      : scanner_(text, {std::make_shared<std::string>(file_name), 1}) {}

  // Lines outside computations that mean nothing to us, such as a logger's, are skipped.
  source::Program read() {
    while (!scanner_.at_end()) {
      const llvm::StringRef line = llvm::StringRef(scanner_.rest()).split('\n').first.rtrim();
      if (const size_t keyword = line.find("HloModule "); keyword != llvm::StringRef::npos) {
        scanner_.expect(line.substr(0, keyword + std::size("HloModule")));
        header();
      } else if (line.ends_with("{") || scanner_.at("ENTRY ")) {
        computation();
      } else {
        places_.add_line(line, scanner_.location());
        scanner_.skip_line();
      }
    }
    if (entry_.empty()) return std::move(program_);
    auto entry = program_.functions.extract(entry_);
    if (program_.functions.contains("main")) throw Unsupported("a computation named main must be the entry");
    entry.key() = "main";
    entry.mapped().is_public = true;
    program_.functions.insert(std::move(entry));
    return std::move(program_);
  }

 private:
  // An instruction that has been read, by the value that it defines.
  struct Defined {
    ValueId value;
    const Shape* shape;
  };

  void header() {
    program_.name = scanner_.word();
    const Fields fields = trailing_fields();
    program_.replicas = integer_field(fields, "replica_count", 1);
    program_.partitions = integer_field(fields, "num_partitions", 1);
  }

  // , key=value, key=value
  Fields trailing_fields() {
    Fields fields;
    while (scanner_.consume(",")) {
      const std::string_view key = scanner_.word();
      scanner_.expect("=");
      fields[key] = scanner_.balanced();
    }
    return fields;
  }

  std::string_view name() {
    scanner_.consume("%");
    const std::string_view word = scanner_.word();
    if (word.empty()) scanner_.expected("a name");
    return word;
  }

  // [ENTRY] name [(parameters) -> shape] { instructions }. Without an ENTRY, the last computation is the entry.
  void computation() {
    function_ = {.location = scanner_.location()};
    defined_.clear();
    parameters_.clear();
    const bool is_entry = scanner_.consume("ENTRY ");
    const std::string own_name(name());
    if (scanner_.at("(")) scanner_.balanced();
    if (scanner_.consume("->")) scanner_.balanced();
    std::optional<ValueId> root;
    std::optional<ValueId> last;
    for (scanner_.expect("{"); !scanner_.consume("}");) {
      const bool is_root = scanner_.consume("ROOT ");
      last = instruction();
      if (is_root) root = last;
    }
    trailing_fields();
    if (!last) throw InvalidInput(function_.location, "the computation {} is empty", own_name);
    function_.body.results = {root.value_or(*last)};
    Attribute::List attributes;
    for (const auto& [number, parameter] : parameters_) {
      if (number != std::ssize(function_.body.arguments))
        throw InvalidInput(function_.location, "{} does not number its parameters 0, 1, 2 and so on", own_name);
      function_.body.arguments.push_back(parameter.first);
      attributes.push_back(parameter.second);
    }
    function_.argument_attributes = Attribute(std::move(attributes));
    if (!program_.functions.try_emplace(own_name, std::move(function_)).second)
      throw InvalidInput(scanner_.location(), "there are two computations named {}", own_name);
    if (is_entry || !has_marked_entry_) entry_ = own_name;
    has_marked_entry_ |= is_entry;
  }

  // name = shape opcode(operands), key=value, ...
  ValueId instruction() {
    const Location location = scanner_.location();
    const std::string_view own_name = name();
    scanner_.expect("=");
    const Shape& result = shape();
    const std::string_view opcode = scanner_.word();
    const ValueId value = function_.add_value(result.type);
    if (opcode == "parameter") {
      const Dims numbers = scanner_.integers("(", ")");
      const Attribute attributes(sharding_in(trailing_fields()));
      for (const int64_t number : numbers) parameters_.emplace(number, std::pair(value, attributes));
    } else {
      source::Op op = opcode == "constant" ? constant(result, location) : operation(Opcode(opcode), result, location);
      op.results = {value};
      function_.body.ops.push_back(std::move(op));
    }
    if (!defined_.try_emplace(own_name, Defined{value, &result}).second)
      throw InvalidInput(location, "{} is defined twice", own_name);
    return value;
  }

  const Shape& shape() {
    const Location location = scanner_.location();
    const std::string_view text = scanner_.balanced();
    Shape& shape = shapes_[text];
    if (Scanner scanner(text, location); !shape.type) shape.type = parse_type(scanner, shape.layouts);
    return shape;
  }

  source::Op constant(const Shape& result, const Location& location) {
    if (result.type->leaves.size() != 1 || !source::is_static(result.type->leaves[0]))
      throw Unsupported(location, "a constant that is not one array of a static shape is not supported");
    if (!scanner_.at("(")) scanner_.expected("'('");
    const std::string_view text = scanner_.balanced();
    trailing_fields();
    source::Literal literal{result.type->leaves[0], {}};
    if (text.find("...") == std::string_view::npos) {
      const Tensor elements = parse_elements_or_splat(literal.type, text, location);
      const std::string_view bytes(reinterpret_cast<const char*>(elements.data()), elements.type().bytes());
      literal = source::make_literal(location, literal.type, bytes);
    }
    return {.name = "constant",
            .attributes = Attribute(Attribute::Dictionary{{"value", Attribute(literal)}}),
            .location = location};
  }

  // [shape] name
  const Defined& operand() {
    if (Scanner ahead = scanner_; !ahead.balanced().empty() && !ahead.at(",") && !ahead.at(")")) scanner_.balanced();
    const std::string_view wanted = name();
    const auto found = defined_.find(wanted);
    if (found == defined_.end()) throw InvalidInput(scanner_.location(), "{} is used before it is defined", wanted);
    return found->second;
  }

  source::Op operation(const Opcode& opcode, const Shape& result, const Location& location) {
    source::Op op{.name = opcode.op_name(), .location = location};
    const bool heeds_layouts = op.name == "custom_call" || op.name == "bitcast";
    Attribute::List layouts;
    scanner_.list("(", ")", [&] {
      const Defined& defined = operand();
      op.operands.push_back(defined.value);
      if (heeds_layouts) layouts.insert(layouts.end(), defined.shape->layouts.begin(), defined.shape->layouts.end());
    });
    const Fields fields = trailing_fields();
    if (fields.contains("metadata")) op.location = places_.find(fields.at("metadata"), location);

    Attribute::Dictionary attributes = sharding_in(fields);
    for (const auto& [key, text] : fields) opcode.add_attribute(key, text, location, attributes);
    if (const auto constraints = fields.find("operand_layout_constraints"); constraints != fields.end()) {
      Scanner scanner(constraints->second, location);
      layouts.clear();
      scanner.list("{", "}", [&] { parse_type(scanner, layouts); });
    }
    if (heeds_layouts) {
      attributes.emplace_back("operand_layouts", Attribute(std::move(layouts)));
      attributes.emplace_back("result_layouts", Attribute(result.layouts));
    }
    op.attributes = Attribute(std::move(attributes));
    for (const std::string_view key : opcode.region_keys())
      if (fields.contains(key))
        for (const std::string_view callee : parse_names(fields.at(key), location))
          op.regions.push_back(calling(callee, location));
    if (op.name == "case") pass_operands_to_branches(op);
    if (op.name == "add_dependency" && op.operands.size() == 2) op = {.name = "copy", .operands = {op.operands[0]}};
    return op;
  }

  // A region that only calls a computation.
  source::Block calling(std::string_view name, const Location& location) {
    const auto found = program_.functions.find(name);
    if (found == program_.functions.end())
      throw InvalidInput(location, "the computation {} is used before it is defined", name);
    const source::Function& callee = found->second;
    source::Block block{.results = {function_.add_value(callee.types[callee.body.results[0]])}};
    for (const ValueId argument : callee.body.arguments)
      block.arguments.push_back(function_.add_value(callee.types[argument]));
    const Attribute attributes(Attribute::Dictionary{{"callee", Attribute(std::string(name))}});
    block.ops.push_back(
        {.name = "call", .operands = block.arguments, .results = block.results, .attributes = attributes});
    return block;
  }

  // HLO gives each branch an operand, where StableHLO's branches capture what they need.
  void pass_operands_to_branches(source::Op& op) const {
    if (op.operands.size() != op.regions.size() + 1)
      throw InvalidInput(op.location, "conditional needs a choice and one operand for each branch");
    for (size_t i = 0; i < op.regions.size(); ++i) {
      op.regions[i].arguments.clear();
      op.regions[i].ops[0].operands = {op.operands[i + 1]};
    }
    op.operands.resize(1);
    if (function_.leaves_of(op.operands) == std::vector<TensorType>{{ElementType::Bool, {}}}) op.name = "if";
  }

  Scanner scanner_;
  source::Program program_;
  std::string entry_;
  bool has_marked_entry_ = false;
  SourcePlaces places_;
  std::unordered_map<std::string_view, Shape> shapes_;  // By their text.

  // Of the computation at hand.
  source::Function function_;
  std::unordered_map<std::string_view, Defined> defined_;
  std::multimap<int64_t, std::pair<ValueId, Attribute>> parameters_;
};

}  // namespace

source::Program read_text(std::string_view text, const std::string& file_name) {
  return Reader(text, file_name).read();
}

}  // namespace treadle::hlo
