import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { test } from 'node:test';
import { assertRefused, stepwell } from '../support/cli.js';
import { freePort, startRedis } from '../support/cluster.js';
import { startCollector } from '../support/spans.js';

const UNSET = { STEPWELL_REDIS: '', OTEL_EXPORTER_OTLP_ENDPOINT: '', OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: '' };
const doctor = (flags, env) => stepwell(['doctor', ...flags], { env: { ...UNSET, ...env } });

async function redisFor(t) {
  const redis = await startRedis(await freePort());
  t.after(redis.stop);
  return redis;
}

test('it tries the services that the variables name, and leaves no file and no trace', async (t) => {
  const [redis, collector] = await Promise.all([redisFor(t), startCollector(t)]);
  const env = {
    STEPWELL_REDIS: redis.url,
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
    OTEL_EXPORTER_OTLP_HEADERS: 'x-team=rl',
  };
  const { code, stdout, cwd } = await doctor(['--device', 'cpu', '--json'], env);
  const { ok, parts } = JSON.parse(stdout);
  assert.deepEqual(
    parts.map(({ part, status }) => `${part} ${status}`),
    ['modules ok', 'cpu ok', 'python ok', 'redis ok', 'collector ok'],
  );
  assert.deepEqual([code, ok, readdirSync(cwd), collector.spans()], [0, true, [], []]);
  assert.equal(collector.received[0].headers['x-team'], 'rl');
});

test('what nobody asked for may be absent, and comes with its fix', async () => {
  const env = { STEPWELL_PYTHON: '', VIRTUAL_ENV: '/no/such/venv', VK_ICD_FILENAMES: '/no/such/driver.json' };
  const { code, stdout } = await doctor([], env);
  assert.equal(code, 0, stdout);
  assert.match(stdout, /^(ok +cuda|absent +cuda +\S)/m);
  assert.match(stdout, /^absent +webgpu +.*Vulkan/m);
  assert.match(stdout, /^absent +python +.*set STEPWELL_PYTHON/ms);
  assert.match(stdout, /^skipped +redis +.*--redis.*\nskipped +collector +.*--otlp/m);
});

test('what was named must work, and one fault does not hide the next', async (t) => {
  const redis = await redisFor(t);
  execFileSync('redis-cli', ['-u', redis.url, 'config', 'set', 'maxmemory-policy', 'allkeys-lru']);
  const otlp = `http://127.0.0.1:${await freePort()}`;
  const flags = ['--device', 'coreml', '--redis', redis.url, '--otlp', otlp];
  const { code, stdout } = await doctor(flags, { STEPWELL_PYTHON: '/no/such/python' });
  assert.equal(code, 1);
  assert.match(stdout, /^ok +cpu/m);
  assert.match(stdout, /^FAILED +coreml +.*has only cpu/m);
  assert.match(stdout, /^FAILED +python +.*\/no\/such\/python/ms);
  assert.match(stdout, /^FAILED +redis +.*allkeys-lru.*maxmemory-policy noeviction/m);
  assert.match(stdout, /^FAILED +collector +.*ECONNREFUSED.*4318/m);
});

test('a wrong password is named, and not printed', async (t) => {
  const redis = await redisFor(t);
  execFileSync('redis-cli', ['-u', redis.url, 'config', 'set', 'requirepass', 'right']);
  const flags = ['--device', 'cpu', '--redis', redis.url.replace('//', '//:mistaken@')];
  const { stdout, stderr } = await doctor(flags, { STEPWELL_PYTHON: '/no/such/python' });
  assert.match(stdout, /^FAILED +redis +.*WRONGPASS.*password/m);
  assert.doesNotMatch(stdout + stderr, /mistaken|Start it/);
});

test('a misspelt device is bad input', async () => {
  assertRefused(await doctor(['--device', 'webgup']), /Did you mean webgpu/);
});
