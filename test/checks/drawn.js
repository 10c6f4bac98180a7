/** Plays a drawn environment through Stepwell, and in the plain loop that a user would write. */
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { readEpisodes, run } from '../../dist/index.js';
import { folder, ROOT } from '../support/cli.js';
import { node, value, writeModel } from '../support/onnx.js';

export const FIXTURES = join(ROOT, 'test/checks/fixtures');
export const ENVS = { python: 'py:drawn.py:make', module: './drawn.mjs' };

const passingOn = (output) =>
  writeModel(join(folder(), 'policy.onnx'), {
    inputs: [value('seen', ['rows', 2])],
    outputs: [value(output, ['rows', 2])],
    nodes: [node('Identity', ['seen'], [output])],
  });
export const POLICIES = { discrete: passingOn('logits'), box: passingOn('action') };

/** Each episode's return, length and level. */
export async function plainLoop(language, args, seeds, maxSteps) {
  if (language === 'python') {
    const job = JSON.stringify({ args, seeds, maxSteps });
    const python = process.env.STEPWELL_PYTHON ?? 'python3';
    return JSON.parse((await promisify(execFile)(python, [join(FIXTURES, 'drawn.py'), job])).stdout);
  }
  const env = (await import(`./fixtures/drawn.mjs?${randomUUID()}`)).default(args);
  delete globalThis.drawnCount;
  return seeds.map((seed) => {
    let [result, total, length] = [env.reset({ seed }), 0, 0];
    while (!result.terminated && length !== maxSteps) {
      const seen = result.observation.seen ?? result.observation;
      result = env.step(args.action === 'box' ? seen : Number(seen[1] > seen[0]));
      total += result.reward;
      length++;
    }
    return [total, length, result.info.level];
  });
}

export async function play(language, envArgs, { threads, out = join(folder(), 'run'), ...job }) {
  const policy = POLICIES[envArgs.action ?? 'discrete'];
  const summary = await run({ env: ENVS[language], envArgs, policy, ...job }, { envs: FIXTURES, out, threads });
  const episodes = [];
  for await (const episode of readEpisodes(out)) episodes.push(episode);
  return { summary, episodes, results: episodes.map((one) => [one.return, one.length, one.metrics?.level]) };
}

/** A drawn environment's noise is under a thousandth a step. */
export function assertSame(results, expected, { noise }) {
  const round = (rows) => rows.map(([total, ...rest]) => [noise === 'reward' ? Math.floor(total * 2) : total, ...rest]);
  assert.deepEqual(round(results), round(expected));
}
