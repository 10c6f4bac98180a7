import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { test } from 'node:test';
import { Collector } from '../../dist/telemetry/collector.js';
import { buildSpans } from '../../dist/telemetry/spans.js';
import { runJob, stepwell } from '../support/cli.js';
import { freePort } from '../support/cluster.js';
import { named, readSpans, startCollector } from '../support/spans.js';

const JOB = '--env Pendulum-v1 --policy random --episodes 20';
const idsOf = (spans) => spans.map(({ spanId }) => spanId).sort();

test('under --trace all, a slow collector gets every span that the folder does', async (t) => {
  const collector = await startCollector(t, 40);
  const { out } = await runJob(`${JOB} --trace all --otlp ${collector.url}`);
  assert.equal(named(collector.spans(), 'rollout.step').length, 4000);
  assert.deepEqual(idsOf(collector.spans()), idsOf(readSpans(out)));
  assert.deepEqual([...new Set(collector.received.map(({ url }) => url))], ['/v1/traces']);
});

test('the standard variables choose the collector, headers, attributes and protocol', async (t) => {
  const collector = await startCollector(t);
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
    OTEL_EXPORTER_OTLP_HEADERS: 'x-team=rl',
    OTEL_RESOURCE_ATTRIBUTES: 'experiment=17',
  };
  await runJob(JOB, { env });
  assert.equal(collector.received[0].headers['x-team'], 'rl');
  assert.equal(named(collector.spans(), 'rollout.step')[0].resource.experiment, '17');

  collector.received.length = 0;
  await runJob(JOB, { env: { ...env, OTEL_SDK_DISABLED: 'true' } });
  assert.deepEqual(collector.received, []);
  await runJob(JOB, { env: { ...env, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/protobuf' } });
  assert.equal(collector.received[0].headers['content-type'], 'application/x-protobuf');
});

test('headers that were set for one collector never go to another that a job names', async (t) => {
  const [own, other] = [await startCollector(t), await startCollector(t)];
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: own.url, OTEL_EXPORTER_OTLP_HEADERS: 'authorization=secret' };
  const { out } = await runJob(`${JOB} --otlp ${other.url}`, { env });
  for (const { url } of [own, other]) await stepwell(['trace', out, '--otlp', url], { env });
  const sentTo = ({ received }) => [...new Set(received.map(({ headers }) => headers.authorization))];
  assert.deepEqual([sentTo(own), sentTo(other)], [['secret'], [undefined]]);
});

for (const kind of ['refuses connections', 'never answers']) {
  test(`a collector that ${kind} neither stops the run nor costs it a span`, async (t) => {
    const url =
      kind === 'never answers' ? (await startCollector(t, Infinity)).url : `http://127.0.0.1:${await freePort()}`;
    // With so long a timeout, a run that waited for even one export would not end.
    const env = { OTEL_EXPORTER_OTLP_TIMEOUT: '3600000' };
    const { out, stderr } = await runJob(`${JOB} --trace all --otlp ${url}`, { env });
    assert.match(stderr, /not reaching the collector/);
    assert.equal(named(readSpans(out), 'rollout.step').length, 4000);
  });
}

test('jobs that follow each other share a connection, and any number may send at once', async (t) => {
  const seen = { connections: 0, requests: 0 };
  const server = createServer((request, response) =>
    request.resume().on('end', () => (seen.requests++, response.end())),
  );
  await once(server.on('connection', () => seen.connections++).listen(0, '127.0.0.1'), 'listening');
  t.after(() => (server.closeAllConnections(), server.close()));
  const job = async () => {
    const collector = Collector.open(`http://127.0.0.1:${server.address().port}`, {
      warn: (_, text) => assert.fail(text),
    });
    await collector.send(buildSpans({ name: 'job', startMs: 1, endMs: 2 }));
    await collector.close();
  };
  for (let count = 0; count < 20; count++) await job();
  assert.ok(seen.connections <= 2, `${seen.connections} connections`);
  await Promise.all(Array.from({ length: 40 }, job));
  assert.equal(seen.requests, 60);
});
