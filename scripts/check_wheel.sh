#!/usr/bin/env bash
# Installs $1, a wheel or any other requirement, in a new environment outside the checkout, and uses it.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH JAX_PLATFORMS

"${PYTHON:-python3}" -m venv "$scratch/env"
"$scratch/env/bin/pip" install --quiet --disable-pip-version-check "$1"
cd "$scratch"

script='
import sys, jax, jax.numpy as jnp
x = jax.jit(lambda x: jnp.tanh(x @ x).sum())(jnp.eye(4))
assert abs(x - 3.0463767) < 1e-5, x
assert ("treadle" in x.device.client.platform_version) == (sys.argv[1] == "treadle")
'
JAX_PLATFORMS=treadle env/bin/python -c "$script" treadle
env/bin/python -c "$script" xla

cat >double.mlir <<'MLIR'
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = stablehlo.add %x, %x : tensor<2xf32>
  return %y : tensor<2xf32>
}
MLIR
env/bin/treadle run double.mlir --input 2xf32=1,21 | grep 42
env/bin/python -m treadle run double.mlir --input 2xf32=1,21 | grep 42
echo "$1 works"
