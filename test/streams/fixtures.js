/** Environments and policies whose right data can be written down. */
import { join } from 'node:path';
import { folder } from '../support/cli.js';
import { counter } from '../support/modules.js';
import { node, tensor, value, writeModel } from '../support/onnx.js';

const boxed = (options) => counter(options).replace("{ type: 'discrete', n: 2 }", "{ type: 'box', shape: [1] }");
const TURNS = `export default () => {
  let move;
  const view = () => ({ [move % 2 ? 'o' : 'x']: [move, 0, 0, 0] });
  return {
    possibleAgents: ['x', 'o'],
    observationSpace: { type: 'box', shape: [4] },
    actionSpace: { type: 'box', shape: [1] },
    reset: () => ((move = 0), { observations: view() }),
    step: () => ++move < 5 ? { observations: view(), rewards: {}, terminations: {} }
      : { observations: { x: [5, 0, 0, 0], o: [5, 0, 0, 0] }, rewards: { x: 1, o: -1 }, terminations: { x: true, o: true } },
  };
};`;
/** Each player's reward is the other's action. */
const DUEL = `export default () => {
  const observations = { x: [0, 0, 0, 0], o: [0, 0, 0, 0] };
  return {
    possibleAgents: ['x', 'o'],
    observationSpace: { type: 'box', shape: [4] },
    actionSpace: { type: 'box', shape: [1] },
    reset: () => ({ observations }),
    step: ({ x, o }) => ({ observations, rewards: { x: o[0], o: x[0] }, terminations: { x: true, o: true } }),
  };
};`;
export const envs = folder({
  'three.mjs': boxed({ length: '3' }),
  'slow.mjs': boxed({ length: '1e9', async: true, onStep: 'await new Promise((go) => setTimeout(go, 2));' }),
  'closing.mjs': boxed({ top: "import { writeFileSync } from 'node:fs';" }).replace(
    'reset(given)',
    "close: () => args.mark && writeFileSync(args.mark, ''), reset(given)",
  ),
  'flaky.mjs': boxed({ length: '4', onStep: "if (seed === 0 && step === 2) throw new Error('slipped');" }),
  'doomed.mjs': boxed({ onStep: "if (step === 1) throw new Error('fell');" }),
  'broken.mjs': boxed({ onReset: "throw new Error('no level');" }),
  'levels.mjs': boxed({ length: '2', onReset: 'args.level = (args.level ?? 0) + 1;' }).replace(
    'reward: 1',
    'reward: args.level',
  ),
  'turns.mjs': TURNS,
  'duel.mjs': DUEL,
});

/** A policy whose action is its one weight, plus a recurrent count of its steps if it `counts`. */
export function constant(k, { counts = false, name = 'p.onnx', external } = {}) {
  const parts = {
    inputs: [value('obs', ['batch', 4]), ...(counts ? [value('h', ['batch', 1])] : [])],
    outputs: [value('action', ['batch', 1]), ...(counts ? [value('h_out', ['batch', 1])] : [])],
    nodes: [node('Gemm', ['obs', 'w', 'k'], 'action'), ...(counts ? [node('Add', ['h', 'one'], 'h_out')] : [])],
    initializers: [
      tensor('w', [4, 1], [0, 0, 0, 0]),
      tensor('k', [1], [k]),
      ...(counts ? [tensor('one', [1], [1])] : []),
    ],
  };
  return writeModel(join(folder(), name), parts, {
    external,
    sidecar: counts && { inputs: { h: { state: 'h_out' } } },
  });
}
