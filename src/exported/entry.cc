// The front of an exported library. With what it needs of the runtime it becomes one object file, which
// compiler/exported_library.cc links with a program.
#include "runtime/embedding.h"
#include "runtime/program_codec.h"

extern "C" {

// The linker's names for the ends of the program's section.
extern const char __start_treadle_program[], __stop_treadle_program[];

// As in libtreadle.so, no static destructor may run while other threads compute.
int __wrap___cxa_atexit(void (*)(void*), void*, void*) { return 0; }

int treadle_exported_call(const void* const* arguments, void* const* results) {
  return treadle::status_of([&] {
    static const treadle::Executable* const executable =
        treadle::load_encoded({__start_treadle_program, __stop_treadle_program}).release();
    treadle::run_in_callers_memory(*executable, arguments, results);
  });
}

const char* treadle_exported_error() { return treadle::last_error(); }
}
