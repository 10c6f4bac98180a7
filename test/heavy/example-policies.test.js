/** The scripts that made the examples' policies. */
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { folder, ROOT, runJob } from '../support/cli.js';

const example = (path) => join(ROOT, 'examples', path);
const python = (args, cwd) => execFileSync(process.env.STEPWELL_PYTHON, args, { cwd, stdio: 'pipe' });

test('train_cartpole.py writes a policy that Stepwell plays', async () => {
  const cwd = folder();
  // No policy can drop the pole within five steps.
  python([example('train_cartpole.py'), '--steps=2048', '--score=5', '--out=new.onnx'], cwd);
  const { summary } = await runJob('--env CartPole-v1 --policy new.onnx --episodes 10 --max-steps 5', { cwd });
  assert.equal(summary.policies[0].meanReturn, 5);
});

test("make_policies.py writes the simulator's policies as they are kept", () => {
  const cwd = folder({ 'make.py': readFileSync(example('simulator/make_policies.py')) });
  python(['make.py'], cwd);
  for (const name of ['courier.onnx', 'door.onnx']) {
    assert.deepEqual(readFileSync(join(cwd, name)), readFileSync(example(`simulator/${name}`)));
  }
});
