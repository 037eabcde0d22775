#!/usr/bin/env bash
# Installs the system packages that Treadle needs, and any others named as arguments. Does nothing if they are there.
set -euo pipefail

packages=(
  clang-22 lld-22 liblld-22-dev llvm-22-dev libmlir-22-dev g++ cmake ninja-build pkg-config python3-venv
  libfmt-dev libcli11-dev nlohmann-json3-dev libprotozero-dev libminizip-dev zlib1g-dev libzstd-dev
  libgtest-dev libgmock-dev liblapack3 libopenmpi-dev openmpi-bin
  "$@"
)

explain() {
  cat >&2 <<TEXT
Treadle needs clang, lld, and the static libraries of LLVM, MLIR and lld, all of version 22; CMake 3.25 and Ninja; Python 3.11
with venv; fmt, CLI11, nlohmann-json, protozero, minizip, and static zlib and zstd; and for its tests GoogleTest and LAPACK.
MPI is optional, for several processes. Debian calls them:

  ${packages[*]}

Install their equivalents, then run make with SETUP=no, and with CMAKE_FLAGS=-DTREADLE_LLVM_ROOT=DIR if LLVM is not in
/usr/lib/llvm-22. Ubuntu and other Debian releases get the version 22 packages from LLVM's own apt repository.
TEXT
  exit 1
}

command -v apt-get >/dev/null || explain

missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
echo "Installing ${missing[*]}"
"${as_root[@]}" apt-get update -qq || echo "Some package lists could not be refreshed; trying with those at hand." >&2
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" || explain
