#include "import/sharding_text.h"

#include <algorithm>
#include <ranges>

#include "support/scanner.h"

namespace treadle {
namespace {

bool are_positive(const Dims& sizes) {
  return std::ranges::all_of(sizes, [](int64_t size) { return size > 0; });
}

// Empty if it is the usual one.
Dims checked_order(const Dims& devices, int64_t partitions, const Location& location) {
  Dims sorted = devices;
  std::ranges::sort(sorted);
  if (!devices.empty() && sorted != sequence(partitions))
    throw InvalidInput(location, "a sharding must list each of the program's {} partitions once", partitions);
  return devices == sorted ? Dims() : devices;
}

void require_partitions(int64_t devices, const source::Program& program, const Location& location) {
  if (devices != program.partitions)
    throw InvalidInput(location, "a sharding is over {} devices, but the program has {} (see mhlo.num_partitions)",
                       devices, program.partitions);
}

// Drops a prefix such as "#sdy.sharding".
Scanner from_bracket(std::string_view text, const Location& location) {
  return {text.substr(std::min(text.find_first_of("<[{"), text.size())), location};
}

struct Mesh {
  std::vector<std::string> names;
  Dims sizes, device_ids;

  // <["x"=2, "y"=4], device_ids=[...]>
  explicit Mesh(Scanner& scanner) {
    scanner.expect("<");
    if (scanner.at("[")) {
      scanner.list("[", "]", [&] {
        names.push_back(scanner.quoted());
        scanner.expect("=");
        sizes.push_back(scanner.integer());
      });
    }
    scanner.consume(",");
    if (scanner.consume("device_ids") && scanner.consume("=")) device_ids = scanner.integers("[", "]");
    scanner.expect(">");
    if (!are_positive(sizes)) throw InvalidInput(scanner.location(), "a mesh cannot have the sizes {}", sizes);
  }

  // {"x", "y":(2)4, ?}, where the second is the part of y with 4 positions that comes after a part with 2.
  DeviceAxes axes(Scanner& scanner, bool* is_open = nullptr) const {
    DeviceAxes found;
    scanner.list("{", "}", [&] {
      if (is_open && scanner.consume("?"))
        *is_open = true;
      else if (const DeviceAxis next = axis(scanner); next.size > 1)
        found.push_back(next);
    });
    return found;
  }

  DeviceAxis axis(Scanner& scanner) const {
    const std::string name = scanner.quoted();
    const size_t position = std::ranges::find(names, name) - names.begin();
    if (position == names.size())
      throw InvalidInput(scanner.location(), "a sharding names the axis {:?}, but its mesh has {}", name, names);
    const DeviceAxis whole{sizes[position], row_major_strides(sizes)[position]};
    if (!scanner.consume(":")) return whole;
    Dims parts = scanner.integers("(", ")");
    parts.push_back(scanner.integer());
    if (parts.size() != 2 || !are_positive(parts) || whole.size % product(parts) != 0)
      throw InvalidInput(scanner.location(), "the axis {:?} of size {} has no part {}", name, whole.size, parts);
    return {parts[1], whole.stride * (whole.size / product(parts))};
  }
};

Mesh mesh_of(Scanner& scanner, const source::Program& program) {
  if (scanner.consume("mesh")) return Mesh(scanner);
  scanner.expect("@");
  const std::string name = scanner.at("\"") ? scanner.quoted() : std::string(scanner.word());
  const auto found = program.meshes.find(name);
  if (found == program.meshes.end()) throw InvalidInput(scanner.location(), "there is no mesh named @{}", name);
  Scanner definition = from_bracket(found->second, scanner.location());
  return Mesh(definition);
}

void require_disjoint(const Sharding& sharding, const Location& location) {
  DeviceAxes all = sharding.unreduced;
  for (const DeviceAxes& axes : sharding.dims) all.insert(all.end(), axes.begin(), axes.end());
  std::ranges::sort(all, {}, &DeviceAxis::stride);
  const auto overlap = [](DeviceAxis low, DeviceAxis high) { return high.stride % (low.stride * low.size) != 0; };
  if (std::ranges::adjacent_find(all, overlap) != all.end())
    throw InvalidInput(location, "a sharding uses an axis of its mesh twice");
}

// <@mesh, [{"x"}p0, {?}], replicated={"y"}, unreduced={"z"}>. Priorities are not heeded.
Annotation shardy_sharding(Scanner& scanner, std::string_view manual_axes, const source::Program& program) {
  const Location location = scanner.location();
  scanner.expect("<");
  const Mesh mesh = mesh_of(scanner, program);
  op::ShardingConstraint constraint;
  Sharding& sharding = constraint.sharding;
  scanner.expect(",");
  scanner.list("[", "]", [&] {
    bool is_open = false;
    sharding.dims.push_back(mesh.axes(scanner, &is_open));
    if (is_open) constraint.open_dims.push_back(std::ssize(sharding.dims) - 1);
    if (scanner.consume("p")) scanner.integer();
  });
  while (scanner.consume(",")) {
    const std::string_view key = scanner.word();
    scanner.expect("=");
    if (key != "replicated" && key != "unreduced") scanner.expected("replicated or unreduced axes");
    if (!scanner.at("{")) throw Unsupported(location, "an unreduced array that is not a sum is not supported");
    (key == "replicated" ? constraint.replicated : sharding.unreduced) = mesh.axes(scanner);
  }
  scanner.expect(">");
  require_disjoint(sharding, location);

  Annotation annotation;
  if (product(mesh.sizes) > 1) {
    require_partitions(product(mesh.sizes), program, location);
    sharding.device_order = checked_order(mesh.device_ids, program.partitions, location);
  } else if (!mesh.device_ids.empty()) {
    annotation.only_device = mesh.device_ids[0];
  }
  if (Scanner names = from_bracket(manual_axes, location); !names.at_end()) annotation.manual = mesh.axes(names);
  annotation.constraint = std::move(constraint);
  return annotation;
}

// The devices of tiles in row-major order, as axes or else as a list.
struct TileAssignment {
  Dims tiles;
  DeviceAxes axes;
  Dims order;

