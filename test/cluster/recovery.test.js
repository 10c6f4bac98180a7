import assert from 'node:assert/strict';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { CARTPOLE_POLICY, folder, start, stepwell, until, jsonLines } from '../support/cli.js';
import { Cluster } from '../support/cluster.js';
import { counter } from '../support/modules.js';
import { named, readSpans } from '../support/spans.js';

const hold = join(folder(), 'hold');
/** Episodes 20 to 299 do not end while the file `hold` exists. */
const gated = counter({
  async: true,
  length: '1 + seed % 4',
  top: "import { existsSync } from 'node:fs'; import { setTimeout } from 'node:timers/promises';",
  onStep: `await setTimeout(2); while (seed >= 20 && seed < 300 && existsSync('${hold}')) await setTimeout(20);`,
});
const JOB = ['--env', './gated.mjs', '--policy', CARTPOLE_POLICY, '--episodes', '300', '--step-timeout', '10m'];
const LENGTHS = Array.from({ length: 300 }, (_, seed) => 1 + (seed % 4));

let cluster;
before(async () => (cluster = await Cluster.start({ envs: folder({ 'gated.mjs': gated }) })));
after(() => cluster?.stop());

/** Resolves when the job is under way, and held. */
async function startHeld(...flags) {
  writeFileSync(hold, '');
  const command = start(['submit', '--scheduler', cluster.url, ...JOB, ...flags, '--out', 'out'], { env: cluster.env });
  const out = join(command.cwd, 'out');
  await until(() => existsSync(join(out, 'run.json')), 'the job to run');
  const { id } = JSON.parse(readFileSync(join(out, 'run.json')));
  await until(
    async () => (await cluster.get(`jobs/${id}/files`)).some(({ path }) => path.startsWith('episodes')),
    'a shard',
  );
  return { command, out };
}

test('Ctrl-C on submit cancels the job and fetches its shards, and the same command resumes it', async () => {
  const { command, out } = await startHeld();
  command.child.kill('SIGINT');
  assert.equal((await command.done).code, 1);
  const kept = jsonLines((await stepwell(['episodes', out])).stdout);
  assert.ok(kept.length > 0 && kept.length < 300);
  rmSync(hold);
  assert.deepEqual(
    (await cluster.submit(JOB, { out })).episodes.map(({ length }) => length),
    LENGTHS,
  );
});

test('a job outlives a worker, the inference server, Redis with its data, and the scheduler', async () => {
  const { command, out } = await startHeld('--trace', 'all');
  for (const role of [cluster.workers.shift(), cluster.inference, cluster.scheduler]) role.child.kill('SIGKILL');
  await cluster.redis.stop();
  await cluster.startRedis();
  await cluster.startScheduler();
  await cluster.startInference();
  rmSync(hold);
  const { code, stderr } = await command.done;
  assert.equal(code, 0, stderr);
  assert.deepEqual(
    jsonLines((await stepwell(['episodes', out])).stdout).map(({ length }) => length),
    LENGTHS,
  );
  assert.equal(named(readSpans(out), 'rollout.step').length, 750);
});

test("a worker whose environment differs is refused, and a dead worker's shards are not given to it", async () => {
  const { command } = await startHeld();
  await cluster.startWorker(folder({ 'gated.mjs': gated.replace('reward: 1', 'reward: 2') }));
  cluster.workers.shift().child.kill('SIGKILL');
  const { code, stderr } = await command.done;
  assert.equal(code, 1);
  assert.match(stderr, /gated\.mjs differs, in code or version/);
});
