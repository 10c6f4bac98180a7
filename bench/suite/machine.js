/** The hardware and the versions that figures were measured with. */
import { execFileSync, spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { cpus, release, totalmem, type } from 'node:os';
import { join } from 'node:path';
import { ROOT } from '../measure.js';
import { CORES } from './contenders.js';

const REQUIREMENTS = join(ROOT, 'scripts/requirements');
const PACKAGES = [
  ...['python', 'numpy', 'pytorch', 'onnxruntime', 'gymnasium', 'mujoco', 'ale-py', 'stable-baselines3'],
  ...['ray', 'sample-factory', 'torchrl', 'envpool', 'pufferlib'],
];

/** Python environments are named after their pins, so the pins are what is installed. The first list to name one wins. */
function pythonVersions() {
  const lists = readdirSync(REQUIREMENTS).filter((file) => file.endsWith('.txt'));
  const pins = lists.map((file) => readFileSync(join(REQUIREMENTS, file), 'utf8')).join('\n');
  return Object.fromEntries(PACKAGES.map((name) => [name, new RegExp(`^${name}==?([\\d.]+)`, 'm').exec(pins)[1]]));
}

export function describeMachine() {
  const versionOf = (folder) => JSON.parse(readFileSync(join(ROOT, folder, 'package.json'), 'utf8')).version;
  const commit = execFileSync('git', ['describe', '--always', '--dirty'], { cwd: ROOT, encoding: 'utf8' }).trim();
  const redis = /v=(\S+)/.exec(spawnSync('redis-server', ['--version'], { encoding: 'utf8' }).stdout ?? '');
  return {
    hardware: `${CORES} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, ${type()} ${release()}`,
    versions: {
      stepwell: `${versionOf('.')} (${commit})`,
      node: process.versions.node,
      'onnxruntime-node': versionOf('node_modules/onnxruntime-node'),
      redis: redis?.[1] ?? 'not installed',
      ...pythonVersions(),
    },
  };
}
