/** Whole jobs through the WebGPU provider, on a software Vulkan driver. */
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { SOFTWARE_VULKAN as env } from '../inference/software-vulkan.js';
import { assertRefused, CARTPOLE_POLICY, folder, ROOT, runJob, stepwell } from '../support/cli.js';
import { mlp, writeModel } from '../support/onnx.js';
import { named, readSpans } from '../support/spans.js';

const onBoth = (job) => Promise.all(['webgpu', 'cpu'].map((device) => runJob([...job, '--device', device], { env })));

test('sampled episodes of two policies are the same as on the CPU, and every span names the device', async () => {
  const weak = writeModel(join(folder(), 'weak.onnx'), mlp({ sizes: [4, 16, 2], batch: 1 }));
  const policies = ['--policy', CARTPOLE_POLICY, '--policy', weak];
  const settings = '--env CartPole-v1 --episodes 30 --max-steps 60 --actions sample --trace all'.split(' ');
  const [gpu, cpu] = await onBoth([...policies, ...settings]);
  assert.equal(gpu.lines, cpu.lines);
  assert.ok(new Set(gpu.episodes.map(({ length }) => length)).size > 5);
  assert.deepEqual([gpu.summary.device, cpu.summary.device], ['webgpu', 'cpu']);
  const devices = named(readSpans(gpu.out), 'inference.forward').map(({ attributes }) => attributes['stepwell.device']);
  assert.deepEqual([devices.length, [...new Set(devices)]], [gpu.summary.steps, ['webgpu']]);
});

test('continuous actions give returns within rounding of those on the CPU', async () => {
  const parts = mlp({ sizes: [3, 32, 1], output: 'action' });
  const policy = writeModel(join(folder(), 'torque.onnx'), parts, { sidecar: { action: { scaling: 'clip' } } });
  const [gpu, cpu] = await onBoth(['--policy', policy, ...'--env Pendulum-v1 --episodes 20 --max-steps 30'.split(' ')]);
  assert.equal(gpu.episodes.length, 20);
  gpu.episodes.forEach((episode, i) => assert.ok(Math.abs(episode.return / cpu.episodes[i].return - 1) < 1e-3));
});

test('a job on a device that is missing is refused', async () => {
  const job = ['run', '--env', 'CartPole-v1', '--policy', CARTPOLE_POLICY, '--episodes', '1', '--device', 'webgpu'];
  assertRefused(await stepwell(job, { env: { VK_ICD_FILENAMES: '/nonexistent.json' } }), /no graphics adapter/);
});

test('the bundle checks a device from an empty folder, with nothing on the path but the system', async () => {
  const cwd = folder();
  const run = (command, ...args) =>
    promisify(execFile)(command, args, { cwd, env: { ...env, HOME: cwd, PATH: '/bin' } });
  await promisify(execFile)(join(ROOT, 'scripts/gpu-bundle.sh'), [], { cwd });
  await run('tar', 'xf', 'stepwell-gpu.tar.xz');
  await run('stepwell-gpu/run.sh', ...'--devices webgpu --networks arena --most-rows 1'.split(' '));
  const { checks, timings } = JSON.parse(readFileSync(join(cwd, 'devices.json'), 'utf8'));
  const passed = checks.map(({ device, check, passed }) => `${device} ${check.split(':')[0]} ${passed}`);
  assert.deepEqual(passed, ['cpu job true', 'webgpu job true', 'webgpu arena true']);
  assert.ok(timings.some(({ device, forwardMs }) => device === 'webgpu' && forwardMs > 0));
});
