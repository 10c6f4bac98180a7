import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { MAX_CAPTURE_MS, MAX_CAPTURE_STEPS, type CaptureRequest, type CaptureResult } from '../api/telemetry.js';
import { InputError } from '../core/errors.js';
import { durationMs, httpUrl, settingsSchema } from '../core/job.js';
import { validate } from '../core/validate.js';
import { connect } from '../launch/connect.js';
import { listFiles, TRACES } from '../runs/layout.js';
import { readManifest } from '../runs/manifest.js';
import { counted, whole } from '../telemetry/phrases.js';
import { findTraces, sendTraces, type TraceLine, type TraceQuery } from '../telemetry/trace-files.js';
import { plain, print, say } from './output.js';
import { explainFolder, explainJob, type RunFlags } from './run-source.js';
import { waterfall } from './trace-waterfall.js';

const DEFAULT_BUDGET = 10_000;
/** For the last steps to come in and be written. */
const ANSWER_MS = 30_000;

export interface TraceFlags extends RunFlags {
  episode?: number;
  step?: number;
  otlp?: string;
  for?: string;
  budget?: number;
  json?: boolean;
}

interface Source {
  run: string;
  onCluster: boolean;
}

export async function show(source: Source, id: string | undefined, flags: TraceFlags): Promise<void> {
  const { episode, step } = flags;
  if ((episode === undefined) !== (step === undefined)) throw new InputError('--episode and --step go together.');
  if (id !== undefined && !/^[0-9a-f]{4,32}$/i.test(id)) {
    throw new InputError(`"${id}" is not the start of a trace's id, which is 4 to 32 hexadecimal digits.`);
  }
  const query: TraceQuery | undefined =
    id !== undefined ? { id: id.toLowerCase() } : step !== undefined ? { episode: episode!, step } : undefined;
  const traces = query ? await findTraces(linesOf(source, flags), query) : await slowest(source, flags);
  if (traces.length === 0) {
    const what = id === undefined ? `step ${step} of episode ${episode}` : `a trace ${id}`;
    throw new InputError(
      `${source.run} did not keep ${what}. "stepwell explain" lists slow steps; --trace all keeps all.`,
    );
  }
  const texts = traces.map((one) => (flags.json ? `${JSON.stringify(one)}\n` : waterfall(one.traceId, one.root)));
  await print(texts.join(flags.json ? '' : '\n'));
}

export async function send(source: Source, flags: TraceFlags): Promise<void> {
  const spans = await sendTraces(linesOf(source, flags), validate(httpUrl, flags.otlp, '--otlp'));
  if (spans === 0) throw new InputError(`${source.run} has no traces. A run with --trace off keeps none.`);
  await print(flags.json ? `${JSON.stringify({ spans })}\n` : `Sent ${counted(spans, 'span')}.\n`);
}

export async function capture(job: string | undefined, flags: TraceFlags): Promise<void> {
  const forMs = durationMs(validate(settingsSchema.shape.stepTimeout, flags.for, '--for'));
  const { episode, budget: maxSteps = DEFAULT_BUDGET } = flags;
  if (forMs > MAX_CAPTURE_MS) {
    throw new InputError(`--for may be at most ${MAX_CAPTURE_MS / 1000}s. For more, submit the job with --trace all.`);
  }
  if (maxSteps < 1 || maxSteps > MAX_CAPTURE_STEPS) {
    throw new InputError(`--budget must be from 1 to ${whole(MAX_CAPTURE_STEPS)} steps, of about 3 kB each.`);
  }
  const { client } = await connect(flags);
  say(`Keeping every step for ${flags.for}, up to ${whole(maxSteps)} of each job.`);
  const request: CaptureRequest = { forMs, maxSteps, job, episode };
  const results = await client.json<CaptureResult[]>('POST', 'captures', request, forMs + ANSWER_MS);
  if (results.length === 0) say('No job ran in that time.');
  for (const result of results) {
    await print(`${flags.json ? JSON.stringify(result) : plain(describeCapture(result, maxSteps))}\n`);
  }
}

function describeCapture({ job, trace, steps, file }: CaptureResult, budget: number): string {
  if (trace !== 'slow')
    return `${job} runs with --trace ${trace}, so it keeps ${trace === 'all' ? 'every' : 'no'} step.`;
  if (!file) return `${job} took no such step in that time.`;
  return `${job}: kept ${counted(steps, 'step')}${steps === budget ? ', the whole budget,' : ''} in ${file} of its run folder.`;
}

async function slowest({ run, onCluster }: Source, flags: TraceFlags): ReturnType<typeof findTraces> {
  const [step] = (await (onCluster ? explainJob : explainFolder)(run, flags)).slowest;
  if (!step)
    throw new InputError(`No step of ${run} was slow. Name one with --episode and --step, or by its trace's id.`);
  return [{ traceId: step.traceId, root: step.trace }];
}

async function* linesOf({ run, onCluster }: Source, flags: TraceFlags): AsyncGenerator<TraceLine> {
  const client = onCluster ? (await connect(flags)).client : undefined;
  if (!client) await readManifest(run);
  const paths = client ? (await client.files(run)).map(({ path }) => path) : await listFiles(run, TRACES);
  for (const path of paths.filter((one) => one.startsWith(`${TRACES}/`))) {
    const file = join(run, path);
    const input: Readable = client ? await client.openFile(run, path) : createReadStream(file);
    try {
      for await (const text of createInterface({ input })) if (text) yield { file, text };
    } finally {
      input.destroy();
    }
  }
}
