/** Loads a policy as a job would, and reports how it was understood. */
import { resolve } from 'node:path';
import { Cursor } from '../core/cursor.js';
import { InputError } from '../core/errors.js';
import type { ServedPolicy } from '../core/inference.js';
import { timeoutsOf, type Job, type Settings } from '../core/job.js';
import { describeSpace } from '../core/spaces.js';
import { byteLengthOf, type NumberArray, type TensorSpec } from '../core/tensors.js';
import type { EnvSource } from '../envs/contract.js';
import { openEnv } from '../envs/open.js';
import { InferenceClient, ModelError } from '../inference/client.js';
import { sampleRows } from '../inference/samples.js';
import { bindPolicy } from '../policy/bind.js';
import type { PolicyDescription } from '../policy/description.js';
import { asUsed, likelyOutputs } from '../policy/randomness.js';
import { describeFeed, describeHead, describeSideMasks } from '../policy/wording.js';
import { Owner } from './owner.js';
import { prepareJob } from './prepare.js';
import { PrivateInference } from './private-inference.js';

type Agents = Pick<EnvSource, 'agents' | 'multiAgent'>;
type Served = ServedPolicy<PolicyDescription>;

/** How the policy plays for the agents that share one pair of spaces. */
export interface Fit {
  agents: string[];
  observationSpace: string;
  actionSpace: string;
  /** What each input is fed, and how each field of the action is chosen, in words. */
  inputs: string[];
  actions: string[];
  /** What becomes of a mask beside the observation. Missing where the action has no choices. */
  masks?: string;
  /** Why a job would be refused. */
  refused?: string;
}

export interface Speed {
  rows: number;
  /** The median, on the server. */
  forwardMs: number;
  rowsPerSecond: number;
}

export interface Inspection extends PolicyDescription, Omit<Served, 'description' | 'rowMs'> {
  sidecarPath?: string;
  fits: Fit[];
  speeds: Speed[];
}

const BATCH_SIZES = [1, 4, 16, 64, 256, 1024, 4096];
/** Each size is timed for about this long, and larger ones are left out once a single pass takes as long. */
const TIMING_MS = 150;
const MOST_BATCH_BYTES = 2 ** 26;

/**
 * With an environment, also fits the policy to its spaces.
 *
 * @throws InputError when the policy or the environment cannot be loaded.
 */
export async function inspect(path: string, job: Partial<Job>): Promise<Inspection> {
  // The job's checks and defaults apply, though no episode is played and there may be no environment.
  const { settings, bundles } = await prepareJob({ env: 'none', ...job, policy: path, episodes: 1 });
  const [bundle] = bundles;
  if (!bundle) throw new InputError('`random` has no file to inspect. Give the path of an .onnx file.');
  const agents = job.env === undefined ? { agents: [], multiAgent: false } : await agentsOf(settings);
  const owner = new Owner();
  try {
    const inference = owner.own(new PrivateInference());
    const { token, broken } = inference;
    inference.start(settings.device);
    await inference.put(bundles);
    const client = owner.own(new InferenceClient({ token, servers: [inference.address] }));
    const served = await Promise.race([client.load(bundle.hash, settings.device), broken]);
    const { hash, description, device, batching, load } = served;
    const { fits, inputs = description.inputs, outputs } = fitTo(agents, description, settings);
    const used = asUsed(served, outputs.length > 0 ? outputs : likelyOutputs(description, settings.actions));
    const notes = [...used.notes];
    const speeds = await Promise.race([measureSpeeds(client, served, inputs, notes), broken]);
    return {
      hash,
      sidecarPath: bundle.sidecarPath,
      ...description,
      device,
      batching,
      reproducible: used.reproducible,
      notes,
      load,
      fits,
      speeds,
    };
  } finally {
    await owner.close();
  }
}

async function agentsOf(settings: Settings): Promise<Agents> {
  const request = { env: settings.env, args: settings.envArgs, root: resolve('.'), confined: false };
  const source = await openEnv({ ...request, timeoutsMs: timeoutsOf(settings) }, new Cursor());
  await source.close();
  return source;
}

/** `inputs` are as the first agent that fits would send them, and `outputs` are all that any agent reads. */
function fitTo(
  { agents, multiAgent }: Agents,
  description: PolicyDescription,
  { actions }: Settings,
): { fits: Fit[]; inputs?: readonly TensorSpec[]; outputs: string[] } {
  const fits = new Map<string, Fit>();
  let inputs: readonly TensorSpec[] | undefined;
  const outputs: string[] = [];
  for (const agent of agents) {
    const spaces = {
      observationSpace: describeSpace(agent.observationSpace),
      actionSpace: describeSpace(agent.actionSpace),
    };
    const fit: Fit = { agents: [], ...spaces, inputs: [], actions: [] };
    try {
      const binding = bindPolicy(description, agent, actions, { game: multiAgent });
      fit.inputs = binding.feeds.map(describeFeed);
      fit.actions = binding.heads.map(describeHead);
      if (binding.heads.some(({ kind }) => kind !== 'continuous')) fit.masks = describeSideMasks(binding.sideMasks);
      inputs ??= binding.inputs;
      outputs.push(...binding.outputs);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      fit.refused = error.message;
    }
    const key = JSON.stringify(fit);
    if (!fits.has(key)) fits.set(key, fit);
    fits.get(key)!.agents.push(agent.name);
  }
  return { fits: [...fits.values()], inputs, outputs };
}

/** Adds to `notes` when the policy cannot be timed. */
async function measureSpeeds(
  client: InferenceClient,
  served: Served,
  inputs: readonly TensorSpec[],
  notes: string[],
): Promise<Speed[]> {
  if (inputs.some(({ shape }) => shape.includes(-1))) {
    notes.push('Speed was not measured, as an input has a free length. Give --env to fix it.');
    return [];
  }
  const specs = inputs.map(({ name, dtype, shape }) => ({ name, dtype, shape }));
  const outputs = served.description.outputs.map(({ name }) => name);
  const rowBytes = specs.reduce((bytes, spec) => bytes + byteLengthOf(spec), 0);
  const speeds: Speed[] = [];
  try {
    for (const rows of BATCH_SIZES.filter((size) => size === 1 || size * rowBytes <= MOST_BATCH_BYTES)) {
      const { tensors } = sampleRows(specs, rows, 'positive');
      const timesMs: number[] = [];
      for (const endMs = performance.now() + TIMING_MS; timesMs.length < 3 || performance.now() < endMs;) {
        const request = client.request(served, rows, specs, outputs);
        request.inputs.forEach(({ data }, at) => (data as NumberArray).set(tensors[at]!.data as NumberArray));
        timesMs.push((await request.send()).batch.forwardMs);
      }
      const forwardMs = timesMs.sort((a, b) => a - b)[timesMs.length >> 1]!;
      speeds.push({ rows, forwardMs, rowsPerSecond: (rows / forwardMs) * 1000 });
      if (forwardMs > TIMING_MS) break;
    }
  } catch (error) {
    if (!(error instanceof ModelError)) throw error;
    notes.push(`Speed was not measured, as the model fails on made-up inputs: ${error.message}`);
  }
  return speeds;
}
