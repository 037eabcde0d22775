#include "lower/contractions.h"

#include <bit>

namespace treadle {
namespace {

constexpr double kProductsPerCycle = 16;

Contraction describe(const Step& step, const Dims& extents, const Index& result) {
  const op::Dot& dot = *step.node->as<op::Dot>();
  const Value lhs = step.node->operands[0];
  const auto count = [](const Dims& dims) { return std::ssize(without_unit_dims(dims)); };
  const int64_t batch_dims = count(pick(lhs.dims(), dot.lhs_batch));
  const int64_t row_dims = count(pick(lhs.dims(), other_dims(lhs.rank(), dot.lhs_contracting)));

  Contraction contraction{step.views[0].stored.element(), step.views[1].stored.element(), dot.result};
  for (int d = 0; d < std::ssize(extents); ++d) {
    auto* loops = (step.nest.sequential & only(d)) ? &contraction.depth : &contraction.columns;
    if (d < row_dims) loops = d < batch_dims ? &contraction.batch : &contraction.rows;
    loops->push_back(
        {extents[d], step.views[0].position.stride(d), step.views[1].position.stride(d), result.stride(d)});
  }
  return contraction;
}

}  // namespace

double contraction_work(const Step& step) {
  double products = 1;
  for (int64_t extent : step.nest.domain) products *= static_cast<double>(extent);
  return products / kProductsPerCycle;
}

void emit_contraction(const Step& step, const Point& start, const Dims& extents, Indices& indices, Caller& caller,
                      const Caller::AddressOf& address_of, CodeTable& code) {
  const Value result = step.node->result();
  const View target{result, flatten(every_point(result.dims()), result.dims())};
  kernel::Values buffers;
  for (const auto& [stored, position] : {step.views[0], step.views[1], target}) {
    const Index offset = substitute({position}, start)[0] * byte_width(stored.element());
    buffers.push_back(address_of(stored) + bitcast(indices.value(offset), kernel::kAddress));
  }
  caller.call(kernel::Routine::Contract, std::ssize(code.contractions), buffers);
  code.contractions.push_back(describe(step, extents, target.position));
}

// The runtime plans each size of chunk ahead. A range that is not one whole tile of one matrix goes in powers of two.
Kernel lower_contraction_rows(const Step& step, const PlanOptions& options, CodeTable& code) {
  const int leading = step.window.leading_dims;
  const int64_t run = step.nest.domain[leading - 1], tile_rows = step.window.tile_rows;
  Dims sizes{std::min(tile_rows, run)};
  if (run % tile_rows != 0 && tile_rows % run != 0)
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
        emit_contraction(step, start, extents, indices, caller, address_of, code);
        next.set(row + size);
      });
    }
    builder.break_if(next.get() >= end);
  });
  kernel.function = code.add(builder.finish("contraction"));
  return kernel;
}

}  // namespace treadle
