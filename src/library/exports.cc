// What libtreadle.so exports beside the C API: the PJRT plugin, the command line, and what the Python package calls.
#include "cli/main.h"
#include "pjrt/plugin.h"
#include "pjrt/python_callbacks.h"
#include "runtime/devices/job.h"
#include "runtime/ffi/handlers.h"
#include "support/interrupt.h"

// The linker sends every registration of a static destructor here, LLVM's too. None may run, since other threads go on
// compiling and computing while the process exits.
extern "C" int __wrap___cxa_atexit(void (*)(void*), void*, void*) { return 0; }

#pragma GCC visibility push(default)
extern "C" {

const treadle::pjrt::Api* GetPjrtApi() { return treadle::pjrt::api(); }

int treadle_main(int argc, char** argv) { return treadle::cli::main(argc, argv); }

void treadle_interrupt_on_sigint() { treadle::interrupt_on_sigint(); }

// `prepare` may be null. It is called before each site is bound, and returns whether the handler is now usable.
void treadle_register_ffi_handler(const char* target, const treadle::ffi::Bundle* bundle, bool (*prepare)()) {
  treadle::register_call_handler(
      target, [handler = treadle::ffi::call_handler(*bundle), prepare](const treadle::CallSite& site) {
        if (prepare && !prepare()) {
          throw treadle::Unsupported(site.location, "the handler of custom call '{}' failed to load", site.target);
        }
        return handler(site);
      });
}

// `info` may be null.
void treadle_register_ffi_type(const int64_t* type_id, const treadle::ffi::TypeInfo* info) {
  treadle::ffi::register_type(*type_id, info ? info->deleter : nullptr);
}

void treadle_register_python_callback(const char* target, treadle::pjrt::CallbackInvoker invoke) {
  treadle::register_call_handler(target, treadle::pjrt::python_callback_handler(invoke));
}

void treadle_leave_job() { treadle::Job::leave(); }
}
#pragma GCC visibility pop
