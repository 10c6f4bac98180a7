/** The devices of ONNX Runtime's Node build: their names, and what is missing when one cannot be used. */
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { InputError } from '../core/errors.js';
import { didYouMean } from '../core/suggest.js';
import { DeviceError } from './errors.js';

/** In the order in which `auto` tries them. */
const KINDS = ['cpu', 'cuda', 'coreml', 'dml', 'webgpu', 'tensorrt'];
const NUMBERED_KINDS = ['cuda', 'tensorrt', 'dml'];

/** `cuda:1` is of the kind `cuda`. */
export function kindOf(device: string): string {
  return device.split(':')[0]!;
}

export function checkDeviceName(device: string): void {
  const [, kind = '', number] = /^([a-z]+)(:\d{1,3})?$/.exec(device) ?? [];
  if (device === 'auto' || (number ? NUMBERED_KINDS : KINDS).includes(kind)) return;
  throw new InputError(
    `Unknown device "${device}".${didYouMean(device, ['auto', ...KINDS, 'cuda:0'])} Expected auto, ` +
      `${KINDS.join(', ')}, or a numbered card such as cuda:1.`,
  );
}

/** Call it on the main thread before the first session: native code sees only what that thread has set. */
export function configureRuntime(): void {
  process.env.ORT_DISABLE_TELEMETRY = '1';
  // Recent NVIDIA cards otherwise multiply float32 with 10 bits of mantissa.
  process.env.NVIDIA_TF32_OVERRIDE ??= '0';
}

export function runtimeDir(): string {
  return dirname(createRequire(import.meta.url).resolve('onnxruntime-node/package.json'));
}

/** ONNX Runtime looks for a provider beside its own library, and nowhere else. */
function providerPath(name: string): string {
  return join(runtimeDir(), 'bin', 'napi-v6', process.platform, process.arch, `libonnxruntime_providers_${name}.so`);
}

/**
 * The devices that this machine shows signs of, from a look at files: trying one can take seconds. Only a load proves
 * that a device works.
 */
export function likelyDevices(): string[] {
  if (process.platform !== 'linux') return ['cpu', process.platform === 'darwin' ? 'coreml' : 'dml', 'webgpu'];
  const nvidia = hasNvidiaDriver();
  const vulkan = nvidia || existsSync('/dev/dri') || process.env.VK_ICD_FILENAMES || process.env.VK_DRIVER_FILES;
  const cuda = nvidia && existsSync(providerPath('cuda'));
  return ['cpu', ...(cuda ? ['cuda'] : []), ...(vulkan ? ['webgpu'] : [])];
}

export function hasNvidiaDriver(): boolean {
  return ['/dev/nvidiactl', '/dev/dxg'].some(existsSync);
}

/** What a provider lacks, as a sentence with its fix. ONNX Runtime says only "Failed to load shared library". */
export function missingForProvider(kind: string): string | undefined {
  const providers = [...new Set(['shared', 'cuda', kind])].map(providerPath);
  const absent = providers.findLast((path) => !existsSync(path));
  if (absent) return `ONNX Runtime's provider library is not installed (${absent}). Run: stepwell fetch-cuda`;
  const linked = spawnSync('ldd', providers, { encoding: 'utf8' }).stdout ?? '';
  const libraries = new Set([...linked.matchAll(/(\S+) => not found/g)].map((match) => match[1]!));
  libraries.delete('libonnxruntime_providers_shared.so');
  if (libraries.size === 0) return undefined;
  return (
    `These libraries were not found: ${[...libraries].join(', ')}. libcuda comes with NVIDIA's driver, libcudnn ` +
    'with cuDNN, libnvinfer with TensorRT and the rest with CUDA. Install them, or add their folders to LD_LIBRARY_PATH.'
  );
}

/** Explains why a session could not be made on a device. `built` are the kinds in this platform's build. */
export function missingDeviceError(device: string, built: readonly string[], cause: string): InputError {
  if (isOutOfMemory(cause)) return new InputError(`The device ${device} cannot be used (${cause}). ${fixFor(cause)}`);
  const kind = kindOf(device);
  let missing: string | undefined;
  if (!built.includes(kind)) {
    missing = `ONNX Runtime's build for ${process.platform} on ${process.arch} has only ${built.join(', ')}.`;
  } else if (kind === 'cuda' || kind === 'tensorrt') {
    missing = missingForProvider(kind) ?? `Check that nvidia-smi lists the card. ONNX Runtime said: ${cause}`;
  } else if (kind === 'webgpu' && /adapter/i.test(cause)) {
    missing =
      "WebGPU found no graphics adapter. On Linux it needs Vulkan's loader (libvulkan1) and the card's Vulkan " +
      'driver; VK_ICD_FILENAMES names a driver that is not found by itself.';
  }
  return new DeviceError(`The device ${device} cannot be used. ${missing ?? `ONNX Runtime said: ${cause}`}`, device);
}

/** What to do about a model that a GPU fails on. CUDA's provider opens cuDNN only when an operator first needs it. */
export function fixFor(cause: string): string {
  if (isOutOfMemory(cause)) return 'Free some of its memory, or use --device cpu.';
  return /dlopen failed|cuDNN is (un|not )available/.test(cause)
    ? 'Install that library (libcudnn comes with cuDNN 9), or add its folder to LD_LIBRARY_PATH.'
    : 'Use --device cpu.';
}

export function isOutOfMemory(message: string): boolean {
  return /failed to allocate|out of (\w+ )?memory|bad_alloc|ALLOC_FAILED|OUT_?OF_?(\w+_)?MEMORY|max buffer size/i.test(
    message,
  );
}
