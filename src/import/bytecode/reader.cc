#include "import/bytecode/reader.h"

#include <llvm/ADT/StringExtras.h>

#include <utility>

#include "import/bytecode/entries.h"
#include "import/limits.h"

namespace treadle::bytecode {
namespace {

using source::Attribute;
using source::ValueId;

// Which parts an op has.
enum OpPart : uint8_t {
  kHasAttributes = 1,
  kHasResults = 2,
  kHasOperands = 4,
  kHasSuccessors = 8,
  kHasRegions = 16,
  kHasUseListOrders = 32,
  kHasProperties = 64,
};

constexpr ValueId kUndefined = -1;

// The names of the properties of an op of VHLO or Shardy, or none if it is not one that we know.
std::string_view property_names(llvm::StringRef op) {
  if (op.starts_with("sdy.")) {
    const OpLayout* layout =
        llvm::find_if(kShardyOps, [&](const OpLayout& each) { return op == llvm::StringRef(each.ops); });
    return layout == std::end(kShardyOps) ? std::string_view() : layout->attributes;
  }
  static const auto& by_op = *[] {
    auto* names = new std::unordered_map<std::string_view, std::string_view>;
    for (const OpLayout& layout : kVhloOps)
      for (const llvm::StringRef name : llvm::split(layout.ops, ' ')) names->emplace(name, layout.attributes);
    return names;
  }();
  const auto found = op.consume_front("vhlo.") ? by_op.find(op) : by_op.end();
  return found == by_op.end() ? std::string_view() : found->second;
}

// The order of a value's uses means nothing to us.
void skip_use_list_orders(Cursor& cursor, size_t values) {
  for (size_t left = values > 1 ? cursor.count() : 1; left > 0; --left) {
    if (values > 1) cursor.number();
    for (uint64_t uses = cursor.flagged().number; uses > 0; --uses) cursor.number();
  }
}

class Reader {
 public:
  explicit Reader(std::string_view bytes) : container_(bytes), entries_(container_, place_) {}

  source::Program read() {
    Cursor cursor = container_.ops;
    block(cursor, 0);
    return std::move(program_);
  }

 private:
  // Operands are positions in `numbered_`, where each region takes a range for as long as it is being read. Returns the
  // ops with their terminator, if there is one.
  source::Block block(Cursor& cursor, size_t value_count) {
    const limits::Nested nested(depth_, place_);
    const size_t first = numbered_.size();
    numbered_.resize(first + value_count, kUndefined);
    size_t next = first;
    const auto number = [&](const std::vector<ValueId>& values) {
      for (const ValueId value : values) entry_of(numbered_, next++) = value;
    };
    source::Block block;
    const auto [op_count, has_arguments] = cursor.flagged();
    if (has_arguments) number(block.arguments = arguments(cursor));
    block.ops.reserve(std::min<uint64_t>(op_count, value_count + 1));
    for (uint64_t left = op_count; left > 0; --left) number(block.ops.emplace_back(operation(cursor)).results);
    numbered_.resize(first);
    return block;
  }

  std::vector<ValueId> arguments(Cursor& cursor) {
    std::vector<ValueId> values(cursor.count());
    for (ValueId& value : values) {
      const auto [type, has_location] =
          container_.version >= kOptionalLocations ? cursor.flagged() : Cursor::Flagged{cursor.number(), true};
      if (has_location) cursor.number();
      value = function_.add_value(entries_.type(type));
    }
    if (container_.version >= kUseListOrders && cursor.byte() != 0) skip_use_list_orders(cursor, values.size());
    return values;
  }

