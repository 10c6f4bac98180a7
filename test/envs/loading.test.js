import assert from 'node:assert/strict';
import { once } from 'node:events';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Worker } from 'node:worker_threads';
import { folderOf, groupOf, open } from './group.js';

/** The source of a factory whose first observation is `value`. */
const showing = (value) => `() => ({
  observationSpace: { type: 'box', shape: [1] },
  actionSpace: { type: 'discrete', n: 2 },
  reset: () => ({ observation: [${value}] }),
  step() { throw new RangeError('no steps here'); },
})`;

async function look(root, env = './env.ts') {
  const source = await open(env, { root });
  const group = groupOf(source);
  await group.reset([0]);
  assert.equal(group.state.faults[0], undefined);
  return { value: group.observation()[0], fingerprint: source.fingerprint, group };
}

const packages = {
  'node_modules/four/package.json': '{ "version": "1.0.0", "main": "main.js" }',
  'node_modules/four/main.js': 'module.exports = require("node:fs").readFileSync(__dirname + "/data", "utf8") * 1;',
  'node_modules/four/data': '4',
  'node_modules/@a/three/package.json': '{ "type": "module", "exports": { "import": "./main.js" } }',
  'node_modules/@a/three/main.js': 'export const three = 3;',
};

for (const [what, files] of Object.entries({
  'TypeScript with an enum, a top-level await and no package.json': {
    'env.ts': `import { N } from './lib/n.js';\nconst n: number = await Promise.resolve(N.Seven);\nexport default ${showing('n')};`,
    'lib/n.ts': 'export enum N { Seven = 7 }',
  },
  'an ES module in a CommonJS package, with JSON': {
    'env.js': `import data from './data.json' with { type: 'json' };\nexport default ${showing('data.n')};`,
    'data.json': '{ "n": 7 }',
    'package.json': '{ "type": "commonjs" }',
  },
  'CommonJS with require and __dirname': {
    'env.js': `module.exports = ${showing("require('four') + require('./lib/n')")};`,
    'lib/n.js': 'module.exports = +require("fs").readFileSync(__dirname + "/n.txt", "utf8");',
    'lib/n.txt': '3',
    ...packages,
  },
  "the user's packages": {
    'env.mjs': `import four from 'four';\nimport { three } from '@a/three';\nexport default ${showing('four + three')};`,
    ...packages,
  },
  'a BOM, a shebang and a file beside an import': {
    'env.ts': `\uFEFFimport { n } from './lib/n';\r\nexport default ${showing('n')};`,
    'lib/n.ts':
      '#!/usr/bin/env node\nimport fs from "fs";\nexport const n = +fs.readFileSync(new URL("n.txt", import.meta.url));',
    'lib/n.txt': '7',
  },
  "an alias from the user's tsconfig.json": {
    'env.ts': `import { n } from '@lib/n';\nexport default ${showing('n')};`,
    'lib/n.ts': 'export const n = 7;',
    'tsconfig.json': '{ "compilerOptions": { "paths": { "@lib/*": ["./lib/*"] } } }',
  },
  'a class': { 'env.ts': `export default class { constructor() { Object.assign(this, (${showing(7)})()); } }` },
})) {
  test(`loads ${what}`, async (t) => {
    assert.equal((await look(folderOf(t, files), Object.keys(files)[0])).value, 7);
  });
}

test('loads in a worker thread', async (t) => {
  const root = folderOf(t, {
    'env.ts': `export default ${showing('7 as number')};`,
    'thread.mjs': `import { parentPort } from 'node:worker_threads';
      import { groupOf, open } from '${new URL('group.js', import.meta.url)}';
      const group = groupOf(await open('env.ts', { root: import.meta.dirname }));
      group.reset([0]);
      group.step();
      parentPort.postMessage([group.observation(), group.state.faults[0].detail]);`,
  });
  const [[observation, detail]] = await once(new Worker(join(root, 'thread.mjs')), 'message');
  assert.deepEqual(observation, [7]);
  assert.match(detail, /env\.ts:5:/);
});

test('each job runs the top level anew, and an edited import is compiled anew', async (t) => {
  const root = folderOf(t, {
    'env.ts': `import { n } from './n.ts';\nglobalThis.loads = (globalThis.loads ?? 0) + 1;\nexport default ${showing('n')};`,
    'n.ts': 'export const n = 1;',
  });
  const first = await look(root);
  for (let job = 0; job < 100; job++) assert.equal((await look(root)).fingerprint, first.fingerprint);
  assert.equal(globalThis.loads, 101);
  writeFileSync(join(root, 'n.ts'), 'export const n = 2;');
  const second = await look(root);
  assert.deepEqual([first.value, second.value, globalThis.loads], [1, 2, 102]);
  assert.notEqual(second.fingerprint, first.fingerprint);
});

