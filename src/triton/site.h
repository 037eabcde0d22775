// What each op of Triton IR becomes in a program: one table of rules for each family of ops.
#pragma once

#include <functional>

#include "triton/builder.h"
#include "triton/syntax.h"

namespace treadle::triton {

// A value of the source. It has one part, unless it is a block pointer or a descriptor (memory_rules.cc).
struct Item {
  syntax::Type type;
  Ids parts;
};
using Items = std::vector<Item>;

// One op of the source, as its rule sees it. What a rule asks for and the op lacks is reported as the kernel's error.
class Site {
 public:
  Site(Builder& builder, const syntax::Op& op, Items operands, std::span<const int64_t> grid)
      : builder(builder), op(op), operands(std::move(operands)), grid(grid) {}

  void require(bool holds, std::string_view what) const { builder.require(holds, "{} {}", op.name, what); }

  const Item& operand(size_t position, syntax::Type::Kind kind) const;
  Id number(size_t position) const { return operand(position, syntax::Type::Kind::Number).parts[0]; }
  Ids numbers() const;
  // Numbers or pointers.
  Id tensor(size_t position) const;
  // The last type that the op states.
  const syntax::Type& declared() const;

  // Empty if there is none; a string is without its quotes.
  std::string_view attribute(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  Dims integers(std::string_view name) const;
  // The position among `names` of one of the op's keywords.
  size_t choice(size_t word, std::initializer_list<std::string_view> names) const;

  Item item(Id number) const { return {{.element = builder.element(number), .dims = builder.dims(number)}, {number}}; }
  // A rearrangement of the elements of `model`.
  Item like(const Item& model, Id value) const {
    return {{model.type.kind, model.type.element, builder.dims(value)}, {value}};
  }

  Builder& builder;
  const syntax::Op& op;
  const Items operands;
  const std::span<const int64_t> grid;
};

struct Rule {
  using General = std::function<Items(const Site&)>;

  Rule(std::string_view name, General lower) : name(name), lower(std::move(lower)) {}
  // For an op that gives one tensor of numbers.
  Rule(std::string_view name, const std::function<Id(const Site&)>& lower)
      : Rule(name, General([lower](const Site& site) { return Items{site.item(lower(site))}; })) {}

  std::string_view name;
  General lower;
};
using Rules = std::vector<Rule>;

Rules arithmetic_rules();
Rules tensor_rules();
Rules memory_rules();

// The same bits, as the unsigned type of their width.
Id as_unsigned(Builder& builder, Id value);

}  // namespace treadle::triton
