/** Takes a policy's file through the store and into ONNX Runtime, as an inference server does. */
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after } from 'node:test';
import { packBundle, readBundle } from '../../dist/policy/bundle.js';
import { readModel } from '../../dist/policy/model.js';
import { PolicyStore } from '../../dist/policy/store.js';
import { writeModel } from '../support/onnx.js';

process.env.ORT_DISABLE_TELEMETRY = '1';
const ort = await import('onnxruntime-node');

const root = mkdtempSync(join(tmpdir(), 'stepwell-policy-'));
const sessions = [];
after(async () => {
  await Promise.all(sessions.map((session) => session.release()));
  rmSync(root, { recursive: true });
});

/** A new empty folder, removed when the tests end. */
export const folder = () => mkdtempSync(join(root, 'case é '));

export async function modelAt(path) {
  const bundle = await readBundle(path);
  const store = new PolicyStore(folder());
  await store.put(bundle.hash, packBundle(bundle));
  return readModel(store.dirOf(bundle.hash));
}

export const modelOf = (parts, options) => modelAt(writeModel(join(folder(), 'policy.onnx'), parts, options));

/** A function from input tensors to the named output tensors. */
export async function forwardOf({ bytes, weightsDir }) {
  const extra = { session: { model_external_initializers_file_folder_path: weightsDir } };
  const session = await ort.InferenceSession.create(bytes, { extra, intraOpNumThreads: 1 });
  sessions.push(session);
  return async (inputs, names = session.outputNames) => {
    const feeds = inputs.map(({ name, dtype, shape, data }) => [name, new ort.Tensor(dtype, data, shape)]);
    const results = await session.run(Object.fromEntries(feeds), names);
    return names.map((name) => ({
      name,
      dtype: results[name].type,
      shape: results[name].dims,
      data: results[name].data,
    }));
  };
}
