#!/usr/bin/env bash
# Installs or reuses, under .cache/, Docker Compose from conda-forge, and prints its path. Needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."

version=5.5.1

mkdir -p .cache
prefix=$(cd .cache && pwd -P)/compose-$version
exec 9>"$prefix.lock"
flock 9

if [[ ! -x $prefix/bin/docker-compose ]]; then
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "docker-compose=$version" >&2
fi
echo "$prefix/bin/docker-compose"
