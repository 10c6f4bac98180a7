/** Bundles each of Stepwell's processes and threads into dist/bundle/, from where src/core/bundles.cts loads them. */
import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { build } from 'esbuild';

const root = join(import.meta.dirname, '..');
const dist = join(root, 'dist');
const out = join(dist, 'bundle');

const ENTRIES = {
  cli: 'cli/program.js',
  pool: 'workers/pool-main.js',
  thread: 'workers/thread.js',
  inference: 'launch/inference-main.js',
  lane: 'inference/lane-thread.js',
};
/** These load files of their own at run time, or are large and needed by few commands. */
const EXTERNAL = [
  ...['onnxruntime-node', 'esbuild', 'parquet-wasm', 'piscina', 'bullmq', 'ioredis', 'pino', 'prom-client'],
  ...['fastify', '@fastify/*', '@opentelemetry/exporter-*', 'tinyglobby', 'gifenc', 'csv-stringify'],
];

/** Lets a module find files from where it was before bundling, and has esbuild follow its calls of `require`. */
const ownModules = {
  name: 'own-modules',
  setup({ onLoad, onResolve }) {
    onResolve({ filter: /\/bundles\.cjs$/ }, () => ({ path: './bundles.cjs', external: true }));
    onLoad({ filter: /\.js$/ }, ({ path }) => {
      if (!path.startsWith(`${dist}/`)) return undefined;
      const contents = readFileSync(path, 'utf8')
        .replace(/^import \{ require \} from .*$/m, '')
        // Only from a namespace does esbuild leave out what is not used, which is most of zod.
        .replace("import { z } from 'zod'", "import * as z from 'zod'")
        .replaceAll('import.meta.url', `(__distUrl + ${JSON.stringify(relative(dist, path))})`);
      return { contents };
    });
  },
};

const packages = new Set();
const files = new Map();
for (const [name, entry] of Object.entries(ENTRIES)) {
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: [join(dist, entry)],
    bundle: true,
    platform: 'node',
    format: 'cjs',
    mainFields: ['module', 'main'],
    supported: { 'dynamic-import': false },
    external: EXTERNAL,
    plugins: [ownModules],
    // A library that finds its files through import.meta would fail only when it is used.
    logOverride: { 'empty-import-meta': 'error' },
    legalComments: 'none',
    metafile: true,
    write: false,
  });
  const code = `(function (module, require, __distUrl) {${outputFiles[0].text}})`;
  files.set(`${name}.bundle.js`, `// ${createHash('sha256').update(code).digest('hex')}\n${code}`);
  if (name !== 'cli') files.set(`${name}.cjs`, `module.exports = require('../core/bundles.cjs').load('${name}');\n`);
  for (const input of Object.keys(metafile.inputs)) packages.add(/^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0]);
}

// The bundles are copies of these libraries, so their licences go with them.
packages.delete(undefined);
const licenceOf = (folder) => {
  const { name, license } = JSON.parse(readFileSync(join(root, folder, 'package.json'), 'utf8'));
  const file = readdirSync(join(root, folder)).find((one) => /^licen[cs]e/i.test(one));
  return `${name}\n\n${file ? readFileSync(join(root, folder, file), 'utf8') : license}`;
};
files.set('LICENSES.txt', [...packages].sort().map(licenceOf).join('\n\n----\n\n'));

rmSync(out, { recursive: true, force: true });
mkdirSync(out);
for (const [name, text] of files) writeFileSync(join(out, name), text);
