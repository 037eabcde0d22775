// Treadle's C API: compiles StableHLO and HLO programs, and runs them on arrays in the caller's memory.
// Every function may be called from any thread, and one program may run on several at once.
#ifndef TREADLE_TREADLE_H
#define TREADLE_TREADLE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
// NOLINTBEGIN(modernize-use-using)

typedef enum {
  TREADLE_OK,
  TREADLE_INVALID_INPUT,
  TREADLE_UNSUPPORTED,
  TREADLE_RESOURCE_EXHAUSTED,  // Memory, or a GPU or processor that can run the code.
  TREADLE_CANCELLED,
  TREADLE_RUN_FAILED,
  TREADLE_BUG,
} treadle_status;

typedef struct treadle_program treadle_program;

// Arrays are dense and row-major, and aligned like their elements.
typedef struct {
  const char* element;  // As in HLO: "f32", "bf16", "s32", "pred", "c64".
  size_t rank;
  const int64_t* dims;
  size_t bytes;
} treadle_array_type;

typedef struct {
  const void* data;
  size_t bytes;
} treadle_argument;

typedef struct {
  void* data;
  size_t bytes;
} treadle_result;

const char* treadle_version(void);
// The message of this thread's last failure. It lasts until the next.
const char* treadle_error(void);

// `source` is StableHLO text or bytecode, HLO text or a stored executable. `options` is NULL, or a list that ends with
// NULL, of settings ("target=sm_90", "strict=1"), "function=NAME", and for a program with dynamic sizes the type of
// each argument in turn ("input=2x3xf32"). On failure, `*program` is NULL.
treadle_status treadle_compile(const void* source, size_t bytes, const char* const* options, treadle_program** program);
// Likewise, from a file.
treadle_status treadle_load(const char* path, const char* const* options, treadle_program** program);
// Writes an executable, which loads without being compiled again.
treadle_status treadle_save(const treadle_program* program, const char* path);
// No run of it may be in progress. NULL is allowed.
void treadle_release(treadle_program* program);

size_t treadle_argument_count(const treadle_program* program);
size_t treadle_result_count(const treadle_program* program);
// These last as long as the program. NULL if there is no such position.
const treadle_array_type* treadle_argument_type(const treadle_program* program, size_t position);
const treadle_array_type* treadle_result_type(const treadle_program* program, size_t position);

// Returns when the results are written. Arguments are left unchanged, and no result may overlap another array.
treadle_status treadle_run(const treadle_program* program, const treadle_argument* arguments, size_t argument_count,
                           const treadle_result* results, size_t result_count);

// NOLINTEND(modernize-use-using)
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
