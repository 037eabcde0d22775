// Calls from a running program into host code: XLA FFI handlers, callbacks, checks and our own prebuilt routines.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "support/call_attributes.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace treadle {

class Transport;

// What is known of a call before the program runs.
struct CallSite {
  std::string target;
  CallAttributes attributes;
  std::vector<TensorType> operands, results;
  Location location;

  // Null if there is no attribute of that name and kind.
  template <typename Kind>
  const Kind* attribute(std::string_view name) const {
    return find_attribute<Kind>(attributes, name);
  }
  // Throws InvalidInput if there is no such number.
  int64_t integer(std::string_view name) const;
};

// What one run offers to the calls that it makes.
struct CallContext {
  std::map<int64_t, void*> user_data;  // By XLA FFI type id.
  int64_t run_id = 0;
  int device = 0;                  // Among those of this process.
  int64_t device_number = 0;       // Among those of the program.
  Transport* transport = nullptr;  // Null if the program has one device.
  uint32_t asked_at = interrupt_count();
};

// A call bound to its site. A result that aliases an operand already holds it, in the same memory. Fails by throwing.
using BoundCall =
    std::function<void(std::span<void* const> operands, std::span<void* const> results, const CallContext& context)>;
// Checks a site and prepares to serve it. The site outlives what is returned.
using CallHandler = std::function<BoundCall(const CallSite& site)>;

// Thread-safe. A later handler replaces an earlier one.
void register_call_handler(const std::string& target, CallHandler handler);
// Throws Unsupported, naming the target and the location, if no handler is registered.
BoundCall bind_call(const CallSite& site);

// Whether a process with nothing but the runtime can serve a custom call.
bool is_built_in_call(const std::string& target);

}  // namespace treadle
