import assert from 'node:assert/strict';
import { test } from 'node:test';
import { folderOf, groupOf, open } from './group.js';

test('an argument that is read only in a reset is not taken for a slip of another', async (t) => {
  const root = folderOf(t, {
    'env.ts': `export default (args) => {
      const rows = args.rows ?? 3;
      return {
        observationSpace: { type: 'box', shape: [1] },
        actionSpace: { type: 'discrete', n: 2 },
        reset: () => ({ observation: [rows * (args.cols ?? 3)] }),
        step() {},
      };
    };`,
  });
  const group = groupOf(await open('./env.ts', { root, args: { cols: 5 } }));
  await group.reset([0]);
  assert.equal(group.observation()[0], 15);
  await assert.rejects(open('./env.ts', { root, args: { row: 5 } }), /"row"\. Did you mean rows\?/);
});
