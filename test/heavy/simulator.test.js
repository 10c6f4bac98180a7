import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { test } from 'node:test';
import { runExample } from '../callers/support.js';
import { folder, ROOT, until } from '../support/cli.js';
import { freePort } from '../support/cluster.js';

/** A real Jaeger that keeps traces in memory, and listens on loopback only. */
async function startJaeger(t) {
  const [otlp, query, grpc] = [await freePort(), await freePort(), await freePort()].map((port) => `127.0.0.1:${port}`);
  const config = {
    receivers: { otlp: { protocols: { http: { endpoint: otlp } } } },
    exporters: { jaeger_storage_exporter: { trace_storage: 'memory' } },
    extensions: {
      jaeger_storage: { backends: { memory: { memory: { max_traces: 10_000 } } } },
      jaeger_query: { storage: { traces: 'memory' }, http: { endpoint: query }, grpc: { endpoint: grpc } },
    },
    service: {
      extensions: ['jaeger_storage', 'jaeger_query'],
      pipelines: { traces: { receivers: ['otlp'], exporters: ['jaeger_storage_exporter'] } },
      telemetry: { metrics: { level: 'none' } },
    },
  };
  const binary = execFileSync(join(ROOT, 'scripts/jaeger.sh'), { encoding: 'utf8' }).trim();
  const child = spawn(binary, ['--config', 'jaeger.yaml'], { cwd: folder({ 'jaeger.yaml': JSON.stringify(config) }) });
  const exited = once(child, 'exit');
  t.after(() => (child.kill('SIGKILL'), exited));
  let log = '';
  child.stderr.on('data', (text) => (log += text));
  await until(() => (assert.equal(child.exitCode, null, log), log.includes('Everything is ready')), 'Jaeger to start');
  return { otlp: `http://${otlp}`, query: `http://${query}` };
}

test("one trace in Jaeger holds the simulator's call, the training step and the forward passes", async (t) => {
  const { otlp, query } = await startJaeger(t);
  const { traceIds } = await runExample(t, otlp);
  const { spans, processes } = await until(async () => {
    const [trace] = (await (await fetch(`${query}/api/traces/${traceIds[0]}`)).json()).data ?? [];
    return trace?.spans.length > 1 && trace;
  }, 'the trace');
  const pathOf = (span) => {
    const parent = span.references.find(({ refType }) => refType === 'CHILD_OF');
    const above = parent ? `${pathOf(spans.find(({ spanID }) => spanID === parent.spanID))} > ` : '';
    return above + span.operationName;
  };
  const paths = spans.map((span) => `${pathOf(span)} (${processes[span.processID].serviceName})`);
  const call = 'warehouse.tick > rollout.step > simulator.call';
  for (const path of [
    'warehouse.tick (warehouse)',
    `${call} > learner.wait > learner.train (stepwell-scheduler)`,
    `${call} > inference.request > inference.forward (stepwell-inference)`,
    'warehouse.tick > rollout.step > simulator.step (stepwell-worker)',
  ]) {
    assert.ok(paths.includes(path), `${path} is not among:\n${paths.join('\n')}`);
  }
});
