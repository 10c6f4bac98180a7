import assert from 'node:assert/strict';
import { test } from 'node:test';
import { sizeOf } from '../../dist/core/tensors.js';
import { logOf, weightOf } from '../../dist/policy/softmax-math.js';
import { graph, integers, mlp, node, tensor, value } from '../support/onnx.js';
import { endingIn, identity, splitInto } from './graphs.js';
import { box, discrete, modelOf, playerOf, refusal, sidecarsIn } from './serve.js';

const MANY = 4000;
const bounded = (low, high, size = 1) => box([size], { low, high });
const dict = (spaces) => ({ type: 'dict', spaces });
const near = (actual, expected, tolerance = 1e-4) =>
  assert.ok(Math.abs(actual - expected) <= tolerance, `${actual} is not within ${tolerance} of ${expected}`);
const meanOf = (values) => values.reduce((sum, each) => sum + each, 0) / values.length;

/** A player whose observation is a box as long as the model's input. */
async function playing(parts, actionSpace, { sidecar, ...options } = {}) {
  const model = await modelOf(parts, { sidecar });
  return playerOf(model, box([sizeOf(model.inputs[0].shape)]), actionSpace, options);
}

async function actionFor(parts, actionSpace, observation, options) {
  return (await (await playing(parts, actionSpace, options)).step(observation))[0];
}

const stepAll = ({ step, agent }, observation) => step(...Array(agent.slots).fill(observation));
const sampling = { mode: 'sample', slots: MANY, record: true };

/** Checks the share of each option, within four standard errors. */
function assertShares(actions, shares) {
  for (const [option, share] of Object.entries(shares)) {
    near(meanOf(actions.map((action) => +(action === +option))), share, 4 * Math.sqrt((share * (1 - share)) / MANY));
  }
}

const argMaxOf = (parts) => endingIn('ArgMax', parts, { axis: 1, keepdims: 0 }, value('pick', ['batch'], 'int64'));
/** Like `identity`, through a layer that shows its width. */
const affine = (size, output = 'output') => ({
  ...identity([size], output),
  nodes: [node('Gemm', ['obs', 'eye'], output)],
  initializers: [
    tensor(
      'eye',
      [size, size],
      Array.from({ length: size * size }, (_, at) => +(at % (size + 1) === 0)),
    ),
  ],
});

test("a Discrete's start is added to the top logit's place", async () => {
  for (const record of [false, true]) {
    const { step } = await playing(identity([3]), discrete(3, -1), { slots: 4, record });
    assert.deepEqual((await step([9, 1, 2], [1, 2, 9], [0, 5, 5], [-Infinity, -1, -2])).flat(), [-1, 1, 0, 0]);
  }
  assert.deepEqual(await actionFor(argMaxOf(identity([3])), discrete(3, -1), [9, 1, 2]), [-1]);
});

test('a greedy action has the same log-probability on the fast path as under a mask that allows everything', async () => {
  for (const options of [2, 5]) {
    const rows = [
      [0, 0],
      [1, 3],
      [900, -900],
      [-Infinity, 2],
      [3e38, 3e38],
    ].map((row) => [...row, -1, 2, 0.5].slice(0, options));
    const [fast, careful] = await Promise.all(
      [undefined, new Uint8Array(rows.length * options).fill(1)].map(async (mask) => {
        const { step, agent, actor } = await playing(identity([options], 'logits'), discrete(options), {
          slots: rows.length,
          record: true,
        });
        agent.mask = mask;
        return { actions: await step(...rows), logProbability: [...actor.decisions.logProbability] };
      }),
    );
    assert.deepEqual(fast, careful);
    near(fast.logProbability[4], Math.log(0.5));
  }
});

test('the fast paths sample, and fail, as the path under a mask does', async () => {
  for (const options of [2, 5]) {
    const rows = Array.from({ length: 600 }, (_, row) =>
      Array.from({ length: options }, (_, at) => (row % 30) * Math.sin(row * (at + 1))),
    );
    [NaN, Infinity].forEach((bad, kind) => rows[0].forEach((_, at) => (rows[kind * options + at][at] = bad)));
    const [fast, careful] = await Promise.all(
      [undefined, new Uint8Array(rows.length * options).fill(1)].map(async (mask) => {
        const settings = { ...sampling, slots: rows.length };
        const { step, agent, actor, failures } = await playing(
          identity([options], 'logits'),
          discrete(options),
          settings,
        );
        agent.mask = mask;
        return { actions: await step(...rows), logProbability: [...actor.decisions.logProbability], failures };
      }),
    );
    assert.deepEqual(fast, careful);
    assert.equal(fast.failures.size, 2 * options);
  }
});

