import assert from 'node:assert/strict';
import { test } from 'node:test';
import { FlightRecorder } from '../../dist/telemetry/recorder.js';

/** One window of 200 calls of 1 ms on 10 rows in each stage, and of `suspects`. Gives what the thread delivers. */
async function windowWith(suspects, options) {
  const deliveries = [];
  const recorder = new FlightRecorder({
    mode: 'slow',
    thread: 0,
    deliver: async (one) => void deliveries.push(one),
    ...options,
  });
  const { meter } = recorder;
  meter.wake(0);
  for (const key of ['queue', 'forward']) for (let call = 0; call < 200; call++) meter.stages[key].see(1, 10);
  for (const [step, { key = 'forward', loading, ...given }] of suspects.entries()) {
    const record = { step, requests: [{ batch: { id: 'server-1', evidence: { loading } } }] };
    const suspect = { startMs: 0, size: 10, place: 'inference', delayMs: 0, first: false, record, ...given };
    if (meter.stages[key].see(suspect.ms, suspect.size)) meter.stages[key].offer(suspect);
  }
  meter.stepped('policy', 0, 0, 10);
  await recorder.flush();
  recorder.close();
  const [{ steps, timings }] = deliveries;
  return { causes: steps.sort((a, b) => a.step - b.step).map(({ blame }) => blame.cause.kind), timings };
}

test('a slow call gets the cause that accounts for it, and none that covers only a part', async () => {
  const cases = [
    [{ ms: 50, delayMs: 47 }, 'cpu-contention'],
    [{ ms: 50, delayMs: 20 }, 'unknown'],
    [{ ms: 50, size: 600 }, 'larger-batch'],
    [{ ms: 50, size: 40 }, 'unknown'],
    [{ ms: 50, first: true }, 'warm-up'],
    [{ ms: 50, key: 'queue', loading: true }, 'policy-load'],
    [{ ms: 50, key: 'queue' }, 'queueing'],
  ];
  const { causes } = await windowWith(cases.map(([suspect]) => suspect));
  assert.deepEqual(
    causes,
    cases.map(([, cause]) => cause),
  );
});

test('routine stalls are counted but mostly not kept, and crowd out no shorter stall of another kind', async () => {
  const suspects = [{ ms: 6 }, ...Array.from({ length: 60 }, () => ({ ms: 12, delayMs: 11 }))];
  const { causes, timings } = await windowWith(suspects);
  assert.deepEqual(causes, ['unknown', 'cpu-contention']);
  assert.equal(timings.stalls['cpu-contention'][1], 23);
  assert.equal((await windowWith(suspects, { slowMs: 10 })).causes.length, 24);
});
