import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { exportRun } from '../../dist/index.js';
import { jobArgs, FIXTURES, range, read, record } from '../data/support.js';
import { CARTPOLE_POLICY, folder, start } from '../support/cli.js';

const toMinari = (out, options = {}) => read('to_minari', [out, options], { MINARI_DATASETS_PATH: folder() });

test('DuckDB and Minari read a recording of CartPole', async () => {
  const job = { env: 'CartPole-v1', policy: [CARTPOLE_POLICY, 'random'], episodes: 20, maxSteps: 30, seed: 3 };
  const { out, summary } = await record(job);
  const trajectories = join(folder(), 'steps.parquet');
  await exportRun(out, { trajectories });
  const steps = summary.policies.map(({ meanLength }) => Math.round(meanLength * 20));
  const query = `select policy::varchar, count(*), sum(reward), count(final_observation), max(len(observation)),
    bool_and(abs(observation[1]) < 2.4) from steps group by 1 order by 1`;
  const expected = ['cartpole', 'random'].map((name, at) => [name, steps[at], steps[at], 20, 4, true]);
  assert.deepEqual(await read('duck', [out, trajectories, query]), [expected, expected]);

  const dataset = await toMinari(out, { policy: 'random' });
  assert.deepEqual([dataset.steps, dataset.env], [steps[1], ['CartPole-v1', 30]]);
  assert.match((await toMinari(out)).error, /more than one policy.*cartpole, random/);
});

test('Minari gets Atari frames unchanged, and replaying gives them too', async () => {
  const { out } = await record({ env: 'gym:ALE/Pong-v5', episodes: 2, maxSteps: 200 });
  assert.deepEqual(await toMinari(out), {
    steps: 400,
    env: ['ALE/Pong-v5', 200],
    observation: 'Box(0, 255, (210, 160, 3), uint8)',
  });
  assert.equal(await read('replay', [out, 'ale_py:ALE/Pong-v5', 0, 200]), 400);
});

test('Minari gets nested spaces, and one agent of several', async () => {
  const nested = await toMinari((await record({ env: './kinds.mjs', episodes: 2 })).out);
  assert.match(nested.observation, /'10': Discrete\(9, start=-1\).*'b': Box\(\[\[-inf +0\. -inf\]/);
  const pilot = await toMinari((await record({ env: './relay.mjs', episodes: 3 })).out, { agent: 'pilot' });
  assert.deepEqual([pilot.steps, pilot.env], [12, null]);
});

test('long episodes of images are recorded in bounded memory', async () => {
  // The episodes are under way together, and hold 790 MB by the time that the first ends.
  const job = { env: './frames.mjs', envArgs: { lengths: [2000] }, policy: 'random', episodes: 32, numEnvs: 32 };
  const out = join(folder(), 'run');
  const command = start(['run', ...jobArgs(job), '--record', '--threads', '1', '--out', out], { cwd: FIXTURES });
  const peaksMb = new Map();
  const timer = setInterval(() => {
    for (const { pid } of command.descendants()) peaksMb.set(pid, Math.max(peaksMb.get(pid) ?? 0, peakMb(pid)));
  }, 100);
  const { code, stderr } = await command.done.finally(() => clearInterval(timer));
  assert.equal(code, 0, stderr);
  assert.ok(peaksMb.size >= 2 && Math.max(...peaksMb.values()) < 400, `${[...peaksMb.values()]} MB`);
  assert.deepEqual(
    (await read('stamps', out)).map(({ episode, length }) => [episode, length]),
    range(32).map((episode) => [episode, 2000]),
  );
});

function peakMb(pid) {
  try {
    return Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;
  } catch {
    return 0;
  }
}
