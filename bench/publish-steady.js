/** 1,000 publishes of a 10 MB model while environments step: nothing may have grown since the 100th. Linux only. */
import { mkdirSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { openStream } from '../dist/index.js';
import { mlp, writeModel } from '../test/support/onnx.js';
import { median, scratch, target } from './measure.js';

const [EARLY, LATE] = [100, Number(process.argv[2] ?? 1000)];
/** Memory rises and falls between collections, so each reading is a median over this many publishes. */
const WINDOW = 50;
const STEPS = 2;

// All that the server writes is then in one folder.
const disk = join(scratch, 'server');
mkdirSync(disk);
process.env.TMPDIR = process.env.STEPWELL_HOME = disk;

/** Resident megabytes of a process and each of its descendants, by its title or script. Shells are left out. */
function memoryOf(pid) {
  const read = (path) => readFileSync(`/proc/${pid}/${path}`, 'utf8');
  const [title, script] = read('cmdline').split('\0');
  const name = /stepwell-\w+$/.exec(title.trim())?.[0] ?? (script?.endsWith('.js') && basename(script));
  const children = read(`task/${pid}/children`).split(' ').filter(Boolean);
  const megabytes = (Number(/VmRSS:\s+(\d+)/.exec(read('status'))[1]) * 1024) / 1e6;
  return Object.assign(name ? { [`${name} MB`]: megabytes } : {}, ...children.map(memoryOf));
}

function bytesIn(path) {
  try {
    const stats = statSync(path);
    return stats.isDirectory()
      ? readdirSync(path).reduce((sum, name) => sum + bytesIn(join(path, name)), 0)
      : stats.size;
  } catch {
    // An old version has just been removed.
    return 0;
  }
}

const policy = writeModel(join(scratch, 'policy.onnx'), mlp({ sizes: [4, 1580, 1580, 2] }));
const stream = await openStream({ env: 'CartPole-v1', policy, envs: 8, steps: STEPS, maxLag: 0 });
const weights = Object.fromEntries(
  stream.parameters.map(({ name, shape }) => [name, new Float32Array(shape.reduce((a, b) => a * b)).fill(1e-3)]),
);
const readings = { [EARLY]: [], [LATE]: [] };
try {
  for (let count = 1; count <= LATE; count++) {
    for (const values of Object.values(weights)) values[0] = Math.random();
    const startMs = performance.now();
    // One fragment is collected during the publish. The next has the machine to itself, and is timed.
    await Promise.all([stream.next(), stream.publish(weights)]);
    const publishedMs = performance.now();
    await stream.next();
    const times = { 'step ms': (performance.now() - publishedMs) / STEPS, 'publish ms': publishedMs - startMs };
    const mark = [EARLY, LATE].find((end) => count <= end && count > end - WINDOW);
    if (mark) readings[mark].push({ ...memoryOf(process.pid), 'disk MB': bytesIn(disk) / 1e6, ...times });
  }
} finally {
  await stream.close();
}

const rows = {};
for (const name of Object.keys(readings[LATE][0])) {
  // The version before the last may or may not have gone yet, so disk is taken at its peak.
  const pick = name === 'disk MB' ? (values) => Math.max(...values) : median;
  const [early, late] = [EARLY, LATE].map((mark) => pick(readings[mark].map((reading) => reading[name])));
  rows[name] = { [`at ${EARLY}`]: Number(early.toFixed(2)), [`at ${LATE}`]: Number(late.toFixed(2)) };
  target(`${name} grew by under 10%`, late <= 1.1 * early);
}
console.table(rows);
