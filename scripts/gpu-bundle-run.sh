#!/bin/sh
# run.sh of the GPU bundle. Its arguments are those of bench/inference-devices.js.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
add_libraries() { export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$1"; }

PATH=$PATH:/sbin ldconfig -p | grep -q 'libvulkan\.so\.1' || add_libraries "$here/lib"
# Where container runtimes mount NVIDIA's driver, which the loaders do not search.
mounted=/usr/local/nvidia/share
if [ -f "$mounted/vulkan/icd.d/nvidia_icd.json" ] && [ -z "${VK_ICD_FILENAMES:-}${VK_DRIVER_FILES:-}" ]; then
  export VK_ICD_FILENAMES="$mounted/vulkan/icd.d/nvidia_icd.json"
  export __EGL_VENDOR_LIBRARY_FILENAMES="$mounted/glvnd/egl_vendor.d/10_nvidia.json"
fi
exec "$here/bin/node" "$here/bench/inference-devices.js" "$@"