test('the fingerprint ignores the folder and line endings, but not the version of a package', async (t) => {
  const text = `import n from 'four';\nexport default ${showing('n')};`;
  const newer = { 'node_modules/four/package.json': '{ "version": "1.0.1", "main": "main.js" }' };
  const root = folderOf(t, { 'env.ts': text, ...packages });
  const { fingerprint } = await look(root);
  const windows = await look(folderOf(t, { 'env.ts': `\uFEFF${text.replaceAll('\n', '\r\n')}`, ...packages }));
  assert.equal(windows.fingerprint, fingerprint);
  assert.notEqual((await look(folderOf(t, { 'env.ts': text, ...packages, ...newer }))).fingerprint, fingerprint);

  for (const [path, manifest] of Object.entries(newer)) writeFileSync(join(root, path), manifest);
  await assert.rejects(look(root), /package\.json has changed .* Restart the worker/);
});

test('a module that failed for want of a file is run again', async (t) => {
  const read = `const n = +process.getBuiltinModule('fs').readFileSync(import.meta.dirname + '/n.txt');`;
  const root = folderOf(t, { 'env.ts': `${read}\nexport default ${showing('n')};` });
  await assert.rejects(look(root), { name: 'InputError', message: /failed to start: Error: ENOENT[^]*env\.ts:1:/ });
  writeFileSync(join(root, 'n.txt'), '7');
  assert.equal((await look(root)).value, 7);
});

test("a stack trace holds the user's lines and no others", async (t) => {
  const root = folderOf(t, { 'env.ts': `interface Unused {\n  n: number;\n}\nexport default ${showing(0)};` });
  const { group } = await look(root);
  group.step();
  const { message, detail } = group.state.faults[0];
  assert.equal(message, 'RangeError: no steps here');
  assert.deepEqual(detail.split('\n').slice(0, 2), [message, `    at Object.step (${root}/env.ts:8:18)`]);
  assert.doesNotMatch(detail, /dist/);
});

for (const [text, message] of [
  ['const a = 1;\nconst b = ;', /Cannot compile[^]*Unexpected ";"[^]*env\.ts:2:10/],
  ['import "./gone.js";', /Could not resolve "\.\/gone\.js"/],
  ['import "gone";', /Could not resolve "gone"[^]*Install the package/],
  ['import { gone } from "node:path"; gone();', /does not provide an export named 'gone'/],
  ['export const make = () => ({});', /no default export \(it exports make\)/],
  [`export default (${showing(0)})();`, /must be a function that makes a new environment/],
  ['export default () => {};', /methods reset and step, but is undefined/],
  [`export default ${showing(0).replace('observationSpace', 'observation_space')};`, /name it observationSpace/],
  [`export default ${showing(0).replace('n: 2', 'n: -2')};`, /The actionSpace of \.\/env\.ts is not valid/],
  ['export default async () => { throw new Error("no licence"); };', /failed to start: Error: no licence/],
]) {
  test(`refuses a module with ${message}`, (t) =>
    assert.rejects(look(folderOf(t, { 'env.ts': text })), { name: 'InputError', message }));
}

test('a start that never ends is refused at its deadline', async (t) => {
  for (const text of ['await new Promise(() => {});', 'export default () => new Promise(() => {});']) {
    const request = { root: folderOf(t, { 'env.ts': text }), timeoutsMs: { start: 100 } };
    await assert.rejects(open('env.ts', request), /failed to start: its promise did not settle within 0.1 s/);
  }
});

test('a confined path stays inside its root, through links too', async (t) => {
  const folder = folderOf(t, { 'envs/..in.ts': `export default ${showing(0)};`, 'out.ts': '', 'envs/dir.ts/a': '' });
  const request = { root: join(folder, 'envs'), confined: true };
  symlinkSync('../out.ts', join(folder, 'envs/link.ts'));
  for (const path of ['../out.ts', '../gone.ts', join(folder, 'out.ts'), 'link.ts']) {
    await assert.rejects(open(path, request), /outside this worker's folder/);
  }
  await assert.rejects(open('gone.ts', request), /There is no file .*gone\.ts/);
  await assert.rejects(open('dir.ts', request), /is not a file/);
  assert.equal((await open('..in.ts', request)).agents.length, 1);
});

test('a misspelt argument is refused with the name that the module looked for', async (t) => {
  const root = folderOf(t, {
    'env.ts': `export default (args) => {
      const { length = 10, width = 1 } = args;
      if (args.copy) structuredClone(args);
      args.width = width;
      return (${showing('length + args.width + (args.later ?? 0)')})();
    };`,
  });
  const given = (args) => open('./env.ts', { root, args });
  await assert.rejects(given({ lenght: 3 }), { name: 'InputError', message: /"lenght"\. Did you mean length\?/ });
  const group = groupOf(await given({ length: 3, width: 2, later: 100, copy: true }));
  await group.reset([0]);
  assert.equal(group.observation()[0], 105);
  await given({ later: 1 });
});
