import assert from 'node:assert/strict';
import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { assertAllowed } from '../../dist/workers/allowed.js';
import { assertRefused, folder, jsonLines, stepwell, until } from '../support/cli.js';
import { Cluster, TOKEN } from '../support/cluster.js';
import { counter } from '../support/modules.js';

const hold = join(folder(), 'hold');
/** While the file `hold` exists, the first `held` episodes wait, and say so in the files `hold-<held>-<seed>`. */
const envs = folder({
  'gated.mjs': counter({
    async: true,
    top: "import { existsSync, writeFileSync } from 'node:fs'; import { setTimeout } from 'node:timers/promises';",
    onStep: `
      await setTimeout(2);
      while (seed < (args.held ?? 30) && existsSync('${hold}')) {
        writeFileSync('${hold}-' + args.held + '-' + seed, '');
        await setTimeout(20);
      }`,
  }),
});
let cluster;
before(async () => (cluster = await Cluster.start({ workers: 1, envs })));
after(() => cluster?.stop());

const command = (args) => stepwell(args, { env: { ...cluster.env, STEPWELL_SCHEDULER: cluster.url } });
const call = (path, init) =>
  fetch(cluster.url + path, {
    ...init,
    headers: { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json' },
  });
const post = (settings) =>
  call('/v1/jobs', {
    method: 'POST',
    body: JSON.stringify({ settings, policies: [{ name: 'random', hash: 'random' }] }),
  });
/** Resolves to the id of a job once all its episodes are held, and so all its shards are on threads. */
async function startHeld(episodes) {
  const settings = { env: './gated.mjs', episodes, numEnvs: 64, envArgs: { held: episodes }, stepTimeout: '10m' };
  const { id } = await (await post(settings)).json();
  for (let seed = 0; seed < episodes; seed++) {
    await until(() => existsSync(`${hold}-${episodes}-${seed}`), `episode ${seed} to be held`);
  }
  return id;
}
const metric = async (name) => Number(new RegExp(`^${name} (.+)$`, 'm').exec(await (await call('/metrics')).text())[1]);

test('a detached job is listed, watched and fetched', async () => {
  const id = (await command('submit --detach --env CartPole-v1 --policy random --episodes 20')).stdout.trim();
  const watched = JSON.parse((await command(`watch ${id} --json`)).stdout);
  assert.deepEqual([watched.status, watched.policies[0].episodes], ['completed', 20]);
  assert.match((await command('jobs')).stdout, new RegExp(`${id} +CartPole-v1 +completed .* 20/20`));
  const { cwd, stdout } = await command(`fetch ${id} --out here --json`);
  assert.deepEqual(JSON.parse(stdout).policies, watched.policies);
  assert.equal(jsonLines((await stepwell('episodes here', { cwd })).stdout).length, 20);
  assert.equal(await metric('stepwell_episodes_total'), 20);
  assertRefused(await command('watch job-none'), /no job job-none/);
  assertRefused(await command('submit --detach --env Nothing-v0 --policy random --episodes 1'), /Unknown environment/);
});

test('an evaluation overtakes a bulk job that holds every slot, which is then cancelled', async () => {
  writeFileSync(hold, '');
  const bulk = await (await post({ env: './gated.mjs', episodes: 100_000, numEnvs: 2, stepTimeout: '10m' })).json();
  await until(async () => (await cluster.get(`jobs/${bulk.id}`)).state === 'running', 'the bulk job');
  const { summary } = await cluster.submit('--priority 1 --env CartPole-v1 --policy random --episodes 10000');
  assert.equal(summary.policies[0].episodes, 10_000);
  assert.match((await command('status')).stdout, new RegExp(`worker +threads[^]*${bulk.id} .*running .* 0/100000`));
  assert.match((await command(`cancel ${bulk.id}`)).stdout, /cancelled/);
});

test('SIGTERM lets a worker finish its shards, and hand back those that it cannot', async () => {
  const revoked = await metric('stepwell_tasks_revoked_total');
  const id = await startHeld(8);
  const [patient] = cluster.workers;
  patient.child.kill('SIGTERM');
  rmSync(hold);
  assert.equal((await patient.done).code, 0);
  assert.equal((await cluster.get(`jobs/${id}?waitMs=20000`)).state, 'completed');
  assert.equal(await metric('stepwell_tasks_revoked_total'), revoked);

  writeFileSync(hold, '');
  const hasty = await cluster.startWorker(envs, '--drain', '10ms');
  const second = await startHeld(1);
  hasty.child.kill('SIGTERM');
  await hasty.done;
  assert.equal((await cluster.get(`jobs/${second}`)).waitingFor, 'a worker');
  assert.equal(await metric('stepwell_tasks_revoked_total'), revoked + 1);
  await command(`cancel ${second}`);
});

test('a worker runs only what its operator allowed', async () => {
  await cluster.startWorker(envs, '--allow', 'Acrobot-v1,gym:ALE/*');
  assertRefused(
    await command('submit --env ./gated.mjs --policy random --episodes 1'),
    /allows only Acrobot-v1, gym:ALE/,
  );
  await cluster.submit('--env Acrobot-v1 --policy random --episodes 1');
  assertAllowed('gym:ALE/Pong-v5', ['gym:ALE/*']);
  assertAllowed('gym:mine:Maze-v0', ['gym:mine:*']);
  for (const [env, patterns] of [
    ['gym:os:X-v0', []],
    ['gym:os:X-v0', ['gym:*']],
    ['./a/../b.ts', ['./a/*']],
  ]) {
    assert.throws(() => assertAllowed(env, patterns), /--allow/);
  }
});

test('a job goes to the workers that may run it, whichever is asked first', async () => {
  rmSync(hold, { force: true });
  await cluster.startWorker();
  for (let job = 0; job < 4; job++) {
    const { id } = await (await post({ env: './gated.mjs', episodes: 2 })).json();
    assert.equal((await cluster.get(`jobs/${id}?waitMs=20000`)).state, 'completed');
  }
});

test('the API describes itself, and refuses what is past its limits', async () => {
  const { paths } = await (await call('/openapi.json')).json();
  assert.deepEqual(paths['/v1/jobs'].post.requestBody.content['application/json'].schema.required, [
    'settings',
    'policies',
  ]);
  assert.equal((await fetch(`${cluster.url}/metrics`)).status, 401);
  assert.equal((await command('health')).code, 0);

  const misspelt = await post({ env: 'CartPole-v1', epsiodes: 1 });
  assert.deepEqual([misspelt.status, /Did you mean episodes/.test(await misspelt.text())], [400, true]);
  assert.equal((await post({ env: 'x'.repeat(2 ** 20), episodes: 1 })).status, 413);
  const burst = async () =>
    (await Promise.all(Array.from({ length: 300 }, () => post({})))).some(({ status }) => status === 429);
  await until(burst, 'the rate limit');
});
