#!/usr/bin/env bash
# Runs the `core`, `lts` or `heavy` tests, after obtaining what they need. CONTRIBUTING.md says what each covers.
set -euo pipefail
cd "$(dirname "$0")/.."
suite=${1:?Usage: scripts/test.sh core|lts|heavy}
python=core
alone=()

# need PROGRAM PACKAGE...: installs the packages unless the program is there.
need() {
  command -v "$1" >/dev/null && return
  echo "Installing $2, which the $suite tests need." >&2
  if command -v apt-get >/dev/null; then
    local root=()
    [ "$(id -u)" = 0 ] || root=(sudo)
    "${root[@]}" apt-get update -qq
    "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${@:2}" >/dev/null
  else
    echo "Install $1, put it on PATH, and run this again." >&2
    exit 1
  fi
}

need redis-server redis-server
if [ "$suite" = heavy ]; then
  need chromium chromium libvulkan1
  need xz xz-utils
  need ip iproute2
  need wget wget
  need bwrap bubblewrap
  scripts/jaeger.sh >/dev/null
  scripts/compose.sh >/dev/null
  METAWORLD_PYTHON=$(scripts/python-env.sh metaworld)
  export METAWORLD_PYTHON
  files=(test/heavy/*.test.js)
  python=heavy
elif [ "$suite" = lts ]; then
  PATH=$(scripts/node-lts.sh):$PATH
  # One core file for each part that leans on Node itself: sockets, threads, child processes, loaders, native code.
  files=(
    test/{package/packed,cluster/jobs,cli/run,cli/formats,envs/loading,hosts/stepping,inference/batching}.test.js
    test/{exporters/exporters,data/export,streams/stream,rollout/loop,wire/channel,wire/sockets,placement/jobs}.test.js
  )
else
  need g++ g++
  need openssl openssl
  files=()
  # It has explain find slowdowns of a factor of two, which other tests on the same cores would drown.
  alone=(test/explain/situations.test.js)
  for file in test/*/*.test.js; do [[ $file == test/heavy/* || $file == "${alone[0]}" ]] || files+=("$file"); done
fi

STEPWELL_PYTHON=$(scripts/python-env.sh "$python")
export STEPWELL_PYTHON ORT_DISABLE_TELEMETRY=1
# The heavy packages are installed uncompiled, and without a cache every Python that starts would compile them again.
unset PYTHONDONTWRITEBYTECODE
npm run --silent build
run() { node --test --test-concurrency=3 --test-timeout=600000 --test-reporter=spec "$@"; }
run "${files[@]}"
for file in "${alone[@]}"; do run "$file"; done
