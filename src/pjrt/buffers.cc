// Buffers, their layouts, and transfers to and from the host.
#include <algorithm>

#include "pjrt/table.h"
#include "runtime/launcher.h"

namespace treadle::pjrt {
namespace {

TensorType tensor_type(int32_t element, List<int64_t> dims) {
  TensorType type{element_type(element), Dims(dims.data, dims.data + dims.size)};
  if (std::ranges::any_of(type.dims, [](int64_t size) { return size < 0; })) {
    throw InvalidInput("an array cannot have the type {}", type);
  }
  return type;
}

Memory* destination(const auto& args) {
  if (args.memory) return args.memory;
  return (args.device ? args.device : args.client->local_devices[0])->default_memory();
}

// The dimension numbers from outermost to innermost.
Dims dim_order(const MemoryLayout* layout, const TensorType& type) {
  Dims row_major = sequence(type.rank());
  if (!layout) return row_major;
  if (layout->kind != MemoryLayout::Kind::Tiled || layout->tile_count > 0) {
    throw Unsupported("a layout may only reorder dimensions, without tiles or strides");
  }
  Dims order(layout->minor_to_major.span().rbegin(), layout->minor_to_major.span().rend());
  if (!std::ranges::is_permutation(order, row_major)) throw InvalidInput("{} is not a layout of {}", order, type);
  return order;
}

void require_row_major(const MemoryLayout* layout, const TensorType& type) {
  if (layout && !std::ranges::is_sorted(dim_order(layout, type))) {
    throw Unsupported("Treadle keeps every array row-major, but another layout was requested for {}", type);
  }
}

void from_host(FromHostArgs& args) {
  TensorType type = tensor_type(args.element, args.dims);
  require_row_major(args.device_layout, type);
  const std::span strides = args.byte_strides.span();
  if (!strides.empty() && strides.size() != type.dims.size())
    throw InvalidInput("{} strides for {}", strides.size(), type);

  // Sharing only what is aligned like our own buffers keeps kernels at full speed. It is also XLA's rule, so a script
  // that changes a NumPy array after passing it sees the same on both.
  const bool may_share = args.semantics == HostSemantics::ImmutableZeroCopy;
  const Event done = may_share ? Event::pending() : Event();
  args.buffer = new DeviceBuffer{may_share ? Buffer::share_with_host(std::move(type), args.data, strides,
                                                                     Tensor::kAlignment, [done] { done.finish(); })
                                           : Buffer::copy_from_host(std::move(type), args.data, strides),
                                 destination(args)};
  args.done_with_host = new Event(done);
}

void view_of_host(ViewArgs& args) {
  TensorType type = tensor_type(args.element, args.dims);
  const Dims order = dim_order(args.layout, type);
  const int64_t width = byte_width(type.element);
  Dims strides = pick(row_major_strides(pick(type.dims, order)), inverse_permutation(order));
  for (int64_t& stride : strides) stride *= width;
  const auto release = [release = args.release, data = args.data, argument = args.release_argument] {
    if (release) release(data, argument);
  };
  args.buffer =
      new DeviceBuffer{Buffer::share_with_host(std::move(type), args.data, strides, width, release), destination(args)};
}

void uninitialized(UninitializedArgs& args) {
  const auto type = std::make_shared<TensorType>(tensor_type(args.element, args.dims));
  require_row_major(args.layout, *type);
  args.buffer =
      new DeviceBuffer{{type, std::make_shared<Storage>(treadle::Device::cpu(), type->bytes())}, destination(args)};
}

void to_host(ToHostArgs& args) {
  const TensorType& type = args.buffer->type();
  if (!args.to) {
    args.size = type.bytes();
    return;
  }
  if (type.element == ElementType::Token) {  // It has no contents, only a time at which it is ready.
    args.done = new Event(args.buffer->ready());
    return;
  }
  if (args.size < type.bytes()) throw InvalidInput("{} bytes cannot hold an array of type {}", args.size, type);
  args.done = new Event(args.buffer->copy_to_host(args.to, dim_order(args.host_layout, type)));
}

void define_transfers(Api& api) {
  using enum Slot;
  api.define(ClientBufferFromHostBuffer, [](FromHostArgs& args) { from_host(args); });
  api.define(ClientCreateViewOfDeviceBuffer, [](ViewArgs& args) { view_of_host(args); });
  api.define(ClientCreateUninitializedBuffer, [](UninitializedArgs& args) { uninitialized(args); });
  api.define(BufferToHostBuffer, [](ToHostArgs& args) { to_host(args); });
  api.define(BufferCopyToMemory, [](KeyedQuery<DeviceBuffer, Memory*, DeviceBuffer*>& args) {
    args.answer = new DeviceBuffer{duplicate(*args.object), args.key};
  });
  api.define(BufferCopyToDevice, [](KeyedQuery<DeviceBuffer, Device*, DeviceBuffer*>& args) {
    args.answer = new DeviceBuffer{duplicate(*args.object), args.key->default_memory()};
  });
}

template <typename Answer>
using Ask = Query<DeviceBuffer, Answer>;

void define_buffer(Api& api) {
  using enum Slot;
  api.define(BufferDestroy, [](Command<DeviceBuffer>& args) { delete args.object; });
  api.define(BufferDelete, [](Command<DeviceBuffer>& args) { args.object->erase(); });
  api.define(BufferIsDeleted, [](Ask<bool>& args) { args.answer = args.object->is_erased(); });
  api.define(BufferElementType, [](Ask<int32_t>& args) { args.answer = element_code(args.object->type().element); });
  api.define({BufferDimensions, BufferUnpaddedDimensions},
             [](Ask<List<int64_t>>& args) { args.answer = args.object->type().dims; });
  api.define(BufferDynamicDimensions, [](Ask<List<size_t>>& args) { args.answer = {}; });
  api.define(BufferSize, [](Ask<size_t>& args) { args.answer = args.object->type().bytes(); });
  api.define(BufferDevice, [](Ask<Device*>& args) { args.answer = args.object->memory->device; });
  api.define(BufferMemory, [](Ask<Memory*>& args) { args.answer = args.object->memory; });
  api.define(BufferIsOnCpu, [](Ask<bool>& args) { args.answer = args.object->device().is_cpu(); });
  api.define(BufferReadyEvent, [](Ask<Event*>& args) { args.answer = new Event(args.object->ready()); });
  api.define({BufferUnsafePointer, BufferDataPointer}, [](Ask<void*>& args) { args.answer = args.object->data(); });
  api.define(BufferAddExternalReference, [](Command<DeviceBuffer>& args) { args.object->add_view(); });
  api.define(BufferDropExternalReference, [](Command<DeviceBuffer>& args) { args.object->drop_view(); });
}

void define_layouts(LayoutsExtension& layouts) {
  layouts.destroy = entry([](Command<Layout>& args) { delete args.object; });
  layouts.serialize = entry([](Query<Layout, Owned<char>>& args) {
    const Dims order = sequence(args.object->rank);
    args.answer = owned(fmt::format("{{{}}}", fmt::join(order.rbegin(), order.rend(), ",")));
  });
  layouts.client_default =
      entry([](DefaultLayoutArgs& args) { args.layout = new Layout{static_cast<int>(args.dims.size)}; });
  layouts.of_buffer = entry([](Ask<Layout*>& args) { args.answer = new Layout{args.object->type().rank()}; });
}

}  // namespace

void define_buffers(Tables& tables) {
  define_transfers(tables.api);
  define_buffer(tables.api);
  define_layouts(tables.layouts);
}

}  // namespace treadle::pjrt
