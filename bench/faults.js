/**
 * The long form of the fault test. Prints each fault, and how soon a dead worker's episodes were begun again.
 *
 *   node bench/faults.js [--faults 100] [--seed 1] [--namespaces]
 *
 * With --namespaces, which needs root, each role is on a machine of its own and partitions replace cut connections.
 */
import { parseArgs } from 'node:util';
import { CUTS, PARTITIONS, pick, PROCESS_FAULTS, randomFrom } from '../test/faults/faults.js';
import { Network } from '../test/faults/network.js';
import { Rig } from '../test/faults/rig.js';
import { Trial } from '../test/faults/trial.js';
import { median, target } from './measure.js';

const EPISODES = 20_000;
const OVERLAP = 0.25;

const { values } = parseArgs({
  options: {
    faults: { type: 'string', default: '100' },
    seed: { type: 'string', default: '1' },
    namespaces: { type: 'boolean' },
  },
});
const random = randomFrom(Number(values.seed));
const kinds = [...PROCESS_FAULTS, ...(values.namespaces ? PARTITIONS : CUTS)];
const faults = Array.from({ length: Number(values.faults) }, () => pick(random, kinds));

const rig = await Rig.start({ network: values.namespaces ? new Network() : undefined });
let count = 0;
const report = (title) => console.log(`${++count}\t${(performance.now() / 1000).toFixed(0)} s\t${title}`);
const trial = new Trial(rig, { episodes: EPISODES, report });
await trial.run(faults, random, OVERLAP).finally(() => rig.stop());

console.log(`\n${trial.jobs} jobs of ${EPISODES} episodes equal an undisturbed run after ${count} faults.`);
for (const { name, exitCodes } of Object.values(rig.services)) {
  if (exitCodes.length > 0) console.log(`${name} ended by itself, and was started again, ${exitCodes.length} times.`);
}
const times = trial.resumeSeconds;
if (times.length > 0) {
  console.log(`After ${times.length} deaths of a worker: median ${median(times)} s, most ${Math.max(...times)} s.`);
  target("work resumes within 15 s of a worker's death", Math.max(...times) <= 15);
}
