#!/usr/bin/env bash
# Builds or reuses, under .cache/, the Jaeger that docker-compose.yml names, and prints its path. Needs Go.
# It has Jaeger's API but not its UI, which is not in the Go module.
set -euo pipefail
cd "$(dirname "$0")/.."

# Jaeger 2.12.0 is released from this version of the module.
version=v1.75.0
package=github.com/jaegertracing/jaeger/cmd/jaeger

mkdir -p .cache
binary=$(cd .cache && pwd -P)/jaeger-$version
exec 9>"$binary.lock"
flock 9

if [[ ! -x $binary ]]; then
  command -v go >/dev/null || {
    echo 'jaeger.sh: go is not on PATH. Install Go 1.24 or later.' >&2
    exit 2
  }
  echo "Building $binary, which takes about three minutes of one core." >&2
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  # Tests need a quick build, not a quick Jaeger: no optimising, inlining or debug information, and little collecting.
  export CGO_ENABLED=0 GOGC=400
  { go mod init tools && go get -tool "$package@$version"; } 2>log || {
    cat log >&2
    exit 1
  }
  go build -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o "$binary.part" "$package"
  mv "$binary.part" "$binary"
fi
echo "$binary"