  source::Op operation(Cursor& cursor) {
    const std::string& name = entry_of(container_.op_names, cursor.number());
    if (name.starts_with("func.") || name.starts_with("stablehlo."))
      throw Unsupported(
          "this bytecode holds {}, whose encoding changes between releases; serialize the module as a portable "
          "artifact, or print it as text",
          name);
    const uint8_t parts = cursor.byte();
    source::Op op{.name = std::string(source::op_name(name)), .location = entries_.location(cursor.number())};
    place_ = op.location;
    if (parts & kHasAttributes) op.attributes = entries_.attribute(cursor.number());
    if (parts & kHasProperties) op.attributes = with_properties(name, cursor.number(), op.attributes);
    if (parts & kHasResults) op.results.resize(cursor.count());
    for (ValueId& result : op.results) result = function_.add_value(entries_.type(cursor.number()));
    if (parts & kHasOperands) op.operands.resize(cursor.count());
    for (ValueId& operand : op.operands) operand = entry_of(numbered_, cursor.number());
    if (std::ranges::count(op.operands, kUndefined) > 0) throw Damaged("an operand is used before it is defined");
    if (parts & kHasSuccessors) throw Damaged("an op jumps to another block");
    if (parts & kHasUseListOrders) skip_use_list_orders(cursor, op.results.size());

    if (op.name == "builtin.module") program_.set_module(op.attributes);
    if (op.name == "sdy.mesh") program_.add_mesh(op.attributes);
    if (parts & kHasRegions) op.name == "func" ? function(cursor, op) : regions(cursor, op);
    return op;
  }

  // Equal lists of properties are stored once, and so they are decoded once.
  Attribute with_properties(const std::string& op, uint64_t index, const Attribute& others) {
    Attribute& known = properties_[{&op, index}];
    if (!known) known = Attribute(properties(op, Cursor(entry_of(container_.properties, index))));
    if (!others.as<Attribute::Dictionary>()) return known;
    Attribute::Dictionary all = *known.as<Attribute::Dictionary>();
    llvm::append_range(all, *others.as<Attribute::Dictionary>());
    return Attribute(std::move(all));
  }

  Attribute::Dictionary properties(const std::string& op, Cursor cursor) {
    if (op == "builtin.module") {
      const auto [name, has_name] = cursor.flagged();
      return {{"sym_name", has_name ? entries_.attribute(name) : Attribute()}};
    }
    const std::string_view names = property_names(op);
    if (names.empty() && op.starts_with("sdy.")) return {};
    if (names.empty()) throw Unsupported(place_, "the op {} of {} is not supported", op, container_.producer);
    Attribute::Dictionary entries;
    for (const llvm::StringRef name : llvm::split(names, ' '))
      entries.emplace_back(name, entries_.attribute(cursor.number()));
    if (!cursor.at_end()) throw Damaged("{} has too many properties", op);
    return entries;
  }

  void function(Cursor& cursor, source::Op& op) {
    source::Function outer = std::exchange(function_, {.location = op.location});
    std::vector<ValueId> outer_values = std::exchange(numbered_, {});
    regions(cursor, op);
    if (!op.regions.empty()) {
      function_.body = std::move(op.regions[0]);
      program_.add_function(op.attributes, std::move(function_));
    }
    function_ = std::move(outer);
    numbered_ = std::move(outer_values);
  }

  // Regions that capture nothing number their values afresh.
  void regions(Cursor& cursor, source::Op& op) {
    const auto [count, is_isolated] = cursor.flagged();
    std::optional<Cursor> section;
    if (is_isolated && container_.version >= kRegionSections) section = container_.section(cursor);
    std::vector<ValueId> outer_values;
    if (is_isolated) numbered_.swap(outer_values);
    for (uint64_t left = count; left > 0; --left) region(section ? *section : cursor, op);
    if (is_isolated) numbered_.swap(outer_values);
  }

  void region(Cursor& cursor, source::Op& op) {
    const uint64_t blocks = cursor.number();
    if (blocks == 0) return;
    if (blocks > 1) throw Damaged("a region has {} blocks", blocks);
    source::Block& body = op.regions.emplace_back(block(cursor, cursor.count()));
    if (op.name == "builtin.module") return;
    if (body.ops.empty() || !body.ops.back().name.ends_with("return"))
      throw Damaged("a region does not end in a return");
    body.results = std::move(body.ops.back().operands);
    body.ops.pop_back();
  }

  Container container_;
  Location place_;  // Of the op at hand.
  Entries entries_;
  std::map<std::pair<const std::string*, uint64_t>, Attribute> properties_;  // By op name and index.
  source::Program program_;
  source::Function function_;
  std::vector<ValueId> numbered_;
  int depth_ = 0;
};

}  // namespace

bool has_magic(std::string_view bytes) { return bytes.starts_with(kMagic); }

source::Program read(std::string_view bytes, const std::string& file_name) {
  try {
    return Reader(bytes).read();
  } catch (const Damaged& damage) {
    throw InvalidInput("{} is damaged: {}", file_name, damage.what());
  }
}

}  // namespace treadle::bytecode
