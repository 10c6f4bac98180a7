import assert from 'node:assert/strict';
import { chmodSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { causeOfSlowdown } from '../../dist/analysis/explain/evidence.js';
import { findLimit } from '../../dist/analysis/explain/limit.js';
import { Witness } from '../../dist/inference/witness.js';
import { Machine } from '../../dist/telemetry/machine.js';
import { Meter } from '../../dist/telemetry/meter.js';
import { folder, until } from '../support/cli.js';

function point(stage, ms, signals) {
  const ratios = Object.fromEntries(Object.entries(signals).map(([name, value]) => [name, [value * ms, ms]]));
  return { steps: 1, groupSteps: 1, wallMs: { [stage]: ms }, levels: { [stage]: [Math.log(ms), 1] }, signals: ratios };
}

const causeOf = (stage, before, after) =>
  causeOfSlowdown({ stage, factor: 3, before: point(stage, 1, before), after: point(stage, 3, after) }).kind;

test('a cause needs a signal that moved enough, in the process that ran the stage', () => {
  for (const [stage, signal, before, after, expected] of [
    ['inference.forward', 'batchRows', 100, 280, 'larger-batch'],
    ['inference.forward', 'batchRows', 100, 130, 'unknown'],
    ['inference.forward', 'inference.delayShare', 0.05, 0.65, 'cpu-contention'],
    ['inference.forward', 'inference.delayShare', 0.05, 0.2, 'unknown'],
    ['inference.forward', 'worker.delayShare', 0.05, 0.65, 'unknown'],
    ['inference.forward', 'inference.throttledShare', 0, 0.9, 'unknown'],
    ['inference.forward', 'inference.cpuMhz', 3600, 1200, 'cpu-throttling'],
    ['simulator.step', 'worker.delayShare', 0, 0.7, 'unknown'],
    ['inference.queue', 'inference.loadingShare', 0, 0.9, 'policy-load'],
    ['inference.request', 'inference.mainDelayShare', 0.1, 0.7, 'cpu-contention'],
    ['inference.queue', 'batchRows', 100, 100, 'queueing'],
    ['env.step', 'worker.cpuMhz', 3600, 1200, 'unknown'],
    ['env.step', 'worker.gcShare', 0.01, 0.6, 'garbage-collection'],
    ['env.step', 'worker.memoryBytes', 2e8, 9e8, 'memory-growth'],
    ['env.step', 'inference.memoryBytes', 2e8, 9e8, 'unknown'],
    ['env.step', 'host.delayShare', 0, 0.7, 'cpu-contention'],
    ['observation.pack', 'convertsLayout', 1, 1, 'layout-conversion'],
  ]) {
    assert.equal(causeOf(stage, { [signal]: before }, { [signal]: after }), expected, `${signal} at ${after}`);
  }
});

test('waiting for a core is not the cause where a step mostly sleeps, and the waits are short beside it', () => {
  const sleeping = (ms, delayMs) => {
    const { levels, ...rest } = point('env.step', ms, {});
    const signals = { 'worker.delayShare': [delayMs, delayMs + 1] };
    return { ...rest, signals, levels: { ...levels, 'env.step.capture': levels['env.step'] } };
  };
  const causeAfter = (after) => causeOfSlowdown({ stage: 'env.step', factor: 2, before: sleeping(20, 0), after }).kind;
  assert.equal(causeAfter(sleeping(40, 3)), 'environment-part');
  assert.equal(causeAfter(sleeping(40, 19)), 'cpu-contention');
});

test('a quota or a power limit is the cause only where the waits or the clock account for it', () => {
  const quota = (delay, throttled) => ({ 'inference.delayShare': delay, 'inference.throttledShare': throttled });
  assert.equal(causeOf('inference.forward', quota(0, 0), quota(0.65, 0.9)), 'cpu-throttling');
  assert.equal(causeOf('inference.forward', quota(0, 0), quota(0.05, 0.9)), 'unknown');
  const card = (mhz, limited) => ({ 'inference.gpuMhz': mhz, 'inference.gpuPowerLimited': limited });
  assert.equal(causeOf('inference.forward', card(1980, 0), card(800, 1)), 'gpu-throttling');
  assert.equal(causeOf('inference.forward', card(1980, 0), card(1950, 1)), 'unknown');
});

test('packing that limits a run is called a layout conversion only where it is one', () => {
  const adviceOf = (signals) =>
    findLimit({ manifest: { settings: {} }, total: point('observation.pack', 5, signals), durations: {} }).advice;
  assert.match(adviceOf({ convertsLayout: 1 })[0], /layout conversion/);
  assert.doesNotMatch(adviceOf({}).join(), /layout/);
});

test('a request that limits a run calls for more rows only while passes are small', () => {
  const adviceOf = (batchRows) =>
    findLimit({ manifest: { settings: {} }, total: point('inference.request', 5, { batchRows }), durations: {} })
      .advice;
  assert.match(adviceOf(6)[0], /raise --num-envs/);
  assert.match(adviceOf(3000)[0], /3,000 rows already.*use more cores/);
});

for (const [version, groups, stat] of [
  [1, '4:memory:/x\n2:cpu,cpuacct:/pod/box\n0::/\n', 'sys/fs/cgroup/cpu/pod/cpu.stat'],
  [2, '0::/pod/box\n', 'sys/fs/cgroup/pod/box/cpu.stat'],
]) {
  test(`a quota is read from version ${version} of control groups`, () => {
    const root = folder({ 'proc/self/cgroup': groups, [stat]: 'nr_periods 100\nnr_throttled 7\n' });
    const machine = new Machine(root);
    assert.equal(machine.read(0).throttledShare, 0);
    writeFileSync(join(root, stat), 'nr_periods 110\nnr_throttled 15\n');
    assert.equal(machine.read(1000).throttledShare, 0.8);
  });
}

test("a GPU's replayed readings travel with its passes, and put their slowing down to heat", async (t) => {
  const bin = folder({
    'nvidia-smi': '#!/bin/sh\nwhile cat "$(dirname "$0")/line"; do sleep 0.05; done\n',
    line: '1980, 61, 0x0000000000000000\n',
  });
  chmodSync(join(bin, 'nvidia-smi'), 0o755);
  process.env.PATH = `${bin}:${process.env.PATH}`;
  const [witness, meter] = [new Witness(), new Meter(Infinity)];
  t.after(() => (witness.close(), meter.close()));
  meter.wake(0);
  const pointAt = async (mhz, forwardMs) => {
    const evidence = await until(() => {
      witness.beforePass();
      const given = witness.afterPass('cuda', 0);
      return given?.machine.gpuMhz === mhz && given;
    }, `a reading of ${mhz} MHz`);
    meter.seeBatch({ id: 'server-1', rows: 8, evidence }, performance.now());
    meter.stages.forward.see(forwardMs, 8);
    meter.worked(meter.stages.forward, performance.now());
    meter.stepped('policy', 0, 0, 8);
    return meter.takePoints()[0];
  };
  const before = await pointAt(1980, 1);
  writeFileSync(join(bin, 'line'), '900, 88, 0x0000000000000020\n');
  assert.deepEqual(causeOfSlowdown({ stage: 'inference.forward', factor: 2, before, after: await pointAt(900, 2) }), {
    kind: 'gpu-throttling',
    evidence: 'the GPU was held down by heat, 900 MHz against 1,980, 88 °C against 61',
  });
});
