/** What works on this machine. Each part is tried as a job would use it, so its fault comes with a job's own advice. */
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { InputError, StepwellError } from '../core/errors.js';
import { httpUrl, type Job } from '../core/job.js';
import { validate } from '../core/validate.js';
import { pythonFile } from '../envs/hosts/command.js';
import { checkDeviceName, hasNvidiaDriver, kindOf, likelyDevices } from '../inference/devices.js';
import { createScratch } from '../processes/reaper.js';
import { connectRedis } from '../scheduler/redis-queue.js';
import { setting } from '../telemetry/collector.js';
import { postSpans } from '../telemetry/trace-files.js';
import { run } from './run.js';

export interface DoctorOptions {
  device?: string;
  redis?: string;
  otlp?: string;
}

export interface Diagnosis {
  part: string;
  /** `failed` is for what every job needs or the user named, and `absent` for the rest. */
  status: 'ok' | 'failed' | 'absent' | 'skipped';
  message: string;
}

const EXAMPLES = fileURLToPath(new URL('../../examples', import.meta.url));
const LEAST_REDIS = 5;
const ignore = (): void => undefined;

/** Gives each part as soon as it has been tried. It contacts only the services that it is given. */
export async function* diagnose(options: DoctorOptions): AsyncGenerator<Diagnosis> {
  const { device = 'auto', redis, otlp = setting('ENDPOINT') } = options;
  checkDeviceName(device);
  yield attempt('modules', true, tryModule);
  for (const name of new Set(['cpu', ...(device === 'auto' ? ['cuda', ...likelyDevices(), 'webgpu'] : [device])])) {
    yield attempt(name, name === 'cpu' || name === device, () => tryDevice(name));
  }
  yield attempt('python', Boolean(process.env.STEPWELL_PYTHON), tryPython);
  yield redis
    ? attempt('redis', true, () => tryRedis(redis))
    : skip('redis', 'Only a cluster of several workers needs one. To try it, add --redis redis://localhost:6379.');
  yield otlp
    ? attempt('collector', true, () => tryCollector(otlp))
    : skip('collector', 'Traces go to the run folder without one. To try it, add --otlp http://localhost:4318.');
}

async function attempt(part: string, needed: boolean, trial: () => Promise<string>): Promise<Diagnosis> {
  try {
    return { part, status: 'ok', message: await trial() };
  } catch (error) {
    if (!(error instanceof StepwellError)) throw error;
    return { part, status: needed ? 'failed' : 'absent', message: error.message };
  }
}

function skip(part: string, message: string): Diagnosis {
  return { part, status: 'skipped', message };
}

async function tryModule(): Promise<string> {
  await play({ env: './maze.ts', policy: 'random' });
  return `Node ${process.versions.node} on ${process.platform} ${process.arch} ran a TypeScript environment.`;
}

async function tryDevice(device: string): Promise<string> {
  // A job would advise fetching the provider, which is no use without a card.
  if (['cuda', 'tensorrt'].includes(kindOf(device)) && !hasNvidiaDriver()) {
    throw new InputError(
      "There is no sign of NVIDIA's driver. If this machine has a card, install the driver (in Docker, add --gpus all) " +
        'and then run: stepwell fetch-cuda',
    );
  }
  await play({ env: 'CartPole-v1', policy: join(EXAMPLES, 'cartpole.onnx'), device });
  return 'ONNX Runtime played a policy on it.';
}

async function tryPython(): Promise<string> {
  await play({ env: 'gym:CartPole-v1', policy: 'random' });
  return `${pythonFile()} ran a Gymnasium environment.`;
}

async function tryRedis(url: string): Promise<string> {
  const redis = await connectRedis(url, { info: ignore, warn: ignore, error: ignore });
  const name = `Redis at ${new URL(url).host}`;
  try {
    const info = await redis.info().catch((error: Error) => {
      throw new InputError(`${name} refuses INFO (${error.message}). The queue needs it: allow it for this user.`);
    });
    const field = (key: string): string | undefined => new RegExp(`^${key}:(\\S+)`, 'm').exec(info)?.[1];
    const [version = '', eviction = 'noeviction'] = [field('redis_version'), field('maxmemory_policy')];
    if (parseInt(version) < LEAST_REDIS) {
      throw new InputError(`${name} is version ${version}. The queue needs ${LEAST_REDIS} or later: upgrade it.`);
    }
    if (field('role') !== 'master') throw new InputError(`${name} is a replica. Give the address of its primary.`);
    if (eviction !== 'noeviction') {
      throw new InputError(
        `${name} may evict the queue's keys (${eviction}). Set "maxmemory-policy noeviction" in its configuration.`,
      );
    }
    return `${name} answers, and is version ${version}.`;
  } finally {
    redis.disconnect();
  }
}

async function tryCollector(url: string): Promise<string> {
  await postSpans(validate(httpUrl, url, "The collector's address"), []);
  return `The collector at ${new URL(url).host} takes OTLP over HTTP.`;
}

/** Plays a few steps, and keeps nothing. */
async function play(job: Job): Promise<void> {
  const scratch = createScratch();
  try {
    const { status, error, policies } = await run(
      { ...job, episodes: 1, maxSteps: 5, trace: 'off' },
      { out: join(scratch.dir, 'run'), envs: EXAMPLES, onWarning: ignore, onOutput: ignore },
    );
    if (status !== 'completed') throw new StepwellError(error ?? policies[0]?.firstError ?? `The job was ${status}.`);
  } finally {
    await scratch.close();
  }
}
