/** Simulators that call in: a lone one's round trip against its two unavoidable parts, and 200 at once. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { Agent, request } from 'node:http';
import { availableParallelism, cpus } from 'node:os';
import { join } from 'node:path';
import { tableFromIPC } from '@uwdata/flechette';
import { explain, openSimulation } from '../dist/index.js';
import { InferenceClient } from '../dist/inference/client.js';
import { startLocalServer } from '../dist/launch/local-server.js';
import { readBundle } from '../dist/policy/bundle.js';
import { median, ROOT, scratch, target } from './measure.js';

const ROUNDS = 15;
const CALLS = 1000;
const SIMULATORS = 200;
const STEPS = 200;
const POLICY = join(ROOT, 'examples/cartpole.onnx');

const server = await startLocalServer({ threads: 1 });
const agent = new Agent({ keepAlive: true, maxFreeSockets: SIMULATORS });

function call(url, body, method = 'POST') {
  return new Promise((resolve, reject) => {
    const headers = { authorization: `Bearer ${server.token}` };
    request(url, { method, agent, headers }, (response) => {
      let text = '';
      response.on('data', (chunk) => (text += chunk));
      response.on('end', () => (response.statusCode === 200 ? resolve(JSON.parse(text)) : reject(new Error(text))));
    })
      .on('error', reject)
      .end(body && JSON.stringify(body));
  });
}

async function open(name, settings) {
  const agents = { cart: { observationSpace: { type: 'box', shape: [4] }, actionSpace: { type: 'discrete', n: 2 } } };
  const out = join(scratch, name);
  const simulation = await openSimulation(
    { agents, policy: POLICY, inference: 'shared', ...settings },
    { ...server, out },
  );
  const { url } = await call(`${simulation.url}/address`, undefined, 'GET');
  return { simulation, out, start: () => call(`${url}/episodes`) };
}

/** The observation names its episode and step, so that the recording shows whether each arrived once. */
const bodyOf = (episode, step) => ({
  observations: { cart: [episode, step, 0.0123, -0.456] },
  rewards: { cart: step && 1 },
});

async function medianMs(send) {
  const times = [];
  for (let index = 0; index < CALLS; index++) {
    const startMs = performance.now();
    await send();
    times.push(performance.now() - startMs);
  }
  return median(times);
}

async function bareServer(options) {
  const child = spawn(process.execPath, [join(ROOT, 'bench/callers-server.js'), JSON.stringify(options)]);
  const [port] = await once(child.stdout, 'data');
  return { send: () => call(`http://127.0.0.1:${Number(port)}/`, bodyOf(0, 1)), close: () => child.stdin.destroy() };
}

async function lone() {
  const { simulation, start } = await open('lone');
  const { servers } = await call(`${server.scheduler}/v1/cluster`, undefined, 'GET');
  const inference = new InferenceClient({ token: server.token, servers });
  const policy = await inference.load((await readBundle(POLICY)).hash, 'auto');
  const { inputs, outputs } = policy.description;
  const [empty, both] = [await bareServer({}), await bareServer({ token: server.token, servers, hash: policy.hash })];
  const { url } = await start();
  let step = 0;
  const contenders = {
    simulator: () => call(`${url}/steps/${step}`, bodyOf(0, step++)),
    'empty handler': empty.send,
    'inference request': () => inference.request(policy, 1, inputs, [outputs[0].name]).send(),
    'handler that makes the request': both.send,
  };
  const times = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
  for (let round = 0; round < ROUNDS; round++) {
    for (const [name, send] of Object.entries(contenders)) times[name].push(await medianMs(send));
  }
  for (const one of [inference, empty, both]) one.close();
  await simulation.close();

  const micros = (ms) => Math.round(1000 * ms);
  const row = (all) => ({ µs: micros(median(all)), least: micros(Math.min(...all)), most: micros(Math.max(...all)) });
  console.log(
    `\nA lone simulator's round trip, on CartPole's policy: ${ROUNDS} rounds, each the median of ${CALLS} calls`,
  );
  console.table(Object.fromEntries(Object.entries(times).map(([name, all]) => [name, row(all)])));
  const [own, handler, request, together] = Object.values(times).map(median);
  for (const [what, ms] of [
    ['an empty handler that makes one inference request', together],
    ['the sum of those two, each timed alone', handler + request],
  ]) {
    target(`within 1.5 times ${what} (${(own / ms).toFixed(2)})`, own <= 1.5 * ms);
  }
}

async function crowd() {
  const { simulation, out, start } = await open('crowd', { record: true });
  const episodes = await Promise.all(Array.from({ length: SIMULATORS }, start));
  const startMs = performance.now();
  await Promise.all(
    episodes.map(async ({ url, episode }) => {
      for (let step = 0; step < STEPS; step++) await call(`${url}/steps/${step}`, bodyOf(episode, step));
      await call(`${url}/end`, { ...bodyOf(episode, STEPS), terminated: true });
    }),
  );
  const rate = (SIMULATORS * STEPS) / ((performance.now() - startMs) / 1000);
  const { steps } = await simulation.close();
  const { batches } = await explain(out);
  const dir = join(out, 'trajectories');
  const rows = readdirSync(dir).flatMap((name) => tableFromIPC(readFileSync(join(dir, name))).toArray());
  const inPlace = rows.filter(({ observation: [episode, step] }, index) => episode * STEPS + step === index).length;

  console.log(`\n${SIMULATORS} simulators of ${STEPS} steps in one process, recorded: ${Math.round(rate)} steps/s`);
  target(`they share batches (${batches.meanRows.toFixed(1)} rows on average)`, batches.meanRows >= 2);
  const whole = [steps, rows.length, inPlace].every((count) => count === SIMULATORS * STEPS);
  target(`no step is lost (${steps} counted, ${rows.length} recorded, ${inPlace} in their place)`, whole);
}

console.log(`On ${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.version}`);
try {
  await lone();
  await crowd();
} finally {
  agent.destroy();
  await server.close();
}
