# The trees that `make sanitize` builds. The one for `address` also checks undefined behaviour, and holds the fuzzer.
set(TREADLE_SANITIZER "" CACHE STRING "address, thread, or empty for none")
set(TREADLE_PLAIN_BUILD "" CACHE PATH "A tree without sanitizers, which lends the code that has no threads")
set(TREADLE_SANITIZED_LAYERS support runtime compiler pjrt CACHE STRING "By default, the layers that have threads")

set(TREADLE_FUZZED_LAYERS support graph import compiler pjrt cli)

if(TREADLE_SANITIZER STREQUAL "address")
  # LLVM's archives have no type information for `vptr`, and generated code no signatures for `function`.
  set(sanitizer_flags -fsanitize=address,undefined -fno-sanitize=function,vptr -fno-sanitize-recover=all)
elseif(TREADLE_SANITIZER STREQUAL "thread")
  set(sanitizer_flags -fsanitize=thread)
elseif(TREADLE_SANITIZER)
  message(FATAL_ERROR "TREADLE_SANITIZER is '${TREADLE_SANITIZER}'; use address or thread")
endif()
if(TREADLE_SANITIZER)
  add_compile_options(${sanitizer_flags} -O1 -gline-tables-only -fno-omit-frame-pointer)
  add_link_options(${sanitizer_flags})
endif()
