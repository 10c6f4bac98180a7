/**
 * How often `explain` finds a fault of random stage, kind, size and onset. Run it on a quiet machine.
 *
 *   node bench/explain-planted.js [SEED]
 */
import { randomInt } from 'node:crypto';
import { join } from 'node:path';
import { explain } from '../dist/index.js';
import { ELEMENT_TYPES, graph, integers, mlp, node, randomTensor, value, writeModel } from '../test/support/onnx.js';
import { ROOT, scratch, stepwell, target } from './measure.js';

const RUNS = 20;
const STAGES = ['env.step', 'env.reset', 'inference.forward'];
/** About how long a run lasts, and how long its step and its faulty stage take before the fault. */
const MS = { run: 2000, step: 0.8, stage: 0.3 };

let state = Number(process.argv[2] ?? randomInt(2 ** 31));
console.log(`Seed ${state}`);
const random = () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;

/** A network that repeats a layer as often as its first observation says. */
function repeater() {
  const [first, last] = [
    mlp({ sizes: [4, 512], batch: 1, output: 'wide' }),
    mlp({ sizes: [512, 2], batch: 1, input: 'done' }),
  ];
  const body = graph({
    inputs: [value('round', [], 'int64'), value('going', [], 'bool'), value('before', [1, 512])],
    outputs: [value('still', [], 'bool'), value('after', [1, 512])],
    nodes: [
      node('Identity', ['going'], 'still'),
      node('MatMul', ['before', 'layer'], 'sum'),
      node('Tanh', ['sum'], 'after'),
    ],
  });
  return {
    inputs: first.inputs,
    outputs: last.outputs,
    initializers: [...first.initializers, ...last.initializers, integers('zero', [0]), integers('none', [])].concat(
      randomTensor('layer', [512, 512], 1, 0.1),
    ),
    nodes: [
      ...first.nodes,
      node('Gather', ['obs', 'zero'], 'asked', { axis: 1 }),
      node('Cast', ['asked'], 'whole', { to: ELEMENT_TYPES.int64 }),
      node('Reshape', ['whole', 'none'], 'rounds'),
      node('Loop', ['rounds', '', 'wide'], 'done', { body }),
      ...last.nodes,
    ],
  };
}

const policy = writeModel(join(scratch, 'repeater.onnx'), repeater());
let found = 0;
for (let run = 0; run < RUNS; run++) {
  const stage = STAGES[Math.floor(random() * STAGES.length)];
  const kind = random() < 0.5 ? 'jump' : 'drift';
  const factor = 2 * 20 ** random();
  const share = 0.1 + random() * (kind === 'jump' ? 0.7 : 0.4);
  const addedMs = MS.stage * (factor - 1) * (1 - share) * (kind === 'jump' ? 1 : 0.5);
  const calls = Math.round(MS.run / (MS.step + addedMs));
  const fault = { stage, kind, factor, onset: Math.round(share * calls), calls };
  const { dir } = await stepwell([
    ...['--env', join(ROOT, 'bench/explain-planted-env.js'), '--policy', policy, '--num-envs', 1],
    ...['--episodes', stage === 'env.reset' ? calls : 1],
    ...Object.entries(fault).flatMap(([name, given]) => ['--env-arg', `${name}=${given}`]),
  ]);
  const { changes } = await explain(dir);
  const hit = changes.some((change) => change.stage === stage && change.kind === kind);
  if (hit) found++;
  console.log(
    `${hit ? 'found ' : 'MISSED'} ${stage} ${kind} of ${factor.toFixed(1)} from call ${fault.onset} of ${calls}`,
  );
  for (const { text } of changes) console.log(`         ${text}`);
}
target(`the stage and kind found in at least 19 of ${RUNS} runs (${found})`, found >= 19);
