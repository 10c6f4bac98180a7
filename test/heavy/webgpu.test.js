/** The WebGPU provider on SwiftShader, the software Vulkan driver in Debian's `chromium`. */
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ask, noise, until, workbench } from '../inference/harness.js';
import { SOFTWARE_VULKAN as env } from '../inference/software-vulkan.js';
import { mlp } from '../support/onnx.js';

function assertClose(actual, expected) {
  assert.equal(actual.length, expected.length);
  actual.forEach((value, i) => assert.ok(Math.abs(value - expected[i]) < 1e-5, `${value} is not ${expected[i]}`));
}

test('two policies on WebGPU match the CPU at every batch size, and only its servers get them', async (t) => {
  const bench = workbench(t);
  const [gpu, cpu] = await Promise.all([bench.serverProcess({ device: 'webgpu' }, env), bench.serverProcess()]);
  assert.deepEqual(gpu.devices, ['webgpu']);
  const client = bench.client([cpu, gpu]);
  const check = async (seed) => {
    const hash = await bench.add(mlp({ sizes: [4, 16, 2], seed, batch: 1 }));
    const [onGpu, onCpu] = await Promise.all([client.load(hash, 'webgpu'), client.load(hash, 'cpu')]);
    assert.deepEqual([onGpu.device, onGpu.batching, onGpu.reproducible, onGpu.notes], ['webgpu', 'padded', false, []]);
    const compare = async (rows) => {
      const values = noise(4 * (rows + 1)).slice(4 * (rows % 2), 4 * (rows + (rows % 2)));
      const [actual, expected] = await Promise.all([onGpu, onCpu].map((policy) => ask(client, policy, values)));
      assert.deepEqual([actual.batch.device, expected.batch.device], ['webgpu', 'cpu']);
      assertClose(actual.values, expected.values);
      return actual;
    };
    await Promise.all([10, 2, 10, 1, 257].map(compare));
    // Passes overlap once the second lane has started.
    await until(async () => {
      const batches = (await Promise.all([200, 201].map(compare))).map(({ batch }) => batch);
      return batches[0].id !== batches[1].id && batches[1].queueMs < batches[0].forwardMs / 2;
    });
  };
  await Promise.all([1, 2].map(check));
});

test('auto tries a device that is slower for the model, and stays on the CPU', async (t) => {
  const bench = workbench(t);
  const server = await bench.serverProcess({ device: 'auto' }, env);
  assert.ok(server.devices.includes('webgpu'));
  const client = bench.client([server]);
  const large = await client.load(await bench.add(mlp({ sizes: [2048, 2048, 4] })), 'auto');
  assert.equal(large.device, 'cpu');
  assert.ok(large.load.some(({ name }) => name === 'try webgpu'));
});

test('WebGPU with no driver is bad input that names the driver', async (t) => {
  await assert.rejects(workbench(t).serverProcess({ device: 'webgpu' }, { VK_ICD_FILENAMES: '/nonexistent.json' }), {
    name: 'InputError',
    message: /found no graphics adapter.*Vulkan/,
  });
});
