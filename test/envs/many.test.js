/** Multi-agent and vectorised modules. */
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { FAILED, TERMINATED, TRUNCATED } from '../../dist/envs/group-state.js';
import { groupOf, openFactory } from './group.js';

const spaces = { observationSpace: { type: 'box', shape: [1] }, actionSpace: { type: 'discrete', n: 9 } };

/** A game that gives `results` in turn, and a group on it that has been reset. */
async function scripted(t, [first, ...results], more = {}) {
  const received = [];
  const step = (actions) => ({ rewards: {}, terminations: {}, ...results[received.push(actions) - 1] });
  const factory = () => ({ possibleAgents: ['a', 'b', 'c'], ...spaces, reset: () => first, step, ...more });
  const group = groupOf(await openFactory(t, factory));
  group.reset([0]);
  return { ...group, received, column: (name) => group.state.agents.map((agent) => agent[name][0]) };
}

test("results are read by name, in any order and from a class's getters too", async (t) => {
  class Rewards {
    get c() {
      return 7;
    }
  }
  class Infos {
    get a() {
      return { action_mask: [1, 0, 0, 0, 0, 0, 0, 0, 0] };
    }
  }
  const { state, step, column, observation } = await scripted(t, [
    { observations: { a: [0] } },
    { observations: { c: [3], a: [1], b: [2] }, rewards: { b: 5, a: 4, c: 6 } },
    { observations: { a: [8] }, rewards: new Rewards(), infos: new Infos() },
  ]);
  step();
  assert.deepEqual(
    [[0, 1, 2].flatMap((agent) => observation(0, agent)), column('reward')],
    [
      [1, 2, 3],
      [4, 5, 6],
    ],
  );
  step();
  assert.deepEqual(
    [column('acting'), column('reward')],
    [
      [1, 0, 0],
      [0, 0, 7],
    ],
  );
  assert.deepEqual([...state.agents[0].mask], new Infos().a.action_mask);
});

test('agents join, take turns, are rewarded while they wait, and end at different times', async (t) => {
  const { state, step, reset, column, received, observation } = await scripted(t, [
    { observations: { a: [0] } },
    { observations: { b: [1] }, rewards: { a: 1 } },
    { observations: { a: [2], b: [2], c: [2] }, rewards: { b: 2 }, terminations: { a: true }, infos: { a: { hp: 0 } } },
    {
      observations: { a: [9], b: [3] },
      terminations: { a: true },
      truncations: { b: true, c: true },
      infos: { laps: 3, b: { hp: 5 } },
    },
  ]);
  assert.deepEqual(column('acting'), [1, 0, 0]);
  state.agents[0].action[0].data[0] = 4;
  step();
  assert.deepEqual(
    [column('acting'), column('reward')],
    [
      [0, 1, 0],
      [1, 0, 0],
    ],
  );
  step();
  assert.deepEqual(
    [column('acting'), column('reward'), column('terminated')],
    [
      [0, 1, 1],
      [0, 2, 0],
      [1, 0, 0],
    ],
  );
  assert.equal(state.ended[0], 0);
  step();
  assert.deepEqual([column('acting'), column('truncated'), state.ended[0]], [[0, 0, 0], [0, 1, 1], TRUNCATED]);
  assert.deepEqual(received, [{ a: 4 }, { b: 0 }, { b: 0, c: 0 }]);
  assert.deepEqual([observation(0, 0), observation(0, 1)], [[2], [3]]);
  assert.deepEqual(state.metrics[0], { 'a.hp': 0, 'b.hp': 5, laps: 3 });
  reset([1]);
  assert.deepEqual(
    [column('acting'), column('terminated'), column('truncated')],
    [
      [1, 0, 0],
      [0, 0, 0],
      [0, 0, 0],
    ],
  );
});

test('each agent may have spaces and a mask of its own', async (t) => {
  const actionSpace = (agent) => ({ type: 'discrete', n: agent === 'b' ? 3 : 2 });
  const first = { observations: { a: [0], b: [0] }, infos: { b: { action_mask: [0, 1, 0] } } };
  const { state } = await scripted(t, [first], { actionSpace });
  assert.deepEqual(
    state.agents.map(({ mask }) => mask?.join('')),
    [undefined, '010', undefined],
  );
});

