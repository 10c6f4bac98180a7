import assert from 'node:assert/strict';
import { appendFileSync, existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { assertRefused, CARTPOLE_POLICY, folder, jsonLines, runJob, start, stepwell, until } from '../support/cli.js';
import { counter } from '../support/modules.js';
import { named, readSpans } from '../support/spans.js';

/** Episodes 20 to 39 do not end while the file `hold` exists. */
const gated = () =>
  folder({
    hold: '',
    'env.mjs': counter({
      async: true,
      length: '1 + seed % 4',
      top: "import { existsSync } from 'node:fs'; import { setTimeout } from 'node:timers/promises';",
      onStep: "await setTimeout(2); while (seed >= 20 && seed < 40 && existsSync('hold')) await setTimeout(20);",
    }),
  });
const JOB = '--env ./env.mjs --policy random --episodes 40 --step-timeout 10m';
const committed = (dir) =>
  (existsSync(join(dir, 'episodes')) ? readdirSync(join(dir, 'episodes')) : []).filter((name) =>
    name.endsWith('.arrow'),
  );

for (const signal of ['SIGINT', 'SIGKILL']) {
  test(`after ${signal} the finished shards stay, and the same command finishes the job`, async () => {
    const cwd = gated();
    const out = join(cwd, 'out');
    const first = start(`run ${JOB} --trace all --out out --json`, { cwd });
    await until(() => committed(out).length > 0, 'a shard');
    first.child.kill(signal);
    const { code, stdout } = await first.done;
    if (signal === 'SIGINT') assert.deepEqual([code, JSON.parse(stdout).status], [1, 'cancelled']);
    const kept = committed(out);
    const partial = await stepwell('episodes out', { cwd });
    assert.match(partial.stderr, /incomplete/);

    rmSync(join(cwd, 'hold'));
    const { episodes, summary } = await runJob(`${JOB} --trace all`, { cwd, out });
    assert.deepEqual(
      episodes.map(({ length }) => length),
      Array.from({ length: 40 }, (_, seed) => 1 + (seed % 4)),
    );
    assert.ok(kept.every((name) => committed(out).includes(name)));
    assert.ok(jsonLines(partial.stdout).length < 40);
    assert.equal(named(readSpans(out), 'rollout.step').length, summary.steps);
  });
}

test('with no --out, an unfinished run is resumed, unless its environment was edited', async () => {
  const cwd = gated();
  const runs = () => (existsSync(join(cwd, 'runs')) ? readdirSync(join(cwd, 'runs')) : []);
  const interrupt = async (count) => {
    const command = start(`run ${JOB}`, { cwd });
    await until(() => runs().length === count && committed(join(cwd, 'runs', runs().at(-1))).length > 0, 'a shard');
    command.child.kill('SIGINT');
    assert.match((await command.done).stderr, /the same command resumes/);
  };
  await interrupt(1);
  appendFileSync(join(cwd, 'env.mjs'), '\nexport const edited = true;');
  await interrupt(2);
  rmSync(join(cwd, 'hold'));
  assert.equal((await stepwell(`run ${JOB}`, { cwd })).code, 0);
  assert.equal(runs().length, 2);
});

test('a folder refuses a different job untouched, and takes an added policy', async () => {
  const cwd = folder({ 'env.mjs': counter() });
  const { out, lines } = await runJob(JOB, { cwd });
  const again = (flags) => stepwell(['run', ...flags.split(' '), '--out', out], { cwd });
  assertRefused(await again(`${JOB} --seed 1`), /different job: seed was 0 and is now 1/);
  assertRefused(await again(JOB.replace('random', CARTPOLE_POLICY)), /policy random is no longer/);
  writeFileSync(join(cwd, 'env.mjs'), counter({ length: '6' }));
  assertRefused(await again(JOB), /code or version of \.\/env\.mjs has changed/);
  assert.equal((await stepwell(['episodes', out])).stdout, lines);

  writeFileSync(join(cwd, 'env.mjs'), counter());
  const before = committed(out);
  const added = await runJob(`${JOB} --policy ${CARTPOLE_POLICY}`, { cwd, out });
  assert.ok(added.lines.startsWith(lines));
  assert.equal(added.episodes.length, 80);
  assert.deepEqual(
    committed(out).filter((name) => name.startsWith('random')),
    before,
  );
});

test('a folder that is being written refuses a second writer', async () => {
  const cwd = gated();
  const first = start(`run ${JOB} --out out`, { cwd });
  await until(() => committed(join(cwd, 'out')).length > 0, 'a shard');
  assertRefused(await stepwell(`run ${JOB} --out out`, { cwd }), /in use by another Stepwell process/);
  rmSync(join(cwd, 'hold'));
  assert.equal((await first.done).code, 0);
});
