#include "pjrt/plugin.h"

#include "pjrt/table.h"

namespace treadle::pjrt {
namespace {

// JAX serializes programs for this version of StableHLO, or for its own if that is older.
constexpr int64_t kStablehloVersion[] = {1, 25, 0};

void rethrow(const std::exception_ptr& failure) {
  if (failure) std::rethrow_exception(failure);
}

void define_plugin(Api& api) {
  api.define(Slot::PluginInitialize, [](Header&) {});
  api.define(Slot::PluginAttributes, [](PluginAttributesArgs& args) {
    static const NamedValue version = {.header = {sizeof(NamedValue)},
                                       .name = std::string_view("stablehlo_current_version"),
                                       .kind = NamedValue::Kind::Integers,
                                       .integers = kStablehloVersion,
                                       .size = std::size(kStablehloVersion)};
    args.attributes = {&version, 1};
  });
}

void define_errors(Api& api) {
  api.define(Slot::ErrorDestroy, [](Command<Failure>& args) { delete args.object; });
  api.define(Slot::ErrorMessage, [](Query<Failure, Text>& args) { args.answer = args.object->message; });
  api.define(Slot::ErrorGetCode, [](Query<Failure, StatusCode>& args) { args.answer = args.object->code; });
  api.define(Slot::ErrorForEachPayload, [](Command<Failure>&) {});
}

void define_events(Api& api) {
  api.define(Slot::EventDestroy, [](Command<Event>& args) { delete args.object; });
  api.define(Slot::EventIsReady, [](Query<Event, bool>& args) { args.answer = args.object->is_ready(); });
  api.define({Slot::EventError, Slot::EventAwait}, [](Command<Event>& args) { rethrow(args.object->wait()); });
  api.define(Slot::EventOnReady, [](KeyedQuery<Event, void (*)(Failure*, void*), void*>& args) {
    args.object->on_ready([callback = args.key, argument = args.answer](const std::exception_ptr& failure) {
      callback(Failure::from(failure), argument);
    });
  });
}

const Tables* make_tables() {
  const Entry missing = [](void*) {
    return new Failure{.code = StatusCode::Unimplemented, .message = "Treadle does not implement this PJRT function"};
  };
  auto* tables = new Tables;
  auto& [api, layouts, shardings, ffi] = *tables;
  api = {{sizeof api, &layouts.extension}, {sizeof(Header) + 2 * sizeof(int)}, kMajorVersion, kMinorVersion};
  api.entries.fill(missing);
  layouts = {.extension = {sizeof layouts, ExtensionKind::Layouts, &shardings.extension}, .topology_default = missing};
  shardings = {.extension = {sizeof shardings, ExtensionKind::Shardings, &ffi.extension}};
  ffi = {.extension = {sizeof ffi, ExtensionKind::Ffi}, .register_type = missing, .register_handler = missing};

  define_plugin(api);
  define_errors(api);
  define_events(api);
  define_clients(*tables);
  define_buffers(*tables);
  define_programs(*tables);
  define_execution(*tables);
  return tables;
}

}  // namespace

void require_fields(const Header& header, size_t bytes) {
  // A host does not count the padding at the end.
  if (header.struct_size + alignof(Header) <= bytes)
    throw Unsupported("the host passed a struct of {} bytes where PJRT {}.{} has {}; it needs a newer PJRT",
                      header.struct_size, kMajorVersion, kMinorVersion, bytes);
}

const Api* api() {
  static const Tables* tables = make_tables();
  return &tables->api;
}

}  // namespace treadle::pjrt
