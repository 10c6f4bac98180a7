/** Runs of any length on a simulated clock, through the real meter, the scheduler's merging and the reader. */
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { findChanges } from '../../dist/analysis/explain/changes.js';
import { timingsSchema } from '../../dist/api/telemetry.js';
import { JobTimings } from '../../dist/telemetry/job-timings.js';
import { Meter } from '../../dist/telemetry/meter.js';
import { emptyTotals } from '../../dist/telemetry/points.js';
import { epochMs } from '../../dist/telemetry/span-tree.js';
import { assertNear } from './support.js';

function randomFrom(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

/** `plan(step)` gives a step's `env` and `forward` milliseconds, `size` and `policy`. Noise and stalls are added. */
function simulate(steps, plan, { seed = 0, threads = 1, stepping = 'env' } = {}) {
  const random = randomFrom(seed);
  const timings = new JobTimings();
  timings.begin([]);
  const meter = new Meter(Infinity);
  meter.runQueue.close();
  let nowMs = performance.now();
  let reportedMs = nowMs;
  let wander = 1;
  meter.wake(nowMs);
  for (let step = 0; step < steps; step++) {
    const { env = 0.1, forward = 0.1, size = 16, policy = 'a' } = plan(step);
    if (random() < 0.01) wander = 0.9 + 0.2 * random();
    for (const [stage, ms] of [
      [meter.stages[stepping], env],
      [meter.stages.forward, forward],
    ]) {
      const warmUp = 1 + 5 * Math.exp(-step / 15);
      const tookMs = ms * warmUp * wander * (0.8 + 0.4 * random()) + (random() < 0.01 ? 8 * random() : 0);
      stage.see(tookMs, size);
      meter.worked(stage, (nowMs += tookMs));
    }
    meter.stepped(policy, 0, step, size);
    if (nowMs - reportedMs < 1000 && step < steps - 1) continue;
    reportedMs = nowMs;
    const points = meter.takePoints();
    for (let thread = 0; thread < threads; thread++) {
      timings.add({
        worker: `w${thread >> 4}`,
        sentMs: epochMs(),
        slow: [],
        timings: { ...emptyTotals(), thread, points },
      });
    }
  }
  meter.close();
  const text = timings.serialise();
  const { series } = timingsSchema.parse(JSON.parse(text));
  return { changes: findChanges(series), bytes: text.length, series };
}

const brief = ({ changes }) => changes.map(({ stage, kind }) => `${stage} ${kind}`);

test('a 40-fold jump at step 95 is placed within 5 steps, however long the run, in a file that does not grow', () => {
  const sizes = [200, 20_000, 500_000].map((steps) => {
    const run = simulate(steps, (step) => ({ forward: step < 95 ? 0.1 : 4 }));
    assert.deepEqual(brief(run), ['inference.forward jump']);
    assertNear(run.changes[0].onset.step, 95, 5);
    assertNear(run.changes[0].factor, 35, 12);
    return run.bytes;
  });
  assert.ok(sizes[2] < 1.2 * sizes[1], `${sizes}`);
});

test('the file does not grow with the number of threads either, and counts all their steps', () => {
  const [few, many] = [10, 200].map((threads) => simulate(6000, () => ({ env: 1 }), { threads }));
  assert.ok(many.bytes < 1.2 * few.bytes, `${few.bytes} and ${many.bytes}`);
  const counted = many.series.flatMap(({ points }) => points).reduce((sum, { steps }) => sum + steps, 0);
  assert.equal(counted, 200 * 6000 * 16);
});

test('a doubling over a run is a drift, and a slow spell is a jump with an end', () => {
  const drifting = simulate(20_000, (step) => ({ env: 0.1 * (1 + step / 20_000) }));
  assert.deepEqual(brief(drifting), ['env.step drift']);
  assertNear(drifting.changes[0].factor, 2, 0.3);
  const spell = simulate(20_000, (step) => ({ env: step >= 8000 && step < 12_000 ? 0.4 : 0.1 }));
  assert.deepEqual(brief(spell), ['env.step jump']);
  assertNear(spell.changes[0].untilSeconds - spell.changes[0].onset.seconds, 2.3, 0.4);
});

test("an environment's jump is found while policies share a thread", () => {
  const run = simulate(6000, (step) => ({ policy: step < 1000 ? 'a' : '', env: step < 3000 ? 0.2 : 0.8 }));
  assert.deepEqual(brief(run), ['env.step jump']);
});

test('stalls that begin in mid-run are a jump of the mean', () => {
  const run = simulate(2300, (step) => ({ env: step >= 1500 && step % 20 === 0 ? 150 : 1.5 }));
  assert.deepEqual([brief(run), run.changes[0].measure], [['env.step jump'], 'mean']);
  assertNear(run.changes[0].onset.step, 1500, 300);
});

test("a simulator's jump is found too", () => {
  const run = simulate(400, (step) => ({ env: step < 95 ? 0.2 : 8 }), { stepping: 'simulator' });
  assert.deepEqual(brief(run), ['simulator.step jump']);
});

test('warm-up, growing groups, another policy, the tail, a lull and a burst are no changes', () => {
  const sized = (size) => ({ size, env: 0.02 + size / 500, forward: 0.05 + size / 300 });
  const plans = {
    growth: (step) => sized(Math.min(512, 2 ** Math.floor(step / 300))),
    tail: (step) => sized(Math.max(1, Math.min(512, Math.round((6000 - step) / 6)))),
    policy: (step) => (step < 3000 ? {} : { policy: 'b', forward: 2, env: 1 }),
    lull: (step) => ({ env: step > 2500 && step < 3700 ? 0.1 : 0.5 }),
    burst: (step) => ({ env: step > 3000 && step < 3100 ? 1 : 0.3 }),
  };
  for (const [name, plan] of Object.entries(plans)) assert.deepEqual(brief(simulate(6000, plan)), [], name);
});

test('none of 20 undisturbed runs has a change, and each of 20 random faults is found', () => {
  for (let seed = 0; seed < 20; seed++) {
    assert.deepEqual(brief(simulate(8000, () => ({}), { seed })), [], `seed ${seed}`);
    const random = randomFrom(100 + seed);
    const [key, stage] = random() < 0.5 ? ['env', 'env.step'] : ['forward', 'inference.forward'];
    const [kind, factor, onset] = [random() < 0.5 ? 'jump' : 'drift', 2 * 20 ** random(), 1200 + 3600 * random()];
    const done = (step) => (kind === 'jump' ? Number(step >= onset) : Math.max(0, (step - onset) / (8000 - onset)));
    const run = simulate(8000, (step) => ({ [key]: 0.1 * (1 + (factor - 1) * done(step)) }), { seed });
    assert.deepEqual(brief(run), [`${stage} ${kind}`], `seed ${seed}: ${factor} times from step ${onset}`);
  }
});