const both = { observations: { a: [0], b: [0] } };
for (const [results, message] of [
  [[{ observations: {} }], /reset gave no agent an observation/],
  [[both, { ...both, rewards: { A: 1 } }], /rewards has "A", which is not in possibleAgents. Did you mean a\?/],
  [[both, { ...both, rewards: [1, 1] }], /rewards must be an object by agent name/],
  [[both, { ...both, terminations: undefined, dones: {} }], /not Gym's done/],
  [[both, { observations: {}, terminations: { a: true } }], /no agent is left to act, but b has not ended/],
  [[both, { ...both, terminations: { a: true } }, both], /a has an observation after it ended/],
]) {
  test(`a multi-agent fault: ${message}`, async (t) => {
    const { state, step } = await scripted(t, results);
    results.slice(1).forEach(() => step());
    assert.equal(state.ended[0], FAILED);
    assert.match(state.faults[0].message, message);
  });
}

test('agents need different names', (t) =>
  assert.rejects(scripted(t, [], { possibleAgents: ['a', 'a'] }), { name: 'InputError', message: /different names/ }));

/** Each slot starts at its seed and adds its action. It ends at 10, and the action 8 throws. */
function adders(sizes, wrap = (result) => result) {
  return () => ({
    ...spaces,
    vector(size) {
      sizes.push(size);
      const observations = new Float32Array(size);
      return {
        reset({ slots, seeds }) {
          for (const slot of slots) observations[slot] = seeds[slot];
          return wrap({ observations });
        },
        step({ slots, actions }) {
          for (const slot of slots) observations[slot] += actions[slot] === 8 ? assert.fail('eight') : actions[slot];
          const action_mask = new Uint8Array(9 * size).map((_, i) => (i % 9 === actions[Math.floor(i / 9)] ? 0 : 1));
          const terminated = observations.map((sum) => sum >= 10);
          return wrap({ observations, rewards: actions, terminated, infos: { sum: observations, action_mask } });
        },
      };
    },
  });
}

for (const [title, isolation, expectedSizes, wrap] of [
  ['in one instance', {}, [3]],
  ['asynchronously', {}, [3], (result) => Promise.resolve(result)],
  ['with an instance for each episode', { freshInstance: true }, [1, 1, 1, 1]],
]) {
  test(`a vectorised module seeds and steps each slot on its own, ${title}`, async (t) => {
    const sizes = [];
    const group = groupOf(await openFactory(t, adders(sizes, wrap)), 3, isolation);
    const { state, agent } = group;
    await group.reset([1, 5, 7]);
    agent.action[0].data.set([2, 4, 3]);
    await group.step([0, 2]);
    assert.deepEqual(
      [[...agent.observation[0].data], [...agent.reward]],
      [
        [3, 5, 10],
        [2, 0, 3],
      ],
    );
    assert.deepEqual(
      [[...state.ended], state.metrics],
      [
        [0, 0, TERMINATED],
        [undefined, undefined, { sum: 10 }],
      ],
    );
    assert.equal(agent.mask.join(''), '110111111' + '111111111' + '111011111');
    await group.reset([0], [2]);
    await group.step();
    assert.deepEqual([[...agent.observation[0].data], sizes], [[5, 9, 3], expectedSizes]);
  });
}

test('when a vector throws, the slots of that call are suspects and the rest bystanders', async (t) => {
  const sizes = [];
  const group = groupOf(await openFactory(t, adders(sizes)), 3);
  const kinds = () => group.state.faults.map((fault) => fault?.kind);
  group.reset([0, 0, 0]);
  group.agent.action[0].data[1] = 8;
  group.step([0, 1]);
  assert.deepEqual(kinds(), ['fatal', 'fatal', undefined]);
  group.reset([0], [1]);
  group.step([1, 2]);
  assert.deepEqual(
    [kinds(), sizes],
    [
      ['fatal', 'error', 'bystander'],
      [3, 3],
    ],
  );
});

test("a vector's arrays must cover every slot", async (t) => {
  const group = groupOf(
    await openFactory(
      t,
      adders([], () => ({ observations: [0] })),
    ),
    3,
  );
  group.reset([0], [0]);
  assert.match(
    group.state.faults[0].message,
    /observations must be a flat array with 1 for each of the 3 slots, but has length 1/,
  );
});
