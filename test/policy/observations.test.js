import assert from 'node:assert/strict';
import { test } from 'node:test';
import { sizeOf } from '../../dist/core/tensors.js';
import { node, tensor } from '../support/onnx.js';
import { counting, identity, joining } from './graphs.js';
import { box, discrete, modelOf, playerOf, refusal, sidecarsIn } from './serve.js';

const dict = (spaces) => ({ type: 'dict', spaces });
const pixels = (shape) => box(shape, { dtype: 'uint8', low: 0, high: 255 });
const range = (count, from = 0) => Array.from({ length: count }, (_, at) => from + at);

/** A player whose action is what the network was given. */
async function seeing(shape, space, observation, options) {
  const model = await modelOf(identity(shape), { sidecar: observation && { observation } });
  return playerOf(model, space, box([sizeOf(shape)]), options);
}

async function seen(shape, space, settings, ...observations) {
  const { step } = await seeing(shape, space, settings);
  const rows = [];
  for (const observation of observations) rows.push(...(await step(observation)));
  return rows;
}

test('each slot gets its own row, whichever slots act', async () => {
  for (const size of [2, 100]) {
    const { step } = await seeing([size], box([size]), undefined, { slots: 4 });
    const [a, b, c] = [0, 1000, 2000].map((from) => range(size, from));
    for (const rows of [
      [null, a, b, c],
      [b, null, null, a],
    ])
      assert.deepEqual(await step(...rows), rows);
  }
});

test('observations are normalised', async () => {
  assert.deepEqual(await seen([1], box([1]), { normalize: { mean: 10, std: 2 } }, [14]), [[2]]);
  const normalize = { mean: [1, 2, 3], var: [3, 15, 0], epsilon: 1, clip: 5 };
  assert.deepEqual(await seen([3], box([3]), { normalize }, [3, -6, 100]), [[1, -2, 5]]);
  const byChannel = { normalize: { mean: [1, 10], std: 1 } };
  assert.deepEqual(await seen([2, 2], box([2, 2]), byChannel, [1, 2, 3, 4]), [[0, -8, 2, -6]]);
  assert.match(
    await refusal(seeing([3], box([3]), { normalize: { mean: [1, 2], std: 1 } })),
    /has 2 values, and expected 1 or 3/,
  );
});

test("frames are stacked as SB3's VecFrameStack does: last axis, zero-padded, cleared each episode, scaled once", async () => {
  const settings = { stack: { depth: 2, axis: 'last', padding: 'zeros' }, divide: 255 };
  const { step, actor, binding } = await seeing([1, 2, 4], pixels([1, 2, 2]), settings, { slots: 2 });
  const bytes = async (...rows) => (await step(...rows)).map((row) => row?.map((value) => Math.round(value * 255)));
  assert.equal(binding.inputs[0].dtype, 'uint8');
  assert.deepEqual(await bytes([1, 2, 3, 255], null), [[0, 0, 1, 2, 0, 0, 3, 255], undefined]);
  assert.deepEqual(await bytes([5, 6, 7, 8], [9, 9, 9, 9]), [
    [1, 2, 5, 6, 3, 255, 7, 8],
    [0, 0, 9, 9, 0, 0, 9, 9],
  ]);
  actor.begin(0, 5);
  assert.deepEqual(await bytes([4, 3, 2, 1], [1, 1, 1, 1]), [
    [0, 0, 4, 3, 0, 0, 2, 1],
    [9, 9, 1, 1, 9, 9, 1, 1],
  ]);
});

test('frames are stacked on other axes, and then put channels first', async () => {
  const stack = (depth, axis, padding) => ({ stack: { depth, axis, padding } });
  assert.deepEqual(await seen([3, 2], box([2]), stack(3, 'new', 'repeat'), [1, 2], [3, 4], [5, 6], [7, 8]), [
    [1, 2, 1, 2, 1, 2],
    [1, 2, 1, 2, 3, 4],
    [1, 2, 3, 4, 5, 6],
    [3, 4, 5, 6, 7, 8],
  ]);
  assert.deepEqual(await seen([4], box([2]), stack(2, 'first', 'zeros'), [1, 2], [3, 4]), [
    [0, 0, 1, 2],
    [1, 2, 3, 4],
  ]);
  const [, second] = await seen([2, 3, 4], box([3, 4, 1]), stack(2, 'last', 'zeros'), range(12), range(12, 12));
  assert.deepEqual(second, range(24));
});

