/** The package as `npm pack` makes it, installed and used by the README's own commands. */
import assert from 'node:assert/strict';
import { before, test } from 'node:test';
import { folder, jsonLines, ROOT } from '../support/cli.js';
import { README_BLOCKS, readmeBlocks } from '../support/readme.js';
import { sh, testInstalled } from './installed.js';

before(() => {
  const env = { ROOT, STEPWELL: folder() };
  sh('cd "$ROOT"; npm pack --ignore-scripts --pack-destination "$STEPWELL"', env);
  sh(readmeBlocks('Installing it')[1], env);
});

testInstalled();

test("the README's slow step is drawn", () => {
  assert.match(sh(readmeBlocks('A slow step')[0]), /^rollout\.step [^]*◀ slow/m);
});

test("the README's maze lists its episodes", () => {
  const printed = sh(readmeBlocks('Using it')[0]);
  assert.equal(jsonLines(printed.slice(printed.indexOf('{'))).length, 100);
});

test('the README has no code but what is run', () => {
  assert.deepEqual(Object.fromEntries([...README_BLOCKS].map(([heading, blocks]) => [heading, blocks.length])), {
    Stepwell: 2, // .ci/run
    'A slow step': 1,
    'Installing it': 3, // Two are in heavy/from-git.test.js
    'Using it': 2,
    'A cluster, to a slow step in Jaeger': 1, // heavy/compose.test.js
  });
});
