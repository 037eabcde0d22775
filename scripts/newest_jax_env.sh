#!/usr/bin/env bash
# Makes the environment $1, with the newest JAX. That needs a newer Python than Debian 12's.
set -euo pipefail
environment=$1
version=3.13

if [[ ! -x $environment/bin/python ]]; then
  if command -v python$version >/dev/null && python$version -c '' 2>/dev/null; then
    python$version -m venv "$environment"
  elif command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$(realpath -m "$environment")" --channel conda-forge python=$version pip
  elif command -v uv >/dev/null; then
    uv venv --seed --python $version "$environment"
  else
    echo "The newest JAX needs Python $version. Install it, or micromamba or uv, either of which can fetch it." >&2
    exit 1
  fi
fi
"$environment/bin/python" -m pip install --quiet --upgrade jax pytest mpmath nvidia-cuda-nvcc-cu12
