import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { InputError, messageOf } from '../core/errors.js';
import type { Tensor } from '../core/tensors.js';
import { readBundle, type Bundle } from '../policy/bundle.js';
import { WireError } from '../wire/message.js';
import { MessageReader } from '../wire/reader.js';

/** The tensors of the one message that a request's body holds. */
export async function readTensors(body: Readable): Promise<Tensor[]> {
  let tensors: Tensor[] | undefined;
  const reader = new MessageReader((message) => (tensors ??= message.tensors));
  try {
    for await (const chunk of body.iterator({ destroyOnReturn: false })) {
      reader.push(chunk as Buffer);
      if (tensors) return tensors;
    }
  } catch (error) {
    throw error instanceof WireError ? new InputError(error.message) : error;
  }
  throw new InputError('The request ended in mid-message.');
}

/**
 * Reads a policy from plain files, so that a client in another language need not know what a bundle is. Each tensor
 * holds the bytes of the file that it is named after: the model first, then its sidecar and external weights.
 */
export async function withUploadedFiles<T>(files: readonly Tensor[], use: (bundle: Bundle) => Promise<T>): Promise<T> {
  const odd = files.find(({ name, dtype }) => dtype !== 'uint8' || /[/\\\0]|^\.{0,2}$/.test(name));
  if (files.length === 0 || odd)
    throw new InputError('Expected the bytes of an ONNX file, and of those beside it, by plain file name.');
  const dir = await mkdtemp(join(tmpdir(), 'stepwell-upload-'));
  try {
    for (const { name, data } of files) await writeFile(join(dir, name), data);
    const bundle = await readBundle(join(dir, files[0]!.name)).catch((error: unknown) => {
      throw error instanceof InputError ? new InputError(messageOf(error).replaceAll(`${dir}/`, '')) : error;
    });
    return await use(bundle);
  } finally {
    await rm(dir, { recursive: true, force: true });
  }
}
