// The tables of functions that the plugin offers, and the boundary at which exceptions become errors.
#pragma once

#include <array>

#include "pjrt/abi.h"
#include "pjrt/objects.h"

namespace treadle::pjrt {

using Entry = Failure* (*)(void* args);

// Throws Unsupported if an older host's struct lacks some of the `bytes` that we would read or write.
void require_fields(const Header& header, size_t bytes);

template <typename Lambda, typename Args>
Entry entry_for(void (Lambda::*)(Args&) const) {
  return [](void* args) -> Failure* {
    try {
      require_fields(*static_cast<const Header*>(args), sizeof(Args));
      Lambda()(*static_cast<Args*>(args));
      return nullptr;
    } catch (...) {
      return Failure::from(std::current_exception());
    }
  };
}

// `Lambda` captures nothing, takes a reference to the function's arguments, and fails by throwing.
template <typename Lambda>
Entry entry(Lambda) {
  return entry_for(&Lambda::operator());
}

struct Api {
  Header header;
  Header version_header;
  int major_version, minor_version;
  std::array<Entry, kSlotCount> entries;

  void define(Slot slot, auto lambda) { entries[static_cast<int>(slot)] = entry(lambda); }
  void define(std::initializer_list<Slot> slots, auto lambda) {
    for (const Slot slot : slots) define(slot, lambda);
  }
};

struct LayoutsExtension {
  Extension extension;
  Entry destroy, serialize, client_default, of_buffer, topology_default, of_results, of_arguments;
};

struct ShardingsExtension {
  Extension extension;
  Entry of_arguments, of_results;
};

struct FfiExtension {
  Extension extension;
  Entry register_type, add_user_data, register_handler;
};

static_assert(sizeof(Api) == 1144);
static_assert(sizeof(LayoutsExtension) == 80 && sizeof(ShardingsExtension) == 40 && sizeof(FfiExtension) == 48);

// An entry that none of the functions below defines answers "unimplemented".
struct Tables {
  Api api;
  LayoutsExtension layouts;
  ShardingsExtension shardings;
  FfiExtension ffi;
};

void define_clients(Tables& tables);
void define_buffers(Tables& tables);
void define_programs(Tables& tables);
void define_execution(Tables& tables);

}  // namespace treadle::pjrt
