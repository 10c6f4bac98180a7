/** ONNX Runtime's own account of a forward pass. Profiling slows a session, so it gets one that serves nobody. */
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { InputError } from '../core/errors.js';
import { byteLengthOf } from '../core/tensors.js';
import type { Model } from '../policy/model.js';
import { MAX_REQUEST_BYTES } from './protocol.js';
import { sampleRows } from './samples.js';
import { causeOf, checkDevice, Session } from './session.js';

const WARM_UP_PASSES = 3;
/** Passes are timed until there are this many, or they have taken this long. */
const ENOUGH = { passes: 50, ms: 1000 };
/** Operators that only move values about. The last two are ONNX Runtime's own, round its convolutions. */
const LAYOUT_OPERATORS = ['Transpose', 'ReorderInput', 'ReorderOutput'];

export interface OperatorTime {
  node: string;
  operator: string;
  provider: string;
  /** In a mean pass, and its share of all operators' time. */
  ms: number;
  share: number;
  convertsLayout: boolean;
}

interface ProfileEvent {
  cat: string;
  name: string;
  /** Microseconds. */
  ts: number;
  dur: number;
  args?: { op_name?: string; provider?: string };
}

/**
 * Slowest first, and as they are after ONNX Runtime has fused them. `dir` is an empty folder for the profile.
 *
 * @throws InputError when the device is missing, or the model does not run on that many made-up rows.
 */
export async function timeOperators(model: Model, rows: number, device: string, dir: string): Promise<OperatorTime[]> {
  const graph = rows === 1 ? model.single : model.batched;
  if (!graph) throw new InputError(`The policy takes one row at a time, because ${model.unbatchable}. Use --rows 1.`);
  if (model.inputs.some(({ shape }) => shape.includes(-1))) {
    throw new InputError(
      "The policy leaves an input's size open, so no rows can be made up. Export it with fixed sizes.",
    );
  }
  if (rows * model.inputs.reduce((bytes, spec) => bytes + byteLengthOf(spec), 0) > MAX_REQUEST_BYTES) {
    throw new InputError(`${rows} rows are more than a request can hold. Use fewer --rows.`);
  }
  if (device !== 'cpu') await checkDevice(device);
  const inputs = sampleRows(model.inputs, rows, 'positive');
  const outputs = model.outputs.map(({ name }) => name);
  let session: Session | undefined;
  try {
    session = await Session.open(graph, { device, profileTo: join(dir, 'profile') });
    for (let pass = 0; pass < WARM_UP_PASSES; pass++) session.run(inputs, outputs);
    const untilMs = performance.now() + ENOUGH.ms;
    for (let pass = 0; pass < ENOUGH.passes && performance.now() < untilMs; pass++) session.run(inputs, outputs);
    session.endProfiling();
  } catch (error) {
    throw new InputError(`The policy does not run on ${rows} made-up rows (${causeOf(error)}). Try --rows 1.`);
  } finally {
    session?.release();
  }
  const [file] = await readdir(dir);
  return summarise(JSON.parse(await readFile(join(dir, file!), 'utf8')) as ProfileEvent[]);
}

function summarise(events: ProfileEvent[]): OperatorTime[] {
  const passes = events.filter(({ name }) => name === 'model_run').slice(WARM_UP_PASSES);
  const nodes = new Map<string, Omit<OperatorTime, 'share'>>();
  for (const { cat, name, ts, dur, args: { op_name: operator = '', provider = '' } = {} } of events) {
    // An If or a Loop lasts as long as the operators in it, which are listed themselves.
    if (cat !== 'Node' || ts < passes[0]!.ts || ['If', 'Loop', 'Scan'].includes(operator)) continue;
    nodes.set(name, {
      node: name.replace(/_kernel_time$/, ''),
      operator,
      provider: provider.replace('ExecutionProvider', ''),
      ms: (nodes.get(name)?.ms ?? 0) + dur / 1000 / passes.length,
      convertsLayout: LAYOUT_OPERATORS.includes(operator),
    });
  }
  const totalMs = [...nodes.values()].reduce((sum, { ms }) => sum + ms, 0);
  return [...nodes.values()].map((node) => ({ ...node, share: node.ms / totalMs })).sort((a, b) => b.ms - a.ms);
}
