/** An environment that changes in a way that no file of its own shows, so that only a replay can tell. */
import assert from 'node:assert/strict';
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { assertRefused, folder, jsonLines, runJob, start, stepwell, until } from '../support/cli.js';
import { Cluster } from '../support/cluster.js';
import { counter } from '../support/modules.js';

/** Its last step pays a bonus once there is a file of that name beside it. It only asks whether there is. */
const source = (options) =>
  counter({
    top: "import { existsSync } from 'node:fs'; import { setTimeout as sleep } from 'node:timers/promises';",
    length: '60',
    ...options,
  }).replace('reward: 1', "reward: 1 + (step === 60 && existsSync(import.meta.dirname + '/bonus'))");
const JOB = '--env ./env.mjs --policy random --threads 2 --episodes';
const shardsIn = (out) => (existsSync(join(out, 'episodes')) ? readdirSync(join(out, 'episodes')).sort() : []);
const returnsIn = async (out) => jsonLines((await stepwell(['episodes', out])).stdout).map((one) => one.return);

describe('a replay', { concurrency: 2 }, () => {
  test('refuses to resume after a change, and resumes once it is undone', async () => {
    const cwd = folder({ 'env.mjs': source() });
    const { out, lines } = await runJob(`${JOB} 40`, { cwd });
    rmSync(join(out, 'episodes', shardsIn(out).at(-1)));
    const left = shardsIn(out);
    writeFileSync(join(cwd, 'bonus'), '');
    const refused = await stepwell(['run', ...`${JOB} 40 --out`.split(' '), out], { cwd });
    assertRefused(refused, /different job: .* has changed: with the same actions, the reward at step 59 with seed/);
    assert.deepEqual(shardsIn(out), left);
    rmSync(join(cwd, 'bonus'));
    const resumed = await runJob(`${JOB} 40`, { cwd, out });
    assert.deepEqual([resumed.lines, resumed.summary.reproducible], [lines, true]);
  });

  test('sees a change to a few seeds, and takes no rare chance for a change', async () => {
    const cwd = folder({ 'env.mjs': source().replace('step === 60 &&', 'seed % 20 === 5 &&') });
    const { out } = await runJob(`${JOB} 60`, { cwd });
    writeFileSync(join(cwd, 'bonus'), '');
    assertRefused(await stepwell(['run', ...`${JOB} 60 --out`.split(' '), out], { cwd }), /has changed: .* seed \d?5/);

    // It slips once, in the episode that is timed before the job.
    const slips = "seed === 30 && !existsSync('slipped') && (mkdirSync('slipped'), true)";
    const once = counter({ top: "import { existsSync, mkdirSync } from 'node:fs';" }).replace(
      'reward: 1',
      `reward: 1 + (${slips})`,
    );
    const { summary } = await runJob(`${JOB} 30`, { cwd: folder({ 'env.mjs': once }) });
    assert.deepEqual([summary.policies[0].meanReturn, summary.reproducible], [5, false]);
  });

  test('refuses to go on with a folder from before replays, if its state shows late', async () => {
    const late = counter({ onReset: 'args.games = (args.games ?? 0) + 1;' }).replace(
      'reward: 1',
      'reward: 1 + (args.games > 30)',
    );
    const cwd = folder({ 'env.mjs': late });
    const { out } = await runJob(`${JOB} 40 --instances new`, { cwd });
    const { settings, ...manifest } = JSON.parse(readFileSync(join(out, 'run.json'), 'utf8'));
    writeFileSync(
      join(out, 'run.json'),
      JSON.stringify({ ...manifest, instances: undefined, settings: { ...settings, instances: undefined } }),
    );
    rmSync(join(out, 'checks'), { recursive: true });
    rmSync(join(out, 'episodes', shardsIn(out).at(-1)));
    assertRefused(await stepwell(['run', ...`${JOB} 40 --out`.split(' '), out], { cwd }), /--instances new goes on/);
    assert.equal((await runJob(`${JOB} 40 --instances new`, { cwd, out })).summary.policies[0].meanReturn, 5);
  });

  test('stops a job whose environment changes under it, and leaves only episodes from before', async () => {
    const [cwd, out] = [folder({ 'env.mjs': source() }), join(folder(), 'run')];
    const job = start(['run', ...`${JOB} 1000000000 --out`.split(' '), out], { cwd });
    const manifest = () => JSON.parse(readFileSync(join(out, 'run.json'), 'utf8'));
    await until(() => shardsIn(out).length > 6 && manifest().reproducible, 'some shards');
    writeFileSync(join(cwd, 'bonus'), '');
    assertRefused(await job.done, /changed while the job ran: with the same actions, the reward at step 59/);
    assert.deepEqual([...new Set([60, ...(await returnsIn(out))])], [60]);
  });

  test('turns away a worker that joins with another environment', async (t) => {
    const waits = "while (!existsSync(import.meta.dirname + '/go') && seed > 100 && seed < 3000) await sleep(10);";
    const envs = folder({ 'env.mjs': source({ onStep: waits, async: true }) });
    const cluster = await Cluster.start({ workers: 1, envs });
    t.after(() => cluster.stop());
    const submitted = cluster.submit('--env ./env.mjs --policy random --episodes 3000 --num-envs 16');
    const files = () => readdirSync(cluster.data, { recursive: true });
    await until(() => files().some((path) => /-0{10}-\d+\.arrow$/.test(path)), 'the first shard');

    const other = folder({ bonus: '', go: '' });
    cpSync(join(envs, 'env.mjs'), join(other, 'env.mjs'));
    await cluster.startWorker(other);
    await until(
      () => /This worker's environment differs/.test(cluster.scheduler.stdout + cluster.scheduler.stderr),
      'a refusal',
    );
    writeFileSync(join(envs, 'go'), '');
    const { summary } = await submitted;
    assert.deepEqual([summary.policies[0].ci95, summary.reproducible], [[60, 60], true]);
  });
});
