// main ARGUMENTS BYTES...: reads the first ARGUMENTS arrays from standard input, runs f, and writes the rest.
#include <stdio.h>
#include <stdlib.h>

int f_call(const void* const* arguments, void* const* results);
const char* f_error(void);

int main(int argc, char** argv) {
  const int arguments = atoi(argv[1]), count = argc - 2;
  void** arrays = malloc(count * sizeof *arrays);
  for (int i = 0; i < count; ++i) {
    const size_t bytes = atol(argv[2 + i]);
    arrays[i] = malloc(bytes);
    if (i < arguments && fread(arrays[i], 1, bytes, stdin) != bytes) return 1;
  }
  if (f_call((const void* const*)arrays, arrays + arguments) != 0) {
    fputs(f_error(), stderr);
    return 1;
  }
  for (int i = arguments; i < count; ++i) fwrite(arrays[i], 1, atol(argv[2 + i]), stdout);
  return 0;
}
