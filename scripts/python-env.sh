#!/usr/bin/env bash
# Makes or reuses a pinned Python environment under .cache/, and prints the path of its Python.
#
#   core       a venv with Gymnasium, PettingZoo, ONNX Runtime and ruff
#   heavy      the same, with a CPU-only PyTorch, Stable-Baselines3, MuJoCo, Atari, Box2D and mypy
#   metaworld  a venv with Meta-World, which needs an older MuJoCo than heavy has
#   peer-base  heavy with a faster and much larger build of PyTorch, for the benchmark's peers
#   peer-NAME  a venv over peer-base, with requirements/peer-NAME.txt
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
  metaworld) lists=("$scripts/requirements/metaworld.txt") ;;
  heavy) lists+=("$scripts/requirements/heavy.txt" "$scripts/requirements/heavy-conda.txt") ;;
  peer-base) lists+=("$scripts"/requirements/{heavy.txt,peer-base-conda.txt}) ;;
  peer-*)
    [[ -e $scripts/requirements/$kind.txt ]] || fail "there is no requirements/$kind.txt."
    lists+=("$scripts"/requirements/{heavy.txt,peer-base-conda.txt} "$scripts/requirements/$kind"*)
    ;;
  *) fail "expected core, heavy, metaworld or peer-NAME, got '$kind'." ;;
esac
command -v python3 >/dev/null || fail 'python3 is not on PATH. Install Python 3.11 or later.'

# The folder is named after its pins, so that changing one never alters an environment that is in use.
mkdir -p "$scripts/../.cache"
prefix=$(cd "$scripts/../.cache" && pwd -P)/python-$kind-$(cat "${lists[@]}" | cksum | cut -d ' ' -f 1)
python=$prefix/bin/python

create_venv() {
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "the pinned packages need Python 3.11 or later, and python3 is $(python3 --version)."
  python3 -m venv "$prefix"
  "$python" -m pip install --quiet -r "${lists[0]}"
}

create_heavy() {
  command -v micromamba >/dev/null ||
    fail "the $kind environment needs micromamba on PATH: it takes PyTorch from conda-forge, because PyPI's build for
Linux brings gigabytes of CUDA. See https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge --file "${lists[2]}"
  "$python" -m pip install --quiet --no-compile --root-user-action ignore -r "${lists[0]}" -r "${lists[1]}"
  # A wheel imported before PyTorch would load the system's C++ library, which can be too old for it.
  if [[ -e $prefix/lib/libstdc++.so.6 ]]; then
    echo "import ctypes, sys; ctypes.CDLL(sys.prefix + '/lib/libstdc++.so.6')" \
      >"$("$python" -c 'import site; print(site.getsitepackages()[0])')/libstdcxx.pth"
  fi
}

# A peer's list is all that it adds to peer-base, so that every peer has the same PyTorch, NumPy and simulators.
create_peer() {
  local base
  base=$("$scripts/python-env.sh" peer-base)
  "$base" -m venv --without-pip --system-site-packages "$prefix"
  ln -s "${base%/bin/python}/lib/libstdc++.so.6" "$prefix/lib/"
  "$python" -m pip install --quiet --no-compile --no-deps -r "$scripts/requirements/$kind.txt"
  if [[ $kind == peer-pufferlib ]]; then build_pufferlib "$base"; fi
}

# PufferLib has no wheel. Its setup.py downloads unpinned binaries for its games, and fails when told to leave them out.
# So pip runs in a venv with no setuptools, where it stops after unpacking, and only CartPole is compiled, with its flags.
build_pufferlib() {
  local work=$prefix/build package includes
  "$1" -m venv --without-pip "$work"
  TMPDIR=$work "$1" -m pip --python "$work/bin/python" download --no-deps --no-build-isolation --no-clean \
    -r "$scripts/requirements/peer-pufferlib-source.txt" >"$work/log" 2>&1 || true
  package=$("$python" -c 'import site; print(site.getsitepackages()[0])')/pufferlib
  mv "$work"/pip-download-*/pufferlib*/pufferlib "$package" || fail "pip did not fetch PufferLib: $(tail -n 3 "$work/log")"
  cp "$scripts/requirements/peer-pufferlib-raylib.h" "$work/raylib.h"
  mapfile -t includes < <("$python" -c 'import numpy, sysconfig; print(numpy.get_include(), sysconfig.get_path("include"), sep="\n")')
  cc -shared -fPIC -O2 -flto -DNDEBUG -w -I "$work" "${includes[@]/#/-I}" "$package/ocean/cartpole/binding.c" -lm \
    -o "$package/ocean/cartpole/binding.so"
  rm -rf "$work"
}

# The lock belongs to the open file, so it lasts until this script ends. macOS has no flock command.
exec 9>"$prefix.lock"
python3 -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'

if [[ ! -e $prefix/ready || ! -x $python ]]; then
  echo "Making the $kind Python environment in $prefix" >&2
  rm -rf "$prefix"
  case $kind in
    core | metaworld) create_venv ;;
    heavy | peer-base) create_heavy ;;
    *) create_peer ;;
  esac >&2
  touch "$prefix/ready"
fi
echo "$python"
