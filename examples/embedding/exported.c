// Calls a program that was compiled ahead of time, and needs nothing of Treadle's:
//   treadle compile layer.mlir --emit library -o liblayer.so
//   cc exported.c -I. -L. -llayer -Wl,-rpath,'$ORIGIN'
#include <stdio.h>

#include "layer.h"

int main(void) {
  const float weights[LAYER_ARGUMENT0_LENGTH] = {1, 2, 3, -4, -5, -6}, x[LAYER_ARGUMENT1_LENGTH] = {1, 10, 100};
  float y[LAYER_RESULT0_LENGTH];
  if (layer_run(weights, x, y) != 0) {
    fprintf(stderr, "%s\n", layer_error());
    return 1;
  }
  printf("%g %g\n", y[0], y[1]);
  return 0;
}