test("the softmax's own exp and log agree with Math's", () => {
  for (let x = 0; x < 30; x += 0.00137) {
    near(weightOf(x) / Math.exp(-x), 1, 1e-15);
    near(logOf(1 + x), Math.log(1 + x), 1e-15);
  }
  assert.deepEqual([weightOf(0), weightOf(Infinity), logOf(1)], [1, 0, 0]);
});

test('a ready action that may or may not include the start is refused', async () => {
  const cast = endingIn('Cast', identity([]), { to: 7 }, value('action', ['batch'], 'int64'));
  const sidecars = sidecarsIn(await refusal(playing(cast, discrete(3, 1))));
  const actions = await Promise.all(sidecars.map((sidecar) => actionFor(cast, discrete(3, 1), [1], { sidecar })));
  assert.deepEqual(actions.flat(), [2, 1]);
  const { step, failures } = await playing(cast, discrete(3), { slots: 2 });
  assert.deepEqual((await step([2], [3]))[0], [2]);
  assert.deepEqual(
    [...failures],
    [[1, "The policy's output action holds 3, which is not one of the action's 3 options."]],
  );
});

test('logits, probabilities, and the scores behind an ArgMax are all sampled by their probabilities', async () => {
  const logits = [0.1, 0.2, 0.7].map(Math.log);
  const softmax = endingIn('Softmax', affine(3), {}, value('soft', ['batch', 3]));
  const picked = {
    ...softmax,
    outputs: [value('pick', ['batch', 1], 'int64')],
    nodes: [...softmax.nodes, node('ArgMax', ['soft'], 'pick', { axis: 1 })],
  };
  const renormalised = {
    ...softmax,
    outputs: [value('shares', ['batch', 3])],
    nodes: [...softmax.nodes, node('Mul', ['soft', 'half'], 'less'), node('Div', ['less', 'half'], 'shares')],
    initializers: [...softmax.initializers, tensor('half', [], [0.5])],
  };
  for (const parts of [identity([3]), softmax, picked, renormalised]) {
    const player = await playing(parts, discrete(3), sampling);
    const actions = (await stepAll(player, logits)).flat();
    assertShares(actions, { 0: 0.1, 1: 0.2, 2: 0.7 });
    actions.forEach((action, slot) => near(player.actor.decisions.logProbability[slot], logits[action]));
  }
});

test('Q-values and ready actions are not passed off as samples', async () => {
  assert.deepEqual(await actionFor(identity([2], 'q_values'), discrete(2), [1, 2]), [1]);
  for (const parts of [identity([2], 'q_values'), argMaxOf(identity([2]))]) {
    assert.match(await refusal(playing(parts, discrete(2), sampling)), /no probabilities to sample from/);
  }
  const [sidecar] = sidecarsIn(await refusal(playing(argMaxOf(affine(2)), discrete(2), sampling)));
  const player = await playing(argMaxOf(affine(2)), discrete(2), { ...sampling, sidecar });
  assertShares((await stepAll(player, [0, 0])).flat(), { 0: 0.5 });
  assert.match(await refusal(playing(identity([1]), box([1]), sampling)), /no standard deviation/);
});

test('a graph that draws its own action is not passed off as greedy', async () => {
  const nodes = [node('RandomNormalLike', ['obs'], 'noise'), node('Add', ['obs', 'noise'], 'output')];
  assert.match(await refusal(playing({ ...identity([1]), nodes }, box([1]))), /cannot act greedily/);
  const actions = (await stepAll(await playing({ ...identity([1]), nodes }, box([1]), sampling), [0])).flat();
  near(meanOf(actions.map((action) => action ** 2)), 1, 0.2);
});

test("noise depends on the episode's seed and the agent alone", async () => {
  const play = async (slots, slot, seed, agentIndex) => {
    const { actor, step } = await playing(identity([50]), discrete(50), { mode: 'sample', slots, agentIndex });
    const all = Array(slots).fill(Array(50).fill(0));
    await step(...all);
    actor.begin(slot, seed);
    const actions = [];
    for (let at = 0; at < 8; at++) actions.push((await step(...all))[slot][0]);
    return actions;
  };
  const actions = await play(1, 0, 7, 0);
  assert.deepEqual(await play(5, 3, 7, 0), actions);
  for (const [seed, agent] of [
    [8, 0],
    [7, 1],
    [6, 1],
  ])
    assert.notDeepEqual(await play(1, 0, seed, agent), actions);
});

