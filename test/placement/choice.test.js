import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { Worker } from 'node:worker_threads';
import { Cursor } from '../../dist/core/cursor.js';
import { cheaperPlacement } from '../../dist/workers/placement.js';
import { Watchdog } from '../../dist/workers/watchdog.js';
import { until } from '../support/cli.js';

/** A pass whose time is mostly the reading of its weights. */
const pass = { oneRowMs: 2, rowMs: 0.1 };
const fast = { env: { stepMs: 0.01, cpuShare: 1, hosted: false, agents: 1 } };
const wide = { plan: { groups: 2, slotsPerGroup: 256, groupStepMs: 2 } };

test('full groups on every core keep their passes', () => {
  assert.equal(cheaperPlacement({ pass, ...fast, ...wide, threads: 8, cores: 8 }), 'local');
});

test('a server takes the passes when it has cores that no thread uses', () => {
  assert.equal(cheaperPlacement({ pass, ...fast, ...wide, threads: 1, cores: 8 }), 'shared');
});

test('a server takes many requests of one row, unless there is nothing to batch them with', () => {
  const env = { stepMs: 20, cpuShare: 0.01, hosted: true, agents: 1 };
  const placement = (groups) =>
    cheaperPlacement({ pass, env, plan: { groups, slotsPerGroup: 1, groupStepMs: 4 }, threads: 1, cores: 1 });
  assert.deepEqual([placement(64), placement(1)], ['shared', 'local']);
});

function watched(runtimeMs) {
  const cursor = new Cursor();
  const watchdog = new Watchdog(cursor, runtimeMs);
  watchdog.watch(0, { start: 100, reset: 100, step: 100 });
  const overdueWithin = (ticks) => Array.from({ length: ticks }, () => watchdog.tick()).find(Boolean);
  cursor.enter('step', 0, 0, 0);
  return { cursor, overdueWithin };
}

test('a long pass is not taken for a step that hangs, but one that never ends is caught', () => {
  const { cursor, overdueWithin } = watched(10_000);
  cursor.leave();
  cursor.enterRuntime();
  assert.equal(overdueWithin(90), undefined);
  assert.equal(overdueWithin(20).position.inRuntime, true);
});

test('a thread whose step returns just too late never gets into ONNX Runtime, and can be ended', async () => {
  const { cursor, overdueWithin } = watched();
  assert.equal(overdueWithin(5).position.inRuntime, false);
  const reached = new Int32Array(new SharedArrayBuffer(4));
  const script = `const { buffer, reached, url } = require('node:worker_threads').workerData;
    import(url).then(({ Cursor }) => { reached[0] = 1; new Cursor(buffer).enterRuntime(); reached[0] = 2; });`;
  const url = import.meta.resolve('../../dist/core/cursor.js');
  const thread = new Worker(script, { eval: true, workerData: { buffer: cursor.buffer, reached, url } });
  // Waking it shows that it was asleep at the gate.
  await until(() => reached[0] > 0 && Atomics.notify(new Int32Array(cursor.buffer), 6) === 1, 'the thread to wait');
  await Promise.all([thread.terminate(), once(thread, 'exit')]);
  assert.equal(reached[0], 1);
});
