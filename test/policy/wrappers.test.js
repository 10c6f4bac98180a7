/** A file that names Gymnasium wrappers runs only where each one's work is done exactly once. */
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parse } from 'yaml';
import { bindPolicy } from '../../dist/policy/bind.js';
import { identity } from './graphs.js';
import { box, discrete, modelOf, refusal } from './serve.js';

const STATED = { needs: ['TransformObservation'], includes: ['NormalizeObservation', 'TransformObservation'] };

async function bind(wrappers, stated = STATED) {
  const { description } = await modelOf(identity([2]), { sidecar: { wrappers: stated } });
  const agent = { name: 'agent', observationSpace: box([2]), actionSpace: discrete(2), wrappers };
  return bindPolicy(description, agent, 'greedy').outputs.length;
}

test('an environment with the needed wrappers fits, as does a simulator, whose wrappers cannot be seen', async () => {
  for (const wrappers of [['TransformObservation'], ['Noise', 'TransformObservation'], 'unknown'])
    assert.equal(await bind(wrappers), 1);
});

test('a wrapper that is missing or doubled is refused, with a sidecar that accepts it', async () => {
  for (const [wrappers, problem] of [
    [undefined, /lacks TransformObservation/],
    [['NormalizeObservation', 'TransformObservation'], /work of NormalizeObservation, and/],
    [['TransformObservation', 'TransformObservation'], /work of TransformObservation, and/],
  ]) {
    const message = await refusal(bind(wrappers));
    assert.match(message, problem);
    assert.equal(await bind(wrappers, { ...STATED, ...parse(message.split('`')[1]).wrappers }), 1);
  }
});
