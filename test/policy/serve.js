/** Takes a policy's file through the store and into ONNX Runtime, as an inference server does. */
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after } from 'node:test';
import { parse } from 'yaml';
import { AgentColumns, SlotList } from '../../dist/core/columns.js';
import { TENSOR_ARRAYS, tensorOf } from '../../dist/core/tensors.js';
import { bindPolicy, bindRandom } from '../../dist/policy/bind.js';
import { packBundle, readBundle } from '../../dist/policy/bundle.js';
import { readModel } from '../../dist/policy/model.js';
import { PolicyStore } from '../../dist/policy/store.js';
import { modelBytes, writeModel } from '../support/onnx.js';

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

/** The folder of the policy in a new store. */
export async function stored(path) {
  const bundle = await readBundle(path);
  const store = new PolicyStore(folder());
  await store.put(bundle.hash, packBundle(bundle));
  return store.dirOf(bundle.hash);
}

export const modelAt = async (path) => readModel(await stored(path));

export const modelOf = (parts, options) => modelAt(writeModel(join(folder(), 'policy.onnx'), parts, options));

/** A function from input tensors to the named output tensors. */
export async function forwardOf({ bytes, weightsDir }) {
  const extra = { session: { model_external_initializers_file_folder_path: weightsDir } };
  const session = await ort.InferenceSession.create(bytes, { extra, intraOpNumThreads: 1, logSeverityLevel: 4 });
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

export const originalForwardOf = (parts) => forwardOf({ bytes: modelBytes(parts), weightsDir: root });

/** The message of the InputError that `promise` must reject with. */
export async function refusal(promise) {
  const error = await promise.then(
    () => assert.fail('It was not refused.'),
    (reason) => reason,
  );
  assert.equal(error.name, 'InputError', error.stack);
  return error.message;
}

/** The sidecars that a refusal prints. */
export const sidecarsIn = (message) =>
  message
    .split('\n\n')
    .slice(1)
    .map((block) => parse(block));

export const box = (shape, more) => ({ type: 'box', shape, dtype: 'float32', ...more });
export const discrete = (n, start) => ({ type: 'discrete', n, start });

/** An actor in `slots` slots, each at the start of the episode whose seed is its number. */
export async function playerOf(model, observationSpace, actionSpace, options = {}) {
  const { mode = 'greedy', slots = 1, record = false, agentIndex = 0, game } = options;
  const spec = { name: 'agent', observationSpace, actionSpace };
  const binding = model
    ? bindPolicy(JSON.parse(JSON.stringify(model.description)), spec, mode, { record, game })
    : bindRandom(spec, { record });
  const forward = model && (await forwardOf(model.batched ?? model.single));
  const agent = new AgentColumns(spec, slots);
  const failures = new Map();
  const actor = binding.createActor(agent, agentIndex, (slot, message) => failures.set(slot, message));
  for (let slot = 0; slot < slots; slot++) actor.begin(slot, slot);

  /** `observations` has each slot's values, its fields side by side, or null where it sits out. So has the result. */
  async function step(...observations) {
    const list = new SlotList(slots);
    observations.forEach((values, slot) => {
      if (!values) return;
      list.push(slot);
      const rest = [...values];
      for (const { field, data } of agent.observation) data.set(rest.splice(0, field.size), slot * field.size);
    });
    // Another actor's row comes first, as it may in a real request.
    const firstRow = model?.batched ? 1 : 0;
    const inputs = binding.inputs.map((input) =>
      tensorOf({ ...input, shape: [firstRow + list.count, ...input.shape] }),
    );
    actor.pack(list, inputs, firstRow);
    const widened = inputs.map((input, at) => {
      const { dtype } = model.inputs[at];
      return { ...input, dtype, data: TENSOR_ARRAYS[dtype].from(input.data) };
    });
    actor.act(list, model ? await forward(widened, binding.outputs) : [], firstRow);
    const actionOf = (slot) =>
      agent.action.flatMap(({ field, data }) => [...data.subarray(slot * field.size, (slot + 1) * field.size)]);
    return observations.map((values, slot) => values && actionOf(slot));
  }
  return { binding, agent, actor, failures, step };
}
