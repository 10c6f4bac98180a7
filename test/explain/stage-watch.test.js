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
