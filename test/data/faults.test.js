import assert from 'node:assert/strict';
import { existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { assertRefused, folder, start, stepwell, until } from '../support/cli.js';
import { Cluster } from '../support/cluster.js';
import { FIXTURES, jobArgs, range, read, record } from './support.js';

/** Episode 0 fills more than a part, which is staged before episode 5 takes the thread down and all begin again. */
async function assertOnlyLastAttempts(play) {
  const lengths = [1500, 7, 300, 2100, 2200, 2300, 1, 2001];
  const args = { lengths, faults: { 3: 'throw', 4: 'nan', 5: 'exit' }, faultStep: 2000, notes: folder() };
  const job = { env: './frames.mjs', envArgs: args, policy: 'random', episodes: 8, numEnvs: 16, record: true };
  const { out, episodes } = await play(job);

  assert.deepEqual(
    episodes.flatMap(({ episode, status }) => (status === 'ok' ? [] : episode)),
    [4],
  );
  const marks = (episode) => [episode === 3 || episode === 5 ? 1 : 0];
  assert.deepEqual(
    await read('stamps', out),
    [0, 1, 2, 3, 5, 6, 7].map((episode) => ({
      episode,
      length: lengths[episode],
      seeds: [episode],
      marks: marks(episode),
    })),
  );
  assert.ok(readdirSync(join(out, 'trajectories')).length > 4);
  assert.deepEqual(
    readdirSync(out).filter((name) => name.startsWith('.') || name.includes('spill')),
    [],
  );
}

test('run: only the last, successful attempt of an episode is recorded', () =>
  assertOnlyLastAttempts((job) => record(job, { code: 1 })));

test('submit: only the last, successful attempt of an episode is recorded', async (t) => {
  const cluster = await Cluster.start({ workers: 1, envs: FIXTURES });
  t.after(() => cluster.stop());
  await assertOnlyLastAttempts((job) => cluster.submit(jobArgs(job), { code: 1 }));
});

test('a killed run resumes with whole files, and so does one that has lost a file', async () => {
  const notes = folder();
  const envArgs = { side: 2, lengths: [3, 70], faults: { 30: 'wait' }, faultStep: 1, notes };
  const job = { env: './frames.mjs', envArgs, policy: 'random', episodes: 40, numEnvs: 4, record: true };
  const out = join(folder(), 'run');
  const episodes = join(out, 'episodes');
  const committed = () => (existsSync(episodes) ? readdirSync(episodes) : []).filter((name) => name.endsWith('.arrow'));
  const killed = start(['run', ...jobArgs(job), '--threads', '1', '--out', out], { cwd: FIXTURES });
  await until(
    () => existsSync(join(notes, 'fault-30')) && committed().length > 1,
    'two shards, and an episode that waits',
  );
  killed.child.kill('SIGKILL');
  await killed.done;

  const { episodes: found, warnings } = await read('warned', out);
  assert.match(warnings.join(), new RegExp(`is incomplete: it has ${found.length} of 40 episodes`));

  // A file that the user deletes, and one that a commit had moved in when it was cut short.
  rmSync(join(out, 'trajectories', committed()[0].replace('.', '.1-of-1.')));
  const leftover = join(out, 'trajectories', 'random-0000000030-0000000030.1-of-2.arrow');
  writeFileSync(leftover, '');
  assertRefused(await stepwell(['export', out, '--trajectories', 'steps.parquet']), /lacks trajectories of random-/);
  const unrecorded = ['run', ...jobArgs({ ...job, record: false }), '--out', out];
  assertRefused(await stepwell(unrecorded, { cwd: FIXTURES }), /record was true and is now false/);
  assert.ok(existsSync(leftover));

  await record(job, { out });
  assert.deepEqual((await read('warned', out)).warnings, []);
  assert.deepEqual(
    await read('stamps', out),
    range(40).map((episode) => ({
      episode,
      length: episode % 2 ? 70 : 3,
      seeds: [episode],
      marks: [episode === 30 ? 1 : 0],
    })),
  );
});
