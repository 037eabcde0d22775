#include "lower/contractions.h"

#include <bit>

#include "plan/sweeps.h"

namespace treadle {
namespace {

constexpr double kProductsPerCycle = 16;

Contraction::Part part_of(const Step& step) {
  const int leading = step.window.leading_dims;
  if (leading == 0) return Contraction::Part::Whole;
  if (step.sums_rows(leading)) return Contraction::Part::Depth;
  if (step.views[1].variables & only(leading - 1)) return Contraction::Part::Whole;
  const bool is_last_row_dim = (step.views[0].variables & ~step.nest.sequential) < only(leading);
  return step.views.size() > 2 && is_last_row_dim ? Contraction::Part::SomeColumnsOfRows : Contraction::Part::Rows;
}

Contraction describe(const Step& step, const Dims& extents, const PlanOptions& options) {
  const View &lhs = step.views[0], &rhs = step.views[1];

  const MatrixAxes axes(step);
  const auto loops_over = [&](const Dims& variables) {
    std::vector<ContractionLoop> loops;
    for (int64_t variable : variables) {
      const int d = static_cast<int>(variable);
      loops.push_back({extents[d], lhs.position.stride(d), rhs.position.stride(d), step.target.position.stride(d)});
    }
    return loops;
  };
  Contraction contraction{lhs.stored.element(),   rhs.stored.element(),  step.target.stored.element(),
                          loops_over(axes.batch), loops_over(axes.rows), loops_over(axes.columns),
                          loops_over(axes.depth)};
  contraction.part = part_of(step);
  contraction.may_flush_subnormals = !options.strict;
  return contraction;
}

// The address of each view's element at `start`.
kernel::Values addresses_at(std::span<const View> views, const Point& start, Indices& indices,
                            const Caller::AddressOf& address_of) {
  kernel::Values addresses;
  for (const View& view : views) {
    const Index offset = substitute(view.position, start) * byte_width(view.stored.element());
    addresses.push_back(address_of(view.stored) + bitcast(indices.value(offset), kernel::kAddress));
  }
  return addresses;
}

kernel::Values matrices_at(const Step& step, const Point& start, Indices& indices,
                           const Caller::AddressOf& address_of) {
  return addresses_at(std::array{step.views[0], step.views[1], step.target}, start, indices, address_of);
}

Index first_position(const Step& step, const View& view) {
  return substitute(view.position, Point(step.nest.domain.size()));
}

}  // namespace

double contraction_work(const Step& step) {
  double products = 1;
  for (int64_t extent : step.nest.domain) products *= static_cast<double>(extent);
  return products / kProductsPerCycle;
}

bool has_fixed_addresses(const Step& step) {
  return std::ranges::all_of(step.views, [&](const View& view) { return first_position(step, view).is_constant(); });
}

std::vector<Binding> fixed_addresses(const Step& step) {
  std::vector<Binding> bindings;
  for (const View& view : {step.views[0], step.views[1], step.target})
    bindings.push_back({view.stored, first_position(step, view).constant()});
  return bindings;
}

int64_t add_contraction(const Step& step, const PlanOptions& options, CodeTable& code) {
  code.contractions.push_back(describe(step, step.nest.domain, options));
  return std::ssize(code.contractions) - 1;
}

void emit_contraction(const Step& step, Indices& indices, Caller& caller, const Caller::AddressOf& address_of,
                      const PlanOptions& options, CodeTable& code) {
  caller.call(kernel::Routine::Contract, add_contraction(step, options, code),
              matrices_at(step, Point(step.nest.domain.size()), indices, address_of));
}

int64_t kept_bytes(const Step& step) {
  if (step.kind != Step::Kind::Contraction || part_of(step) == Contraction::Part::Whole ||
      part_of(step) == Contraction::Part::Depth)
    return 0;
  int64_t depth = 1, columns = 1;
  for (int d = 0; d < std::ssize(step.nest.domain); ++d) {
    depth *= (step.nest.sequential & only(d)) ? step.nest.domain[d] : 1;
    columns *= (step.views[0].variables & only(d)) ? 1 : step.nest.domain[d];
  }
  return kept_rhs_bytes(depth, columns, byte_width(step.target.stored.element()));
}

// The runtime plans each size of chunk ahead. A range that is not one whole tile of one matrix goes in powers of two.
Kernel lower_contraction_rows(const Step& step, int64_t kept_offset, const PlanOptions& options, CodeTable& code) {
  const int leading = step.window.leading_dims;
  const int64_t run = step.nest.domain[leading - 1], tile_rows = step.window.tile_rows;
  Dims sizes{std::min(tile_rows, run)};
  if ((run % tile_rows != 0 && tile_rows % run != 0) || step.window.period % tile_rows != 0)
    for (auto size = static_cast<int64_t>(std::bit_floor<uint64_t>(sizes[0] - 1)); size > 0; size /= 2)
      sizes.push_back(size);

  Kernel kernel{.work = contraction_work(step)};
  kernel::Builder builder(options.machine);
  Caller caller(builder);
  Indices indices(builder, {});
  const auto address_of = [&](Value value) { return bind_parameter(builder, kernel.bindings, value, 0).address; };
  Point start = unflatten(Index::variable(0, {0, step.window.rows - 1}), std::span(step.nest.domain).first(leading));
  start.resize(step.nest.domain.size());
  Dims extents = step.nest.domain;
  std::fill_n(extents.begin(), leading, 1);

  const kernel::Value end = builder.argument(kernel::Argument::End);
  const kernel::Local next = builder.local(builder.argument(kernel::Argument::Begin));
  builder.loop([&] {
    for (int64_t size : sizes) {
      const kernel::Value row = next.get();
      builder.if_then(min(end - row, run - row % run) >= size, [&] {
        indices.bind(0, row);
        extents[leading - 1] = size;
        kernel::Values buffers = matrices_at(step, start, indices, address_of);
        buffers.push_back(step.sums_rows(leading) ? row % run
                                                  : builder.argument(kernel::Argument::Scratch) + kept_offset);
        std::ranges::copy(addresses_at(std::span(step.views).subspan(2), start, indices, address_of),
                          std::back_inserter(buffers));
        caller.call(kernel::Routine::Contract, std::ssize(code.contractions), buffers);
        code.contractions.push_back(describe(step, extents, options));
        next.set(row + size);
      });
    }
    builder.break_if(next.get() >= end);
  });
  kernel.function = code.add(builder.finish("contraction"));
  return kernel;
}

}  // namespace treadle
