/**
 * Checks each device against the CPU, runs a traced job on it, and times three networks by batch size, beside PyTorch
 * where that is installed. Exits with 1 when a check fails, or no device but the CPU works.
 *
 *   node bench/inference-devices.js [--devices cuda,webgpu] [--networks arena,atari,frames] [--most-rows N] [--out DIR]
 */
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { workbench } from '../test/inference/harness.js';
import { NETWORKS, quantile } from './inference-networks.js';

/** The largest difference from the CPU that passes, as a share of the largest output. */
const TOLERANCE = 1e-4;
const CHECKED_ROWS = 19;
const TIMING_MS = 500;

const { values: flags } = parseArgs({
  options: {
    devices: { type: 'string', default: 'cuda,tensorrt,webgpu' },
    networks: { type: 'string', default: Object.keys(NETWORKS).join() },
    'most-rows': { type: 'string', default: 'Infinity' },
    out: { type: 'string', default: '.' },
  },
});
const networks = flags.networks.split(',');
if (!networks.every((name) => name in NETWORKS) || !(Number(flags['most-rows']) >= 1)) {
  console.error(`--networks takes some of ${Object.keys(NETWORKS)}, and --most-rows a number from 1.`);
  process.exit(2);
}
const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

function send(client, policy, dtype, rows) {
  const request = client.request(policy, rows, [{ ...policy.description.inputs[0], dtype }], ['logits']);
  const { data } = request.inputs[0];
  for (let i = 0; i < data.length; i++) data[i] = Math.imul(i, 0x9e3779b1) >>> 24;
  return async () => {
    const startMs = performance.now();
    const reply = await request.send();
    return { ...reply, roundTripMs: reply.receivedMs - startMs };
  };
}

async function time(client, policy, dtype, rows) {
  const again = send(client, policy, dtype, rows);
  await again();
  const replies = [];
  for (const endMs = performance.now() + TIMING_MS; replies.length < 3 || performance.now() < endMs;) {
    const { batch, roundTripMs } = await again();
    replies.push([batch.forwardMs, roundTripMs]);
  }
  const [forwardMs, roundTripMs] = [0, 1].map((column) =>
    quantile(
      replies.map((reply) => reply[column]),
      0.5,
    ),
  );
  return { forwardMs, roundTripMs };
}

function timeTorch(name, device, batches) {
  const args = [pathOf('inference-torch.py'), name, NETWORKS[name].dtype, device, ...batches];
  const { status, stdout, stderr, error } = spawnSync(process.env.STEPWELL_PYTHON ?? 'python3', args, {
    encoding: 'utf8',
  });
  if (status === 0) return JSON.parse(stdout).map((forwardMs, i) => ({ rows: batches[i], forwardMs }));
  console.error(`No PyTorch figures for ${name} on ${device}: ${error?.message ?? stderr.trim().split('\n').at(-1)}`);
  return [];
}

/** A whole job through the command, which must balance the pole and trace forward passes on the device. */
function runJob(device, out) {
  const job = [
    'run',
    '--env',
    'CartPole-v1',
    '--policy',
    pathOf('../examples/cartpole.onnx'),
    '--episodes',
    '4',
    '--max-steps',
    '200',
  ];
  const args = [pathOf('../dist/cli/main.js'), ...job, '--trace', 'all', '--device', device, '--out', out, '--json'];
  const result = JSON.parse(execFileSync(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] }));
  const traces = readdirSync(join(out, 'traces')).map((name) => readFileSync(join(out, 'traces', name), 'utf8'));
  const spans = traces.join().split('"inference.forward"').length - 1;
  const { meanReturn } = result.policies[0];
  const passed = result.device === device && meanReturn === 200 && spans === result.steps;
  return { device, check: `job: mean return ${meanReturn}, ${spans} forward spans in ${result.steps} steps`, passed };
}

const gpu = spawnSync('nvidia-smi', ['--query-gpu=name,driver_version', '--format=csv,noheader'], { encoding: 'utf8' });
const report = {
  cpu: `${cpus().length} × ${cpus()[0].model}`,
  gpu: gpu.stdout?.trim(),
  missing: {},
  checks: [],
  timings: [],
};
let cleanUp;
const bench = workbench({ after: (close) => (cleanUp = close) });
try {
  const devices = [];
  for (const device of ['cpu', ...flags.devices.split(',').filter((name) => name !== 'cpu')]) {
    try {
      await (await bench.serverProcess({ device })).kill();
      devices.push(device);
    } catch (error) {
      console.error((report.missing[device] = error.message));
    }
  }
  const attempt = async (device, check, work) => {
    console.error(`${check} on ${device}`);
    try {
      await work();
    } catch (error) {
      report.checks.push({ device, check: `${check}: ${error.message}`, passed: false });
    }
  };
  for (const device of devices) {
    await attempt(device, 'job', () => report.checks.push(runJob(device, join(bench.dir, `run-${device}`))));
  }
  for (const network of networks) {
    const { build, dtype } = NETWORKS[network];
    const batches = NETWORKS[network].batches.filter((rows) => rows <= Number(flags['most-rows']));
    const hash = await bench.add(build());
    let expected;
    for (const device of devices) {
      const server = await bench.serverProcess({ device });
      await attempt(device, network, async () => {
        const client = bench.client([server]);
        const policy = await client.load(hash, device);
        const { data } = (await send(client, policy, dtype, CHECKED_ROWS)()).outputs[0];
        expected ??= data;
        const difference =
          Math.max(...data.map((x, i) => Math.abs(x - expected[i]))) / Math.max(...expected.map(Math.abs));
        const check = `${network}: differs from the CPU by ${difference.toExponential(1)}`;
        if (device !== 'cpu') report.checks.push({ device, check, passed: difference <= TOLERANCE });
        for (const rows of batches)
          report.timings.push({ network, device, rows, ...(await time(client, policy, dtype, rows)) });
      });
      await server.kill();
    }
    for (const device of report.gpu ? ['cpu', 'cuda'] : ['cpu']) {
      report.timings.push(
        ...timeTorch(network, device, batches).map((one) => ({ network, device: `PyTorch ${device}`, ...one })),
      );
    }
  }
  if (devices.length === 1 && flags.devices !== 'cpu')
    report.checks.push({ device: flags.devices, check: 'any works', passed: false });
} finally {
  await cleanUp();
}

const short = (number) => number && Number(number.toPrecision(3));
console.log(`${report.cpu}; ${report.gpu || 'no NVIDIA card'}`);
console.table(
  report.timings.map(({ forwardMs, roundTripMs, ...rest }) => ({
    ...rest,
    'forward ms': short(forwardMs),
    'rows/s': short((rest.rows / forwardMs) * 1000),
    ...(roundTripMs && { 'round trip ms': short(roundTripMs) }),
  })),
);
console.table(report.checks);
mkdirSync(flags.out, { recursive: true });
writeFileSync(join(flags.out, 'devices.json'), JSON.stringify(report, null, 2));
process.exitCode = report.checks.every(({ passed }) => passed) ? 0 : 1;
