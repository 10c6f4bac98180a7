import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { test } from 'node:test';
import { assertRefused, stepwell } from '../support/cli.js';

test('fetch-cuda says what it could not reach, or that the platform has no CUDA build', async (t) => {
  const asked = [];
  const proxy = createServer().listen(0, '127.0.0.1');
  proxy.on('connect', (request, socket) => (asked.push(request.url), socket.end('HTTP/1.1 403 Forbidden\r\n\r\n')));
  await once(proxy, 'listening');
  t.after(() => proxy.close());
  const env = { GLOBAL_AGENT_HTTPS_PROXY: `http://127.0.0.1:${proxy.address().port}`, GLOBAL_AGENT_NO_PROXY: '' };
  const result = await stepwell('fetch-cuda', { env });
  if (`${process.platform} ${process.arch}` !== 'linux x64') return assertRefused(result, /only on Linux on x64/);
  assert.deepEqual([result.code, asked], [1, ['api.nuget.org:443']]);
  assert.match(result.stderr, /could not be fetched \(\w*Error.*GLOBAL_AGENT_HTTPS_PROXY\.\n$/);
});
