/**
 * Compiles a module and its local imports into one script. One script, rather than a loader hook, is what lets an
 * edited module be loaded anew, lets TypeScript and top-level await work in any folder, and costs no loader thread.
 */
import { readFile } from 'node:fs/promises';
import { isBuiltin } from 'node:module';
import { dirname, extname, join, resolve, sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import { init, parse } from 'es-module-lexer';
import type * as Esbuild from 'esbuild';
import type { BuildFailure, Loader, Plugin } from 'esbuild';
import { InputError } from '../../core/errors.js';
import { require } from '../../core/require.js';

const { build, formatMessages, stop } = require('esbuild') as typeof Esbuild;

export interface Bundle {
  /**
   * An ES module whose default export runs the user's top level anew, and resolves to its exports. It takes a
   * `FileAccess`. It has an inline source map, and its only imports are absolute.
   */
  code: string;
  /** The text of each file compiled into it, by path. */
  sources: Map<string, string>;
  /** What Node loads itself: each package's package.json, and each local native add-on. */
  externals: Set<string>;
}

const LOADERS: Record<string, Loader> = { '.ts': 'ts', '.mts': 'ts', '.cts': 'ts', '.tsx': 'tsx', '.jsx': 'jsx' };
const SCRIPT = /\.[cm]?[jt]sx?$/;
const EXPORTS = '__stepwellExports';
const FS = '__stepwellFs';
/** As long as the word that it replaces, so that the source map stays true. */
const IMPORT = '$$load';
const LOCATE = '__stepwellLocate';
const META = '__stepwellImportMeta';

/** Calls must not overlap: each stops esbuild's process afterwards, so that an idle thread keeps none. */
export async function bundle(entry: string): Promise<Bundle> {
  const sources = new Map<string, string>();
  const externals = new Set<string>();
  const folder = dirname(entry);
  try {
    const { outputFiles, metafile } = await build({
      stdin: { contents: `import * as all from ${JSON.stringify(entry)}; ${EXPORTS} = all;`, resolveDir: folder },
      absWorkingDir: folder,
      outfile: join(folder, 'bundle.js'),
      write: false,
      bundle: true,
      metafile: true,
      format: 'esm',
      platform: 'node',
      target: `node${process.versions.node}`,
      // As Node does, leave out the "module" condition, which is meant for bundlers.
      conditions: [],
      sourcemap: 'inline',
      sourcesContent: false,
      sourceRoot: pathToFileURL(folder + sep).href,
      define: { 'import.meta': META, __dirname: `${META}.dirname`, __filename: `${META}.filename` },
      banner: { js: `const require = process.getBuiltinModule('module').createRequire(${JSON.stringify(entry)});` },
      logLevel: 'silent',
      plugins: [readSources(sources), supplyFs, leavePackagesToNode(externals)],
    });
    for (const input of Object.keys(metafile.inputs).filter(
      (name) => name !== '<stdin>' && !name.startsWith(`${FS}:`),
    )) {
      const path = resolve(folder, input.replace(/ with \{.*\}$/, ''));
      if (!sources.has(path)) sources.set(path, await readFile(path, 'utf8'));
    }
    return { code: await asFunction(outputFiles[0]!.text), sources, externals };
  } catch (error) {
    const { errors } = error as Partial<BuildFailure>;
    if (!errors) throw error;
    // esbuild's notes advise on its own settings, which a user cannot reach.
    const messages = errors.slice(0, 5).map((message) => ({ ...message, notes: [], pluginName: '' }));
    const lines = await formatMessages(messages, { kind: 'error', color: false });
    const install = errors.some(({ text }) => /^Could not resolve "[^./]/.test(text));
    const advice = install ? `\nInstall the package with npm in ${folder}, or in a folder above it.` : '';
    throw new InputError(`Cannot compile ${entry}:\n${lines.join('').trimEnd()}${advice}`);
  } finally {
    await stop();
  }
}

/** Node never frees a module, but it does free a call's variables. Lines stay where the source map expects them. */
async function asFunction(script: string): Promise<string> {
  await init();
  const [found] = parse(script);
  const imports = found.flatMap(({ type, importStart, importEnd }) =>
    type === 'static' ? { start: importStart, end: importEnd } : [],
  );
  let body = script;
  for (const { type, importStart } of found) {
    if (type !== 'dynamic' || !script.startsWith('import(', importStart)) continue;
    body = body.slice(0, importStart) + IMPORT + body.slice(importStart + IMPORT.length);
  }
  for (const { start, end } of imports.toReversed())
    body = body.slice(0, start) + body.slice(start, end).replace(/[^\n]/g, ' ') + body.slice(end);
  const hoisted = imports.map(({ start, end }) => `${script.slice(start, end).replaceAll('\n', ' ')};`).join('');
  const mapAt = body.lastIndexOf('//# sourceMappingURL');
  const own = `let ${EXPORTS};const ${IMPORT} = async (name, options) => import(${LOCATE}(name), options);`;
  return `${hoisted}export default async ({fs: ${FS}, locate: ${LOCATE}}) => {${own}${body.slice(0, mapAt)}return ${EXPORTS};};\n${body.slice(mapAt)}`;
}

/** Records the very text that is compiled, and lets each file go on finding the files beside it. */
function readSources(sources: Map<string, string>): Plugin {
  return {
    name: 'sources',
    setup(hooks) {
      hooks.onLoad({ filter: SCRIPT }, async ({ path }) => {
        let contents = await readFile(path, 'utf8');
        sources.set(path, contents);
        if (/import\.meta|__dirname|__filename/.test(contents)) {
          const meta = JSON.stringify({ url: pathToFileURL(path).href, filename: path, dirname: dirname(path) });
          // On the first line, so that line numbers stay as they are.
          contents = `const ${META} = ${meta};${contents.replace(/^\uFEFF?#!/, '//')}`;
        }
        return { contents, loader: LOADERS[extname(path)] ?? 'js' };
      });
    },
  };
}

const supplyFs: Plugin = {
  name: 'fs',
  setup(hooks) {
    hooks.onResolve({ filter: /^(node:)?fs(\/promises)?$/ }, ({ path }) => ({ path, namespace: FS }));
    hooks.onLoad({ filter: /fs/, namespace: FS }, ({ path }) => ({
      contents: `module.exports = ${FS}${path.endsWith('promises') ? '.promises' : ''};`,
    }));
  },
};

/** Installed packages may hold native code and files of their own. A workspace's or an alias's files count as local. */
function leavePackagesToNode(externals: Set<string>): Plugin {
  return {
    name: 'packages',
    setup(hooks) {
      hooks.onResolve({ filter: /^[^./]|\.node$/ }, async ({ path, kind, importer, resolveDir, pluginData }) => {
        if (pluginData === true || isBuiltin(path)) return undefined;
        const found = await hooks.resolve(path, { kind, importer, resolveDir, pluginData: true });
        const packageFolder = /^.*[\\/]node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/.exec(found.path)?.[0];
        const native = found.path.endsWith('.node');
        if (!native && !(packageFolder && /\.[cm]?js$/.test(found.path))) return undefined;
        externals.add(packageFolder ? join(packageFolder, 'package.json') : found.path);
        return { external: true, path: kind === 'require-call' ? found.path : pathToFileURL(found.path).href };
      });
    },
  };
}
