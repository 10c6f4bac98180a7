import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inspect } from 'node:util';
import { parseSpace } from '../../dist/envs/space-schema.js';

const box = (more) => ({ type: 'box', shape: [2], dtype: 'float32', ...more });
const two = { type: 'discrete', n: 2 };
const loop = { type: 'tuple', spaces: [] };
loop.spaces.push(loop);
const title = (space) => inspect(space, { breakLength: Infinity, compact: true });

for (const [given, expected] of [
  [{ type: 'Box', shape: [2] }, box()],
  [box({ low: '-inf', high: [Infinity, 'inf'] }), box()],
  [box({ low: [0, '-inf'], high: new Float32Array([1, 1]) }), box({ low: [0, -Infinity], high: 1 })],
  [box({ high: 0.1 }), box({ high: Math.fround(0.1) })],
  [{ type: 'box', low: [[0, 1], Int8Array.of(2, 3)] }, box({ shape: [2, 2], low: [0, 1, 2, 3] })],
  [box({ dtype: 'int64', high: BigInt64Array.of(1n, 2n) }), box({ dtype: 'int64', high: [1, 2] })],
  [{ ...two, start: 0 }, two],
  [
    { type: 'multi_discrete', nvec: [2, 3], start: -1 },
    { type: 'multiDiscrete', nvec: [2, 3], start: [-1, -1] },
  ],
  [
    { type: 'MultiDiscrete', nvec: [[2], [3]] },
    { type: 'multiDiscrete', nvec: [2, 3], shape: [2, 1] },
  ],
  [
    { type: 'multi-binary', n: [2, 2] },
    { type: 'multiBinary', n: [2, 2] },
  ],
  [
    { type: 'Dict', spaces: { a: { type: 'Tuple', spaces: [two] } } },
    { type: 'dict', spaces: { a: { type: 'tuple', spaces: [two] } } },
  ],
]) {
  test(`reads ${title(given)}`, () => {
    assert.deepEqual(parseSpace(given, 'It'), expected);
    assert.deepEqual(parseSpace(expected, 'It'), expected);
  });
}

for (const [given, message] of [
  [undefined, /must be a space, such as .* but is undefined/],
  [{ type: 'discreet', n: 2 }, /Did you mean discrete\?/],
  [{ type: 'discrete', n: 0 }, /n: /],
  [{ type: 'discrete', n: 9, start: 2 ** 31 - 2 }, /the limit is 2147483647/],
  [{ type: 'box' }, /no shape/],
  [box({ hihg: 1 }), /Did you mean high\?/],
  [box({ dtype: 'flaot32' }), /Did you mean float32\?/],
  [box({ low: [0, null] }), /JSON turns an infinity into null/],
  [box({ low: NaN }), /must have numbers in low/],
  [box({ low: [0, 0, 0] }), /shape \[2\], but its low has \[3\]/],
  [box({ low: [[0], [0, 0]] }), /differ in length/],
  [box({ low: [0, 2], high: 1 }), /index 1, where low is 2 and high is 1/],
  [box({ shape: [1e6, 1e6] }), /the limit is 16777216/],
  [{ type: 'multiBinary', n: [1e6, 1e6] }, /the limit is 16777216/],
  [{ type: 'multiDiscrete', nvec: [2, 1.5] }, /nvec.1: expected a whole number/],
  [{ type: 'dict', spaces: {} }, /is empty/],
  [{ type: 'dict', spaces: { arm: { type: 'discrete' } } }, /It, at arm, is not valid:\n {2}n: is missing/],
  [{ type: 'dict', spaces: { 'a.b': two, a: { type: 'dict', spaces: { b: two } } } }, /the same name/],
  [loop, /nested more than 16 deep/],
]) {
  test(`refuses ${title(given)}`, () => assert.throws(() => parseSpace(given, 'It'), { name: 'InputError', message }));
}
