import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, test } from 'node:test';
import { rockPaperScissors } from '../compare/games.js';
import { assertRefused, CARTPOLE_POLICY, folder, stepwell } from '../support/cli.js';
import { freePort } from '../support/cluster.js';
import { counter } from '../support/modules.js';
import { below, named, readSpans, startCollector } from '../support/spans.js';
import { assertNear, changeIn, explainJob, sleeperInPython } from './support.js';

const at = ({ slowest }, episode, step) => slowest.find((slow) => slow.episode === episode && slow.step === step);

let planted;
before(async () => {
  const top = `
    import { setFlagsFromString } from 'node:v8';
    import { runInNewContext } from 'node:vm';
    setFlagsFromString('--expose-gc');
    const collect = runInNewContext('gc');`;
  const onStep = `
    if (seed === 13 && step === 7) block(400);
    if (seed === 29 && step === 30) for (let round = 0; round < 30; round++) collect();`;
  const cwd = folder({ 'env.mjs': counter({ length: '50', top, onStep, onReset: 'if (seed === 21) block(300);' }) });
  const job = ['--env', './env.mjs', '--policy', CARTPOLE_POLICY, '--episodes', 40, '--num-envs', 8, '--threads', 1];
  planted = await explainJob(job, { cwd });
});

test('each slow step has its place, stage, cause and trace, and those that waited for it are not blamed', () => {
  const { stage, seed, ms, cause, traceId, url } = at(planted, 13, 7);
  assert.deepEqual(
    [stage, seed, cause.kind, url],
    ['env.step', 13, 'unknown', `http://localhost:16686/trace/${traceId}`],
  );
  assert.ok(ms >= 399);
  const root = named(readSpans(planted.out), 'rollout.step').find((span) => span.traceId === traceId);
  assert.deepEqual([root.attributes['stepwell.episode'], root.attributes['stepwell.cause']], [13, 'unknown']);
  assert.equal(at(planted, 21, 0).stage, 'env.reset');
  assert.equal(at(planted, 29, 30).cause.kind, 'garbage-collection');
  // The machine may add stalls of its own at other times.
  const overlap = (a, b) => a.atSeconds < b.atSeconds + b.ms / 1000 && b.atSeconds < a.atSeconds + a.ms / 1000;
  const long = planted.slowest
    .filter((slow) => slow.ms >= 299 && slow.cause.kind === 'unknown')
    .filter((slow) => overlap(slow, at(planted, 13, 7)) || overlap(slow, at(planted, 21, 0)));
  assert.deepEqual(long.map(({ episode }) => episode).sort(), [13, 21]);
});

test("stages add up to the thread's wall time, and percentiles cover every step", () => {
  const { stages, threadSeconds, seconds, durations, summary, steps, timeline } = planted;
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  assertNear(sum(Object.values(stages)), threadSeconds, 1e-9);
  assertNear(threadSeconds, seconds, 0.001);
  assert.ok(seconds <= summary.seconds + 0.01 && stages['env.step'] >= 0.4 && stages['env.reset'] >= 0.3);
  assert.deepEqual([steps, durations['env.step'].count, durations['env.reset'].count], [2000, 2000, 40]);
  assert.ok(durations['env.step'].p50Ms < 1 && durations['env.step'].maxMs >= 399);
  assertNear((sum(timeline.stepsPerSecond) * seconds) / timeline.seconds.length, 2000, 1);
});

test('the command words it, and trace draws one step', async () => {
  const { traceId } = at(planted, 13, 7);
  const [text, json, byId, byStep, missing] = await Promise.all([
    stepwell(['explain', planted.out, '--jaeger', 'http://127.0.0.1:9/jaeger/']),
    stepwell(['explain', planted.out, '--json']),
    stepwell(['trace', planted.out, traceId.slice(0, 8)]),
    stepwell(['trace', planted.out, '--episode', '13', '--step', '7']),
    stepwell(['trace', planted.out, '--episode', '99', '--step', '7']),
  ]);
  assert.match(text.stdout, /ms in env\.step .*: cartpole, episode 13, seed 13, step 7\n {2}unknown/);
  assert.ok(text.stdout.includes(`http://127.0.0.1:9/jaeger/trace/${traceId}`));
  assert.deepEqual(JSON.parse(json.stdout).stages, planted.stages);
  assert.match(byId.stdout, /^ {2}env\.step +\d+ ms +█{10,} +◀ slow$/m);
  assert.equal(byStep.stdout, byId.stdout);
  assertRefused(missing, /did not keep step 7 of episode 99/);
});

