import assert from 'node:assert/strict';
import { test } from 'node:test';
import { readEpisodes } from '../../dist/index.js';
import { below, named, startCollector } from '../support/spans.js';
import { runExample } from './support.js';

const BEST_RETURN = 14;

test('the courier learns its way from the first step on, and its steps join the traces of its simulator', async (t) => {
  const collector = await startCollector(t);
  const { out, traceIds } = await runExample(t, collector.url, { OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json' });
  const returns = [];
  for await (const { agents } of readEpisodes(out)) returns.push(agents.courier.return);
  assert.equal(returns.length, 15);
  assert.ok(returns[0] < 0, `${returns}`);
  assert.ok(Math.min(...returns.slice(-5)) >= 0.9 * BEST_RETURN, `${returns}`);

  const [tick] = named(collector.spans(), 'warehouse.tick').filter(({ traceId }) => traceId === traceIds[0]);
  const call = below(tick, 'rollout.step', 'simulator.call');
  assert.ok(below(call, 'learner.wait', 'learner.train'));
  assert.equal(named(call.children, 'inference.request').filter((one) => below(one, 'inference.forward')).length, 2);
});
