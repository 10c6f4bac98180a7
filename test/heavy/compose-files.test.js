import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { ROOT } from '../support/cli.js';
import { composeConfig } from './compose/config.js';
import { imageOf } from './compose/images.js';

const [BASE, GPU, OPEN, WORKER] = ['', '.gpu', '.open', '.worker'].map((name) => `docker-compose${name}.yml`);
const VARIABLES = { STEPWELL_ADDRESS: '192.0.2.1', STEPWELL_REDIS_PASSWORD: 'password', STEPWELL_TOKEN: 'token' };

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const published = ({ services }) =>
  Object.entries(services)
    .flatMap(([name, { ports = [] }]) => ports.map((port) => `${name} ${port.host_ip}:${port.published}`))
    .sort();
const LOOPBACK = ['jaeger 127.0.0.1:16686', 'jaeger 127.0.0.1:4318', 'scheduler 127.0.0.1:7700'];

test('by default there is no secret to set or to guess, and only loopback is published', () => {
  const config = composeConfig([BASE]);
  assert.deepEqual(published(config), LOOPBACK);
  for (const [name, service] of Object.entries(config.services)) {
    assert.ok(!service.environment?.STEPWELL_TOKEN, name);
    assert.equal(service.restart, 'unless-stopped', name);
    if (service.build) assert.equal(imageOf(service).uid, 1000, name);
    assert.match(service.image ?? /NODE_IMAGE=(.*)/.exec(read('Dockerfile'))[1], /:\d+\.\d+\.\d+/, name);
  }
});

test('workers can be scaled, and have time to drain', () => {
  const { worker } = composeConfig([BASE]).services;
  assert.deepEqual([worker.ports, worker.container_name], [undefined, undefined]);
  assert.ok(parseInt(worker.stop_grace_period) > parseInt(worker.command[worker.command.indexOf('--drain') + 1]));
});

test("the worker's image is built from the folder that it mounts", () => {
  const { worker } = composeConfig([BASE], { STEPWELL_ENVS: '/srv/my envs' }).services;
  assert.equal(worker.build.additional_contexts.envs, '/srv/my envs');
  assert.equal(worker.volumes.find(({ target }) => target === '/envs').source, '/srv/my envs');
});

test('the overrides combine, and only the open one publishes more', () => {
  assert.deepEqual(published(composeConfig([BASE, GPU])), LOOPBACK);
  const config = composeConfig([BASE, GPU, OPEN], VARIABLES);
  const opened = ['inference 192.0.2.1:7701', 'redis 192.0.2.1:6379', 'scheduler 192.0.2.1:7700'];
  assert.deepEqual(published(config), [...LOOPBACK, ...opened].sort());
  const { inference } = config.services;
  assert.ok(inference.deploy.resources.reservations.devices[0].capabilities.includes('gpu'));
  assert.deepEqual([inference.environment.STEPWELL_DEVICE, inference.build.target], ['cuda', 'cuda']);
  assert.equal(imageOf(inference).uid, 1000);
});

test('a cluster is not opened, or joined, without its address and secrets', () => {
  for (const name of Object.keys(VARIABLES)) {
    const variables = { ...VARIABLES, [name]: '' };
    assert.throws(() => composeConfig([WORKER], variables), new RegExp(`${name} is missing`));
    if (name === 'STEPWELL_TOKEN') continue;
    assert.throws(() => composeConfig([BASE, OPEN], variables), new RegExp(`${name} is missing`));
  }
});

test('all that the package ships reaches the build', () => {
  const listed = read('.dockerignore').split('\n');
  for (const path of JSON.parse(read('package.json')).files) {
    if (!/^(!|dist)/.test(path)) assert.ok(listed.includes(`!${path}`), `.dockerignore should list !${path}`);
  }
});