test("trace --otlp sends a finished run's every span, or says that it could not", async (t) => {
  const collector = await startCollector(t);
  const idsOf = (spans) => spans.map(({ spanId }) => spanId).sort();
  const { stdout } = await stepwell(['trace', planted.out, '--otlp', collector.url, '--json']);
  assert.deepEqual(idsOf(collector.spans()), idsOf(readSpans(planted.out)));
  assert.deepEqual(JSON.parse(stdout), { spans: collector.spans().length });
  const { code, stderr } = await stepwell(['trace', planted.out, '--otlp', `http://127.0.0.1:${await freePort()}`]);
  assert.equal(code, 1);
  assert.match(stderr, /gave no answer \(ECONNREFUSED\)/);
});

test('a 40-fold jump at step 95 is placed, also under --trace all, and a second start adds to the first', async () => {
  // The quick steps spin, since waking from the shortest sleep takes milliseconds on a busy machine.
  const onStep =
    'if (step >= 95) block(6); else for (const end = performance.now() + 0.15; performance.now() < end; );';
  const cwd = folder({ 'env.mjs': counter({ length: '160', onStep }) });
  const job = ['--env', './env.mjs', '--policy', 'random', '--episodes', 1, '--trace', 'all'];
  const first = await explainJob(job, { cwd });
  const { kind, onset } = changeIn(first, 'env.step');
  assert.equal(kind, 'jump');
  assertNear(onset.step, 95, 5);
  const traced = named(readSpans(first.out), 'rollout.step').map(({ traceId }) => traceId);
  assert.equal(traced.length, 160);
  assert.ok(first.slowest.length > 0 && first.slowest.every(({ traceId }) => traced.includes(traceId)));

  const both = await explainJob([...job, '--policy', CARTPOLE_POLICY], { cwd, out: first.out });
  assert.equal(both.steps, 320);
  assertNear(both.threadSeconds, both.seconds, 0.001);

  writeFileSync(join(first.out, 'timings/start-1.json'), '{"format":');
  assertRefused(await stepwell(['explain', first.out]), /start-1\.json is damaged/);
});

test("a Python environment's parts appear under env.step, and name a slow step's cause", async () => {
  const info = '{"timings_ms": {"physics": 0, "render": np.float32(ms)}}';
  const python = sleeperInPython({ seed: 5, step: 9, seconds: 0.3, length: 20, info });
  const job = '--env py:./timed.py:Planted --policy random --episodes 8 --threads 1';
  const explained = await explainJob(job, { cwd: folder({ 'timed.py': python }) });
  const { cause, traceId } = at(explained, 5, 9);
  assert.deepEqual([cause.kind, explained.durations['env.step.render'].count], ['environment-part', 160]);
  const root = named(readSpans(explained.out), 'rollout.step').find((span) => span.traceId === traceId);
  assert.ok(below(root, 'env.step', 'env.step.render').ms >= 299 && below(root, 'env.step', 'env.step.physics'));
  assert.ok(explained.timeline.signals['host.memoryBytes'].some((bytes) => bytes > 1e6));
});

test('bad input is refused, and an untimed run says so', async () => {
  const untimed = await explainJob('--env CartPole-v1 --policy random --episodes 2 --trace off');
  assert.deepEqual([untimed.limit, untimed.verdict], [null, ['Nothing is timed under --trace off.']]);
  const source = counter().replace('reward: 1,', "reward: 1, info: { timings_ms: { physics: '3' } },");
  const run = ['run', '--env', './env.mjs', '--policy', 'random', '--episodes', '1'];
  assert.match(
    (await stepwell(run, { cwd: folder({ 'env.mjs': source }) })).stderr,
    /timings_ms must hold milliseconds/,
  );
  for (const [args, pattern] of [
    [['explain', folder()], /is not a run folder/],
    [['explain', planted.out, '--jaeger', 'localhost:16686'], /--jaeger is "localhost:16686"/],
    [['trace', '--for', '10'], /expected a duration/],
    [['trace', '--for', '10m'], /at most 90s/],
    [['trace', planted.out, '--for', '1s', '--step', '3'], /--step does not go with --for/],
  ]) {
    assertRefused(await stepwell(args), pattern);
  }
});

test('a run too short to judge says so, and gives its times but no limit', async () => {
  const { limit, verdict, stderr, out } = await explainJob(
    '--env CartPole-v1 --policy random --episodes 1 --threads 1',
  );
  assert.equal(limit, null);
  assert.match(verdict[0], /^The run is too short to say what limits it/);
  assert.ok(stderr.includes(verdict[0]));
  const { stdout } = await stepwell(['explain', out]);
  assert.match(stdout, /too short[^]*^env\.step /m);
  assert.doesNotMatch(stdout + stderr, /limits throughput/);
});

test("an opponent's load has its name", async () => {
  const job = '--env ./rps.mjs --policy paper.onnx --opponent right=rock.onnx --episodes 2';
  const { loads } = await explainJob(job, { cwd: rockPaperScissors() });
  assert.deepEqual(loads.map(({ policy }) => policy).sort(), ['paper', 'rock']);
});
