import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { promisify } from 'node:util';
import { tableFromIPC } from '@uwdata/flechette';
import { compare, submit } from '../../dist/index.js';
import { identity } from '../policy/graphs.js';
import { assertRefused, folder, jsonLines, ROOT, stepwell, until } from '../support/cli.js';
import { Cluster, TOKEN } from '../support/cluster.js';
import { writeModel } from '../support/onnx.js';
import { AGENT, assertRefusal, call, get, open, play, scaling, seen, serve } from './support.js';

let server;
before(async () => (server = await serve()));
after(() => server.stop());

function rowsOf(out) {
  const dir = join(out, 'trajectories');
  return readdirSync(dir).flatMap((name) => tableFromIPC(readFileSync(join(dir, name))).toArray());
}

test('the curl commands in the docs play an episode, and print what the docs say', async () => {
  const page = readFileSync(join(ROOT, 'docs/simulators.md'), 'utf8');
  const [, script] = /## An episode with curl\n[^]*?```sh\n([^]*?)```/.exec(page);
  const env = { ...process.env, STEPWELL_SCHEDULER: server.url, STEPWELL_TOKEN: TOKEN, no_proxy: '127.0.0.1' };
  const { stdout } = await promisify(execFile)('sh', ['-ec', script], { env });
  const promised = [...script.matchAll(/^# (\{.*)$/gm)].map(([, line]) => line);
  assert.ok(promised.length >= 4);
  assert.deepEqual(stdout.trim().split('\n'), promised);
});

test('each agent gets the actions of its own policy, and comes and goes by itself', async () => {
  const job = await server.open({ agents: { a: AGENT, b: AGENT }, opponents: { b: scaling(10) }, record: true });
  const episode = await job.start();
  const both = await episode.step(0, { observations: { a: [1, 2], b: [3, 4] } });
  assert.deepEqual(both, { status: 200, step: 0, done: false, actions: { a: [2, 4], b: [30, 40] } });
  const one = await episode.step(1, { observations: { b: [5, 6] }, rewards: { a: 1, b: 7 } });
  assert.deepEqual(one.actions, { b: [50, 60] });
  const left = { observations: { a: [7, 8], b: [9, 9] }, rewards: { a: 2 }, terminations: { b: true } };
  assert.deepEqual((await episode.step(2, left)).actions, { a: [14, 16] });
  for (const late of [{ observations: { a: [0, 1] } }, { ...left, terminations: { b: true } }]) {
    assertRefusal(await episode.step(3, { ...late, rewards: { b: 100 } }), 400, /rewards\.b is 100, but b has ended/);
  }
  const last = await episode.step(3, { observations: { a: [0, 1] }, rewards: { a: 4 }, truncations: { a: true } });
  assert.deepEqual(last, { status: 200, step: 3, done: true, actions: {}, return: 7, length: 3 });

  const { episodes, out, summary } = await job.close();
  assert.equal(summary.status, 'completed');
  assert.deepEqual(episodes[0].agents, {
    a: { return: 7, length: 2 },
    b: { return: 7, length: 2, opponent: 'times10' },
  });
  const rows = rowsOf(out).map((row) => [
    row.agent,
    row.step,
    ...row.observation,
    row.reward,
    row.terminated,
    row.truncated,
  ]);
  assert.deepEqual(rows, [
    ['a', 0, 1, 2, 3, false, false],
    ['b', 0, 3, 4, 7, false, false],
    ['b', 1, 5, 6, 0, true, false],
    ['a', 2, 7, 8, 4, false, true],
  ]);
});

test('a bad call is refused by field, a resent one counts once, and the episode goes on', async () => {
  const job = await server.open({ record: true });
  const episode = await job.start();
  assertRefusal(await episode.step(0, seen(1)), 400, /rewards is .* no agent has acted yet/);
  assertRefusal(await episode.step(1, seen(1)), 409, /Expected step 0/);
  const [first, again] = await Promise.all([episode.step(0, seen(0)), episode.step(0, seen(0))]);
  assert.deepEqual(again, first);
  assertRefusal(await episode.step(0, seen(0, 5)), 409, /came before with other values/);

  const rewards = { a: 1 };
  for (const [body, pattern] of [
    [{ observations: { a: [9] }, rewards }, /observations\.a has length 1, but its space, box\[2\] float32/],
    ['{"observations": {"a": [9, NaN]}, "rewards": {"a": 1}}', /observations\.a\[1\] is .NaN./],
    [{ observations: { a: [9, NaN] }, rewards }, /observations\.a\[1\] is null/],
    [
      '{"observations": {"a": [9, 9]}, "rewards": {"a": -nan}, "terminations": {"a": true}}',
      /rewards\.a must be a number/,
    ],
    [
      '{"observations": {"a": [9, 9]}, "rewards": {"a": 1e999}, "terminations": {"a": true}}',
      /rewards\.a must be finite/,
    ],
    [{ observations: { a: [9, 9] }, rewards: { a: 1e39 } }, /rewards\.a must be finite as a float32/],
    [{ observations: { aa: [9, 9] }, rewards }, /"aa", which is not in the job's agents\. Did you mean a\?/],
    [{ observations: { a: [9, 9] }, reward: 1 }, /"reward".*Did you mean rewards\?/],
    [{ observations: { a: [9, 9] } }, /rewards is missing/],
    [{ observations: {}, rewards, truncations: { a: true } }, /a truncated agent needs its final one/],
    ['{"observations"', /not JSON/],
  ]) {
    assertRefusal(await episode.step(1, body), 400, pattern);
  }
  assertRefusal(await episode.end(seen(1)), 400, /terminated .* or truncated .* must be true/);
  assertRefusal(await episode.step(1, ' '.repeat(2 ** 20 + 1000)), 413, /at most \d+ bytes/);
  assertRefusal(await episode.step(1, seen(1), { headers: { authorization: 'Bearer no' } }), 401, /token/);
  assertRefusal(await call(`${episode.url}/step`), 404, /No route/);

  assert.deepEqual((await episode.step(1, `\ufeff${JSON.stringify(seen(1))}`)).actions, { a: [2, 0] });
  const reordered = { rewards, observations: { a: [1, 0] } };
  assert.deepEqual((await episode.step(1, reordered)).actions, { a: [2, 0] });
  const ending = { ...seen(2), terminated: true };
  assert.deepEqual(await episode.end(ending), await episode.end(ending));
  assertRefusal(await episode.step(3, seen(3)), 410, /ended at step 2\. Start a new episode/);

  const { episodes, out } = await job.close();
  assert.deepEqual(
    episodes.map((one) => [one.return, one.length, one.terminated]),
    [[2, 2, true]],
  );
  assert.deepEqual(
    rowsOf(out).map((row) => [...row.observation, row.reward]),
    [
      [0, 0, 1],
      [1, 0, 1],
    ],
  );
});

test('an episode can be empty, cut off, given up, left to expire or open at the end, and each is marked', async () => {
  const job = await server.open({ stepTimeout: '3s', maxSteps: 2, numEnvs: 1, record: true });
  const empty = await job.start();
  assertRefusal(await call(empty.url.replace(/\/0$/, '')), 429, /1 open episodes/);
  assertRefusal(await empty.end({ observations: { zzz: 'x' } }), 400, /"zzz", which is not in the job's agents/);
  assert.deepEqual(await empty.end(), { status: 200, step: 0, done: true, actions: {}, return: 0, length: 0 });

  const long = await job.start();
  for (const step of [0, 1]) await long.step(step, seen(step));
  assert.equal((await long.step(2, seen(2))).done, true);
  assert.equal((await long.end()).status, 200);

  const givenUp = await job.start();
  await givenUp.step(0, seen(0));
  assert.equal((await call(givenUp.url, undefined, { method: 'DELETE' })).status, 200);

  const silent = await job.start();
  for (const step of [0, 1]) await silent.step(step, seen(step));
  // Its place is free again once it has expired.
  const next = await until(async () => (await call(empty.url.replace(/\/0$/, ''))).url, 'the episode to expire');
  assertRefusal(await silent.step(2, seen(2)), 410, /did not call for 3s\)\. Start a new episode/);
  await call(`${next}/steps/0`, seen(0));

  const { episodes, out, summary } = await job.close();
  assert.equal(summary.status, 'failed');
  assert.deepEqual(
    episodes.map(({ status, length, truncated }) => [status, length, truncated]),
    [
      ['ok', 0, false],
      ['ok', 2, true],
      ['failed', 0, false],
      ['failed', 1, false],
      ['failed', 0, false],
    ],
  );
  assert.match(episodes[2].error, /Abandoned: the simulator gave it up/);
  assert.match(episodes[3].error, /step 1 .* Abandoned: the simulator did not call for 3s/);
  assert.match(episodes[4].error, /Cut short|Abandoned/);
  assert.deepEqual(
    rowsOf(out).map(({ episode }) => episode),
    [1, 1],
  );
  assertRefusal(await get(`${job.url}/address`), 404, /No simulation .* is running/);
});

test('an action mask is kept to, and one that is misplaced or allows nothing is refused', async () => {
  const a = { observationSpace: AGENT.observationSpace, actionSpace: { type: 'discrete', n: 3 } };
  const job = await server.open({ agents: { a, b: a }, policy: 'random' });
  const episode = await job.start();
  const mask = [0, 0, 1];
  for (let step = 0; step < 10; step++) {
    for (const [infos, pattern] of step > 1
      ? []
      : [
          [{ a: { action_mask: [0, 0, 0] } }, /action_mask of a allows no action/],
          [{ action_mask: mask }, /infos\.action_mask is not read: a mask goes in infos\.AGENT\.action_mask/],
          [{ actionMask: { a: mask } }, /infos\.actionMask is not read/],
          [{ A: { action_mask: mask } }, /infos\.A\.action_mask is not read.* agents are a, b/],
          [{ a: { action_masks: mask } }, /infos\.a\.action_masks is not read: a mask goes in infos\.a\.action_mask/],
        ]) {
      assertRefusal(await episode.step(step, { ...seen(step), infos }), 400, pattern);
    }
    // An agent that is not to act may have no legal action.
    const infos = { a: { action_mask: mask }, b: { action_mask: [0, 0, 0] }, score: 1 };
    assert.deepEqual((await episode.step(step, { ...seen(step), infos })).actions, { a: 2 });
  }
  assertRefusal(await episode.end({ rewards: { b: 100 }, terminated: true }), 400, /b has not joined/);
  assert.equal((await episode.end({ rewards: { a: 1, b: 0 }, terminated: true })).return, 10);
  await job.close();
});

test('a start that is sent again with its key counts once', async () => {
  const job = await server.open();
  const { url } = await get(`${job.url}/address`);
  const start = (key) => call(`${url}/episodes`, undefined, { headers: { 'idempotency-key': key } });
  const [first, again, other] = [await start('one'), await start('one'), await start('two')];
  assert.deepEqual(again, first);
  for (const episode of [first, other]) await call(`${episode.url}/end`);
  const { episodes, summary, out } = await job.close();
  assert.deepEqual([summary.status, episodes.length], ['completed', 2]);
  await assert.rejects(compare(out), /is a simulation.*"stepwell episodes" lists them/);
});

test('many simulators share batches and files, lose no step, and do not wait for one that stalls', async () => {
  const job = await server.open({ record: true, threads: 2, stepTimeout: '10m', inference: 'shared' });
  const stalled = await job.start();
  await stalled.step(0, seen(0, stalled.episode));
  const lengthOf = (episode) => 1 + (episode % 7);
  const simulate = async () => {
    for (let round = 0; round < 3; round++) {
      const episode = await job.start();
      const actions = await play(episode, lengthOf(episode.episode));
      assert.deepEqual(
        actions,
        actions.map((_, step) => [2 * step, 2 * episode.episode]),
      );
    }
  };
  await Promise.all(Array.from({ length: 40 }, simulate));
  await stalled.end({ ...seen(1), terminated: true });

  const { episodes, out, summary } = await job.close();
  assert.equal(summary.status, 'completed');
  assert.equal(new Set(episodes.map(({ episode }) => episode)).size, 121);
  const expected = episodes.flatMap(({ episode }) =>
    Array.from({ length: lengthOf(episode) }, (_, step) => [step, episode]),
  );
  assert.deepEqual(
    rowsOf(out).map(({ observation }) => [...observation]),
    expected,
  );
  assert.ok(readdirSync(join(out, 'episodes')).length < 30);
  const { batches } = JSON.parse((await stepwell(['explain', out, '--json'])).stdout);
  assert.ok(batches.maxRows > 1);
});

test('the thread that answers simulators still plays other jobs', async () => {
  const job = await server.open();
  const other = { scheduler: server.url, token: TOKEN, out: join(folder(), 'run') };
  await play(await job.start(), 1, async () => {
    assert.equal((await submit({ env: 'CartPole-v1', policy: 'random', episodes: 4 }, other)).status, 'completed');
  });
  assert.equal((await job.close()).summary.status, 'completed');
});

test('a simulation that nobody called is not said to lack episodes', async () => {
  const { out } = await (await server.open()).close();
  const { code, stdout, stderr } = await stepwell(['episodes', out]);
  assert.deepEqual([code, stdout, stderr], [0, '', '']);
});

test('a job that cannot be played is refused before any simulator calls', async () => {
  const wide = { a: { ...AGENT, observationSpace: { type: 'box', shape: [3] } } };
  await assert.rejects(server.open({ agents: wide }), { name: 'InputError', message: /Policy times2/ });
  await assert.rejects(server.open({ opponents: { b: 'random' } }), { name: 'InputError', message: /\bb\b/ });
  const cwd = folder({
    'job.yaml': 'policy: random\nagents: { a: { observationSpace: { type: bocks }, actionSpace: {} } }',
  });
  assertRefused(await stepwell('listen job.yaml', { cwd }), /The observationSpace of a has the type "bocks"/);
});

test('episodes that have ended are written when the worker or the scheduler is stopped', async (t) => {
  const cluster = await Cluster.start({ workers: 1 });
  t.after(() => cluster.stop());
  const job = await open({}, { scheduler: cluster.url, token: TOKEN });
  for (const role of [cluster.workers[0], cluster.scheduler]) {
    // One that is still open keeps the next from being written for a good while.
    await (await job.start()).step(0, seen(0));
    await play(await job.start(), 3);
    role.child.kill();
    await role.done;
    if (role === cluster.scheduler) break;
    await cluster.startWorker(cluster.envs, '--host', '127.0.0.2');
    assert.match((await get(`${job.url}/address`)).url, /^http:..127\.0\.0\.2:/);
  }
  const episodes = jsonLines((await stepwell(['episodes', join(cluster.data, 'runs', job.id)])).stdout);
  assert.deepEqual(
    episodes.map(({ episode, return: total, error }) => [episode, total ?? /Cut short/.test(error)]),
    [
      [0, true],
      [1, 3],
      [100_000, true],
      [100_001, 3],
    ],
  );
});

test("a lone agent's mask follows the policy's file, and a silent file ends the simulation", async () => {
  const agents = { a: { observationSpace: AGENT.observationSpace, actionSpace: { type: 'discrete', n: 2 } } };
  const body = { observations: { a: [5, 2] }, infos: { a: { action_mask: [0, 1] } } };
  const openWith = (sidecar) =>
    server.open({ agents, policy: writeModel(join(folder(), 'policy.onnx'), identity([2]), { sidecar }) });
  for (const [masks, a] of Object.entries({ apply: 1, ignore: 0 })) {
    const job = await openWith({ masks });
    assert.deepEqual((await (await job.start()).step(0, body)).actions, { a });
    await job.close();
  }
  const silent = await openWith();
  assertRefusal(await (await silent.start()).step(0, body), 410, /masks: apply.*masks: ignore/s);
  await until(async () => (await get(silent.url.replace('simulations', 'jobs'))).state === 'rejected', 'the refusal');
  await assert.rejects(silent.close(), { name: 'InputError', message: /masks: apply/ });
});
