import assert from 'node:assert/strict';
import { test } from 'node:test';
import { StageWatch } from '../../dist/telemetry/stage-watch.js';

test('asking before describing finds the same slow calls, and describes few', () => {
  const calls = Array.from({ length: 2000 }, (_, at) => ({ ms: 50 + ((at * 7919) % 2003) / 100, delayMs: 45 }));
  const [asked, unasked] = [true, false].map((asks) => {
    const watch = new StageWatch('env.step', 10);
    let described = 0;
    for (const call of calls) {
      if (!watch.see(call.ms, 1) || (asks && !watch.wants(call.ms, call.delayMs))) continue;
      described++;
      watch.offer(call);
    }
    return { described, slow: watch.drain().slow };
  });
  assert.deepEqual(asked.slow, unasked.slow);
  assert.equal(asked.slow.length, 24);
  assert.ok(asked.described < unasked.described / 5, `${asked.described} were described`);
});

test("a group's calls count the same together as one at a time", () => {
  const [startMs, endMs] = [Float64Array.of(1, 2, 3, 4, 5), Float64Array.of(1, 99, 3.25, 4.5, 9)];
  const slots = Int32Array.of(0, 2, 3, 4);
  const [together, apart] = [0, 1].map(() => new StageWatch('env.step', Infinity));
  assert.equal(together.seeEach({ slots, count: 3 }, startMs, endMs), false);
  assert.equal(together.seeEach({ slots, count: 4 }, startMs, endMs), true);
  for (const ms of [0, 0.25, 0.5, 0, 0.25, 0.5, 4]) apart.see(ms, 1);
  assert.deepEqual(together.histogram.takeLevel(), apart.histogram.takeLevel());
  assert.deepEqual(together.drain(), apart.drain());
});
