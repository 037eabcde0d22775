// from_c layer.mlir: compiles the program and runs it.
#include <stdio.h>
#include <treadle/treadle.h>

int main(int argc, char** argv) {
  const float weights[2][3] = {{1, 2, 3}, {-4, -5, -6}}, x[3] = {1, 10, 100};
  float y[2];
  const treadle_argument arguments[] = {{weights, sizeof weights}, {x, sizeof x}};
  const treadle_result result = {y, sizeof y};

  treadle_program* program;
  treadle_status status = treadle_load(argc > 1 ? argv[1] : "layer.mlir", NULL, &program);
  if (status == TREADLE_OK) status = treadle_run(program, arguments, 2, &result, 1);
  treadle_release(program);
  if (status != TREADLE_OK) {
    fprintf(stderr, "%s\n", treadle_error());
    return 1;
  }
  printf("%g %g\n", y[0], y[1]);
  return 0;
}
