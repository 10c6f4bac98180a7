import assert from 'node:assert/strict';
import { test } from 'node:test';
import { causeOf } from '../../dist/envs/modules/faults.js';
import { groupOf, folderOf, open } from './group.js';

const box = (limit) => ({ type: 'box', shape: [1], dtype: 'float32', low: -limit, high: limit });

/** Each pays its action, as an array of one, and observes a bare number: the count of resets in its module. */
const SHARED = `
const box = (limit) => ({ type: 'box', shape: [1], low: -limit, high: limit });
let resets = 0;
const step = (action) => ({ observation: 0, reward: action, terminated: true });
`;
const MODULES = {
  assigns: `export default () => ({
    observationSpace: box(9), actionSpace: box(1), step,
    reset({ options }) { this.actionSpace = box(options.limit); return { observation: ++resets }; },
  });`,
  mutates: `export default () => {
    const space = box(1);
    const reset = ({ options }) => { space.low = -options.limit; space.high = options.limit; return { observation: ++resets }; };
    return { observationSpace: box(9), actionSpace: space, step, reset };
  };`,
  computes: `export default class {
    limit = 1; observationSpace = box(9); step = step;
    get actionSpace() { return box(this.limit); }
    async reset({ options }) { this.limit = options.limit; return { observation: ++resets }; }
  }`,
  undeclared: `export default class {
    step = step;
    reset({ options }) {
      this.observationSpace = box(9);
      this.actionSpace = box(options.limit);
      return { observation: ++resets };
    }
  }`,
  vectorised: `export default () => {
    const env = { observationSpace: box(9), actionSpace: box(1), vector: () => ({
      reset({ options }) { env.actionSpace = box(options.limit); return { observations: [++resets] }; },
      step: ({ actions }) => ({ observations: [0], rewards: actions, terminated: [true] }),
    }) };
    return env;
  };`,
};

async function openText(t, text, request) {
  const source = await open('./env.js', { root: folderOf(t, { 'env.js': SHARED + text }), ...request });
  t.after(() => source.close());
  return source;
}

for (const [name, text] of Object.entries(MODULES)) {
  test(`spaces that a reset sets are those of the job, and no counter has moved: ${name}`, async (t) => {
    const source = await openText(t, text, { resetOptions: { limit: 5 } });
    assert.deepEqual(source.agents[0].actionSpace, box(5));
    const group = groupOf(source);
    await group.reset([7]);
    assert.deepEqual([group.state.faults[0], group.observation()], [undefined, [1]]);
    group.agent.action[0].data[0] = 3;
    await group.step();
    assert.equal(group.agent.reward[0], 3);
  });
}

test('an episode fails once its actions are not those of the job', async (t) => {
  for (const [change, steps] of [
    ['reset({ seed }) { Object.assign(this, { actionSpace: box(1 + seed) }); return { observation: 0 }; }', 0],
    [
      `reset({ seed }) { this.seed = seed; return { observation: 0 }; },
       step() { this.actionSpace = box(1 + this.seed); return { observation: 0, reward: 0, terminated: false }; }`,
      2,
    ],
  ]) {
    const text = `export default () => ({ observationSpace: box(9), actionSpace: box(1), step, ${change} });`;
    const { state, reset, step } = groupOf(await openText(t, text), 2);
    reset([0, 1]);
    for (let i = 0; i < steps; i++) step();
    assert.equal(state.faults[0], undefined);
    assert.match(state.faults[1].message, /actionSpace has changed to .*high: 2/);
  }
});

test('a class that sets its spaces only in its constructor is made once', async (t) => {
  const text = `export default class {
    constructor() { this.observationSpace = box(9); this.actionSpace = box(1); globalThis.made++; }
    reset() { return { observation: globalThis.made }; }
    step() {}
  }`;
  globalThis.made = 0;
  const group = groupOf(await openText(t, text));
  group.reset([0]);
  assert.deepEqual(group.observation(), [1]);
});

test("a stack shows Stepwell's frames when the error arose in them", () => {
  assert.throws(
    () => groupOf({ agents: [null] }),
    (error) => /dist\/core\/columns|src\/core\/columns/.test(causeOf(error).detail),
  );
});