  // [2,2]<=[2,2]T(1,0) or [2,2]0,2,1,3
  TileAssignment(Scanner& scanner, const source::Program& program) {
    const Location location = scanner.location();
    tiles = scanner.integers("[", "]");
    if (!are_positive(tiles)) throw InvalidInput(location, "a sharding cannot have {} tiles", tiles);
    require_partitions(product(tiles), program, location);
    if (scanner.consume("<=")) {
      read_axes(scanner, program);
      DeviceAxes rest = axes;
      if (std::ranges::all_of(tiles, [&](int64_t count) { return take_leading(rest, count).has_value(); })) return;
      for (int64_t tile = 0; tile < program.partitions; ++tile) order.push_back(moved_along(axes, 0, tile));
    } else {
      for (order = {scanner.integer()}; scanner.consume(",");) order.push_back(scanner.integer());
    }
    order = checked_order(order, program.partitions, location);
    axes = {{program.partitions, 1}};
  }

  void read_axes(Scanner& scanner, const source::Program& program) {
    const Dims sizes = scanner.integers("[", "]");
    const Dims usual = sequence(std::ssize(sizes)),
               permutation = scanner.consume("T") ? scanner.integers("(", ")") : usual;
    if (!are_positive(sizes) || !std::ranges::is_permutation(permutation, usual))
      throw InvalidInput(scanner.location(), "devices cannot be arranged as {} in the order {}", sizes, permutation);
    require_partitions(product(sizes), program, scanner.location());
    const Dims strides = row_major_strides(sizes);
    for (const int64_t d : permutation)
      if (sizes[d] > 1) axes.push_back({sizes[d], strides[d]});
  }
};

// devices=[...]... last_tile_dims={manual, replicated}
Annotation xla_tiles(Scanner& scanner, const source::Program& program) {
  scanner.expect("=");
  auto [tiles, axes, order] = TileAssignment(scanner, program);
  std::vector<std::string_view> last;
  if (scanner.consume("last_tile_dim_replicate")) last = {"replicated"};
  if (scanner.consume("last_tile_dims=")) scanner.list("{", "}", [&] { last.push_back(scanner.word()); });
  if (last.size() > tiles.size()) throw InvalidInput(scanner.location(), "a sharding has too many last_tile_dims");

  Annotation annotation;
  Sharding sharding{.device_order = std::move(order)};
  for (const int64_t count : tiles) sharding.dims.push_back(take_leading(axes, count).value_or(DeviceAxes()));
  for (const std::string_view kind : std::views::reverse(last)) {
    if (kind == "manual") annotation.manual = sharding.dims.back();
    if (kind == "unreduced") sharding.unreduced = sharding.dims.back();
    sharding.dims.pop_back();
  }
  annotation.constraint = {std::move(sharding)};
  return annotation;
}

Annotation xla_sharding(Scanner& scanner, const source::Program& program) {
  scanner.expect("{");
  Annotation annotation;
  const DeviceAxes all{{program.partitions, 1}};
  if (scanner.consume("devices")) {
    annotation = xla_tiles(scanner, program);
  } else if (scanner.consume("replicated")) {
    annotation.constraint = op::ShardingConstraint();
  } else if (scanner.consume("unreduced")) {
    annotation.constraint = {{.unreduced = all}};
  } else if (scanner.consume("manual")) {
    annotation.manual = all;
  } else if (scanner.consume("maximal")) {
    scanner.expect("device=");
    annotation.only_device = scanner.integer();
  } else if (!scanner.consume("unknown") && !scanner.at("}")) {
    scanner.expected("a sharding");
  }
  while (!scanner.consume("}"))  // Metadata and groups.
    if (scanner.balanced().empty()) scanner.expected("'}'");
  return annotation;
}

}  // namespace

Annotations parse_shardy(std::string_view text, std::string_view manual_axes, const source::Program& program,
                         const Location& location) {
  Scanner scanner = from_bracket(text, location);
  if (Scanner ahead = scanner; ahead.consume("<") && ahead.at("[")) scanner = ahead;
  Annotations annotations;
  const auto item = [&] { annotations.push_back(shardy_sharding(scanner, manual_axes, program)); };
  scanner.at("[") ? scanner.list("[", "]", item) : item();
  return annotations;
}

Annotations parse_xla_sharding(std::string_view text, const source::Program& program, const Location& location) {
  Scanner scanner(text, location), ahead = scanner;
  Annotations annotations;
  const auto item = [&] { annotations.push_back(xla_sharding(scanner, program)); };
  ahead.consume("{") && ahead.at("{") ? scanner.list("{", "}", item) : item();
  return annotations;
}

std::optional<DeviceAxes> take_leading(DeviceAxes& axes, int64_t size) {
  DeviceAxes taken;
  while (size > 1) {
    if (axes.empty()) return std::nullopt;
    DeviceAxis& first = axes.front();
    const int64_t part = std::min(size, first.size);
    if (size % part != 0 || first.size % part != 0) return std::nullopt;
    size /= part;
    first.size /= part;
    taken.push_back({part, first.stride * first.size});
    if (first.size == 1) axes.erase(axes.begin());
  }
  return taken;
}

}  // namespace treadle
