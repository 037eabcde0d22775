// The ops that make, rearrange and multiply tensors, and those that ask about the grid.
#include "triton/site.h"

namespace treadle::triton {
namespace {

using enum ElementType;
using enum ScalarOp;
using S = const Site&;

// The rule for an op that moves the elements of its first operand, which may be pointers.
Rule::General moving(Id (*move)(const Site& site, Id value)) {
  return [move](S site) {
    const Id moved = move(site, site.tensor(0));
    return Items{site.like(site.operands[0], moved)};
  };
}

size_t grid_axis(const Site& site) { return site.choice(0, {"x", "y", "z"}); }

Id program_id(const Site& site) {
  return site.builder.add({.kind = Kind::ProgramId, .number = static_cast<int64_t>(grid_axis(site))}, {S32, {}});
}

Id range(const Site& site) {
  const Dims& dims = site.declared().dims;
  site.require(dims.size() == 1, "gives a tensor of one axis");
  return site.builder.apply(Add, {site.builder.iota(dims, 0), site.builder.bits(S32, site.integer("start"))});
}

Items split(const Site& site) {
  Builder& builder = site.builder;
  Dims dims = builder.dims(site.tensor(0));
  site.require(!dims.empty() && dims.back() == 2, "needs a last axis of size 2");
  dims.pop_back();
  Items halves;
  for (const int position : {0, 1}) {
    const Id positions = builder.splat(builder.bits(S32, position), joined(dims, Dims{1}));
    Dims axes = joined(sequence(std::ssize(dims)), Dims{-1});
    const Id half = builder.view(builder.gather(site.tensor(0), positions, std::ssize(dims)), dims, std::move(axes));
    halves.push_back(site.like(site.operands[0], half));
  }
  return halves;
}

Id histogram(const Site& site) {
  Builder& builder = site.builder;
  site.require(site.declared().dims.size() == 1 && builder.dims(site.number(0)).size() == 1, "takes one axis");
  const int64_t bins = site.declared().dims[0];
  const Id values = builder.insert_axis(builder.convert(site.number(0), S32), 1, bins);
  Id hits = builder.apply(Equal, {values, builder.iota(builder.dims(values), 1)});
  if (site.operands.size() > 1) hits = builder.apply(And, {hits, builder.insert_axis(site.number(1), 1, bins)});
  return builder.combine({.kind = Kind::Reduce, .operands = {builder.convert(hits, S32)}},
                         [&](const Ids& pair) { return Ids{builder.apply(Add, pair)}; })[0];
}

// The numbers that a side of tt.dot_scaled stands for, with the depth as their last axis.
Id unpacked(const Site& site, Id packed, std::string_view format, bool is_packed_along_depth) {
  Builder& builder = site.builder;
  if (format == "e4m3" || format == "e5m2")
    return builder.convert(builder.bitcast(packed, format == "e4m3" ? F8E4M3FN : F8E5M2), F32);
  if (format == "bf16" || format == "fp16")
    return builder.convert(builder.bitcast(packed, format == "bf16" ? BF16 : F16), F32);
  if (format != "e2m1")
    throw Unsupported(builder.location, "the format '{}' of tt.dot_scaled is not supported", format);
  // With its bits put at the foot of an E4M3's exponent, an E2M1 is 2^6 too small.
  const Id bytes = builder.bitcast(packed, U8);
  const auto moved = [&](ScalarOp shift, int distance, int mask) {
    return builder.apply(And, {builder.apply(shift, {bytes, builder.bits(U8, distance)}), builder.bits(U8, mask)});
  };
  const Id low = builder.apply(Or, {moved(ShiftLeft, 4, 0x80), moved(ShiftLeft, 2, 0x1c)});
  const Id high = builder.apply(Or, {moved(ShiftLeft, 0, 0x80), moved(ShiftRightLogical, 2, 0x1c)});
  Dims dims = builder.dims(packed);
  const int64_t axis = is_packed_along_depth ? 1 : 0;
  dims[axis] *= 2;
  const Id small = builder.bitcast(builder.reshape(builder.stack(low, high, axis + 1), dims), F8E4M3FN);
  return builder.apply(Multiply, {builder.convert(small, F32), builder.number(F32, 64)});
}

// Each scale serves a run of the depth. An integer is a biased exponent.
Id scaled(const Site& site, Id values, Id scales) {
  Builder& builder = site.builder;
  const Dims dims = builder.dims(values), groups = builder.dims(scales);
  site.require(groups.size() == 2 && groups[1] <= dims[1], "has scales that do not fit its operand");
  if (!is(builder.element(scales), kFloat)) scales = builder.bitcast(scales, F8E8M0FNU);
  const Id each = builder.insert_axis(builder.convert(scales, F32), 2, dims[1] / groups[1]);
  return builder.apply(Multiply, {values, builder.reshape(each, dims)});
}

// %a [scale %s], %b [scale %t], %c
Id scaled_dot(const Site& site) {
  Builder& builder = site.builder;
  const size_t count = site.operands.size();
  site.require(count >= 3 && count <= 5, "takes two matrices, their scales and a sum");
  const bool a_is_scaled = site.op.operands_before_words == 1;
  const size_t b_at = a_is_scaled ? 2 : 1;
  site.require(builder.dims(site.number(0)).size() == 2, "takes matrices");
  Id a = unpacked(site, site.number(0), site.attribute("lhs"), site.attribute("lhs_k_pack") != "false");
  Id b = unpacked(site, builder.transpose(site.number(b_at), {1, 0}), site.attribute("rhs"),
                  site.attribute("rhs_k_pack") != "false");
  if (a_is_scaled) a = scaled(site, a, site.number(1));
  if (b_at + 2 < count) b = scaled(site, b, site.number(b_at + 1));
  return builder.dot(a, builder.transpose(b, {1, 0}), site.number(count - 1));
}

Items assertion(const Site& site) {
  site.require(site.builder.element(site.number(0)) == Bool && !site.op.words.empty(),
               "needs a condition and a message");
  site.builder.add({.kind = Kind::Assert, .operands = {site.number(0)}, .text = site.op.words[0]},
                   std::vector<TensorType>());
  return {};
}

}  // namespace

Rules tensor_rules() {
  Rules rules{
      {"tt.get_program_id", program_id},
      {"tt.get_num_programs", [](S site) { return site.builder.bits(S32, site.grid[grid_axis(site)]); }},
      {"tt.make_range", range},
      {"tt.splat", moving([](S site, Id value) { return site.builder.splat(value, site.declared().dims); })},
      {"tt.unsplat", moving([](S site, Id value) { return site.builder.reshape(value, {}); })},
      {"tt.broadcast", moving([](S site, Id value) { return site.builder.broadcast(value, site.declared().dims); })},
      {"tt.expand_dims",
       moving([](S site, Id value) { return site.builder.insert_axis(value, site.integer("axis")); })},
      {"tt.reshape", moving([](S site, Id value) { return site.builder.reshape(value, site.declared().dims); })},
      {"tt.trans", moving([](S site, Id value) { return site.builder.transpose(value, site.integers("order")); })},
      {"tt.gather",
       moving([](S site, Id value) { return site.builder.gather(value, site.number(1), site.integer("axis")); })},
      {"tt.join", moving([](S site, Id value) {
         return site.builder.stack(value, site.tensor(1), site.builder.type(value).rank());
       })},
      {"tt.cat", moving([](S site, Id value) {
         return site.builder.reshape(site.builder.stack(value, site.tensor(1), 0), site.declared().dims);
       })},
      {"tt.split", split},
      {"tt.histogram", histogram},
      {"tt.dot", [](S site) { return site.builder.dot(site.number(0), site.number(1), site.number(2)); }},
      {"tt.dot_scaled", scaled_dot},
      {"tt.assert", assertion},
  };
  // Hints, and barriers: each op of a program is complete before the next begins.
  for (const std::string_view name : {"llvm.intr.assume", "gpu.barrier", "ttg.barrier", "ttg.local_barrier"})
    rules.emplace_back(name, [](S) { return Items(); });
  return rules;
}

}  // namespace treadle::triton
