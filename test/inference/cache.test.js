import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { CacheEntry } from '../../dist/inference/cache.js';
import { workbench } from './harness.js';

test('the cache keeps the 16 entries used last, clears stale drafts, and leaves other files alone', async (t) => {
  const { dir } = workbench(t);
  for (const name of ['draft-old', 'notes']) {
    mkdirSync(join(dir, name));
    utimesSync(join(dir, name), 0, 0);
  }
  const entries = Array.from({ length: 18 }, (_, index) => new CacheEntry(dir, [`${index}`]));
  for (const [index, entry] of entries.entries()) {
    await entry.write(async (path) => (writeFileSync(path, 'model'), { index }));
    utimesSync(dirname(entry.modelPath), index, index);
    assert.deepEqual(entries[0].read(), { index: 0 });
  }
  assert.deepEqual(
    entries.flatMap((entry, index) => (entry.read() ? [] : [index])),
    [1, 2],
  );
  assert.deepEqual(
    readdirSync(dir).filter((name) => name.length !== 32),
    ['notes'],
  );
});

test('a write that fails leaves nothing behind', async (t) => {
  const { dir } = workbench(t);
  await assert.rejects(
    new CacheEntry(dir, ['a']).write(async (path) => (writeFileSync(path, 'half'), assert.fail('full'))),
    /full/,
  );
  assert.deepEqual(readdirSync(dir), []);
});
