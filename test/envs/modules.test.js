import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Cursor } from '../../dist/core/cursor.js';
import { FAILED, TERMINATED } from '../../dist/envs/group-state.js';
import { groupOf, openFactory } from './group.js';

const box = (shape, dtype = 'float32') => ({ type: 'box', shape, dtype });
const spaces = { observationSpace: box([1]), actionSpace: { type: 'discrete', n: 2 } };
const stepped = { observation: [1], reward: 1, terminated: false, truncated: false };
const plain = (more) => () => ({ ...spaces, reset: () => ({ observation: [0] }), step: () => stepped, ...more });
const never = () => new Promise(() => {});
const soon = { start: 60_000, reset: 60_000, step: 100 };

async function started(t, factory, slots = 1, request = {}, isolation = {}) {
  const group = groupOf(await openFactory(t, factory, request), slots, isolation);
  t.after(() => group.env.close());
  await group.reset([...Array(slots).keys()]);
  return group;
}

test('a synchronous module meets no promise, and a buffer that it reuses is copied at once', async (t) => {
  const shared = new Float32Array(1);
  const observe = (value) => shared.fill(value);
  const factory = plain({ reset: ({ seed }) => ({ observation: observe(seed) }) });
  const group = groupOf(await openFactory(t, factory), 2);
  assert.equal(group.reset([5, 6]), undefined);
  assert.deepEqual([group.observation(0), group.observation(1)], [[5], [6]]);
  assert.equal(group.step(), undefined);
  assert.deepEqual([...group.agent.reward], [1, 1]);
});

test('every kind of space goes both ways, and an action that is kept stays as it was', async (t) => {
  const space = {
    type: 'dict',
    spaces: {
      b: { type: 'discrete', n: 3, start: -1 },
      10: { type: 'tuple', spaces: [box([2, 2], 'int64'), { type: 'multiBinary', n: 2 }] },
      2: { type: 'multiDiscrete', nvec: [2, 3], start: [5, 0] },
    },
  };
  const kept = [];
  const observation = {
    b: -1,
    10: [
      [[1n, 2], Int8Array.of(3, 4)],
      [true, false],
    ],
    2: [6, 2],
  };
  const step = (action) => ({ ...stepped, observation: kept[kept.push(action) - 1] });
  const group = await started(
    t,
    plain({ observationSpace: space, actionSpace: space, reset: () => ({ observation }), step }),
  );
  const seen = () => group.agent.observation.map(({ data }) => [...data]);
  assert.deepEqual(seen(), [[1, 2, 3, 4], [1, 0], [6, 2], [-1]]);

  const actions = [[4, 3, 2, 1], [0, 1], [5, 1], [1]];
  group.agent.action.forEach(({ data }, i) => data.set(actions[i]));
  group.step();
  assert.deepEqual(seen(), actions);
  group.agent.action[0].data.fill(9);
  group.step();
  assert.deepEqual(kept[0], {
    b: 1,
    10: [
      [4, 3, 2, 1],
      [0, 1],
    ],
    2: [5, 1],
  });
});

for (const [observationSpace, observation, message] of [
  [box([2]), [1], /observation has length 1, but its space, box\[2\] float32, needs an array of 2/],
  [box([2]), 'ab', /observation is 'ab'/],
  [box([2]), [1, null], /observation\[1\] is null, .* needs a number/],
  [box([2]), new Array(2), /observation\[0\] is undefined/],
  [box([2]), [1, '2'], /observation\[1\] is '2'/],
  [box([2]), [1, 1e39], /1e\+39, .* needs a float32/],
  [
    box([2, 3]),
    [
      [1, 2],
      [3, 4],
      [5, 6],
    ],
    /has length 3, .* flat or nested as \[2, 3\]/,
  ],
  [box([2, 2]), [[1, 2], [3]], /a row of observation has length 1/],
  [box([20], 'uint8'), new Float32Array(20).fill(0.5), /is 0.5, .* a whole number that uint8 can hold/],
  [box([20], 'uint8'), new Int16Array(20).fill(256), /is 256/],
  [box([20], 'bool'), new Uint8Array(20).fill(2), /from 0 to 1/],
  [box([1], 'int64'), [2n ** 53n + 1n], /to 9007199254740991/],
  [{ type: 'discrete', n: 3 }, 3, /observation is 3, .* from 0 to 2/],
  [{ type: 'dict', spaces: { a: box([1]) } }, { a: [1], action_mask: [1] }, /just the keys a/],
  [{ type: 'dict', spaces: { a: box([1]) } }, { b: [1] }, /observation\.a\[0\] is undefined/],
]) {
  test(`a bad observation is a fault: ${message}`, async (t) => {
    const { state } = await started(t, plain({ observationSpace, reset: () => ({ observation }) }));
    assert.deepEqual([state.ended[0], state.faults[0].kind, state.faults[0].phase], [FAILED, 'error', 'reset']);
    assert.match(state.faults[0].message, message);
  });
}

