/**
 * The latency of a small policy while its server loads a 300 MB one. Exits with 1 when the median over the rounds of
 * the 99th percentile is more than twice its usual value, for any kind of request.
 *
 *   node bench/inference-loading.js [--rounds 3]
 */
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { workbench } from '../test/inference/harness.js';
import { mlp } from '../test/support/onnx.js';
import { NETWORKS, quantile } from './inference-networks.js';

const USUAL_MS = 2000;
const TARGET_RATIO = 2;
const { values: flags } = parseArgs({ options: { rounds: { type: 'string', default: '3' } } });

/** The round trips of requests sent one after another, until `work` is done. */
async function latenciesDuring(work, client, policy, rows) {
  let done = false;
  work.finally(() => (done = true));
  const latenciesMs = [];
  while (!done) {
    const request = client.request(policy, rows, policy.description.inputs, ['logits']);
    const startMs = performance.now();
    latenciesMs.push((await request.send()).receivedMs - startMs);
  }
  return latenciesMs;
}

let cleanUp;
const bench = workbench({ after: (close) => (cleanUp = close) });
try {
  const large = await bench.add(NETWORKS.frames.build());
  const cases = [
    { name: '64-64 network, 1 row', hash: await bench.add(mlp({ sizes: [4, 64, 64, 2] })), rows: 1 },
    { name: 'arena, 96 rows', hash: await bench.add(NETWORKS.arena.build()), rows: 96 },
  ];
  const table = {};
  for (const { name, hash, rows } of cases) {
    const rounds = [];
    for (let round = 0; round < Number(flags.rounds); round++) {
      const cacheDir = join(bench.dir, 'cache');
      await rm(cacheDir, { recursive: true, force: true });
      const server = await bench.serverProcess({ cacheDir });
      const client = bench.client([server]);
      const policy = await client.load(hash, 'cpu');
      await latenciesDuring(sleep(USUAL_MS), client, policy, rows);
      const usual = quantile(await latenciesDuring(sleep(USUAL_MS), client, policy, rows), 0.99);
      const startMs = performance.now();
      const during = await latenciesDuring(client.load(large, 'cpu'), client, policy, rows);
      const loading = quantile(during, 0.99);
      rounds.push({
        'usual p99 ms': usual,
        'loading p99 ms': loading,
        ratio: loading / usual,
        'loading worst ms': during.reduce((a, b) => Math.max(a, b)),
        'load s': (performance.now() - startMs) / 1000,
      });
      await server.kill();
    }
    const medianOf = (column) =>
      Number(
        quantile(
          rounds.map((round) => round[column]),
          0.5,
        ).toPrecision(3),
      );
    table[name] = Object.fromEntries(Object.keys(rounds[0]).map((column) => [column, medianOf(column)]));
  }
  console.table(table);
  process.exitCode = Object.values(table).every(({ ratio }) => ratio <= TARGET_RATIO) ? 0 : 1;
} finally {
  await cleanUp();
}
