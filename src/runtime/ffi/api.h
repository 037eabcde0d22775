// What a foreign handler can ask of us while it runs.
#pragma once

#include <map>
#include <memory>

#include "runtime/custom_call.h"
#include "runtime/event.h"
#include "runtime/ffi/abi.h"

namespace treadle::ffi {

// The objects that a handler has left with us, by type id.
using States = std::map<int64_t, std::shared_ptr<void>>;

struct Context {
  const CallContext& call;
  States& site_states;  // From the instantiate stage; they last as long as the executable.
  States call_states;
};

struct Future {
  Event done = Event::pending();
  std::unique_ptr<Failure> failure;
};

const Api& api();

}  // namespace treadle::ffi