test('bytes are reordered as floats are', async () => {
  const frames = [range(27), range(27, 200), range(27, 100)];
  const stack = { depth: 3, axis: 'last', padding: 'zeros' };
  for (const [shape, settings] of [
    [[3, 3, 3], { transpose: [2, 0, 1] }],
    [[3, 3, 9], { stack }],
    [[9, 3, 3], { stack, transpose: [2, 0, 1] }],
  ]) {
    assert.deepEqual(
      await seen(shape, pixels([3, 3, 3]), { ...settings, divide: 1 }, ...frames),
      await seen(shape, box([3, 3, 3]), settings, ...frames),
    );
  }
});

test('statistics as long as a frame apply before stacking, and longer ones after', async () => {
  const stack = { depth: 2, axis: 'last', padding: 'zeros' };
  assert.deepEqual(await seen([4], box([2]), { stack, normalize: { mean: [1, 2], std: 1 } }, [5, 5]), [[0, 0, 4, 3]]);
  assert.deepEqual(await seen([4], box([2]), { stack, normalize: { mean: [1, 2, 3, 4], std: 1 } }, [5, 5]), [
    [-1, -2, 2, 1],
  ]);
});

test('a stack that the sidecar does not describe is refused, with a sidecar that works for each kind', async () => {
  const sidecars = sidecarsIn(await refusal(seeing([4], box([2]))));
  const rows = await Promise.all(sidecars.map(({ observation }) => seen([4], box([2]), observation, [1, 2])));
  assert.deepEqual(rows.flat(), [
    [0, 0, 1, 2],
    [1, 2, 1, 2],
  ]);
});

test("an image's layout is read from the shapes, or from the sidecar where they are alike", async () => {
  const channelsFirst = [0, 2, 4, 6, 8, 10, 12, 14, 16, 1, 3, 5, 7, 9, 11, 13, 15, 17];
  assert.deepEqual(await seen([2, 3, 3], box([3, 3, 2]), undefined, range(18)), [channelsFirst]);
  assert.deepEqual(await seen([3, 3, 2], box([2, 3, 3]), undefined, channelsFirst), [range(18)]);
  assert.deepEqual(await seen([2, 2], box([2, 2]), { transpose: [1, 0] }, range(4)), [[0, 2, 1, 3]]);
  assert.match(await refusal(seeing([2, 3], box([3, 2]))), /float32\[batch, 2, 3\], does not fit .* box\[3, 2\]/);
});

test("an image's scale is never guessed, and never applied twice", async () => {
  const sidecars = sidecarsIn(await refusal(seeing([1, 2], pixels([1, 2]))));
  const rows = await Promise.all(
    sidecars.map(({ observation }) => seen([1, 2], pixels([1, 2]), observation, [0, 255])),
  );
  assert.deepEqual(rows.flat(), [
    [0, 1],
    [0, 255],
  ]);

  const scaling = {
    ...identity([1, 2]),
    nodes: [node('Div', ['obs', 'top'], 'output')],
    initializers: [tensor('top', [], [255])],
  };
  const { step } = await playerOf(await modelOf(scaling), pixels([1, 2]), box([2]));
  assert.deepEqual(await step([0, 255]), [[0, 1]]);
  assert.match(await refusal(modelOf(scaling, { sidecar: sidecars[0] })), /already divides it by 255/);
});

test('discrete observations are one-hot when the input is that long', async () => {
  assert.deepEqual(await seen([3], discrete(3, -1), undefined, [-1], [1]), [
    [1, 0, 0],
    [0, 0, 1],
  ]);
  assert.deepEqual(await seen([], discrete(3), undefined, [2]), [[2]]);
  assert.deepEqual(await seen([5], { type: 'multiDiscrete', nvec: [2, 3] }, undefined, [1, 0]), [[0, 1, 1, 0, 0]]);
  const mixed = { type: 'tuple', spaces: [discrete(2), box([1]), { type: 'multiBinary', n: 2 }] };
  assert.deepEqual(await seen([5], mixed, undefined, [1, 7, 0, 1]), [[0, 1, 7, 0, 1]]);
  const { step, failures } = await seeing([3], discrete(3));
  await step([3]);
  assert.match(failures.get(0), /holds 3, which is outside its space/);
});

