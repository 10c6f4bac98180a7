/** Each kind of policy at two sizes, beside a plain one on the same environment. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { integers, mlp, node, randomTensor, value, writeModel } from '../test/support/onnx.js';
import { ROOT, scratch, stepwell, target } from './measure.js';

const HIDDEN = 64;
const plain = join(ROOT, 'examples/cartpole.onnx');
const head = (inputs) => mlp({ sizes: [inputs, HIDDEN, 2], input: 'features' });

function lstm() {
  const { outputs, nodes, initializers } = head(HIDDEN);
  const states = (side) => [0, 1].map((index) => value(`state_${side}_${index}`, [1, 'batch', HIDDEN]));
  return writeModel(join(scratch, 'lstm.onnx'), {
    inputs: [value('obs', ['batch', 4]), ...states('in')],
    outputs: [...outputs, ...states('out')],
    initializers: [
      ...[randomTensor('input', [1, 4 * HIDDEN, 4], 1, 0.3), randomTensor('memory', [1, 4 * HIDDEN, HIDDEN], 2, 0.1)],
      ...[integers('first', [0]), ...initializers],
    ],
    nodes: [
      node('Unsqueeze', ['obs', 'first'], 'sequence'),
      {
        ...node('LSTM', ['sequence', 'input', 'memory', '', '', 'state_in_0', 'state_in_1'], '', {
          hidden_size: HIDDEN,
        }),
        output: ['', 'state_out_0', 'state_out_1'],
      },
      node('Squeeze', ['state_out_0', 'first'], 'features'),
      ...nodes,
    ],
  });
}

function twoInputs() {
  const { nodes, ...rest } = head(4);
  return writeModel(join(scratch, 'dict.onnx'), {
    ...rest,
    inputs: ['goal', 'position'].map((name) => value(name, ['batch', 2])),
    nodes: [node('Concat', ['goal', 'position'], 'features', { axis: 1 }), ...nodes],
  });
}

/** A module whose episodes last 100 steps, and that shows `observation`. */
function showing(name, space, observation) {
  const path = join(scratch, `${name}.mjs`);
  const source = `export default () => {
    let steps;
    const observation = ${JSON.stringify(observation)};
    return {
      observationSpace: ${JSON.stringify(space)},
      actionSpace: { type: 'discrete', n: 2 },
      reset: () => ((steps = 0), { observation }),
      step: () => ({ observation, reward: 1, terminated: ++steps === 100 }),
    };
  };`;
  writeFileSync(path, source);
  return path;
}

const box = (size) => ({ type: 'box', shape: [size] });
const parts = { type: 'dict', spaces: { goal: box(2), position: box(2) } };
/** The environment, the policy, the episodes of the smaller job, and flags. */
const JOBS = {
  'CartPole, greedy': ['CartPole-v1', plain, 10_000],
  'CartPole, sampled': ['CartPole-v1', plain, 10_000, '--actions', 'sample'],
  'CartPole, episodes of 3 steps': ['CartPole-v1', plain, 500_000, '--max-steps', 3],
  'CartPole, an LSTM of 64': ['CartPole-v1', lstm(), 20_000],
  'module, a box': [showing('box', box(4), [1, 2, 3, 4]), plain, 15_000],
  'module, a dict of two': [showing('dict', parts, { goal: [1, 2], position: [3, 4] }), twoInputs(), 15_000],
};

const rows = {};
for (const [name, [env, policy, episodes, ...flags]] of Object.entries(JOBS)) {
  const play = (count) => stepwell(['--env', env, '--policy', policy, '--episodes', count, ...flags]);
  const [small, large] = [await play(episodes), await play(10 * episodes)];
  rows[name] = {
    'steps/s, small': Math.round(small.stepsPerSecond),
    'steps/s, ten times': Math.round(large.stepsPerSecond),
    'MB, small': Math.round(small.peakMb),
    'MB, ten times': Math.round(large.peakMb),
  };
}
console.table(rows);
const slower = Object.values(rows).filter((row) => row['steps/s, ten times'] < row['steps/s, small']);
target('at ten times the size, time grows at most tenfold', slower.length === 0);
