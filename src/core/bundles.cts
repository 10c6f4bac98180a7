/**
 * Stepwell's processes and threads each start from one bundled file, which scripts/bundle.js makes. The code that V8
 * compiles from it is kept beside it, as Python keeps `__pycache__`. Node has such a cache of its own only from 22 on.
 *
 * This file is not bundled, and is CommonJS, which Node loads sooner than an ES module.
 */
import fs = require('node:fs');
import path = require('node:path');
import url = require('node:url');
import vm = require('node:vm');

type BundleName = 'cli' | 'pool' | 'thread' | 'inference' | 'lane';

const DIR = path.join(__dirname, '../bundle');
const DIST_URL = url.pathToFileURL(path.join(__dirname, '../')).href;
/** V8 compiles a function when it is first called, so the first few runs each add to a cache. */
const ADDING_RUNS = 6;

let save: (() => void) | undefined;

/** The file that starts a bundle. */
function entryOf(name: BundleName): string {
  return path.join(DIR, `${name}.cjs`);
}

/** Runs a bundle, and gives its exports. Each `use` of it has a cache of its own. */
function load(name: BundleName, use = ''): unknown {
  const source = fs.readFileSync(path.join(DIR, `${name}.bundle.js`), 'utf8');
  // V8 checks only the length of the source. The first line is a digest of the rest.
  const cachePath = path.join(DIR, 'cache', [name, use, source.slice(3, 19), process.version, process.arch].join('-'));
  const cache = fs.existsSync(cachePath) ? fs.readFileSync(cachePath) : undefined;
  const cachedData = cache?.subarray(0, -1);
  const script = new vm.Script(source, { filename: `${DIST_URL}bundle/${name}.bundle.js`, cachedData });
  const runs = cache && !script.cachedDataRejected ? cache.at(-1)! : 0;
  save = runs < ADDING_RUNS ? () => write(cachePath, script.createCachedData(), runs + 1) : undefined;
  const bundle = { exports: {} };
  (script.runInThisContext() as (...args: unknown[]) => void)(bundle, require, DIST_URL);
  return bundle.exports;
}

/** Call it once the usual work has been done. Only the first call does anything. */
function saveCompiledCode(): void {
  save?.();
  save = undefined;
}

/** The last byte counts the runs that have added to the cache. */
function write(cachePath: string, data: Buffer, runs: number): void {
  const draft = `${cachePath}.${Math.random()}`;
  try {
    fs.mkdirSync(path.dirname(cachePath), { recursive: true });
    fs.writeFileSync(draft, Buffer.concat([data, Buffer.of(runs)]), { flush: true });
    fs.renameSync(draft, cachePath);
  } catch {
    // An installation that cannot be written to only starts more slowly.
  }
}

/** Code that came from a cache cannot call `import` itself. */
function importUrl(href: string): Promise<unknown> {
  return import(href);
}

export = { entryOf, importUrl, load, saveCompiledCode };
