// XLA's foreign function interface, version 0.3, as far as the side that calls handlers needs it. Only the layouts are
// XLA's; the names are ours.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace treadle::ffi {

inline constexpr int kMajorVersion = 0, kMinorVersion = 3;

// How most structs begin.
struct Header {
  size_t struct_size = 0;
  void* extensions = nullptr;
};

struct Bytes {
  const char* data;
  size_t size;
};

// Ours, and opaque to handlers.
struct Failure {
  explicit Failure(std::string message) : message(std::move(message)) {}

  // jaxlib's buffer callbacks do look inside, for an absl::Status. This is one, with the code "internal" and no text.
  uintptr_t status = 13 << 2 | 1;
  std::string message;
};
struct Context;
struct Future;

enum class Stage : int32_t { Instantiate, Prepare, Initialize, Execute };
enum class ArgumentKind : int32_t { Buffer = 1 };
enum class AttributeKind : int32_t { Array = 1, Dictionary, Scalar, String };

struct Array {
  Header header{sizeof(Array)};
  int32_t element;
  void* data;
  int64_t rank;
  const int64_t* dims;
};

struct Arguments {
  Header header{sizeof(Arguments)};
  int64_t size;
  const ArgumentKind* kinds;
  Array* const* arrays;
};

struct ScalarAttribute {
  int32_t element;
  const void* value;
};

struct ArrayAttribute {
  int32_t element;
  size_t size;
  const void* data;
};

struct Attributes {
  Header header{sizeof(Attributes)};
  int64_t size;
  const AttributeKind* kinds;
  const Bytes* const* names;  // Sorted.
  const void* const* values;
};

struct Api;

struct CallFrame {
  Header header{offsetof(CallFrame, future)};
  const Api* api;
  Context* context;
  Stage stage;
  Arguments operands, results;
  Attributes attributes;
  Future* future = nullptr;  // Set by a handler that finishes later.
};

using Handler = Failure* (*)(CallFrame*);

struct Bundle {
  Handler instantiate, prepare, initialize, execute;  // Only the last is required.
};

struct TypeInfo {
  Header header;
  void (*deleter)(void*);
};

// The arguments of the functions that handlers call.

// Most are one object and one value, which some functions read and others write.
template <typename Object, typename Value>
struct Query {
  Header header;
  Object object;
  Value value;
};

template <typename Object>
struct Command {
  Header header;
  Object object;
};

struct RegisterHandlerArgs {
  Header header;
  Bytes name, platform;
  Bundle bundle;
};

struct RegisterTypeArgs {
  Header header;
  Bytes name;
  int64_t* type_id;  // Assigned if zero.
  const TypeInfo* info;
};

struct UserDataArgs {
  Header header;
  Context* context;
  const int64_t* type_id;
  void* data;
};

struct StateArgs {
  Header header;
  Context* context;
  Stage stage;
  const int64_t* type_id;
  void* state;
};

struct AllocateArgs {
  Header header;
  Context* context;
  size_t size, alignment;
  void* data;
};

struct FreeArgs {
  Header header;
  Context* context;
  size_t size;
  void* data;
};

struct ScheduleArgs {
  Header header;
  Context* context;
  void (*task)(void*);
  void* data;
};

struct Api {
  Header header{sizeof(Api)};
  Header version_header{sizeof(Header) + 2 * sizeof(int)};
  int major_version = kMajorVersion, minor_version = kMinorVersion;
  const void* internal_api = nullptr;

  Failure* (*create_error)(Query<const char*, int32_t>*);
  void (*error_message)(Query<Failure*, const char*>*);
  void (*destroy_error)(Command<Failure*>*);
  Failure* (*register_handler)(RegisterHandlerArgs*);
  Failure* (*get_stream)(Query<Context*, void*>*);
  Failure* (*register_type)(RegisterTypeArgs*);
  Failure* (*get_user_data)(UserDataArgs*);
  Failure* (*set_state)(StateArgs*);
  Failure* (*get_state)(StateArgs*);
  Failure* (*allocate)(AllocateArgs*);
  Failure* (*free)(FreeArgs*);
  Failure* (*schedule)(ScheduleArgs*);
  Failure* (*thread_count)(Query<Context*, int64_t*>*);
  Failure* (*create_future)(Command<Future*>*);
  Failure* (*fulfil_future)(Command<Future*>*);
  Failure* (*fail_future)(Query<Future*, Failure*>*);
  Failure* (*run_id)(Query<Context*, int64_t>*);
  Failure* (*device_ordinal)(Query<Context*, int32_t>*);
};

static_assert(sizeof(Array) == 48 && sizeof(Arguments) == 40 && sizeof(Attributes) == 48 && sizeof(StateArgs) == 48);
static_assert(offsetof(CallFrame, future) == 168 && sizeof(Api) == 192);

}  // namespace treadle::ffi
