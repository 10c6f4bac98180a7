import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { promisify } from 'node:util';
import { KNOWN_TO_REPEAT } from '../../dist/envs/hosts/known.js';
import { folder, ROOT, runJob } from '../support/cli.js';
import { node, tensor, value, writeModel } from '../support/onnx.js';

const cwd = join(ROOT, 'test/heavy/fixtures');
const printed = async (python, ...args) => JSON.parse((await promisify(execFile)(python, args, { cwd })).stdout);

/** Prints the ids on which a used instance, or one beside it, plays otherwise than a new one. */
const LEAKS = `
import json, sys, gymnasium
def play(env, seed, beside=None):
    env.action_space.seed(seed)
    seen, over = [env.reset(seed=seed)[0].tolist()], False
    while not over:
        if beside and any(beside.step(beside.action_space.sample())[2:4]):
            beside.reset()
        observation, reward, terminated, truncated, info = env.step(env.action_space.sample())
        seen.append((observation.tolist(), reward, terminated, truncated, repr(info)))
        over = terminated or truncated
    return seen
def leaks(name):
    used, beside = gymnasium.make(name), gymnasium.make(name)
    beside.reset()
    return any(play(used, seed, beside) != play(gymnasium.make(name), seed) for seed in range(4))
print(json.dumps([name for name in sys.argv[1:] if leaks(name)]))
`;

describe('real environments', { concurrency: 2 }, () => {
  test("Meta-World gives its plain loop's episodes, and different goals on new instances", async () => {
    const python = process.env.METAWORLD_PYTHON;
    assert.ok(python, 'Set METAWORLD_PYTHON to what "scripts/python-env.sh metaworld" prints.');
    // The hand moves towards the goal. Weights that are powers of two give the same bits in NumPy and in ONNX Runtime.
    const weights = Array(39 * 4).fill(0);
    for (const axis of [0, 1, 2]) [weights[axis * 4 + axis], weights[(36 + axis) * 4 + axis]] = [-4, 4];
    const parts = {
      inputs: [value('observation', ['batch', 39])],
      outputs: [value('action', ['batch', 4])],
      nodes: [node('MatMul', ['observation', 'weights'], ['action'])],
      initializers: [tensor('weights', [39, 4], weights)],
    };
    const policy = writeModel(join(folder(), 'reach.onnx'), parts, { sidecar: { action: { scaling: 'clip' } } });
    const job = [...'--env py:stateful.py:reach --episodes 6 --max-steps 60 --policy'.split(' '), policy];
    const options = { cwd, env: { STEPWELL_PYTHON: python } };
    const [expected, { episodes, summary }] = await Promise.all([printed(python, 'stateful.py'), runJob(job, options)]);
    assert.deepEqual(
      episodes.map((episode) => [episode.return, episode.metrics.success]),
      expected,
    );
    assert.equal(summary.reproducible, true);
    const apart = await runJob([...job, '--instances', 'new'], options);
    assert.ok(new Set(apart.episodes.map((episode) => episode.return)).size > 3);
  });

  test("a constructor that seeds PyTorch's generator does not make all episodes alike", async () => {
    const draws =
      'import json, torch; torch.manual_seed(7); print(json.dumps([float(torch.rand(())) for _ in range(6)]))';
    const returnsOf = async (flags) => {
      const { episodes } = await runJob(
        `--env py:stateful.py:TorchDice --policy random --episodes 6 --threads 1${flags}`,
        { cwd },
      );
      return episodes.map((episode) => episode.return);
    };
    assert.deepEqual(await returnsOf(''), await printed(process.env.STEPWELL_PYTHON, '-c', draws));
    assert.equal(new Set(await returnsOf(' --instances new')).size, 6);
  });

  test('those that are not replayed depend on their seed alone', async () => {
    const ids = KNOWN_TO_REPEAT.map((env) => env.replace('gym:', ''));
    assert.deepEqual(await printed(process.env.STEPWELL_PYTHON, '-c', LEAKS, ...ids), []);
  });
});