for (const [result, message] of [
  [undefined, /step must return \{ observation, reward, terminated, truncated, info \}, but returned undefined/],
  [[[1], 1, false, false, {}], /where Python has a tuple/],
  [{ observation: [1], reward: 1, done: true }, /not Gym's done/],
  [{ observation: [1], reward: 1, done: true, truncated: false }, /not Gym's done/],
  [{ observation: [1], reward: 1, terminal: true }, /returned only observation, reward, terminal/],
  [{ observation: [1], terminated: false }, /reward must be a number, but is undefined/],
  [{ ...stepped, terminated: 'false' }, /terminated must be true or false/],
  [{ ...stepped, info: { action_mask: [1] } }, /action_mask must have 2 entries/],
  [{ ...stepped, info: { action_mask: [0, -Infinity] } }, /holds -Infinity/],
]) {
  test(`a bad step is a fault: ${message}`, async (t) => {
    const group = await started(t, plain({ step: () => result }));
    group.step();
    assert.equal(group.state.ended[0], FAILED);
    assert.match(group.state.faults[0].message, message);
  });
}

test('a mask holds for one step', async (t) => {
  const actionSpace = { type: 'multiDiscrete', nvec: [2, 3] };
  const masks = [[0, 1, 1, 0, 0], [[true, false], Uint8Array.of(0, 0, 1)], undefined];
  const reset = ({ seed }) => ({ observation: [0], info: { action_mask: masks[seed] } });
  const group = await started(t, plain({ actionSpace, reset }), 3);
  assert.equal(group.agent.mask.join(''), '01100' + '10001' + '11111');
  group.step([0]);
  assert.equal(group.agent.mask.join(''), '11111' + '10001' + '11111');
});

test("metrics come from the last step, the job's limit included", async (t) => {
  const factory = () => {
    let steps = 0;
    const step = (action) => ({
      ...stepped,
      terminated: action === 1,
      info: { n: ++steps, won: true, name: 'x', bad: NaN },
    });
    return plain({ step })();
  };
  const group = await started(t, factory, 2, {}, { maxSteps: 2 });
  group.agent.action[0].data[0] = 1;
  group.step();
  assert.deepEqual([group.state.ended[0], ...group.state.metrics], [TERMINATED, { n: 1, won: 1 }, undefined]);
  group.step([1]);
  assert.deepEqual(group.state.metrics[1], { n: 2, won: 1 });
});

test('each instance gets its own args, and each reset its own options', async (t) => {
  const factory = (args) => {
    const size = args.sizes.pop();
    return plain({ reset: ({ options }) => ({ observation: [size + options.levels.pop()] }) })();
  };
  const group = await started(t, factory, 2, { args: { sizes: [10] }, resetOptions: { levels: [3] } });
  assert.deepEqual([group.observation(0), group.observation(1)], [[13], [13]]);
});

test('instances are made when needed, and one that faulted is closed before its successor starts', async (t) => {
  const log = [];
  let made = 0;
  const factory = () => {
    const id = made++;
    log.push(`make ${id}`);
    const close = () => nextTurn().then(() => log.push(`closed ${id}`));
    return plain({ step: () => (id === 1 ? Promise.reject(new Error('boom')) : stepped), close })();
  };
  const group = groupOf(await openFactory(t, factory), 100);
  group.reset([0, 1], [0, 7]);
  await group.step([0, 7]);
  assert.deepEqual([group.state.ended[0], group.state.faults[7].message], [0, 'Error: boom']);
  await group.reset([0, 1], [0, 7]);
  await group.step([0, 7]);
  assert.equal(group.state.ended[7], 0);
  await group.env.close();
  await group.env.close();
  assert.deepEqual(log, ['make 0', 'make 1', 'closed 1', 'make 2', 'closed 0', 'closed 2']);
});

test('freshInstance gives each episode a new instance', async (t) => {
  for (const freshInstance of [false, true]) {
    const factory = () => {
      let resets = 0;
      return plain({ reset: () => ({ observation: [++resets] }) })();
    };
    const group = await started(t, factory, 1, {}, { freshInstance });
    group.reset([0]);
    assert.deepEqual(group.observation(), [freshInstance ? 1 : 2]);
  }
});

test('asynchronous slots wait side by side', async (t) => {
  const arrived = [];
  const step = () =>
    new Promise((resolve) => {
      if (arrived.push(resolve) === 3) arrived.forEach((release) => release(stepped));
    });
  const group = await started(t, async () => plain({ reset: async () => ({ observation: [0] }), step })(), 3);
  await group.step();
  assert.deepEqual([...group.agent.reward], [1, 1, 1]);
});

test('a step that is late fails alone, and its result never reaches the slot', async (t) => {
  let release;
  const late = () => new Promise((resolve) => (release = resolve));
  const step = (action) => (action === 1 ? late() : Promise.resolve(stepped));
  const group = await started(t, plain({ step }), 2, { timeoutsMs: soon });
  group.agent.action[0].data[1] = 1;
  await group.step();
  const fault = { kind: 'fatal', phase: 'step', message: 'its promise did not settle within 0.1 s' };
  assert.deepEqual(group.state.faults, [undefined, fault]);

  group.reset([9], [1]);
  release({ ...stepped, observation: [99], terminated: true });
  await nextTurn();
  assert.deepEqual([group.observation(1), group.state.ended[1]], [[0], 0]);
});

test('closing a group settles its pending call, and closes an instance that arrives afterwards', async (t) => {
  let arrive;
  let made = 0;
  const factory = () => (made++ === 0 ? plain({ reset: never })() : new Promise((resolve) => (arrive = resolve)));
  const group = groupOf(await openFactory(t, factory), 2);
  const resetting = group.reset([0, 1]);
  await group.env.close();
  await resetting;
  assert.deepEqual(
    group.state.faults.map(({ kind, phase }) => `${kind} ${phase}`),
    ['bystander reset', 'bystander start'],
  );
  await new Promise((close) => arrive(plain({ close })()));
});

test('the cursor names the episode during each call, and is left afterwards', async (t) => {
  const cursor = new Cursor();
  const seen = [];
  const note = (value) => {
    const { inside, phase, ticket, episode, step } = cursor.read();
    seen.push([inside, phase, ticket, episode, step].join(' '));
    return value;
  };
  const factory = () => note(plain({ reset: () => note({ observation: [0] }), step: () => note(stepped) })());
  const group = groupOf(await openFactory(t, factory, {}, cursor));
  group.state.ticket[0] = 3;
  group.state.episode[0] = 40;
  group.reset([0]);
  group.step();
  group.step();
  assert.deepEqual(seen, ['true start -1 0 0', 'true reset 3 40 0', 'true step 3 40 0', 'true step 3 40 1']);
  assert.equal(cursor.read().inside, false);
});

for (const [kind, wrap] of Object.entries({
  synchronous: (value) => value,
  async: (value) => Promise.resolve(value),
})) {
  test(`the clock places a slow ${kind} step in its own slot`, async (t) => {
    let slow;
    const step = (action) => {
      if (action === 1) {
        const startMs = performance.now();
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
        slow = { startMs, endMs: performance.now() };
      }
      return wrap(stepped);
    };
    const group = await started(t, plain({ step }), 3);
    group.agent.action[0].data[1] = 1;
    await group.step();
    const { startMs, endMs } = group.state.clock;
    const times = [endMs[0], startMs[1], slow.startMs, slow.endMs, endMs[1], startMs[2]];
    assert.deepEqual(
      times,
      times.toSorted((a, b) => a - b),
    );
  });
}

test('a step that blocks after an await is not charged to the steps that it held up', async (t) => {
  let blockedMs;
  const step = async (action) => {
    await nextTurn();
    if (action === 1) {
      const startMs = performance.now();
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50);
      blockedMs = performance.now() - startMs;
    }
    return stepped;
  };
  const group = await started(t, plain({ step }), 3);
  group.agent.action[0].data[1] = 1;
  await group.step();
  const doneMs = performance.now();
  const { startMs, endMs } = group.state.clock;
  assert.ok(endMs[1] - startMs[1] >= blockedMs);
  assert.ok(endMs[2] >= startMs[2] && endMs[2] <= doneMs - blockedMs);
});
