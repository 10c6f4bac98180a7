/** The one loop, driven directly, against a real inference server. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { Cursor } from '../../dist/core/cursor.js';
import { openEnv } from '../../dist/envs/open.js';
import { InferenceClient } from '../../dist/inference/client.js';
import { startInferenceServer } from '../../dist/inference/server.js';
import { bindPolicy } from '../../dist/policy/bind.js';
import { packBundle, readBundle } from '../../dist/policy/bundle.js';
import { PolicyStore } from '../../dist/policy/store.js';
import { fixedPlan } from '../../dist/rollout/plan.js';
import { Rollout } from '../../dist/rollout/rollout.js';
import { FlightRecorder } from '../../dist/telemetry/recorder.js';
import { folder } from '../support/cli.js';
import { node, tensor, value, writeModel } from '../support/onnx.js';

/** Each agent sees [seed + step], earns its action, and `red` leaves after 2 steps while `blue` stays for 5. */
const DUEL = `
import { setTimeout } from 'node:timers/promises';
const box = { type: 'box', shape: [1], dtype: 'float32' };
export default async () => {
  let seed, step;
  const each = (agents, valueOf) => Object.fromEntries(agents.map((agent) => [agent, valueOf(agent)]));
  return {
    possibleAgents: ['red', 'blue'],
    observationSpace: box,
    actionSpace: box,
    async reset(given) {
      await setTimeout(given.seed % 3);
      [seed, step] = [given.seed, 0];
      return { observations: each(['red', 'blue'], () => [seed]) };
    },
    async step(actions) {
      await setTimeout((seed + step) % 3);
      const agents = Object.keys(actions);
      step++;
      return {
        observations: each(agents, () => [seed + step]),
        rewards: each(agents, (agent) => actions[agent][0]),
        terminations: each(agents, (agent) => step >= { red: 2, blue: 5 }[agent]),
        truncations: each(agents, () => false),
      };
    },
  };
};`;

const root = folder({ 'duel.mjs': DUEL });
const store = new PolicyStore(join(root, 'policies'));
const log = { info() {}, warn() {}, error() {} };
const locate = async (hash) => store.dirOf(hash);
const server = await startInferenceServer({
  listen: { path: join(root, 'socket') },
  token: 't',
  device: 'cpu',
  locate,
  log,
});
const inference = new InferenceClient({ token: 't', servers: [server.address] });
after(() => (inference.close(), server.close()));

/** A policy whose action is its observation times `factor`. */
async function times(factor, agent) {
  const path = writeModel(join(root, `times-${factor}.onnx`), {
    inputs: [value('obs', ['batch', 1])],
    outputs: [value('action', ['batch', 1])],
    nodes: [node('Mul', ['obs', 'factor'], 'action')],
    initializers: [tensor('factor', [], [factor])],
  });
  const bundle = await readBundle(path);
  await store.put(bundle.hash, packBundle(bundle));
  const served = await inference.load(bundle.hash, 'cpu');
  return { served, binding: bindPolicy(served.description, agent, 'greedy') };
}

test('an asynchronous two-agent environment plays two policies, in both seatings at once', async (t) => {
  const timeoutsMs = { start: 60_000, reset: 60_000, step: 60_000 };
  const source = await openEnv({ env: './duel.mjs', args: {}, root, confined: true, timeoutsMs }, new Cursor());
  const [double, negate] = [await times(2, source.agents[0]), await times(-1, source.agents[1])];
  const kept = [];
  const recorder = new FlightRecorder({
    mode: 'all',
    deliver: async ({ steps }) => void kept.push(...steps.filter(({ reason }) => reason === 'all')),
  });
  const isolation = { freshInstance: false, ownProcess: false };
  const rollout = new Rollout({
    source,
    isolation,
    inference,
    recorder,
    seed: 0,
    attempts: 1,
    plan: fixedPlan(2, 7, 14),
  });
  t.after(async () => (recorder.close(), await rollout.close(), source.close()));

  const seatings = [
    [double, negate],
    [negate, double],
  ];
  const blocks = await Promise.all(
    seatings.map((players, ticket) =>
      rollout.run({ ticket, first: 10, count: 25, lineup: { name: `${ticket}`, players } }),
    ),
  );
  for (const [ticket, [redFactor, blueFactor]] of [
    [2, -1],
    [-1, 2],
  ].entries()) {
    const { seeds, lengths, returns, details } = blocks[ticket];
    for (const [index, seed] of seeds.entries()) {
      const red = { return: redFactor * (2 * seed + 1), length: 2 };
      const blue = { return: blueFactor * (5 * seed + 10), length: 5 };
      assert.equal(JSON.stringify(details.get(index).agents), JSON.stringify({ red, blue }));
      assert.deepEqual([seed, lengths[index], returns[index]], [10 + index, 5, red.return + blue.return]);
    }
  }

  await recorder.flush();
  assert.equal(kept.length, 250);
  for (const { ticket, step, requests } of kept) {
    const acting = seatings[ticket].slice(step < 2 ? 0 : 1);
    assert.deepEqual(
      requests.map(({ hash }) => hash),
      acting.map(({ served }) => served.hash),
    );
  }
});