test('a mask beside the observation, or in it, rules out even the top logit', async () => {
  const logits = [1e9, 0, 0, 0];
  const mask = [0, 1, 0, 1];
  const masked = dict({ action_mask: box([4], { dtype: 'int8' }), observation: box([4]) });
  const applying = { sidecar: { masks: 'apply' } };
  const beside = await playing(identity([4]), discrete(4), { ...sampling, ...applying });
  assert.deepEqual(new Set((await stepAll(beside, logits)).flat()), new Set([0]));
  beside.agent.mask = new Uint8Array(MANY * 4).map((_, at) => mask[at % 4]);
  const inside = await playerOf(await modelOf(identity([4])), masked, discrete(4), sampling);
  for (const [player, observation] of [
    [beside, logits],
    [inside, [...mask, ...logits]],
  ]) {
    assertShares((await stepAll(player, observation)).flat(), { 0: 0, 1: 0.5, 2: 0, 3: 0.5 });
    player.actor.decisions.logProbability.forEach((logProbability) => near(logProbability, -0.6931));
  }
  for (const parts of [identity([4]), argMaxOf(affine(4))]) {
    const { step, failures, agent } = await playerOf(await modelOf(parts, applying), masked, discrete(4), { slots: 2 });
    assert.deepEqual((await step([...mask, ...logits], [0, 0, 0, 0, ...logits]))[0], [1]);
    assert.deepEqual([...failures], [[1, 'The action mask allows no action.']]);
    agent.mask = Uint8Array.of(1, 0, 1, 1, 1, 1, 1, 1);
    assert.deepEqual(await step([...mask, ...logits]), [[3]]);
  }
  assert.match(await refusal(playerOf(await modelOf(identity([4])), masked, discrete(5))), /action_mask has 4 entries/);
});

test('a model that takes the mask is given it, and a ready action that breaks the mask fails', async () => {
  const taking = {
    ...identity([2]),
    inputs: [value('obs', ['batch', 2]), value('action_masks', ['batch', 2])],
    nodes: [node('Sub', ['obs', 'action_masks'], 'output')],
  };
  const given = await playing(taking, discrete(2), { record: true, sidecar: { outputs: { output: 'logits' } } });
  given.agent.mask = Uint8Array.of(0, 1);
  assert.deepEqual([given.binding.feeds[1].kind, await given.step([5, 0])], ['mask', [[1]]]);
  const { agent, step, failures } = await playing(argMaxOf(identity([2])), discrete(2), {
    sidecar: { masks: 'apply' },
  });
  agent.mask = Uint8Array.of(0, 1);
  await step([5, 0]);
  assert.match(failures.get(0), /holds 0, which the action mask forbids/);
});

