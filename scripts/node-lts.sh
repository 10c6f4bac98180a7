#!/usr/bin/env bash
# Installs or reuses, under .cache/, the current LTS release of Node from conda-forge, and prints the folder to put on
# PATH. Needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."

version=26.10.0

mkdir -p .cache
prefix=$(cd .cache && pwd -P)/node-$version
exec 9>"$prefix.lock"
flock 9

# The package's own bin/ would also put conda-forge's OpenSSL and the like before the system's.
if [[ ! -d $prefix/path ]]; then
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "nodejs=$version" >&2
  mkdir "$prefix/path"
  ln -s ../bin/{node,npm,npx} "$prefix/path"
fi
echo "$prefix/path"
