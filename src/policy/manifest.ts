/**
 * A bundle as one stream of bytes. A policy's hash is the SHA-256 of this stream.
 *
 *   uint32 LE: length of the manifest | the manifest, as JSON | each file that it lists, in order
 *
 * The files are the sidecar's meaning, the graph, and then the external weights under the names that the graph uses.
 */
import { posix } from 'node:path';
import { InputError } from '../core/errors.js';

export const SIDECAR_FILE = '.stepwell.json';
export const GRAPH_FILE = '.stepwell.onnx';
/** Where a store keeps the manifest. */
export const MANIFEST_FILE = '.stepwell.manifest';

/** The most that a policy's files may hold together. */
export const MAX_BUNDLE_BYTES = 8 * 2 ** 30;
/** Protocol Buffers allow no more. */
export const MAX_GRAPH_BYTES = 2 ** 31 - 1;
export const MAX_SIDECAR_BYTES = 16 * 2 ** 20;
export const MAX_MANIFEST_BYTES = 2 ** 20;
export const LENGTH_BYTES = 4;

const VERSION = 1;

export interface ManifestFile {
  name: string;
  bytes: number;
}

/** The start of the stream: the length, and the manifest. */
export function encodeManifest(files: readonly ManifestFile[]): Buffer {
  const json = Buffer.from(
    JSON.stringify({ version: VERSION, files: files.map(({ name, bytes }) => ({ name, bytes })) }),
  );
  const length = Buffer.alloc(LENGTH_BYTES);
  length.writeUInt32LE(json.length);
  return Buffer.concat([length, json]);
}

/** @throws InputError unless every file that it lists stays inside the bundle and within the limits. */
export function decodeManifest(json: Buffer): ManifestFile[] {
  let manifest: { version?: unknown; files?: Partial<ManifestFile>[] } | null;
  try {
    manifest = JSON.parse(json.toString()) as typeof manifest;
  } catch {
    throw notABundle('its manifest is not JSON');
  }
  if (manifest?.version !== VERSION) {
    throw notABundle(`its format is not version ${VERSION}; use the same version of Stepwell everywhere`);
  }
  const files = Array.isArray(manifest.files) ? manifest.files : [];
  const isFile = (file?: Partial<ManifestFile>): file is ManifestFile =>
    typeof file?.name === 'string' && Number.isSafeInteger(file.bytes) && file.bytes! >= 0;
  if (!files.every(isFile)) throw notABundle('its manifest does not list names and sizes');
  const [sidecar, graph, ...weights] = files;
  if (sidecar?.name !== SIDECAR_FILE || graph?.name !== GRAPH_FILE) throw notABundle('it lacks a graph or a sidecar');
  // With a slash after each, a name sorts just before its copy, or before any that takes it for a folder.
  const paths = weights.map(({ name }) => `${weightsName(name)}/`).sort();
  if (paths.some((path, at) => paths[at + 1]?.startsWith(path))) throw notABundle('it lists a file twice');
  checkSize("The policy's sidecar", sidecar.bytes, MAX_SIDECAR_BYTES);
  checkSize("The policy's graph", graph.bytes, MAX_GRAPH_BYTES);
  checkSize('The policy', totalBytes(files), MAX_BUNDLE_BYTES);
  return files;
}

export function notABundle(reason: string): InputError {
  return new InputError(`Expected a Stepwell policy bundle, but ${reason}.`);
}

export function totalBytes(files: readonly ManifestFile[]): number {
  return files.reduce((total, { bytes }) => total + bytes, 0);
}

export function checkSize(what: string, bytes: number, maxBytes: number): void {
  if (bytes <= maxBytes) return;
  const mebibytes = (count: number): string => `${Math.ceil(count / 2 ** 20)} MiB`;
  throw new InputError(`${what} holds ${mebibytes(bytes)}, and the limit is ${mebibytes(maxBytes)}.`);
}

/**
 * The name in a bundle of the file that a graph refers to as `location`.
 *
 * @throws InputError when it could lead out of the model's folder, on any system.
 */
export function weightsName(location: string): string {
  const name = posix.normalize(location);
  if (/^\/|^[a-z]:|[\\\0]|\/$|(^|\/)\.\.(\/|$)/i.test(location) || name === '.' || /^\.stepwell\./i.test(name)) {
    throw new InputError(
      `The model keeps weights in ${JSON.stringify(location)}, but they must be in a file inside the model's own ` +
        'folder. Save it again with onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.data").',
    );
  }
  return name;
}
