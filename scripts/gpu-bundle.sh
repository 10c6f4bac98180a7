#!/usr/bin/env bash
# Packs Stepwell, Node and the device benchmark into one file for a Linux GPU machine with no network.
#
#   npm run build && scripts/gpu-bundle.sh [stepwell-gpu.tar.xz]
set -euo pipefail

limit_bytes=$((64 * 1024 * 1024))
archive=$(realpath "${1:-stepwell-gpu.tar.xz}")
cd "$(dirname "$0")/.."
if [ ! -f dist/cli/main.js ]; then
  echo 'dist/ is missing. Run: npm run build' >&2
  exit 2
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
bundle=$work/stepwell-gpu
mkdir -p "$bundle/bin" "$bundle/lib"
cp "$(node -p process.execPath)" "$bundle/bin/node"
cp scripts/gpu-bundle-run.sh "$bundle/run.sh"

arch=$(node -p process.arch)
runtime=node_modules/onnxruntime-node/bin
node -e '
  const { packages } = require("./package-lock.json");
  for (const [path, { dev }] of Object.entries(packages)) if (path && !dev && fs.existsSync(path)) console.log(path);
' >"$work/packages"
# The CUDA provider alone is four times the limit.
tar -c --exclude="$runtime" --exclude='*.map' --exclude='*.d.ts' -T "$work/packages" \
  package.json dist examples/cartpole.onnx bench/inference* test/inference test/support/onnx.js | tar -x -C "$bundle"
cp --parents "$runtime"/napi-v6/linux/"$arch"/{onnxruntime_binding.node,libonnxruntime.so.1} "$bundle"

# A GPU's driver brings its Vulkan half, but not the loaders in front of it.
for library in libvulkan.so.1 libEGL.so.1 libGLdispatch.so.0 libGL.so.1 libGLX.so.0 libOpenGL.so.0 libGLESv2.so.2; do
  path=$(PATH=$PATH:/sbin ldconfig -p | awk -v name="$library" '$1 == name && !found++ { print $NF }')
  if [ -n "$path" ]; then cp -L "$path" "$bundle/lib/"; else echo "note: $library is not installed, so it is left out." >&2; fi
done

tar -c -C "$work" stepwell-gpu | xz -1 -T0 >"$archive"
bytes=$(stat -c %s "$archive")
echo "$archive: $((bytes / 1024 / 1024)) MiB"
if [ "$bytes" -ge "$limit_bytes" ]; then
  echo 'That is past the limit of 64 MiB.' >&2
  exit 1
fi
