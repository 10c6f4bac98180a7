/** Files made by the real exporters act as their frameworks did. The scripts that made them are in record/. */
import assert from 'node:assert/strict';
import { copyFileSync, readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { readEpisodes, run } from '../../dist/index.js';
import { folder, ROOT } from '../support/cli.js';
import { rewardFor } from './replay.js';

const ENV = join(ROOT, 'test/exporters/replay.js');
const RECORDED = join(ROOT, 'test/exporters/recorded');
// Several at once, so that a file with its batch fixed at 1 has to be widened.
const EPISODES = 5;

const namesEndingIn = (suffix) =>
  readdirSync(RECORDED).flatMap((file) => (file.endsWith(suffix) ? [basename(file, suffix)] : []));
const jobFor = (name, policy) => ({
  env: ENV,
  envArgs: { recording: join(RECORDED, `${name}.json`) },
  policy,
  episodes: EPISODES,
});

// Files that were shown the same observations share a job, since starting one is most of its cost.
const groups = new Map();
for (const name of namesEndingIn('.onnx')) {
  const { actions, ...shown } = JSON.parse(readFileSync(join(RECORDED, `${name}.json`), 'utf8'));
  const key = JSON.stringify(shown);
  const expected = actions.reduce((sum, action, step) => sum + rewardFor(action, step), 0);
  groups.set(key, [...(groups.get(key) ?? []), { name, expected }]);
}

for (const files of groups.values()) {
  test(`act as in their frameworks: ${files.map(({ name }) => name).join(', ')}`, async () => {
    const out = join(folder(), 'run');
    const policies = files.map(({ name }) => join(RECORDED, `${name}.onnx`));
    await run(jobFor(files[0].name, policies), { out, threads: 1 });
    let count = 0;
    for await (const episode of readEpisodes(out)) {
      const { name, expected } = files[Math.floor(count++ / EPISODES)];
      assert.equal(episode.status, 'ok', `${name}: ${episode.error}`);
      assert.ok(Math.abs(episode.return - expected) < 1e-3, `${name} got ${episode.return}, not ${expected}.`);
    }
    assert.equal(count, files.length * EPISODES);
  });
}

for (const name of namesEndingIn('.onnx.yaml')) {
  test(`${name} is refused without its sidecar`, async () => {
    const dir = folder();
    copyFileSync(join(RECORDED, `${name}.onnx`), join(dir, 'policy.onnx'));
    const attempt = run(jobFor(name, join(dir, 'policy.onnx')), { out: join(dir, 'run'), threads: 1 });
    await assert.rejects(attempt, { name: 'InputError', message: /scaling: rescale/ });
  });
}
