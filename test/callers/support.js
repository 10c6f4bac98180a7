import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { openSimulation, openStream, readEpisodes } from '../../dist/index.js';
import { folder, ROOT, start, until } from '../support/cli.js';
import { logged, TOKEN } from '../support/cluster.js';
import { node, tensor, value, writeModel } from '../support/onnx.js';

const box = (size) => ({ type: 'box', shape: [size] });
export const AGENT = { observationSpace: box(2), actionSpace: box(2) };

/** Its action is `scale` times its observation, so an answer shows whose row and which version it came from. */
export function scaling(scale) {
  return writeModel(join(folder(), `times${scale}.onnx`), {
    inputs: [value('obs', ['batch', 2])],
    outputs: [value('action', ['batch', 2])],
    nodes: [node('Mul', ['obs', 'scale'], 'action')],
    initializers: [tensor('scale', [1], [scale])],
  });
}

export async function call(url, body, { method = 'POST', headers } = {}) {
  const response = await fetch(url, {
    method,
    headers: { authorization: `Bearer ${TOKEN}`, ...headers },
    body: typeof body === 'object' ? JSON.stringify(body) : body,
  });
  return { status: response.status, ...(await response.json()) };
}

export const get = (url) => call(url, undefined, { method: 'GET' });

export function assertRefusal(reply, status, pattern) {
  assert.equal(reply.status, status, JSON.stringify(reply));
  assert.match(reply.error.message, pattern);
}

/** `stepwell serve`, on which a file's tests open their jobs. */
export async function serve(...flags) {
  const role = start(['serve', '--port', '0', '--threads', '1', ...flags], { env: { STEPWELL_TOKEN: TOKEN } });
  const { url } = await logged(role, 'Scheduler listening');
  const access = { scheduler: url, token: TOKEN };
  return { ...role, url, open: (job) => open(job, access), stop: () => (role.child.kill(), role.done) };
}

export async function open(job, access) {
  const out = join(folder(), 'run');
  const simulation = await openSimulation({ agents: { a: AGENT }, policy: scaling(2), ...job }, { ...access, out });
  return {
    url: simulation.url,
    id: simulation.id,
    /** Starts an episode, on the worker that the scheduler names. */
    async start() {
      const episode = await call(`${(await get(`${simulation.url}/address`)).url}/episodes`);
      assert.equal(episode.status, 200, JSON.stringify(episode));
      const step = (number, body, options) => call(`${episode.url}/steps/${number}`, body, options);
      return { ...episode, step, end: (body) => call(`${episode.url}/end`, body) };
    },
    learn: (settings) =>
      openStream({ env: `simulation:${simulation.id}`, envs: 1, steps: 1, actions: 'greedy', ...settings }, access),
    async close() {
      const summary = await simulation.close();
      const episodes = [];
      for await (const episode of readEpisodes(out)) episodes.push(episode);
      return { summary, episodes, out };
    },
  };
}

/** The body of step `step` for agent `a`, which sees the step and `mark`, and earns 1 a step. */
export const seen = (step, mark = 0) => ({ observations: { a: [step, mark] }, rewards: { a: step > 0 ? 1 : 0 } });

/** Plays `steps` steps and ends the episode. Gives the actions. */
export async function play(episode, steps, between = () => undefined) {
  const actions = [];
  for (let step = 0; step < steps; step++) {
    const reply = await episode.step(step, seen(step, episode.episode));
    assert.equal(reply.status, 200, JSON.stringify(reply));
    actions.push(reply.actions.a);
    await between(step);
  }
  const { done, length } = await episode.end({ ...seen(steps, episode.episode), terminated: true });
  assert.deepEqual({ done, length }, { done: true, length: steps });
  return actions;
}

/** Starts a Python program that can import the package. It is ended with the test. */
export function python(t, args, env) {
  assert.ok(process.env.STEPWELL_PYTHON, 'STEPWELL_PYTHON is not set. Run the tests with "npm test".');
  const child = spawn(process.env.STEPWELL_PYTHON, ['-B', ...args], {
    env: { ...process.env, PYTHONPATH: join(ROOT, 'python'), STEPWELL_TOKEN: TOKEN, ...env },
  });
  t.after(() => child.kill());
  const program = { child, output: '' };
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (program.output += text));
  program.done = once(child, 'close').then(([code]) => (assert.equal(code, 0, program.output), program.output));
  program.said = (text) =>
    until(() => program.output.includes(text) || (child.exitCode !== null && program.done), text);
  return program;
}

/** Runs examples/simulator as its documentation says. Gives what the simulator printed, and the run. */
export async function runExample(t, otlp, env = {}) {
  const example = (name) => join(ROOT, 'examples/simulator', name);
  const out = join(folder(), 'run');
  const listening = start(['listen', example('job.yaml'), '--otlp', otlp, '--out', out, '--json'], { env });
  t.after(() => listening.child.kill());
  await until(() => listening.stdout.includes('\n') || listening.child.exitCode !== null, 'the job to open');
  assert.equal(listening.child.exitCode, null, listening.stderr);
  const { url, token } = JSON.parse(listening.stdout);
  const learner = python(t, [example('learn.py'), url], { STEPWELL_TOKEN: token });
  await learner.said('Learning.');
  const simulator = python(t, [example('warehouse.py'), url], {
    STEPWELL_TOKEN: token,
    OTEL_EXPORTER_OTLP_ENDPOINT: otlp,
  });
  const output = await simulator.done;
  listening.child.kill('SIGINT');
  const { code, stdout, stderr } = await listening.done;
  assert.equal(code, 0, stderr);
  await learner.done;
  const traceIds = [...output.matchAll(/^trace (\w+)$/gm)].map(([, id]) => id);
  return { output, traceIds, out, summary: JSON.parse(stdout.trim().split('\n').at(-1)) };
}
