/** Compiles a user's module once for each state of its files, however many jobs use it. */
import { createHash, randomUUID } from 'node:crypto';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join, relative, sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import bundles from '../../core/bundles.cjs';
import { InputError } from '../../core/errors.js';
import { Turns } from '../../core/promises.js';
import type { FileAccess } from './file-access.js';

export type Exports = Record<string, unknown>;

type TopLevel = (access: FileAccess) => Promise<Exports>;

export interface CompiledModule {
  fingerprint: string;
  /** Those that the fingerprint covers. */
  files: string[];
  /** Runs the module's top level, with variables of its own each time. */
  evaluate: TopLevel;
  /** The text of each of its own files. */
  sources: readonly string[];
  /** Whether this word is in any of its own files. */
  mentions: (word: string) => boolean;
}

interface Cached extends CompiledModule {
  /** What each file held when it was compiled. */
  stamps: Map<string, string>;
}

const compiled = new Map<string, Cached>();
/** Node never loads a package or an add-on twice, so these must stay as this thread first saw them. */
const externalStamps = new Map<string, string>();
const compilations = new Turns();

function digest(content: string | Buffer): string {
  return createHash('sha256').update(content).digest('hex');
}

/** The same for a file as Windows and as Linux check it out. */
function stampOfText(text: string): string {
  return digest(text.replace(/^\uFEFF/, '').replaceAll('\r\n', '\n'));
}

function stampOf(path: string): string {
  try {
    if (path.endsWith('.node')) return digest(readFileSync(path));
    return stampOfText(readFileSync(path, 'utf8'));
  } catch {
    return 'unreadable';
  }
}

/** @throws InputError when the module does not compile. */
export function compileModule(entry: string): Promise<CompiledModule> {
  return compilations.take(async () => {
    const known = compiled.get(entry);
    if (known && [...known.stamps].every(([path, stamp]) => stampOf(path) === stamp)) return known;
    const fresh = await compile(entry);
    compiled.set(entry, fresh);
    return fresh;
  });
}

async function compile(entry: string): Promise<Cached> {
  const { bundle } = await import('./bundle.js');
  const { code, sources, externals } = await bundle(entry);
  const stamps = new Map([...sources].map(([path, text]) => [path, stampOfText(text)]));
  const parts = [...stamps].map(([path, stamp]) => `${relative(dirname(entry), path).replaceAll(sep, '/')} ${stamp}`);
  for (const path of externals) {
    const stamp = stampOf(path);
    if ((externalStamps.get(path) ?? stamp) !== stamp) {
      throw new InputError(
        `${path} has changed since ${basename(entry)} was first loaded. Restart the worker to use it.`,
      );
    }
    externalStamps.set(path, stamp);
    stamps.set(path, stamp);
    // Without its path, since package managers lay packages out in different ways.
    parts.push(stamp);
  }

  let topLevel: Promise<TopLevel> | undefined;
  const evaluate: TopLevel = async (access) => {
    topLevel ??= importScript(code).catch((error: unknown) => {
      // A failure is not kept, since its cause (a package that is not built yet, say) may go.
      topLevel = undefined;
      throw error;
    });
    return (await topLevel)(access);
  };
  const mentions = (word: string): boolean => [...sources.values()].some((text) => text.split(/\W+/).includes(word));
  return {
    stamps,
    files: [...stamps.keys()],
    fingerprint: digest(parts.sort().join('\n')),
    evaluate,
    sources: [...sources.values()],
    mentions,
  };
}

/** By way of a file, since Node applies no source map to a `data:` URL. */
async function importScript(code: string): Promise<TopLevel> {
  const path = join(tmpdir(), `stepwell-${randomUUID()}.mjs`);
  // The script begins by deleting itself, in case it goes on to hang and its thread is killed.
  const tidy = `process.getBuiltinModule('fs').rmSync(${JSON.stringify(path)});`;
  writeFileSync(path, tidy + code, { flag: 'wx', mode: 0o600 });
  process.setSourceMapsEnabled(true);
  try {
    return ((await bundles.importUrl(pathToFileURL(path).href)) as { default: TopLevel }).default;
  } finally {
    rmSync(path, { force: true });
  }
}
