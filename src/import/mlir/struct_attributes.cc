#include "import/mlir/struct_attributes.h"

#include <algorithm>

#include "import/dimension_labels.h"
#include "support/scanner.h"

namespace treadle {
namespace {

using source::Attribute;

Attribute parse_fields(Scanner& scanner, std::string_view open) {
  Attribute::Dictionary fields;
  scanner.list(open, ">", [&] {
    const std::string_view name = scanner.word();
    scanner.expect("=");
    fields.emplace_back(name,
                        scanner.at("[") ? Attribute::of(scanner.integers("[", "]")) : Attribute::of(scanner.integer()));
  });
  return Attribute(std::move(fields));
}

// <[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]>, or <raw name = value, ...>.
Attribute parse_convolution(Scanner& scanner) {
  scanner.expect("<");
  if (scanner.at("raw")) return parse_fields(scanner, "raw");
  const auto labels = [&](std::string_view then) {
    std::string text;
    scanner.list("[", "]", [&] { text += scanner.word(); });
    scanner.expect(then);
    return text;
  };
  return Attribute(convolution_dimensions({labels("x"), labels("->"), labels(">")}));
}

// <mesh = @name, axes = [#stablehlo.axis_ref<name = "x">, ...]>
Attribute parse_mesh_groups(Scanner& scanner) {
  const auto expect_all = [&](std::initializer_list<std::string_view> tokens) {
    for (const std::string_view token : tokens) scanner.expect(token);
  };
  expect_all({"<", "mesh", "=", "@"});
  const Attribute mesh{std::string(scanner.word())};
  expect_all({",", "axes", "="});
  Attribute::List axes;
  scanner.list("[", "]", [&] {
    expect_all({"#stablehlo.axis_ref", "<", "name", "="});
    axes.emplace_back(scanner.quoted());
    scanner.expect(">");
  });
  return Attribute(Attribute::Dictionary{{"mesh", mesh}, {"axes", Attribute(std::move(axes))}});
}

}  // namespace

Attribute parse_struct_attribute(std::string_view text, const Location& location) {
  constexpr std::string_view kStructs[] = {"dot",           "gather", "scatter", "ragged_dot", "output_operand_alias",
                                           "channel_handle"};
  Scanner scanner(text, location);
  const std::string_view mnemonic = scanner.word();
  if (mnemonic == "conv") return parse_convolution(scanner);
  if (mnemonic == "replica_group_mesh_axes") return parse_mesh_groups(scanner);
  if (std::ranges::count(kStructs, mnemonic) > 0) return parse_fields(scanner, "<");
  const bool bracketed = scanner.consume("<");
  const std::string_view value = scanner.word();
  return (bracketed ? scanner.at(">") : scanner.at_end()) ? Attribute(std::string(value)) : Attribute();
}

}  // namespace treadle
