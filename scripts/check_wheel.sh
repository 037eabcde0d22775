#!/usr/bin/env bash
# Installs $1, a wheel or any other requirement, in a new environment outside the checkout, and uses it.
set -euo pipefail
examples=$(realpath "$(dirname "$0")/../examples/embedding")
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
JAX_PLATFORMS=treadle env/bin/python -c '
import jax.numpy as jnp, treadle
treadle.profile(lambda x: jnp.tanh(x @ x), jnp.eye(64)).save_html("report.html")'
grep -c "Kernels by time" report.html

cat >double.mlir <<'MLIR'
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = stablehlo.add %x, %x : tensor<2xf32>
  return %y : tensor<2xf32>
}
MLIR
env/bin/treadle run double.mlir --input 2xf32=1,21 | grep 42
env/bin/python -m treadle run double.mlir --input 2xf32=1,21 | grep 42
env/bin/treadle compile double.mlir -o double.treadle
env/bin/treadle-run double.treadle --input 2xf32=1,21 --expect 2xf32=2,42

package=$(env/bin/python -c '
import os, jax, numpy as np, treadle
layer = lambda weights, x: jax.nn.relu(weights @ x)
treadle.export(layer, np.ones((2, 3), "f"), np.ones(3, "f"), path="liblayer.so", cpu="x86-64")
print(os.path.dirname(treadle.plugin_path()))')
test -f "$package/py.typed"
read -ra flags < <(PKG_CONFIG_PATH=$package/pkgconfig pkg-config --cflags --libs treadle)
cc "$examples/from_c.c" "${flags[@]}" -Wl,-rpath,"$package" -o from_c
./from_c "$examples/layer.mlir" | grep 321
rm -r env
cc "$examples/exported.c" -I. -L. -llayer -Wl,-rpath,"$scratch" -o exported
env -i ./exported | grep 321
echo "$1 works"