test('NaN or an overflow in an output fails its own slot, and no other', async () => {
  for (const [parts, space, options] of [
    [identity([2]), discrete(2)],
    [identity([2]), discrete(2), { mode: 'sample' }],
    [argMaxOf(affine(2)), discrete(2)],
    [identity([2]), bounded(-1, 1, 2)],
    [identity([2]), { type: 'multiBinary', n: 2 }],
  ]) {
    const { step, failures } = await playing(parts, space, { slots: 5, ...options });
    const actions = await step([0, 99], [NaN, 1], [1, NaN], [Infinity, 0], [0, 99]);
    assert.deepEqual([...failures.keys()], [1, 2, 3]);
    assert.match(failures.get(2), /^The policy's output \S+ holds NaN\.$/);
    assert.deepEqual([actions[0].at(-1), actions[4].at(-1)], [1, 1]);
  }
});

test('MultiDiscrete and MultiBinary take their scores side by side', async () => {
  const choices = { type: 'multiDiscrete', nvec: [2, 3], start: [10, -1] };
  assert.deepEqual(await actionFor(identity([5]), choices, [0, 1, 5, 0, 0]), [11, -1]);
  const bits = { type: 'multiBinary', n: 2 };
  assert.deepEqual(await actionFor(identity([2]), bits, [0.3, -0.3]), [1, 0]);
  assert.deepEqual(await actionFor(endingIn('Sigmoid', identity([2])), bits, [0.3, -0.3]), [1, 0]);
  assert.deepEqual(await actionFor(identity([4]), bits, [1, 2, 2, 1]), [1, 0]);
  const player = await playing(identity([2]), bits, sampling);
  const actions = await stepAll(player, [Math.log(3), 0]);
  assertShares(
    actions.map(([a, b]) => a * 2 + b),
    { 0: 0.125, 1: 0.125, 2: 0.375, 3: 0.375 },
  );
  near(player.actor.decisions.logProbability[0], Math.log(actions[0][0] ? 0.375 : 0.125));
});

test('a continuous action is clipped to its bounds, and rounded for a box of integers', async () => {
  assert.deepEqual(await actionFor(identity([3]), box([3], { low: [-2, 0, 0], high: 2 }), [-5, 1.5, 5]), [-2, 1.5, 2]);
  assert.deepEqual(await actionFor(identity([3]), box([3], { dtype: 'uint8' }), [-5, 1.6, 300]), [0, 2, 255]);
});

test('a squashed action is rescaled, once the sidecar says so', async () => {
  const squashed = endingIn('Tanh', identity([1]));
  const act = async (parts, sidecar, space = bounded(300, 500)) =>
    (await actionFor(parts, space, [Math.atanh(0.5)], { sidecar }))[0];
  const [rescale, clip] = sidecarsIn(await refusal(act(squashed)));
  near(await act(squashed, rescale), 450);
  assert.equal(await act(squashed, clip), 300);
  near(await act(squashed, undefined, bounded(-1, 1)), 0.5);
  near(await act(identity([1]), { action: { scaling: 'tanh' } }), 450);
  assert.match(await refusal(act(squashed, { action: { scaling: 'tanh' } })), /already ends in Tanh/);
  assert.match(await refusal(act(squashed, rescale, box([1]))), /no bounds/);
});

test('the environment gets the clipped sample, and the record has the sample itself', async () => {
  const options = { mode: 'sample', record: true, sidecar: { action: { logStd: 0 } } };
  const { actor, step } = await playing(identity([1]), bounded(-1, 1), options);
  // Finds a seed whose first sample is 1.7, to three places.
  const probe = await playing(identity([1]), box([1]), { ...options, slots: 40_000 });
  const seed = (await stepAll(probe, [0])).findIndex(([sample]) => Math.abs(sample - 1.7) < 3e-4);
  actor.begin(0, seed);
  assert.deepEqual(await step([0]), [[1]]);
  near(actor.decisions.sampled[0].data[0], 1.7, 3e-4);
  near(actor.decisions.logProbability[0], -2.3639, 6e-4);
});

test("a Gaussian's spread comes from an output of either kind, from beside its mean, or from the sidecar", async () => {
  for (const [parts, observation, sidecar] of [
    [splitInto({ mean: 1, log_std: 1 }), [5, Math.log(2)]],
    [splitInto({ mu: 1, sigma: 1 }), [5, 2]],
    [identity([2]), [5, Math.log(2)]],
    [identity([1]), [5], { action: { logStd: [Math.log(2)] } }],
  ]) {
    assert.deepEqual(await actionFor(parts, box([1]), observation, { sidecar }), [5]);
    const actions = (await stepAll(await playing(parts, box([1]), { ...sampling, sidecar }), observation)).flat();
    near(meanOf(actions), 5, 0.13);
    near(Math.sqrt(meanOf(actions.map((action) => (action - 5) ** 2))), 2, 0.09);
  }
});

test('a Gaussian whose spread follows the observation may be squashed, so its scaling is asked for', async () => {
  const sidecars = sidecarsIn(await refusal(playing(identity([2]), bounded(0, 4))));
  const actions = await Promise.all(
    sidecars.map((sidecar) => actionFor(identity([2]), bounded(0, 4), [0.5, 0], { sidecar })),
  );
  assert.deepEqual(actions.flat(), [3, Math.fround(2 + 2 * Math.tanh(0.5)), 0.5]);
  const { actor, step } = await playing(identity([2]), bounded(0, 4), {
    mode: 'sample',
    record: true,
    sidecar: sidecars[1],
  });
  const [[action]] = await step([0, 0]);
  const unit = actor.decisions.sampled[0].data[0];
  near(action, 2 + 2 * unit);
  near(actor.decisions.logProbability[0], -(Math.atanh(unit) ** 2) / 2 - 0.91894 - Math.log(1 - unit ** 2));
});

test('a Dict of actions is read from one output, from one for each field, or as the sidecar says', async () => {
  const space = dict({ steer: bounded(-1, 1, 2), gear: discrete(3, 1) });
  assert.deepEqual(await actionFor(identity([5]), space, [0, 0, 1, 0.5, -3]), [3, 0.5, -1]);
  assert.deepEqual(await actionFor(splitInto({ a: 2, b: 3 }), space, [0.5, -3, 0, 0, 1]), [3, 0.5, -1]);
  const alike = dict({ x: discrete(2), y: discrete(2) });
  assert.deepEqual(await actionFor(splitInto({ y_logits: 2, x_logits: 2 }), alike, [0, 1, 1, 0]), [0, 1]);
  const sidecars = sidecarsIn(await refusal(playing(splitInto({ a: 2, b: 2 }), alike)));
  const actions = await Promise.all(
    sidecars.map((sidecar) => actionFor(splitInto({ a: 2, b: 2 }), alike, [0, 1, 1, 0], { sidecar })),
  );
  assert.deepEqual(actions, [
    [1, 0],
    [0, 1],
  ]);
});

test('only the outputs that are needed are asked for, and the value when recording', async () => {
  const parts = splitInto({ value: 1, mean: 1, log_std: 1 });
  assert.deepEqual((await playing(parts, box([1]))).binding.outputs, ['mean']);
  const { binding, actor, step } = await playing(parts, box([1]), { record: true });
  await step([20, 3, 0]);
  assert.deepEqual([binding.outputs, actor.decisions.value[0]], [['mean', 'log_std', 'value'], 20]);
});

test("unnamed outputs of one size are refused, unless the graph shows them to be Stable-Baselines3's", async () => {
  const parts = splitInto({ 11: 1, 12: 1 });
  const sidecars = sidecarsIn(await refusal(playing(parts, box([1]))));
  assert.deepEqual(
    (await Promise.all(sidecars.map((sidecar) => actionFor(parts, box([1]), [3, 4], { sidecar })))).flat(),
    [3, 4],
  );
  parts.outputs.push(value('13', ['batch']));
  parts.nodes.push(node('Mul', ['11', '11'], 'squared'), node('ReduceSum', ['squared', 'last'], '13', { keepdims: 0 }));
  parts.initializers.push(integers('last', [1]));
  assert.deepEqual(await actionFor(parts, box([1]), [3, 4]), [3]);
});

test('a policy for another environment is refused', async () => {
  const parts = mlp({ sizes: [4, 8, 2] });
  assert.match(
    await refusal(playing(parts, discrete(3))),
    /discrete\(3\): logits is float32\[batch, 2\]\. Was the policy trained/,
  );
  assert.match(await refusal(playing(argMaxOf(parts), discrete(3))), /pick is picked from 2 options/);
  assert.match(
    await refusal(playing(parts, discrete(3), { sidecar: { outputs: { logits: 'logits' } } })),
    /its 2 values do not fit/,
  );
  assert.match(
    await refusal(playerOf(await modelOf(parts), box([6]), discrete(2))),
    /float32\[batch, 4\], does not fit .* box\[6\]/,
  );
});

test('a fixed first axis is a batch, unless the sidecar makes it part of the observation', async () => {
  const parts = { ...identity([2]), inputs: [value('obs', [3, 2])], outputs: [value('output', [3, 2])] };
  assert.deepEqual(await (await playing(parts, discrete(2), { slots: 2 })).step([1, 0], [0, 1]), [[0], [1]]);
  const entities = async (sidecar) =>
    playerOf(await modelOf(parts, { sidecar }), box([3, 2]), { type: 'multiDiscrete', nvec: [2, 2, 2] });
  const sidecar = sidecarsIn(await refusal(entities())).at(-1);
  assert.deepEqual(await (await entities(sidecar)).step([0, 1, 1, 0, 0, 1]), [[1, 0, 1]]);
});

/** One row of `size` values goes through `nodes`, from `obs` to `y`. */
const through = (size, nodes, shape = [1, size]) => ({
  inputs: [value('obs', [1, size])],
  outputs: [value('y', shape)],
  nodes,
  initializers: [
    tensor('first', [], [0], 'int64'),
    integers('last', [-1]),
    tensor('low', [], [-1]),
    tensor('high', [], [1]),
    tensor('yes', [], [1], 'bool'),
  ],
});

/** The ways in which exports pass `x` on unchanged, as `x[0]` and `x.squeeze(0)` do. */
function passingOn(size, step) {
  const branch = (name) => graph({ outputs: [value(name, [1, size])], nodes: [node('Identity', ['x'], name)] });
  return [
    through(size, [step, node('Gather', ['x', 'first'], 'y')], [size]),
    through(size, [step, node('If', ['yes'], 'y', { then_branch: branch('a'), else_branch: branch('b') })]),
  ];
}

test('probabilities are known for what they are, however they were computed or passed on', async () => {
  for (const parts of [
    ...passingOn(2, node('Softmax', ['obs'], 'x')),
    through(2, [node('LogSoftmax', ['obs'], 'x'), node('Exp', ['x'], 'y')]),
    through(2, [
      node('ReduceLogSumExp', ['obs'], 's', { axes: [-1] }),
      node('Sub', ['obs', 's'], 'x'),
      node('Exp', ['x'], 'y'),
    ]),
    through(2, [node('Exp', ['obs'], 'x'), node('ReduceSum', ['x', 'last'], 's'), node('Div', ['x', 's'], 'y')]),
  ]) {
    const { step, actor } = await playing(parts, discrete(2), { record: true });
    await step([0, Math.log(9)]);
    near(actor.decisions.logProbability[0], Math.log(0.9));
  }
});

test('an action that the graph holds within ±1, or within 0 and 1, is never just clipped to other bounds', async () => {
  for (const [parts, observation] of [
    ...passingOn(1, node('Tanh', ['obs'], 'x')).map((parts) => [parts, Math.atanh(0.5)]),
    [through(1, [node('Clip', ['obs', 'low', 'high'], 'y')]), 0.5],
    [through(1, [node('Sigmoid', ['obs'], 'y')]), Math.log(3)],
  ]) {
    const [sidecar] = sidecarsIn(await refusal(playing(parts, bounded(300, 500))));
    const [[action]] = await (await playing(parts, bounded(300, 500), { sidecar })).step([observation]);
    near(action, 450);
  }
});

test('a Dict that Python declares out of order is not flattened by a guess', async () => {
  const space = { ...dict({ a: box([1]), b: box([1]) }), order: ['b', 'a'] };
  for (const spaces of [
    [space, box([2])],
    [box([2]), space],
  ]) {
    const act = async (sidecar) => (await playerOf(await modelOf(identity([2]), { sidecar }), ...spaces)).step([1, 2]);
    assert.deepEqual(await Promise.all(sidecarsIn(await refusal(act())).map(act)), [[[2, 1]], [[1, 2]]]);
  }
});

test('random draws each kind of space as Gymnasium does', async () => {
  const spaces = [
    discrete(3, -1),
    { type: 'multiBinary', n: 1 },
    box([4], { low: [2, 2, -Infinity, -Infinity], high: [4, Infinity, 2, Infinity] }),
    box([1], { dtype: 'int8', low: -1, high: 1 }),
  ];
  const player = await playerOf(undefined, box([1]), { type: 'tuple', spaces }, sampling);
  const actions = await stepAll(player, [0]);
  const [choice, bit, between, above, below, free, whole] = actions[0].map((_, at) => actions.map((row) => row[at]));
  for (const thirds of [choice, whole]) assertShares(thirds, { '-1': 1 / 3, 0: 1 / 3, 1: 1 / 3 });
  const tails = above[0] - below[0] + free[0] ** 2 / 2 + 0.91894;
  near(player.actor.decisions.logProbability[0], -Math.log(3 * 2 * 2 * 3) - tails);
  assertShares(bit, { 0: 0.5, 1: 0.5 });
  [between, above, below, free].forEach((values, at) => near(meanOf(values), [3, 3, 1, 0][at], 0.07));
  assert.ok(Math.min(...between, ...above) >= 2 && Math.max(...between) <= 4 && Math.max(...below) <= 2);
  near(meanOf(free.map((each) => each ** 2)), 1, 0.1);
});

test('random keeps to the mask', async () => {
  const player = await playerOf(undefined, dict({ action_mask: box([4]) }), discrete(4), sampling);
  assertShares((await stepAll(player, [0, 1, 0, 1])).flat(), { 0: 0, 1: 0.5, 2: 0, 3: 0.5 });
  near(player.actor.decisions.logProbability[0], -0.6931);
  await player.step([0, 0, 1, 0], [0, 0, 0, 0]);
  assert.deepEqual([...player.failures], [[1, 'The action mask allows no action.']]);
});
