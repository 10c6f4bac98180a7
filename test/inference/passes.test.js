import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Passes } from '../../dist/inference/passes.js';
import { joinRows } from '../../dist/inference/rows.js';

/** The sizes of the passes that `count` rows take, through a session that gives its input back. */
function sizesOf(count, { device = 'cpu', batching = 'free', passRows = 256 } = {}) {
  const sizes = [];
  const session = { device, inputTypes: new Map([['x', 'float32']]), run: (rows) => (sizes.push(rows.count), rows) };
  const data = new Float32Array(count).map((_, row) => row);
  const rows = { count, tensors: [{ name: 'x', dtype: 'float32', shape: [count], data }] };
  assert.deepEqual(joinRows(new Passes(session, batching, passRows).run([rows], ['x'])), rows);
  return sizes;
}

test('rows past a full pass are shared out evenly on the CPU', () => {
  assert.deepEqual(sizesOf(256), [256]);
  assert.deepEqual(sizesOf(280), [144, 136]);
  assert.deepEqual(sizesOf(511), [256, 255]);
  assert.deepEqual(sizesOf(520, { batching: 'padded' }), [176, 176, 176]);
});

test("a GPU's passes, and those of a trial, keep their size", () => {
  assert.deepEqual(sizesOf(280, { device: 'cuda:0' }), [256, 24]);
  assert.deepEqual(sizesOf(47, { passRows: 21 }), [21, 21, 5]);
});
