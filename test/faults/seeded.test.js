import assert from 'node:assert/strict';
import { test } from 'node:test';
import { CUTS, freeze, kill, randomFrom, wipeRedis } from './faults.js';
import { Rig } from './rig.js';
import { Trial } from './trial.js';

const SEED = Number(process.env.FAULT_SEED ?? 1);

test(`episodes equal an undisturbed run's after every kind of fault, in the order of seed ${SEED}`, async (t) => {
  const random = randomFrom(SEED);
  const faults = [
    ...['inference', 'scheduler', 'redis'].flatMap((role) => [kill(role), freeze(role, 1000)]),
    // Long enough for its shards to go to the other worker, so that it wakes up holding second copies.
    freeze('worker', 7500),
    wipeRedis,
    ...CUTS,
  ];
  const shuffled = faults.map((fault) => [random(), fault]).sort(([a], [b]) => a - b);
  const rig = await Rig.start();
  t.after(() => rig.stop());
  const trial = new Trial(rig, { episodes: 4000, report: (title) => t.diagnostic(title) });
  await trial.run([kill('worker'), ...shuffled.map(([, fault]) => fault)], random, 0.5);
  for (const { name, exitCodes } of Object.values(rig.services)) assert.deepEqual(exitCodes, [], `${name} gave up`);
});
