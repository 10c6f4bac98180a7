import assert from 'node:assert/strict';
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { replay, run } from '../../dist/index.js';
import { assertRefused, folder, jsonLines, stepwell } from '../support/cli.js';
import { counter } from '../support/modules.js';
import { mlp, writeModel } from '../support/onnx.js';
import { rockPaperScissors } from './games.js';

/** Plays a job from `cwd` into its folder `run`, and gives the function that replays from it. */
async function played(cwd, job) {
  const quiet = { envs: cwd, onWarning: () => undefined };
  await run(job, { ...quiet, out: join(cwd, 'run'), threads: 1 });
  return (options) => replay(join(cwd, 'run'), { ...quiet, ...options });
}

/** A GIF's size, and the first colour of each frame's palette. */
function readGif(path) {
  const bytes = readFileSync(path);
  assert.equal(bytes.toString('latin1', 0, 6), 'GIF89a');
  const colours = [];
  let at = 13;
  const readPalette = (flags) => {
    if (!(flags & 0x80)) return;
    colours.push([...bytes.subarray(at, at + 3)]);
    at += 3 * 2 ** ((flags & 7) + 1);
  };
  readPalette(bytes[10]);
  while (bytes[at] !== 0x3b) {
    const isImage = bytes[at] === 0x2c;
    at += isImage ? 10 : 2;
    if (isImage) {
      readPalette(bytes[at - 1]);
      at++;
    }
    while (bytes[at++] > 0) at += bytes[at - 1];
    assert.ok(at < bytes.length);
  }
  return { size: [bytes.readUInt16LE(6), bytes.readUInt16LE(8)], colours };
}

const drawing = (source, render) =>
  source.replace('    reset(given)', `    render: () => ${render},\n    reset(given)`);

test('an episode is played again under its own number, with a trace of every step and a GIF', async () => {
  const env = drawing(
    counter({ length: '3 + (seed % 4)' }),
    '({ width: 2, height: 1, data: [step * 40, 0, 8, step * 40, 0, 8] })',
  );
  const cwd = folder({ 'env.mjs': env });
  await played(cwd, { env: './env.mjs', policy: 'random', seeds: [8, 4, 12, 7, 5] });
  const { code, stdout, stderr } = await stepwell('replay run --episode 3', { cwd });
  assert.equal(code, 0, stderr);
  assert.match(stdout, /^Episode 3 of random, with seed 7, matched the run\.\nIt returned 6 in 6 steps/);

  const dir = join(cwd, 'run/replays/random-episode-3');
  const steps = readdirSync(join(dir, 'traces'))
    .flatMap((name) => jsonLines(readFileSync(join(dir, 'traces', name), 'utf8')))
    .flatMap(({ resourceSpans }) => resourceSpans.flatMap(({ scopeSpans }) => scopeSpans.flatMap(({ spans }) => spans)))
    .filter(({ name }) => name === 'rollout.step')
    .map(({ attributes }) =>
      ['episode', 'seed', 'step']
        .map((name) => attributes.find(({ key }) => key === `stepwell.${name}`).value.intValue)
        .join(),
    );
  assert.deepEqual(
    steps.sort(),
    [0, 1, 2, 3, 4, 5].map((step) => `3,7,${step}`),
  );
  assert.deepEqual(readGif(join(dir, 'episode.gif')), {
    size: [2, 1],
    colours: [0, 1, 2, 3, 4, 5, 6].map((step) => [step * 40, 0, 8]),
  });

  assertRefused(await stepwell('replay run --episode 5', { cwd }), /has episodes 0 to 4/);
  assertRefused(await stepwell('replay run --worst --out run', { cwd }), /needs a new folder/);
});

test('the worst is a failure and the slowest holds the slowest step; a changed environment is named', async () => {
  const onStep = 'if (seed === 2 && step === 3) throw new Error("no"); if (seed === 4 && step === 1) block(700);';
  const cwd = folder({ 'env.mjs': drawing(counter({ onStep }), '[1, 2]') });
  const again = await played(cwd, { env: './env.mjs', policy: 'random', episodes: 6, slowMs: 500, numEnvs: 1 });
  const worst = await again({ episode: 'worst' });
  assert.deepEqual([worst.matched, worst.replayed.episode, worst.replayed.step, worst.gif], [true, 2, 3, null]);
  assert.match(worst.notes[0], /^No GIF: render failed: expected { width, height, data }/);

  writeFileSync(join(cwd, 'env.mjs'), counter({ length: '2' }));
  const { code, stdout } = await stepwell('replay run --slowest --no-gif', { cwd });
  assert.equal(code, 1);
  assert.match(stdout, /^Episode 4 .* DID NOT MATCH the run\.\n {2}return was 5, and is 2\n/);
  assert.match(stdout, /The code or version of \.\/env\.mjs has changed/);
});

test('sampled actions and drawn opponents come out the same, and files are taken by their hash', async () => {
  const cwd = rockPaperScissors();
  const policy = writeModel(join(cwd, 'mixed.onnx'), mlp({ sizes: [1, 3] }));
  const opponents = { right: ['rock', 'paper', 'scissors'].map((name) => join(cwd, `${name}.onnx`)) };
  const again = await played(cwd, {
    env: './rps.mjs',
    policy: [policy, 'random'],
    opponents,
    actions: 'sample',
    episodes: 30,
    seed: 5,
  });
  await assert.rejects(again({ episode: 1 }), /Say whose episode with --policy/);

  copyFileSync(policy, join(cwd, 'kept.onnx'));
  writeModel(policy, mlp({ sizes: [1, 3], seed: 2 }));
  const choice = { episode: 'worst', policy: 'mixed', gif: false };
  await assert.rejects(again(choice), /mixed.onnx, which has other contents now/);
  const { matched, original, replayed } = await again({ ...choice, checkpoints: [cwd] });
  assert.deepEqual([matched, original.return], [true, -1]);
  assert.deepEqual(replayed, original);
});

for (const [env, size] of [
  ['gym:CartPole-v1', [600, 400]],
  ['py:pettingzoo.classic.tictactoe_v3:env', [1000, 1000]],
]) {
  test(`${env} is filmed`, async () => {
    const again = await played(folder(), { env, policy: 'random', episodes: 2, maxSteps: 3 });
    const { matched, gif, notes } = await again({ episode: 1 });
    assert.deepEqual([matched, notes], [true, []]);
    assert.deepEqual([readGif(gif).size, readGif(gif).colours.length], [size, 4]);
  });
}

test('another error is no match, and a run that cannot be reproduced says so', async () => {
  const top = "import { readFileSync } from 'node:fs';";
  const onStep = "if (seed === 1) throw new Error(readFileSync(import.meta.dirname + '/why', 'utf8'));";
  const source = counter({ top, onStep }).replace('[step, 0', '[Math.random(), 0');
  const cwd = folder({ 'env.mjs': source, why: 'physics exploded' });
  const again = await played(cwd, { env: './env.mjs', policy: 'random', episodes: 2 });
  assert.match((await again({ episode: 0, gif: false })).notes[0], /may be other steps/);
  writeFileSync(join(cwd, 'why'), 'no licence');
  const { matched, differences } = await again({ episode: 1, gif: false });
  assert.deepEqual([matched, differences.map(({ field }) => field)], [false, ['error']]);
});