test("a Dict's fields are joined in Python's sorted order, unless the sidecar gives one", async () => {
  const space = dict({ b: box([1]), 10: box([1]), 2: box([1]) });
  const joined = async (settings) => {
    const { agent, step } = await seeing([3], space, settings);
    return (await step(agent.observation.map(({ field }) => ({ b: 11, 10: 10, 2: 2 })[field.name])))[0];
  };
  assert.deepEqual(await joined(), [10, 2, 11]);
  assert.deepEqual(await joined({ fields: ['b', 10, 2] }), [11, 10, 2]);
  assert.match(await refusal(joined({ fields: ['c'] })), /its fields are 10, 2, b/);
});

test('several inputs find their fields by name or by size, and are refused where neither tells', async () => {
  const act = async (sizes, space, sidecar) => {
    const { step } = await playerOf(await modelOf(joining(sizes), { sidecar }), space, box([4]));
    return (await step([1, 2, 3, 4]))[0];
  };
  const alike = dict({ goal: box([2]), position: box([2]) });
  assert.deepEqual(await act({ obs_position: 2, obs_goal: 2 }, alike), [3, 4, 1, 2]);
  assert.deepEqual(await act({ x: 3, y: 1 }, dict({ a: box([1]), b: box([3]) })), [2, 3, 4, 1]);
  const sidecars = sidecarsIn(await refusal(act({ x: 2, y: 2 }, alike)));
  assert.deepEqual(await Promise.all(sidecars.map((sidecar) => act({ x: 2, y: 2 }, alike, sidecar))), [
    [1, 2, 3, 4],
    [3, 4, 1, 2],
  ]);
});

test('an input that is no observation can be held constant', async () => {
  const play = async (sidecar) =>
    playerOf(await modelOf(joining({ obs: 2, seq_lens: 1 }), { sidecar }), box([2]), box([3]));
  assert.deepEqual(sidecarsIn(await refusal(play())), [{ inputs: { seq_lens: { constant: 0 } } }]);
  assert.deepEqual(await (await play({ inputs: { seq_lens: { constant: 1 } } })).step([5, 6]), [[5, 6, 1]]);
});

test('no observation loses digits on its way into an integer input', async () => {
  const model = await modelOf(identity([1], 'output', { dtype: 'int64' }));
  const whole = box([1], { dtype: 'int64' });
  assert.match(await refusal(playerOf(model, box([1]), whole)), /takes whole numbers/);
  const { step, failures } = await playerOf(model, whole, whole, { slots: 2 });
  assert.deepEqual((await step([-70_000], [2 ** 40]))[0], [-70_000]);
  assert.deepEqual([...failures.keys()], [1]);
});

test('recurrent state crosses neither episodes nor rows', async () => {
  const { step, actor } = await playerOf(await modelOf(counting()), box([1]), box([1]), { slots: 2 });
  const actions = [[], []];
  for (let at = 0; at < 6; at++) {
    [3, 5].forEach((length, slot) => at % length === 0 && actor.begin(slot, at));
    (await step([0], [0])).forEach(([action], slot) => actions[slot].push(action));
  }
  assert.deepEqual(actions, [
    [1, 2, 3, 1, 2, 3],
    [1, 2, 3, 4, 5, 1],
  ]);
  assert.deepEqual(await step(null, [0]), [null, [2]]);
  actor.forget(1);
  assert.deepEqual(await step([0], [0]), [[4], [1]]);
});

test('state that nothing pairs is refused, with the sidecar that pairs it', async () => {
  const play = async (sidecar) => playerOf(await modelOf(counting('x', 'y'), { sidecar }), box([1]), box([1]));
  const sidecar = { inputs: { x: { state: 'y' } } };
  assert.deepEqual(sidecarsIn(await refusal(play()))[1], sidecar);
  const { step } = await play(sidecar);
  assert.deepEqual([await step([0]), await step([0])].flat(2), [1, 2]);
});

test('a field called state is not taken for recurrent state', async () => {
  const space = dict({ obs: box([1]), state: box([1]) });
  const play = async (output, sidecar) =>
    playerOf(await modelOf(counting('state', output), { sidecar }), space, box([1]));
  assert.deepEqual(await (await play('12')).step([0, 40]), [[41]]);
  const players = await Promise.all(
    sidecarsIn(await refusal(play('next_state'))).map((sidecar) => play('next_state', sidecar)),
  );
  assert.deepEqual((await Promise.all(players.map(({ step }) => step([0, 40])))).flat(2), [41, 1]);
});
