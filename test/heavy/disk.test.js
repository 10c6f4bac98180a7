/** A real full disk: a small tmpfs, which fills while a job runs, and is then enlarged. */
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync, statfsSync } from 'node:fs';
import { join } from 'node:path';
import { before, test } from 'node:test';
import { assertRoot } from '../faults/network.js';
import { CARTPOLE_POLICY, folder, jsonLines, runJob, start, stepwell } from '../support/cli.js';
import { logged, TOKEN } from '../support/cluster.js';

const EPISODES = 30_000;
const JOB = ['--env', 'CartPole-v1', '--policy', CARTPOLE_POLICY, '--actions', 'sample', '--max-steps', '20'];
JOB.push('--episodes', `${EPISODES}`);
const FULL = /cannot be written to \(.*no space left on device.*\)\. Finished shards are safe/;
/** Room for some of the job's shards. */
const FREE_BYTES = 300_000;

let expected;
before(async () => (expected = (await runJob(JOB)).lines));

function mountDisk(stopUsers = () => undefined) {
  assertRoot('mount a tmpfs');
  const dir = folder();
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=64m', 'tmpfs', dir]);
  const leaveFree = (bytes) => {
    const { blocks, bfree, bsize } = statfsSync(dir);
    execFileSync('mount', ['-o', `remount,size=${(blocks - bfree) * bsize + bytes}`, dir]);
  };
  return { dir, leaveFree, close: () => Promise.resolve(stopUsers()).finally(() => execFileSync('umount', [dir])) };
}

/** The command failed for want of space, and the folder holds a true part of the job. */
async function assertStoppedShort({ code, stderr }, out) {
  assert.equal(code, 1, stderr);
  assert.match(stderr, FULL);
  assert.doesNotMatch(stderr, /^\s+at /m);
  const kept = jsonLines((await stepwell(['episodes', out])).stdout);
  assert.ok(kept.length > 0 && kept.length < EPISODES, `${kept.length} episodes were kept`);
  const all = jsonLines(expected);
  for (const episode of kept) assert.deepEqual(episode, all[episode.episode]);
}

function assertWhole({ lines, out }) {
  assert.ok(lines === expected, 'The episodes differ from those of an undisturbed run.');
  const strays = readdirSync(out, { recursive: true }).filter((path) => /\.(arrow|jsonl?)\./.test(path));
  assert.deepEqual(strays, []);
}

test('run says that the disk is full, and resumes when it is not', async (t) => {
  const disk = mountDisk();
  t.after(disk.close);
  const out = join(disk.dir, 'run');
  const attempt = () => stepwell(['run', ...JOB, '--out', out]);
  disk.leaveFree(FREE_BYTES);
  await assertStoppedShort(await attempt(), out);
  disk.leaveFree(0);
  await assertStoppedShort(await attempt(), out);
  disk.leaveFree(2 ** 26);
  assertWhole(await runJob(JOB, { out }));
});

test("a scheduler's full disk fails the job with the reason, and the same command resumes it", async (t) => {
  const disk = mountDisk(() => (server.child.kill('SIGKILL'), server.done));
  const env = { STEPWELL_TOKEN: TOKEN };
  const server = start(['serve', '--port', '0', '--threads', '1', '--data', disk.dir], { env });
  t.after(disk.close);
  const verb = ['submit', '--scheduler', (await logged(server, 'Scheduler listening')).url];
  const out = join(folder(), 'run');
  const attempt = () => stepwell([...verb, ...JOB, '--out', out], { env });

  disk.leaveFree(0);
  const refused = await attempt();
  assert.notEqual(refused.code, 0);
  assert.match(refused.stderr, /no space left on device/);
  disk.leaveFree(FREE_BYTES);
  await assertStoppedShort(await attempt(), out);
  disk.leaveFree(2 ** 26);
  assertWhole(await runJob(JOB, { verb, env, out }));
});
