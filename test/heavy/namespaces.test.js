import { test } from 'node:test';
import { kill, partition, randomFrom, wipeRedis } from '../faults/faults.js';
import { Network } from '../faults/network.js';
import { Rig } from '../faults/rig.js';
import { Trial } from '../faults/trial.js';

/** Longer than a worker, a lease or an inference server may be silent. */
const OUTAGE_MS = 7500;

test("across machines, episodes equal an undisturbed run's after partitions and deaths", async (t) => {
  const network = new Network();
  const rig = await Rig.start({ network });
  t.after(() => rig.stop().finally(() => network.close()));
  const faults = [
    partition(['worker', 'scheduler'], OUTAGE_MS),
    wipeRedis,
    partition(['inference'], OUTAGE_MS),
    kill('scheduler'),
  ];
  await new Trial(rig, { episodes: 3000, report: (title) => t.diagnostic(title) }).run(faults, randomFrom(1), 0);
});
