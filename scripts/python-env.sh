#!/usr/bin/env bash
# Makes or reuses a pinned Python environment under .cache/, and prints the path of its Python.
#
#   core    a venv with Gymnasium, PettingZoo, ONNX Runtime and ruff
#   heavy   the same, with a CPU-only PyTorch, Stable-Baselines3, MuJoCo, Atari, Box2D and mypy
set -euo pipefail

fail() {
  echo "python-env.sh: $1" >&2
  exit 2
}

scripts=$(cd "$(dirname "$0")" && pwd)
kind=${1:-}
lists=("$scripts/requirements/core.txt")
case $kind in
  core) ;;
  heavy) lists+=("$scripts/requirements/heavy.txt" "$scripts/requirements/heavy-conda.txt") ;;
  *) fail "expected core or heavy, got '$kind'." ;;
esac
command -v python3 >/dev/null || fail 'python3 is not on PATH. Install Python 3.11 or later.'

# The folder is named after its pins, so that changing one never alters an environment that is in use.
mkdir -p "$scripts/../.cache"
prefix=$(cd "$scripts/../.cache" && pwd -P)/python-$kind-$(cat "${lists[@]}" | cksum | cut -d ' ' -f 1)
python=$prefix/bin/python

create_core() {
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "the pinned packages need Python 3.11 or later, and python3 is $(python3 --version)."
  python3 -m venv "$prefix"
  "$python" -m pip install --quiet -r "${lists[0]}"
}

create_heavy() {
  command -v micromamba >/dev/null ||
    fail "the heavy environment needs micromamba on PATH: it takes PyTorch from conda-forge, because PyPI's build for
Linux brings gigabytes of CUDA. See https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge --file "${lists[2]}"
  "$python" -m pip install --quiet --no-compile --root-user-action ignore -r "${lists[0]}" -r "${lists[1]}"
  # A wheel imported before PyTorch would load the system's C++ library, which can be too old for it.
  if [[ -e $prefix/lib/libstdc++.so.6 ]]; then
    echo "import ctypes, sys; ctypes.CDLL(sys.prefix + '/lib/libstdc++.so.6')" \
      >"$("$python" -c 'import site; print(site.getsitepackages()[0])')/libstdcxx.pth"
  fi
}

# The lock belongs to the open file, so it lasts until this script ends. macOS has no flock command.
exec 9>"$prefix.lock"
python3 -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'

if [[ ! -e $prefix/ready || ! -x $python ]]; then
  echo "Making the $kind Python environment in $prefix" >&2
  rm -rf "$prefix"
  "create_$kind" >&2
  touch "$prefix/ready"
fi
echo "$python"
